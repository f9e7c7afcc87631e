//! Pausing for approval.

use serde_json::json;

use crate::support::{assert_fields, column, eventually};

#[test]
fn a_gate_lets_running_agents_finish_and_starts_none_until_it_is_approved() {
    let world = world_with_python!();
    world.write_script("child", "sh('await began; mark calls child; answer ok')\nreturn {'plan': 1}");
    let id = world.start_workflow(
        r#"log("once")
return parallel([lambda: workflow("child", gate=True),
    lambda: [sh("mark began; await go; mark calls slow; answer slow"), sh("mark calls next; answer next")]])"#,
        "",
    );
    eventually("the gate", || world.journal("gate").get(0).cloned());
    world.workflow(&format!("approve {id}")).fails(2, "workflow_not_gated");
    world.release();
    let waited = world.workflow("wait").ok();
    assert_fields(&waited, json!({"status": "paused", "paused": true, "timedOut": false}));
    assert_eq!(waited["workflow"]["gateResult"], json!({"plan": 1}));
    assert_eq!(world.marks("calls"), ["child", "slow"]);
    world.workflow("result").fails(2, "workflow_result_missing");

    world.workflow(&format!("approve {id}")).ok();
    assert_eq!(world.workflow_result(&id), json!([{"plan": 1}, ["slow", "next"]]));
    assert_eq!(world.workflow("wait").ok()["paused"], false);
    assert_eq!(world.marks("calls"), ["child", "slow", "next"]);
    assert_eq!(column(&world.journal("log"), "message"), ["once"]);
}

#[test]
fn on_failure_pauses_only_for_none_and_not_ok() {
    let world = world_with_python!();
    world.write_script("echo", "return args");
    world.write_script("throws", "raise KeyError('k')");
    let id = world.start_workflow(
        r#"for value in [{"ok": True}, 0, None, "", {"ok": False}]: workflow("echo", value, "on-failure")
return [raised(lambda: workflow(name, gate=gate))[:8] for name, gate in [("throws", "on-failure"), ("echo", "yes")]]"#,
        "",
    );
    for failure in [json!(null), json!({"ok": false})] {
        assert_fields(&world.await_workflow(&id), json!({"status": "paused", "gateResult": failure}));
        world.workflow(&format!("approve {id}")).ok();
    }
    assert_eq!(world.workflow_result(&id), json!(["KeyError", "ValueErr"]));
}

#[test]
fn neither_a_resume_nor_a_kill_gets_past_a_gate() {
    let world = world_with_python!();
    world.write_script("child", "return 1");
    let id = world.start_workflow("return workflow('child', gate=True)", "");
    for verbs in [&["run --resume"][..], &["kill", "run --resume"]] {
        world.await_workflow(&id);
        verbs.iter().for_each(|verb| drop(world.workflow(&format!("{verb} {id}")).ok()));
        assert_eq!(world.await_workflow(&id)["status"], "paused");
    }
    world.workflow(&format!("approve {id}")).ok();
    assert_eq!(world.workflow_result(&id), 1);
}

#[test]
fn what_passes_a_gate_is_what_was_approved() {
    let world = world_with_python!();
    world.write_script("child", "return sh('mark calls child; answer ' + open('b.txt').read().strip())");
    world.sh("echo first >b.txt");
    let id = world.start_workflow("return [workflow('child', gate=True), budget.spent()]", "");
    assert_eq!(world.await_workflow(&id)["gateResult"], "first");
    world.sh("echo second >b.txt");
    world.workflow(&format!("approve {id}")).ok();
    assert_eq!(world.workflow_result(&id), json!(["first", 1]));
    assert_eq!(world.marks("calls"), ["child"]);
}
