//! Launching, supervising and recording runs.

mod calls;
mod config;
mod dry_run;
mod environment;
mod input_json;
mod inspection;
mod outcomes;
mod prompts;
mod records;
mod replay;
mod supervision;
pub mod terminal;
mod usage;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::support::{Output, Process, World, eventually, words};

pub fn finish(command: &mut Command) -> Output {
    Process::start(command).wait()
}

#[track_caller]
pub fn assert_has(value: &Value, part: &str) {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    assert!(text.contains(part), "{part:?} is not in {text}");
}

/// `value` has every key of `expected`, with the same value.
#[track_caller]
pub fn assert_keys(value: &Value, expected: Value) {
    for (key, wanted) in expected.as_object().unwrap() {
        assert_eq!(value.get(key), Some(wanted), "{key} in {value}");
    }
}

fn record_of(world: &World, run: &Value) -> PathBuf {
    world.repo.join(".delegate/runs").join(run["runId"].as_str().unwrap())
}

/// Starts `--json LINE` on a claude that runs `body`, and returns once `body` has called `ready` or `hang`.
/// With `note PID`, it names a process for [`noted`]. `hold` waits for [`World::release`].
fn start_busy(world: &World, line: &str, body: &str) -> Process {
    // The one folder outside its workspace that a confined claude can write to.
    let ready = world.write("home/.claude/pids", "").with_file_name("ready");
    let _ = fs::remove_file(&ready);
    world.claude(&format!(
        r#"note() {{ echo "$1" >>~/.claude/pids; }}
        ready() {{ : >~/.claude/ready; }}
        hang() {{ ready; exec sleep 300; }}
        hold() {{ ready; until [ -e ~/.claude/go ]; do sleep 0.05; done; }}
        note $PPID; note $$
        {body}"#
    ));
    let launcher = world.start(&words(line));
    eventually("the harness to be ready", || ready.exists().then_some(()));
    launcher
}

/// The supervisor, the harness, and then whatever the harness noted.
fn noted(world: &World) -> Vec<i32> {
    world.read("../home/.claude/pids").lines().map(|pid| pid.parse().unwrap()).collect()
}
