//! A supervisor that crashes says why.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{World, assert_contains, assert_fields, await_death, signal, words};

const FATAL: [(Signal, &str); 2] = [(Signal::SEGV, "SIGSEGV"), (Signal::ABORT, "SIGABRT")];

#[test]
fn the_cause_is_in_the_record_though_nobody_was_waiting() {
    for (fatal, name) in FATAL {
        let world = World::new();
        world.agent("claude", "ready; hold");
        world.run("claude work --detach task").ok();
        let supervisor = world.ready()[0];
        signal(supervisor, fatal);
        await_death(supervisor);
        // The first closes the run, and the second reads what that recorded.
        for _ in 0..2 {
            let run = world.run("snapshot claude-1").ok();
            assert_fields(&run, json!({"failureKind": "lost", "error": "run_lost"}));
            assert_contains(&run["message"], &[name]);
        }
    }
}

#[test]
fn a_launcher_that_waits_is_told_the_cause() {
    for (fatal, name) in FATAL {
        let world = World::new();
        world.agent("claude", "ready; hold");
        let launcher = world.start(&words("claude work task"));
        signal(world.ready()[0], fatal);
        assert_contains(&launcher.wait().fails(1, "run_lost")["message"], &[name]);
        assert_contains(&world.run("snapshot claude-1").ok()["message"], &[name]);
    }
}
