//! `clean`, and the ageing of raw logs.

use std::path::Path;

use serde_json::json;

use crate::support::{World, assert_absent, assert_contains, assert_fields, column, text};

const EDITS: &str = "session s-1; echo x >>new.txt; answer done";

#[test]
fn what_is_old_goes_and_a_dry_run_foretells_it() {
    let world = World::with_agent();
    world.agent("claude", EDITS);
    world.run("claude safe task").ok();
    world.run("resume claude").ok();
    let call = world.run("claude call task").ok();
    let worktree = world.run("claude work --isolation worktree task").ok();
    world.run("apply claude").ok();
    for line in ["clean", "clean --older-than 4294967295"] {
        assert_fields(&world.run(line).ok(), json!({"removed": [], "freedBytes": 0}));
    }
    let foretold = world.run("clean --older-than 0 --dry-run").ok();
    let paths = column(&foretold["removed"], "path");
    assert!(paths.iter().all(|path| Path::new(path).exists()));
    assert!(paths.contains(&text(&call["artifactsPath"])) && paths.contains(&text(&worktree["executionCwd"])));

    let cleaned = world.run("clean --older-than 0").ok();
    assert_eq!(column(&cleaned["removed"], "path"), paths);
    assert!(cleaned["freedBytes"].as_u64() > Some(0) && !paths.iter().any(|path| Path::new(path).exists()));
    assert!(world.aliases().is_empty());
    assert_eq!(world.sh("git branch --list 'delegate/*'; cat new.txt"), "x\n");
    assert_eq!(world.run("claude safe task").ok()["alias"], "claude-4", "no alias changes its meaning");
}

#[test]
fn work_that_has_not_come_back_stays() {
    for (agent, afterwards) in [
        (EDITS, ":"),
        ("echo x >new.txt; git add -A; git commit -qm x; answer done", ":"),
        (EDITS, "rm -r $tree"),
        (EDITS, "delegate apply claude; delegate resume claude"),
        (EDITS, "delegate apply claude; echo mine >$tree/mine.txt"),
    ] {
        let world = World::with_agent();
        world.agent("claude", agent);
        let tree = text(&world.run("claude work --isolation worktree task").ok()["executionCwd"]);
        world
            .sh(&format!("tree='{tree}'; delegate() {{ '{}' \"$@\"; }}; {afterwards}", env!("CARGO_BIN_EXE_delegate")));
        let cleaned = world.run("clean --older-than 0").ok();
        assert_eq!(
            (&cleaned["removed"], column(&cleaned["kept"], "alias")),
            (&json!([]), vec!["claude-1".into()]),
            "{afterwards}"
        );
        assert_contains(world.text(&["diff", "claude-1"]).stdout, &["new.txt"]);
    }
}

#[test]
fn a_live_run_stays_with_its_whole_chain() {
    let world = World::with_agent();
    world.run("claude work --isolation worktree task").ok();
    world.agent("claude", "hold; cat a.txt >/dev/null && answer done");
    for line in ["resume claude", "claude safe task"] {
        world.run(&format!("{line} --detach --group g")).ok();
    }
    let cleaned = world.run("clean --older-than 0").ok();
    assert_eq!((&cleaned["removed"], column(&cleaned["kept"], "reason")), (&json!([]), vec!["running".into(); 2]));
    world.release();
    world.run("wait --group g").ok();
}

#[test]
fn a_group_is_cleaned_alone() {
    let world = World::with_agent();
    world.agent("claude", EDITS);
    let [_, kept] = ["a", "b"].map(|group| world.run(&format!("--group {group} claude call task")).ok());
    assert_eq!(column(&world.run("clean --older-than 0 --group a").ok()["removed"], "kind"), ["record", "artifacts"]);
    assert!(world.aliases() == ["claude-2"] && Path::new(&text(&kept["artifactsPath"])).exists());
}

#[test]
fn what_the_python_tool_wrote_is_left_whole() {
    let world = World::with_agent();
    world.config(&json!({"tracking": {"retention": {"rawLogDays": 0}}}));
    let id = "del_20200101T000000Z_abcdef";
    let files = [
        format!("runs/{id}/manifest.json"),
        format!("runs/{id}/state.json"),
        format!("runs/{id}/stdout.log"),
        format!("artifacts/{id}/file"),
        format!("archive/{id}.tar.gz"),
        "aliases/claude-1".to_owned(),
        "index.json".to_owned(),
    ];
    let paths = files.map(|file| world.write(&format!("repo/.delegate/{file}"), "{}"));
    assert_eq!(world.run("claude work task").ok()["alias"], "claude-2");
    assert_eq!(column(&world.run("clean --older-than 0").ok()["removed"], "kind"), ["record"]);
    paths.iter().for_each(|path| assert_eq!(world.read(path), "{}"));
}

#[test]
fn raw_logs_age_out_as_configured_and_the_rest_of_the_record_stays_sound() {
    for (retention, expires) in
        [(json!({}), false), (json!({"enabled": false, "rawLogDays": 0}), false), (json!({"rawLogDays": 0}), true)]
    {
        for trigger in ["clean", "claude work task"] {
            let world = World::with_agent();
            let run = world.run("claude work task").ok();
            world.config(&json!({"tracking": {"retention": retention}}));
            world.run(trigger).ok();
            assert_eq!(world.record(&run).join("stdout.log").exists(), !expires, "{retention} {trigger}");
            let snapshot = world.run("snapshot claude-1").ok();
            assert_eq!(snapshot["assistantText"], "done");
            assert_absent(&snapshot, &["sealMismatch"]);
            for line in ["logs claude-1", "run-output claude-1 --stdout"] {
                assert_eq!(world.run(line).stdout.contains("tracking.retention"), expires, "{line}");
            }
        }
    }
}
