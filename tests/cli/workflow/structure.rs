//! `parallel()`, `pipeline()`, `workflow()`, `phase()` and `log()`, and the caps on what runs at once.

use serde_json::json;

use super::most_at_once;
use crate::support::{assert_contains, column, eventually};

#[test]
fn parallel_is_concurrent_keeps_order_and_turns_failures_into_none() {
    let world = world_with_python!();
    let result = world.run_script(
        r#"def second():
    answer = sh("answer second")
    mark("second")
    return answer
return parallel([lambda: sh("await second; answer first"), second, lambda: 1 / 0, lambda: os.sys.exit(1)])"#,
    );
    assert_eq!(result, json!(["first", "second", null, null]));
    assert_contains(world.journal("item_failed"), &["main.py, line 15: ZeroDivisionError", "SystemExit"]);
}

#[test]
fn a_pipeline_has_no_barrier_between_its_stages() {
    let world = world_with_python!();
    let result = world.run_script(
        r#"def first(previous, item, index):
    return {"slow": lambda: sh("await overtaken; answer 1"), "fast": lambda: previous, "none": lambda: None}[item]()
def second(previous, item, index):
    sh("mark overtaken; answer ok")
    return [previous, item, index]
return pipeline(["slow", "fast", "throws", "none"], first, second)"#,
    );
    assert_eq!(result, json!([["1", "slow", 0], ["fast", "fast", 1], null, null]));
}

#[test]
fn wrong_shapes_and_too_many_items_are_raised() {
    let world = world_with_python!();
    let result = world.run_script(
        r#"same = lambda previous, item, index: item
return [len(pipeline(range(4096), same)), parallel([]), *map(raised, [
    lambda: pipeline(range(4097), same), lambda: parallel([int] * 4097),
    lambda: parallel(["x"]), lambda: pipeline([1], "x"), lambda: pipeline("ab", same)])]"#,
    );
    assert_eq!((&result[0], &result[1]), (&json!(4096), &json!([])));
    (2..4).for_each(|index| assert_contains(&result[index], &["ValueError", "4096"]));
    (4..7).for_each(|index| assert_contains(&result[index], &["TypeError"]));
}

#[test]
fn caps_bound_the_runs_that_go_at_once() {
    for limits in [json!({"engineCaps": {"claude": 2}}), json!({"itemThreads": 2})] {
        let world = world_with_python!();
        world.config(&json!({"workflows": limits}));
        let id = world.start_workflow(
            r#"run = lambda: sh("mark log in; await go; mark log out; answer ok")
return parallel([lambda: parallel([run] * 2)] * 2)"#,
            "",
        );
        world.await_marks("log", 2);
        eventually("every call", || (world.workflow("status").ok()["calls"]["started"] == 4).then_some(()));
        world.release();
        assert_eq!(world.workflow_result(&id), json!([["ok", "ok"], ["ok", "ok"]]));
        assert_eq!(most_at_once(&world.marks("log")), 2, "{limits}");
    }
}

#[test]
fn item_threads_bounds_the_functions_that_go_at_once() {
    let world = world_with_python!();
    world.config(&json!({"workflows": {"itemThreads": 2}}));
    let script = r#"import threading
pair = threading.Barrier(2)
return len(set(pipeline(range(20), lambda *_: (pair.wait(), threading.get_ident())[1])))"#;
    assert_eq!(world.run_script(script), 2);
}

#[test]
fn phases_and_logs_are_in_the_journal() {
    let world = world_with_python!();
    world.run_script("phase('one'); log({'a': 1}); log('again'); log('again')\nparallel([lambda: agent('x')])");
    assert_eq!(column(&world.journal("log"), "message"), ["{'a': 1}", "again", "again"]);
    assert_eq!(column(&world.journal("agent_started"), "phase"), ["one"]);
    assert_eq!(world.workflow("status").ok()["phase"], "one");
}

#[test]
fn saved_and_sibling_scripts_nest_with_their_own_args_and_defaults() {
    let world = world_with_python!();
    let saved = world.write_script("original", "return ['saved', args]");
    world.workflow(&format!("save {saved} --name kept")).ok();
    world.write_script("near", "return ['near', args, agent('x')]");
    world.write("scripts/sub/bare.py", "return agent('x')");
    world.write("outside.py", "return 1");
    let script = r#"return [args, workflow("kept", 1), workflow("near"), workflow("sub/bare.py"), budget.spent(),
    raised(lambda: workflow("../outside.py")), raised(lambda: workflow("absent"))]"#;
    let result = world.workflow_result(&world.start_workflow(script, r#"--args {"a":[1]}"#));
    let expected = json!([{"a": [1]}, ["saved", 1], ["near", null, "plain"], null, 2]);
    assert_eq!(result.as_array().unwrap()[..5], expected.as_array().unwrap()[..]);
    assert_contains(&result[5], &["outside.py", "workflow save"]);
    assert_contains(&result[6], &["absent.py"]);
}

#[test]
fn scripts_nest_three_levels_below_the_first() {
    let world = world_with_python!();
    let script = "args = args or 0\ntry: return workflow('main', args + 1)\nexcept RuntimeError: return args";
    assert_eq!(world.run_script(script), 3);
}
