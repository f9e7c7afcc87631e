//! `--max-cost` and `--max-tokens`.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_fields, column};

/// `step` is one request of pi's, of 100 tokens and a cent, with a tool call.
const PI: &str = r#"step() {
      echo '{"type":"message_end","message":{"role":"assistant","usage":{"input":90,"output":10,"cost":{"total":0.01}}}}'
      echo '{"type":"tool_execution_start","toolName":"bash"}'
    }
    end() {
      echo '{"type":"message_end","message":{"role":"assistant","content":[{"type":"text","text":"done"}]}}'
      echo '{"type":"agent_settled"}'
    }
    stay() { grep -q '"abort"'; }
    echo '{"type":"session","id":"s-1"}'
"#;

fn with_pi(body: &str) -> World {
    let world = World::new();
    world.agent("pi", &format!("{PI}{body}"));
    world
}

fn assert_capped(run: &Value, scope: &str) {
    assert_fields(run, json!({"failureKind": "budget", "error": "cap_reached", "capOf": scope}));
}

#[test]
fn a_cap_stops_the_run_and_keeps_its_work_and_a_resume_counts_from_zero() {
    for cap in ["--max-tokens 300", "--max-cost 0.025"] {
        let world = with_pi("echo x >x.txt; step; step; step; stay");
        let run = world.run(&format!("pi work {cap} --verify false --retries 2 task")).object();
        assert_capped(&run, "run");
        assert_eq!((&run["resumable"], &run["workSummary"]["changedFilesCount"]), (&json!(true), &json!(1)));
        world.agent("pi", &format!("{PI}step; step; end"));
        assert_eq!(world.run("resume pi --verify true").ok()["resumedBy"], "session");
    }
}

#[test]
fn an_answer_that_ends_past_the_cap_stands_but_no_retry_follows() {
    let result = r#"{"type":"result","subtype":"success","result":"done","total_cost_usd":2}"#;
    let world = World::new();
    world.agent("claude", &format!("session s-1; echo x >>x.txt; echo '{result}'"));
    world.run("claude work --max-cost 1 task").ok();
    world.run("claude work --max-cost 1 --verify false --retries 2 task").fails(1, "verify_failed");
    assert_eq!(world.starts("claude"), 2);
}

#[test]
fn the_cap_of_a_fan_out_is_for_all_of_it_and_the_config_gives_a_default() {
    let world = with_pi("step; step; stay");
    world.config(&json!({"limits": {"maxTokens": 400}}));
    let runs = &world.run("pi,pi safe task").object()["runs"];
    assert_eq!(column(runs, "capOf"), ["fan-out", "fan-out"]);
    let review = world.sh("echo more >>a.txt") + &world.run("review --engine pi,pi").stdout;
    assert_contains(review, &["incomplete", "the review reached its cap of 400 tokens"]);
}

#[test]
fn nested_runs_count_against_the_first_and_cannot_raise_its_cap() {
    let body = r#"case $prompt in *inner*) step; step; stay;;
        *) step; delegate cursor call x 2>~/.npm/refusal </dev/null; delegate pi safe --max-tokens 9999 inner >&2 </dev/null; stay;; esac"#;
    let world = with_pi(body);
    world.install();
    assert_capped(&world.run("pi work --max-tokens 300 outer").object(), "run");
    assert_eq!((world.starts("pi"), world.read("../home/.npm/refusal").contains("unsupported_cap")), (2, true));
}

#[test]
fn a_workflow_stops_at_its_cap_and_goes_on_with_a_larger_one() {
    let world = with_pi("step; end");
    world.write("repo/flow.py", "return [agent(f'task {n}', engine='pi') for n in range(4)]");
    let id = world.run("workflow run flow.py --max-tokens 150").ok()["wfId"].as_str().unwrap().to_owned();
    assert_contains(world.run("workflow wait").stdout, &["failed", "the workflow reached its cap of 150 tokens"]);
    assert_eq!(world.starts("pi"), 2);
    world.run(&format!("workflow run --resume {id} --max-tokens 1000")).ok();
    world.run("workflow wait").ok();
    assert_eq!(world.run("workflow result").ok()["result"], json!(["done", "done", "done", "done"]));
}

#[test]
fn prices_give_a_cost_that_is_marked_and_without_them_a_cap_on_cost_is_refused() {
    let world = World::new();
    let usage = r#"{"input_tokens":2000000,"cached_input_tokens":1000000,"output_tokens":100000}"#;
    let answer = r#"{"type":"item.completed","item":{"type":"agent_message","text":"done"}}"#;
    world.agent("codex", &format!(r#"echo '{answer}'; echo '{{"type":"turn.completed","usage":{usage}}}'"#));
    world.agent("devin", "echo done");
    for line in
        ["codex call --max-cost 1 x", "devin call --max-tokens 9 x", "claude work --max-cost 1 --pass-through x"]
    {
        assert_contains(world.text(&crate::support::words(line)).stderr, &["unsupported_cap"]);
    }
    for cap in ["--max-cost 0", "--max-cost -1", "--max-cost NaN", "--max-cost much", "--max-tokens 0"] {
        world.run(&format!("claude call {cap} x")).fails(2, "invalid_option_value");
    }
    assert_eq!((world.starts("codex"), world.starts("devin")), (0, 0));

    world.config(&json!({"prices": {"codex:big": {"input": 2, "cachedInput": 0.5, "output": 10}}}));
    world.run("codex call --model small --max-cost 9 x").fails(2, "unsupported_cap");
    let run = world.run("codex call --model big --max-cost 9 x").ok();
    assert_fields(&run["usage"], json!({"costUsd": 3.5, "costFromPrices": true}));
    assert_contains(world.text(&["codex:big", "call", "x"]).stderr, &["~$3.50"]);
}

#[test]
fn short_runs_that_give_no_cost_do_not_slip_under_a_cap() {
    let world = with_pi(
        r#"echo '{"type":"message_end","message":{"role":"assistant","usage":{"input":90,"output":10}}}'
        [ ! -e ~/.npm/once ] || { stay; exit; }; touch ~/.npm/once; end"#,
    );
    world.write("flow.py", "return [agent(word, engine='pi', mode='work') for word in 'ab']");
    let id = crate::support::text(&world.workflow("run ../flow.py --max-cost 1").ok()["wfId"]);
    assert_eq!(world.workflow_result(&id), json!(["done", null]));
    assert_contains(&world.run("snapshot pi-1").ok()["warnings"], &["gave no cost"]);
    assert_eq!(world.run("snapshot pi-2").object()["error"], "cost_unknown");
}
