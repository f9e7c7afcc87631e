//! Whatever ends a driver, a resume repeats no call and loses none.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::most_at_once;
use crate::support::{World, assert_contains, assert_fields, await_death, column, eventually, kill, signal};

impl World {
    /// Read from its file, which is quick enough to aim a kill by.
    fn file(&self, id: &str, name: &str) -> String {
        self.read(self.workflow_folder(id).join(name))
    }

    /// `None` if it has ended.
    fn driver(&self, id: &str) -> Option<i32> {
        eventually("the driver", || {
            let status: Value = serde_json::from_str(&self.file(id, "status.json")).unwrap();
            if status["status"] == "running" { status["pid"].as_i64().map(|pid| Some(pid as i32)) } else { Some(None) }
        })
    }

    fn crash(&self, id: &str) {
        kill(self.driver(id).unwrap());
        assert_eq!(self.await_workflow(id)["status"], "stalled");
    }

    fn resume(&self, id: &str) {
        self.workflow(&format!("run --resume {id}")).ok();
    }
}

const TWO_CALLS: &str = r#"return [sh("mark calls 1; answer a"), sh("mark calls 2; await go; answer b")]"#;

#[test]
fn kill_cancels_live_runs_and_a_resume_makes_only_those_again() {
    let world = world_with_python!();
    let id = world.start_workflow(TWO_CALLS, "");
    world.await_marks("calls", 2);
    world.workflow(&format!("run --resume {id}")).fails(2, "workflow_locked");
    assert_eq!(world.workflow(&format!("kill {id}")).ok()["cancelled"], json!(["claude-2"]));
    assert_eq!(world.workflow("wait").code, 1);
    assert_eq!(world.journal("workflow_killed").as_array().unwrap().len(), 1);

    // It goes on with the script as it was.
    world.write_script("main", "return 'edited'");
    world.release();
    world.resume(&id);
    assert_eq!(world.workflow_result(&id), json!(["a", "b"]));
    assert_eq!(world.marks("calls"), ["1", "2", "2"]);
}

