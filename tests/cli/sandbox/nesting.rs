//! A `delegate` inside the sandbox gives the agent nothing that it did not have.

use super::said;
use crate::support::{assert_contains, eventually, nesting};

#[test]
fn it_reads_no_hidden_file_for_the_agent_and_shows_no_other_runs_record() {
    let world = confined_world!("mkdir -p ~/.aws ~/.config/gh; echo secret | tee ~/.aws/key ~/.config/gh/key >.env");
    world.install();
    world.run("claude safe earlier").ok();
    let asks = [
        "claude call --read-only --prompt-file ~/.aws/key",
        "claude call --read-only --prompt-file /proc/self/environ",
        "claude safe --role ~/.aws/key x",
        "claude safe --readable ~/.aws x",
        "--cwd ~/.config claude safe x",
        "--cwd $DELEGATE_SOURCE_ROOT claude safe x",
        "run-output claude-1",
        "claude work --no-confine x",
    ];
    let script = asks.map(|ask| format!("delegate {ask} 2>&1 </dev/null | grep -c escalation_refused")).join("\n");
    for mode in ["safe", "work --isolation worktree"] {
        assert_eq!(said(&world, mode, &format!("{{\n{script}\n}} | xargs")), ["1"; 8].join(" "), "{mode}");
    }
    assert_eq!(
        said(
            &world,
            "work",
            "delegate runs | grep -c claude-; touch ~/.delegate/store/*/runs/x 2>/dev/null || echo refused"
        ),
        "1\nrefused"
    );
}

#[test]
fn a_crafted_git_file_does_not_lend_a_child_another_repository() {
    let world = confined_world!("git init -q ../other");
    world.install();
    let script = format!(
        "mkdir lure; echo gitdir: {}/other/.git >lure/.git; delegate --cwd lure claude work x; rm -r lure",
        world.root.display()
    );
    assert_contains(said(&world, "work", &script), &["may not write to"]);
}

#[test]
fn a_detached_child_outlives_its_parent() {
    let world = nesting(&[
        "nest claude work --isolation worktree --detach level1",
        "await go; echo late >$TMPDIR/x && answer late",
    ]);
    world.run("claude work level0").ok();
    world.release();
    eventually("the child", || (world.run("snapshot claude-2").ok()["status"] != "running").then_some(()));
    assert_eq!(world.run("wait claude-2").code, 0);
}
