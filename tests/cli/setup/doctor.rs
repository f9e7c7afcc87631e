//! `doctor`.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_fields, await_death, finish, installed, list, versioned, words};

/// Its help lacks `--effort`, and it notes any prompt in its own folder.
const CLAUDE: &str = r#"[ "$1" != --help ] || { echo '-p, --verbose --model <m> --output-format'; exit; }
    listen >~/.claude/prompt; answer ok"#;

fn with_claude(body: &str) -> World {
    let world = installed();
    world.write("home/.claude/keep", "");
    versioned(&world, "claude", "2.1.0 (Claude Code)", body);
    world
}

fn engine<'a>(diagnosis: &'a Value, name: &str) -> &'a Value {
    list(&diagnosis["engines"]).iter().find(|health| health["engine"] == name).unwrap()
}

#[test]
fn it_reports_what_is_there_and_how_to_get_the_rest_and_sends_no_prompt() {
    let world = with_claude(CLAUDE);
    world.harness("tool", ": >~/started");
    versioned(&world, "devin", "devin 3.0.1", "exit 1");
    world.config(&json!({"engines": {"mine": {"argv": ["tool"]}}}));
    let diagnosis = world.run("doctor").ok();
    let claude = engine(&diagnosis, "claude");
    let path = world.bin.join("claude");
    assert_fields(claude, json!({"usable": true, "version": "2.1.0", "path": path, "modes": ["safe", "work", "call"]}));
    let missing = list(&claude["missingFlags"]);
    assert!(missing.contains(&json!("--effort")) && !missing.contains(&json!("--model")), "{claude}");
    assert_fields(engine(&diagnosis, "devin"), json!({"modes": ["work", "call"], "missingFlags": null}));
    assert_fields(engine(&diagnosis, "codex"), json!({"usable": false, "install": "npm install -g @openai/codex"}));
    assert_fields(engine(&diagnosis, "mine"), json!({"usable": true, "version": null}));
    assert!(!world.home.join("started").exists() && !world.home.join(".claude/prompt").exists());
    assert_contains(
        world.text(&["doctor"]).stdout,
        &["we verified", "not installed", "git version", "no longer lists"],
    );
}

#[test]
fn it_fails_when_the_named_engine_or_every_engine_is_unusable() {
    let world = with_claude(CLAUDE);
    let verdict = |line: &str, part: &str| {
        let output = world.run(line);
        assert!(output.code == 1 && output.object()["ok"] == false, "{output:?}");
        assert_contains(&output.object()["message"], &[part]);
        output.object()
    };
    world.run("doctor claude").ok();
    verdict("doctor codex", "codex is not installed");
    world.harness("claude", "echo 'node: not found' >&2; exit 127");
    assert_contains(engine(&verdict("doctor", "none of the installed"), "claude"), &["node: not found"]);
    std::fs::remove_file(world.bin.join("claude")).unwrap();
    verdict("doctor", "no engine is installed");
    world.config(&json!({"codex": {"binary": 1}}));
    assert_contains(&verdict("doctor", "config")["config"]["detail"], &["config.json", "codex.binary"]);
}

#[test]
fn an_engine_that_hangs_is_given_up_on_and_ended() {
    let world = World::with_agent();
    world.harness("claude", "sleep 300 & echo $! >>~/pids; wait");
    let output = world.run("doctor claude --timeout 1");
    assert_eq!(output.code, 1);
    assert_contains(&output.object()["engines"][0]["problems"], &["no answer in 1 s"]);
    let pids = std::fs::read_to_string(world.home.join("pids")).unwrap_or_default();
    pids.lines().for_each(|pid| await_death(pid.parse().unwrap()));
}

#[test]
fn engines_are_asked_at_once() {
    let world = World::with_agent();
    for (own, other) in [("claude", "pi"), ("pi", "claude")] {
        world.harness(own, &format!(": >~/{own}; until [ -e ~/{other} ]; do sleep 0.02; done; echo 1.0"));
    }
    let diagnosis = world.run("doctor --timeout 80").ok();
    assert!(["claude", "pi"].iter().all(|name| engine(&diagnosis, name)["usable"] == true), "{diagnosis}");
}

#[test]
fn a_stray_key_is_named_and_never_shown() {
    let (world, value) = (with_claude(CLAUDE), "made-up-value-0123456789");
    let doctor = |line: &str| {
        let output = finish(world.delegate(&words(line)).env("ANTHROPIC_API_KEY", value).env("XAI_API_KEY", value));
        let all = output.stdout + &output.stderr;
        assert!(all.contains("ANTHROPIC_API_KEY is set") && !all.contains(value), "{all}");
        assert!(!all.contains("XAI_API_KEY is set"), "grok is not installed: {all}");
    };
    ["doctor", "--json doctor", "doctor --no-redact"].into_iter().for_each(doctor);
    world.harness("claude", "echo \"bad key $ANTHROPIC_API_KEY\" >&2; exit 1");
    ["doctor", "--json doctor"].into_iter().for_each(doctor);
}

#[test]
fn live_sends_one_prompt_and_believes_the_result() {
    let world = with_claude(CLAUDE);
    assert_fields(&world.run("doctor claude --live").ok()["engines"][0], json!({"live": true}));
    assert_contains(world.read("../home/.claude/prompt"), &["ok"]);
    world.assert_nothing_recorded();

    versioned(&world, "claude", "2.1.0", "echo 'Error: 401 Unauthorized: invalid API key' >&2; exit 1");
    world.run("doctor claude").ok();
    let output = world.run("doctor claude --live");
    assert_eq!(output.code, 1);
    assert_fields(&output.object()["engines"][0], json!({"live": false, "usable": false}));
    assert_contains(&output.object()["engines"][0]["problems"], &["401"]);
}

#[test]
fn it_works_inside_a_read_only_run() {
    let world = with_claude(r#"[ "$1" != --help ] || exit; answer "$(delegate --json doctor claude </dev/null)""#);
    let inner: Value = serde_json::from_str(&world.run("claude safe x").answer()).unwrap();
    assert_fields(&inner["engines"][0], json!({"usable": true, "version": "2.1.0"}));
}
