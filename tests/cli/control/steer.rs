//! A message reaches the model, or its sender and the run's result both say that it did not.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_fields, inner, nesting, warnings};

/// Takes one more message within its turn, and confirms it as claude does.
const TAKES_A_MESSAGE: &str = r#"session s-1; use_tool slow; ready
    read -r line; hold; printf '%s\n' "$line" | sed 's/^{/{"isReplay":true,/'
    answer "heard $(printf '%s\n' "$line" | listen)""#;

/// Is busy on its first start, and answers on its second.
const CODEX: &str = r#"echo '{"type":"thread.started","thread_id":"t-1"}'
    case $prompt in *"user said"*) ;; *)
      echo '{"type":"item.started","item":{"id":"1","type":"command_execution","command":"slow"}}'
      echo begun >begun.txt; trap 'echo interrupted >~/.npm/signal; exit 1' INT; ready; sleep 300 ;; esac
    echo '{"type":"item.completed","item":{"type":"agent_message","text":"steered"}}'
    echo '{"type":"turn.completed","usage":{"input_tokens":7,"output_tokens":3}}'"#;

fn finished(world: &World, alias: &str) -> Value {
    world.run(&format!("wait {alias}")).object()["runs"][0].clone()
}

#[test]
fn a_message_goes_into_the_turn_and_shows_in_the_logs_and_in_later_briefs() {
    let world = World::new();
    world.agent("claude", TAKES_A_MESSAGE);
    world.run("claude work --detach first-task").ok();
    world.ready();
    let reply = world.json(&["steer", "claude", "/use \"tabs\""]).ok();
    assert_fields(&reply, json!({"alias": "claude-1", "method": "in_turn", "delivered": false}));
    world.release();
    let run = finished(&world, "claude-1");
    assert_contains(&run["assistantText"], &["heard While you worked", "/use \"tabs\""]);
    assert_eq!(run["steers"], json!([{"text": "/use \"tabs\"", "method": "in_turn", "delivered": true}]));
    assert_eq!((world.starts("claude"), warnings(&run)), (1, String::new()));
    assert_contains(world.text(&["logs", "claude-1"]).stdout, &["steer: /use \"tabs\""]);

    world.agent("claude", "answer again");
    world.run("resume claude-1 --brief more").ok();
    assert_contains(world.prompt("claude"), &["first-task", "/use \"tabs\""]);
}

#[test]
fn a_one_way_harness_is_interrupted_and_goes_on_in_its_session_before_the_check() {
    let world = World::new();
    world.agent("codex", CODEX);
    world.json(&["codex", "work", "--detach", "--verify", "echo >>~/.npm/check.starts", "first-task"]).ok();
    world.ready();
    assert_fields(&world.run("steer codex-1 turn left").ok(), json!({"method": "session", "delivered": true}));
    let run = finished(&world, "codex-1");
    assert_fields(&run, json!({"status": "succeeded", "assistantText": "steered"}));
    assert_eq!((world.read("../home/.npm/signal").as_str(), world.starts("check")), ("interrupted\n", 1));
    assert!(world.prompt("codex").contains("turn left") && !world.prompt("codex").contains("first-task"));
    assert_contains(world.text(&["run-output", "codex-1", "--stderr"]).stdout, &["resume t-1"]);
    assert_eq!((world.aliases().len(), &run["workSummary"]["changedFilesCount"]), (1, &json!(1)));
}

#[test]
fn an_engine_with_no_session_goes_on_from_a_brief() {
    let world = World::new();
    world.config(&json!({"engines": {"mine": {"argv": ["mine"]}}}));
    world.agent(
        "mine",
        r#"case $prompt in *"user said"*) echo steered;; *) echo x >x.txt; echo begun; ready; sleep 300;; esac"#,
    );
    world.run("mine work --detach first-task").ok();
    world.ready();
    assert_fields(&world.run("steer mine-1 turn left").ok(), json!({"method": "brief", "delivered": true}));
    assert_eq!(finished(&world, "mine-1")["assistantText"], "steered");
    assert_contains(world.prompt("mine"), &["first-task", "x.txt (new)", "turn left"]);
}

#[test]
fn an_error_in_place_of_an_answer_is_no_delivery() {
    let world = World::new();
    world.config(&json!({"engines": {"mine": {"argv": ["mine"], "stateDirs": ["~/.npm"]}}}));
    world.agent(
        "mine",
        r#"case $prompt in *"user said"*) echo 'Error: no server'; exit 1;; *) ready; sleep 300;; esac"#,
    );
    world.run("mine work --detach first-task").ok();
    world.ready();
    world.run("steer mine-1 turn left").fails(2, "steer_failed");
    assert_contains(warnings(&finished(&world, "mine-1")), &["nothing shows that the model got this", "turn left"]);
}

