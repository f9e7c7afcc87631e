//! `format-1/` is a `.delegate/` as the first release wrote it. Every later release must read it, so never remake it.
//!
//! Its `.gitignore` is left out, and its paths start with `/example`.

use serde_json::json;

use crate::support::{World, assert_absent, assert_contains, assert_fields, column};

fn world_with_old_records() -> World {
    let world = World::with_agent();
    world.sh(&format!("cp -R '{}/tests/cli/store/format-1' .delegate", env!("CARGO_MANIFEST_DIR")));
    world
}

#[test]
fn old_records_are_listed_and_read_with_their_seals_intact() {
    let world = world_with_old_records();
    let listing = world.run("runs").ok();
    assert_eq!(column(&listing["runs"], "alias"), ["claude-3", "claude-2", "claude-1"]);
    assert_absent(&listing, &["warnings"]);
    for (alias, expected) in [
        ("claude-1", json!({"mode": "safe", "assistantText": "Reviewed."})),
        ("claude-2", json!({"isolationLifecycle": "persistent", "assistantText": "Added one."})),
        ("claude-3", json!({"resumedBy": "session", "parentRunId": listing["runs"][1]["runId"]})),
    ] {
        let run = world.json(&["snapshot", alias]).ok();
        assert_fields(&run, expected);
        assert_fields(&run, json!({"status": "succeeded", "sessionId": "s-1"}));
        assert_absent(&run, &["sealMismatch"]);
        for verb in ["logs", "run-output"] {
            assert_contains(world.text(&[verb, alias]).stdout, &[run["assistantText"].as_str().unwrap()]);
        }
    }
}

#[test]
fn old_work_is_applied_and_an_old_run_is_resumed() {
    let world = world_with_old_records();
    world.run("apply claude-3").ok();
    assert_eq!(world.sh("cat one.txt two.txt"), "1\n2\n");
    assert_fields(&world.run("resume claude-1 more").ok(), json!({"alias": "claude-4", "mode": "safe"}));
}
