//! What launch options do in a workflow, as arguments of `agent()` and as defaults.

use serde_json::json;

use crate::support::{assert_contains, can_confine, column, list, text};

#[test]
fn verify_fails_a_call_and_as_a_default_goes_only_to_work() {
    let world = world_with_python!();
    let script = r#"return [agent("x", mode="work", verify=check) for check in ("touch checked", "exit 3")]"#;
    assert_eq!(world.run_script(script), json!(["plain", null]));
    assert!(world.repo.join("checked").exists());
    assert_eq!(world.run("snapshot claude-2").ok()["error"], "verify_failed");

    world.write(
        "defaults.py",
        r#"meta = {"defaults": {"engine": "claude", "mode": "work", "verify": "exit 3"}}
return [agent("x"), agent("x", verify="true"), agent("x", mode="safe"), agent("x", mode="call")]"#,
    );
    let id = text(&world.workflow("run ../defaults.py").ok()["wfId"]);
    assert_eq!(world.workflow_result(&id), json!([null, "plain", "plain", "plain"]));
    assert_eq!(world.run("snapshot claude-3").ok()["error"], "verify_failed");
}

#[test]
fn confine_holds_a_call_and_an_argument_beats_the_default() {
    let world = world_with_python!();
    if !can_confine() {
        return;
    }
    for (default, expected) in [("False", ["free", "held", "free"]), ("True", ["held", "held", "free"])] {
        world.write(
            "confine.py",
            format!(
                r#"meta = {{"defaults": {{"engine": "claude", "mode": "work", "confine": {default}}}}}
task = "@@if (echo x >>~/outside); then answer free; else answer held; fi@@"
return [agent(task), agent(task, confine=True), agent(task, confine=False), agent("x", mode="safe")]"#
            ),
        );
        let id = text(&world.workflow("run ../confine.py").ok()["wfId"]);
        assert_eq!(world.workflow_result(&id), json!([expected[0], expected[1], expected[2], "plain"]));
    }
}

#[test]
fn the_options_by_which_a_workflow_tracks_its_runs_are_refused() {
    let world = world_with_python!();
    for (key, value) in
        [("detach", "True"), ("key", "'k'"), ("group", "'g'"), ("pure", "True"), ("workflow_agent_key", "'k'")]
    {
        let raised = world.run_script(&format!("return raised(lambda: agent('x', {key}={value}))"));
        assert_contains(raised, &["ValueError", &format!("{key} cannot be given")]);
        world.write("defaults.py", format!("meta = {{'defaults': {{'{key}': {value}}}}}\nagent('x', 'claude')"));
        assert_contains(&world.workflow("run ../defaults.py").fails(2, "invalid_workflow_script")["message"], &[key]);
    }
    assert!(list(&world.runs()).is_empty());
}

#[test]
fn cwd_cannot_leave_the_workflows_checkout() {
    let world = world_with_python!();
    let results =
        world.run_script(r#"return [agent("x", mode="work", cwd="src"), raised(lambda: agent("x", cwd=".."))]"#);
    assert_eq!(results[0], "plain");
    assert_contains(&results[1], &["ValueError", "cwd must be a folder of"]);
    assert_eq!(column(&world.runs(), "alias"), ["claude-1"]);
}

#[test]
fn an_argument_beats_a_default_under_its_other_name() {
    let world = world_with_python!();
    let script = r#"meta = {"defaults": {"engine": "claude", "effort": "low"}}
return agent("x", reasoning_effort="high")"#;
    world.write("effort.py", script);
    world.workflow_result(&text(&world.workflow("run ../effort.py").ok()["wfId"]));
    assert_eq!(world.run("snapshot claude-1").ok()["resolvedReasoningEffort"], "high");
}

#[test]
fn an_option_beside_the_defaults_is_refused() {
    let world = world_with_python!();
    world.write("beside.py", r#"meta = {"verify": "false"}"#);
    assert_contains(
        &world.workflow("check ../beside.py").fails(2, "invalid_workflow_script")["message"],
        &["verify", "defaults"],
    );
}

#[test]
fn a_refused_call_counts_as_failed_even_where_the_script_goes_on() {
    let world = world_with_python!();
    world.sh("git init -q inner");
    let script = r#"return parallel([lambda: agent("x", verfy="true"), lambda: agent("x", cwd="inner")])"#;
    assert_eq!(world.run_script(script), json!([null, null]));
    assert_eq!(world.workflow("status").ok()["calls"]["failed"], 2);
}
