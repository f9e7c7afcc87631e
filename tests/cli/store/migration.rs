//! What must hold when this release meets the store, worktrees and workflows of the first one.

use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};

use crate::support::{
    World, assert_absent, assert_contains, assert_fields, column, field, list, strings, text, warnings,
};

/// Alias, status and answer, in the order of launch.
const RUNS: [(&str, &str, &str); 13] = [
    ("claude-1", "succeeded", "Reviewed."),
    ("claude-2", "succeeded", "Keyed."),
    ("claude-3", "succeeded", "From claude."),
    ("codex-1", "succeeded", "From codex."),
    ("claude-4", "succeeded", "Added first."),
    ("claude-5", "succeeded", "Added second."),
    ("claude-6", "succeeded", "Added applied."),
    ("claude-7", "succeeded", "Added salvaged."),
    ("claude-8", "succeeded", "Added chart."),
    ("claude-9", "succeeded", "From codex."),
    ("claude-10", "succeeded", "Did 1"),
    ("claude-11", "succeeded", "Did 2"),
    ("claude-12", "stale", "So far."),
];

macro_rules! checks {
    ($($name:ident,)+) => {
        const CHECKS: &[fn(&World)] = &[$($name),+];

        /// Each check alone, so that its own first command is the one that meets the old store.
        mod at_first {
            $(#[test] fn $name() { super::$name(&super::World::before_upgrade()) })+
        }
    };
}

// Those that only read come first, since they expect no other runs.
checks! {
    runs_are_listed_and_sealed,
    runs_keep_their_details,
    the_ledger_has_each_entry_once,
    each_checkout_keeps_its_aliases,
    salvage_and_artifacts_survive,
    keys_still_hold,
    the_chain_applies_and_resumes,
    worktrees_are_listed_and_removed,
    approving_the_workflow_repeats_no_call,
    the_next_alias_is_new,
}

fn assert_all_holds(world: &World) {
    CHECKS.iter().for_each(|check| check(world));
}

#[track_caller]
fn snapshot(world: &World, alias: &str) -> Value {
    world.json(&["snapshot", alias]).ok()
}

fn sorted(mut items: Vec<String>) -> Vec<String> {
    items.sort();
    items
}

/// The linked checkout has a `claude-1` too.
fn old_aliases() -> Vec<String> {
    sorted(RUNS.iter().map(|(alias, ..)| *alias).chain(["claude-1"]).map(str::to_owned).collect())
}

fn runs_are_listed_and_sealed(world: &World) {
    assert_absent(&world.run("runs").ok(), &["warnings"]);
    assert_eq!(world.aliases(), old_aliases());
    for (alias, status, answer) in RUNS {
        let run = snapshot(world, alias);
        assert_fields(&run, json!({"alias": alias, "status": status, "assistantText": answer}));
        assert_absent(&run, &["sealMismatch"]);
        assert_eq!(snapshot(world, &text(&run["runId"]))["alias"], alias);
        let events = world.logs(alias);
        assert!(events.iter().any(|event| event["type"] == "text" && event["text"] == answer), "{alias}: {events:?}");
        assert_fields(events.last().unwrap(), json!({"type": "end", "status": status}));
    }
}

fn runs_keep_their_details(world: &World) {
    let of_type = |alias, kind| Value::from_iter(world.logs(alias).into_iter().filter(|event| event["type"] == kind));
    let review = snapshot(world, "claude-1");
    assert_fields(&review, json!({"mode": "safe", "sessionId": "s-1"}));
    let steps = list(&review["recentEvents"]).iter().filter(|step| step["kind"] == "tool.started");
    for calls in [steps.cloned().collect(), of_type("claude-1", "tool_call")] {
        assert_eq!(column(&calls, "target"), ["git diff", "cat a.txt"]);
    }

    let parent = snapshot(world, "claude-4");
    assert_fields(&snapshot(world, "claude-5"), json!({"resumedBy": "session", "parentRunId": parent["runId"]}));

    let fallen_back = snapshot(world, "claude-9");
    assert_eq!(column(&fallen_back["attempts"], "failureKind"), ["usage_limit", "null"]);
    for attempts in [&fallen_back["attempts"], &of_type("claude-9", "start")] {
        assert_eq!(column(attempts, "engine"), ["claude", "codex"]);
    }

    assert_fields(&snapshot(world, "claude-12"), json!({"failureKind": "lost", "resumable": true}));
    assert_eq!(column(&world.run("diff claude-12").ok()["files"], "path"), ["lost.txt"]);
}

fn the_ledger_has_each_entry_once(world: &World) {
    let ledger = world.run("ledger").ok();
    let (launches, others): (Vec<_>, Vec<_>) =
        list(&ledger["entries"]).iter().cloned().partition(|entry| entry["event"] == "launch");
    assert_eq!(sorted(column(&launches.into(), "alias")), old_aliases());
    assert_eq!(column(&others.into(), "error"), ["escalation_refused"]);
}

fn each_checkout_keeps_its_aliases(world: &World) {
    for (checkout, answer) in [("../linked", "In the linked checkout."), (".", "Reviewed.")] {
        let run = world.json(&["--cwd", checkout, "snapshot", "claude-1"]).ok();
        assert_fields(&run, json!({"alias": "claude-1", "assistantText": answer}));
        assert_absent(&run, &["sealMismatch"]);
    }
}

fn salvage_and_artifacts_survive(world: &World) {
    let salvaged = world.record(&snapshot(world, "claude-7")).join("salvage/salvaged.txt");
    assert_eq!(world.read(salvaged), "salvaged\n");
    assert_eq!(column(&world.run("diff claude-7").ok()["files"], "path"), ["salvaged.txt"]);
    let call = snapshot(world, "claude-8");
    let kept: Vec<String> = strings(&call["preservedArtifacts"]).into_iter().map(|path| world.read(path)).collect();
    assert_eq!(kept, ["chart\n"]);
}

/// Format 1's digests have the workspace's path in them, and unpacking changes that.
fn keys_still_hold(world: &World) {
    let before = world.aliases();
    for line in ["claude safe --detach --key solo KEYED", "claude safe --key solo KEYED"] {
        assert_fields(&world.run(line).ok(), json!({"alias": "claude-2", "reused": true}));
    }
    let panel = world.run("claude,codex safe --key panel PANEL").ok();
    assert_eq!(column(&panel["runs"], "alias"), ["claude-3", "codex-1"]);
    assert_eq!(column(&panel["runs"], "reused"), ["true"; 2]);
    for line in [
        "claude safe --key solo OTHER",
        "claude work --key solo KEYED",
        "claude,codex safe --key panel OTHER",
        "claude,claude safe --key panel PANEL",
    ] {
        world.run(line).fails(2, "key_conflict");
    }
    assert_eq!(world.aliases(), before);
}

fn the_chain_applies_and_resumes(world: &World) {
    assert_eq!(world.run("apply claude-6").ok()["noop"], true);
    assert_eq!(strings(&world.run("apply claude-4").ok()["written"]), ["first.txt", "second.txt"]);
    let last = snapshot(world, "claude-5");
    assert_fields(
        &world.run("resume claude-5 more").ok(),
        json!({"resumedBy": "session", "parentRunId": last["runId"], "executionCwd": last["executionCwd"]}),
    );
    assert_eq!(strings(&world.run("apply claude-5").ok()["written"]), ["third.txt"]);
    assert_eq!(world.sh("cat first.txt second.txt third.txt"), "first\nsecond\nthird\n");
}

fn worktrees_are_listed_and_removed(world: &World) {
    let listing = world.run("worktree list").ok();
    assert_eq!(warnings(&listing), "");
    assert_eq!(listing["summary"]["statusCounts"]["present"], 3, "{listing}");
    let folders = ["claude-4", "claude-6", "claude-12"].map(|alias| text(&snapshot(world, alias)["executionCwd"]));
    assert_contains(&listing["entries"], &folders.each_ref().map(String::as_str));

    world.run("worktree remove claude-12").fails(2, "dirty_worktree");
    world.run("worktree remove claude-6").ok();
    assert_eq!(folders.map(|folder| Path::new(&folder).exists()), [true, false, true]);
    assert_eq!(world.run("worktree remove claude-7").ok()["noop"], true);
}

fn approving_the_workflow_repeats_no_call(world: &World) {
    let status = world.workflow("status").ok();
    assert_fields(&status, json!({"status": "paused", "gateResult": "the plan"}));
    if !world.add_python() {
        return;
    }
    let (id, starts) = (text(field(&status, "wfId")), world.marks("starts").len());
    world.workflow(&format!("approve {id}")).ok();
    assert_eq!(world.workflow_result(&id), json!(["Did 1", "Did 2", "the plan", "Did 3"]));
    assert_eq!(world.marks("starts").len(), starts + 1);
    assert_fields(&world.await_workflow(&id)["calls"], json!({"started": 3, "succeeded": 3}));
    assert_eq!(column(&world.run(&format!("runs --group {id}")).ok()["runs"], "status"), ["succeeded"; 3]);
}

fn the_next_alias_is_new(world: &World) {
    for (checkout, engine) in [(".", "claude"), (".", "codex"), ("../linked", "claude")] {
        let taken = column(&world.run(&format!("--cwd {checkout} runs --limit 999")).ok()["runs"], "alias");
        let alias = text(field(&world.run(&format!("--cwd {checkout} {engine} work x")).ok(), "alias"));
        assert!(!taken.contains(&alias), "{alias} in {checkout}");
    }
    each_checkout_keeps_its_aliases(world);
}

#[test]
fn all_holds_after_one_command_and_git_clean() {
    // Neither a command that reads every run nor one that reads a single run may leave anything behind.
    for line in ["runs", "snapshot claude-1"] {
        let world = World::before_upgrade();
        world.run(line).ok();
        for checkout in [".", "../linked"] {
            world.sh(&format!("cd {checkout}; git clean -qxfd; test ! -e .delegate"));
        }
        assert_all_holds(&world);
    }
}

#[test]
fn eight_first_commands_at_once_give_the_same_result() {
    let world = World::before_upgrade();
    for output in world.race(8, "runs --limit 999") {
        let listing = output.ok();
        assert_absent(&listing, &["warnings"]);
        assert_eq!(sorted(column(&listing["runs"], "alias")), old_aliases());
    }
    assert_all_holds(&world);
}

#[test]
fn a_first_command_killed_at_any_moment_loses_and_doubles_nothing() {
    const MOMENTS: u32 = 10;
    // The moments are shares of a whole first command, so that they spread over it on any machine.
    let (world, started) = (World::before_upgrade(), Instant::now());
    world.run("runs").ok();
    let whole = started.elapsed();
    for moment in 0..MOMENTS {
        let world = World::before_upgrade();
        let mut first = world.start(&["runs"]);
        std::thread::sleep(whole * moment / MOMENTS);
        first.child.kill().unwrap();
        first.wait();
        assert_all_holds(&world);
    }
}

#[test]
fn what_an_old_worktree_carried_stays_off_its_branch() {
    let world = World::before_upgrade();
    let old = snapshot(&world, "claude-5");
    let (worktree, first) = (text(&old["executionCwd"]), text(&snapshot(&world, "claude-4")["runId"]));
    // The archive's checkout was clean, so this notes a carried file as format 1 did.
    let noted = world.sh(&format!("echo private >{worktree}/notes; find ~/.delegate -path '*/{first}/chain.json'"));
    for file in noted.lines() {
        let mut chain: Value = serde_json::from_str(&world.read(file)).unwrap();
        chain["worktree"]["disposable"]["notes"] = json!("0 digest");
        std::fs::write(file, chain.to_string()).unwrap();
    }
    world.claude("echo third >third.txt; git add -A; git commit -qm all; answer done");
    assert_contains(warnings(&world.run("resume claude-5 more").ok()), &["commits, in: notes"]);
    let committed = world.sh(&format!("git -C {worktree} show --format= --name-only"));
    assert_eq!(committed, "first.txt\nsecond.txt\nthird.txt\n");
}
