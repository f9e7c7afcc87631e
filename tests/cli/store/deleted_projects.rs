//! `clean`, for the records and worktrees of repositories that are gone.

use serde_json::json;

use crate::support::work::{folder, in_worktree};
use crate::support::{World, assert_contains, column};

/// Gets rid of the repository with `script`, and goes on in another.
fn leave(world: &mut World, script: &str) {
    world.sh(&format!("cd ..; git init -q other; {script}"));
    world.repo = world.root.join("other");
}

#[test]
fn the_records_and_worktrees_of_a_deleted_repository_go_once_they_are_old() {
    let mut world = World::new();
    let review = world.run("claude safe task").ok();
    let work = in_worktree(&world, "echo work >new.txt");
    world.run("apply claude-2").ok();
    let paths = [world.record(&review), world.record(&work), folder(&work)];
    leave(&mut world, "rm -rf repo");

    assert_eq!(world.run("clean").ok()["removed"], json!([]));
    let foretold = column(&world.run("clean --older-than 0 --dry-run").ok()["removed"], "path");
    for path in &paths {
        assert!(path.exists() && foretold.contains(&path.display().to_string()), "{path:?} in {foretold:?}");
    }
    assert_eq!(column(&world.run("clean --older-than 0").ok()["removed"], "path"), foretold);
    assert!(!paths.iter().any(|path| path.exists()));
}

#[test]
fn work_that_may_exist_nowhere_else_stays() {
    for (is_applied, by_hand) in [(false, ":"), (true, "echo mine >mine.txt")] {
        let mut world = World::new();
        let work = in_worktree(&world, "echo work >new.txt");
        if is_applied {
            world.run("apply claude-1").ok();
        }
        world.sh(&format!("cd '{}'; {by_hand}", folder(&work).display()));
        let record = world.record(&work);
        leave(&mut world, "rm -rf repo");

        let cleaned = world.run("clean --older-than 0").ok();
        assert_eq!((&cleaned["removed"], column(&cleaned["kept"], "alias")), (&json!([]), vec!["claude-1".into()]));
        assert_contains(&cleaned["kept"][0]["reason"], &["is gone", folder(&work).to_str().unwrap()]);
        assert!(record.exists() && world.read(folder(&work).join("new.txt")) == "work\n", "{by_hand}");
    }
}

#[test]
fn a_repository_that_had_only_moved_still_has_its_work_and_reuses_no_alias() {
    for has_work in [true, false] {
        let mut world = World::new();
        in_worktree(&world, if has_work { "echo work >new.txt" } else { ":" });
        leave(&mut world, "mv repo moved");
        world.run("clean --older-than 0").ok();

        world.repo = world.root.join("moved");
        if has_work {
            world.run("apply claude-1").ok();
            assert_eq!(world.read("new.txt"), "work\n");
        }
        world.sh("git clean -qxfd");
        assert_eq!(world.run("claude safe task").ok()["alias"], "claude-2", "with work: {has_work}");
    }
}

#[test]
fn another_repository_that_still_exists_is_left_alone() {
    let mut world = World::new();
    let record = world.record(&world.run("claude safe task").ok());
    leave(&mut world, ":");
    assert_eq!(world.run("clean --older-than 0").ok()["removed"], json!([]));
    assert!(record.exists());
}

#[test]
fn a_repository_that_goes_missing_has_a_week_to_turn_up() {
    let mut world = World::with_agent();
    let record = world.record(&world.run("claude safe task").ok());
    let is_cleaned = |world: &World| {
        world.run("clean").ok();
        !record.exists()
    };
    let a_month_passes = "touch -t 202001010000 ~/.delegate/store/*/missed";
    world.sh(r#"sed -i.old 's/"finishedAt":"[0-9]*/"finishedAt":"2020/' ~/.delegate/store/*/runs/*/state.json"#);
    leave(&mut world, "mv repo moved");
    assert!(!is_cleaned(&world));

    world.sh(a_month_passes);
    world.run("--cwd ../moved runs").ok();
    world.sh("rm -rf ../moved");
    assert!(!is_cleaned(&world), "its week starts again once it has been seen");
    world.sh(a_month_passes);
    assert!(is_cleaned(&world));
}
