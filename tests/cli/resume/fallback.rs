//! `--fallback` and `codex.fallbackProfile`.

use serde_json::{Value, json};

use super::fenced;
use crate::support::{World, assert_absent, assert_contains, assert_fields, can_confine, column};

const SPENT: &str = "play claude/http429-final; exit 1";

fn world_with(claude: &str) -> World {
    let world = World::with_agent();
    world.agent("claude", claude);
    world.agent("codex", "play codex/text");
    world
}

#[test]
fn only_a_spent_or_rejected_account_falls_back_and_only_when_asked() {
    for (claude, option, kind, falls_back) in [
        (SPENT, "--fallback codex", "usage_limit", true),
        ("play claude/http401-final; exit 1", "--fallback codex", "auth", true),
        (SPENT, "", "usage_limit", false),
        ("echo crashed >&2; exit 3", "--fallback codex", "harness_error", false),
        ("answer 'Status: failed, 429 usage limit'", "--fallback codex", "agent_reported", false),
    ] {
        let world = world_with(claude);
        let run = world.run(&format!("claude work {option} task")).object();
        assert_eq!(world.starts("codex"), usize::from(falls_back), "{run}");
        if falls_back {
            assert_fields(&run, json!({"ok": true, "engine": "codex", "alias": "claude-1", "assistantText": "pong"}));
            assert_eq!(column(&run["attempts"], "failureKind"), [kind, "null"]);
            for handle in ["claude", "codex"] {
                assert_fields(&world.json(&["snapshot", handle]).ok(), json!({"runId": run["runId"]}));
            }
        } else {
            assert_fields(&run, json!({"failureKind": kind}));
            assert_absent(&run, &["attempts"]);
        }
    }
}

#[test]
fn a_detached_run_goes_down_its_list_and_all_attempts_are_on_record() {
    let world = world_with(&format!("echo 1 >one.txt; say HALFWAY; {SPENT}"));
    world.agent("pi", "play pi/http401");
    world.agent("codex", "cat one.txt >two.txt; play codex/text");
    world.run("claude work --isolation worktree --model opus --fallback pi,codex:mini --detach TASK").ok();
    let events = world.logs("--follow claude-1");
    let starts: Value = events.iter().filter(|event| event["type"] == "start").cloned().collect();
    assert_eq!(column(&starts, "engine"), ["claude", "pi", "codex"]);
    assert!(events.iter().all(|event| event["type"] != "unknown"), "{events:?}");
    let run = &world.run("wait claude-1").ok()["runs"][0];
    assert_eq!(column(&run["attempts"], "engine"), ["claude", "pi", "codex"]);
    assert_eq!(column(&run["attempts"], "model"), ["opus", "null", "mini"]);
    let prompt = world.prompt("codex");
    assert_contains(&prompt, &["TASK"]);
    fenced(&prompt, "HALFWAY");
    fenced(&prompt, "one.txt");
    world.run("apply claude-1").ok();
    assert_eq!(world.sh("cat one.txt two.txt"), "1\n1\n");

    world.agent("codex", "play codex/http429; exit 1");
    let resumed = world.run("resume claude-1").fails(1, "usage_limit");
    assert_fields(&resumed, json!({"engine": "codex", "model": "mini", "resumedBy": "session"}));
    assert_absent(&resumed, &["attempts"]);
}

#[test]
fn edits_are_mentioned_even_if_the_first_agent_never_spoke() {
    let world = world_with(&format!("echo 1 >one.txt; {SPENT}"));
    world.run("claude work --fallback codex task").ok();
    fenced(&world.prompt("codex"), "one.txt");
}

#[test]
fn a_safe_run_stays_read_only_and_the_last_failure_is_the_runs() {
    let world = world_with(SPENT);
    world.agent("codex", "play codex/http401; exit 1");
    let run = world.run("claude safe --fallback codex task").fails(1, "auth_failed");
    assert_eq!(column(&run["attempts"], "failureKind"), ["usage_limit", "auth"]);
    assert_contains(world.stderr(&run), &["--ignore-rules"]);
}

#[test]
fn a_fallback_that_could_not_work_is_refused_at_the_start() {
    let world = world_with(SPENT);
    for (entry, code, error) in
        [("grok", 3, "missing_binary"), ("devin", 2, "unsupported_mode"), ("nope", 2, "invalid_engine")]
    {
        world.run(&format!("claude safe --fallback {entry} task")).fails(code, error);
    }
    assert!(world.aliases().is_empty());
}

#[test]
fn codex_moves_to_its_fallback_profile_and_is_resumed_there() {
    let world = World::with_agent();
    let profile = |name: &str| {
        let login = world.write(&format!("home/{name}/auth.json"), "{}");
        json!({"env": {"CODEX_HOME": login.parent()}})
    };
    let definitions = json!({"main": profile("main"), "spare": profile("spare")});
    world.config(
        &json!({"codex": {"fallbackProfile": "spare"}, "profiles": {"default": "main", "definitions": definitions}}),
    );
    world.agent("codex", "case $CODEX_HOME in */spare) play codex/text;; *) play codex/http429; exit 1;; esac");
    assert_eq!(column(&world.run("codex work task").ok()["attempts"], "authProfile"), ["main", "spare"]);
    let resumed = world.run("resume codex").ok();
    assert_fields(&resumed, json!({"authProfile": "spare", "resumedBy": "session"}));
    assert_absent(&resumed, &["attempts"]);
}

#[test]
fn a_check_is_confined_as_the_engine_that_took_over_was() {
    let world = world_with(SPENT);
    if !can_confine() {
        return;
    }
    // Under codex's sandbox the temp folders are open, and the whole world lies in one.
    let outside = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    if !outside.path().starts_with("/tmp") {
        let check = format!("touch '{}/escaped'", outside.path().display());
        world.json(&["claude", "work", "--fallback", "codex", "--verify", &check, "task"]).fails(1, "verify_failed");
    }
}
