//! `run --input-json` and its dry run.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_fields, finish, words};

fn write_request(world: &World, keys: Value) {
    let mut request = json!({"engine": "claude", "mode": "work", "prompt": "the task"});
    request.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    world.write("repo/run.json", format!("\u{feff}{request:#}").replace('\n', "\r\n"));
}

#[test]
fn a_request_in_json_launches_from_a_file_or_from_stdin() {
    let world = World::new();
    world.claude(r#"answer "$* $prompt""#);
    write_request(&world, json!({"model": "m1", "reasoningEffort": "low", "timeout": 600, "fast": null}));
    let stdin = std::fs::File::open(world.repo.join("run.json")).unwrap();
    let piped = finish(world.delegate(&words("--json run --input-json -")).stdin(stdin));
    for run in [piped.ok(), world.run("run --input-json run.json").ok()] {
        assert_fields(&run, json!({"model": "m1", "reasoningEffortSource": "input-json", "timeoutSeconds": 600}));
        assert_contains(&run["assistantText"], &["--model m1"]);
        assert_contains(&run["assistantText"], &["the task"]);
    }
}

#[test]
fn a_dry_run_of_json_plans_what_the_same_flags_plan() {
    let world = World::new();
    write_request(
        &world,
        json!({"engine": "codex", "model": "m1", "fast": true, "noConfine": true, "reasoningEffort": "high"}),
    );
    let flags = world.run("dry-run codex work x --model m1 --fast --no-confine --reasoning-effort high").ok();
    assert_fields(&world.run("dry-run --input-json run.json").ok(), json!({"argv": flags["argv"]}));
}

#[test]
fn a_wrong_key_or_value_is_named() {
    let world = World::new();
    for (keys, code, named) in [
        (json!({"modle": "m"}), "unknown_input_key", "Did you mean model?"),
        (json!({"passThrough": true}), "unknown_input_key", "passThrough"),
        (json!({"engine": "nobody"}), "invalid_engine", "nobody"),
        (json!({"mode": "review"}), "invalid_mode", "review"),
        (json!({"prompt": ["a"]}), "invalid_prompt", "run.json: prompt"),
        (json!({"prompt": " "}), "empty_prompt", "prompt"),
        (json!({"timeout": "60"}), "invalid_timeout", "run.json: timeout"),
        (json!({"timeout": 0}), "invalid_timeout", "run.json: timeout"),
        (json!({"readOnly": "yes"}), "invalid_read_only", "run.json: readOnly"),
        (json!({"model": "a\0b"}), "invalid_model", "model"),
        (json!({"cwd": "absent"}), "invalid_cwd", "absent"),
        (json!({"group": "a b"}), "invalid_group", "a b"),
    ] {
        write_request(&world, keys);
        assert_contains(world.run("run --input-json run.json").fails(2, code), &[named]);
    }
    write_request(&world, json!({"cwd": world.home}));
    world.run("--cwd . run --input-json run.json").fails(2, "ambiguous_cwd");
}

#[test]
fn a_file_that_is_no_request_is_refused() {
    let world = World::new();
    for (text, code, cause) in [
        ("{\n\"engine\": oops}", "invalid_input_json", "line 2"),
        ("[]", "invalid_input_json", "one JSON object"),
        (&"[".repeat(100_000), "invalid_input_json", "run.json"),
        (r#"{"engine": "claude", "prompt": "x"}"#, "invalid_mode", "mode is missing"),
    ] {
        world.write("repo/run.json", text);
        assert_contains(&world.run("run --input-json run.json").fails(2, code)["message"], &[cause]);
    }
}

#[test]
fn values_are_taken_as_programs_write_them() {
    let world = World::new();
    world.config(&json!({"limits": {"maxDepth": 2.0}}));
    let request = r#"{"engine": "claude", "mode": "safe", "prompt": "x \ud83d", "timeout": 1.2e2, "detach": null}"#;
    world.write("repo/run.json", request);
    for line in ["--input-json run.json", "claude safe x --timeout 120.0"] {
        assert_fields(&world.run(&format!("dry-run {line}")).ok(), json!({"timeoutSeconds": 120}));
    }
    write_request(&world, json!({"timeout": 120.5}));
    world.run("dry-run --input-json run.json").fails(2, "invalid_timeout");
}
