//! The plans of all ten adapters, as `dry-run` shows them.

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{World, can_confine, field, finish, words};

const ENGINES: [&str; 10] = ["codex", "claude", "cursor", "droid", "grok", "devin", "opencode", "pi", "omp", "kimi"];

/// With a PATH on which nothing that this machine has installed can change the plan.
fn plan(world: &World, line: &str) -> Value {
    finish(world.delegate(&["--json", "dry-run"]).args(words(line)).arg("task").env("PATH", &world.bin)).object()
}

fn describe(world: &World, lines: impl IntoIterator<Item = String>) -> String {
    let joined = |list: &Value| {
        let items = list.as_array().unwrap().iter().map(|word| word.as_str().unwrap());
        items.map(|word| if word.is_empty() { "''" } else { word }).collect::<Vec<_>>().join(" ")
    };
    let describe = |line: String| {
        let plan = plan(world, &line);
        assert_eq!(plan["ok"], true, "{line}: {plan}");
        let (argv, variables) = (joined(&plan["argv"]), joined(&plan["envKeys"]));
        format!("{line}\n  argv: {argv}\n  prompt: {}\n  sets: {variables}\n", plan["promptTransport"])
    };
    let text = lines.into_iter().map(describe).collect::<String>().replace(world.root.to_str().unwrap(), "");
    let text = Regex::new(r"--session-id \S+").unwrap().replace_all(&text, "--session-id UUID");
    Regex::new(r"/home/\S*?/runs/del_\w+").unwrap().replace_all(&text, "/scratch").into_owned()
}

#[test]
fn work_and_call_have_these_invocations() {
    // grok keeps its own sandbox where it cannot have ours.
    if !can_confine() {
        return;
    }
    let lines = ENGINES.iter().flat_map(|engine| [format!("{engine} work --model m"), format!("{engine} call")]);
    insta::assert_snapshot!(describe(&World::new(), lines));
}

#[test]
fn read_only_runs_have_these_invocations_under_a_kernel_sandbox() {
    let world = World::new();
    let claude = plan(&world, "claude safe");
    if !can_confine() {
        return assert!(
            !field(&claude, "argv").to_string().contains("Bash"),
            "with no sandbox, there is no shell: {claude}"
        );
    }
    let lines = ENGINES.iter().flat_map(|engine| [format!("{engine} safe"), format!("{engine} call --read-only")]);
    let lines = lines.filter(|line| line != "devin safe").chain(["claude call --pure".to_owned()]);
    insta::assert_snapshot!(describe(&world, lines));
}

#[test]
fn options_and_aliases_reach_the_harness_in_these_forms() {
    // grok keeps its own sandbox where it cannot have ours.
    if !can_confine() {
        return;
    }
    let world = World::new();
    world.write(
        "repo/schema.json",
        r#"{"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}"#,
    );
    world.config(&json!({
        "cursor": {"argvPrefix": ["wrapper", "agent"], "reasoningEffortModels": {"high": "deep"}},
        "droid": {"models": {"quick": "custom:quick"}},
        "opencode": {"models": {"big": {"model": "p/big", "variant": "max"}}},
        "pi": {"models": {"big": {"model": "p/big", "thinking": "low"}}},
    }));
    let lines = [
        "codex work --reasoning-effort high --fast --output-schema schema.json",
        "claude call --reasoning-effort high --output-schema schema.json",
        "cursor work --reasoning-effort high",
        "droid quick work --reasoning-effort high",
        "grok work --reasoning-effort high",
        "opencode work --model big --agent build",
        "pi work --model big",
        "omp work --reasoning-effort high",
    ];
    insta::assert_snapshot!(describe(&world, lines.map(str::to_owned)));
}

#[test]
fn a_dry_run_starts_nothing_and_writes_nothing() {
    let world = World::new();
    world.harness("codex", "touch ~/started");
    let files = || world.sh("cd ..; find . | sort");
    let before = files();
    for line in ["codex safe", "codex work", "droid call"] {
        assert_eq!(plan(&world, line)["dryRun"], true);
    }
    assert_eq!(files(), before);
}

#[test]
fn a_launch_uses_the_argv_and_framing_that_the_dry_run_showed() {
    let world = World::new();
    world.claude(r#"printf '%s\n' claude "$@" >~/.npm/argv; answer "$prompt""#);
    let shown = plan(&world, "claude work --model m");
    let prompt = world.run("claude work --model m task").answer();
    assert_eq!(json!(world.read("../home/.npm/argv").lines().collect::<Vec<_>>()), shown["argv"]);
    let framing = |part: &str| shown["framing"][part].as_str().unwrap();
    assert_eq!(prompt, format!("{}\n\ntask\n\n{}", framing("before"), framing("after")));
}