#[test]
fn kill_ends_what_the_script_itself_started() {
    let world = world_with_python!();
    let id = world.start_workflow(r#"os.system("echo $$ >~/.claude/pid; while [ -d ~ ]; do sleep 0.05; done")"#, "");
    world.await_marks("pid", 1);
    world.workflow(&format!("kill {id}")).ok();
    await_death(world.marks("pid")[0].parse().unwrap());
}

#[test]
fn a_live_run_is_adopted_even_if_its_harness_has_since_gone() {
    let world = world_with_python!();
    let id = world.start_workflow(TWO_CALLS, "");
    world.await_marks("calls", 2);
    world.crash(&id);
    world.config(&json!({"claude": {"binary": "gone"}}));
    // As a kill in the middle of a write would leave it.
    world.sh(&format!(r#"printf '{{"seq":9' >>'{}/journal.jsonl'"#, world.workflow_folder(&id).display()));
    world.resume(&id);
    world.release();
    assert_eq!(world.workflow_result(&id), json!(["a", "b"]));
    assert_eq!(world.marks("calls"), ["1", "2"]);
    assert_eq!(column(&world.journal("agent_child"), "alias"), ["claude-1", "claude-2"]);
}

#[test]
fn an_adopted_run_counts_against_its_engines_cap() {
    let world = world_with_python!();
    world.config(&json!({"workflows": {"engineCaps": {"claude": 1}}}));
    let id = world.start_workflow(
        r#"run = lambda: sh("mark log in; await go; mark log out; answer ok")
if os.path.exists(os.path.expanduser("~/.claude/log")):
    return parallel([run, lambda: wait("go") or run()])
return parallel([lambda: wait("never"), run])"#,
        "",
    );
    eventually("the run", || world.journal("agent_child").get(0).cloned());
    world.await_marks("log", 1);
    world.crash(&id);
    world.resume(&id);
    eventually("the other call", || world.journal("agent_started").get(1).cloned());
    assert_eq!(column(&world.runs(), "alias"), ["claude-1"]);
    world.release();
    assert_eq!(world.workflow_result(&id), json!(["ok", "ok"]));
    assert_eq!(most_at_once(&world.marks("log")), 1);
}

#[test]
fn a_replay_meets_a_set_in_the_same_order() {
    let world = world_with_python!();
    let id = world.start_workflow("return sh('mark calls; answer ' + ''.join(set('abcdefghijklmnop')))", "");
    let first = world.workflow_result(&id);
    world.resume(&id);
    assert_eq!((world.workflow_result(&id), world.marks("calls").len()), (first, 1));
}

#[test]
fn a_workflow_outlives_an_agent_that_cleans_its_folder_away() {
    let world = world_with_python!();
    let id = world.start_workflow(
        r#"return [agent("x"), sh("await go; git clean -qfdx; answer b", mode="work"), agent("y")]"#,
        "",
    );
    eventually("the second run", || world.journal("agent_child").get(1).cloned());
    world.release();
    eventually("its third call", || world.workflow("status").object()["calls"]["started"].as_u64().filter(|n| *n == 3));
    assert_eq!(world.workflow_result(&id), json!(["plain", "b", "plain"]));
    assert_eq!(world.await_workflow(&id)["calls"]["succeeded"], 3);
}

#[test]
fn kills_at_random_moments_repeat_no_call_and_lose_none() {
    const ITEMS: usize = 12;
    let world = world_with_python!();
    let seed = std::env::var("DELEGATE_TEST_SEED").map_or(6, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    world.config(&json!({"workflows": {"itemThreads": 3}}));
    // Each answer names the process that gave it, so one that reached the wrong place would show.
    let script = format!(
        r#"def step(previous, item, index): return sh(f"mark calls {{previous}}-$$; answer {{previous}}-$$")
results = pipeline(range({ITEMS}), step, step)
wait("enough")
return results"#
    );
    let id = world.start_workflow(&script, "");
    let finished = || world.file(&id, "journal.jsonl").matches("agent_finished").count();
    let lines = || world.file(&id, "journal.jsonl").lines().count();
    for _ in 0..12 {
        // The journal paces the kills, so that they fall among the calls on a machine of any speed.
        let (driver, target) = (world.driver(&id).unwrap(), lines() + random.usize(..8));
        eventually("progress", || (lines() >= target || finished() == 2 * ITEMS).then_some(()));
        std::thread::sleep(Duration::from_micros(random.u64(..10_000)));
        kill(driver);
        world.await_workflow(&id);
        world.resume(&id);
    }
    world.mark("enough");
    let (result, calls) = (world.workflow_result(&id), world.marks("calls"));
    assert_eq!(calls.len(), 2 * ITEMS, "seed {seed}: {calls:?}");
    for item in 0..ITEMS {
        let own: Vec<&String> = calls.iter().filter(|call| call.starts_with(&format!("{item}-"))).collect();
        assert!(own.len() == 2 && own[1].starts_with(own[0]) && result[item] == **own[1], "seed {seed}: {own:?}");
    }
    assert_eq!(column(&world.runs(), "status"), ["succeeded"; 2 * ITEMS], "seed {seed}");
    assert_fields(&world.await_workflow(&id)["calls"], json!({"started": 2 * ITEMS, "succeeded": 2 * ITEMS}));
    let numbers = column(&world.workflow("events").ok()["events"], "seq");
    assert_eq!(numbers, (1..=numbers.len()).map(|seq| seq.to_string()).collect::<Vec<_>>(), "seed {seed}");
}

#[test]
fn a_drivers_crash_leaves_its_cause_and_a_later_kill_does_not_inherit_it() {
    for (fatal, name) in [(Signal::SEGV, "SIGSEGV"), (Signal::ABORT, "SIGABRT")] {
        let world = world_with_python!();
        let id = world.start_workflow(r#"wait("go"); return 1"#, "");
        signal(world.driver(&id).unwrap(), fatal);
        assert_eq!(world.await_workflow(&id)["status"], "stalled");
        let status = world.workflow(&format!("status {id}")).object();
        assert_eq!(status["status"], "stalled");
        assert_contains(&status["error"], &[name]);
        assert_contains(world.text(&["workflow", "status", &id]).stdout, &[name]);

        world.resume(&id);
        world.crash(&id);
        let status = world.workflow(&format!("status {id}"));
        assert!(!status.stdout.contains(name), "{status:?}");
    }
}
