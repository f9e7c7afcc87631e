//! Whatever ends a driver, a resume repeats no call and loses none.

use std::time::Duration;

use serde_json::{Value, json};

use super::Desk;
use super::structure::most_at_once;
use crate::lifecycle::stage::{await_death, includes, kill};
use crate::support::{column, eventually};

impl Desk {
    /// Read from its file, which is quick enough to aim a kill by.
    fn file(&self, id: &str, name: &str) -> String {
        self.read(format!(".delegate/workflows/{id}/{name}"))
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
        assert_eq!(self.settled(id)["status"], "stalled");
    }

    fn resume(&self, id: &str) {
        self.flow(&format!("run --resume {id}")).ok();
    }
}

const TWO_CALLS: &str = r#"return [sh("mark calls 1; answer a"), sh("mark calls 2; await go; answer b")]"#;

#[test]
fn kill_cancels_live_runs_and_a_resume_makes_only_those_again() {
    let desk = desk!();
    let id = desk.begin(TWO_CALLS, "");
    desk.await_marks("calls", 2);
    desk.flow(&format!("run --resume {id}")).fails(2, "workflow_locked");
    assert_eq!(desk.flow(&format!("kill {id}")).ok()["cancelled"], json!(["claude-2"]));
    assert_eq!(desk.flow("wait").code, 1);
    assert_eq!(desk.events("workflow_killed").as_array().unwrap().len(), 1);

    // It goes on with the script as it was.
    desk.script("main", "return 'edited'");
    desk.mark("go");
    desk.resume(&id);
    assert_eq!(desk.result(&id), json!(["a", "b"]));
    assert_eq!(desk.marks("calls"), ["1", "2", "2"]);
}

#[test]
fn kill_ends_what_the_script_itself_started() {
    let desk = desk!();
    let id = desk.begin(r#"os.system("echo $$ >~/.claude/pid; while [ -d ~ ]; do sleep 0.05; done")"#, "");
    desk.await_marks("pid", 1);
    desk.flow(&format!("kill {id}")).ok();
    await_death(desk.marks("pid")[0].parse().unwrap());
}

#[test]
fn a_live_run_is_adopted_even_if_its_harness_has_since_gone() {
    let desk = desk!();
    let id = desk.begin(TWO_CALLS, "");
    desk.await_marks("calls", 2);
    desk.crash(&id);
    desk.config(&json!({"claude": {"binary": "gone"}}));
    // As a kill in the middle of a write would leave it.
    desk.sh(&format!(r#"printf '{{"seq":9' >>.delegate/workflows/{id}/journal.jsonl"#));
    desk.resume(&id);
    desk.mark("go");
    assert_eq!(desk.result(&id), json!(["a", "b"]));
    assert_eq!(desk.marks("calls"), ["1", "2"]);
    assert_eq!(column(&desk.events("agent_child"), "alias"), ["claude-1", "claude-2"]);
}

#[test]
fn an_adopted_run_counts_against_its_engines_cap() {
    let desk = desk!();
    desk.config(&json!({"workflows": {"engineCaps": {"claude": 1}}}));
    let id = desk.begin(
        r#"run = lambda: sh("mark log in; await go; mark log out; answer ok")
if os.path.exists(os.path.expanduser("~/.claude/log")):
    return parallel([run, lambda: wait("go") or run()])
return parallel([lambda: wait("never"), run])"#,
        "",
    );
    eventually("the run", || desk.events("agent_child").get(0).cloned());
    desk.await_marks("log", 1);
    desk.crash(&id);
    desk.resume(&id);
    eventually("the other call", || desk.events("agent_started").get(1).cloned());
    assert_eq!(column(&desk.runs(), "alias"), ["claude-1"]);
    desk.mark("go");
    assert_eq!(desk.result(&id), json!(["ok", "ok"]));
    assert_eq!(most_at_once(&desk.marks("log")), 1);
}

#[test]
fn a_replay_meets_a_set_in_the_same_order() {
    let desk = desk!();
    let id = desk.begin("return sh('mark calls; answer ' + ''.join(set('abcdefghijklmnop')))", "");
    let first = desk.result(&id);
    desk.resume(&id);
    assert_eq!((desk.result(&id), desk.marks("calls").len()), (first, 1));
}

#[test]
fn a_workflow_outlives_an_agent_that_cleans_its_folder_away() {
    let desk = desk!();
    let id =
        desk.begin(r#"return [agent("x"), sh("await go; git clean -qfdx; answer b", mode="work"), agent("y")]"#, "");
    eventually("the second run", || desk.events("agent_child").get(1).cloned());
    desk.mark("go");
    eventually("its third call", || desk.flow("status").object()["calls"]["started"].as_u64().filter(|n| *n == 3));
    assert_eq!(desk.result(&id), json!(["plain", "b", "plain"]));
    assert_eq!(desk.settled(&id)["calls"]["succeeded"], 3);
}

#[test]
fn kills_at_random_moments_repeat_no_call_and_lose_none() {
    const ITEMS: usize = 12;
    let desk = desk!();
    let seed = std::env::var("DELEGATE_TEST_SEED").map_or(6, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    desk.config(&json!({"workflows": {"itemThreads": 3}}));
    // Each answer names the process that gave it, so one that reached the wrong place would show.
    let script = format!(
        r#"def step(previous, item, index): return sh(f"mark calls {{previous}}-$$; answer {{previous}}-$$")
results = pipeline(range({ITEMS}), step, step)
wait("enough")
return results"#
    );
    let id = desk.begin(&script, "");
    let finished = || desk.file(&id, "journal.jsonl").matches("agent_finished").count();
    let lines = || desk.file(&id, "journal.jsonl").lines().count();
    for _ in 0..12 {
        // The journal paces the kills, so that they fall among the calls on a machine of any speed.
        let (driver, target) = (desk.driver(&id).unwrap(), lines() + random.usize(..8));
        eventually("progress", || (lines() >= target || finished() == 2 * ITEMS).then_some(()));
        std::thread::sleep(Duration::from_micros(random.u64(..10_000)));
        kill(driver);
        desk.settled(&id);
        desk.resume(&id);
    }
    desk.mark("enough");
    let (result, calls) = (desk.result(&id), desk.marks("calls"));
    assert_eq!(calls.len(), 2 * ITEMS, "seed {seed}: {calls:?}");
    for item in 0..ITEMS {
        let own: Vec<&String> = calls.iter().filter(|call| call.starts_with(&format!("{item}-"))).collect();
        assert!(own.len() == 2 && own[1].starts_with(own[0]) && result[item] == **own[1], "seed {seed}: {own:?}");
    }
    assert_eq!(column(&desk.runs(), "status"), ["succeeded"; 2 * ITEMS], "seed {seed}");
    includes(&desk.settled(&id)["calls"], json!({"started": 2 * ITEMS, "succeeded": 2 * ITEMS}));
    let numbers = column(&desk.flow("events").ok()["events"], "seq");
    assert_eq!(numbers, (1..=numbers.len()).map(|seq| seq.to_string()).collect::<Vec<_>>(), "seed {seed}");
}
