//! Config files, their layers, and profiles.

use serde_json::json;

use crate::support::{Output, World, assert_contains, assert_fields, finish, words};

const USER_FILE: &str = "home/.delegate/config.json";

fn with_env(world: &World, variables: &[(&str, &str)], line: &str) -> Output {
    finish(world.delegate(&["--json"]).args(words(line)).envs(variables.iter().copied()))
}

#[test]
fn layers_merge_key_by_key_and_a_flag_beats_them() {
    let world = World::new();
    let user = json!({"claude": {"defaultModel": "a", "models": {"a": "model-a", "b": "old"}}});
    world.write(USER_FILE, format!("\u{feff}{user:#}").replace('\n', "\r\n"));
    world.write("home/top.json", json!({"claude": {"defaultModel": "b", "models": {"b": "model-b"}}}).to_string());
    let top = [("DELEGATE_CONFIG", "~/top.json")];
    for (variables, flag, model) in
        [(&[][..], "", "model-a"), (&top, "", "model-b"), (&top, "--model a", "model-a"), (&top, "--model c", "c")]
    {
        assert_eq!(with_env(&world, variables, &format!("dry-run claude work x {flag}")).ok()["model"], model);
    }
    with_env(&world, &[("DELEGATE_CONFIG", "absent.json")], "claude work x").fails(2, "config_not_found");
}

#[test]
fn a_repositorys_own_config_is_reported_and_not_applied() {
    let world = World::new();
    world.write("repo/.delegate/config.json", json!({"claude": {"binary": "false"}}).to_string());
    let run = world.run("claude work x").ok();
    assert_contains(&run["warnings"], &["is not applied"]);
}

#[test]
fn a_fault_names_the_file_and_the_key_or_line() {
    let world = World::new();
    for (text, code, place) in [
        ("{\n\"claude\": {},\n}", "invalid_config_json", "line 3"),
        ("[]", "invalid_config", "one JSON object"),
        (&" ".repeat(2 << 20), "invalid_config", "1 MiB"),
        (r#"{"pi": {"defaultModel": 7}}"#, "invalid_pi_config", "pi.defaultModel"),
        (r#"{"pi": {"models": {"a": 7}}}"#, "invalid_pi_config", "pi.models.a"),
        (r#"{"devin": "fast"}"#, "invalid_devin_config", "devin"),
        (r#"{"cursor": []}"#, "invalid_cursor_config", "cursor"),
        (r#"{"codex": {"workSandbox": "open"}}"#, "invalid_codex_config", "codex.workSandbox"),
        (r#"{"isolation": {"safe": "total"}}"#, "invalid_isolation_config", "isolation.safe"),
        (r#"{"policy": {"safe": {"bypassHookTrust": true}}}"#, "invalid_policy_config", "safe.bypassHookTrust"),
        (r#"{"policy": {"harness": {"codx": {}}}}"#, "invalid_policy_config", "policy.harness.codx"),
        (r#"{"profiles": {"default": "nobody"}}"#, "invalid_profiles_config", "profiles.default"),
        (r#"{"profiles": {"definitions": {"p": {"env": {"MY_API_KEY": "x"}}}}}"#, "secret_in_profile_env", "MY_API"),
    ] {
        world.write(USER_FILE, text);
        let refusal = world.run("claude work x").fails(2, code);
        assert_contains(&refusal["message"], &[".delegate/config.json"]);
        assert_contains(&refusal["message"], &[place]);
    }
}

#[test]
fn a_key_with_no_effect_warns_and_the_run_goes_on() {
    let world = World::new();
    for (config, warning) in [
        (json!({"claude": {"defaultModle": "m"}}), "claude.defaultModle is ignored; did you mean claude.defaultModel?"),
        (json!({"cluade": {}}), "did you mean claude?"),
        (json!({"mail": {}}), "unsupported keys are ignored: mail"),
        (json!({"policy": {"harness": {"muse": {"work": {"webSearch": true}}}}, "muse": {}}), "muse"),
    ] {
        world.config(&config);
        assert_contains(&world.run("claude call x").ok()["warnings"], &[warning]);
    }
}

#[test]
fn a_profile_is_chosen_by_flag_then_variable_then_default() {
    let world = World::new();
    world.claude(r#"answer "$ACCOUNT""#);
    let profile = |value| json!({"env": {"ACCOUNT": value}});
    let definitions = json!({"a": profile("~/$WHO"), "b": profile("${WHO}-b"), "c": profile("$UNSET/c")});
    world.config(&json!({"profiles": {"default": "c", "definitions": definitions}}));
    let home = format!("{}/me", world.home.display());
    for (chosen, flag, name, source, value) in [
        ("b", "--auth-profile a", "a", "flag", home.as_str()),
        ("b", "", "b", "DELEGATE_PROFILE", "me-b"),
        ("", "", "c", "default", "$UNSET/c"),
    ] {
        let variables = [("WHO", "me"), ("DELEGATE_PROFILE", chosen)];
        let shown = with_env(&world, &variables, &format!("{flag} profiles")).ok();
        assert_fields(&shown, json!({"profile": name, "source": source, "env": {"ACCOUNT": value}}));
        let run = with_env(&world, &variables, &format!("{flag} claude call x")).ok();
        assert_fields(&run, json!({"authProfile": name, "assistantText": value}));
    }
}

#[test]
fn an_account_without_its_overlay_blocks_launches_until_it_is_synced() {
    let world = World::new();
    let work = [("AI_PROFILE", "work")];
    with_env(&world, &work, "claude call x").fails(2, "profile_config_missing");
    with_env(&world, &work, "runs").ok();
    world.run("config init").ok();
    for list in ["created", "existing"] {
        assert_contains(&world.run("config sync-profiles").ok()["profileConfigs"][list], &["config.work.json"]);
    }
    assert_eq!(with_env(&world, &work, "claude call x").ok()["authProfile"], "work");
}

#[test]
fn init_writes_a_config_that_loads_cleanly_and_never_loses_an_old_one() {
    let world = World::new();
    world.write(USER_FILE, "not even JSON");
    world.run("config init").fails(2, "config_exists");
    let written = world.run("config init --force").ok();
    assert_eq!(world.read(written["backup"].as_str().unwrap()), "not even JSON");
    assert_fields(&world.json(&["profiles"]).ok(), json!({"warnings": [], "configSource": written["path"]}));
}
