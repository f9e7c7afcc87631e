//! `resume` in the harness's own session.

use serde_json::json;

use crate::support::{World, assert_contains, assert_fields, field, recordings, text};

#[test]
fn each_engine_gets_its_session_its_folder_and_its_restriction_again() {
    for (engine, flag, restriction, interactive) in [
        ("codex", "resume ", "--ignore-rules", "codex resume --cd {repo}"),
        ("claude", "--resume ", "--permission-mode dontAsk", "claude --resume"),
        ("grok", "--resume ", "--tools read_file,grep,list_dir", ""),
        ("opencode", "--session ", "--agent delegate-held", ""),
        ("pi", "--session ", "--tools read,grep,find,ls", "--fork"),
        ("omp", "--resume=", "--tools read,grep,glob", "omp --fork"),
        // Its session keeps the read-only agent, and refuses to be given it again.
        ("kimi", "--session ", "", ""),
    ] {
        let world = World::with_agent();
        world.agent(engine, &format!("pwd -P >&2; echo \"$prompt\" >&2; echo x >>a.txt; play {engine}/text"));
        let first = world.run(&format!("{engine} safe FIRST")).ok();
        let id = text(&first["sessionId"]);
        assert_contains(world.read(recordings().join(engine).join("text.stdout")), &[&id]);
        let second = world.run(&format!("followup {engine}-1 SECOND")).ok();
        assert_fields(
            &second,
            json!({"resumedBy": "session", "parentRunId": first["runId"], "mode": "safe", "sandbox": first["sandbox"]}),
        );
        let seen = world.stderr(&second);
        let folder = |seen: &str| seen.lines().find(|line| line.starts_with('/')).unwrap().to_owned();
        assert_eq!(
            (folder(&seen), &second["executionCwd"]),
            (folder(&world.stderr(&first)), field(&first, "executionCwd"))
        );
        assert_contains(&seen, &[&format!(" {flag}{id}"), restriction, "SECOND"]);
        assert!(!seen.contains("FIRST") && !seen.contains("--agent-file"), "{seen}");
        assert_eq!(world.sh("git status --porcelain"), "");
        // The copy is gone, and some harnesses can open a session nowhere else.
        let snapshot = world.run(&format!("snapshot {engine}")).ok();
        if interactive.is_empty() {
            assert_fields(&snapshot, json!({"resumeCommand": null}));
        } else {
            assert_contains(
                &snapshot["resumeCommand"],
                &[&format!("{} {id}", interactive.replace("{repo}", world.sh("pwd -P").trim()))],
            );
        }
    }
}

#[test]
fn codex_reports_running_totals_and_each_run_gets_its_own_share() {
    let world = World::with_agent();
    for (line, total, share) in [
        ("codex work a", 100, 100),
        ("resume codex b", 250, 150),
        ("resume codex c", 260, 10),
        ("resume codex --brief d", 300, 300),
    ] {
        world.agent("codex", &format!("play codex/text | sed 's/\"input_tokens\":100/\"input_tokens\":{total}/'"));
        assert_eq!(world.run(line).ok()["usage"]["inputTokens"], share, "{line}");
    }
}

#[test]
fn a_run_that_was_cut_off_gives_the_command_that_continues_it() {
    // A model that never spoke may not have the task, so it is given again.
    for (progress, repeats_task) in [("say partial", false), (":", true)] {
        let world = World::with_agent();
        world.agent("claude", &format!("session s-9; {progress}; ready; hold"));
        world.run("claude work --detach FIRST").ok();
        world.ready();
        let run = &world.run("cancel claude").ok()["runs"][0];
        assert_eq!(run["resumable"], true);
        let command =
            run["nextActions"].as_array().unwrap().iter().map(text).find(|action| action.contains(" resume "));
        world.agent("claude", "answer done");
        world.sh(&format!("cd /; delegate() {{ '{}' \"$@\"; }}; {}", env!("CARGO_BIN_EXE_delegate"), command.unwrap()));
        assert_contains(world.stderr(&world.run("snapshot claude-2").ok()), &["--resume s-9"]);
        assert_eq!(world.prompt("claude").contains("FIRST"), repeats_task);
    }
}

#[test]
fn a_timed_out_run_is_resumed_with_a_new_limit() {
    let world = World::with_agent();
    world.run("claude work task").ok();
    world.agent("claude", "hold");
    let run = world.run("resume claude --timeout 1").fails(1, "call_timeout");
    assert_eq!(run["resumable"], true);
    assert_contains(&run["nextActions"], &["resume claude-2"]);
    world.agent("claude", "answer done");
    assert_fields(
        &world.run("resume claude-2 --timeout 600").ok(),
        json!({"resumedBy": "session", "timeoutSeconds": 600}),
    );
}

#[test]
fn a_session_that_the_harness_says_is_gone_gives_way_to_a_brief() {
    let world = World::with_agent();
    world.run("claude work FIRST").ok();
    world.agent(
        "claude",
        "case $* in *--resume*) echo 'No conversation found with session ID: s-1' >&2; exit 1;; esac; answer anew",
    );
    let run = world.run("resume claude SECOND").ok();
    assert_fields(&run, json!({"resumedBy": "brief", "assistantText": "anew"}));
    assert_contains(&run["warnings"], &["session is gone"]);
    assert_contains(world.prompt("claude"), &["FIRST", "SECOND"]);
}

#[test]
fn a_harness_that_meets_a_resume_with_silence_fails_and_is_not_started_again() {
    let world = World::with_agent();
    world.run("claude work task").ok();
    world.agent("claude", "");
    world.run("resume claude more").fails(1, "empty_result");
    assert_eq!(world.starts("claude"), 2);
}
