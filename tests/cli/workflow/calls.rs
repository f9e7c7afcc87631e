//! `agent()` and `judges()`.

use serde_json::json;

use crate::support::{assert_contains, assert_fields, column, text};

const CODEX: &str = r#"cat >/dev/null; mkdir -p ~/.codex; echo "$@" >>~/.codex/args
    echo '{"type":"item.completed","item":{"type":"agent_message","text":"{\"n\": 7}"}}'
    echo '{"type":"turn.completed"}'"#;
const NUMBERED: &str = r#"S = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}"#;

#[test]
fn each_argument_reaches_the_run_in_its_place() {
    let world = world_with_python!();
    world.harness("codex", CODEX);
    let id = world.start_workflow(
        &format!(
            r#"{NUMBERED}
return [agent("x", "codex", "work", "m-1", "high", S, "L", "P", "worktree", False, 500, 0, True),
    agent('/go @@answer "$prompt"@@', mode="work", passthrough=True), sh("await never", timeout=0.2)]"#
        ),
        "",
    );
    assert_eq!(world.workflow_result(&id), json!([{"n": 7}, "/go @@answer \"$prompt\"@@", null]));
    assert_fields(
        &world.run("snapshot codex-1").ok(),
        json!({"mode": "work", "model": "m-1", "requestedReasoningEffort": "high", "requestedFast": true,
            "isolationLifecycle": "persistent", "group": id}),
    );
    assert_fields(&world.journal("agent_started")[0], json!({"label": "L", "phase": "P", "engine": ["codex"]}));
    assert_eq!(world.run("snapshot claude-2").object()["error"], "call_timeout");
}

#[test]
fn with_no_defaults_a_call_is_codex_in_safe_mode() {
    let world = world_with_python!();
    world.harness("codex", &CODEX.replace("mkdir", "true"));
    world.write("bare.py", "return agent('x')");
    assert_eq!(world.workflow_result(&text(&world.workflow("run ../bare.py").ok()["wfId"])), r#"{"n": 7}"#);
    assert_fields(&world.run("snapshot codex-1").ok(), json!({"mode": "safe"}));
}

#[test]
fn fallbacks_are_tried_in_turn_and_status_counts_the_failures() {
    let world = world_with_python!();
    world.harness("pi", "exit 3");
    let id = world.start_workflow(
        r#"return [sh('answer "$*"', engine=["pi", "muse", "kimi", "claude:mine"], model="pis", fast=True),
    sh("exit 3", engine=("pi", "claude")), agent(""), agent(None)]"#,
        "",
    );
    let result = world.workflow_result(&id);
    assert_contains(&result[0], &["--model mine"]);
    assert_eq!(result.as_array().unwrap()[1..], [json!(null), json!(null), json!(null)]);
    assert_fields(
        &world.await_workflow(&id)["calls"],
        json!({"started": 4, "succeeded": 1, "failed": 3, "unfinished": 0}),
    );
    assert_contains(&world.journal("agent_finished")[1]["error"], &["pi-2", "pi failed", "claude failed"]);
}

