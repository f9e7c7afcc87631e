//! `--key`.

use serde_json::json;

use crate::support::{Output, World, assert_fields, optional, text, words};

#[track_caller]
fn assert_one_launch(outputs: &[Output], alias: &str) {
    let runs: Vec<_> = outputs.iter().map(Output::ok).collect();
    assert!(runs.iter().all(|run| run["alias"] == alias), "{runs:?}");
    assert_eq!(runs.iter().filter(|run| optional(run, "reused") != Some(&json!(true))).count(), 1, "{runs:?}");
}

#[test]
fn racing_launches_with_one_key_are_one_run() {
    for line in ["work", "work --detach", "work --isolation worktree", "call"] {
        let world = World::with_agent();
        assert_one_launch(&world.race(8, &format!("claude {line} --key k task")), "claude-1");
        world.run("wait claude-1").ok();
        assert_eq!((world.starts("claude"), world.aliases().len()), (1, 1), "{line}");
    }
}

#[test]
fn another_request_with_the_same_key_is_a_conflict() {
    let world = World::with_agent();
    world.agent("codex", "play codex/text");
    world.run("claude work --key ../k task").ok();
    for line in ["claude work other", "claude safe task", "claude work --model m task", "codex work task"] {
        assert_fields(&world.run(&format!("{line} --key ../k")).fails(2, "key_conflict"), json!({"alias": "claude-1"}));
    }
    // How the caller waits, and what the tree holds by now, are no part of the request.
    world.sh("echo more >>a.txt; git commit -qam more");
    for line in ["--detach", "--no-progress", "--cwd src"] {
        assert_fields(&world.run(&format!("claude work --key ../k task {line}")).ok(), json!({"reused": true}));
    }
    assert_eq!(world.starts("claude"), 1);
}

#[test]
fn a_repeat_waits_for_the_run_and_gives_its_outcome_even_a_failure() {
    let world = World::with_agent();
    world.agent("claude", "ready; hold; say partial; exit 7");
    world.run("claude work --key k --detach task").ok();
    world.ready();
    let repeat = world.start(&words("claude work --key k task"));
    world.release();
    assert_fields(&repeat.wait().fails(7, "child_failed"), json!({"reused": true, "assistantText": "partial"}));
    assert_eq!(world.starts("claude"), 1);
}

#[test]
fn a_refused_launch_does_not_use_up_its_key() {
    let world = World::with_agent();
    world.run("codex work --key k task").fails(3, "missing_binary");
    assert_eq!(world.run("claude work --key k task").answer(), "done");
}

#[test]
fn racing_resumes_with_one_key_are_one_run() {
    for line in ["resume claude-1", "resume claude", "resume claude-1 --detach"] {
        let world = World::with_agent();
        world.run("claude work task").ok();
        assert_one_launch(&world.race(6, &format!("{line} --key k more")), "claude-2");
        world.run("wait claude-2").ok();
        assert_eq!(world.starts("claude"), 2, "{line}");
    }
}

#[test]
fn a_keyed_resume_is_still_the_same_request_after_its_chain_has_moved_on() {
    let world = World::with_agent();
    world.run("claude work task").ok();
    let id = text(&world.run("resume claude --key k more").ok()["runId"]);
    world.run("resume claude --model other again").ok();
    for handle in ["claude-1", "claude"] {
        assert_fields(&world.run(&format!("resume {handle} --key k more")).ok(), json!({"reused": true, "runId": id}));
    }
    for line in ["claude-1 --key k else", "claude-2 --key k more"] {
        world.run(&format!("resume {line}")).fails(2, "key_conflict");
    }
    assert_eq!(world.starts("claude"), 3);
}

#[test]
fn a_detached_repeat_of_a_failed_run_fails() {
    let world = World::with_agent();
    world.agent("claude", "exit 7");
    world.run("claude work --key k task").fails(7, "child_failed");
    assert_eq!(world.run("claude work --key k --detach task").fails(7, "child_failed")["reused"], true);
}

#[test]
fn the_same_key_in_two_checkouts_is_two_runs() {
    let world = World::with_agent();
    world.sh("git worktree add -q ../linked; git clone -q . ../clone");
    for (checkout, alias) in [(".", "claude-1"), ("../linked", "claude-2"), ("../clone", "claude-1")] {
        let line = format!("--cwd {checkout} claude work --key k task");
        assert_one_launch(&[world.run(&line), world.run(&line)], alias);
    }
    assert_eq!(world.starts("claude"), 3);
}

#[test]
fn a_key_whose_run_cannot_be_read_starts_nothing() {
    let world = World::with_agent();
    let run = world.run("claude safe --key k task").ok();
    std::fs::write(world.record(&run).join("manifest.json"), r#"{"formatVersion": 99}"#).unwrap();
    world.run("claude safe --key k task").fails(2, "invalid_run_registry");
    assert_eq!(world.sh("ls ~/.delegate/store/*/runs | wc -l").trim(), "1");
}
