//! Repositories that are bare, or encrypted.

use crate::support::work::*;
use crate::support::{World, assert_contains, has};

const BESIDE: &str = "git clone -q --bare . ../p/repo.git; cd ../p/repo.git; git worktree add -q ../main main";
const HIDDEN: &str =
    "git clone -q --bare . ../p/.bare; cd ../p; echo 'gitdir: ./.bare' >.git; git worktree add -q main main";
const AS_DOT_GIT: &str = "git clone -q --bare . ../p/.git; cd ../p; git worktree add -q main main";

#[test]
fn a_bare_layout_works_from_a_checkout_and_from_its_top() {
    let own_config = format!("{HIDDEN}; git -C main sparse-checkout set src");
    for (layout, top) in [(BESIDE, "p/repo.git"), (HIDDEN, "p"), (AS_DOT_GIT, "p"), (&own_config, "p")] {
        for start in ["p/main", top] {
            let mut world = world_with(&format!("{layout}; git worktree add -qb side \"$HOME/side\" HEAD~"));
            world.repo = world.root.join(start);
            world.write("p/main/mine", "mine\n");
            world.claude("answer \"$(git status --short 2>&1; git log -1 --format=%s)\"");
            assert_eq!(world.run("claude safe review").answer(), "?? mine\ntwo", "{layout} {start}");
            assert_eq!(changed(&in_worktree(&world, &format!("test -e mine; {COMMIT}"))), "A new.txt");
            world.run("apply claude").ok();
            assert_eq!(world.read(world.root.join("p/main/new.txt")), "work\n");
            world.run("worktree remove claude").ok();
        }
    }
}

#[test]
fn a_bare_repository_with_no_checkout_of_its_branch_is_a_plain_folder() {
    let mut world = world_with(&format!("{HIDDEN}; git -C main checkout -qb other"));
    world.repo = world.root.join("p");
    world.claude("answer $(ls main/a.txt)");
    assert_eq!(world.run("claude safe review").answer(), "main/a.txt");
    launch(&world, "", &WORKTREE).fails(2, "worktree_requires_git");
}

#[test]
fn git_crypt_files_are_plain_to_the_agent_and_encrypted_in_its_commits() {
    let world = World::new();
    if !has("git-crypt", world.succeeds("git-crypt --version")) {
        return;
    }
    world.sh("git-crypt init; echo 'secret filter=git-crypt diff=git-crypt' >.gitattributes; seq 20 >secret
        git add .; git commit -qm secret");
    let made = in_worktree(&world, "grep -qx 20 secret; echo two >>secret; git commit -qam more");
    assert_eq!(changed(&made), "M secret");
    assert_contains(world.sh(&format!("git cat-file blob {}:secret | head -c 9", made["branch"])), &["GITCRYPT"]);
    world.run("apply claude").ok();
    assert!(world.read("secret").ends_with("20\ntwo\n"));
    world.run("worktree remove claude").ok();

    world.claude("answer \"$(git status --short 2>&1; git diff 2>&1 | tail -n 1)\"");
    assert_eq!(world.run("claude safe review").answer(), " M secret\n+two");
}
