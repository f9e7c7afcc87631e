//! `format-1/` is a `.delegate/` as the first release wrote it. Every later release must read it, so never remake it.
//!
//! Its `.gitignore` is left out, and its paths start with `/example`.

use serde_json::json;

use super::stage::{Stage, includes, mentions};
use crate::support::column;

fn stage_with_old_records() -> Stage {
    let stage = Stage::new();
    stage.sh(&format!("cp -R '{}/tests/cli/lifecycle/format-1' .delegate", env!("CARGO_MANIFEST_DIR")));
    stage
}

#[test]
fn old_records_are_listed_and_read_with_their_seals_intact() {
    let stage = stage_with_old_records();
    let listing = stage.run("runs").ok();
    assert_eq!(column(&listing["runs"], "alias"), ["claude-3", "claude-2", "claude-1"]);
    assert_eq!(listing.get("warnings"), None);
    for (alias, expected) in [
        ("claude-1", json!({"mode": "safe", "assistantText": "Reviewed."})),
        ("claude-2", json!({"isolationLifecycle": "persistent", "assistantText": "Added one."})),
        ("claude-3", json!({"resumedBy": "session", "parentRunId": listing["runs"][1]["runId"]})),
    ] {
        let run = stage.json(&["snapshot", alias]).ok();
        includes(&run, expected);
        includes(&run, json!({"status": "succeeded", "sealMismatch": null, "sessionId": "s-1"}));
        for verb in ["logs", "run-output"] {
            mentions(stage.text(&[verb, alias]).stdout, &[run["assistantText"].as_str().unwrap()]);
        }
    }
}

#[test]
fn old_work_is_applied_and_an_old_run_is_resumed() {
    let stage = stage_with_old_records();
    stage.run("apply claude-3").ok();
    assert_eq!(stage.sh("cat one.txt two.txt"), "1\n2\n");
    includes(&stage.run("resume claude-1 more").ok(), json!({"alias": "claude-4", "mode": "safe"}));
}
