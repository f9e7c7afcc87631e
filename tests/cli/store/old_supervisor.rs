//! A run that the first release is still supervising when this one meets its store. The test holds the run's lock, as
//! that supervisor would.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::work::tree;
use crate::support::{World, assert_absent, assert_contains, assert_fields, column, of_runs, words};

fn old_record(world: &World, alias: &str) -> PathBuf {
    world.repo.join(".delegate/runs").join(world.read(format!(".delegate/aliases/{alias}")).trim())
}

fn supervise(record: &Path) -> File {
    let lock = File::open(record.join("lock")).unwrap();
    lock.lock().unwrap();
    lock
}

#[test]
fn it_shows_as_running_and_its_files_are_untouched() {
    let world = World::before_upgrade();
    let record = old_record(&world, "claude-12");
    let (_lock, before) = (supervise(&record), tree(&record));
    let listing = world.run("ps").ok();
    assert_eq!([of_runs(&listing, "alias"), of_runs(&listing, "status")], [["claude-12"], ["running"]]);
    assert_eq!(world.run("snapshot claude-12").ok()["status"], "running");
    world.logs("claude-12");
    assert_eq!(tree(&record), before);

    for line in ["apply claude-12", "resume claude-12", "worktree remove claude-12"] {
        world.run(line).fails(2, "run_active");
    }
    assert_eq!(world.run("claude safe task").ok()["alias"], "claude-13");
    assert!(column(&world.run("clean --older-than 0").ok()["kept"], "alias").contains(&"claude-12".to_owned()));
    let mut after = tree(&record);
    // Both releases take turns at a chain through this empty file, and whichever comes first creates it.
    after.retain(|path, content| path != Path::new("chain.lock") || content != "file ");
    assert_eq!(after, before);
}

#[test]
fn it_is_waited_for_and_is_migrated_once_it_has_ended() {
    let world = World::before_upgrade();
    let record = old_record(&world, "claude-1");
    let ended = world.read(record.join("state.json"));
    fs::copy(old_record(&world, "claude-12").join("state.json"), record.join("state.json")).unwrap();
    let lock = supervise(&record);
    assert_eq!(world.run("snapshot claude-1").ok()["status"], "running");
    let waiter = world.start(&words("wait claude-1"));
    fs::rename(world.write("ended.json", ended), record.join("state.json")).unwrap();
    lock.unlock().unwrap();
    assert_eq!(of_runs(&waiter.wait().ok(), "status"), ["succeeded"]);

    world.sh("git clean -qxfd; test ! -e .delegate");
    let run = world.run("snapshot claude-1").ok();
    assert_fields(&run, json!({"status": "succeeded", "assistantText": "Reviewed."}));
    assert_absent(&run, &["sealMismatch"]);
    assert!(world.logs("claude-1").iter().any(|event| event["text"] == "Reviewed."));
}

#[test]
fn it_is_migrated_with_its_work_if_that_supervisor_dies() {
    let world = World::before_upgrade();
    let lock = supervise(&old_record(&world, "claude-12"));
    assert_eq!(world.run("snapshot claude-12").ok()["status"], "running");
    lock.unlock().unwrap();

    world.run("runs").ok();
    world.sh("git clean -qxfd; test ! -e .delegate");
    assert_fields(&world.run("snapshot claude-12").ok(), json!({"failureKind": "lost", "assistantText": "So far."}));
    world.run("apply claude-12").ok();
    assert_eq!(world.read("lost.txt"), "lost\n");
}

#[test]
fn it_is_migrated_from_another_checkout_and_stays_its_own_checkouts() {
    let world = World::before_upgrade();
    let record = old_record(&world, "claude-12");
    let lock = supervise(&record);
    let live = world.run("--cwd ../linked snapshot claude-12").ok();
    assert_fields(&live, json!({"status": "running", "cwd": world.repo}));
    lock.unlock().unwrap();
    world.run("--cwd ../linked runs").ok();
    world.sh("git clean -qxfd");
    assert_eq!(world.run("--cwd ../linked snapshot claude-12").ok()["cwd"], json!(world.repo));
}

#[test]
fn an_alias_that_the_first_release_gave_again_names_neither_run() {
    let world = World::before_upgrade();
    world.sh("rm -r ../linked/.delegate; git stash -qa");
    let new = world.run("claude safe task").ok();
    world.sh("git stash pop -q");
    let alias = new["alias"].as_str().unwrap();
    let refusal = world.run(&format!("snapshot {alias}")).fails(2, "unknown_handle");
    assert_contains(&refusal["nextActions"], &[new["runId"].as_str().unwrap()]);
}