#[test]
fn a_cancelled_run_is_not_handed_to_the_next_engine() {
    let world = world_with_python!();
    let id = world.start_workflow(r#"return sh("mark began; await never", engine=["claude", "claude"])"#, "");
    world.await_marks("began", 1);
    world.run("cancel claude-1").ok();
    assert_eq!(world.workflow_result(&id), json!(null));
    assert_eq!(column(&world.runs(), "status"), ["cancelled"]);
}

#[test]
fn an_answer_that_misses_its_schema_is_asked_for_again_as_often_as_allowed() {
    let world = world_with_python!();
    world.config(&json!({"workflows": {"structuredOutputRetries": 1}}));
    world.claude(
        r#"echo >>~/.claude/turns
        if [ $(wc -l <~/.claude/turns) = 6 ]; then answer '{"n": 1}'; else answer '{"n": "one"}'; fi"#,
    );
    let script = format!(r#"{NUMBERED}{}"#, "\nreturn [agent('x', schema=S, retries=n) for n in (0, None, 5)]");
    assert_eq!(world.run_script(&script), json!([null, null, {"n": 1}]));
    assert_eq!(world.marks("turns").len(), 1 + 2 + 3);
    assert_eq!(world.run("snapshot claude-1").object()["failureKind"], "schema");
}

#[test]
fn calls_and_judges_are_read_only_whatever_the_defaults() {
    let world = world_with_python!();
    world.harness("codex", &CODEX.replace("mkdir", "true"));
    let votes = world.run_script(&format!(
        r#"{NUMBERED}
agent("x", isolation="worktree")
panel = ["claude", "codex", {{"engine": "claude", "model": "m", "mode": "work"}}, "some-model"]
return judges("""@@mark args "$*"; answer '{{"n": 1}}'@@""", S, panel, effort="low")"#
    ));
    assert_eq!(votes, json!([{"n": 1}, {"n": 7}, {"n": 1}, null]));
    let launches = world.run("ledger").ok()["entries"].take();
    assert_eq!(column(&launches, "mode"), ["call"; 4]);
    assert!(launches.as_array().unwrap().iter().all(|entry| entry["granted"]["readOnly"] == true), "{launches}");
    assert_contains(world.marks("args").join(" "), &["--effort low", "--model m"]);
    assert_contains(world.journal("agent_started"), &["droid"]);
}

#[test]
fn a_mistake_is_raised_in_the_script_and_a_loose_type_is_not_one() {
    let world = world_with_python!();
    let result = world.run_script(
        r#"wrong = [{"engine": "cladue"}, {"mode": "edit"}, {"timeout": 0}, {"schema": {"type": 3}}, {"model": "-x"}]
return [[raised(lambda: agent("x", **options)) for options in wrong], agent(3, label=4, phase=5, retries=-1)]"#,
    );
    for (index, part) in ["Did you mean claude?", "mode", "timeout", "JSON Schema", "-x"].iter().enumerate() {
        assert_contains(&result[0][index], &["ValueError", part]);
    }
    assert_eq!(result[1], "plain");
    assert_eq!(world.workflow("status").ok()["calls"]["unfinished"], 0);
}

#[test]
fn the_budget_stops_calls_and_a_resume_can_raise_it() {
    let world = world_with_python!();
    let script = r#"seen = []
for n in range(3):
    seen.append([budget.spent(), budget.remaining(), budget.total])
    sh(f"mark calls {n}; answer ok")
return seen"#;
    let id = world.start_workflow(script, "--budget 2");
    let status = world.await_workflow(&id);
    assert_fields(&status, json!({"status": "failed", "budget": {"total": 2, "spent": 2, "remaining": 0}}));
    assert_contains(&status["error"], &["BudgetExceeded", "--budget"]);
    world.workflow(&format!("run --resume {id} --budget 3")).ok();
    assert_eq!(world.workflow_result(&id), json!([[0, 3, 3], [1, 2, 3], [2, 1, 3]]));
    assert_eq!(world.marks("calls"), ["0", "1", "2"]);

    let racing = "return [parallel([lambda: agent('x')] * 5).count('plain'), budget.remaining()]";
    assert_eq!(world.workflow_result(&world.start_workflow(racing, "--budget 2")), json!([2, 0]));
    assert_eq!(world.run_script("return [budget.total, budget.remaining() > 1e9]"), json!([null, true]));
}

#[test]
fn no_budget_allows_more_than_a_thousand_calls() {
    let world = world_with_python!();
    // These fail before they start a run, and still count.
    let script = "for _ in range(1000): agent('x', engine='devin', mode='safe')\nreturn raised(lambda: agent('x'))";
    assert_contains(
        world.workflow_result(&world.start_workflow(script, "--budget 5000")),
        &["BudgetExceeded", "1000 calls"],
    );
}

#[test]
fn a_long_integer_reaches_the_script_and_its_result() {
    let world = world_with_python!();
    let id = world.start_workflow(
        r#"return sh(f"answer {10**30}", schema={"exclusiveMaximum": 10**30 + 1}, retries=1.0) + 1"#,
        "",
    );
    world.await_workflow(&id);
    assert_contains(world.workflow(&format!("result {id}")).stdout, &[r#""result":1000000000000000000000000000001"#]);
}

#[test]
fn a_dry_runs_blank_answer_follows_references() {
    let world = world_with_python!();
    let script = r##"node = {"type": "object", "properties": {"n": {"anyOf": [{"type": "integer"}]}, "next": {"$ref": "#/$defs/node"}}}
return agent("x", schema={"$defs": {"node": node}, "$ref": "#/$defs/node"})"##;
    let planned = world.workflow(&format!("run {} --dry-run", world.write_script("main", script))).ok();
    assert_eq!(planned["result"], json!({"n": 0, "next": null}));
}
