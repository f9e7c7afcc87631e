//! All the checkouts of a repository share its runs.

use serde_json::json;

use crate::support::work::{folder, in_worktree};
use crate::support::{Output, World, assert_contains, assert_fields, finish, of_runs, words};

/// `delegate --json LINE`, started in a folder that is named from the repository.
fn run_in(world: &World, folder: impl AsRef<std::path::Path>, line: &str) -> Output {
    finish(world.delegate(&words(&format!("--json {line}"))).current_dir(world.repo.join(folder)))
}

#[test]
fn handles_hold_in_every_checkout_and_the_latest_is_the_checkouts_own() {
    let world = World::new();
    world.sh("git worktree add -q ../linked");
    let runs = [".", "../linked"].map(|checkout| run_in(&world, checkout, "claude safe task").ok());
    for (checkout, own) in [(".", "claude-1"), ("../linked/src", "claude-2")] {
        assert_eq!(of_runs(&run_in(&world, checkout, "runs").ok(), "alias"), ["claude-2", "claude-1"]);
        for (alias, run) in ["claude-1", "claude-2"].into_iter().zip(&runs) {
            assert_eq!(run_in(&world, checkout, &format!("snapshot {alias}")).ok()["runId"], run["runId"]);
        }
        assert_eq!(run_in(&world, checkout, "snapshot claude").ok()["alias"], own);
    }
}

#[test]
fn apply_from_a_linked_worktree_goes_to_that_one() {
    let world = World::new();
    world.sh("git worktree add -q ../linked");
    in_worktree(&world, "echo work >new.txt");
    run_in(&world, "../linked", "apply claude-1").ok();
    assert_eq!(world.read("../linked/new.txt"), "work\n");
    assert!(!world.repo.join("new.txt").exists());
}

#[test]
fn apply_from_the_runs_own_worktree_goes_to_the_checkout_that_it_came_from() {
    for (origin, other) in [("repo", "linked"), ("linked", "repo")] {
        let mut world = World::new();
        world.sh("git worktree add -q ../linked");
        world.repo = world.root.join(origin);
        let own = folder(&in_worktree(&world, "echo work >new.txt")).join("src");
        assert_fields(&run_in(&world, &own, "snapshot claude-1").ok(), json!({"status": "succeeded"}));
        assert_contains(run_in(&world, &own, "diff claude-1").ok(), &["new.txt"]);
        assert_fields(&run_in(&world, &own, "apply claude-1").ok(), json!({"written": ["new.txt"], "noop": false}));
        assert_eq!(world.read("new.txt"), "work\n");
        assert!(!world.root.join(other).join("new.txt").exists(), "{origin}");
    }
}

#[test]
fn the_runs_of_a_linked_worktree_outlive_it() {
    let world = World::new();
    world.sh("git worktree add -q ../linked");
    world.claude("echo work >new.txt; answer done");
    run_in(&world, "../linked", "claude work --isolation worktree task").ok();
    world.sh("git worktree remove --force ../linked");
    world.run("apply claude-1").ok();
    assert_eq!(world.read("new.txt"), "work\n");
}
