//! `undo`.

use serde_json::json;

use crate::support::mcp::Client;
use crate::support::work::*;
use crate::support::{World, strings};

#[test]
fn every_kind_of_edit_is_taken_back_and_can_be_had_again() {
    for options in [&[][..], &WORKTREE] {
        for (state, script, _) in EDITS {
            let world = world_with(state);
            let before = tree(&world.repo);
            launch(&world, script, options).ok();
            world.run("apply claude").ok();
            let after = tree(&world.repo);
            world.run("undo claude").ok();
            assert_eq!(tree(&world.repo), before, "{script}");
            assert_eq!(world.run("undo claude").ok()["noop"], true, "{script}");
            world.run("apply claude").ok();
            assert_eq!(tree(&world.repo), after, "{script}");
        }
    }
}

#[test]
fn later_edits_stay_and_one_in_the_same_place_stops_it_all() {
    for options in [&[][..], &WORKTREE] {
        let world = world_with(LONG);
        launch(&world, "mv long moved; line 2 A moved; echo n >n", options).ok();
        world.run("apply claude").ok();
        user(&world, "line 10 U moved");
        resume(&world, "line 20 B moved");
        world.run("apply claude").ok();
        user(&world, "line 25 V moved; echo mine >>n");
        let before = tree(&world.repo);
        assert_eq!(world.run("undo claude").fails(2, "undo_conflict")["paths"], json!(["n"]));
        assert_eq!(tree(&world.repo), before);
        world.sh("echo n >n");
        Client::new(&world).call("undo", json!({"handle": "claude"})).ok();
        assert_eq!(world.sh("git status --short; grep '[A-Z]' long"), " M long\nU\nV\n");
    }
}

#[test]
fn only_what_the_apply_itself_did_is_taken_back() {
    let world = world_with(LONG);
    in_worktree(&world, "line 2 A; line 20 B; echo same >n");
    user(&world, "line 2 U; echo same >n");
    let before = tree(&world.repo);
    assert_eq!(world.run("undo claude").ok()["noop"], true);
    world.run("apply claude --conflicts").fails(1, "apply_conflict");
    assert_eq!(strings(&world.run("undo claude").ok()["written"]), ["long"]);
    assert_eq!(tree(&world.repo), before);
}

#[test]
fn work_that_was_taken_back_is_not_cleaned_away() {
    for options in [&[][..], &WORKTREE] {
        let world = World::new();
        launch(&world, "echo x >n", options).ok();
        world.run("apply claude").ok();
        world.run("worktree prune --merged").ok();
        world.run("undo claude").ok();
        assert_eq!(world.run("clean --older-than 0").ok()["removed"], json!([]));
    }
}

#[test]
fn a_change_that_is_there_is_taken_back_however_it_came() {
    let world = World::new();
    in_worktree(&world, "echo x >n");
    world.run("apply claude --commit").ok();
    for _ in 0..2 {
        world.sh("git checkout -q .");
        assert_eq!(strings(&world.run("undo claude").ok()["deleted"]), ["n"]);
    }
}

#[test]
fn what_a_stash_hid_from_one_undo_goes_with_the_next() {
    let world = World::new();
    in_worktree(&world, "echo x | tee n b.txt");
    world.run("apply claude").ok();
    for step in ["git stash -q", "git stash pop -q"] {
        world.sh(step);
        world.run("undo claude").ok();
    }
    assert_eq!(world.sh("git status --short"), "");
}

#[test]
fn a_private_file_comes_and_comes_back_private() {
    for options in [&[][..], &WORKTREE] {
        let world = world_with("echo old >key; chmod 600 key");
        launch(&world, "rm key; echo something else >new; chmod 600 new", options).ok();
        for (line, file) in [("apply claude", "new"), ("undo claude", "key"), ("apply claude", "new")] {
            world.run(line).ok();
            assert!(world.sh(&format!("ls -l {file}")).starts_with("-rw-------"), "{line}");
        }
    }
}

#[test]
fn work_in_place_that_git_took_away_is_not_cleaned_away() {
    let world = World::new();
    launch(&world, "echo x >>b.txt", &[]).ok();
    world.sh("git checkout -q .");
    assert_eq!(world.run("clean --older-than 0").ok()["removed"], json!([]));
    world.run("apply claude").ok();
    assert_eq!(world.run("clean --older-than 0").ok()["removed"][0]["kind"], "record");
}

#[test]
fn what_a_filter_hides_comes_back_after_a_run_in_place() {
    let filter = "git config filter.s.clean 'grep -v ^OUTPUT'; echo 'long filter=s' >.gitattributes";
    for script in [
        "rm long",
        "seq 30 >long",
        "seq 30 >long; git add long",
        "seq 29 >long",
        "line 2 A; line 31 'OUTPUT of the agent'",
        "mv long moved",
    ] {
        let world = world_with(&format!("{filter}; seq 30 >long; echo OUTPUT >>long; git add .; git commit -qm long"));
        let before = tree(&world.repo);
        launch(&world, script, &[]).ok();
        let after = tree(&world.repo);
        for (line, wanted) in [("undo claude", &before), ("apply claude", &after), ("undo claude", &before)] {
            world.run(line).ok();
            assert_eq!(&tree(&world.repo), wanted, "{script}: {line}");
        }
        assert_eq!(changed(&launch(&world, "touch long", &[]).ok()), "");
    }
}
