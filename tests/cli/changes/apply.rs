//! What `apply` makes of the user's and the agent's edits.

use serde_json::json;

use crate::support::work::*;
use crate::support::{World, assert_contains, strings};

#[test]
fn every_kind_of_edit_arrives_once_and_frees_the_worktree() {
    for (state, script, _) in EDITS {
        let world = world_with(state);
        let theirs = tree(&folder(&in_worktree(&world, script)));
        let before = (tree(&world.repo), git_state(&world));
        world.run("apply claude --check").ok();
        assert_eq!(tree(&world.repo), before.0, "{script}");
        assert_eq!(world.run("apply claude").ok()["complete"], true, "{script}");
        assert_eq!(world.run("apply claude").ok()["noop"], true, "{script}");
        assert_eq!((tree(&world.repo), git_state(&world)), (theirs, before.1), "{script}");
        assert_eq!(world.run("worktree prune --merged").ok()["removed"][0]["pathRemoved"], true, "{script}");
    }
}

#[test]
fn both_sets_of_edits_survive() {
    for (agents, users, check) in [
        ("line 2 A", "line 20 U", "grep A long; grep U long"),
        ("line 2 A", "line 20 U; git commit -qam u; line 28 V", "grep A long; grep U long; grep V long"),
        ("mv long moved", "line 20 U", "grep U moved; test ! -e long"),
        ("chmod +x long", "line 20 U", "grep U long; test -x long"),
        ("line 2 A", "chmod 700 long", "grep A long; ls -l long | grep ^-rwx------"),
        ("line 2 A; rm b.txt; echo n >n", "line 2 A; rm b.txt; echo n >n", "grep A long"),
        ("rm -r src", "echo u >src/u", "grep u src/u; test ! -e src/c.txt"),
        ("line 2 A", "ln long ../other-name", "grep A long; test -z \"$(grep A ../other-name)\""),
    ] {
        let world = world_with(LONG);
        in_worktree(&world, agents);
        user(&world, users);
        assert_eq!(world.run("apply claude").ok()["complete"], true, "{agents}");
        user(&world, check);
    }
}

#[test]
fn a_conflict_changes_no_file() {
    for (agents, users, path, reason) in [
        ("line 2 A", "line 2 U", "long", "content"),
        ("line 2 A", "rm long", "long", "deleted_by_you"),
        ("mv long moved", "mv long elsewhere", "moved", "deleted_by_you"),
        ("rm long", "line 2 U", "long", "deleted_by_agent"),
        ("mv empty other", "echo u >empty", "empty", "deleted_by_agent"),
        ("printf '\\0' >>long", "line 2 U", "long", "not_text"),
        ("line 2 A", "rm long; ln -s b.txt long", "long", "not_text"),
        ("echo a >n", "echo u >n", "n", "in_the_way"),
        ("echo a >n", "echo n >>.gitignore; : >n", "n", "in_the_way"),
        ("echo a >n", "mkdir n; echo u >n/u", "n", "in_the_way"),
        ("mkdir n; echo a >n/a", "echo u >n", "n/a", "in_the_way"),
        ("mv long moved", "echo u >moved", "moved", "in_the_way"),
        ("rm -r src; echo a >src", "echo u >src/u", "src", "in_the_way"),
        ("mkdir n; echo a >n/a", "ln -s ../outside n", "n/a", "in_the_way"),
        ("echo a >n", "ln -s ../outside/n n", "n", "in_the_way"),
        ("echo a >>src/c.txt", "mv src ../outside; ln -s ../outside/src src", "src/c.txt", "deleted_by_you"),
        ("mkdir -p d/.delegate; echo a >d/.delegate/a; git add -f d", "", "d/.delegate/a", "forbidden"),
    ] {
        let world = world_with(&format!("{LONG}; : >empty; mkdir ../outside"));
        in_worktree(&world, &format!("{agents}; echo x >>a.txt"));
        user(&world, users);
        let state = || (tree(&world.repo), tree(&world.root.join("outside")));
        let before = state();
        for line in ["apply claude --check", "apply claude"] {
            let refused = world.run(line).fails(2, "apply_conflict");
            assert_eq!((&refused["paths"], &refused["conflicts"][0]["reason"]), (&json!([path]), &json!(reason)));
        }
        assert_eq!(state(), before, "{agents}");
        world.run("apply claude --conflicts").fails(1, "apply_conflict");
        assert_eq!((world.read("a.txt").as_str(), state().1), ("one\ntwo\nx\n", before.1), "{agents}");
    }
}

#[test]
fn markers_are_written_once() {
    let world = world_with(LONG);
    in_worktree(&world, "line 2 A");
    user(&world, "line 2 U");
    world.run("apply claude --conflicts").fails(1, "apply_conflict");
    assert_eq!(world.run("apply claude --conflicts").fails(1, "apply_conflict")["written"], json!([]));
    assert!(world.read("long").starts_with("1\n<<<<<<< yours\nU\n=======\nA\n>>>>>>> claude-1\n3\n"));
}

#[test]
fn paths_take_a_part_and_the_worktree_waits_for_the_rest() {
    let world = World::new();
    in_worktree(&world, "echo x | tee -a a.txt src/c.txt src2");
    world.run("apply claude -- b.txt").fails(2, "unknown_path");
    assert_eq!(strings(&world.run("apply claude -- src/").ok()["written"]), ["src/c.txt"]);
    world.run("worktree remove claude").fails(2, "dirty_worktree");
    assert_eq!(strings(&world.run("apply claude").ok()["written"]), ["a.txt", "src2"]);
    world.run("worktree remove claude").ok();
}

