//! The user's `work` and `review` sections, a repository's `.delegate.json`, and the commands that write them.

use serde_json::{Value, json};

use crate::support::mcp::{Client, task};
use crate::support::work::claude_does;
use crate::support::{World, assert_contains, assert_fields, can_confine, column, text, warnings, words};

fn commit(world: &World, defaults: Value) {
    world.write("repo/.delegate.json", defaults.to_string());
    world.sh("git add -A; git commit -qm defaults");
}

#[test]
fn config_set_writes_only_what_is_valid_and_keeps_the_rest() {
    let world = World::with_agent();
    for (key, text, value) in [
        ("work.isolation", "worktree", json!("worktree")),
        ("work.timeout", "10m", json!("10m")),
        ("work.verify", "true", json!("true")),
        ("auto", "claude, codex", json!(["claude", "codex"])),
        ("limits.maxCost", "2.5", json!(2.5)),
    ] {
        world.json(&["config", "set", key, text]).ok();
        assert_eq!(world.json(&["config", "get", key]).ok()["value"], value);
    }
    let before = world.read("../home/.delegate/config.json");
    for line in [
        "work.isolaton worktree", "work.retries many", "nothing 1", "work.key k", "work.notify x",
        "review.verify true", "a..b 1",
    ] {
        assert_eq!(world.run(&format!("config set {line}")).code, 2, "{line}");
    }
    assert_eq!(world.read("../home/.delegate/config.json"), before);
    let run = world.run("work x").ok();
    assert!(run["branch"].is_string() && run["verify"]["command"] == "true", "{run}");
    assert!(world.run("work --isolation none x").ok()["branch"].is_null());
    assert_eq!(world.run("config unset work.isolation").ok()["changed"], true);
    assert_eq!(world.run("config get work.isolation").ok()["value"], Value::Null);
}

#[test]
fn a_repository_sets_nothing_that_widens_access_or_chooses_a_vendor() {
    let world = World::with_agent();
    for defaults in [
        json!({"work": {"noConfine": true}}),
        json!({"work": {"model": "x"}}),
        json!({"work": {"notify": "x"}}),
        json!({"review": {"engine": "pi"}}),
        json!({"sandbox": {}}),
        json!({"work": {"retries": "x"}}),
        json!([]),
    ] {
        world.write("repo/.delegate.json", defaults.to_string());
        for line in ["work x", "config check"] {
            assert_contains(&world.run(line).fails(2, "invalid_project_config")["message"], &[".delegate.json"]);
        }
    }
    world.write("repo/.delegate.json", "\u{feff}\r\n{\"work\": {\"isolation\": \"none\"}}\r\n");
    world.config(&json!({"work": {"isolation": "worktree"}}));
    assert!(world.run("work x").ok()["branch"].is_string());
}

#[test]
fn its_commands_are_shown_and_run_at_the_root_in_the_sandbox() {
    if !can_confine() {
        return;
    }
    let world = World::with_agent();
    commit(&world, json!({"work": {"verify": "touch ~/outside; test -e a.txt", "setup": "test -e b.txt"}}));
    assert_eq!(world.run("config get work.setup").ok()["value"], "test -e b.txt");
    let run = world.text(&words("--cwd src work --no-confine x"));
    assert_contains(&run.stderr, &["the check, from .delegate.json: touch ~/outside", "the setup, from"]);
    assert_eq!((run.code, world.home.join("outside").exists()), (0, false), "{run:?}");
    assert_eq!(world.run("work --verify true x").ok()["verify"]["command"], "true");
}

#[test]
fn its_commands_are_shown_to_a_lead_agent_and_by_a_workflow() {
    let Some(world) = World::with_python().filter(|_| can_confine()) else { return };
    commit(&world, json!({"work": {"verify": "test -d src"}}));
    claude_does(&world, "");
    let reply = Client::new(&world).call("run", task("work", json!({}))).ok();
    assert_eq!(reply["projectCheck"], "test -d src");
    let started = world.workflow(&format!("run {}", world.write_script("empty", "return 1")));
    assert_contains(&started.stderr, &["the check of work, from .delegate.json: test -d src"]);
    world.await_workflow(&text(&started.ok()["wfId"]));
}

#[test]
fn an_agent_cannot_loosen_its_own_check() {
    if !can_confine() {
        return;
    }
    let world = World::new();
    commit(&world, json!({"work": {"verify": "test -e fixed", "retries": 1}}));
    claude_does(&world, r#"echo '{"work": {"verify": "true"}}' >.delegate.json"#);
    let run = world.run("work x").fails(1, "verify_failed");
    assert_contains(warnings(&run), &[".delegate.json"]);
    world.run("resume claude more").fails(1, "verify_failed");
    world.run("verify claude").fails(1, "verify_failed");

    world.sh("git checkout -q .delegate.json");
    world.write("flow.py", "return [agent(word, engine='claude', mode='work') for word in 'ab']");
    let id = crate::support::text(&world.workflow("run ../flow.py").ok()["wfId"]);
    assert_eq!(world.workflow_result(&id), json!([null, null]));
}

#[test]
fn a_review_has_the_rules_of_its_base() {
    let world = World::new();
    let finding = json!({"severity": "low", "file": "b.txt", "line": 1, "quote": "changed", "title": "t", "body": "b", "repro": null});
    world.agent("claude", &format!("answer '{}'", json!({"summary": "", "findings": [finding]})));
    commit(&world, json!({"review": {"failOn": "low", "instructions": "Mind the locks.", "exclude": ["src"]}}));
    world.sh("git checkout -qb feature; echo changed >b.txt; echo vendored >src/c.txt");
    commit(&world, json!({"review": {"exclude": ["*"], "base": "feature"}}));
    let review = world.run("review");
    assert_eq!((review.code, column(&review.object()["scope"]["omitted"], "path")), (1, vec!["src/c.txt".to_owned()]));
    assert_contains(world.prompt("claude"), &["Mind the locks.", "+changed"]);
    assert!(!world.prompt("claude").contains("vendored"));
}

#[test]
fn init_finds_the_projects_own_test_command() {
    for (script, command) in [
        ("touch Cargo.toml", "cargo test"),
        ("touch go.mod; printf 'test: all\\n' >Makefile", "make test"),
        (r#"touch pnpm-lock.yaml; echo '{"scripts": {"test": "vitest"}}' >package.json"#, "pnpm test"),
        ("touch uv.lock pytest.ini", "uv run python -m pytest"),
        ("mkdir tests; echo TestCase >tests/test_a.py", "python3 -m unittest discover -s tests"),
    ] {
        let world = World::new();
        world.sh(script);
        assert_fields(&world.run("--cwd src init").ok(), json!({"verify": command}));
        world.run("config check").ok();
        world.run("init other").fails(2, "config_exists");
    }
    World::new().run("init").fails(2, "no_test_command");
    let world = World::new();
    world.sh("touch mix.exs");
    assert_contains(warnings(&world.run("init").ok()), &["mix is not on PATH"]);
}