#[test]
fn a_message_that_the_turn_ends_over_or_that_comes_during_the_check_gets_a_turn_of_its_own() {
    let first_turns = [("read -r _; answer early", "true"), ("answer early", ". ../busy")];
    for (first_turn, check) in first_turns {
        let world = World::new();
        let is_checking = check != "true";
        world.write("busy", "[ -e steered ] || { echo half >b.txt; echo $$ >~/.npm/ready; until [ -e ~/.npm/go ]; do sleep 0.05; done; echo b >b.txt; }");
        let ready = if is_checking { "" } else { "ready;" };
        world.agent(
            "claude",
            &format!(r#"session s-1; case $prompt in *"user said"*) touch steered; answer late;; *) {ready} {first_turn};; esac"#),
        );
        world.json(&["claude", "work", "--detach", "--verify", check, "task"]).ok();
        world.ready();
        world.run(if is_checking { "steer claude-1 --now more" } else { "steer claude-1 more" }).ok();
        world.write("home/.npm/go", "");
        let run = finished(&world, "claude-1");
        assert_eq!(world.read("b.txt"), "b\n");
        assert_fields(&run, json!({"status": "succeeded", "assistantText": "late"}));
        assert_eq!((&run["steers"][0]["delivered"], &run["verify"]["exitCode"]), (&json!(true), &json!(0)));
    }
}

#[test]
fn of_messages_that_race_the_end_each_is_delivered_or_refused() {
    let world = World::new();
    world.agent("claude", r#"session s-1; printf '%s\n' "$prompt" >>~/.npm/heard; answer done"#);
    for round in 0..8 {
        world.run("claude work --detach task").ok();
        std::thread::sleep(std::time::Duration::from_millis(15 * round));
        let reply = world.run(&format!("steer claude message-{round}")).object();
        finished(&world, "claude");
        let was_heard = world.read("../home/.npm/heard").contains(&format!("message-{round}"));
        assert_eq!(reply["ok"], was_heard, "{reply}");
    }
    world.run("steer claude late").fails(2, "run_already_terminal");
    world.json(&["steer", "claude", " "]).fails(2, "empty_prompt");
}

#[test]
fn a_message_that_a_cancel_overtakes_is_named_and_a_resume_passes_it_on() {
    let world = World::new();
    world.agent("claude", "session s-1; use_tool slow; ready; sleep 300");
    world.run("claude work --detach task").ok();
    world.ready();
    world.run("steer claude-1 turn left").ok();
    let cancelled = world.run("cancel claude-1").ok();
    assert_contains(warnings(&cancelled["runs"][0]), &["nothing shows that the model got this", "turn left"]);
    world.agent("claude", "answer done");
    assert_eq!(world.run("resume claude-1").ok()["resumedBy"], "session");
    assert_contains(world.prompt("claude"), &["turn left"]);
}

#[test]
fn a_cancel_asks_a_two_way_harness_first_and_counts_what_it_then_reports() {
    let world = World::new();
    let result = r#"{"type":"result","subtype":"error_during_execution","is_error":true,"total_cost_usd":0.5}"#;
    world.agent("claude", &format!("session s-1; ready; grep -q '\"interrupt\"'; echo '{result}'; cat"));
    world.run("claude work --detach task").ok();
    world.ready();
    let run = &world.run("cancel claude-1").ok()["runs"][0];
    assert_eq!((&run["status"], &run["usage"]["costUsd"]), (&json!("cancelled"), &json!(0.5)));
}

#[test]
fn a_confined_agent_steers_its_own_runs_and_not_itself() {
    let world = nesting(&[
        "nest steer $DELEGATE_RUN_ID hello",
        "delegate claude safe --detach level2 >&2; await busy; nest steer claude --now level3",
        r#"case $prompt in *level3*) answer steered;; *) touch ~/.claude/busy; sleep 300;; esac"#,
    ]);
    assert_eq!(inner(&world.run("claude work level0").ok())["error"], "escalation_refused");
    assert_eq!(inner(&world.run("claude work level1").ok())["delivered"], true);
}

#[test]
fn a_group_and_a_workflow_are_steered_too() {
    let world = World::new();
    world.agent("codex", CODEX);
    world.run("codex,codex work --detach --group pair task").ok();
    assert_eq!(world.run("steer --group pair left").ok()["runs"].as_array().unwrap().len(), 2);
    world.run("wait --group pair").ok();

    let script = "import time
def nudge():
    while not steer('writer', 'left'):
        time.sleep(0.05)
return [steer('nobody', 'x'), parallel([lambda: agent('task', mode='work', label='writer'), nudge])[0]]";
    world.write("repo/flow.py", script);
    world.run("workflow run flow.py").ok();
    world.run("workflow wait").ok();
    assert_eq!(world.run("workflow result").ok()["result"], json!([false, "steered"]));
}
