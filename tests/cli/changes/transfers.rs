//! The user's uncommitted lines, where an agent has put them in another file.

use serde_json::json;

use crate::support::work::*;
use crate::support::{World, assert_contains, can_confine, text, warnings};

/// `code` has 30 committed lines, of which the user has changed the 20th and to which they have added 3. The rest is untracked,
/// but for `kin`, which has the first lines of `draft`.
fn dirty_world() -> World {
    world_with(&format!(
        r#"{FORK}; seq -f 'committed = statement(%g);' 30 >code; seq -f 'term %g of the licence' 20 | tee kin >draft
        printf 'old\0' >logo; git add code kin logo; git commit -qm code; line 20 'private = quite_a_long_name + 1;' code
        seq -f 'private(statement, "number", %g)' 3 >>code; seq -f 'private step of the plan %g' 20 >plan
        echo private >>draft; printf 'private\0' >picture; printf 'private: caf\351, said at some length to count twice\n' >latin
        seq 99 >>latin; (echo 'A private plan'; echo '```'; seq -f 'snippet of code %g' 20; echo '```') >PLAN.md"#
    ))
}

const OWN_LINES: &str = "seq -f 'own line %g' 60";

/// Each takes something of the user's to the file that it names.
fn transfers() -> Vec<(String, &'static str)> {
    let cut = "head -n30 code >t; mv t code";
    vec![
        (format!("tail -n3 code >to; {cut}"), "to"),
        (format!("tail -n3 code | sed 's/^/    /; s/$/\\r/' >>b.txt; {cut}"), "b.txt"),
        (format!("tail -n3 code | tr '\" ' \"'\\n\" | sed '1s/statement/other/' >to; {cut}"), "to"),
        (format!("sed -n 18,22p code >to; {OWN_LINES} >>to; rm code"), "to"),
        (format!("tail -n1 code >to; {OWN_LINES} >>to; head -n32 code | tail -n +9 >t; mv t code"), "to"),
        (format!("mv plan to; {OWN_LINES} >>to"), "to"),
        ("head -n4 plan >to; tail -n16 plan >t; mv t plan".into(), "to"),
        ("head -n12 plan >to".into(), "to"),
        ("sed -n 15,25p code >to".into(), "to"),
        ("git diff -U0 >to".into(), "to"),
        ("cp code to; line 3 A to".into(), "to"),
        ("cat plan >>b.txt".into(), "b.txt"),
        ("cp plan to".into(), "to"),
        ("echo A | cat draft - >to".into(), "to"),
        ("cp picture logo".into(), "logo"),
        ("for n in $(seq 30); do echo $n | cat plan - >to$n; done".into(), "to1"),
    ]
}

fn assert_refused(world: &World, line: &str, file: &str, script: &str) {
    let output = world.run(&format!("{line} -- {file}"));
    assert_eq!(output.code, 2, "{script}");
    assert_eq!(output.fails(2, "commit_conflict")["paths"], json!([file]), "{script}");
}

#[test]
fn they_reach_no_branch_and_no_remote_and_still_land() {
    for (script, file) in transfers() {
        let world = dirty_world();
        let push = "git add -A; git commit -qm all; ! git push -q fork HEAD:main";
        let made = launch(&world, &format!("echo n >n; {script}; {push}"), &WITH_FORK).ok();
        let log = world.sh("git log -p --text --branches") + &pushed(&world);
        assert!(log.contains("\n+n\n") && !log.contains("private"), "{script}\n{log}");
        assert_contains(warnings(&made), &["bound up with yours", file]);
        assert!(!log.contains("\n-committed"), "half of a move is committed: {script}\n{log}");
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
            assert_refused(&world, line, file, &script);
        }
        world.sh("git add -A; git commit -qm mine");
        world.run("apply claude --commit").ok();
        assert_eq!(world.sh("git status --porcelain"), "", "{script}");
    }
}

#[test]
fn nor_are_they_committed_after_a_run_in_place() {
    for (script, file) in transfers() {
        let world = dirty_world();
        launch(&world, &script, &[]).ok();
        assert_refused(&world, "apply claude --commit", file, &script);
    }
}

