//! `models` and `capabilities`, and what a launch makes of them.

use serde_json::{Value, json};

use super::versioned;
use crate::lifecycle::stage::{Stage, includes, mentions};
use crate::support::{column, words};

/// Its version and its listing are files, so that they can change while its executable does not.
fn with_codex() -> Stage {
    let stage = Stage::new();
    stage.harness("codex", "case $1 in --version) cat ~/version;; debug) echo >>~/asked; cat ~/listing;; esac");
    stage.write("home/version", "codex-cli 1.0.0");
    let models = json!([
        {"slug": "deep", "supported_reasoning_levels": [{"effort": "low"}, {"effort": "cosmic"}]},
        {"slug": "plain", "supported_reasoning_levels": []},
        {"slug": "vague"},
    ]);
    stage.write("home/listing", json!({"models": models}).to_string());
    stage
}

#[test]
fn a_listing_is_asked_for_only_on_request_and_kept_for_one_version() {
    let stage = with_codex();
    includes(&stage.run("models codex").ok(), json!({"known": false, "models": []}));
    includes(&stage.run("models codex --live").ok(), json!({"live": true, "harnessVersion": "1.0.0"}));
    let cached = stage.run("models codex").ok();
    assert_eq!(column(&cached["models"], "id"), ["deep", "plain", "vague"]);
    assert_eq!(column(&cached["models"], "source"), ["cache"; 3]);
    assert_eq!(stage.run("models --summary").ok()["discovery"]["codex"], 3);
    assert_eq!(stage.read("../home/asked").len(), 1);

    stage.write("home/listing", "Please log in");
    let failed = stage.run("models codex --live").ok();
    includes(&failed, json!({"live": false, "models": cached["models"]}));
    mentions(&failed["warnings"], &["could not be listed"]);
    stage.run("capabilities refresh").fails(2, "capability_refresh_failed");

    stage.write("home/version", "codex-cli 1.1.0");
    includes(&stage.run("models codex").ok(), json!({"known": false, "models": []}));
    assert_eq!(stage.run("capabilities").ok()["reasoning"]["harnesses"]["codex"]["models"], Value::Null);
}

#[test]
fn unknown_and_none_stay_apart() {
    let stage = with_codex();
    let refreshed = stage.run("capabilities refresh").ok();
    let harnesses = &refreshed["reasoning"]["harnesses"];
    assert_eq!(harnesses["codex"]["models"], json!({"deep": ["low", "cosmic"], "plain": [], "vague": null}));
    assert_eq!([&harnesses["kimi"]["supported"], &harnesses["opencode"]["supported"]], [&json!([]), &Value::Null]);
    mentions(&refreshed["warnings"], &["claude"]);
    mentions(stage.text(&words("models codex")).stdout, &["plain  (none)", "vague  unknown"]);

    stage.write("home/listing", r#"{"models": []}"#);
    includes(&stage.run("models codex --live").ok(), json!({"known": true, "models": []}));
    mentions(stage.text(&words("models codex")).stdout, &["lists no models"]);
}

#[test]
fn aliases_show_the_efforts_that_a_launch_would_go_by() {
    let stage = with_codex();
    stage.config(&json!({
        "codex": {"defaultModel": "deep", "models": {"quick": "own"}},
        "reasoning": {"capabilities": {"codex": {"own": {"supported": ["tiny"]}}}},
    }));
    let aliases = &stage.run("capabilities refresh").ok()["reasoning"]["aliases"];
    assert_eq!(aliases["codex"], json!({"codex": ["low", "cosmic"], "quick": ["tiny"]}));
    let models = stage.run("models codex").ok();
    includes(&models["models"][3], json!({"id": "own", "source": "config"}));
    assert_eq!(stage.run("models").ok()["codex"]["defaultModel"], "deep");
}

#[test]
fn a_listing_widens_and_warns_but_never_blocks() {
    let stage = with_codex();
    let plan = |options: &str| stage.run(&format!("dry-run codex call x --reasoning-effort {options}"));
    plan("cosmic --model deep").fails(2, "unsupported_reasoning_effort");
    stage.run("models codex --live").ok();
    for options in ["cosmic --model deep", "cosmic"] {
        includes(&plan(options).ok(), json!({"reasoningCapabilitySource": "discovery", "warnings": null}));
    }
    mentions(&plan("high --model deep").ok()["warnings"], &["did not list the effort high", "low, cosmic"]);
    mentions(&plan("high --model plain").ok()["warnings"], &["it listed none"]);
    for options in ["high --model vague", "high --model unlisted", "high"] {
        includes(&plan(options).ok(), json!({"warnings": null}));
    }
    for junk in ["", "{", "[]"] {
        stage.sh(&format!("for file in $(find ~ -name 'codex-*.json'); do echo '{junk}' >$file; done"));
        plan("high --model deep").ok();
    }
}

#[test]
fn nothing_of_kimis_listing_but_the_names_is_shown_or_kept() {
    let (stage, key) = (Stage::new(), "made-up-xyzzy");
    let listing = json!({"providers": {"p": {"apiKey": key}}, "models": {"p/k3": {"apiKey": key}}});
    for body in [
        format!("echo '{listing}'"),
        format!("echo '{listing}' | tee /dev/stderr; exit 1"),
        format!("echo 'not JSON: {key}'"),
    ] {
        versioned(&stage, "kimi", "2.1.0", &body);
        for line in ["models kimi --live", "--json models kimi --live", "--json capabilities refresh"] {
            let output = stage.text(&words(&format!("--no-redact {line}")));
            assert!(!format!("{output:?}").contains(key), "{output:?}");
        }
    }
    assert_eq!(column(&stage.run("models kimi").ok()["models"], "id"), ["p/k3"]);
    assert_eq!(stage.sh(&format!("grep -rl {key} ~ . $TMPDIR || true")), "");
}