#[test]
fn an_apply_that_was_undone_goes_in_again_but_not_over_later_work() {
    let world = world_with(LONG);
    let theirs = tree(&folder(&in_worktree(&world, "line 2 A; mv b.txt moved; echo n >n")));
    world.run("apply claude").ok();
    world.sh("git checkout -q .; git clean -qf");
    world.run("apply claude").ok();
    assert_eq!(tree(&world.repo), theirs);
    user(&world, "line 3 U; echo mine >>n");
    assert_eq!(world.run("apply claude").ok()["noop"], true);
    user(&world, "line 2 U");
    assert_eq!(world.run("apply claude").fails(2, "apply_conflict")["paths"], json!(["long"]));
}

#[test]
fn after_a_resume_only_what_is_new_goes_in() {
    for (first, second) in [
        ("line 2 A", "line 2 B"),
        ("line 2 A; echo n >n; rm b.txt", "git checkout -q .; rm n"),
        ("mv long one", "mv one two"),
        ("mv long one", "mv one long"),
        ("line 2 A", "mv long one"),
        ("mv long one", "echo other >long"),
        ("mv long one", "rm one"),
        ("mv long one", "line 2 A one"),
        ("cp long one", "rm long"),
        ("rm long", "seq 30 >one"),
    ] {
        let world = world_with(LONG);
        let path = folder(&in_worktree(&world, first));
        world.run("apply claude").ok();
        resume(&world, second);
        assert_eq!(world.run("apply claude").ok()["complete"], true, "{second}");
        assert_eq!(tree(&world.repo), tree(&path), "{first}; {second}");
        world.run("worktree remove claude").ok();
    }
}

#[test]
fn the_folder_that_the_user_is_in_stays() {
    let mut world = World::new();
    in_worktree(&world, "rm -r src");
    world.repo.push("src");
    assert_eq!(strings(&world.run("apply claude").ok()["deleted"]), ["src/c.txt"]);
    assert!(world.repo.is_dir());
}

#[test]
fn what_is_not_in_the_tree_is_not_applied_and_its_worktree_stays() {
    for (before, since) in
        [("line 9 U", "git stash -q"), ("", "git checkout -q ."), ("line 10 U", "git checkout -q long")]
    {
        let world = world_with(LONG);
        in_worktree(&world, "line 12 A; line 10 A");
        user(&world, before);
        world.run("apply claude --conflicts");
        user(&world, since);
        world.run("worktree remove claude").fails(2, "dirty_worktree");
        assert_eq!(world.run("worktree prune --merged").ok()["removed"], json!([]));
        assert_eq!(world.run("clean --older-than 0").ok()["removed"], json!([]));
        assert_eq!(strings(&world.run("apply claude").ok()["written"]), ["long"], "{since}");
    }
}

#[test]
fn a_record_stays_until_the_change_is_in_the_tree_or_in_a_commit() {
    let world = world_with(LONG);
    in_worktree(&world, "line 2 A; echo n >n; rm b.txt");
    world.run("apply claude").ok();
    world.run("worktree remove claude").ok();
    world.sh("git stash -qu");
    assert_eq!(world.run("clean --older-than 0").ok()["kept"][0]["alias"], "claude-1");
    user(
        &world,
        "git stash pop -q; line 20 U; git checkout -qb side; git add -A; git commit -qm side; git checkout -q main",
    );
    assert_eq!(world.run("clean --older-than 0").ok()["removed"][0]["kind"], "record");
}

#[test]
fn an_edit_follows_a_file_that_the_user_has_moved() {
    for (users, path) in
        [("mv long moved", "moved"), ("git mv long src; git commit -qm mv; line 20 U src/long", "src/long")]
    {
        let world = world_with(LONG);
        in_worktree(&world, "line 2 A");
        user(&world, users);
        assert_eq!(strings(&world.run("apply claude").ok()["written"]), [path]);
        assert!(world.read(path).starts_with("1\nA\n") && !world.repo.join("long").exists());
        assert_eq!(world.run("apply claude").ok()["noop"], true);
        world.run("worktree remove claude").ok();
    }
}

#[test]
fn a_copy_that_was_there_all_along_is_not_taken_for_a_move() {
    let world = world_with(&format!("{LONG}; cp long long.bak; sleep 0.05"));
    in_worktree(&world, "line 2 A");
    world.sh("rm long");
    world.run("apply claude").fails(2, "apply_conflict");
}

#[test]
fn what_a_filter_hides_from_git_survives_on_both_sides() {
    let filter = "git config filter.s.clean 'grep -v ^OUTPUT'; git config filter.s.smudge cat; echo 'long filter=s' >.gitattributes";
    let world = world_with(&format!("{filter}; {LONG}"));
    in_worktree(&world, "line 2 A; line 10 '10\\\nOUTPUT of the agent'");
    world.sh("echo 'OUTPUT of the user' >>long");
    let before = world.read("long");
    world.run("apply claude --commit").ok();
    assert_contains(world.read("long"), &["\nA\n", "of the agent", "of the user"]);
    assert!(!world.sh("git show").contains("OUTPUT"));
    assert_eq!(world.run("apply claude").ok()["noop"], true);
    world.run("undo claude").ok();
    assert_eq!(world.read("long"), before);
}
