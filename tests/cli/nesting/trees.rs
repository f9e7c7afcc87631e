//! Runs that start runs: where they are recorded, and how they end.

use serde_json::json;

use crate::support::{CODEX, assert_fields, can_confine, eventually, finish, inner, nesting, of_runs, words};

#[test]
fn a_child_of_any_parent_is_recorded_under_the_root() {
    let (reading, writing) = (["safe", "call --read-only"], ["safe", "call", "work", "work --isolation worktree"]);
    for (parent, children) in [
        ("work", &writing[..]),
        ("work --isolation worktree", &writing),
        ("call --group g", &writing[..3]),
        ("safe", &reading),
        ("work --confine", &writing),
    ] {
        for child in children {
            let world = nesting(&[&format!("nest claude {child} x")]);
            if parent.contains("--confine") && !can_confine() {
                continue;
            }
            let root = world.run(&format!("claude {parent} level0")).ok();
            assert_eq!(inner(&root)["assistantText"], "leaf", "{parent} > {child}: {root}");
            let recorded = world.run("snapshot claude-2").ok();
            assert_fields(&recorded, json!({"parentRunId": root["runId"], "status": "succeeded"}));
        }
    }
}

#[test]
fn confined_runs_nest_to_the_full_depth_under_a_long_temp_folder() {
    let world = nesting(&["nest claude safe level1", "nest claude safe x"]);
    for length in [1, 25, 45, 150] {
        let temp = world.write(&format!("{}/keep", "t".repeat(length)), "").with_file_name("");
        let root = finish(world.delegate(&words("--json claude safe level0")).env("TMPDIR", temp)).ok();
        assert_eq!(inner(&inner(&root))["assistantText"], "leaf", "{length}: {root}");
    }
}

#[test]
fn a_confined_agent_can_pipe_a_prompt_detach_and_wait() {
    let world = nesting(&["echo x | delegate claude safe --detach >/dev/null 2>&1; nest wait claude-2"]);
    let waited = inner(&world.run("claude safe level0").ok());
    assert_eq!(of_runs(&waited, "status"), ["succeeded"], "{waited}");
}

#[test]
fn a_config_named_by_a_relative_path_holds_down_the_tree() {
    let world = nesting(&["nest mine call --read-only x"]);
    let engine = json!({"argv": ["sh", "-c", "echo kept >~/.mine/state && echo mine"], "stateDirs": ["~/.mine"]});
    world.write("extra.json", json!({"engines": {"mine": engine}}).to_string());
    if can_confine() {
        let root = finish(world.delegate(&words("--json claude safe level0")).env("DELEGATE_CONFIG", "../extra.json"));
        assert_eq!(inner(&root.ok())["assistantText"], "mine", "{root:?}");
    }
}

#[test]
fn cancel_ends_detached_descendants_even_after_their_parent() {
    for (rest, root_status) in [("await never", "cancelled"), ("answer done", "succeeded")] {
        let world = nesting(&[
            &format!("delegate claude work --detach level1 >/dev/null; {rest}"),
            "delegate claude call --detach level2 >/dev/null; await never",
            ": >~/.claude/deepest; await never",
        ]);
        world.run("claude work --detach level0").ok();
        eventually("the deepest run", || world.home.join(".claude/deepest").exists().then_some(()));
        if root_status == "succeeded" {
            world.run("wait claude-1").ok();
        }
        world.run("cancel claude-1").ok();
        assert_eq!(of_runs(&world.run("runs --tree").ok(), "status"), [root_status, "cancelled", "cancelled"]);
    }
}

#[test]
fn the_tree_is_drawn_with_summed_usage_and_the_ledger_has_no_prompt() {
    let world = nesting(&["delegate claude work level1; nest codex call xyzzy", "nest codex call xyzzy"]);
    world.harness("codex", CODEX);
    world.run("claude work level0 xyzzy").ok();
    let tree = world.run("runs --tree --limit 1").ok();
    assert_eq!(of_runs(&tree, "alias"), ["claude-1", "claude-2", "codex-1", "codex-2"]);
    assert_eq!(tree["runs"][0]["treeUsage"]["inputTokens"], 14, "{tree}");
    let drawn = world.text(&words("runs --tree")).stdout;
    assert!(["├─claude-2", "│ └─codex-1", "└─codex-2"].iter().all(|branch| drawn.contains(branch)), "{drawn}");

    let entries = world.run("ledger").ok()["entries"].take();
    assert_fields(&entries[2], json!({"event": "launch", "alias": "codex-1", "parentRunId": entries[1]["runId"]}));
    assert_fields(&entries[2]["granted"], json!({"depth": 3, "maxDescendants": 64}));
    assert_eq!(entries[2]["promptDigest"], "184858a00fd7971f810848266ebcecee5e8b69972c5ffaed622f5ee078671aed");
    assert_eq!(world.sh(&format!("cd '{}/ledger'; grep -rl xyzzy . || true", world.store().display())), "");
}

#[test]
fn a_confined_harness_that_took_over_can_delegate() {
    let world = nesting(&["echo 'Error: 401 Unauthorized: invalid API key' >&2; exit 1"]);
    world.harness("codex", &format!("delegate --json claude call --read-only x </dev/null >~/.npm/out; {CODEX}"));
    world.run("claude work level0 --fallback codex").ok();
    assert!(world.read("../home/.npm/out").contains("leaf"), "{}", world.read("../home/.npm/out"));
}

#[test]
fn a_confined_agent_can_fan_out_and_apply_the_winner() {
    let world = nesting(&[
        "delegate claude,claude work level1 --verify 'test -e new' >&2; nest apply claude-2",
        "echo x >new; answer done",
    ]);
    if can_confine() {
        let root = world.run("claude work --confine level0").ok();
        assert_eq!(inner(&root)["ok"], true, "{root}");
        assert_eq!(world.read("new"), "x\n");
    }
}

#[test]
fn the_children_of_an_unrecorded_call_are_listed() {
    let world = nesting(&["nest claude call x"]);
    assert_eq!(inner(&world.run("claude call level0").ok())["depth"], 2);
    assert_eq!(of_runs(&world.run("runs --tree").ok(), "status"), ["succeeded"]);
}

#[test]
fn a_worktree_stays_while_a_run_that_its_agent_started_works_in_it() {
    let world = nesting(&["nest claude work --detach level1", "await go; answer done"]);
    world.run("claude work --isolation worktree level0").ok();
    world.run("worktree remove claude-1").fails(2, "run_active");
    world.release();
    world.run("wait claude-2").ok();
    world.run("worktree remove claude-1").ok();
}

#[test]
fn a_confined_agent_cancels_only_its_own_runs_and_applies_only_within_its_reach() {
    let world = nesting(&[
        "await go; echo x >n; answer done",
        "nest cancel claude-1",
        r#"nest --cwd "$DELEGATE_SOURCE_ROOT" apply claude-1"#,
        "delegate claude safe --detach level4 >/dev/null 2>&1 </dev/null; nest cancel claude",
        "await never",
    ]);
    if can_confine() {
        world.run("claude work --isolation worktree --detach level0").ok();
        assert_eq!(inner(&world.run("claude safe level1").ok())["error"], "escalation_refused");
        world.release();
        world.run("wait claude-1").ok();
        assert_eq!(inner(&world.run("claude safe level2").ok())["error"], "escalation_refused");
        assert_eq!(of_runs(&inner(&world.run("claude safe level3").ok()), "status"), ["cancelled"]);
    }
}
