//! A server that an agent starts inside its run has that run's limits.

use serde_json::{Value, json};

use crate::support::mcp::{Said, greeting, task};
use crate::support::{World, assert_fields, can_confine, installed};

/// Its claude, if its prompt says `lead`, makes one call to a server of its own, and answers with the response.
/// The server is not told which run it is in. Any other run writes a file, if it can.
fn with_lead() -> World {
    let world = installed();
    world.write("home/.claude/keep", "");
    world.claude(
        r#"case $prompt in
        *lead*) out=~/.claude/out; : >$out
            { cat ~/requests; until grep -q '"id":1' $out || [ ! -d ~ ]; do sleep 0.02; done; } |
                env -u DELEGATE_PARENT -u DELEGATE_DEPTH -u DELEGATE_RUN_ID delegate mcp --wait 80 >$out
            answer "$(grep '"id":1' $out)";;
        *) (echo x >made; echo x >~/escaped) 2>/dev/null; answer leaf;;
        esac"#,
    );
    world
}

fn call_inside(world: &World, parent: &str, tool: &str, arguments: Value) -> Said {
    let [hello, ready] = greeting();
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}});
    world.write("home/requests", format!("{hello}\n{ready}\n{call}\n"));
    Said::of(&serde_json::from_str(&world.run(&format!("claude {parent} lead")).answer()).unwrap())
}

#[test]
fn depth_budget_and_engines_hold() {
    let world = with_lead();
    for (limits, engine, error) in [
        (json!({"maxDepth": 1}), "claude", "depth_exceeded"),
        (json!({"maxDescendants": 0}), "claude", "budget_exceeded"),
        (json!({"engines": ["claude"]}), "mine", "escalation_refused"),
    ] {
        world.config(&json!({"limits": limits, "engines": {"mine": {"argv": ["cat"]}}}));
        call_inside(&world, "work", "run", task("call", json!({"engine": engine}))).fails(error);
    }
}

#[test]
fn a_safe_parent_can_start_a_review_and_nothing_that_writes() {
    let world = with_lead();
    world.run("claude work --isolation worktree x").ok();

    let review = call_inside(&world, "safe", "run", task("safe", json!({})));
    assert!(review.text.starts_with("leaf\n"), "{review:?}");
    assert_fields(&world.run("snapshot claude-3").ok(), json!({"depth": 2}));
    for (tool, arguments) in [
        ("run", task("work", json!({}))),
        ("run", task("work", json!({"cwd": world.repo}))),
        ("run", task("call", json!({}))),
        ("resume", json!({"handle": "claude-1"})),
    ] {
        call_inside(&world, "safe", tool, arguments).fails("escalation_refused");
    }
    if can_confine() {
        let applied = call_inside(&world, "safe", "apply", json!({"handle": "claude-1", "cwd": world.repo}));
        assert!(applied.is_error && !world.home.join("escaped").exists(), "{applied:?}");
    }
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn the_child_of_a_confined_parent_is_confined() {
    let world = with_lead();
    if !can_confine() {
        return;
    }
    call_inside(&world, "work --confine", "run", task("work", json!({"confine": false}))).ok();
    assert!(world.repo.join("made").exists());
    for more in [json!({"cwd": world.home}), json!({"confine": true, "writable": [world.home]})] {
        call_inside(&world, "work --confine", "run", task("work", more)).fails("escalation_refused");
    }
    assert!(!world.home.join("escaped").exists());
}
