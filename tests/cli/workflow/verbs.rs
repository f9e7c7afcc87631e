//! The commands: their keys, their refusals, and the dry run.

use serde_json::json;

use crate::support::{Process, World, assert_contains, assert_fields, column, finish, text, words};

#[test]
fn a_saved_script_is_run_followed_and_collected() {
    let world = world_with_python!();
    let path = world
        .write_script("s", "phase('P'); mark('x')\nreturn {'said': sh('mark began; await go; answer hi', label='L')}");
    assert_eq!(world.workflow(&format!("check {path}")).ok()["meta"]["name"], "test");
    world.workflow(&format!("save {path} --name mine")).ok();
    let started = world.workflow("run --name mine --args [1]").ok();
    let id = text(&started["wfId"]);
    world.await_marks("began", 1);
    let watch = Process::start(&mut world.delegate(&words("workflow watch")));
    let late = world.workflow("wait --timeout 1");
    assert_eq!((late.code, &late.object()["timedOut"]), (124, &json!(true)));
    world.release();
    let watched = watch.wait().stdout;
    assert_contains(&watched, &["== P ==", "started claude-1", "L: hi", "finished"]);
    assert_eq!(watched.lines().count(), 6, "{watched}");

    let status = world.workflow(&format!("status {id}")).ok();
    assert_fields(&status, json!({"schema": "delegate.workflow.v1", "status": "succeeded", "args": [1], "lastSeq": 6}));
    for key in ["wfId", "journalPath", "scriptPath", "scriptSha256", "sourceScript"] {
        assert!(status[key].is_string() && status[key] == started[key], "{key}");
    }
    assert_eq!(world.read(text(&status["resultPath"])), r#"{"said":"hi"}"#);
    assert_eq!([&status["createdAt"], &status["lastEvent"]["at"]].map(|time| text(time).len()), [20, 20]);
    assert_fields(
        &world.workflow("result").ok(),
        json!({"wfId": id, "resolutionKind": "latest", "result": {"said": "hi"}}),
    );
    assert_eq!(world.text(&words("workflow result --field said")).stdout, "hi\n");
    world.workflow("result --field other").fails(2, "workflow_result_field_missing");
    assert_eq!(
        column(&world.workflow("events --since 4").ok()["events"], "type"),
        ["agent_finished", "workflow_finished"]
    );
    assert_eq!(world.workflow(&format!("kill {id}")).ok()["cancelled"], json!([]));
    let listed = world.workflow("list").ok();
    assert_eq!(
        (column(&listed["workflows"], "status"), &listed["saved"]),
        (vec!["succeeded".into()], &json!(["mine"]))
    );

    world.run_script("return 1");
    world.workflow("result --field x").fails(2, "workflow_result_not_object");
}

#[test]
fn run_can_be_told_to_stay_for_the_end() {
    let world = world_with_python!();
    let mut run = world.delegate(&["--json", "workflow", "run", &world.write_script("s", "return agent('x')")]);
    finish(run.env("DELEGATE_WORKFLOW_NO_DAEMON", "1")).ok();
    assert_eq!(world.workflow("result").ok()["result"], "plain");
}

#[test]
fn wrong_words_get_the_python_tools_codes() {
    let world = World::new();
    world.write("repo/s.py", "return 1");
    for (line, code) in [
        ("", "missing_workflow_action"),
        ("dance", "unknown_workflow_action"),
        ("run", "invalid_workflow_target"),
        ("run s.py --name s", "invalid_workflow_target"),
        ("run absent.py", "workflow_script_not_found"),
        ("run --name absent", "workflow_script_not_found"),
        ("run --name ../s", "invalid_workflow_name"),
        ("run s.py --args {", "invalid_workflow_args"),
        ("run s.py --args", "missing_workflow_args"),
        ("run s.py --budget 0", "invalid_budget"),
        ("check", "missing_workflow_script"),
        ("save", "missing_workflow_script"),
        ("save s.py", "missing_workflow_save_args"),
        ("status ../x", "invalid_workflow_id"),
        ("status wf_0123456789ab", "workflow_not_found"),
        ("result", "workflow_result_missing"),
        ("result --field", "missing_workflow_result_field"),
        ("approve", "missing_workflow"),
        ("kill", "missing_workflow"),
    ] {
        let refusal = world.run(&format!("workflow {line}")).fails(2, code);
        assert!(refusal["nextActions"][0].is_string(), "{line}: {refusal}");
    }
}

#[test]
fn a_dry_run_shows_the_calls_and_changes_nothing() {
    let world = world_with_python!();
    world.write_script("child", "return agent('x', engine='pi')");
    let path = world.write_script(
        "main",
        r#"phase("P")
found = agent("x", mode="work", isolation="worktree", label="L", schema={"type": "object", "properties": {"all": {"type": "array"}}})
parallel([lambda: agent(agent("x"))] * 2)
return [found["all"], workflow("child", gate=True), dry_run]"#,
    );
    let everything = || world.sh("find .. -type f -exec cksum {} + -o -print | sort");
    let before = everything();
    let planned = world.workflow(&format!("run {path} --dry-run")).ok();
    assert_fields(&planned, json!({"dryRun": true, "result": [[], "", true]}));
    let counts = json!({"claude:call": 4, "claude:work": 1, "pi:call": 1});
    assert_fields(&planned["runTree"], json!({"counts": counts, "gates": ["child"]}));
    assert_fields(
        &planned["runTree"]["calls"][0],
        json!({"label": "L", "phase": "P", "schema": true, "promptBytes": 1}),
    );
    assert_eq!(planned["warnings"].as_array().unwrap().len(), 1, "{planned}");
    assert_contains(world.text(&["workflow", "run", &path, "--dry-run"]).stdout, &["6 calls, 1 gate"]);
    world.workflow(&format!("run {path} --dry-run --budget 1")).fails(2, "workflow_execution_failed");
    assert_eq!(everything(), before);
}
