//! Runs whose supervisor is killed.

use serde_json::json;

use super::stage::{Stage, await_death, includes, kill, mentions};
use crate::support::{column, words};

const BUSY: &str = "session s-1; echo new >new.txt; say partial; sleep 300 & ready; hold";

/// Gives the processes that the run had.
fn lose(stage: &Stage, line: &str) -> Vec<i32> {
    stage.agent("claude", BUSY);
    stage.run(&format!("claude {line} --detach task")).ok();
    let pids = stage.ready();
    stage.await_text("claude", "partial");
    kill(pids[0]);
    await_death(pids[0]);
    pids
}

#[test]
fn whichever_command_comes_next_reports_the_loss_and_ends_what_is_left() {
    for line in ["runs", "snapshot claude", "wait claude", "logs claude", "run-output claude"] {
        let stage = Stage::new();
        let pids = lose(&stage, "work");
        // Only the raw log is sure to be up to date.
        stage.sh("rm .delegate/runs/*/answer.txt");
        mentions(stage.run(line).stdout, &[r#""status":"stale""#]);
        pids.into_iter().for_each(await_death);
        let run = stage.run("snapshot claude").ok();
        includes(&run, json!({"failureKind": "lost", "assistantText": "partial", "resumable": true}));
        assert_eq!(stage.sh("ls -A ../tmp"), "");
    }
}

#[test]
fn every_waiter_learns_of_the_loss_though_only_one_closes_the_run() {
    let stage = Stage::new();
    stage.agent("claude", BUSY);
    stage.run("claude work --isolation worktree --detach task").ok();
    let pids = stage.ready();
    let waiters: Vec<_> = (0..6).map(|_| stage.start(&words("wait claude-1"))).collect();
    kill(pids[0]);
    for waited in waiters.into_iter().map(|waiter| waiter.wait()) {
        assert_eq!((waited.code, &waited.object()["runs"][0]["failureKind"]), (1, &json!("lost")), "{waited:?}");
    }
    assert_eq!(column(&stage.run("cancel claude-1").ok()["runs"], "status"), ["cancelled"]);
    assert_eq!(stage.run("runs --active").ok()["runs"], json!([]));
}

#[test]
fn a_lost_run_is_resumed_in_its_session_and_keeps_its_work() {
    let stage = Stage::new();
    lose(&stage, "work --isolation worktree");
    stage.agent("claude", "cat new.txt >copy.txt; answer done");
    let run = stage.run("resume claude-1").ok();
    assert_eq!(run["resumedBy"], "session");
    mentions(stage.stderr(&run), &["--resume s-1"]);
    stage.run("apply claude-2").ok();
    assert_eq!(stage.sh("cat new.txt copy.txt"), "new\nnew\n");
}

#[cfg(target_os = "linux")]
mod at_random {
    use std::fs;
    use std::time::Instant;

    use super::{Stage, column, kill, words};
    use crate::support::eventually;

    /// The processes that have this stage's HOME, which are all of our own making.
    fn processes(stage: &Stage) -> Vec<(i32, String)> {
        let mark = format!("HOME={}\0", stage.home.display());
        let read =
            |pid: i32, name| Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{name}")).ok()?).into_owned());
        let pids =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(|&pid| read(pid, "environ").is_some_and(|variables| variables.contains(&mark)))
            .filter_map(|pid| Some((pid, read(pid, "cmdline")?)))
            .collect()
    }

    #[test]
    fn a_kill_at_any_moment_leaves_a_readable_store_and_nothing_else() {
        let mut random = fastrand::Rng::with_seed(5);
        for line in ["claude safe task", "claude work task", "claude work --isolation worktree task", "resume claude-1"]
        {
            let stage = Stage::new();
            stage.agent("claude", "session s-1; say partial; sleep 0.02; answer done");
            stage.run("claude work task").ok();
            // The moments are shares of a whole run, so that they spread over it on any machine.
            let started = Instant::now();
            stage.run(line).ok();
            let whole = started.elapsed();
            for round in 0..12 {
                let mut launcher = stage.start(&words(&format!("{line} {}", ["", "--detach"][round % 2])));
                let supervisor = eventually("a supervisor", || {
                    let has_ended = launcher.child.try_wait().unwrap().is_some();
                    let found = processes(&stage).into_iter().find(|(_, line)| line.contains("__supervise"));
                    (found.is_some() || has_ended).then_some(found)
                });
                std::thread::sleep(whole.mul_f64(random.f64().powi(2)));
                supervisor.filter(|found| processes(&stage).contains(found)).into_iter().for_each(|(pid, _)| kill(pid));
                let launched = launcher.wait().object();
                assert!(launched["ok"] == true || launched["error"] == "run_lost", "{line}: {launched}");
                let waited = stage.run("wait claude").object();
                assert!(["succeeded", "stale"].contains(&&*column(&waited["runs"], "status")[0]), "{line}: {waited}");
                for reader in ["runs", "snapshot claude", "logs claude", "run-output claude --stdout"] {
                    let read = stage.run(reader);
                    let is_sound = !["damaged", "mismatch", "skipped"].iter().any(|word| read.stdout.contains(word));
                    assert!(read.code == 0 && is_sound, "{line}, round {round}: {read:?}");
                }
                eventually("no process to be left", || processes(&stage).is_empty().then_some(()));
            }
            stage.run(line).ok();
            let drafts = "for file in .delegate/runs/*/manifest.json; do find ${file%/*} -name '.*'; done";
            assert_eq!(
                stage.sh(&format!("find ../tmp ../home/.cache/delegate/runs -mindepth 1; {drafts}")),
                "",
                "{line}"
            );
        }
    }
}

#[test]
fn a_lost_calls_files_outlast_other_launches() {
    let stage = Stage::new();
    lose(&stage, "call");
    stage.agent("claude", "answer done");
    stage.run("claude call other").ok();
    mentions(&stage.run("snapshot claude-1").ok()["preservedArtifacts"], &["/artifacts/"]);
    assert_eq!(stage.sh("cat .delegate/artifacts/*/new.txt; ls -A ~/.cache/delegate/runs"), "new\n");
}

#[test]
fn clean_removes_a_record_that_never_got_its_manifest() {
    let stage = Stage::new();
    stage.run("claude work task").ok();
    stage.sh("rm .delegate/runs/*/manifest.json; sleep 1");
    stage.run("clean --older-than 0").ok();
    assert_eq!(stage.sh("ls .delegate/runs"), "");
}
