//! What a nested run may not do.

use serde_json::{Value, json};

use crate::support::{CODEX, World, can_confine, inner, nesting, of_runs};

fn refusals(world: &World) -> Vec<Value> {
    let ledger = world.run("ledger").ok();
    ledger["entries"].as_array().unwrap().iter().filter_map(|entry| entry.get("error").cloned()).collect()
}

#[test]
fn the_fourth_level_is_refused() {
    let world = nesting(&["nest claude call level1", "nest claude call level2", "nest auto call x"]);
    let root = world.run("claude work level0").ok();
    assert_eq!(inner(&inner(&inner(&root)))["error"], "depth_exceeded");
    assert_eq!(refusals(&world), ["depth_exceeded"]);
}

#[test]
fn limits_are_fixed_when_the_root_starts() {
    let ask = "delegate --json claude call x";
    let mut ways = vec![
        format!("echo '{{}}' >~/.delegate/config.json; {ask} >~/.npm/out"),
        format!("DELEGATE_DEPTH=0 {ask} >~/.npm/out"),
    ];
    if cfg!(target_os = "linux") {
        let cleared = format!("env -i HOME=$HOME PATH=$PATH {ask}");
        ways.push(format!("{cleared} >~/.npm/out"));
        ways.push(format!("(setsid sh -c \"sleep 0.1; {cleared} >~/.npm/out; : >~/.claude/out\" &); await out"));
    }
    for way in ways {
        let world = nesting(&[&format!("{way}; answer \"$(cat ~/.npm/out)\"")]);
        world.config(&json!({"limits": {"maxDepth": 1}}));
        assert_eq!(inner(&world.run("claude work level0").ok())["error"], "depth_exceeded", "{way}");
    }
}

#[test]
fn a_race_cannot_overspend_the_budget_and_each_tree_has_its_own() {
    let world =
        nesting(&["for n in 1 2 3 4 5 6 7; do delegate claude call x >/dev/null 2>&1 & done; wait; answer done"]);
    world.config(&json!({"limits": {"maxDescendants": 3}}));
    for trees in [1, 2] {
        world.run("claude work level0").ok();
        assert_eq!(of_runs(&world.run("runs").ok(), "status"), ["succeeded"].repeat(4 * trees));
        assert_eq!(refusals(&world), ["budget_exceeded"].repeat(4 * trees));
    }
}

#[test]
fn a_child_cannot_have_more_than_its_parent() {
    for (parent, child) in [
        ("safe", "claude work x"),
        ("safe", "claude call x"),
        ("call --read-only", "claude work x"),
        ("call", "--cwd ~/../repo claude work x"),
        ("work --confine", "--cwd ~/.claude claude work x"),
        ("work --confine", "claude work --confine --writable ~ x"),
        ("work", "codex call x"),
        ("work", "claude,codex call x"),
        ("work", "claude call --fallback codex x"),
    ] {
        let world = nesting(&[&format!("nest {child}")]);
        world.harness("codex", CODEX);
        world.config(&json!({"limits": {"engines": ["claude"]}}));
        if parent.contains("--confine") && !can_confine() {
            continue;
        }
        let root = world.run(&format!("claude {parent} level0")).ok();
        let printed = root["assistantText"].as_str().or(root["text"].as_str()).unwrap();
        assert!(printed.contains("escalation_refused"), "{parent} > {child}: {printed}");
        assert_eq!(refusals(&world), ["escalation_refused"], "{parent} > {child}");
    }
}

#[test]
fn the_child_of_a_confined_run_is_confined() {
    let world = nesting(&["nest claude work level1", "echo x >inside; (echo x >../outside) 2>/dev/null; answer done"]);
    if can_confine() {
        world.run("claude work --confine level0").ok();
        assert!(world.repo.join("inside").exists() && !world.root.join("outside").exists());
    }
}

#[test]
fn a_deadline_can_only_come_closer() {
    let world =
        nesting(&["delegate claude call x --timeout 9000; delegate claude call x; nest claude call x --timeout 300"]);
    world.run("claude work level0 --timeout 900").ok();
    let ledger = world.run("ledger").ok();
    let [root, longer, none, shorter] =
        [0, 1, 2, 3].map(|n| ledger["entries"][n]["granted"]["deadline"].as_str().unwrap());
    assert!(longer == root && none == root && shorter < root, "{ledger}");
}

#[test]
fn malformed_limits_refuse_to_launch() {
    let world = World::new();
    for limits in [
        json!(3),
        json!([]),
        json!({"maxDepth": 0}),
        json!({"maxDepth": "3"}),
        json!({"maxDepth": true}),
        json!({"maxDescendants": -1}),
        json!({"maxDescendants": 1.5}),
        json!({"engines": "claude"}),
        json!({"engines": ["nope"]}),
        json!({"maxDepht": 1}),
    ] {
        world.config(&json!({"limits": limits}));
        world.run("claude work x").fails(2, "invalid_limits_config");
    }
    world.config(&json!({}));
    assert!(world.aliases().is_empty());
}

#[test]
fn a_detached_child_ends_at_its_parents_deadline() {
    let world = nesting(&["nest claude call --detach level1", "await never"]);
    // On a slow machine the root may itself run out of time first.
    let child = (0..5).find_map(|power| {
        let root = world.run(&format!("claude work level0 --timeout {}", 2 << power)).object();
        (root["ok"] == true).then(|| inner(&root))
    });
    let ended = world.run(&format!("wait {}", child.unwrap()["alias"].as_str().unwrap())).object();
    assert_eq!(of_runs(&ended, "failureKind"), ["timeout"]);
}

#[test]
fn a_read_only_run_cannot_write_by_way_of_an_earlier_run() {
    for (command, error) in [("resume claude-1 x", Some("escalation_refused")), ("apply claude-1", None)] {
        let world = nesting(&[&format!("nest --cwd ~/../repo {command}"), "echo x >new; answer done"]);
        world.run("claude work --isolation worktree level1").ok();
        if can_confine() {
            let refused = inner(&world.run("claude safe level0").ok());
            assert!(refused["ok"] == false && error.is_none_or(|error| refused["error"] == error), "{refused}");
            assert!(!world.repo.join("new").exists());
        }
    }
}

#[test]
fn cleaning_the_workspace_does_not_refill_the_budget() {
    let world = nesting(&["delegate claude call x >&2; git clean -qfdx; nest claude call x"]);
    world.config(&json!({"limits": {"maxDescendants": 1}}));
    assert_eq!(inner(&world.run("claude work level0").ok())["error"], "budget_exceeded");
}
