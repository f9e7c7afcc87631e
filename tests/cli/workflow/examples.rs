//! Everything in `docs/examples/`, and the script in `docs/workflows.md`.

use serde_json::json;

use crate::support::{World, assert_contains, assert_fields, text};

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs");
const REVIEWER: &str = r#"finding() { echo '{"file": "a.txt", "line": 1, "severity": "high", "problem": "'$1'"}'; }
case $prompt in
    *"real bug"*imagined*) answer '{"real": false}' ;;
    *"real bug"*) answer '{"real": true}' ;;
    *b.txt*) exit 1 ;;
    *) answer "{\"findings\": [$(finding imagined), $(finding genuine)]}" ;;
esac"#;

#[test]
fn the_review_keeps_what_the_judges_confirm() {
    let world = world_with_python!();
    world.claude(REVIEWER);
    world
        .json(&["workflow", "run", &format!("{DOCS}/examples/review.py"), "--args", r#"{"files":["a.txt","b.txt"]}"#])
        .ok();
    let finding = json!({"file": "a.txt", "line": 1, "severity": "high", "problem": "genuine"});
    assert_eq!(world.workflow_result(""), json!({"findings": [finding], "notReviewed": ["b.txt"]}));
}

#[test]
fn the_plan_is_built_in_a_worktree_once_it_is_approved() {
    let world = world_with_python!();
    world.claude(
        r#"case $prompt in *"- write new"*) echo x >new; answer built ;; *) answer '{"steps": ["write new"]}' ;; esac"#,
    );
    let run = ["workflow", "run", &format!("{DOCS}/examples/plan-then-build.py"), "--args", r#"{"task":"t"}"#];
    assert_eq!(world.json(&[&run[..], &["--dry-run"]].concat()).ok()["runTree"]["gates"], json!(["plan.py"]));
    let id = text(&world.json(&run).ok()["wfId"]);
    assert_contains(world.text(&["workflow", "wait"]).stdout, &["paused", "write new"]);
    world.workflow(&format!("approve {id}")).ok();
    assert_fields(&world.workflow_result(&id), json!({"ok": true, "report": "built"}));
    assert!(!world.repo.join("new").exists());
    world.run("apply claude").ok();
    assert_eq!(world.read("new"), "x\n");
}

#[test]
fn the_role_and_the_schema_work_on_one_run() {
    let world = World::new();
    world.claude(&format!(
        "case \"$prompt $*\" in 'You review code'*'--tools '*Grep*) ;; *) exit 1 ;; esac\n{REVIEWER}"
    ));
    let [role, schema] = ["reviewer", "findings.schema.json"].map(|name| format!("{DOCS}/examples/{name}"));
    let run = world.json(&["claude", "safe", "--role", &role, "--output-schema", &schema, "Review a.txt"]).ok();
    assert_eq!(run["structured"]["findings"][1]["problem"], "genuine");
}

#[test]
fn the_manuals_script_runs() {
    let world = world_with_python!();
    let manual = world.read(format!("{DOCS}/workflows.md"));
    world.write("summarise.py", manual.split("```python\n").nth(1).unwrap().split("```").next().unwrap());
    world.workflow(r#"run ../summarise.py --args ["a.txt","b.txt"]"#).ok();
    assert_eq!(world.workflow_result(""), json!({"overview": "plain"}));
}
