//! From findings, or from any safe run, to a work run.

use serde_json::json;

use super::{BAD, GOOD, REPRO, does, finds, world};
use crate::support::{World, assert_contains, assert_fields, can_confine, inner, nesting, warnings};

fn mends(world: &World) {
    does(world, "claude", &format!("printf '%s\\n' '# adds' '{GOOD}' >add.sh; answer done; exit"));
}

#[test]
fn review_fix_and_commit() {
    if !can_confine() {
        return;
    }
    let world = world();
    let second = json!({"title": "Wrong for zero", "repro": "cd src && [ $(sh ../add.sh 0 1) = 1 ] # it's 1"});
    let third = json!({"title": "Always fails", "severity": "low", "repro": "false"});
    finds(&world, "claude", [json!({"repro": REPRO}), second, third, json!({"title": "Adrift", "quote": "nowhere"})]);
    world.run("review").ok();
    does(&world, "claude", "echo x >>a.txt; answer done; exit");
    world.run("fix review-1 2 --cwd src --retries 0").fails(1, "verify_failed");
    assert!(!world.prompt("claude").contains("Subtracts"));
    mends(&world);
    let fixed = world.run("fix").ok();
    assert_contains(world.prompt("claude"), &["Subtracts the operands", "Wrong for zero", "Always fails"]);
    assert!(!world.prompt("claude").contains("Adrift") && world.read("add.sh").contains(BAD));
    assert_contains(warnings(&fixed), &["nothing checks the fix of 1 finding"]);
    world.run("apply claude --commit").ok();
    assert_eq!(world.sh("git log -1 --format=%s; sh add.sh 2 3"), "Fix: Subtracts the operands and 2 more\n5\n");
}

#[test]
fn the_fix_of_another_branch_starts_from_that_branch() {
    let world = world();
    finds(&world, "claude", [json!({})]);
    world.run("review").ok();
    world.sh("echo mended >add.sh");
    world.run("fix").fails(2, "nothing_to_fix");
    world.sh("git checkout -qf main");
    world.run("fix").fails(2, "nothing_to_fix");
    world.run("review --head feature").ok();
    world.run("fix 2").fails(2, "unknown_finding");
    mends(&world);
    world.run("fix claude-2 1").ok();
    world.run("apply claude --commit").fails(2, "apply_conflict");
    world.run("worktree remove claude").fails(2, "dirty_worktree");
    world.run("apply claude --branch fixed").ok();
    world.run("worktree remove claude").ok();
    assert_eq!(world.sh("git log --format=%s main..fixed"), "Fix: Subtracts the operands\nSpeed up the sum\n");
}

#[test]
fn a_safe_run_becomes_a_work_run_that_remembers_it() {
    let world = World::new();
    world.agent("claude", "session s-1; answer 'b.txt is stale'");
    let review = world.run("claude safe audit --model opus").ok();
    assert_contains(
        world.json(&["resume", "claude-1", "work", "mend it"]).fails(2, "invalid_option_combination"),
        &["--mode work"],
    );
    world.agent("claude", "echo fresh >b.txt; answer done");
    let work = world.run("resume claude-1 --mode work --isolation worktree mend").ok();
    assert_fields(
        &work,
        json!({"mode": "work", "model": "opus", "parentRunId": review["runId"], "resumedBy": "brief"}),
    );
    assert_contains(world.prompt("claude"), &["audit", "b.txt is stale", "mend"]);
    world.run("resume claude-2 --brief more").ok();
    assert_contains(world.prompt("claude"), &["b.txt is stale", "mend", "more"]);
    world.run("apply claude").ok();
    assert_eq!(world.read("b.txt"), "fresh\n");
    world.run("resume claude-3 --mode safe look").fails(2, "invalid_option_combination");
    world.run("resume claude-3 safe look").fails(2, "invalid_option_combination");
}

#[test]
fn a_read_only_agent_cannot_do_that() {
    let world = nesting(&["delegate claude safe x >/dev/null 2>&1; nest resume claude-2 --mode work x"]);
    assert_eq!(inner(&world.run("claude safe level0").ok())["error"], "escalation_refused");
}
