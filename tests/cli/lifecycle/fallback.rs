//! `--fallback` and `codex.fallbackProfile`.

use serde_json::{Value, json};

use super::logs::events;
use super::stage::{Stage, fenced, includes, mentions};
use crate::support::{can_confine, column};

const SPENT: &str = "play claude/http429-final; exit 1";

fn stage_with(claude: &str) -> Stage {
    let stage = Stage::new();
    stage.agent("claude", claude);
    stage.agent("codex", "play codex/text");
    stage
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
        let stage = stage_with(claude);
        let run = stage.run(&format!("claude work {option} task")).object();
        assert_eq!(stage.starts("codex"), usize::from(falls_back), "{run}");
        if falls_back {
            includes(&run, json!({"ok": true, "engine": "codex", "alias": "claude-1", "assistantText": "pong"}));
            assert_eq!(column(&run["attempts"], "failureKind"), [kind, "null"]);
            for handle in ["claude", "codex"] {
                assert_eq!(stage.json(&["snapshot", handle]).ok()["runId"], run["runId"]);
            }
        } else {
            includes(&run, json!({"failureKind": kind, "attempts": null}));
        }
    }
}

#[test]
fn a_detached_run_goes_down_its_list_and_all_attempts_are_on_record() {
    let stage = stage_with(&format!("echo 1 >one.txt; say HALFWAY; {SPENT}"));
    stage.agent("pi", "play pi/http401");
    stage.agent("codex", "cat one.txt >two.txt; play codex/text");
    stage.run("claude work --isolation worktree --model opus --fallback pi,codex:mini --detach TASK").ok();
    let events = events(&stage, "--follow claude-1");
    let starts: Value = events.iter().filter(|event| event["type"] == "start").cloned().collect();
    assert_eq!(column(&starts, "engine"), ["claude", "pi", "codex"]);
    assert!(events.iter().all(|event| event["type"] != "unknown"), "{events:?}");
    let run = &stage.run("wait claude-1").ok()["runs"][0];
    assert_eq!(column(&run["attempts"], "engine"), ["claude", "pi", "codex"]);
    assert_eq!(column(&run["attempts"], "model"), ["opus", "null", "mini"]);
    let prompt = stage.prompt("codex");
    mentions(&prompt, &["TASK"]);
    fenced(&prompt, "HALFWAY");
    fenced(&prompt, "one.txt");
    stage.run("apply claude-1").ok();
    assert_eq!(stage.sh("cat one.txt two.txt"), "1\n1\n");

    stage.agent("codex", "play codex/http429; exit 1");
    let resumed = stage.run("resume claude-1").fails(1, "usage_limit");
    includes(&resumed, json!({"engine": "codex", "model": "mini", "resumedBy": "session", "attempts": null}));
}

#[test]
fn edits_are_mentioned_even_if_the_first_agent_never_spoke() {
    let stage = stage_with(&format!("echo 1 >one.txt; {SPENT}"));
    stage.run("claude work --fallback codex task").ok();
    fenced(&stage.prompt("codex"), "one.txt");
}

#[test]
fn a_safe_run_stays_read_only_and_the_last_failure_is_the_runs() {
    let stage = stage_with(SPENT);
    stage.agent("codex", "play codex/http401; exit 1");
    let run = stage.run("claude safe --fallback codex task").fails(1, "auth_failed");
    assert_eq!(column(&run["attempts"], "failureKind"), ["usage_limit", "auth"]);
    mentions(stage.stderr(&run), &["--sandbox read-only"]);
}

#[test]
fn a_fallback_that_could_not_work_is_refused_at_the_start() {
    let stage = stage_with(SPENT);
    for (entry, code, error) in
        [("grok", 3, "missing_binary"), ("devin", 2, "unsupported_mode"), ("nope", 2, "invalid_engine")]
    {
        stage.run(&format!("claude safe --fallback {entry} task")).fails(code, error);
    }
    assert!(stage.aliases().is_empty());
}

#[test]
fn codex_moves_to_its_fallback_profile_and_is_resumed_there() {
    let stage = Stage::new();
    let profile = |name: &str| {
        let login = stage.write(&format!("home/{name}/auth.json"), "{}");
        json!({"env": {"CODEX_HOME": login.parent()}})
    };
    let definitions = json!({"main": profile("main"), "spare": profile("spare")});
    stage.config(
        &json!({"codex": {"fallbackProfile": "spare"}, "profiles": {"default": "main", "definitions": definitions}}),
    );
    stage.agent("codex", "case $CODEX_HOME in */spare) play codex/text;; *) play codex/http429; exit 1;; esac");
    assert_eq!(column(&stage.run("codex work task").ok()["attempts"], "authProfile"), ["main", "spare"]);
    includes(
        &stage.run("resume codex").ok(),
        json!({"authProfile": "spare", "resumedBy": "session", "attempts": null}),
    );
}

#[test]
fn a_check_is_confined_as_the_engine_that_took_over_was() {
    let stage = stage_with(SPENT);
    if !can_confine() {
        return;
    }
    // Under codex's sandbox the temp folders are open, and the whole stage lies in one.
    let outside = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    if !outside.path().starts_with("/tmp") {
        let check = format!("touch '{}/escaped'", outside.path().display());
        stage.json(&["claude", "work", "--fallback", "codex", "--verify", &check, "task"]).fails(1, "verify_failed");
    }
}
