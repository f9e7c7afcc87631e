//! `--output-schema`, on harnesses with a flag for it and without.

use serde_json::{Value, json};

use crate::support::mcp::{Client, Said, task};
use crate::support::{CODEX, World, argv, assert_absent, assert_fields};

fn numbered() -> Value {
    json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]})
}

/// Its claude runs `each`, and gives `answers` in turn and then the last one. Turn N leaves `argsN` and `promptN`.
fn answering(schema: &Value, each: &str, answers: &[&str]) -> World {
    let world = World::new();
    world.write("repo/s.json", schema.to_string());
    for turn in 0..8 {
        world.write(&format!("home/.claude/answer{turn}"), answers[turn.min(answers.len() - 1)]);
    }
    world.claude(&format!(
        r#"d=~/.claude; n=$(ls $d | grep -c args); echo "$@" >$d/args$n; echo "$prompt" >$d/prompt$n
        {each}
        answer "$(cat $d/answer$n)""#
    ));
    world
}

fn left(world: &World, name: &str) -> String {
    world.read(world.home.join(".claude").join(name))
}

#[test]
fn the_flag_is_used_where_it_can_hold_the_schema_and_instructions_elsewhere() {
    let optional = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let array = json!({"type": "array"});
    let tuple =
        json!({"type": "object", "properties": {"t": {"type": "array", "prefixItems": [{}]}}, "required": ["t"]});
    for (engine, schema, is_native) in [
        ("claude", numbered(), true),
        ("claude", optional.clone(), true),
        ("claude", array.clone(), false),
        ("claude", tuple.clone(), false),
        ("codex", tuple, false),
        ("codex", numbered(), true),
        ("codex", optional, false),
        ("codex", array, false),
    ] {
        let world = answering(&schema, "", &["{}"]);
        world.config(&json!({"workflows": {"structuredOutputRetries": 0}}));
        world.harness("codex", CODEX);
        let line = format!("{engine} call x --output-schema s.json");
        assert_eq!(argv(&world, &line).contains("-schema "), is_native, "{engine} {schema}");
        world.run(&line);
        let prompt = if engine == "codex" { world.read("../home/.codex/prompt") } else { left(&world, "prompt0") };
        assert_eq!(prompt.contains(&schema.to_string()), !is_native, "{engine} {schema}");
    }
}

#[test]
fn the_value_is_taken_from_among_prose() {
    for (schema, answer, value) in [
        (numbered(), "Say {\"n\": \"x\"} or {so}.\n```json\n{\"n\": 3}\n```\nSee [1].", json!({"n": 3})),
        (numbered(), "The config is\n```json\n{\"a\": 1}\n```\nso I answer {\"n\": 3}.", json!({"n": 3})),
        (numbered(), "Here: {\"n\": 3, \"s\": \"} ``` {\"}", json!({"n": 3, "s": "} ``` {"})),
        (json!({"type": "array"}), "As in [1]:\n[{\"n\": 3}]\nand [2].", json!([{"n": 3}])),
        (json!({"type": "boolean"}), "false", json!(false)),
        (json!(true), "[1]", json!([1])),
    ] {
        let world = answering(&schema, "", &[answer]);
        assert_eq!(world.run("claude safe x --output-schema s.json").ok()["structured"], value, "{answer}");
        let printed = world.text(&["claude", "call", "x", "--output-schema", "s.json"]).stdout;
        assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), value);
    }
}

#[test]
fn a_correction_names_the_miss_and_never_asks_for_the_edits_again() {
    let init = r#"echo '{"type":"system","subtype":"init","session_id":"abc-123"}'"#;
    for (session, resumes) in [(init, true), (":", false)] {
        let each = format!("{session}; case $prompt in *xyzzy*) echo edit >>log;; esac");
        let world = answering(&numbered(), &each, &[r#"{"n": "three"}"#, r#"{"n": 3}"#]);
        let done = world.run("claude work xyzzy --output-schema s.json").ok();
        assert_eq!((&done["structured"], world.read("log").as_str()), (&json!({"n": 3}), "edit\n"));
        assert_eq!(left(&world, "args1").contains("abc-123"), resumes);
        let correction = left(&world, "prompt1");
        assert!(correction.contains("#/n") && correction.contains(r#"{"n": "three"}"#) != resumes, "{correction}");
        assert_eq!(world.run("wait claude-1").ok()["runs"][0]["structured"], json!({"n": 3}));
    }
}

#[test]
fn corrections_stop_at_the_limit() {
    for retries in [0, 1, 3] {
        let world = answering(&numbered(), "", &["no"]);
        world.config(&json!({"workflows": {"structuredOutputRetries": retries}}));
        let failed = world.run("claude call x --output-schema s.json").fails(1, "schema_mismatch");
        assert_fields(&failed, json!({"failureKind": "schema"}));
        assert_absent(&failed, &["structured"]);
        assert_eq!(world.sh("ls ~/.claude | grep -c args").trim(), (retries + 1).to_string());
    }
}

#[test]
fn an_unusable_schema_starts_nothing() {
    for schema in [json!([]), json!({"type": "nope"}), json!({"$ref": "other.json"})] {
        let world = answering(&schema, "", &["{}"]);
        world.run("claude call x --output-schema s.json").fails(2, "invalid_output_schema");
        assert!(!world.home.join(".claude/args0").exists());
    }
}

#[test]
fn an_integer_of_any_length_comes_through_exactly() {
    for digits in ["9007199254740993", "-123456789012345678901234567890"] {
        let value = format!(r#"{{"n":{digits}}}"#);
        let world = answering(&numbered(), "", &[&value]);
        for line in ["claude call x --key k --output-schema s.json", "wait claude-1", "snapshot claude-1"] {
            let printed = world.run(line).stdout;
            assert!(printed.contains(&format!(r#""structured":{value}"#)), "{printed}");
        }
        let task = task("call", json!({"outputSchema": numbered()}));
        assert!(Client::new(&world).call("run", task).text.starts_with(&value));
    }
}

#[test]
fn a_schemas_long_integers_are_exact_however_it_is_given() {
    let (right, wrong) = (r#"{"n":1000000000000000000000000000001}"#, r#"{"n":1000000000000000000000000000002}"#);
    let schema = r#"{"type":"object","properties":{"n":{"maximum":1000000000000000000000000000001}}}"#;
    let input = format!(r#"{{"engine":"claude","mode":"call","prompt":"x","outputSchema":{schema}}}"#);
    for line in [Some("claude call x --output-schema s.json"), Some("run --input-json input.json"), None] {
        let world = answering(&json!({}), "", &[wrong, right]);
        world.write("repo/s.json", schema);
        world.write("repo/input.json", &input);
        let printed = line.map(|line| world.run(line).stdout).unwrap_or_else(|| {
            let (mut client, call) = (Client::new(&world), format!(r#"{{"name":"run","arguments":{input}}}"#));
            client.send(format!(r#"{{"jsonrpc":"2.0","id":99,"method":"tools/call","params":{call}}}"#));
            Said::of(&client.response(99)).text
        });
        assert!(printed.contains(right), "{printed}");
        assert!(left(&world, "prompt0").contains(r#""maximum":1000000000000000000000000000001}"#));
    }
}
