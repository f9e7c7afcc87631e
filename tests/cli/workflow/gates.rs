//! Pausing for approval.

use serde_json::json;

use crate::lifecycle::stage::includes;
use crate::support::{column, eventually};

#[test]
fn a_gate_lets_running_agents_finish_and_starts_none_until_it_is_approved() {
    let desk = desk!();
    desk.script("child", "sh('await began; mark calls child; answer ok')\nreturn {'plan': 1}");
    let id = desk.begin(
        r#"log("once")
return parallel([lambda: workflow("child", gate=True),
    lambda: [sh("mark began; await go; mark calls slow; answer slow"), sh("mark calls next; answer next")]])"#,
        "",
    );
    eventually("the gate", || desk.events("gate").get(0).cloned());
    desk.flow(&format!("approve {id}")).fails(2, "workflow_not_gated");
    desk.mark("go");
    let waited = desk.flow("wait").ok();
    includes(&waited, json!({"status": "paused", "paused": true, "timedOut": false}));
    assert_eq!(waited["workflow"]["gateResult"], json!({"plan": 1}));
    assert_eq!(desk.marks("calls"), ["child", "slow"]);
    desk.flow("result").fails(2, "workflow_result_missing");

    desk.flow(&format!("approve {id}")).ok();
    assert_eq!(desk.result(&id), json!([{"plan": 1}, ["slow", "next"]]));
    assert_eq!(desk.flow("wait").ok()["paused"], false);
    assert_eq!(desk.marks("calls"), ["child", "slow", "next"]);
    assert_eq!(column(&desk.events("log"), "message"), ["once"]);
}

#[test]
fn on_failure_pauses_only_for_none_and_not_ok() {
    let desk = desk!();
    desk.script("echo", "return args");
    desk.script("throws", "raise KeyError('k')");
    let id = desk.begin(
        r#"for value in [{"ok": True}, 0, None, "", {"ok": False}]: workflow("echo", value, "on-failure")
return [raised(lambda: workflow(name, gate=gate))[:8] for name, gate in [("throws", "on-failure"), ("echo", "yes")]]"#,
        "",
    );
    for failure in [json!(null), json!({"ok": false})] {
        includes(&desk.settled(&id), json!({"status": "paused", "gateResult": failure}));
        desk.flow(&format!("approve {id}")).ok();
    }
    assert_eq!(desk.result(&id), json!(["KeyError", "ValueErr"]));
}

#[test]
fn neither_a_resume_nor_a_kill_gets_past_a_gate() {
    let desk = desk!();
    desk.script("child", "return 1");
    let id = desk.begin("return workflow('child', gate=True)", "");
    for verbs in [&["run --resume"][..], &["kill", "run --resume"]] {
        desk.settled(&id);
        verbs.iter().for_each(|verb| drop(desk.flow(&format!("{verb} {id}")).ok()));
        assert_eq!(desk.settled(&id)["status"], "paused");
    }
    desk.flow(&format!("approve {id}")).ok();
    assert_eq!(desk.result(&id), 1);
}

#[test]
fn what_passes_a_gate_is_what_was_approved() {
    let desk = desk!();
    desk.script("child", "return sh('mark calls child; answer ' + open('b.txt').read().strip())");
    desk.sh("echo first >b.txt");
    let id = desk.begin("return [workflow('child', gate=True), budget.spent()]", "");
    assert_eq!(desk.settled(&id)["gateResult"], "first");
    desk.sh("echo second >b.txt");
    desk.flow(&format!("approve {id}")).ok();
    assert_eq!(desk.result(&id), json!(["first", 1]));
    assert_eq!(desk.marks("calls"), ["child"]);
}
