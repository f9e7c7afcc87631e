//! Engines that the config defines.

use serde_json::{Value, json};

use crate::support::{World, argv, assert_contains, assert_fields, can_confine, of_runs, words};

/// Its engine `mine` is defined as given, and its program `tool` runs `body`.
fn defining(engine: Value, body: &str) -> World {
    let world = World::new();
    world.config(&json!({"engines": {"mine": engine}}));
    world.harness("tool", body);
    world
}

#[test]
fn the_prompt_arrives_whole_by_each_transport() {
    let prompt = "a \"b\" $(c) {model} {promptFile}\n\n  {\"type\": \"é\"}";
    for (engine, body) in [
        (json!({"argv": ["tool"]}), "cat"),
        (json!({"argv": ["tool", "{promptFile}"], "prompt": "file"}), r#"cat "$1""#),
        (json!({"argv": ["tool", "{prompt}"], "prompt": "argv"}), r#"printf %s "$1""#),
        (json!({"argv": ["tool", "--ask={prompt}"], "prompt": "argv"}), r#"printf %s "${1#--ask=}""#),
    ] {
        assert_eq!(defining(engine, body).json(&["mine", "call", prompt]).answer(), prompt);
    }
}

#[test]
fn a_prompt_cannot_pass_for_a_flag() {
    let world = defining(json!({"argv": ["tool", "{prompt}"], "prompt": "argv"}), r#"echo "[$1]""#);
    let heard = world.run("mine call -- --yolo").answer();
    assert!(heard.contains("--yolo") && !heard.starts_with("[-"), "{heard}");
}

#[test]
fn the_model_fills_its_place_or_takes_its_flag_away() {
    for (given, with, without) in [
        (json!(["tool", "-m", "{model}", "-q"]), "tool -m big -q", "tool -q"),
        (json!(["tool", "-q", "--model={model}"]), "tool -q --model=big", "tool -q"),
        (json!(["tool", "-m", "local/{model}", "-q"]), "tool -m local/big -q", "tool -q"),
        (json!(["tool", "-c", "run {model} now"]), "tool -c run big now", "tool -c run  now"),
    ] {
        let world = defining(json!({"argv": given}), "");
        assert_eq!([argv(&world, "mine:big call x"), argv(&world, "mine call x")], [with, without]);
    }
    defining(json!({"argv": ["tool"]}), "").run("mine:big call x").fails(2, "invalid_model");
}

#[test]
fn safe_mode_uses_the_read_only_command_inside_the_kernel_sandbox() {
    let body = r#"echo x >~/.mine/state; (echo x >~/other) 2>/dev/null; echo x >a.txt; echo "$@""#;
    for (read_only, heard) in [(json!(["--plan"]), "go --plan"), (json!(["tool", "look"]), "look")] {
        let world =
            defining(json!({"argv": ["tool", "go"], "readOnlyArgv": read_only, "stateDirs": ["~/.mine"]}), body);
        let output = world.run("mine safe x");
        if !can_confine() {
            assert_eq!(output.object()["error"], "sandbox_unavailable");
            continue;
        }
        assert_eq!(output.answer(), heard);
        assert!(world.home.join(".mine/state").exists() && !world.home.join("other").exists());
        assert_eq!(world.sh("git status --porcelain"), "");
    }
}

#[test]
fn a_bad_definition_is_refused_by_name() {
    let world = World::new();
    for (name, engine) in [
        ("mine", json!({})),
        ("mine", json!({"argv": []})),
        ("mine", json!({"argv": "tool"})),
        ("mine", json!({"argv": ["tool"], "prompt": "pigeon"})),
        ("mine", json!({"argv": ["tool"], "prompt": "argv"})),
        ("mine", json!({"argv": ["tool"], "prompt": "file"})),
        ("mine", json!({"argv": ["sh", "-c", "tool {prompt}"], "prompt": "argv"})),
        ("mine", json!({"argv": ["tool"], "stateDirs": ["here"]})),
        ("codex", json!({"argv": ["tool"]})),
        ("auto", json!({"argv": ["tool"]})),
        ("a,b", json!({"argv": ["tool"]})),
        ("../up", json!({"argv": ["tool"]})),
    ] {
        world.config(&json!({"engines": {name: engine}}));
        assert_contains(&world.run("claude call x").fails(2, "invalid_engines_config")["message"], &[name]);
    }
}

#[test]
fn it_works_wherever_a_built_in_engine_does() {
    let body = r#"case $(cat) in *Schema*) echo 'So: {"n": 1}';; *again*first*|*first*again*) echo recalled;;
        *crash*) echo oops >&2; exit 5;; *) echo hello;; esac"#;
    let world = defining(json!({"argv": ["tool"]}), body);
    assert_fields(&world.run("mine work first").ok(), json!({"alias": "mine-1", "assistantText": "hello"}));
    for line in ["snapshot mine", "snapshot mine-1", "logs mine-1", "run-output mine-1"] {
        let output = world.text(&words(line));
        assert!(output.code == 0 && output.stdout.contains("hello"), "{line}: {output:?}");
    }
    assert_eq!(of_runs(&world.run("runs --harness mine").ok(), "alias"), ["mine-1"]);
    assert_eq!(world.run("resume mine-1 again").answer(), "recalled");
    assert_eq!(of_runs(&world.run("mine,claude call x").ok(), "assistantText"), ["hello", "done"]);
    assert_contains(&world.run("mine call crash").fails(5, "child_failed")["message"], &["oops"]);

    world.write("repo/s.json", r#"{"type": "object", "required": ["n"]}"#);
    assert_eq!(world.run("mine call x --output-schema s.json").ok()["structured"], json!({"n": 1}));
    world.write("repo/in.json", r#"{"engine": "mine", "mode": "call", "prompt": "x"}"#);
    assert_eq!(world.run("run --input-json in.json").answer(), "hello");
    world.claude("echo 'Error: 401 Unauthorized: invalid API key' >&2; exit 1");
    assert_fields(
        &world.run("claude work x --fallback mine").ok(),
        json!({"engine": "mine", "assistantText": "hello"}),
    );
}

#[test]
fn a_value_that_a_shell_would_read_as_code_stays_out_of_a_script() {
    let world = defining(json!({"argv": ["sh", "-c", "echo {model}"]}), "");
    assert_eq!(world.run("mine call --model a/b x").answer(), "a/b");
    world.run("mine call --model a;id x").fails(2, "invalid_option_value");
}

#[test]
fn a_key_in_its_argv_is_hidden_and_its_name_is_not_taken_for_one() {
    let world = World::new();
    world.config(&json!({"engines": {"xai": {"argv": ["echo", "--api-key", "hunter2hunter2xyz99"]}}}));
    for shown in [world.run("dry-run xai call x"), world.run("config show"), world.text(&["config", "show"])] {
        assert!(shown.stdout.contains("--api-key") && !shown.stdout.contains("hunter2"), "{shown:?}");
    }
    let made = world.run("xai work --isolation worktree x").ok();
    assert!(std::path::Path::new(made["executionCwd"].as_str().unwrap()).is_dir(), "{made}");
}
