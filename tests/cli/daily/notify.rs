//! The user's command for a run that ends or waits.

use serde_json::{Value, json};

use crate::support::{World, assert_fields, can_confine, eventually, inner, nesting};

fn heard(world: &World, count: usize) -> Vec<Value> {
    eventually("the notice", || {
        let text = std::fs::read_to_string(world.home.join("heard")).ok().filter(|text| text.ends_with('\n'))?;
        (text.lines().count() >= count).then(|| text.lines().map(|line| line.parse().unwrap()).collect())
    })
}

#[test]
fn it_gets_the_envelope_and_neither_holds_up_nor_fails_the_run() {
    let world = World::with_agent();
    world.config(&json!({"notify": "cat >>~/heard"}));
    world.run("safe --detach x").ok();
    assert_fields(&heard(&world, 1)[0], json!({"alias": "claude-1", "ok": true, "assistantText": "done"}));
    world.run("work --verify false x").fails(1, "verify_failed");
    assert_fields(&heard(&world, 2)[1], json!({"ok": false, "error": "verify_failed"}));
    let slow = "until [ -e ~/.claude/go ] || [ ! -d ~ ]; do sleep 0.05; done; cat >>~/heard; false";
    world.json(&["call", "x", "--notify", slow]).ok();
    world.release();
    assert_eq!(heard(&world, 3)[2]["ok"], true);
}

#[test]
fn a_nested_run_is_told_of_only_when_it_waits() {
    let world = nesting(&["nest claude safe leaf"]);
    world.config(&json!({"limits": {"gated": ["safe"]}}));
    let root = world.start(&["claude", "work", "level0", "--notify", "cat >>~/heard"]);
    assert_fields(&heard(&world, 1)[0], json!({"alias": "claude-2", "status": "waiting"}));
    world.run("approve").ok();
    root.wait().ok();
    assert_eq!(heard(&world, 2)[1]["alias"], "claude-1");
}

#[test]
fn it_is_no_way_out_of_the_sandbox() {
    if can_confine() {
        let world = nesting(&["nest claude safe leaf --notify true"]);
        assert_eq!(inner(&world.run("claude work level0").ok())["error"], "escalation_refused");
    }
}
