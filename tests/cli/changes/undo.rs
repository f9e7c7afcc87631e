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
        world.run("undo claude").ok();
        assert_eq!(world.run("clean --older-than 0").ok()["removed"], json!([]));
    }
}
