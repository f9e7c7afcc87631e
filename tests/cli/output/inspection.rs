//! `runs`, `ps`, `snapshot`, `run-output` and `wait`.

use serde_json::json;

use crate::support::{World, assert_contains, assert_fields, finish, of_runs, optional, start_busy, words};

/// claude-1 with the model alias `big` in the group `g`, devin-1 failed in `g`, and claude-2.
fn with_history() -> World {
    let world = World::new();
    world.config(&json!({"claude": {"models": {"big": "model-big"}}}));
    world.harness("devin", "exit 9");
    world.run("--group g claude work x --model big").ok();
    world.run("--group g devin work x").fails(9, "child_failed");
    world.run("claude work x").ok();
    world
}

#[test]
fn runs_are_listed_newest_first_and_filtered() {
    let world = with_history();
    for (line, aliases) in [
        ("runs", "claude-2 devin-1 claude-1"),
        ("runs --harness claude", "claude-2 claude-1"),
        ("runs --group g --limit 1", "devin-1"),
        ("--cwd src runs --recent --limit=2", "claude-2 devin-1"),
        ("runs --active", ""),
        ("ps", ""),
    ] {
        assert_eq!(of_runs(&world.run(line).ok(), "alias"), words(aliases), "{line}");
    }
    assert_fields(&world.run("runs --limit 2").ok(), json!({"limit": 2, "truncated": true}));
    let table = world.text(&["runs"]).stdout;
    assert_eq!(words(table.lines().nth(2).unwrap())[..2], ["devin-1", "failed"]);
}

#[test]
fn each_kind_of_handle_finds_its_run() {
    let world = with_history();
    let first = world.run("snapshot claude-1").ok();
    for (handle, alias, kind) in [
        (first["runId"].as_str().unwrap(), "claude-1", None),
        ("claude", "claude-2", Some("latest")),
        ("--latest devin", "devin-1", Some("latest")),
        ("claude:big", "claude-1", Some("latest_model")),
    ] {
        let snapshot = world.run(&format!("snapshot {handle}")).ok();
        assert_eq!(
            (&snapshot["alias"], optional(&snapshot, "resolutionKind").and_then(|kind| kind.as_str())),
            (&json!(alias), kind)
        );
    }
    let suggested = first["snapshotCommand"].as_str().unwrap();
    let elsewhere = finish(world.delegate(&words(suggested)[1..]).current_dir(&world.home));
    assert!(elsewhere.stdout.starts_with("claude-1 succeeded"), "{elsewhere:?}");
}

#[test]
fn wait_fails_if_any_of_its_runs_failed() {
    let world = with_history();
    let waited = world.run("wait claude-1 claude claude-2 --completion-report").ok();
    assert_eq!(of_runs(&waited, "completionReportContent"), ["done", "done"]);
    let group = world.run("wait --group g");
    assert_eq!(group.code, 1);
    assert_eq!(of_runs(&group.object(), "status"), ["succeeded", "failed"]);
}

#[test]
fn a_live_run_can_be_seen_and_waited_for() {
    let world = World::new();
    let launcher = start_busy(&world, "claude work x", "use_tool 'make test'; say 'So far'; hold; answer done");
    let snapshot = world.await_text("claude", "So far");
    assert_fields(&snapshot["recentEvents"][0], json!({"tool": "Bash", "target": "make test"}));
    assert_eq!(of_runs(&world.json(&["ps"]).ok(), "status"), ["running"]);
    assert_eq!(world.text(&words("run-output claude")).stdout, "So far\n");

    let impatient = world.run("wait claude --timeout 1");
    assert_eq!((impatient.code, &impatient.object()["timedOut"]), (124, &json!(true)));
    let patient = world.start(&words("wait claude"));
    world.release();
    assert_eq!(of_runs(&patient.wait().ok(), "assistantText"), ["done"]);
    launcher.wait().ok();
}

#[test]
fn logs_are_given_within_the_bounds_asked_for() {
    let world = World::new();
    world.claude("seq 100 >&2; echo né >&2; answer done");
    world.run("claude work x").ok();
    let sections = |flags: &str| world.run(&format!("run-output claude {flags}")).ok()["sections"].take();
    let from = |first| (first..=100).map(|number| format!("{number}\n")).collect::<String>() + "né\n";
    for (flags, content, truncated) in [
        ("--stderr", from(22), true),
        ("--stderr --tail 2", from(100), true),
        ("--stderr --max-chars 2", "é\n".to_owned(), true),
        ("--stderr --raw", from(1), false),
    ] {
        assert_fields(&sections(flags)["stderr"], json!({"content": content, "truncated": truncated}));
    }
    assert_eq!(sections("")["completionReport"]["content"], "done");
    assert_contains(&sections("--tail 1")["stdout"]["content"], &[r#"{"type":"result""#]);
}

#[test]
fn every_command_hides_credentials_unless_told_not_to() {
    let world = World::new();
    world.claude(r#"s="password=h7K2x9Qv $SERVICE_TOKEN"; use_tool "$s"; echo "Error: $s" >&2; say "$s"; exit 1"#);
    for line in
        ["claude work x", "runs", "snapshot claude", "run-output claude", "run-output claude --raw", "wait claude"]
    {
        for flags in ["", "--json", "--json --no-redact"] {
            let mut command = world.delegate(&words(&format!("{flags} {line}")));
            let output = finish(command.env("SERVICE_TOKEN", "shapeless-but-known"));
            let shown = output.stdout + &output.stderr;
            for secret in ["h7K2x9Qv", "shapeless"] {
                assert_eq!(shown.contains(secret), flags.contains("--no-redact"), "{flags} {line}: {shown}");
            }
        }
    }
    let run = finish(world.delegate(&words("--json claude call x")).env("SERVICE_TOKEN", "shapeless-but-known"));
    assert_fields(&run.object(), json!({"text": "password=*** ***", "redactedCount": 2}));
}
