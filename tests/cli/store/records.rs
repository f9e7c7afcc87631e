//! Records: private, hard to damage, and kept apart from the Python tool's.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use crate::support::{World, assert_contains, finish, of_runs, warnings, words};

#[test]
fn records_are_private_under_any_umask_and_invisible_to_git() {
    let world = World::new();
    world.sh(&format!("umask 0; '{}' claude work x", env!("CARGO_BIN_EXE_delegate")));
    let open = format!("find '{}' .delegate ! -perm 700 ! -perm 600", world.store().display());
    assert_eq!(world.sh(&format!("{open}; git status --porcelain -uall")), "");
    assert_contains(world.read(world.record(&world.runs()[0]).join("manifest.json")), &[r#""formatVersion":2"#]);
}

#[test]
fn the_prompt_is_recorded_in_one_file_and_a_variables_value_in_none() {
    let world = World::new();
    world.config(&json!({"profiles": {"default": "p", "definitions": {"p": {"env": {"ACCOUNT": "xyzzy"}}}}}));
    finish(world.delegate(&words("--json claude work xyzzy")).env("SOME_API_KEY", "xyzzy")).ok();
    assert_eq!(world.sh(&format!("grep -rl xyzzy '{}' | sed s,.*/,,", world.store().display())), "prompt.txt\n");
    assert_eq!(world.sh("grep -rl --exclude=prompt.txt xyzzy .delegate | wc -l").trim(), "0");
}

#[test]
fn a_mirror_that_is_not_a_real_folder_is_not_written_through() {
    let world = World::new();
    for plant in [
        "ln -s ../elsewhere .delegate",
        "mkfifo .delegate",
        "mkdir .delegate; ln -s ../../elsewhere .delegate/runs",
        "mkdir .delegate; ln -s ../../elsewhere .delegate/aliases",
    ] {
        world.sh(&format!("rm -rf .delegate; mkdir -p ../elsewhere; {plant}"));
        let run = world.run("claude work x").ok();
        assert_eq!(warnings(&run).contains(".delegate/ has no copy"), !plant.ends_with("aliases"), "{run}");
        assert_eq!(world.sh("find ../elsewhere ../tmp -mindepth 1"), "", "{plant}");
    }
}

#[test]
fn a_damaged_record_hides_no_other_and_leaks_no_file() {
    let world = World::new();
    world.write("private", "xyzzy");
    world.run("claude work x").ok();
    for damage in
        [r#"printf '{"form' >"$f""#, r#"rm "$f"; mkfifo "$f""#, r#"rm "$f"; mkdir "$f""#, r#"ln -sf ~/../private "$f""#]
    {
        for files in ["manifest.json", "state.json lock answer.txt completion-report.md stdout.log"] {
            let run = world.run("claude work x").ok();
            world.sh(&format!("cd '{}'; for f in {files}; do {damage}; done", world.record(&run).display()));
            let listing = world.json(&["runs"]).ok();
            assert_eq!(of_runs(&listing, "alias").last().unwrap(), "claude-1");
            assert_contains(&listing, &["damaged"]);
            for command in ["snapshot", "run-output", "wait", "cancel"] {
                let shown = world.json(&[command, run["alias"].as_str().unwrap()]).object().to_string();
                assert!(!shown.contains("xyzzy") && !shown.contains("succeeded"), "{damage}: {shown}");
            }
        }
    }
}

#[test]
fn a_record_of_a_newer_format_says_so() {
    let world = World::new();
    let run = world.run("claude work x").ok();
    fs::write(world.record(&run).join("manifest.json"), r#"{"formatVersion": 99}"#).unwrap();
    assert_contains(&world.run("snapshot claude-1").fails(2, "invalid_run_registry")["message"], &["newer"]);
}

#[test]
fn concurrent_first_launches_each_get_their_own_alias() {
    let world = World::new();
    let launchers: Vec<_> = (0..12).map(|_| world.start(&words("claude safe x"))).collect();
    let aliases: BTreeSet<String> =
        launchers.into_iter().map(|launcher| launcher.wait().ok()["alias"].as_str().unwrap().to_owned()).collect();
    assert_eq!(aliases, (1..=12).map(|number| format!("claude-{number}")).collect());
    assert_eq!(of_runs(&world.json(&["runs"]).ok(), "status"), ["succeeded"; 12]);
}

#[test]
fn the_python_tools_records_stay_whole_and_keep_their_aliases() {
    let world = World::new();
    let id = "del_20250102T030405Z_0a1b2c";
    let theirs = [
        (
            "index.json".to_owned(),
            json!({"aliases": {"claude-1": id}, "runs": {id: {"alias": "claude-1"}}}).to_string(),
        ),
        ("aliases/claude-1".to_owned(), id.to_owned()),
        (format!("runs/{id}/manifest.json"), json!({"runId": id, "alias": "claude-1"}).to_string()),
        (format!("runs/{id}/state.json"), json!({"status": "running"}).to_string()),
    ];
    for (path, content) in &theirs {
        world.write(&format!("repo/.delegate/{path}"), content);
    }
    assert_eq!(world.run("claude work x").ok()["alias"], "claude-2");
    assert_eq!(of_runs(&world.json(&["runs"]).ok(), "alias"), ["claude-2"]);
    assert_contains(&world.run("cancel claude-1").fails(2, "unknown_handle")["nextActions"], &["Python"]);
    for (path, content) in theirs {
        assert_eq!(world.read(format!(".delegate/{path}")), content);
    }
}
