//! What `clean` does with workflows.

use serde_json::json;

use crate::support::column;

#[test]
fn old_finished_workflows_go_and_an_unfinished_one_keeps_its_runs() {
    let world = world_with_python!();
    world.write_script("child", "return agent('x')");
    let [done, failed, paused] =
        ["agent('x')", "agent('x'); 1 / 0", "return workflow('child', gate=True)"].map(|script| {
            let id = world.start_workflow(script, "");
            world.await_workflow(&id);
            id
        });
    let running = world.start_workflow("agent('x'); os.system('echo >~/.claude/began'); wait('go')", "");
    world.await_marks("began", 1);
    let listed = || column(&world.workflow("list").ok()["workflows"], "wfId");

    assert_eq!(world.run("clean").ok()["removed"], json!([]));
    let planned = world.run("clean --older-than 0 --dry-run").ok();
    assert_eq!(column(&planned["removed"], "kind"), ["workflow", "workflow", "record", "record"]);
    assert_eq!(column(&planned["kept"], "alias"), [&*running, &paused]);
    world.run(&format!("--group {done} clean --older-than 0")).ok();
    assert_eq!(listed(), [&*running, &paused, &failed]);
    world.run("clean --older-than 0").ok();
    assert_eq!(listed(), [&*running, &paused]);
    assert_eq!(column(&world.runs(), "group"), [&*running, &paused]);

    world.release();
    world.workflow(&format!("approve {paused}")).ok();
    assert_eq!([world.workflow_result(&running), world.workflow_result(&paused)], [json!(null), json!("plain")]);
    world.run("clean --older-than 0").ok();
    assert_eq!((listed().len(), world.runs()), (0, json!([])));
}
