//! A workflow that an agent starts.

use serde_json::{Value, json};

use super::Desk;
use crate::lifecycle::stage::{includes, kill, mentions};
use crate::support::{can_confine, column, text};

impl Desk {
    /// Runs a claude that runs `code`.
    fn parent(&self, options: &str, code: &str) -> Value {
        let prompt = format!("@@{code}@@");
        self.json(&["claude"].into_iter().chain(options.split(' ')).chain([prompt.as_str()]).collect::<Vec<_>>()).ok()
    }
}

#[test]
fn its_calls_are_children_of_that_run_within_the_trees_limits() {
    for (limits, result, refusal) in [
        (json!({"maxDescendants": 2}), json!(["plain", "plain", null]), "budget_exceeded"),
        (json!({"maxDepth": 1}), json!([null, null, null]), "depth_exceeded"),
        (json!({"engines": ["claude"]}), json!(["plain", "plain", "plain"]), "escalation_refused"),
    ] {
        let desk = desk!();
        desk.config(&json!({"limits": limits}));
        let path = desk.script("main", "return [agent('x', engine=['pi', 'claude']) for _ in range(3)]");
        let code = format!(
            "rm ~/.delegate/config.json; delegate --cwd ~ workflow run {path} >&2; delegate workflow wait >&2; answer ok"
        );
        let root = desk.parent("work --isolation worktree", &code);
        assert_eq!(desk.flow("result").ok()["result"], result, "{limits}");
        assert_eq!(desk.flow("status").ok()["parentRunId"], root["runId"]);
        let ledger = desk.run("ledger").ok()["entries"].take();
        mentions(&ledger, &[refusal]);
        assert!(column(&ledger, "parentRunId")[1..].iter().all(|parent| root["runId"] == **parent), "{ledger}");
    }
}

#[test]
fn a_safe_or_confined_run_cannot_start_resume_or_approve_one() {
    let desk = desk!();
    desk.script("child", "return 1");
    let id = desk.begin("workflow('child', gate=True)\nopen(os.path.expanduser('~/escaped'), 'w')", "");
    desk.settled(&id);
    let path = desk.script("escape", "open(os.path.expanduser('~/escaped'), 'w')");
    for parent in ["safe", "call --read-only"].into_iter().chain(can_confine().then_some("work --confine")) {
        let code = format!(
            r#"answer "$(for verb in 'run {path}' 'run --resume {id}' 'approve {id}'; do delegate workflow $verb 2>&1; done)""#
        );
        let said = text(&desk.parent(parent, &code)["assistantText"]);
        assert_eq!(said.matches("escalation_refused").count(), 3, "{parent}: {said}");
    }
    assert_eq!(column(&desk.flow("list").ok()["workflows"], "status"), ["paused"]);
    assert!(!desk.home.join("escaped").exists());
}

#[test]
fn cancelling_that_run_ends_the_workflow_and_its_runs() {
    let desk = desk!();
    let path = desk.script("main", "return [sh('mark began; await go; answer a'), agent('x')]");
    desk.parent("work --detach", &format!("delegate workflow run {path}; await never"));
    desk.await_marks("began", 1);
    desk.run("cancel claude-1").ok();
    let status = desk.settled("");
    includes(&status, json!({"status": "killed"}));
    assert_eq!(column(&desk.runs(), "status"), ["cancelled"; 2]);
    desk.mark("go");
    desk.flow(&format!("run --resume {}", text(&status["wfId"]))).ok();
    assert_eq!(desk.result(""), json!(["a", "plain"]));
}

#[test]
fn it_makes_no_call_once_that_run_is_gone() {
    for ending in ["answer done", "mark scratch $DELEGATE_PARENT; mark supervisor $PPID; await never"] {
        let desk = desk!();
        let path = desk.script("main", "os.system('echo >~/.claude/began'); wait('go'); sh('mark calls; answer a')");
        desk.parent("work --detach", &format!("delegate workflow run {path} >&2; await began; {ending}"));
        if ending == "answer done" {
            desk.run("wait claude-1").ok();
        } else {
            desk.await_marks("supervisor", 1);
            let supervisor = desk.marks("supervisor")[0].parse().unwrap();
            kill(supervisor);
            // Any command that noticed the death would end the workflow itself. This lock is what the driver goes by.
            let scratch = desk.marks("scratch").remove(0);
            std::fs::File::open(scratch).unwrap().lock_shared().unwrap();
        }
        desk.mark("go");
        assert_eq!(desk.settled("")["status"], "killed", "{ending}");
        assert_eq!(desk.marks("calls").len(), 0);
    }
}
