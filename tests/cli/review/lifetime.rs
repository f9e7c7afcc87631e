//! A review that is detached, repeated, stopped or cleaned up, and one that an agent asks for.

use rustix::process::Signal;
use serde_json::json;

use super::{REPRO, does, finds, world};
use crate::support::mcp::Client;
use crate::support::{assert_contains, assert_fields, await_death, can_confine, column, kill, of_runs, signal};

#[test]
fn a_detached_review_is_waited_for_by_its_alias_or_its_key() {
    let world = world();
    finds(&world, "claude", [json!({})]);
    does(&world, "claude", "hold");
    let started = world.run("review --detach --key k --fail-on high").ok();
    assert_fields(&started, json!({"alias": "review-1", "group": "review-1", "verdict": null}));
    assert_eq!(of_runs(&started, "alias"), ["claude-1"]);
    assert_eq!(world.run("wait review-1 --timeout 1").code, 124);
    world.run("fix").fails(2, "run_active");
    world.run("review --key k").fails(2, "key_conflict");
    world.release();
    for line in ["wait review-1", "wait --group review-1", "wait review", "review --key k --fail-on high"] {
        let done = world.run(line);
        assert_eq!((done.code, column(&done.object()["findings"], "line")), (1, vec!["2".to_owned()]), "{line}");
    }
    world.sh("echo more >>a.txt");
    world.run("review --key k --fail-on high").fails(2, "key_conflict");
    assert_eq!(world.starts("claude"), 1);
    assert_contains(world.run("logs review-1").fails(2, "unknown_handle"), &["delegate wait review-1"]);
}

#[test]
fn a_review_that_is_stopped_is_never_an_approval() {
    let world = world();
    does(&world, "claude", "ready; hold");
    world.run("review --detach").ok();
    world.ready();
    assert_eq!(of_runs(&world.run("cancel review-1").ok(), "status"), ["cancelled"]);
    for how in [Signal::INT, Signal::KILL] {
        let review = world.start(&["review"]);
        let supervisor = world.ready()[0];
        signal(review.child.id() as i32, how);
        assert_ne!(review.wait().code, 0);
        await_death(supervisor);
    }
    world.run("review --detach").ok();
    kill(world.ready()[0]);
    for number in 1..=4 {
        assert_fields(
            &world.run(&format!("wait review-{number}")).object(),
            json!({"ok": false, "verdict": "incomplete"}),
        );
    }
}

#[test]
fn a_reviewer_can_be_asked_about_the_code_that_it_reviewed() {
    let world = world();
    world.sh("git checkout -q main");
    world.run("review --head feature").ok();
    world.claude(r#"answer "$(cat add.sh)""#);
    assert_contains(world.run("resume claude why").answer(), &[super::BAD]);
}

#[test]
fn clean_removes_a_review_with_its_runs() {
    let world = world();
    world.run("review").ok();
    world.run("clean").ok();
    world.run("wait review-1").ok();
    world.run("clean --older-than 0").ok();
    world.run("wait review-1").fails(2, "unknown_handle");
    assert_eq!(world.run("review").ok()["alias"], "review-2");
}

#[test]
fn a_lead_agent_reviews_over_mcp() {
    let world = world();
    finds(&world, "claude", [json!({"line": 7})]);
    let mut client = Client::new(&world);
    let said = client.call("review", json!({"focus": "Mind the sums.", "base": "main", "paths": ["add.sh"]}));
    assert_fields(&said.ok(), json!({"line": 2, "anchored": true}));
    assert_contains(&said.text, &[r#""verdict":"findings""#]);
    assert_contains(world.prompt("claude"), &["Mind the sums."]);
    client.call("review", json!({"detach": true, "failOn": "low"})).ok();
    assert!(client.call("wait", json!({"handle": "review-2"})).is_error);
    assert_eq!(client.call("review", json!({"staged": true})).ok()["verdict"], "clean");
}

#[test]
fn a_confined_agent_reviews_its_own_work_and_sees_no_other_review() {
    if !can_confine() {
        return;
    }
    let world = world();
    world.install();
    finds(&world, "claude", [json!({"repro": REPRO})]);
    world.run("review").ok();
    let script = r#"echo new >new; answer "$(delegate --json wait review-1; delegate --json review)"; exit"#;
    does(&world, "lead", script);
    for options in ["work --isolation worktree", "work", "safe"] {
        let answer = world.run(&format!("claude:lead {options} x")).answer();
        assert_contains(answer, &["escalation_refused", r#""files":["add.sh","new"]"#, r#""evidence":"reproduced""#]);
    }
}
