//! What a command says about itself on stderr: traces, and the lock that it waits for.

use std::fs::File;

use crate::support::work::in_worktree;
use crate::support::{Output, Process, World, assert_contains, eventually, finish, installed, strings, words};

fn traced(world: &World, level: &str, line: &str) -> Output {
    finish(world.delegate(&words(&format!("--json {line}"))).env("DELEGATE_LOG", level))
}

#[test]
fn delegate_log_traces_launcher_and_supervisor_on_stderr_and_leaves_stdout_one_object() {
    let world = World::new();
    assert_eq!(world.run("claude work task").stderr, "");
    let output = traced(&world, "debug", "claude work task");
    assert_eq!(output.answer(), "done");
    assert_contains(&output.stderr, &["DEBUG", "launching", "starting the harness"]);
    assert!(!output.stderr.contains("TRACE"), "{output:?}");
}

#[test]
fn a_detached_runs_traces_are_in_its_record() {
    let world = World::new();
    let run = traced(&world, "debug", "claude work --detach task").ok();
    world.run("wait claude-1").ok();
    assert_contains(world.read(world.record(&run).join("supervisor.log")), &["starting the harness"]);
}

#[test]
fn a_level_that_cannot_be_read_is_named_and_the_command_goes_on() {
    let output = traced(&World::new(), "delegate=loud", "runs");
    output.ok();
    assert_contains(&output.stderr, &["DELEGATE_LOG is ignored"]);
}

#[test]
fn a_command_says_which_lock_it_waits_for_and_goes_on_when_that_is_free() {
    let world = installed();
    let run = in_worktree(&world, "echo work >new.txt");
    let lock = File::create(world.record(&run).join("chain.lock")).unwrap();
    lock.lock().unwrap();
    let stderr = world.write("stderr", "");
    let apply = Process::start(world.command("/bin/sh").args(["-c", "exec delegate --json apply claude 2>../stderr"]));
    let said = eventually("a notice", || Some(world.read(&stderr)).filter(|said| said.ends_with('\n')));
    assert!(said.starts_with("delegate: waiting for ") && said.contains("claude-1"), "{said}");
    assert!(!world.repo.join("new.txt").exists());
    lock.unlock().unwrap();
    assert_eq!(strings(&apply.wait().ok()["written"]), ["new.txt"]);
    assert_eq!(world.read(&stderr), said);
}
