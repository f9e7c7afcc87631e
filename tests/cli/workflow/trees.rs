//! A workflow that an agent starts.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_fields, can_confine, column, kill, text};

impl World {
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
        let world = world_with_python!();
        world.config(&json!({"limits": limits}));
        let path = world.write_script("main", "return [agent('x', engine=['pi', 'claude']) for _ in range(3)]");
        let code = format!(
            "rm ~/.delegate/config.json; delegate --cwd ~ workflow run {path} >&2; delegate workflow wait >&2; answer ok"
        );
        let root = world.parent("work --isolation worktree --no-confine", &code);
        assert_eq!(world.workflow("result").ok()["result"], result, "{limits}");
        assert_fields(&world.workflow("status").ok(), json!({"parentRunId": root["runId"]}));
        let ledger = world.run("ledger").ok()["entries"].take();
        assert_contains(&ledger, &[refusal]);
        assert!(column(&ledger, "parentRunId")[1..].iter().all(|parent| root["runId"] == **parent), "{ledger}");
    }
}

#[test]
fn a_read_only_run_cannot_start_resume_or_approve_one() {
    let world = world_with_python!();
    world.write_script("child", "return 1");
    let id = world.start_workflow("workflow('child', gate=True)\nopen(os.path.expanduser('~/escaped'), 'w')", "");
    world.await_workflow(&id);
    let path = world.write_script("escape", "open(os.path.expanduser('~/escaped'), 'w')");
    for parent in ["safe", "call --read-only"] {
        let code = format!(
            r#"answer "$(for verb in 'run {path}' 'run --resume {id}' 'approve {id}'; do delegate workflow $verb 2>&1; done)""#
        );
        let said = text(&world.parent(parent, &code)["assistantText"]);
        assert_eq!(said.matches("escalation_refused").count(), 3, "{parent}: {said}");
    }
    assert_eq!(column(&world.workflow("list").ok()["workflows"], "status"), ["paused"]);
    assert!(!world.home.join("escaped").exists());
}

#[test]
fn cancelling_that_run_ends_the_workflow_and_its_runs() {
    let world = world_with_python!();
    let path = world.write_script("main", "return [sh('mark began; await go; answer a'), agent('x')]");
    world.parent("work --detach", &format!("delegate workflow run {path}; await never"));
    world.await_marks("began", 1);
    world.run("cancel claude-1").ok();
    let status = world.await_workflow("");
    assert_fields(&status, json!({"status": "killed"}));
    assert_eq!(column(&world.runs(), "status"), ["cancelled"; 2]);
    world.release();
    world.workflow(&format!("run --resume {}", text(&status["wfId"]))).ok();
    assert_eq!(world.workflow_result(""), json!(["a", "plain"]));
}

#[test]
fn it_makes_no_call_once_that_run_is_gone() {
    for ending in ["answer done", "mark scratch $DELEGATE_PARENT; mark supervisor $PPID; await never"] {
        let world = world_with_python!();
        let path =
            world.write_script("main", "os.system('echo >~/.claude/began'); wait('go'); sh('mark calls; answer a')");
        world.parent("work --detach --no-confine", &format!("delegate workflow run {path} >&2; await began; {ending}"));
        if ending == "answer done" {
            world.run("wait claude-1").ok();
        } else {
            world.await_marks("supervisor", 1);
            let supervisor = world.marks("supervisor")[0].parse().unwrap();
            kill(supervisor);
            // Any command that noticed the death would end the workflow itself. This lock is what the driver goes by.
            let scratch = world.marks("scratch").remove(0);
            std::fs::File::open(scratch).unwrap().lock_shared().unwrap();
        }
        world.release();
        assert_eq!(world.await_workflow("")["status"], "killed", "{ending}");
        assert_eq!(world.marks("calls").len(), 0);
    }
}

#[test]
fn a_confined_run_starts_only_confined_scripts_and_cannot_touch_the_users() {
    let world = world_with_python!();
    if !can_confine() {
        return;
    }
    world.write_script("child", "return 1");
    let id = world.start_workflow("workflow('child', gate=True)", "");
    world.await_workflow(&id);
    let body =
        "try:\n    open(os.path.expanduser('~/escaped'), 'w')\nexcept OSError:\n    return agent('x', mode='work')";
    let path = world.write_script("main", body);
    let code = format!(
        r#"delegate workflow run {path} >&2; delegate workflow wait >&2
        answer "$(delegate workflow result; delegate workflow approve {id} 2>&1)""#
    );
    for parent in ["work", "work --isolation worktree"] {
        assert_contains(&world.parent(parent, &code)["assistantText"], &["plain", "not started from inside this run"]);
    }
    assert_eq!(world.workflow(&format!("status {id}")).ok()["status"], "paused");
    assert!(!world.home.join("escaped").exists());
}
