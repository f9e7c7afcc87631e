//! The event log: its times, and the ids and output of tools.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_fields, column, field, list, recordings, text};

const MOST_OUTPUT_BYTES: usize = 2000;

fn call(id: &str, command: &str) -> Value {
    let part = json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}});
    json!({"type": "assistant", "message": {"content": [part]}})
}

fn result(id: &str, output: &str) -> Value {
    json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": id, "content": output}]}})
}

/// A run of a claude that prints these lines, and then answers.
fn run_with(world: &World, lines: &[Value]) -> Value {
    world.write("home/lines", lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    world.claude("cat ~/lines; answer done");
    world.run("claude work task").ok()
}

fn of_type(world: &World, handle: &str, kind: &str) -> Value {
    world.logs(handle).into_iter().filter(|event| event["type"] == kind).collect()
}

#[test]
fn each_event_has_the_time_at_which_it_came() {
    let world = World::new();
    world.agent("claude", "say early; hold; answer late");
    let before = Timestamp::now();
    world.run("claude work --detach task").ok();
    world.await_text("claude-1", "early");
    let between = Timestamp::now();
    world.release();
    world.run("wait claude-1").ok();

    let events = Value::from(world.logs("claude-1"));
    assert_eq!(column(&events, "type"), ["start", "text", "text", "usage", "end"]);
    let at: Vec<Timestamp> = column(&events, "at").iter().map(|at| at.parse().unwrap()).collect();
    assert!([before, at[0], at[1], between, at[2], at[3], at[4], Timestamp::now()].is_sorted(), "{events}");
}

#[test]
fn a_result_has_the_id_of_its_call_whatever_their_order() {
    let world = World::new();
    run_with(&world, &[call("a", "slow"), call("b", "quick"), result("b", "from quick"), result("a", "from slow")]);
    assert_eq!(column(&of_type(&world, "claude", "tool_call"), "id"), ["a", "b"]);
    let results = of_type(&world, "claude", "tool_result");
    assert_fields(&results[0], json!({"id": "b", "tool": "Bash", "output": "from quick"}));
    assert_fields(&results[1], json!({"id": "a", "tool": "Bash", "output": "from slow"}));
}

#[test]
fn every_recorded_harness_gives_a_tools_id_and_output() {
    let world = World::new();
    for folder in std::fs::read_dir(recordings()).unwrap() {
        let engine = folder.unwrap().file_name().into_string().unwrap();
        world.agent(&engine, &format!("play {engine}/tool"));
        world.run(&format!("--group g {engine} call task")).ok();
        let [calls, results] = ["tool_call", "tool_result"].map(|kind| of_type(&world, &engine, kind));
        let ids = column(&calls, "id");
        assert!(!ids.is_empty() && !ids.contains(&String::new()), "{engine}: {calls}");
        assert_eq!(column(&results, "id"), ids, "{engine}");
        assert!(list(&results).iter().all(|result| field(result, "output") != ""), "{engine}: {results}");
    }
}

#[test]
fn a_long_output_keeps_only_its_end_which_the_transcript_shows() {
    let numbered: String = (1..=5000).map(|number| format!("line {number}\n")).collect();
    for long in [numbered, "€".repeat(5000)] {
        let world = World::new();
        run_with(&world, &[call("a", "make"), result("a", &format!("the start\n{long}the end"))]);
        let output = text(&of_type(&world, "claude", "tool_result")[0]["output"]);
        assert!(output.ends_with("the end") && !output.contains("the start") && !output.contains('\u{fffd}'));
        assert_contains(world.text(&["logs", "claude"]).stdout, &["> Bash make\n  | ", "the end\n"]);
        assert!((MOST_OUTPUT_BYTES / 2..=MOST_OUTPUT_BYTES).contains(&output.len()), "{} bytes", output.len());
    }
}

#[test]
fn a_credential_in_the_output_is_hidden_on_disk_too_even_where_the_tail_cuts_it() {
    let halves = ["ghp_A1b2C3d4E5f6G7h8", "I9j0K1l2M3n4O5p6Q7r8"];
    for bytes_after in [10, MOST_OUTPUT_BYTES - 25] {
        let world = World::new();
        let output = format!("it is {} {} end", halves.concat(), ".".repeat(bytes_after - 5));
        let run = run_with(&world, &[call("a", "env"), result("a", &output)]);
        let on_disk = world.read(world.record(&run).join("events.jsonl"));
        for shown in [on_disk, world.run("logs claude").stdout, world.text(&["logs", "claude"]).stdout] {
            assert!(shown.contains(". end") && !halves.iter().any(|half| shown.contains(half)), "{shown}");
        }
    }
}
