//! `logs`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_fields, column, recordings, text};

#[test]
fn every_recording_reads_as_a_transcript_and_as_events() {
    let world = World::with_agent();
    let files = fs::read_dir(recordings()).unwrap().flat_map(|engine| fs::read_dir(engine.unwrap().path()).unwrap());
    let exits = files.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() == "exit");
    for path in exits {
        let [engine, name] =
            [path.parent().unwrap().file_name(), path.file_stem()].map(|name| name.unwrap().to_str().unwrap());
        world.agent(engine, &format!("play {engine}/{name}; exit {}", world.read(&path)));
        let run = world.run(&format!("--group g {engine} call task")).object();
        let (events, transcript) = (world.logs(engine), world.text(&["logs", engine]).stdout);
        let of = |kind: &str| Value::from_iter(events.iter().filter(|event| event["type"] == kind).cloned());
        assert_fields(&events[0], json!({"type": "start", "engine": engine, "attempt": 1}));
        assert_fields(
            events.last().unwrap(),
            json!({"type": "end", "status": run["status"], "failureKind": run["failureKind"]}),
        );
        assert_eq!(of("unknown"), json!([]), "{engine}/{name}");
        if run["ok"] == true && name != "schema" {
            assert_eq!(transcript.matches(&text(&run["text"])).count(), 1, "{engine}/{name}: {transcript}");
        } else if run["ok"] == false {
            assert_contains(&transcript, &[&text(&run["message"])]);
        }
        if name == "tool" {
            let call = &of("tool_call")[0];
            assert_contains(&transcript, &[&format!("> {} {}", text(&call["tool"]), call["target"].as_str().unwrap())]);
        }
        column(&of("retry"), "message").iter().for_each(|message| assert_contains(&transcript, &["retry: ", message]));
    }
    assert!(world.aliases().len() > 50);
}

#[test]
fn follow_prints_as_the_run_goes_and_stops_with_it() {
    let world = World::with_agent();
    world.agent("claude", "say early; use_tool 'make all'; hold; answer late");
    world.run("claude work --detach task").ok();
    let mut follower = world.delegate(&["logs", "--follow", "claude-1"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.by_ref().take(2).collect::<Vec<_>>(), ["early", "> Bash make all"]);
    assert_eq!(column(&world.logs("claude-1").into(), "type"), ["start", "text", "tool_call"]);
    world.release();
    let rest: Vec<String> = lines.collect();
    assert!(rest.len() == 2 && rest[0] == "late" && rest[1].starts_with("claude-1 succeeded"), "{rest:?}");
    assert!(follower.wait().unwrap().success());
}

#[test]
fn a_credential_is_hidden_even_when_it_arrives_in_pieces() {
    let world = World::with_agent();
    let halves = ["ghp_A1b2C3d4E5f6G7h8", "I9j0K1l2M3n4O5p6Q7r8"];
    let (whole, [first, second]) = (halves.concat(), halves);
    let delta = |piece| format!("echo '{}'", json!({"type": "text", "data": piece}));
    world.agent("grok", &format!("{}; sleep 0.3; {}", delta(first), delta(second)));
    world.agent("claude", &format!("use_tool 'login {whole}'; echo 'stray {whole}'; answer 'it is {whole}'"));
    for engine in ["grok", "claude"] {
        world.run(&format!("{engine} call --detach task")).ok();
        for output in [world.json(&["logs", "-f", engine]), world.text(&["logs", engine])] {
            assert!(output.code == 0 && !halves.iter().any(|half| output.stdout.contains(half)), "{output:?}");
        }
        assert_contains(world.text(&["logs", "--no-redact", engine]).stdout, &[&whole]);
    }
}