#[test]
fn what_the_agent_repeats_or_moves_of_the_rest_is_its_own() {
    for script in [
        "head -n4 plan >to",
        "tail -n1 code >>b.txt; git commit -qm same b.txt; git stash -q",
        "tail -n3 code >>b.txt",
        "head -n10 code >to; tail -n +11 code >t; mv t code",
        "git show HEAD:code >to",
        "head -n20 draft >to; echo own >>to",
        "grep snippet PLAN.md >to",
        "head -n1 latin >to",
        "line 20 'private = quite_a_long_name + 1;' kin",
        "git stash -q; echo private >to",
    ] {
        let world = dirty_world();
        let made = launch(
            &world,
            &format!("{script}; git add -A; git commit -qm all --allow-empty; git push -q fork HEAD:main || :"),
            &WITH_FORK,
        )
        .ok();
        assert!(!warnings(&made).contains("bound up"), "{script}: {}", warnings(&made));
        assert_contains(pushed(&world), &["all"]);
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

#[test]
fn a_short_line_or_a_snippet_may_be_written_again_where_the_users_is_deleted() {
    let world = dirty_world();
    world.sh("echo 'import os' >>a.txt");
    let script =
        format!("git checkout -q a.txt; (echo 'import os'; grep snippet PLAN.md; {OWN_LINES}) >to; rm PLAN.md");
    launch(&world, &format!("{script}; git add -A; git commit -qm all; git push -q fork HEAD:main"), &WITH_FORK).ok();
    world.run("apply claude --commit -- to").ok();
}

#[test]
fn a_push_goes_through_once_the_copy_is_taken_back() {
    let world = dirty_world();
    let script = "line 2 A code; cp code code.bak; git add -A; git commit -qm all; ! git push -q fork HEAD:main 2>said
        grep -q 'take them back' said; git rm -q code.bak; git commit -qm tidy; git push -q fork HEAD:main";
    launch(&world, script, &WITH_FORK).ok();
    assert!(pushed(&world).contains("\n+A\n") && !pushed(&world).contains("private"));
}

#[test]
fn what_the_user_has_committed_since_may_be_moved() {
    let world = dirty_world();
    launch(&world, "echo n >n", &WITH_FORK).ok();
    world.sh("echo more >>plan; git add plan; git commit -qm plan");
    let made = resume(
        &world,
        "git merge -q main; head -n9 plan >to; git rm -q plan; git add to; git commit -qm split; git push -q fork HEAD:main",
    );
    assert!(!warnings(&made).contains("bound up"), "{}", warnings(&made));
    assert_eq!(world.sh("git -C ../fork show main:to | wc -l").trim(), "9");
}

#[test]
fn imports_and_customary_files_are_anybodys() {
    let world = world_with(&format!(
        r#"{FORK}; seq -f 'import a_module_of_the_project_%g' 9 >one.py; mkdir old mine; touch old/__init__.py; git add -A; git commit -qm py
        echo 'from somewhere_else import something_else' >>one.py; echo '"""Tests."""' >mine/__init__.py"#
    ));
    let script = "echo 'own = 1' | cat one.py - >two.py; mkdir its; cp mine/__init__.py its/
        git add two.py its; git commit -qm own; git push -q fork HEAD:main";
    assert_eq!(warnings(&launch(&world, script, &WITH_FORK).ok()), "");
    world.run("apply claude --commit").ok();
}

#[test]
fn a_merge_keeps_what_both_sides_did_to_a_file_that_is_held_back() {
    let world = dirty_world();
    user(
        &world,
        "git push -q fork main; git clone -q ../fork ../other; cd ../other; line 1 theirs kin; git commit -qam theirs; git push -q",
    );
    let made = launch(
        &world,
        "line 9 A kin; echo A >>b.txt; git commit -qm clean kin b.txt; cat plan | tee -a b.txt >>kin; git commit -qm own kin b.txt
 git pull -q --no-rebase --no-edit fork main",
        &WITH_FORK,
    )
    .ok();
    let committed = world.sh(&format!("git diff main {} | grep '^+[^+]'", text(&made["branch"])));
    assert_eq!(committed, "+A\n+theirs\n+A\n");
}

#[test]
fn much_other_data_does_not_hide_a_move() {
    let world = dirty_world();
    world.sh("seq 30000 >>plan; for n in $(seq 180); do (echo $n; head -c 100000 /dev/zero) | tee blob$n | tr '\\0' ' ' >data$n; done");
    in_worktree(&world, "head -n4 plan >to; tail -n +5 plan >t; mv t plan; git add to; git commit -qm move");
    assert!(!world.sh("git log -p --branches").contains("private"));
}

#[test]
fn a_lockfile_does_not_give_away_the_users_dependency() {
    let mine = format!(
        "{FORK}; echo known | tee package.json >yarn.lock; git add -A; git commit -qm js; echo '\"private-lib\": 1' >>package.json"
    );
    for (locked, is_held) in [("private-lib@1.0", true), ("other-lib@1.0", false)] {
        let world = world_with(&mine);
        let script =
            format!("echo {locked} >>yarn.lock; git commit -qm lock yarn.lock; git push -q fork HEAD:main || :");
        launch(&world, &script, &WITH_FORK).ok();
        assert_eq!((world.sh("git log -p --branches") + &pushed(&world)).contains(locked), !is_held);
        assert_eq!(world.run("apply claude --commit").code, if is_held { 2 } else { 0 });
    }
}
