//! However a run ends, it leaves no process, no temporary file and no record stuck at `running`.

use std::fs;
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::{Value, json};

use crate::support::{World, assert_contains, assert_fields, await_death, finish, noted, of_runs, start_busy};

/// Holds the harness's pipes and, where `setsid` exists, is outside its group and session.
const DAEMON: &str = "($(command -v setsid) sleep 300 & note $!)";

fn pid(number: i32) -> Pid {
    Pid::from_raw(number).unwrap()
}

#[track_caller]
fn assert_nothing_left(world: &World, run: &Value) {
    noted(world).into_iter().for_each(await_death);
    assert!(!Path::new(run["executionCwd"].as_str().unwrap()).exists(), "{run}");
    assert_eq!(world.sh("find ../tmp ../home/.cache -name 'dlg-*' -o -name 'del_*'"), "");
    assert_eq!(world.run("runs --running").ok()["runs"], json!([]));
}

#[test]
fn a_timeout_ends_even_what_ignores_term_and_keeps_the_partial_answer() {
    let world = World::new();
    let body = format!("trap '' TERM; say 'So far'; {DAEMON}; hang");
    let run = start_busy(&world, "claude safe x --timeout 5", &body).wait().fails(1, "call_timeout");
    assert_fields(&run, json!({"alias": "claude-1", "failureKind": "timeout", "assistantText": "So far"}));
    assert_eq!(run["completionReportSource"], "delegate_synthesized");
    assert_nothing_left(&world, &run);
}

#[test]
fn a_timeout_is_heard_while_the_harness_floods_or_never_reads_its_prompt() {
    let world = World::new();
    world.write("repo/task.md", "word ".repeat(200_000));
    for body in ["exec yes", "exec sleep 300"] {
        world.harness("claude", body);
        let run = world.run("claude call --prompt-file task.md --timeout 1").fails(1, "call_timeout");
        assert_eq!(run["promptDelivery"], "unknown");
    }
}

#[test]
fn silence_is_a_stall_unless_the_log_gives_its_cause() {
    let world = World::new();
    world.claude("exec sleep 300");
    assert_eq!(world.run("claude call x --idle-timeout 1").fails(1, "stalled")["failureKind"], "stalled");
    world.claude("echo 'Error: quota exceeded' >&2; exec sleep 300");
    world.run("claude call x --idle-timeout 3").fails(1, "usage_limit");
}

#[test]
fn output_puts_off_the_idle_limit() {
    let world = World::new();
    world.claude("for _ in $(seq 25); do echo . >&2; sleep 0.2; done; answer done");
    assert_eq!(world.run("claude call x --idle-timeout 4").answer(), "done");
}

#[test]
fn a_rejected_key_is_not_retried_for_ever() {
    let world = World::new();
    let retry =
        json!({"type": "system", "subtype": "api_retry", "error_status": 401, "error": "authentication_failed"});
    world.claude(&format!("while echo '{retry}'; do sleep 0.1; done"));
    assert_eq!(world.run("claude call x").fails(1, "auth_failed")["failureKind"], "auth");
}

#[test]
fn cancel_beats_an_answer_and_a_clean_exit_on_term() {
    let world = World::new();
    let body = format!("trap 'answer done; exit 0' TERM; {DAEMON}; ready; while :; do sleep 0.1; done");
    let launcher = start_busy(&world, "claude safe x", &body);
    assert_eq!(of_runs(&world.run("cancel claude-1").ok(), "status"), ["cancelled"]);
    let run = launcher.wait().fails(1, "cancelled_by_user");
    assert_nothing_left(&world, &run);
    world.run("cancel claude-1").fails(2, "run_already_terminal");
}

#[test]
fn any_signal_to_the_launchers_group_cancels_the_run() {
    let world = World::new();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL] {
        let launcher = start_busy(&world, "claude safe x", &format!("{DAEMON}; hang"));
        kill_process_group(Pid::from_child(&launcher.child), signal).unwrap();
        let output = launcher.wait();
        if [Signal::INT, Signal::TERM].contains(&signal) {
            output.fails(1, "cancelled_by_user");
        }
        let waited = world.run("wait claude");
        assert_eq!((waited.code, of_runs(&waited.object(), "status")), (1, vec!["cancelled".to_owned()]));
        assert_nothing_left(&world, &waited.object()["runs"][0]);
    }
}

