//! The copy is exact wherever the user stands, and whoever calls us.

use super::observe::{
    DIRTY, SAFE, assert_exact, assert_exact_with, assert_seen_is_source, in_copy, keep_every_copy, look, safe_run,
};
use crate::support::{World, finish, warnings};

/// `setup` makes the source at `../other`, and may fail where git is too old for it.
fn exact_in_other(setup: &str, state: &str) {
    let mut world = World::new();
    if world.can(setup) {
        world.repo = world.root.join("other");
        world.sh(&format!("{state}; {DIRTY}"));
        assert_exact(&world);
    }
}

table! { exact_in_other:
    linked_worktree => "git worktree add -q ../other HEAD~", ":";
    linked_worktree_in_a_merge => "git worktree add -qb side ../other HEAD~",
        "echo side >>a.txt; git commit -qam side; git merge main || :";
    linked_worktree_with_its_own_config => "git worktree add -q ../other", "git sparse-checkout set --cone docs";
    linked_worktree_with_reftable => "rm -rf .git; git init -q --ref-format=reftable; git add .; git commit -qm one
        git worktree add -q ../other", "git commit -q --allow-empty -m two";
    worktree_of_a_bare_repository => "git clone -q --bare . ../bare; git -C ../bare worktree add -q ../other", ":";
}

#[test]
fn a_subfolder_gets_the_whole_repository() {
    let world = World::new();
    world.sh(DIRTY);
    let envelope = assert_exact_with(&world, safe_run(&world).current_dir(world.repo.join("src")), ":");
    assert!(!warnings(&envelope).contains("not in the copy"), "{envelope}");
}

#[test]
fn starting_in_an_ignored_folder_is_pointed_out() {
    let world = World::new();
    world.sh("mkdir build.out; touch build.out/x; echo build.out >>.gitignore");
    let envelope = assert_exact_with(&world, safe_run(&world).current_dir(world.repo.join("build.out")), ":");
    assert!(warnings(&envelope).contains("build.out is ignored"), "{envelope}");
}

#[test]
fn a_plain_folder_is_copied_by_its_ignore_files_and_keeps_its_repositories() {
    let world = World::new();
    world.sh("rm -rf .git; echo key >.env; git init -q inner; echo x >inner/x; git -C inner add x");
    assert_exact(&world);
}

#[test]
fn a_plain_folder_is_not_taken_for_part_of_a_repository_at_home() {
    let world = World::new();
    world.sh("rm -rf .git; git init -q ~");
    assert!(in_copy(&world, "git status").0.contains("not a git repository"));
}

#[test]
fn our_own_folders_inside_the_source_are_not_copied() {
    for setup in [":", "rm -rf .git"] {
        for variable in ["XDG_CACHE_HOME", "TMPDIR"] {
            let world = World::new();
            world.sh(&format!("{setup}; mkdir o"));
            keep_every_copy(&world);
            world.claude(r#"answer "found: $(find o -type f 2>/dev/null)""#);
            for _ in 0..2 {
                let done = finish(safe_run(&world).env(variable, world.repo.join("o")));
                assert_eq!(done.answer().trim(), "found:", "{setup} {variable}");
            }
        }
    }
}

#[test]
fn variables_that_point_git_at_the_source_do_not_reach_the_child() {
    let world = World::new();
    world.sh(DIRTY);
    let git_dir = world.repo.join(".git");
    let mut command = safe_run(&world);
    command.env("GIT_DIR", &git_dir).env("GIT_WORK_TREE", &world.repo).env("GIT_INDEX_FILE", git_dir.join("index"));
    command.env("GIT_OBJECT_DIRECTORY", git_dir.join("objects")).env("GIT_COMMON_DIR", &git_dir);
    assert_exact_with(&world, &mut command, "git add -A; git commit -m mine");
}

#[test]
fn a_commit_hook_can_ask_for_a_review() {
    let world = World::new();
    world.claude(&format!("{}; answer done", look()));
    // The hook then refuses the commit, which leaves the source as the child saw it.
    let hook = format!("#!/bin/sh\n'{}' {}\nexit 1\n", env!("CARGO_BIN_EXE_delegate"), SAFE.join(" "));
    world.write("hook", hook);
    world.sh(&format!("{DIRTY}; mkdir -p .git/hooks; install ../hook .git/hooks/pre-commit; ! git commit -am three"));
    assert_seen_is_source(&world, "");
}
