//! `--detach`, and the limit on a run that nobody watches.

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use crate::support::{Process, World, assert_contains, assert_fields, field, text, words};

#[test]
fn every_mode_returns_while_the_run_goes_on_and_is_collected_later() {
    let world = World::with_agent();
    world.agent("claude", "hold; answer late");
    let lines = ["safe", "work", "work --isolation worktree", "call"];
    let runs = lines.map(|line| world.run(&format!("claude {line} --detach task")).ok());
    for run in &runs {
        assert!(["running", "creating_isolation"].contains(&&*text(&run["status"])), "{run}");
        assert_fields(&world.json(&["snapshot", &text(&run["runId"])]).ok(), json!({"alias": run["alias"]}));
    }
    world.release();
    for run in &runs {
        let waited = world.json(&["wait", &text(&run["alias"])]).ok();
        assert_fields(&waited["runs"][0], json!({"status": "succeeded", "assistantText": "late"}));
    }
}

#[test]
fn the_alias_alone_is_printed_and_no_pipe_of_the_caller_is_held() {
    let world = World::with_agent();
    world.agent("claude", "hold; answer late");
    // `cat` ends only when every copy of its pipe is closed.
    let launch = format!("'{}' claude work --detach task", env!("CARGO_BIN_EXE_delegate"));
    assert_eq!(world.sh(&format!("{launch} 3>&1 9>&1 2>&1 | cat")), "claude-1\n");
    assert_ne!(field(&world.run("snapshot claude-1").ok(), "status"), "succeeded");
    world.release();
    world.run("wait claude-1").ok();
}

#[test]
fn the_run_survives_the_death_of_its_callers_group() {
    for signal in [Signal::HUP, Signal::KILL] {
        let world = World::with_agent();
        world.agent("claude", "ready; hold; answer late");
        let script = format!("'{}' claude work --detach task; exec sleep 300", env!("CARGO_BIN_EXE_delegate"));
        let caller = Process::start(world.command("/bin/sh").args(["-c", &script]));
        world.ready();
        kill_process_group(Pid::from_child(&caller.child), signal).unwrap();
        caller.wait();
        world.release();
        assert_eq!(world.run("wait claude-1").ok()["runs"][0]["assistantText"], "late");
    }
}

#[test]
fn a_bad_request_is_refused_before_anything_detaches() {
    let world = World::with_agent();
    for (line, code, error) in [
        ("codex safe --detach task", 3, "missing_binary"),
        ("claude safe --detach", 2, "missing_prompt"),
        ("claude call --verify true --detach task", 2, "invalid_option_combination"),
        ("claude work --base nowhere --detach task", 2, "invalid_base"),
    ] {
        world.run(line).fails(code, error);
    }
    assert!(world.aliases().is_empty());
}

#[test]
fn limits_still_end_a_detached_run() {
    let world = World::with_agent();
    world.agent("claude", "hold");
    let cases = [("--timeout 1", "timeout"), ("--idle-timeout 1", "stalled")];
    let runs = cases.map(|(limit, _)| world.text(&words(&format!("claude call --detach {limit} task"))).stdout);
    for (alias, (_, kind)) in runs.iter().zip(cases) {
        let waited = world.json(&["wait", alias.trim()]);
        assert_eq!((waited.code, text(&waited.object()["runs"][0]["failureKind"])), (1, kind.to_owned()));
    }
}

#[test]
fn the_idle_limit_has_its_default_in_the_config() {
    let world = World::with_agent();
    world.agent("claude", "hold");
    world.config(&json!({"tracking": {"idleTimeoutSec": 1}}));
    let run = world.run("claude work task").fails(1, "stalled");
    assert_fields(&run, json!({"failureKind": "stalled", "resumable": true}));
    assert_contains(&run["nextActions"], &["resume claude-1"]);
}
