//! `models` and `capabilities`, and what a launch makes of them.

use serde_json::json;

use crate::support::{World, assert_absent, assert_contains, assert_fields, column, versioned, words};

/// Its version and its listing are files, so that they can change while its executable does not.
fn with_codex() -> World {
    let world = World::with_agent();
    world.harness("codex", "case $1 in --version) cat ~/version;; debug) echo >>~/asked; cat ~/listing;; esac");
    world.write("home/version", "codex-cli 1.0.0");
    let models = json!([
        {"slug": "deep", "supported_reasoning_levels": [{"effort": "low"}, {"effort": "cosmic"}]},
        {"slug": "plain", "supported_reasoning_levels": []},
        {"slug": "vague"},
    ]);
    world.write("home/listing", json!({"models": models}).to_string());
    world
}

#[test]
fn a_listing_is_asked_for_only_on_request_and_kept_for_one_version() {
    let world = with_codex();
    assert_fields(&world.run("models codex").ok(), json!({"known": false, "models": []}));
    assert_fields(&world.run("models codex --live").ok(), json!({"live": true, "harnessVersion": "1.0.0"}));
    let cached = world.run("models codex").ok();
    assert_eq!(column(&cached["models"], "id"), ["deep", "plain", "vague"]);
    assert_eq!(column(&cached["models"], "source"), ["cache"; 3]);
    assert_eq!(world.run("models --summary").ok()["discovery"]["codex"], 3);
    assert_eq!(world.read("../home/asked").len(), 1);

    world.write("home/listing", "Please log in");
    let failed = world.run("models codex --live").ok();
    assert_fields(&failed, json!({"live": false, "models": cached["models"]}));
    assert_contains(&failed["warnings"], &["could not be listed"]);
    world.run("capabilities refresh").fails(2, "capability_refresh_failed");

    world.write("home/version", "codex-cli 1.1.0");
    assert_fields(&world.run("models codex").ok(), json!({"known": false, "models": []}));
    assert_fields(&world.run("capabilities").ok()["reasoning"]["harnesses"]["codex"], json!({"models": null}));
}

#[test]
fn unknown_and_none_stay_apart() {
    let world = with_codex();
    let refreshed = world.run("capabilities refresh").ok();
    let harnesses = &refreshed["reasoning"]["harnesses"];
    assert_eq!(harnesses["codex"]["models"], json!({"deep": ["low", "cosmic"], "plain": [], "vague": null}));
    assert_fields(&harnesses["kimi"], json!({"supported": []}));
    assert_fields(&harnesses["opencode"], json!({"supported": null}));
    assert_contains(&refreshed["warnings"], &["claude"]);
    assert_contains(world.text(&words("models codex")).stdout, &["plain  (none)", "vague  unknown"]);

    world.write("home/listing", r#"{"models": []}"#);
    assert_fields(&world.run("models codex --live").ok(), json!({"known": true, "models": []}));
    assert_contains(world.text(&words("models codex")).stdout, &["lists no models"]);
}

#[test]
fn aliases_show_the_efforts_that_a_launch_would_go_by() {
    let world = with_codex();
    world.config(&json!({
        "codex": {"defaultModel": "deep", "models": {"quick": "own"}},
        "reasoning": {"capabilities": {"codex": {"own": {"supported": ["tiny"]}}}},
    }));
    let aliases = &world.run("capabilities refresh").ok()["reasoning"]["aliases"];
    assert_eq!(aliases["codex"], json!({"codex": ["low", "cosmic"], "quick": ["tiny"]}));
    let models = world.run("models codex").ok();
    assert_fields(&models["models"][3], json!({"id": "own", "source": "config"}));
    assert_eq!(world.run("models").ok()["codex"]["defaultModel"], "deep");
}

#[test]
fn a_listing_widens_and_warns_but_never_blocks() {
    let world = with_codex();
    let plan = |options: &str| world.run(&format!("dry-run codex call x --reasoning-effort {options}"));
    plan("cosmic --model deep").fails(2, "unsupported_reasoning_effort");
    world.run("models codex --live").ok();
    for options in ["cosmic --model deep", "cosmic"] {
        let planned = plan(options).ok();
        assert_eq!(planned["reasoningCapabilitySource"], "discovery");
        assert_absent(&planned, &["warnings"]);
    }
    assert_contains(&plan("high --model deep").ok()["warnings"], &["did not list the effort high", "low, cosmic"]);
    assert_contains(&plan("high --model plain").ok()["warnings"], &["it listed none"]);
    for options in ["high --model vague", "high --model unlisted", "high"] {
        assert_absent(&plan(options).ok(), &["warnings"]);
    }
    for junk in ["", "{", "[]"] {
        world.sh(&format!("for file in $(find ~ -name 'codex-*.json'); do echo '{junk}' >$file; done"));
        plan("high --model deep").ok();
    }
}

#[test]
fn nothing_of_kimis_listing_but_the_names_is_shown_or_kept() {
    let (world, key) = (World::with_agent(), "made-up-xyzzy");
    let listing = json!({"providers": {"p": {"apiKey": key}}, "models": {"p/k3": {"apiKey": key}}});
    for body in [
        format!("echo '{listing}'"),
        format!("echo '{listing}' | tee /dev/stderr; exit 1"),
        format!("echo 'not JSON: {key}'"),
    ] {
        versioned(&world, "kimi", "2.1.0", &body);
        for line in ["models kimi --live", "--json models kimi --live", "--json capabilities refresh"] {
            let output = world.text(&words(&format!("--no-redact {line}")));
            assert!(!format!("{output:?}").contains(key), "{output:?}");
        }
    }
    assert_eq!(column(&world.run("models kimi").ok()["models"], "id"), ["p/k3"]);
    assert_eq!(world.sh(&format!("grep -rl {key} ~ . $TMPDIR || true")), "");
}
