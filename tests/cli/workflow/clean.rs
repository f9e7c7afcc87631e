//! What `clean` does with workflows.

use serde_json::json;

use crate::support::column;

#[test]
fn old_finished_workflows_go_and_an_unfinished_one_keeps_its_runs() {
    let desk = desk!();
    desk.script("child", "return agent('x')");
    let [done, failed, paused] =
        ["agent('x')", "agent('x'); 1 / 0", "return workflow('child', gate=True)"].map(|script| {
            let id = desk.begin(script, "");
            desk.settled(&id);
            id
        });
    let running = desk.begin("agent('x'); os.system('echo >~/.claude/began'); wait('go')", "");
    desk.await_marks("began", 1);
    let listed = || column(&desk.flow("list").ok()["workflows"], "wfId");

    assert_eq!(desk.run("clean").ok()["removed"], json!([]));
    let planned = desk.run("clean --older-than 0 --dry-run").ok();
    assert_eq!(column(&planned["removed"], "kind"), ["workflow", "workflow", "record", "record"]);
    assert_eq!(column(&planned["kept"], "alias"), [&*running, &paused]);
    desk.run(&format!("--group {done} clean --older-than 0")).ok();
    assert_eq!(listed(), [&*running, &paused, &failed]);
    desk.run("clean --older-than 0").ok();
    assert_eq!(listed(), [&*running, &paused]);
    assert_eq!(column(&desk.runs(), "group"), [&*running, &paused]);

    desk.mark("go");
    desk.flow(&format!("approve {paused}")).ok();
    assert_eq!([desk.result(&running), desk.result(&paused)], [json!(null), json!("plain")]);
    desk.run("clean --older-than 0").ok();
    assert_eq!((listed().len(), desk.runs()), (0, json!([])));
}
