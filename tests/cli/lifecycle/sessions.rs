//! `resume` in the harness's own session.

use serde_json::json;

use super::stage::{Stage, includes, mentions, recordings};
use crate::support::text;

#[test]
fn each_engine_gets_its_session_its_folder_and_its_restriction_again() {
    for (engine, flag, restriction, interactive) in [
        ("codex", "resume ", "--sandbox read-only", "codex resume --cd {repo}"),
        ("claude", "--resume ", "--permission-mode dontAsk", "claude --resume"),
        ("grok", "--resume ", "--tools read_file,grep,list_dir", ""),
        ("opencode", "--session ", "--agent delegate-held", ""),
        ("pi", "--session ", "--tools read,grep,find,ls", "--fork"),
        ("omp", "--resume=", "--tools read,grep,glob", "omp --fork"),
        // Its session keeps the read-only agent, and refuses to be given it again.
        ("kimi", "--session ", "", ""),
    ] {
        let stage = Stage::new();
        stage.agent(engine, &format!("pwd -P >&2; echo \"$prompt\" >&2; echo x >>a.txt; play {engine}/text"));
        let first = stage.run(&format!("{engine} safe FIRST")).ok();
        let id = text(&first["sessionId"]);
        mentions(stage.read(recordings().join(engine).join("text.stdout")), &[&id]);
        let second = stage.run(&format!("followup {engine}-1 SECOND")).ok();
        includes(
            &second,
            json!({"resumedBy": "session", "parentRunId": first["runId"], "mode": "safe", "sandbox": first["sandbox"]}),
        );
        let seen = stage.stderr(&second);
        let folder = |seen: &str| seen.lines().find(|line| line.starts_with('/')).unwrap().to_owned();
        assert_eq!((folder(&seen), &second["executionCwd"]), (folder(&stage.stderr(&first)), &first["executionCwd"]));
        mentions(&seen, &[&format!(" {flag}{id}"), restriction, "SECOND"]);
        assert!(!seen.contains("FIRST") && !seen.contains("--agent-file"), "{seen}");
        assert_eq!(stage.sh("git status --porcelain"), "");
        // The copy is gone, and some harnesses can open a session nowhere else.
        let command = &stage.run(&format!("snapshot {engine}")).ok()["resumeCommand"];
        if interactive.is_empty() {
            assert!(command.is_null(), "{command}");
        } else {
            mentions(command, &[&format!("{} {id}", interactive.replace("{repo}", stage.sh("pwd -P").trim()))]);
        }
    }
}

#[test]
fn codex_reports_running_totals_and_each_run_gets_its_own_share() {
    let stage = Stage::new();
    for (line, total, share) in [
        ("codex work a", 100, 100),
        ("resume codex b", 250, 150),
        ("resume codex c", 260, 10),
        ("resume codex --brief d", 300, 300),
    ] {
        stage.agent("codex", &format!("play codex/text | sed 's/\"input_tokens\":100/\"input_tokens\":{total}/'"));
        assert_eq!(stage.run(line).ok()["usage"]["inputTokens"], share, "{line}");
    }
}

#[test]
fn a_run_that_was_cut_off_gives_the_command_that_continues_it() {
    // A model that never spoke may not have the task, so it is given again.
    for (progress, repeats_task) in [("say partial", false), (":", true)] {
        let stage = Stage::new();
        stage.agent("claude", &format!("session s-9; {progress}; ready; hold"));
        stage.run("claude work --detach FIRST").ok();
        stage.ready();
        let run = &stage.run("cancel claude").ok()["runs"][0];
        assert_eq!(run["resumable"], true);
        let command =
            run["nextActions"].as_array().unwrap().iter().map(text).find(|action| action.contains(" resume "));
        stage.agent("claude", "answer done");
        stage.sh(&format!("cd /; delegate() {{ '{}' \"$@\"; }}; {}", env!("CARGO_BIN_EXE_delegate"), command.unwrap()));
        mentions(stage.stderr(&stage.run("snapshot claude-2").ok()), &["--resume s-9"]);
        assert_eq!(stage.prompt("claude").contains("FIRST"), repeats_task);
    }
}

#[test]
fn a_timed_out_run_is_resumed_with_a_new_limit() {
    let stage = Stage::new();
    stage.run("claude work task").ok();
    stage.agent("claude", "hold");
    let run = stage.run("resume claude --timeout 1").fails(1, "call_timeout");
    assert_eq!(run["resumable"], true);
    mentions(&run["nextActions"], &["resume claude-2"]);
    stage.agent("claude", "answer done");
    includes(&stage.run("resume claude-2 --timeout 600").ok(), json!({"resumedBy": "session", "timeoutSeconds": 600}));
}

#[test]
fn a_session_that_the_harness_says_is_gone_gives_way_to_a_brief() {
    let stage = Stage::new();
    stage.run("claude work FIRST").ok();
    stage.agent(
        "claude",
        "case $* in *--resume*) echo 'No conversation found with session ID: s-1' >&2; exit 1;; esac; answer anew",
    );
    let run = stage.run("resume claude SECOND").ok();
    includes(&run, json!({"resumedBy": "brief", "assistantText": "anew"}));
    mentions(&run["warnings"], &["session is gone"]);
    mentions(stage.prompt("claude"), &["FIRST", "SECOND"]);
}

#[test]
fn a_harness_that_meets_a_resume_with_silence_fails_and_is_not_started_again() {
    let stage = Stage::new();
    stage.run("claude work task").ok();
    stage.agent("claude", "");
    stage.run("resume claude more").fails(1, "empty_result");
    assert_eq!(stage.starts("claude"), 2);
}
