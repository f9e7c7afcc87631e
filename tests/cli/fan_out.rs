//! One task for several engines.

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use crate::support::{AWAIT, CODEX, World, assert_contains, assert_fields, eventually, of_runs, screen, words};

/// Its claude has its model in `$model`.
fn world_with(body: &str) -> World {
    let world = World::new();
    world.write("home/.claude/keep", "");
    world.harness("codex", CODEX);
    world.claude(&format!(r#"{AWAIT}; for word; do [ "$last" = --model ] && model=$word; last=$word; done; {body}"#));
    world
}

#[test]
fn runs_are_one_group_in_the_order_given_with_summed_usage() {
    let world = world_with("answer $model");
    let all = world.run("codex,claude:a/b:c,codex,claude call --model other x").ok();
    assert_eq!(of_runs(&all, "assistantText"), ["from codex", "a/b:c", "from codex", "other"]);
    assert_eq!(of_runs(&all, "alias"), ["codex-1", "claude-1", "codex-2", "claude-2"]);
    assert_fields(&all["usage"], json!({"inputTokens": 14, "outputTokens": 6}));
    let listed = world.run(&format!("runs --group {}", all["group"].as_str().unwrap())).ok();
    assert_eq!(of_runs(&listed, "status"), ["succeeded"; 4]);
    assert_eq!(world.run("claude:solo call x").answer(), "solo");
    assert_eq!(world.run("--group mine codex,codex call x").ok()["group"], "mine");
}

#[test]
fn each_run_can_wait_for_all_the_others() {
    let world = world_with(": >~/.claude/$model; await a; await b; await c; answer $model");
    for mode in ["safe", "work", "call"] {
        world.sh("rm -f ~/.claude/?");
        let all = world.run(&format!("claude:a,claude:b,claude:c {mode} x")).ok();
        assert_eq!(of_runs(&all, "assistantText"), ["a", "b", "c"]);
    }
}

#[test]
fn one_bad_entry_starts_none() {
    let world = world_with("answer done");
    world.config(&json!({"pi": {"binary": "/absent/pi"}}));
    for (line, exit_code, error) in [
        ("claude,nope safe x", 2, "invalid_engine"),
        ("claude, safe x", 2, "invalid_engine"),
        ("claude,pi safe x", 3, "missing_binary"),
        ("codex,claude work --fast x", 2, "unsupported_fast"),
        ("claude,claude:-x call x", 2, "invalid_model"),
        ("claude,codex work --isolation none x", 2, "invalid_option_combination"),
    ] {
        world.run(line).fails(exit_code, error);
        assert!(world.aliases().is_empty(), "{line}");
    }
}

#[test]
fn work_is_best_of_n_and_one_failure_stops_no_other() {
    let world = world_with("[ $model = crash ] && exit 7; echo $model >pick; answer done");
    let args = ["claude:bad,claude:crash,claude:good", "work", "x", "--verify", "grep -q good pick"];
    let output = world.json(&args);
    let all = output.object();
    assert_eq!((output.code, &all["ok"]), (1, &json!(false)));
    assert_eq!(of_runs(&all, "status"), ["failed", "failed", "succeeded"]);
    assert_fields(&all["runs"][0], json!({"ok": false, "failureKind": "check_failed"}));
    assert_eq!(world.sh("git status --porcelain"), "");

    let table = world.text(&args).stderr;
    assert!(
        [":\nchild_failed", "VERDICT", "check passed", "1 file +1 -0", "delegate apply"]
            .iter()
            .all(|part| table.contains(part)),
        "{table}"
    );
    world.run(&format!("apply {}", of_runs(&all, "alias")[2])).ok();
    assert_eq!(world.read("pick"), "good\n");
}

#[test]
fn a_detached_group_is_waited_for_and_its_key_starts_it_once() {
    let world = world_with("echo >>~/.claude/starts; await go; answer $model");
    let line = "claude:a,claude:b safe x --detach --key k";
    let (first, again) = (world.run(line).ok(), world.run(line).ok());
    assert_eq!((of_runs(&first, "runId"), &first["group"]), (of_runs(&again, "runId"), &again["group"]));
    world.release();
    let ended = world.run(&format!("wait --group {}", first["group"].as_str().unwrap())).ok();
    assert_eq!(of_runs(&ended, "status"), ["succeeded"; 2]);
    assert_eq!(world.read("../home/.claude/starts"), "\n\n");
}

#[test]
fn an_interrupt_cancels_all() {
    let world = world_with(": >~/.claude/$model; await never");
    let launcher = world.start(&words("claude:a,claude:b call x"));
    eventually("both to start", || {
        ["a", "b"].iter().all(|name| world.home.join(".claude").join(name).exists()).then_some(())
    });
    kill_process_group(Pid::from_child(&launcher.child), Signal::INT).unwrap();
    assert_eq!(of_runs(&launcher.wait().object(), "status"), ["cancelled"; 2]);
}

#[test]
fn a_dry_run_shows_each_plan() {
    let world = world_with("answer done");
    let plans = world.run("dry-run codex,claude:m work x").ok();
    assert_eq!(of_runs(&plans, "engine"), ["codex", "claude"]);
    assert_contains(&plans["runs"][1]["argv"], &[r#""--model","m""#]);
    assert!(world.aliases().is_empty());
}

#[test]
fn a_person_sees_live_lines_and_then_labelled_answers() {
    let world = world_with("use_tool 'make test'; await go; answer mine");
    let seen = screen(&world, "claude,codex call x", &[("NO_COLOR", "1")], "Bash make test");
    assert!(seen.contains("== claude-1 (claude) ==\r\nmine") && seen.contains("VERDICT"), "{seen:?}");
    let output = world.text(&words("codex,claude:m call x"));
    assert_eq!(output.stdout.trim_end(), "== codex-2 (codex) ==\nfrom codex\n\n== claude-2 (claude:m) ==\nmine");
}

#[test]
fn a_key_that_conflicts_starts_none() {
    for earlier in ["claude call x", "claude,codex call y", "claude,claude,claude call x"] {
        let world = world_with("answer done");
        world.run(&format!("{earlier} --key k")).ok();
        let before = of_runs(&world.run("runs").ok(), "runId");
        world.run("claude,codex call x --key k").fails(2, "key_conflict");
        assert_eq!(of_runs(&world.run("runs").ok(), "runId"), before);
    }
}

#[test]
fn many_worktrees_are_made_at_once() {
    let world = world_with("echo x >>a.txt; git commit -qam x && answer $PWD");
    world.sh("echo dirty >>b.txt");
    let all = world.run(&format!("{} work x --key k", ["claude"; 12].join(","))).ok();
    let folders: std::collections::HashSet<String> = of_runs(&all, "executionCwd").into_iter().collect();
    assert_eq!((folders.len(), world.read("a.txt").as_str()), (12, "one\ntwo\n"));
}