#[test]
fn a_signal_to_the_supervisor_ends_the_run_and_keeps_what_was_said() {
    let world = World::new();
    for (signal, error) in [(Signal::TERM, "cancelled_by_user"), (Signal::KILL, "run_lost")] {
        let launcher = start_busy(&world, "claude safe x", &format!("say 'So far'; {DAEMON}; hang"));
        world.await_text("claude", "So far");
        kill_process(pid(noted(&world)[0]), signal).unwrap();
        let run = launcher.wait().fails(1, error);
        assert_eq!(run["assistantText"], "So far");
        assert_nothing_left(&world, &run);
    }
}

#[test]
fn a_run_that_lost_both_launcher_and_supervisor_is_cleared_by_the_next_command() {
    let world = World::new();
    let launcher = start_busy(&world, "claude safe x", &format!("{DAEMON}; hang"));
    // Stopped, it cannot see its supervisor die.
    kill_process(Pid::from_child(&launcher.child), Signal::STOP).unwrap();
    kill_process(pid(noted(&world)[0]), Signal::KILL).unwrap();
    drop(launcher);
    let run = world.run("wait claude-1").object()["runs"][0].take();
    assert_fields(&run, json!({"status": "stale", "failureKind": "lost"}));
    assert_nothing_left(&world, &run);
    assert_eq!(of_runs(&world.run("runs --stale").ok(), "alias"), ["claude-1"]);
    assert_eq!(of_runs(&world.run("cancel claude-1").ok(), "status"), ["cancelled"]);
}

#[test]
fn an_answer_stands_though_the_harness_lingers_or_leaves_its_pipes_held() {
    let world = World::new();
    for (body, warning) in
        [("answer done; hang".to_owned(), "did not exit"), (format!("{DAEMON}; answer done; ready"), "1 program")]
    {
        let run = start_busy(&world, "claude safe x", &body).wait().ok();
        assert_eq!(run["assistantText"], "done");
        assert_contains(&run["warnings"], &[warning]);
        assert_nothing_left(&world, &run);
    }
}

#[test]
fn a_harness_may_write_before_it_reads_or_close_its_pipes_early() {
    let world = World::new();
    world.write("repo/task.md", "word ".repeat(200_000));
    for body in [
        "head -c 300000 /dev/zero >&2; listen >/dev/null; answer done",
        "exec <&-; answer done",
        "answer done; exec >&- 2>&-; sleep 0.2",
    ] {
        world.harness("claude", body);
        assert_eq!(world.run("claude call --prompt-file task.md").answer(), "done");
    }
}

#[test]
fn a_flood_is_logged_whole_and_does_not_hide_the_answer() {
    let world = World::new();
    world.claude(
        r#"yes "$(use_tool ls)" | head -n 5000
        printf '{"type":"user","message":{"content":[{"type":"tool_result","content":"'
        yes 'some words' | tr -d '\n' | head -c 10000000
        echo '"}]}}'
        answer done"#,
    );
    let run = world.run("claude work x").ok();
    assert_eq!(run["assistantText"], "done");
    let logged = fs::metadata(world.record(&run).join("stdout.log")).unwrap().len();
    assert!(logged > 10_000_000 && run["stdoutBytes"] == logged, "{run}");
    assert_fields(&world.run("snapshot claude").ok(), json!({"eventsTotal": 5001, "eventsTruncated": true}));
}

#[test]
fn a_log_that_cannot_grow_costs_a_warning_and_not_the_answer() {
    let world = World::new();
    world.claude("head -c 500000 /dev/zero >&2; answer done");
    let script = ["-c", r#"ulimit -f 200; exec "$0" --json claude work x"#, env!("CARGO_BIN_EXE_delegate")];
    let run = finish(world.command("/bin/sh").args(script)).ok();
    assert_eq!(run["assistantText"], "done");
    assert_contains(&run["warnings"], &["stderr.log is incomplete"]);
}

#[test]
fn a_caller_that_ignores_sigchld_does_not_break_the_run() {
    let world = World::new();
    let script = ["-c", r#"trap '' CHLD; exec "$0" --json claude safe x"#, env!("CARGO_BIN_EXE_delegate")];
    // Unlike dash, bash passes the ignored signal on.
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    assert_eq!(finish(world.command(shell).args(script)).answer(), "done");
}
