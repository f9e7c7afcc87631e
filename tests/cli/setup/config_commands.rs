//! `config check` and `config show`, and the manual's own examples.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, blocks, finish, in_project, words};

#[test]
fn check_names_the_file_the_key_and_the_nearest_right_one() {
    let world = World::with_agent();
    world.run("config check").ok();
    for (config, code, part) in [
        ("{\n\"codex\": {},\n}", "invalid_config_json", "line 3"),
        ("[]", "invalid_config", "one JSON object"),
        (r#"{"codex": {"ephemeral": "yes"}}"#, "invalid_codex_config", "codex.ephemeral"),
        (r#"{"codex": {"defaultModle": "m"}}"#, "invalid_config", "did you mean codex.defaultModel?"),
        (r#"{"codex": {"defaultReasoningEffort": "hgh"}}"#, "invalid_codex_config", "high"),
        (r#"{"codex": {"fallbackProfile": "no"}}"#, "invalid_codex_config", "codex.fallbackProfile"),
        (r#"{"worktree": {}}"#, "invalid_config", "did you mean worktrees?"),
        (r#"{"tracking": {"retention": [false]}}"#, "invalid_tracking_config", "tracking.retention: it must be an"),
        (r#"{"progress": {"intervalSec": -1}}"#, "invalid_progress_config", "progress.intervalSec"),
        (r#"{"auto": ["cluade"]}"#, "invalid_auto_config", "did you mean claude?"),
        (r#"{"workflows": {"engineCaps": {"codx": 1}}}"#, "invalid_config", "did you mean codex?"),
        (r#"{"engines": {"mine": {"argv": ["x"], "stateDir": []}}}"#, "invalid_config", "engines.mine.stateDirs?"),
    ] {
        world.write("home/.delegate/config.json", config);
        assert_contains(&world.run("config check").fails(2, code)["message"], &[".delegate/config.json", part]);
    }
    world.write("repo/ci.json", r#"{"$schema": "x", "mail": {}}"#);
    assert_contains(&world.run("config check ci.json").ok()["warnings"], &["unsupported", "mail"]);
    world.run("config check absent.json").fails(2, "config_not_found");
    world.config(&json!({}));
    finish(world.delegate(&words("--json config check")).env("AI_PROFILE", "work")).fails(2, "profile_config_missing");
}

#[test]
fn an_engine_cannot_have_a_name_that_means_something_else() {
    let world = World::with_agent();
    for name in ["runs", "help", "followup", "dry-run", "codex-1"] {
        world.config(&json!({"engines": {name: {"argv": ["cat"]}}}));
        assert_contains(
            &world.run("config check").fails(2, "invalid_engines_config")["message"],
            &[name, "choose another"],
        );
    }
    world.config(&json!({"engines": {"gpt-5": {"argv": ["cat"]}}}));
    assert_eq!(world.run("--group gpt-5 gpt-5 call x").answer(), "x");
}

#[test]
fn show_says_where_each_value_came_from() {
    let world = World::with_agent();
    world.config(&json!({"codex": {"defaultModel": "low", "profile": "p"}, "engines": {"mine": {"argv": ["cat"]}}}));
    let upper = json!({"codex": {"defaultModel": "high"}, "engines": {"mine": {"defaultModel": "m"}}});
    let upper = world.write("upper.json", upper.to_string());
    let show = |line: &str| finish(world.delegate(&words(line)).env("DELEGATE_CONFIG", &upper));
    let shown = show("--json config show").ok();
    assert_eq!(shown["config"]["codex"]["defaultModel"], "high");
    let lower = world.home.join(".delegate/config.json");
    for (key, source) in [
        ("codex.defaultModel", json!(upper)),
        ("engines.mine.defaultModel", json!(upper)),
        ("engines.mine.argv", json!(lower)),
        ("codex.profile", json!(lower)),
        ("limits.maxDepth", json!("default")),
    ] {
        assert_eq!(shown["sources"][key], source, "{key}");
    }
    assert_contains(show("config show").stdout, &[&format!("codex.defaultModel = \"high\"  ({})", upper.display())]);

    world.config(&json!({"auto": ["nobody"], "engines": {"mine": {"argv": ["cat"]}}}));
    assert_contains(
        &show("--json config check").fails(2, "invalid_auto_config")["message"],
        &[lower.to_str().unwrap()],
    );
}

#[test]
fn the_manual_has_every_key_and_its_examples_are_valid() {
    let (world, manual) = (World::with_agent(), std::fs::read_to_string(in_project("docs/configuration.md")).unwrap());
    world.config(&json!({"engines": {"codex2": {"argv": ["cat"]}}}));
    let shown: Value = world.run("config show").ok();
    for key in shown["sources"].as_object().unwrap().keys() {
        let name = key.rsplit('.').next().unwrap();
        assert!(["`", "."].iter().any(|before| manual.contains(&format!("{before}{name}`"))), "{key} is missing");
    }
    for example in blocks(&manual, "json") {
        world.write("repo/example.json", example);
        world.run("config check example.json").ok();
    }
}
