//! Files that we may not read or remove.

use super::observe::{Anchor, SAFE, assert_exact_with, assert_no_scratch_left, in_copy};
use crate::support::{World, finish, warnings};

fn left_out(setup: &str, named: &str) {
    let world = World::new();
    let Some(mut command) = world.unprivileged(&SAFE) else { return };
    world.sh(&format!("echo edit >>a.txt; {setup}"));
    world.claude(r#"answer "$(git status --short; grep ^+edit .git/uncommitted.patch)""#);
    let done = finish(&mut command);
    world.sh("chmod -R u+rwX .");
    assert_eq!(done.answer().trim(), "M a.txt\n+edit");
    assert!(
        warnings(&done.ok()).lines().any(|line| line.ends_with(&format!("stayed out of the copy: {named}"))),
        "{done:?}"
    );
}

table! { left_out:
    an_unreadable_untracked_file => "touch closed; chmod 0 closed", "closed";
    an_unreadable_tracked_file => "echo x >>b.txt; chmod 0 b.txt", "b.txt";
    an_unreadable_folder => "chmod 0 src", "src";
    a_folder_that_can_only_be_listed => "chmod 400 src", "src/c.txt";
}

#[test]
fn an_inner_repository_that_git_cannot_read_is_left_out_and_named() {
    let world = World::new();
    world.sh("git clone -q . inner; echo garbage >inner/.git/index");
    let (seen, envelope) = in_copy(&world, "ls");
    assert_eq!(seen, "a.txt\nb.txt\nsrc");
    assert!(warnings(&envelope).contains("stayed out of the copy: inner"), "{envelope}");
}

#[test]
fn a_copy_that_the_child_locked_is_reused_and_then_removed() {
    let world = World::new();
    let Some(mut command) = world.unprivileged(&SAFE) else { return };
    let anchor = Anchor::cast(&world);
    let lock = "mkdir -p x/y; touch x/y/z; chmod 0 x/y x a.txt src .git/refs .git; chmod 500 .";
    for _ in 0..2 {
        assert_exact_with(&world, &mut command, lock);
        assert_eq!(Anchor::now(&world), anchor);
    }
    world.sh("rm ~/.delegate/config.json; chmod -R u+rwX ~/.cache");
    assert_exact_with(&world, &mut command, lock);
    assert_no_scratch_left(&world);
}
