//! Where the store is, and which one is a repository's when that is moved, replaced or copied.

use serde_json::json;

use crate::support::work::{folder, in_worktree, resume};
use crate::support::{World, assert_contains, assert_fields, finish, of_runs, strings, words};

/// Runs `script` in the folder above the repository, and goes on in the folder `name` there.
fn go_to(world: &mut World, script: &str, name: &str) {
    world.sh(&format!("cd ..; {script}"));
    world.repo = world.root.join(name);
}

#[test]
fn delegate_store_names_another_place_for_the_records() {
    let world = World::new();
    let elsewhere = world.root.join("elsewhere");
    let run = |line: &str| finish(world.delegate(&words(line)).env("DELEGATE_STORE", &elsewhere)).ok();
    run("--json claude work --detach task");
    assert_eq!(of_runs(&run("--json wait claude-1"), "status"), ["succeeded"]);
    assert_eq!(world.sh("cat ../elsewhere/*/runs/*/prompt.txt"), "task");
    assert!(!world.home.join(".delegate/store").exists() && world.aliases().is_empty());
}

#[test]
fn a_relative_delegate_store_is_refused() {
    let world = World::with_agent();
    for line in ["--json claude work task", "--json runs"] {
        let refusal = finish(world.delegate(&words(line)).env("DELEGATE_STORE", "records")).fails(2, "invalid_config");
        assert_contains(&refusal["message"], &["DELEGATE_STORE", "absolute"]);
    }
    assert!(world.starts("claude") == 0 && !world.repo.join("records").exists());
    world.assert_nothing_recorded();
}

#[test]
fn a_moved_repository_keeps_its_runs_and_their_worktrees() {
    // The last is what `mv` does between two disks.
    for script in ["mv repo moved", "rm -r repo/.delegate; mv repo moved", "cp -a repo moved; rm -rf repo"] {
        let mut world = World::new();
        let run = in_worktree(&world, "echo work >new.txt");
        go_to(&mut world, script, "moved");
        assert_fields(&world.run("snapshot claude-1").ok(), json!({"runId": run["runId"], "assistantText": "done"}));
        // Once it has been seen in its new place, it needs no mirror there either.
        world.sh("git clean -qxfd");
        assert_eq!(strings(&world.run("apply claude-1").ok()["written"]), ["new.txt"], "{script}");
        assert_eq!(world.read("new.txt"), "work\n");
        world.run("worktree remove claude-1").ok();
        assert!(!folder(&run).exists() && !world.root.join("repo").exists(), "{script}");
        assert_eq!(world.sh("git worktree list | wc -l").trim(), "1", "{script}");
        assert_eq!(world.run("claude safe task").ok()["alias"], "claude-2", "{script}");
    }
}

#[test]
fn a_worktree_run_is_resumed_after_its_repository_has_moved() {
    let mut world = World::new();
    in_worktree(&world, "echo 1 >one.txt");
    go_to(&mut world, "mv repo moved", "moved");
    resume(&world, "echo 2 >two.txt; git add two.txt");
    assert_eq!(strings(&world.run("apply claude-2").ok()["written"]), ["one.txt", "two.txt"]);
}

#[test]
fn a_new_repository_at_the_old_path_has_a_store_of_its_own() {
    for script in
        ["mv repo moved; git clone -q moved repo", "git clone -q repo new; rm -rf repo; git clone -q new repo"]
    {
        let mut world = World::new();
        in_worktree(&world, "echo old >old.txt");
        go_to(&mut world, script, "repo");
        assert!(world.aliases().is_empty(), "{script}");
        world.run("apply claude-1").fails(2, "unknown_handle");
        assert_eq!(in_worktree(&world, "echo new >new.txt")["alias"], "claude-1");
        assert_eq!(strings(&world.run("apply claude-1").ok()["written"]), ["new.txt"]);
        if script.starts_with("mv") {
            assert_eq!(strings(&world.run("--cwd ../moved apply claude-1").ok()["written"]), ["old.txt"]);
            assert_eq!(world.sh("ls old.txt ../moved/old.txt 2>/dev/null || :"), "../moved/old.txt\n");
        }
    }
}

#[test]
fn a_copy_of_a_repository_has_a_store_of_its_own() {
    let mut world = World::new();
    let run = in_worktree(&world, "echo work >new.txt");
    go_to(&mut world, "cp -a repo copy", "copy");
    assert!(world.aliases().is_empty());
    world.run("worktree remove claude-1 --force").fails(2, "unknown_handle");
    let own = world.run("claude safe task").ok();
    assert_eq!(of_runs(&world.run("runs").ok(), "runId"), [own["runId"].clone()]);
    world.run("clean --older-than 0").ok();

    world.repo = world.root.join("repo");
    assert_eq!(of_runs(&world.run("runs").ok(), "runId"), [run["runId"].clone()]);
    assert_eq!(world.read(folder(&run).join("new.txt")), "work\n");
}

#[test]
fn a_plain_folder_keeps_its_runs_when_it_becomes_a_repository() {
    let mut world = World::new();
    go_to(&mut world, "mkdir plain", "plain");
    world.agent("claude", "git init -q; echo new >new.txt; answer done");
    let run = world.run("claude work --key k task").ok();
    assert_fields(&world.run("claude work --key k task").ok(), json!({"runId": run["runId"], "reused": true}));
    assert_eq!(world.aliases(), ["claude-1"]);
    world.sh("rm -rf .git .delegate");
    assert_eq!(world.aliases(), ["claude-1"]);
}

#[test]
fn the_work_of_a_run_whose_repository_moves_under_it_comes_back() {
    let mut world = World::new();
    world.agent("claude", "ready; hold; echo work >new.txt; answer done");
    world.run("claude work --isolation worktree --detach task").ok();
    world.ready();
    go_to(&mut world, "mv repo moved", "moved");
    world.release();
    let waited = world.run("wait claude-1").ok();
    assert_eq!(waited["runs"][0]["workSummary"]["changedFilesCount"], 1, "{waited}");
    assert_eq!(strings(&world.run("apply claude-1").ok()["written"]), ["new.txt"]);
    world.run("worktree remove claude-1").ok();
}

#[test]
fn a_copy_that_took_the_store_of_a_renamed_repository_gives_it_back() {
    let mut world = World::with_agent();
    world.run("claude safe task").ok();
    go_to(&mut world, "cp -a repo copy; mv repo renamed", "copy");
    world.aliases();
    go_to(&mut world, "true", "renamed");
    assert_eq!(world.aliases(), ["claude-1"]);
    go_to(&mut world, "true", "copy");
    assert!(world.aliases().is_empty());
}

#[test]
fn from_a_bare_repository_work_is_applied_to_the_checkout_that_it_came_from() {
    let mut world = World::new();
    go_to(&mut world, "git clone -q --bare repo bare.git; git -C bare.git worktree add -q ../linked", "linked");
    in_worktree(&world, "echo work >new.txt");
    go_to(&mut world, "true", "bare.git");
    world.run("apply claude-1").ok();
    assert_eq!(world.sh("test ! -e new.txt; cat ../linked/new.txt"), "work\n");
}

#[test]
fn a_run_is_not_resumed_in_another_repositorys_worktree() {
    let mut world = World::new();
    let run = in_worktree(&world, "echo work >new.txt");
    go_to(&mut world, "cp -a repo copy; mv repo renamed; git -C renamed worktree repair", "copy");
    world.agent("claude", "echo more >more.txt; answer done");
    world.run("resume claude-1 more").fails(2, "worktree_missing");
    assert!(!folder(&run).join("more.txt").exists());
}
