//! `--wait-for-reset`, and what `auto` remembers of a limit.

use serde_json::json;

use crate::support::{World, assert_absent, assert_contains, assert_fields, column, eventually, warnings, words};

/// A claude that runs `before` and hits a limit, until `~/.npm/reset` exists.
fn spent(before: &str, report: &str) -> World {
    let world = World::with_agent();
    let result = json!({"type": "result", "is_error": true, "api_error_status": 429, "result": report});
    world.agent(
        "claude",
        &format!("session s-1; [ ! -e ~/.npm/reset ] || {{ answer done; exit; }}\n{before}\necho '{result}'; exit 1"),
    );
    world.agent("codex", "play codex/text");
    world
}

#[test]
fn a_limit_is_waited_out_visibly_and_the_session_goes_on() {
    for (before, is_sent_again) in [("say HALFWAY", false), (":", true)] {
        let world = spent(&format!("touch ~/.npm/reset; {before}"), "It resets in 1s.");
        let output = world.text(&words("claude work --fallback codex --wait-for-reset TASK"));
        assert_contains(&output.stderr, &["waiting until", "claude-1 succeeded"]);
        let run = &world.run("wait claude-1").ok()["runs"][0];
        assert_eq!(column(&run["attempts"], "engine"), ["claude", "claude"]);
        assert!(run["attempts"][0]["resetsAt"].is_string());
        assert_contains(world.stderr(run), &["--resume s-1"]);
        assert_eq!(world.prompt("claude").contains("TASK"), is_sent_again);
    }
}

#[test]
fn a_call_keeps_a_session_to_go_on_in() {
    let world = spent("touch ~/.npm/reset; say HALFWAY", "It resets in 1s.");
    assert_absent(&world.run("claude call --wait-for-reset TASK").ok(), &["resumeCommand"]);
    assert!(!world.prompt("claude").contains("TASK"));
}

#[test]
fn a_wait_that_cannot_be_had_is_explained_and_left_to_the_fallback() {
    for (report, options, reason) in [
        ("It resets in 2 days.", "--wait-for-reset", "longer than"),
        ("It resets in 2 hours.", "--wait-for-reset 90m", "longer than"),
        ("It resets in 2 hours.", "--wait-for-reset=3600", "longer than"),
        ("It resets in 2 hours.", "--wait-for-reset 1d --timeout 600", "time would be up"),
        ("Pay first.", "--wait-for-reset", "no time of reset"),
    ] {
        let world = spent(":", report);
        let run = world.run(&format!("claude work {options} --fallback codex task")).ok();
        assert_eq!(column(&run["attempts"], "engine"), ["claude", "codex"]);
        assert_contains(warnings(&run), &[reason]);
    }
}

#[test]
fn the_waits_of_a_run_count_together() {
    let world = spent(":", "It resets in 0s.");
    world.run("claude work --wait-for-reset 3 task").fails(1, "usage_limit");
    assert_eq!(world.starts("claude"), 2);
}

#[test]
fn a_wait_can_be_cancelled_and_the_session_resumed() {
    let world = spent("say HALFWAY", "It resets in 2 hours.");
    let input = json!({"engine": "claude", "mode": "work", "prompt": "task", "waitForReset": "3h", "detach": true});
    world.json(&["run", "--input-json", world.write("home/input.json", input.to_string()).to_str().unwrap()]).ok();
    let is_waiting = || world.run("snapshot claude-1").ok().to_string().contains("waiting until");
    eventually("the wait", || is_waiting().then_some(()));
    world.run("cancel claude-1").ok();
    assert_fields(&world.run("snapshot claude-1").object(), json!({"status": "cancelled"}));
    world.write("home/.npm/reset", "");
    assert_fields(&world.run("resume claude-1").ok(), json!({"resumedBy": "session"}));
}

#[test]
fn a_longest_wait_that_is_no_time_is_refused() {
    let world = spent(":", "");
    assert_contains(&world.run("claude work --wait-for-reset 5x task").object()["message"], &["10m"]);
    let input = json!({"engine": "claude", "mode": "work", "prompt": "task", "waitForReset": "5x"});
    world.write("repo/input.json", input.to_string());
    assert_contains(&world.run("run --input-json input.json").object()["message"], &["waitForReset", "10m"]);
    assert_eq!(world.starts("claude"), 0);
}

#[test]
fn auto_passes_over_a_spent_engine_until_it_answers_again_but_a_key_keeps_its_engine() {
    let world = spent(":", "It resets in 2 hours.");
    world.config(&json!({"auto": ["claude", "codex"]}));
    world.run("auto work --key k task").fails(1, "usage_limit");
    let run = world.run("auto call task").ok();
    assert_eq!(run["engine"], "codex");
    assert_contains(warnings(&run), &["passed over claude", "resets at"]);
    assert_fields(&world.run("auto work --key k task").object(), json!({"engine": "claude", "reused": true}));

    world.agent("codex", r#"echo '{"type":"error","message":"429 Try again in 3 hours."}'; exit 1"#);
    world.run("auto call task").fails(1, "usage_limit");
    world.write("home/.npm/reset", "");
    let run = world.run("auto call task").ok();
    assert_contains(warnings(&run), &["every engine", "chose claude"]);
    assert_absent(&world.run("auto call task").ok(), &["warnings"]);
}
