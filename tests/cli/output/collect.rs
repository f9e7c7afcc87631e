//! `wait`, the commands for a group, and seals.

use std::fs;

use serde_json::json;

use crate::support::{World, assert_contains, assert_fields, column, words};

const BY_PROMPT: &str = "case $prompt in *SLOW*) hold;; *BROKEN*) exit 4;; esac; answer done";

#[test]
fn wait_ends_with_any_or_all_and_says_how() {
    let world = World::with_agent();
    world.agent("claude", BY_PROMPT);
    for task in ["SLOW", "quick", "BROKEN"] {
        world.run(&format!("claude call --detach {task}")).ok();
    }
    for (line, code, last) in [
        ("--any claude-1 claude-2", 0, "succeeded"),
        ("--any claude-1 claude-3", 1, "failed"),
        ("claude-2 claude-3", 1, "failed"),
        ("--timeout 1 claude-1 claude-2", 124, "succeeded"),
    ] {
        let waited = world.run(&format!("wait {line}"));
        assert_eq!((waited.code, &waited.object()["timedOut"]), (code, &json!(code == 124)), "{line}");
        assert_eq!(waited.object()["runs"][1]["status"], last, "{line}");
    }
    assert_eq!(world.run("wait --any --timeout 1 claude-1").code, 124);
    let waiter = world.start(&words("wait --any claude-1 --timeout 18446744073709551615 --completion-report"));
    world.release();
    assert_eq!(waiter.wait().ok()["runs"][0]["completionReportContent"], "done");
    assert_eq!(world.starts("claude"), 3, "reading launches nothing");
}

#[test]
fn a_group_is_cancelled_and_read_without_touching_other_runs() {
    let world = World::with_agent();
    world.agent("claude", BY_PROMPT);
    world.run("--group g claude call quick").ok();
    for group in ["g", "g", "other"] {
        world.run(&format!("--group {group} claude call --detach SLOW")).ok();
    }
    let statuses = ["succeeded", "cancelled", "cancelled"];
    assert_eq!(column(&world.run("cancel --group g").ok()["runs"], "status"), statuses);
    assert_eq!(column(&world.run("wait --group g").object()["runs"], "status"), statuses);
    let output = world.run("run-output --group g").ok();
    assert_eq!(column(&output["runs"], "alias"), ["claude-1", "claude-2", "claude-3"]);
    assert_eq!(output["runs"][0]["sections"]["completionReport"]["content"], "done");
    world.run("cancel --group g").fails(2, "run_already_terminal");
    for verb in ["cancel", "wait", "run-output"] {
        world.run(&format!("{verb} --group none")).fails(2, "no_matching_runs");
    }
    world.release();
    world.run("wait --group other").ok();
}

#[test]
fn readers_follow_a_run_whose_agent_deletes_the_mirror() {
    let world = World::with_agent();
    world.agent("claude", "say early; git clean -qfdx; ready; hold; answer late");
    world.run("claude work --detach task").ok();
    let readers = ["wait claude-1", "logs -f claude-1"].map(|line| world.start(&words(line)));
    world.ready();
    world.release();
    for output in readers.map(|reader| reader.wait()) {
        assert_contains(&output.stdout, &["late", r#""status":"succeeded""#]);
    }
}

#[test]
fn a_file_changed_after_the_end_is_reported_by_whatever_reads_it() {
    let readers = ["snapshot claude", "wait claude", "run-output claude", "claude work --key k task"];
    for (file, own_reader) in [
        ("prompt.txt", Some("resume claude")),
        ("answer.txt", Some("resume claude")),
        ("completion-report.md", None),
        ("stdout.log", Some("logs claude")),
        ("stderr.log", None),
    ] {
        let world = World::with_agent();
        let run = world.run("claude work --key k task").ok();
        assert!(!world.run("snapshot claude").stdout.contains("mismatch"));
        fs::write(world.record(&run).join(file), "forged").unwrap();
        assert_fields(&world.run("snapshot claude").ok(), json!({"sealMismatch": [file]}));
        assert_contains(world.text(&["run-output", "claude"]).stderr, &["digest mismatch", file]);
        for line in readers.into_iter().chain(own_reader) {
            assert_contains(world.run(line).stdout, &[&format!("digest mismatch: {file}")]);
        }
    }
}

#[test]
fn a_deleted_log_is_a_mismatch_too() {
    let world = World::with_agent();
    let run = world.run("claude work task").ok();
    fs::remove_file(world.record(&run).join("stdout.log")).unwrap();
    for line in ["snapshot claude", "logs claude"] {
        assert_contains(world.run(line).stdout, &["digest mismatch: stdout.log"]);
    }
}
