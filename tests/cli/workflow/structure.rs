//! `parallel()`, `pipeline()`, `workflow()`, `phase()` and `log()`, and the caps on what runs at once.

use serde_json::json;

use crate::lifecycle::stage::mentions;
use crate::support::column;

#[test]
fn parallel_is_concurrent_keeps_order_and_turns_failures_into_none() {
    let desk = desk!();
    let result = desk.returns(
        r#"def second():
    answer = sh("answer second")
    mark("second")
    return answer
return parallel([lambda: sh("await second; answer first"), second, lambda: 1 / 0, lambda: os.sys.exit(1)])"#,
    );
    assert_eq!(result, json!(["first", "second", null, null]));
    mentions(desk.events("item_failed"), &["main.py, line 15: ZeroDivisionError", "SystemExit"]);
}

#[test]
fn a_pipeline_has_no_barrier_between_its_stages() {
    let desk = desk!();
    let result = desk.returns(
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
    let desk = desk!();
    let result = desk.returns(
        r#"same = lambda previous, item, index: item
return [len(pipeline(range(4096), same)), parallel([]), *map(raised, [
    lambda: pipeline(range(4097), same), lambda: parallel([int] * 4097),
    lambda: parallel(["x"]), lambda: pipeline([1], "x"), lambda: pipeline("ab", same)])]"#,
    );
    assert_eq!((&result[0], &result[1]), (&json!(4096), &json!([])));
    (2..4).for_each(|index| mentions(&result[index], &["ValueError", "4096"]));
    (4..7).for_each(|index| mentions(&result[index], &["TypeError"]));
}

#[test]
fn caps_bound_the_runs_that_go_at_once() {
    for limits in [json!({"engineCaps": {"claude": 2}}), json!({"itemThreads": 2})] {
        let desk = desk!();
        desk.config(&json!({"workflows": limits}));
        let id = desk.begin(
            r#"run = lambda: sh("mark log in; await go; mark log out; answer ok")
return parallel([lambda: parallel([run] * 2)] * 2)"#,
            "",
        );
        desk.await_marks("log", 2);
        crate::support::eventually("every call", || (desk.flow("status").ok()["calls"]["started"] == 4).then_some(()));
        desk.mark("go");
        assert_eq!(desk.result(&id), json!([["ok", "ok"], ["ok", "ok"]]));
        assert_eq!(most_at_once(&desk.marks("log")), 2, "{limits}");
    }
}

pub fn most_at_once(log: &[String]) -> i32 {
    let levels = log.iter().scan(0, |level, line| {
        *level += if line == "in" { 1 } else { -1 };
        Some(*level)
    });
    levels.max().unwrap()
}

#[test]
fn item_threads_bounds_the_functions_that_go_at_once() {
    let desk = desk!();
    desk.config(&json!({"workflows": {"itemThreads": 2}}));
    let script = r#"import threading
pair = threading.Barrier(2)
return len(set(pipeline(range(20), lambda *_: (pair.wait(), threading.get_ident())[1])))"#;
    assert_eq!(desk.returns(script), 2);
}

#[test]
fn phases_and_logs_are_in_the_journal() {
    let desk = desk!();
    desk.returns("phase('one'); log({'a': 1}); log('again'); log('again')\nparallel([lambda: agent('x')])");
    assert_eq!(column(&desk.events("log"), "message"), ["{'a': 1}", "again", "again"]);
    assert_eq!(column(&desk.events("agent_started"), "phase"), ["one"]);
    assert_eq!(desk.flow("status").ok()["phase"], "one");
}

#[test]
fn saved_and_sibling_scripts_nest_with_their_own_args_and_defaults() {
    let desk = desk!();
    let saved = desk.script("original", "return ['saved', args]");
    desk.flow(&format!("save {saved} --name kept")).ok();
    desk.script("near", "return ['near', args, agent('x')]");
    desk.write("scripts/sub/bare.py", "return agent('x')");
    desk.write("outside.py", "return 1");
    let script = r#"return [args, workflow("kept", 1), workflow("near"), workflow("sub/bare.py"), budget.spent(),
    raised(lambda: workflow("../outside.py")), raised(lambda: workflow("absent"))]"#;
    let result = desk.result(&desk.begin(script, r#"--args {"a":[1]}"#));
    let expected = json!([{"a": [1]}, ["saved", 1], ["near", null, "plain"], null, 2]);
    assert_eq!(result.as_array().unwrap()[..5], expected.as_array().unwrap()[..]);
    mentions(&result[5], &["outside.py", "workflow save"]);
    mentions(&result[6], &["absent.py"]);
}

#[test]
fn scripts_nest_three_levels_below_the_first() {
    let desk = desk!();
    let script = "args = args or 0\ntry: return workflow('main', args + 1)\nexcept RuntimeError: return args";
    assert_eq!(desk.returns(script), 3);
}
