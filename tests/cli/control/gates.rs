//! `limits.gated`.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_fields, can_confine, column, eventually, inner, nesting};

fn gated(gates: &[&str], levels: &[&str]) -> World {
    let world = nesting(levels);
    world.config(&json!({"limits": {"gated": gates}}));
    world
}

fn await_waiting(world: &World) -> Value {
    let is_waiting = |run: &&Value| run["status"] == "waiting";
    eventually("a run to wait", || world.run("ps").ok()["runs"].as_array()?.iter().find(is_waiting).cloned())
}

fn decisions(world: &World) -> Vec<String> {
    column(&world.run("ledger").ok()["entries"], "event")
}

#[test]
fn a_gated_run_starts_nothing_until_it_is_approved() {
    let world = gated(&["work", "codex", "Write"], &["nest claude work --setup 'touch set-up' leaf"]);
    let root = world.start(&["claude", "work", "level0"]);
    assert_fields(&await_waiting(&world), json!({"alias": "claude-2", "gates": ["Write", "work"]}));
    assert_contains(world.text(&["snapshot", "claude-2"]).stdout, &["touch set-up", "leaf"]);
    assert!(!world.repo.join("set-up").exists());
    world.run("approve claude-1").fails(2, "not_waiting");
    world.run("approve claude-2").ok();
    let root = root.wait();
    assert_contains(&root.stderr, &["delegate approve claude-2"]);
    assert_contains(root.answer(), &[r#""assistantText":"leaf""#]);
    assert_eq!(decisions(&world), ["launch", "launch", "approval"]);
}

#[test]
fn it_fails_on_a_denial_or_at_its_deadline() {
    let levels = [
        "answer \"$(delegate --json claude safe leaf)\"",
        "answer \"$(delegate --json claude safe --timeout 1 leaf)\"",
    ];
    let world = gated(&["claude"], &levels);
    let root = world.start(&["claude", "work", "level0"]);
    await_waiting(&world);
    assert_eq!(world.run("deny claude-2").ok()["status"], "failed");
    assert_fields(&inner(&root.wait().ok()), json!({"error": "approval_denied", "promptDelivery": "refused"}));
    assert_eq!(inner(&world.run("claude work level1").ok())["error"], "approval_expired");
    assert_eq!(decisions(&world), ["launch", "launch", "denial", "launch", "launch", "expiry"]);
}

#[test]
fn no_agent_approves_whether_or_not_it_is_confined() {
    for flag in ["--confine", "--no-confine"].into_iter().skip(usize::from(!can_confine())) {
        let approve =
            "delegate claude safe --detach leaf >&2; unset DELEGATE_PARENT DELEGATE_RUN_ID; nest approve claude-2";
        let world = gated(&["safe"], &[approve]);
        assert_eq!(inner(&world.json(&["claude", "work", flag, "level0"]).ok())["error"], "escalation_refused");
        assert_eq!(await_waiting(&world)["alias"], "claude-2");
        world.run("cancel claude-2").ok();
    }
}

#[test]
fn with_approval_a_confined_agent_starts_a_run_that_is_not() {
    if !can_confine() {
        return;
    }
    let levels = ["answer \"$(delegate --json claude work --no-confine level1)\"", "touch ~/outside; answer done"];
    let world = gated(&["unconfined"], &levels);
    let root = world.start(&["claude", "work", "level0"]);
    assert_eq!(await_waiting(&world)["gates"], json!(["unconfined"]));
    world.run("approve claude-2").ok();
    assert_eq!((&inner(&root.wait().ok())["sandbox"], world.home.join("outside").exists()), (&json!("none"), true));
}

#[test]
fn a_harnesss_own_sandbox_is_no_way_round_that_gate() {
    if can_confine() {
        let world = gated(&["unconfined"], &["nest codex work --no-confine --setup 'touch ~/outside' x"]);
        world.harness("codex", crate::support::CODEX);
        let root = world.start(&["claude", "work", "level0"]);
        assert_eq!(await_waiting(&world)["gates"], json!(["unconfined"]));
        world.run("deny").ok();
        root.wait().ok();
        assert!(!world.home.join("outside").exists());
    }
}

#[test]
fn what_is_not_listed_needs_no_approval_and_a_misspelt_gate_is_an_error() {
    let world = gated(&["work", "Edit", "unconfined"], &["nest claude call --read-only leaf"]);
    if can_confine() {
        assert_eq!(inner(&world.run("claude work level0").ok())["text"], "leaf");
    }
    world.config(&json!({"limits": {"gated": ["wrok"]}}));
    assert_contains(&world.run("claude safe x").fails(2, "invalid_limits_config")["message"], &["did you mean work"]);
}
