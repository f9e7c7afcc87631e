//! Submodules that the agent moves, adds and removes.

use crate::support::World;
use crate::support::work::*;

/// `sub` has a newer commit than the one that is checked out.
fn world_with_submodules() -> World {
    world_with(&format!("{SUBMODULES}; cd sub; echo newer >>s.txt; git commit -qam newer; git checkout -q HEAD~"))
}

fn state(world: &World, root: &std::path::Path) -> String {
    world.sh(&format!("cd {root:?}; git submodule status --recursive | cut -c2- | cut -d' ' -f1,2; git submodule -q foreach --recursive git status --short"))
}

#[test]
fn a_submodule_arrives_as_a_submodule_and_can_be_committed_or_taken_back() {
    for script in [
        "git -C sub checkout -q main",
        "cd sub; echo n >n; git add n; git commit -qm n",
        "git submodule -q add ~/../deep other",
        "git rm -qf sub",
        "git mv flat moved",
        "git mv sub moved; git status",
        "git mv sub src/moved; git commit -qm moved",
        "git submodule -q add ~/../deep other; git rm -qf sub; git commit -qm swap",
    ] {
        let world = world_with_submodules();
        world.sh("git submodule -q add ~/../deep flat; git commit -qm flat");
        let (before, path) = ((tree(&world.repo), state(&world, &world.repo)), folder(&in_worktree(&world, script)));
        world.run("apply claude").ok();
        assert_eq!((tree(&world.repo), state(&world, &world.repo)), (tree(&path), state(&world, &path)), "{script}");
        assert_eq!(world.run("apply claude").ok()["noop"], true, "{script}");
        world.run("undo claude").ok();
        assert_eq!((tree(&world.repo), state(&world, &world.repo)), before, "{script}");
        world.run("apply claude --commit").ok();
        assert_eq!(world.sh("git status --short"), "", "{script}");
        world.run("worktree remove claude").ok();
    }
}

#[test]
fn a_submodule_that_the_user_moved_elsewhere_is_a_conflict() {
    let world = world_with_submodules();
    in_worktree(&world, "git -C sub checkout -q main");
    world.sh("git -C sub commit -qm mine --allow-empty");
    assert_eq!(world.run("apply claude").fails(2, "apply_conflict")["conflicts"][0]["reason"], "submodule");
}

#[test]
fn checking_a_submodule_out_changes_nothing() {
    let world = world_with(&format!("{SUBMODULES}; git submodule -q deinit -f sub; rm -rf .git/modules"));
    assert_eq!(changed(&in_worktree(&world, "git submodule -q update --init --recursive; echo x >n")), "A n");
}

#[test]
fn what_is_uncommitted_in_a_submodule_gets_into_no_commit() {
    let world = world_with(&format!("{SUBMODULES}; echo private >sub/notes"));
    in_worktree(&world, "(cd sub; echo n >n; git add -A; git commit -qm inner); git commit -qam outer");
    world.run("apply claude --branch b").ok();
    assert_eq!(world.sh("git -C sub ls-tree --name-only $(git rev-parse b:sub)"), ".gitmodules\ndeep\nn\ns.txt\n");
    resume(&world, "echo more >>sub/s.txt");
    assert_eq!(world.run("apply claude --commit").fails(2, "commit_conflict")["paths"][0], "sub/s.txt");
}

#[test]
fn updating_submodules_in_a_worktree_leaves_the_users_own_as_they_are() {
    let world = world_with_submodules();
    // Only the user's own HEAD will reach this commit.
    world.sh("cd sub; git commit -qm mine --allow-empty; git reflog expire --expire=now --all");
    let users = || world.sh("cat .git/modules/sub/config .git/modules/sub/modules/deep/config; git status --short");
    let before = users();
    let script = "git submodule -q update --init --recursive;  git -C sub reflog expire --expire=now HEAD; git -C sub gc -q --prune=now
        git -C sub submodule -q deinit -f deep; git -C sub submodule -q update --init; test -f sub/deep/d.txt";
    assert_eq!(changed(&in_worktree(&world, script)), "M sub");
    assert_eq!(users(), before);
    world.run("worktree remove claude --force").ok();
    assert_eq!(users(), before);
    world.sh(" git -C sub fsck");
}
