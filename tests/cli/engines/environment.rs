//! The variables that a harness gets, and those that it does not.

use serde_json::{Value, json};

use crate::support::{World, assert_absent, assert_fields, field, finish, words};

const INHERITED: [(&str, &str); 7] = [
    ("MINE", "kept"),
    ("CLAUDECODE", "1"),
    ("GIT_INDEX_FILE", "/elsewhere/index"),
    ("PAGER", "less"),
    ("PWD", "/stale"),
    ("DELEGATE_DEPTH", "7"),
    ("DELEGATE_EXECUTION_ROOT", "/outer"),
];

/// The run, and its harness's variables.
fn launch(world: &World, line: &str) -> (Value, Value) {
    // Not as its answer, in which the copy's path would be rewritten.
    let saved = world.write("home/.claude/env", "");
    world.claude("env >~/.claude/env; answer done");
    let mut command = world.delegate(&["--json"]);
    let output = finish(command.args(words(line)).envs(INHERITED).current_dir(world.repo.join("src")));
    (output.ok(), world.read(saved).lines().filter_map(|line| line.split_once('=')).collect())
}

/// The caller had these variables, and the harness does not.
#[track_caller]
fn assert_dropped(variables: &Value, names: &[&str]) {
    for name in names {
        assert!(INHERITED.iter().any(|(given, _)| given == name), "the caller never had {name}");
        assert_eq!(variables.get(name), None, "{name}");
    }
}

#[test]
fn every_mode_is_unattended_and_free_of_its_callers_markers() {
    let world = World::new();
    for mode in ["safe", "work", "call"] {
        let (run, variables) = launch(&world, &format!("claude {mode} x"));
        assert_fields(&variables, json!({"PWD": run["executionCwd"], "WORKSPACE_ROOT": run["executionCwd"]}));
        assert_fields(&variables, json!({"MINE": "kept", "DELEGATE_DEPTH": "1"}));
        assert_fields(&variables, json!({"PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}));
        assert_dropped(&variables, &["CLAUDECODE", "GIT_INDEX_FILE"]);
    }
}

#[test]
fn only_an_isolated_run_has_an_execution_root_and_a_temp_folder_of_its_own() {
    let world = World::new();
    let (run, safe) = launch(&world, "claude safe x");
    assert_fields(&safe, json!({"DELEGATE_SOURCE_ROOT": world.repo, "DELEGATE_EXECUTION_ROOT": run["executionCwd"]}));
    assert!(*field(&safe, "TMPDIR") != json!(world.tmp) && safe["TMP"] == safe["TMPDIR"], "{safe}");
    let (_, work) = launch(&world, "claude work --no-confine x");
    assert_fields(&work, json!({"PWD": world.repo, "TMPDIR": world.tmp}));
    assert_dropped(&work, &["DELEGATE_EXECUTION_ROOT"]);
}

#[test]
fn a_pure_call_inherits_only_the_basics() {
    let world = World::new();
    let (_, variables) = launch(&world, "claude call --pure x");
    assert_eq!(variables["HOME"], json!(world.home));
    assert_dropped(&variables, &["MINE", "PAGER"]);
    assert_absent(&variables, &["WORKSPACE_ROOT"]);
}

#[test]
fn a_pure_call_keeps_the_users_provider_and_login() {
    let world = World::new();
    world.claude(r#"answer "$CLAUDE_CONFIG_DIR $ANTHROPIC_BASE_URL $https_proxy $GITHUB_TOKEN.""#);
    let variables = [
        ("CLAUDE_CONFIG_DIR", world.home.to_str().unwrap()),
        ("ANTHROPIC_BASE_URL", "mine"),
        ("https_proxy", "via"),
        ("GITHUB_TOKEN", "no"),
    ];
    let run = finish(world.delegate(&words("--json claude call --pure x")).envs(variables)).ok();
    assert_eq!(run["text"], format!("{} mine via .", world.home.display()));
}
