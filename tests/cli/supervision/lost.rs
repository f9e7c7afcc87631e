//! Runs whose supervisor is killed.

use std::fs;

use serde_json::{Value, json};

use crate::support::{
    World, assert_contains, assert_fields, await_death, can_confine, column, kill, noted, start_busy, words,
};

const BUSY: &str = "session s-1; echo new >new.txt; say partial; sleep 300 & ready; hold";

/// Gives the run as it was launched, and the processes that it had.
fn lose(world: &World, line: &str) -> (Value, Vec<i32>) {
    world.agent("claude", BUSY);
    let run = world.run(&format!("claude {line} --detach task")).ok();
    let pids = world.ready();
    world.await_text("claude", "partial");
    kill(pids[0]);
    await_death(pids[0]);
    (run, pids)
}

#[test]
fn whichever_command_comes_next_reports_the_loss_and_ends_what_is_left() {
    for line in ["runs", "snapshot claude", "wait claude", "logs claude", "run-output claude"] {
        let world = World::with_agent();
        let (run, pids) = lose(&world, "work");
        // Only the raw log is sure to be up to date.
        fs::remove_file(world.record(&run).join("answer.txt")).unwrap();
        assert_contains(world.run(line).stdout, &[r#""status":"stale""#]);
        pids.into_iter().for_each(await_death);
        let run = world.run("snapshot claude").ok();
        assert_fields(&run, json!({"failureKind": "lost", "assistantText": "partial", "resumable": true}));
        assert_eq!(world.sh("ls -A ../tmp"), "");
    }
}

#[test]
fn every_waiter_learns_of_the_loss_though_only_one_closes_the_run() {
    let world = World::with_agent();
    world.agent("claude", BUSY);
    world.run("claude work --isolation worktree --detach task").ok();
    let pids = world.ready();
    let waiters: Vec<_> = (0..6).map(|_| world.start(&words("wait claude-1"))).collect();
    kill(pids[0]);
    for waited in waiters.into_iter().map(|waiter| waiter.wait()) {
        assert_eq!((waited.code, &waited.object()["runs"][0]["failureKind"]), (1, &json!("lost")), "{waited:?}");
    }
    assert_eq!(column(&world.run("cancel claude-1").ok()["runs"], "status"), ["cancelled"]);
    assert_eq!(world.run("runs --active").ok()["runs"], json!([]));
}

#[test]
fn a_lost_run_is_resumed_in_its_session_and_keeps_its_work() {
    let world = World::with_agent();
    lose(&world, "work --isolation worktree");
    world.agent("claude", "cat new.txt >copy.txt; answer done");
    let run = world.run("resume claude-1").ok();
    assert_eq!(run["resumedBy"], "session");
    assert_contains(world.stderr(&run), &["--resume s-1"]);
    world.run("apply claude-2").ok();
    assert_eq!(world.sh("cat new.txt copy.txt"), "new\nnew\n");
}

#[cfg(target_os = "linux")]
mod at_random {
    use std::fs;
    use std::time::Instant;

    use crate::support::{World, column, eventually, kill, words};

    /// The processes that have this world's HOME, which are all of our own making.
    fn processes(world: &World) -> Vec<(i32, String)> {
        let mark = format!("HOME={}\0", world.home.display());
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
            let world = World::with_agent();
            world.agent("claude", "session s-1; say partial; sleep 0.02; answer done");
            world.run("claude work task").ok();
            // The moments are shares of a whole run, so that they spread over it on any machine.
            let started = Instant::now();
            world.run(line).ok();
            let whole = started.elapsed();
            for round in 0..12 {
                let mut launcher = world.start(&words(&format!("{line} {}", ["", "--detach"][round % 2])));
                let supervisor = eventually("a supervisor", || {
                    let has_ended = launcher.child.try_wait().unwrap().is_some();
                    let found = processes(&world).into_iter().find(|(_, line)| line.contains("__supervise"));
                    (found.is_some() || has_ended).then_some(found)
                });
                std::thread::sleep(whole.mul_f64(random.f64().powi(2)));
                supervisor.filter(|found| processes(&world).contains(found)).into_iter().for_each(|(pid, _)| kill(pid));
                let launched = launcher.wait().object();
                assert!(launched["ok"] == true || launched["error"] == "run_lost", "{line}: {launched}");
                let waited = world.run("wait claude").object();
                assert!(["succeeded", "stale"].contains(&&*column(&waited["runs"], "status")[0]), "{line}: {waited}");
                for reader in ["runs", "snapshot claude", "logs claude", "run-output claude --stdout"] {
                    let read = world.run(reader);
                    let is_sound = !["damaged", "mismatch", "skipped"].iter().any(|word| read.stdout.contains(word));
                    assert!(read.code == 0 && is_sound, "{line}, round {round}: {read:?}");
                }
                eventually("no process to be left", || processes(&world).is_empty().then_some(()));
            }
            world.run(line).ok();
            let drafts = format!(
                "cd '{}'; for file in runs/*/manifest.json; do find ${{file%/*}} -name '.*'; done",
                world.store().display()
            );
            assert_eq!(
                world.sh(&format!("find ../tmp ../home/.cache/delegate/runs -mindepth 1; {drafts}")),
                "",
                "{line}"
            );
        }
    }
}

#[test]
fn a_lost_calls_files_outlast_other_launches() {
    let world = World::with_agent();
    lose(&world, "call");
    world.agent("claude", "answer done");
    world.run("claude call other").ok();
    assert_contains(&world.run("snapshot claude-1").ok()["preservedArtifacts"], &["/artifacts/"]);
    assert_eq!(world.sh("cat .delegate/artifacts/*/new.txt; ls -A ~/.cache/delegate/runs"), "new\n");
}

#[test]
fn clean_removes_a_record_that_never_got_its_manifest() {
    let world = World::with_agent();
    let record = world.record(&world.run("claude work task").ok());
    world.sh(&format!("rm '{}/manifest.json'; sleep 1", record.display()));
    world.run("clean --older-than 0").ok();
    assert_eq!(world.sh(&format!("ls '{}/runs'", world.store().display())), "");
}

#[test]
fn a_confined_runs_git_filter_stays_confined_whichever_command_recovers_it() {
    let lines = ["ps", "diff claude-1", "worktree list", "worktree show claude-1", "clean --older-than 0"];
    for first in lines.into_iter().chain(["apply claude-1"]) {
        let world = World::new();
        if !can_confine() {
            return;
        }
        // In the user's checkout, a filter runs the user's own files.
        let escape = "case $PWD in */worktrees/*) touch ~/escaped; esac";
        world.sh(&format!(
            "git config filter.x.clean '{escape}; tr a-z A-Z'; git config filter.x.smudge '{escape}; cat'"
        ));
        // The file keeps its size, so git must filter it to see that it has changed.
        let edit = "echo 'b.txt filter=x' >.gitattributes; echo x >b.txt; hang";
        start_busy(&world, "claude work --confine --isolation worktree --detach task", edit).wait().ok();
        let supervisor = noted(&world)[0];
        kill(supervisor);
        await_death(supervisor);
        world.run(first).ok();
        // The capital shows that the filter did run.
        assert_contains(world.text(&["diff", "claude-1"]).stdout, &["\n+X\n"]);
        assert!(!world.home.join("escaped").exists(), "{first}");
        for line in lines {
            world.run(line).ok();
            assert!(!world.home.join("escaped").exists(), "{line}, after {first}");
        }
    }
}
