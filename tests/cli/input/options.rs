//! Each launch option reaches the run by every way in.
//!
//! The options come from `config schema --input`, so a new one is tested with a value of its type on a work run of
//! claude. It needs a line in [`sample`] only if that cannot launch.

use serde_json::{Map, Value, json};

use crate::support::mcp::{Client, task};
use crate::support::{World, assert_contains, can_confine, field, list, text};

/// A run's saved request does not show these, so each is tested by its effect.
const UNSAVED: [&str; 5] = ["cwd", "detach", "key", "progress", "pure"];

/// A launch that has one option.
struct Sample {
    engine: &'static str,
    mode: &'static str,
    /// That option, and any that it needs.
    options: Map<String, Value>,
    /// Its value in the saved request.
    saved: Value,
}

/// `None` if it cannot be launched.
fn sample(world: &World, key: &str, schema: &Value) -> Option<Sample> {
    // It is a fan-out's, and no one run has it. See `pick`.
    if key == "pick" {
        return None;
    }
    let kind = text(schema["type"].get(0).unwrap_or(&schema["type"]));
    let value = match (key, kind.as_str()) {
        ("base", _) => json!("HEAD~"),
        ("fallback", _) => json!(["codex"]),
        ("outputSchema", _) => json!(world.write("schema.json", r#"{"type": "object"}"#)),
        ("maxCost", _) => json!(2.5),
        ("reasoningEffort", _) => json!("high"),
        ("role", _) => json!(world.write("role.md", "Be picky.")),
        ("waitForReset" | "timeout" | "idleTimeout", _) => json!(600),
        ("writable" | "readable", _) => json!([world.tmp]),
        _ if schema["enum"].is_array() => list(&schema["enum"]).iter().rfind(|value| !value.is_null()).unwrap().clone(),
        (_, "boolean") => json!(true),
        (_, "integer" | "number") => json!(600),
        // It serves as a command and as a name.
        (_, "string") => json!("true"),
        _ => panic!("{key} needs a sample: {schema}"),
    };
    let (engine, mode, mut options) = match key {
        "agent" => ("opencode", "work", json!({})),
        "fast" => ("codex", "work", json!({})),
        "includeDirty" => ("claude", "work", json!({"isolation": "worktree"})),
        "readOnly" => ("claude", "call", json!({})),
        "retries" => ("claude", "work", json!({"verify": "true"})),

        _ => ("claude", "work", json!({})),
    };
    let saved = if key == "outputSchema" { json!({"type": "object"}) } else { value.clone() };
    options[key] = value;
    let options = options.as_object().unwrap().clone();
    (!options.contains_key("confine") || can_confine()).then_some(Sample { engine, mode, options, saved })
}

impl Sample {
    /// As input JSON. A call is recorded only in a group.
    fn input(&self) -> Value {
        let mut input = task(self.mode, json!({"engine": self.engine, "group": "g"}));
        input.as_object_mut().unwrap().extend(self.options.clone());
        input
    }

    /// As the items of a Python dict.
    fn in_python(&self) -> String {
        let item = |(key, value): (&String, &Value)| {
            let value = if value == true { "True".to_owned() } else { value.to_string() };
            format!(", {:?}: {value}", with_separator(key, '_'))
        };
        let options: String = self.options.iter().map(item).collect();
        format!("'engine': {:?}, 'mode': {:?}{options}", self.engine, self.mode)
    }
}

/// `readOnly` as `read-only` or `read_only`.
fn with_separator(key: &str, separator: char) -> String {
    let mut spelt = String::new();
    for letter in key.chars() {
        spelt.extend(letter.is_uppercase().then_some(separator));
        spelt.push(letter.to_ascii_lowercase());
    }
    spelt
}

fn world_with_engines() -> World {
    let world = World::new();
    world.agent("claude", "session s-1; answer '{}'");
    for engine in ["codex", "opencode"] {
        world.agent(engine, &format!("play {engine}/text"));
    }
    world.config(&json!({"profiles": {"definitions": {"true": {}}}}));
    world
}

/// `launch` makes a run that succeeds, and gives its id. `absent` are the options that this way in does not take.
fn assert_each_option_arrives(world: &World, absent: &[&str], mut launch: impl FnMut(&Sample) -> Value) {
    let schema: Value = serde_json::from_str(&world.text(&["config", "schema", "--input"]).stdout).unwrap();
    let mut options = schema["properties"].as_object().unwrap().clone();
    for key in [&["$schema", "engine", "mode", "prompt"], &UNSAVED[..], absent].concat() {
        assert!(options.remove(key).is_some(), "{key} is no option");
    }
    assert!(options.contains_key("verify"));
    for (key, schema) in &options {
        let Some(sample) = sample(world, key, schema) else { continue };
        let record = world.record(&json!({"runId": launch(&sample)}));
        let request: Value = serde_json::from_str(&world.read(record.join("request.json"))).unwrap();
        assert_eq!(field(&request, key), &sample.saved, "{key} in {request}");
    }
}

/// Runs a workflow that makes one call, and gives the id of its run.
fn run_of_script(world: &World, script: &str) -> Value {
    world.write("flow.py", script);
    let id = text(&world.workflow("run ../flow.py").ok()["wfId"]);
    assert!(!world.workflow_result(&id).is_null(), "{script}: {}", world.journal("agent_finished"));
    world.journal("agent_child")[0]["runId"].clone()
}

#[test]
fn each_option_arrives_from_the_command_line() {
    let world = world_with_engines();
    assert_each_option_arrives(&world, &["promptInstructionMode", "workflowAgentKey"], |sample| {
        let mut args = [sample.engine, sample.mode, "x"].map(str::to_owned).to_vec();
        for (key, value) in sample.input().as_object().unwrap() {
            let flag = format!("--{}", with_separator(key, '-'));
            match value {
                _ if ["engine", "mode", "prompt"].contains(&key.as_str()) => {}
                Value::Bool(_) => args.push(flag),
                Value::Array(items) => args.extend(items.iter().map(|item| format!("{flag}={}", text(item)))),
                _ => args.extend([flag, text(value)]),
            }
        }
        world.json(&args.iter().map(String::as_str).collect::<Vec<_>>()).ok()["runId"].take()
    });
}

#[test]
fn each_option_arrives_from_input_json() {
    let world = world_with_engines();
    assert_each_option_arrives(&world, &[], |sample| {
        world.write("run.json", sample.input().to_string());
        world.run("run --input-json ../run.json").ok()["runId"].take()
    });
}

#[test]
fn each_option_arrives_from_the_mcp_tool_run() {
    let world = world_with_engines();
    let mut client = Client::new(&world);
    assert_each_option_arrives(&world, &[], |sample| client.call("run", sample.input()).ok()["runId"].take());
}

#[test]
fn each_option_that_keeps_the_workspace_arrives_from_the_mcp_tool_resume() {
    let world = world_with_engines();
    let mut client = Client::new(&world);
    assert_each_option_arrives(&world, &["base", "isolation"], |sample| {
        let isolation = (sample.mode == "work").then_some("worktree");
        let first = task(sample.mode, json!({"engine": sample.engine, "group": "g", "isolation": isolation}));
        let mut arguments = Value::from(sample.options.clone());
        arguments["handle"] = client.call("run", first).ok()["alias"].take();
        client.call("resume", arguments).ok()["runId"].take()
    });
    for arguments in [json!({"handle": "codex", "base": "HEAD"}), json!({"handle": "codex", "isolation": "none"})] {
        client.call("resume", arguments).fails("invalid_option_combination");
    }
}

#[test]
fn each_option_arrives_from_a_workflows_call() {
    let world = world_with_engines();
    if world.add_python() {
        assert_each_option_arrives(&world, &["group", "name", "workflowAgentKey"], |sample| {
            run_of_script(&world, &format!("return agent('x', **{{{}}})", sample.in_python()))
        });
    }
}

#[test]
fn each_option_arrives_from_a_workflows_defaults() {
    let world = world_with_engines();
    if world.add_python() {
        assert_each_option_arrives(&world, &["group", "name", "workflowAgentKey"], |sample| {
            run_of_script(&world, &format!("meta = {{'defaults': {{{}}}}}\nreturn agent('x')", sample.in_python()))
        });
    }
}

#[test]
fn cwd_detach_key_and_pure_take_effect_from_input_json_and_mcp() {
    for is_mcp in [false, true] {
        let world = World::with_agent();
        let mut client = Client::new(&world);
        let mut launch = |input: Value| {
            world.write("run.json", input.to_string());
            if is_mcp { client.call("run", input).ok() } else { world.run("run --input-json ../run.json").ok() }
        };
        world.sh("git clone -q . ../clone");
        world.agent("claude", "touch here; hold; answer done");
        let held = task("work", json!({"cwd": world.root.join("clone"), "detach": true, "key": "k"}));
        let [first, repeat] = [launch(held.clone()), launch(held)];
        assert_eq!((field(&first, "runId"), &repeat["reused"]), (field(&repeat, "runId"), &json!(true)));
        world.release();
        world.run("--cwd ../clone wait claude-1").ok();
        assert!(world.root.join("clone/here").exists());

        world.claude(r#"case " $* " in *" --tools  "*) answer bare;; *) exit 9;; esac"#);
        assert_eq!(launch(task("call", json!({"pure": true})))["status"], "succeeded");
    }
}

/// Heartbeats take time to come, but a call's refusal of them shows at once that the option was read.
#[test]
fn progress_is_read_from_input_json_and_mcp() {
    let (world, input) = (World::new(), task("call", json!({"progress": true})));
    world.write("run.json", input.to_string());
    for refusal in [
        world.run("run --input-json ../run.json").fails(2, "invalid_option_combination"),
        Client::new(&world).call("run", input).fails("invalid_option_combination"),
    ] {
        assert_contains(&refusal["message"], &["--progress"]);
    }
}

#[test]
fn a_misspelt_option_is_refused_by_every_way_in_and_starts_nothing() {
    let world = World::with_agent();
    world.run("claude work task").ok();
    let mut client = Client::new(&world);
    world.write("run.json", task("work", json!({"verfy": "true"})).to_string());
    let mut refusals = vec![
        world.run("claude work --verfy true task").fails(2, "unknown_option"),
        world.run("resume claude-1 --verfy true").fails(2, "unknown_option"),
        world.run("run --input-json ../run.json").fails(2, "unknown_input_key"),
        client.call("run", task("work", json!({"verfy": "true"}))).fails("unknown_input_key"),
        client.call("resume", json!({"handle": "claude-1", "verfy": "true"})).fails("unknown_input_key"),
    ];
    if world.add_python() {
        refusals.push(world.run_script("return raised(lambda: agent('x', mode='work', verfy='true'))"));
        world.write("flow.py", "meta = {'defaults': {'verfy': 'true'}}\nagent('x', 'claude', 'work')");
        refusals.push(world.workflow("run ../flow.py").fails(2, "invalid_workflow_script"));
    }
    for refusal in refusals {
        assert_contains(refusal, &["verfy", "verify"]);
    }
    assert_eq!(world.starts("claude"), 1);
}
