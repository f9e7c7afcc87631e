//! A tree that cannot be copied is refused with its reason, and nothing is left behind.

use serde_json::{Value, json};

use super::observe::{SAFE, assert_no_scratch_left, keep_every_copy, kept_copies};
use crate::support::World;

fn assert_refused(world: &World, args: &[&str], error: &str, reason: &str) {
    world.claude("mkdir -p ~/.claude; touch ~/.claude/ran; answer done");
    let done = world.json(args);
    let envelope = done.object();
    assert!(done.code != 0 && envelope["error"] == error, "{done:?}");
    assert!(envelope["message"].as_str().unwrap().contains(reason), "{done:?}");
    assert!(!world.home.join(".claude/ran").exists() && kept_copies(world).is_empty());
    assert_no_scratch_left(world);
}

fn too_large(limits: Value, setup: &str, reason: &str) {
    let world = World::new();
    world.config(&json!({"safeCopy": limits}));
    world.sh(setup);
    assert_refused(&world, &SAFE, "safe_workspace_too_large", reason);
}

table! { too_large:
    too_many_files => json!({"maxFiles": 4, "keepFromFiles": 0}), "touch fifth", "safeCopy.maxFiles";
    too_many_in_a_plain_folder => json!({"maxFiles": 3}), "rm -rf .git", "more than 3 files";
    too_many_bytes => json!({"maxBytes": 2048}), "yes | head -c 5000 >big", "safeCopy.maxBytes is 2.00 KiB";
}

#[test]
fn a_tree_at_the_limit_is_copied_and_ignored_files_do_not_count() {
    let world = World::new();
    world.config(&json!({"safeCopy": {"maxFiles": 4, "maxBytes": 100}}));
    world.sh("yes | head -c 5000 >.env");
    world.json(&SAFE).ok();
    assert_no_scratch_left(&world);
}

#[test]
fn a_home_folder_and_what_holds_it_are_refused() {
    let world = World::new();
    for folder in [&world.home, &world.root] {
        let args = [&["--cwd", folder.to_str().unwrap()], &SAFE[..]].concat();
        assert_refused(&world, &args, "safe_workspace_too_large", "home folder");
    }
}

#[test]
fn a_repository_that_git_cannot_read_is_not_taken_for_an_empty_one() {
    let world = World::new();
    keep_every_copy(&world);
    world.sh("echo garbage >.git/index");
    assert_refused(&world, &SAFE, "safe_workspace_create_failed", "index");
}

#[test]
fn a_home_folder_that_is_a_repository_keeps_its_untracked_dotfiles() {
    let world = World::new();
    world.sh("cd; git init -q; mkdir .ssh; echo k >.ssh/key; echo t >.tracked; git add .tracked; echo n >notes");
    world.claude(r#"answer "$(ls -d .ssh .tracked notes 2>/dev/null)""#);
    assert_eq!(world.json(&["--cwd", world.home.to_str().unwrap(), "claude", "safe", "x"]).answer(), ".tracked\nnotes");
}
