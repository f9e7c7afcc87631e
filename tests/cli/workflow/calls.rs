//! `agent()` and `judges()`.

use serde_json::json;

use crate::lifecycle::stage::{includes, mentions};
use crate::support::{column, text};

const CODEX: &str = r#"cat >/dev/null; mkdir -p ~/.codex; echo "$@" >>~/.codex/args
    echo '{"type":"item.completed","item":{"type":"agent_message","text":"{\"n\": 7}"}}'
    echo '{"type":"turn.completed"}'"#;
const NUMBERED: &str = r#"S = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}"#;

#[test]
fn each_argument_reaches_the_run_in_its_place() {
    let desk = desk!();
    desk.harness("codex", CODEX);
    let id = desk.begin(
        &format!(
            r#"{NUMBERED}
return [agent("x", "codex", "work", "m-1", "high", S, "L", "P", "worktree", False, 500, 0, True),
    agent('/go @@answer "$prompt"@@', mode="work", passthrough=True), sh("await never", timeout=0.2)]"#
        ),
        "",
    );
    assert_eq!(desk.result(&id), json!([{"n": 7}, "/go @@answer \"$prompt\"@@", null]));
    includes(
        &desk.run("snapshot codex-1").ok(),
        json!({"mode": "work", "model": "m-1", "requestedReasoningEffort": "high", "requestedFast": true,
            "isolationLifecycle": "persistent", "group": id}),
    );
    includes(&desk.events("agent_started")[0], json!({"label": "L", "phase": "P", "engine": ["codex"]}));
    assert_eq!(desk.run("snapshot claude-2").object()["error"], "call_timeout");
}

#[test]
fn with_no_defaults_a_call_is_codex_in_safe_mode() {
    let desk = desk!();
    desk.harness("codex", &CODEX.replace("mkdir", "true"));
    desk.write("bare.py", "return agent('x')");
    assert_eq!(desk.result(&text(&desk.flow("run ../bare.py").ok()["wfId"])), r#"{"n": 7}"#);
    includes(&desk.run("snapshot codex-1").ok(), json!({"mode": "safe"}));
}

#[test]
fn fallbacks_are_tried_in_turn_and_status_counts_the_failures() {
    let desk = desk!();
    desk.harness("pi", "exit 3");
    let id = desk.begin(
        r#"return [sh('answer "$*"', engine=["pi", "muse", "kimi", "claude:mine"], model="pis", fast=True),
    sh("exit 3", engine=("pi", "claude")), agent(""), agent(None)]"#,
        "",
    );
    let result = desk.result(&id);
    mentions(&result[0], &["--model mine"]);
    assert_eq!(result.as_array().unwrap()[1..], [json!(null), json!(null), json!(null)]);
    includes(&desk.settled(&id)["calls"], json!({"started": 4, "succeeded": 1, "failed": 3, "unfinished": 0}));
    mentions(&desk.events("agent_finished")[1]["error"], &["pi-2", "claude-2"]);
}

#[test]
fn a_cancelled_run_is_not_handed_to_the_next_engine() {
    let desk = desk!();
    let id = desk.begin(r#"return sh("mark began; await never", engine=["claude", "claude"])"#, "");
    desk.await_marks("began", 1);
    desk.run("cancel claude-1").ok();
    assert_eq!(desk.result(&id), json!(null));
    assert_eq!(column(&desk.runs(), "status"), ["cancelled"]);
}

#[test]
fn an_answer_that_misses_its_schema_is_asked_for_again_as_often_as_allowed() {
    let desk = desk!();
    desk.config(&json!({"workflows": {"structuredOutputRetries": 1}}));
    desk.claude(
        r#"echo >>~/.claude/turns
        if [ $(wc -l <~/.claude/turns) = 6 ]; then answer '{"n": 1}'; else answer '{"n": "one"}'; fi"#,
    );
    let script = format!(r#"{NUMBERED}{}"#, "\nreturn [agent('x', schema=S, retries=n) for n in (0, None, 5)]");
    assert_eq!(desk.returns(&script), json!([null, null, {"n": 1}]));
    assert_eq!(desk.marks("turns").len(), 1 + 2 + 3);
    assert_eq!(desk.run("snapshot claude-1").object()["failureKind"], "schema");
}

#[test]
fn calls_and_judges_are_read_only_whatever_the_defaults() {
    let desk = desk!();
    desk.harness("codex", &CODEX.replace("mkdir", "true"));
    let votes = desk.returns(&format!(
        r#"{NUMBERED}
agent("x", isolation="worktree")
panel = ["claude", "codex", {{"engine": "claude", "model": "m", "mode": "work"}}, "some-model"]
return judges("""@@mark args "$*"; answer '{{"n": 1}}'@@""", S, panel, effort="low")"#
    ));
    assert_eq!(votes, json!([{"n": 1}, {"n": 7}, {"n": 1}, null]));
    let launches = desk.run("ledger").ok()["entries"].take();
    assert_eq!(column(&launches, "mode"), ["call"; 4]);
    assert!(launches.as_array().unwrap().iter().all(|entry| entry["granted"]["readOnly"] == true), "{launches}");
    mentions(desk.marks("args").join(" "), &["--effort low", "--model m"]);
    mentions(desk.events("agent_started"), &["droid"]);
}

#[test]
fn a_mistake_is_raised_in_the_script_and_a_loose_type_is_not_one() {
    let desk = desk!();
    let result = desk.returns(
        r#"wrong = [{"engine": "cladue"}, {"mode": "edit"}, {"timeout": 0}, {"schema": {"type": 3}}, {"model": "-x"}]
return [[raised(lambda: agent("x", **options)) for options in wrong], agent(3, label=4, phase=5, retries=-1)]"#,
    );
    for (index, part) in ["Did you mean claude?", "mode", "timeout", "JSON Schema", "-x"].iter().enumerate() {
        mentions(&result[0][index], &["ValueError", part]);
    }
    assert_eq!(result[1], "plain");
    assert_eq!(desk.flow("status").ok()["calls"]["unfinished"], 0);
}

#[test]
fn the_budget_stops_calls_and_a_resume_can_raise_it() {
    let desk = desk!();
    let script = r#"seen = []
for n in range(3):
    seen.append([budget.spent(), budget.remaining(), budget.total])
    sh(f"mark calls {n}; answer ok")
return seen"#;
    let id = desk.begin(script, "--budget 2");
    let status = desk.settled(&id);
    includes(&status, json!({"status": "failed", "budget": {"total": 2, "spent": 2, "remaining": 0}}));
    mentions(&status["error"], &["BudgetExceeded", "--budget"]);
    desk.flow(&format!("run --resume {id} --budget 3")).ok();
    assert_eq!(desk.result(&id), json!([[0, 3, 3], [1, 2, 3], [2, 1, 3]]));
    assert_eq!(desk.marks("calls"), ["0", "1", "2"]);

    let racing = "return [parallel([lambda: agent('x')] * 5).count('plain'), budget.remaining()]";
    assert_eq!(desk.result(&desk.begin(racing, "--budget 2")), json!([2, 0]));
    assert_eq!(desk.returns("return [budget.total, budget.remaining() > 1e9]"), json!([null, true]));
}

#[test]
fn no_budget_allows_more_than_a_thousand_calls() {
    let desk = desk!();
    // These fail before they start a run, and still count.
    let script = "for _ in range(1000): agent('x', engine='devin', mode='safe')\nreturn raised(lambda: agent('x'))";
    mentions(desk.result(&desk.begin(script, "--budget 5000")), &["BudgetExceeded", "1000 calls"]);
}
