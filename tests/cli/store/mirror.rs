//! `.delegate/` is only a mirror: whatever becomes of it, the runs stay as they are.

use serde_json::{Value, json};

use crate::support::work::{WORKTREE, hanging, in_worktree};
use crate::support::{World, assert_absent, assert_contains, assert_fields, of_runs, strings, text, words};

const REMOVALS: [&str; 2] = ["git clean -qxfd", "git stash -qa"];
const HELD: &str = "echo first >first.txt; ready; hold; answer finished";

fn remove_mirror(world: &World, removal: &str) {
    world.sh(&format!("test -d .delegate/runs; {removal}; test ! -e .delegate"));
}

/// A worktree run that has written `first.txt`, and waits for [`World::release`].
fn held_run(world: &World) -> Value {
    world.agent("claude", HELD);
    let run = world.run("claude work --isolation worktree --detach task").ok();
    world.ready();
    run
}

#[test]
fn a_live_run_is_still_listed_and_cancelled_once_git_has_removed_the_mirror() {
    for removal in REMOVALS {
        let world = World::new();
        let (launcher, _) = hanging(&world, "echo x >n", &WORKTREE);
        remove_mirror(&world, removal);
        let listing = world.run("ps").ok();
        assert_eq!([of_runs(&listing, "alias"), of_runs(&listing, "status")], [["claude-1"], ["running"]], "{removal}");
        assert_eq!(of_runs(&world.run("cancel claude-1").ok(), "status"), ["cancelled"], "{removal}");
        launcher.wait().fails(1, "cancelled_by_user");
    }
}

#[test]
fn the_next_run_gets_a_new_alias_and_each_apply_brings_its_own_work() {
    for removal in REMOVALS {
        let world = World::new();
        held_run(&world);
        remove_mirror(&world, removal);
        assert_eq!(in_worktree(&world, "echo second >second.txt")["alias"], "claude-2", "{removal}");
        world.release();
        world.run("wait claude-1").ok();
        for (alias, file) in [("claude-1", "first.txt"), ("claude-2", "second.txt")] {
            assert_eq!(strings(&world.run(&format!("apply {alias}")).ok()["written"]), [file], "{removal}");
        }
        assert_eq!(world.sh("cat first.txt second.txt"), "first\nsecond\n");
    }
}

#[test]
fn a_stash_made_during_a_run_can_be_popped_after_it() {
    let world = World::new();
    held_run(&world);
    world.sh("echo mine >mine.txt");
    remove_mirror(&world, "git stash -qa");
    world.release();
    world.run("wait claude-1").ok();
    assert_eq!(world.sh("git stash pop >&2; git stash list; git status --porcelain"), "?? mine.txt\n");
    // The mirror that came back is of a run that had not ended.
    assert_fields(&world.run("snapshot claude-1").ok(), json!({"status": "succeeded", "assistantText": "finished"}));
    world.sh("grep -q ended .delegate/runs/*/state.json");
}

/// Git refuses to pop a stash over any untracked file that is there again.
fn assert_stash_pops_after(line: &str) {
    let world = World::new();
    in_worktree(&world, "echo work >new.txt");
    world.sh("echo mine >mine.txt");
    remove_mirror(&world, "git stash -qa");
    world.sh("echo later >>a.txt; git stash -q");
    world.run(line).ok();
    assert_eq!(world.sh("git stash pop >&2; git stash pop >&2; git stash list; cat mine.txt"), "mine\n");
}

#[test]
fn a_stash_can_be_popped_after_another_launch() {
    assert_stash_pops_after("claude safe task");
}

#[test]
fn a_stash_can_be_popped_after_an_apply() {
    assert_stash_pops_after("apply claude-1");
}

#[test]
fn a_mirror_that_was_cleaned_away_is_whole_again_when_the_run_ends() {
    let world = World::new();
    world.agent("claude", &format!("say early; git clean -qxfd; test ! -e .delegate || exit 9; {HELD}"));
    world.release();
    let run = world.run("claude work task").ok();
    for file in ["manifest.json", "state.json", "prompt.txt", "stdout.log", "stderr.log", "completion-report.md"] {
        let copy = world.read(format!(".delegate/runs/{}/{file}", text(&run["runId"])));
        assert_eq!(copy, world.read(world.record(&run).join(file)), "{file}");
    }
    assert_eq!(world.sh("git status --porcelain -uall"), "?? first.txt\n");
}

#[test]
fn an_alias_is_not_reused_when_both_its_record_and_the_mirror_are_gone() {
    let world = World::new();
    for number in 1..=3 {
        assert_eq!(world.run("claude safe task").ok()["alias"], format!("claude-{number}"));
        world.run("clean --older-than 0").ok();
        remove_mirror(&world, "git clean -qxfd");
        world.run(&format!("snapshot claude-{number}")).fails(2, "unknown_handle");
    }
}

#[test]
fn editing_or_deleting_the_mirror_changes_no_result() {
    let each_file = |edit: &str| format!("for f in $(find .delegate -type f ! -name .gitignore); do {edit}; done");
    for damage in [
        each_file(r#"t=$(LC_ALL=C sed 's/done/forged/g; s/succeeded/failed/g' "$f"); echo "$t" >"$f""#),
        each_file(r#"echo forged >"$f""#),
        each_file(r#": >"$f""#),
        "cp .delegate/aliases/claude-2 .delegate/aliases/claude-1".to_owned(),
        "rm -r .delegate".to_owned(),
    ] {
        let world = World::new();
        let run = in_worktree(&world, "echo work >new.txt");
        world.run("claude safe --key k task").ok();
        let printed = || {
            ["--json logs claude-1", "--json ledger", "diff claude-1", "run-output claude-1 --stdout"]
                .map(|line| world.text(&words(line)).stdout)
        };
        let before = printed();
        assert_contains(before.concat(), &["done", "+work"]);
        world.sh(&damage);

        assert_eq!(printed(), before, "{damage}");
        let (listing, snapshot) = (world.run("runs").ok(), world.run("snapshot claude-1").ok());
        assert_eq!(of_runs(&listing, "status"), ["succeeded"; 2], "{damage}");
        assert_absent(&listing, &["warnings"]);
        assert_fields(&snapshot, json!({"runId": run["runId"], "assistantText": "done"}));
        assert_absent(&snapshot, &["sealMismatch"]);
        assert_fields(&world.run("claude safe --key k task").ok(), json!({"alias": "claude-2", "reused": true}));
        world.run("apply claude-1").ok();
        assert_eq!(world.read("new.txt"), "work\n", "{damage}");
        assert_eq!(world.run("claude safe task").ok()["alias"], "claude-3", "{damage}");
    }
}
