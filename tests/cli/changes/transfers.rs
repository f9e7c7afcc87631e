//! The user's uncommitted lines, where an agent has put them in another file.

use serde_json::json;

use crate::support::work::*;
use crate::support::{World, assert_contains, can_confine, text, warnings};

/// `code` has 30 committed lines, of which the user has changed the 20th and to which they have added 3. `plan` is untracked.
fn dirty_world() -> World {
    world_with(&format!(
        "{FORK}; seq -f 'committed statement %g' 30 >code; git add code; git commit -qm code; line 20 private code
        seq -f 'private statement %g' 3 >>code; seq -f 'private step of the plan %g' 20 >plan"
    ))
}

const OWN_LINES: &str = "seq -f 'own line %g' 60";

/// Each takes lines of the user's to the file `to`, or to `b.txt`.
fn transfers() -> [(String, &'static str); 8] {
    [
        ("tail -n3 code >to; head -n30 code >t; mv t code".into(), "to"),
        ("tail -n3 code | sed 's/^/    /; s/$/\\r/' >>b.txt; head -n30 code >t; mv t code".into(), "b.txt"),
        (format!("sed -n 18,22p code >to; {OWN_LINES} >>to; rm code"), "to"),
        (format!("mv plan to; {OWN_LINES} >>to"), "to"),
        ("head -n4 plan >to; tail -n16 plan >t; mv t plan".into(), "to"),
        ("cp code to; line 2 A to".into(), "to"),
        ("line 2 A code; cp code to; line 3 A code".into(), "to"),
        ("cat plan >>b.txt".into(), "b.txt"),
    ]
}

#[test]
fn they_reach_no_branch_and_no_remote_and_still_land() {
    for (script, file) in transfers() {
        let world = dirty_world();
        let push = "git add -A; git commit -qm all; ! git push -q fork HEAD:main";
        let made = launch(&world, &format!("echo n >n; {script}; {push}"), &WITH_FORK).ok();
        let log = world.sh("git log -p --branches") + &pushed(&world);
        assert!(log.contains("\n+n\n") && !log.contains("private"), "{script}\n{log}");
        assert_contains(warnings(&made), &["bound up with yours", file]);
        world.run("apply claude").ok();
        assert_contains(world.sh(&format!("cat {file}")), &["private"]);
    }
}

#[test]
fn they_are_committed_only_once_the_user_has_committed_them() {
    for (script, file) in transfers() {
        let world = dirty_world();
        in_worktree(&world, &script);
        for line in ["apply claude --branch b", "apply claude --commit"] {
            assert_eq!(
                world.run(&format!("{line} -- {file}")).fails(2, "commit_conflict")["paths"],
                json!([file]),
                "{script}"
            );
        }
        world.sh("git add -A; git commit -qm mine");
        world.run("apply claude --commit").ok();
        assert_eq!(world.sh("git status --porcelain"), "", "{script}");
    }
}

#[test]
fn nor_are_they_committed_after_a_run_in_place() {
    for (script, file) in transfers().into_iter().chain([("cp plan to".into(), "to")]) {
        let world = dirty_world();
        launch(&world, &script, &[]).ok();
        let refusal = world.run(&format!("apply claude --commit -- {file}")).fails(2, "commit_conflict");
        assert_eq!(refusal["paths"], json!([file]), "{script}");
    }
}

#[test]
fn what_the_agent_repeats_or_moves_of_the_rest_is_its_own() {
    for script in [
        "head -n10 plan >to",
        "tail -n3 code >>b.txt",
        "head -n10 code >to; tail -n +11 code >t; mv t code",
        "git show HEAD:code >to",
        "git stash -q; echo private >to",
    ] {
        let world = dirty_world();
        let made = launch(
            &world,
            &format!("{script}; git add -A; git commit -qm all; git push -q fork HEAD:main"),
            &WITH_FORK,
        )
        .ok();
        assert!(!warnings(&made).contains("bound up"), "{script}: {}", warnings(&made));
        world.run("apply claude --commit").ok();
        assert_eq!(world.sh(&format!("git diff HEAD {}", text(&made["branch"]))), "", "{script}");
    }
}

#[test]
fn an_earlier_commit_to_the_file_stays_and_so_does_a_later_one_without_them() {
    let world = dirty_world();
    let made = in_worktree(&world, "echo one >to; git add to; git commit -qm one; cat plan >>to; git commit -qam two");
    let committed = || world.sh(&format!("git show {}:to", text(&made["branch"])));
    assert_eq!(committed(), "one\n");
    resume(&world, "echo two >>to; git commit -qam again; echo three >to; git commit -qam three");
    assert_eq!(committed(), "three\n");
    assert!(!world.sh("git log -p --branches").contains("private"));
    world.run("apply claude --commit").ok();
}

#[test]
fn a_resumed_agent_in_place_may_move_and_copy_its_own_lines() {
    let world = dirty_world();
    launch(&world, &format!("{OWN_LINES} >one; seq -f 'more of its own %g' 9 >two"), &[]).ok();
    resume(&world, "head -n9 one >part; tail -n51 one >t; mv t one; cp two copy");
    world.run("apply claude --commit").ok();
}

#[test]
fn they_stay_out_of_a_submodule_and_of_a_branch_made_in_another_checkout() {
    if !can_confine() {
        return;
    }
    let world = dirty_world();
    world.sh(&format!("git stash -qu; {SUBMODULES}; git stash pop -q"));
    let script = r#"echo A | cat plan - >sub/to; echo n >sub/n; git -C sub add -A; git -C sub commit -qm inner
        git worktree add -qb pr "$TMPDIR/w"; cp code "$TMPDIR/w"; cd "$TMPDIR/w"; line 2 A code; git commit -qam work"#;
    let path = folder(&in_worktree(&world, script));
    let log = world.sh(&format!("git log -p --branches; git -C {path:?}/sub log -p"));
    assert!(log.contains("\n+A\n") && log.contains("\n+n\n") && !log.contains("private"), "{log}");
}
