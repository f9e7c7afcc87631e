//! A kept copy is as exact as a fresh one.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use super::observe::{
    Anchor, SAFE, assert_exact, assert_exact_with, assert_no_scratch_left, assert_seen_is_source, in_copy,
    keep_every_copy, kept_copies, look, replay, safe_run,
};
use crate::support::{Process, World, eventually};

/// The child runs `child`, then the user runs `user`, and the next child must see the source.
fn mended(child: &str, user: &str) {
    let world = World::new();
    let anchor = Anchor::cast(&world);
    assert_exact_with(&world, &mut safe_run(&world), child);
    world.sh(user);
    assert_exact(&world);
    assert_eq!(Anchor::now(&world), anchor);
    assert_eq!(in_copy(&world, "find . -name .git -prune -o -type d -empty -print; git config a.b; echo end").0, "end");
}

table! { mended:
    edits_and_litter => "echo x >>a.txt; rm b.txt; chmod +x src/c.txt; echo x >.env; mkdir -p src/d/e; mkfifo src/p", ":";
    an_edit_that_keeps_size_and_mtime => "cp -p b.txt $TMPDIR/b; echo B >b.txt; touch -r $TMPDIR/b b.txt", ":";
    litter_in_a_folder_that_keeps_its_mtime => "touch -r src $TMPDIR/t; touch src/litter; touch -r $TMPDIR/t src", ":";
    files_that_swapped_names => "mv b.txt t; mv src/c.txt b.txt; mv t src/c.txt", ":";
    files_linked_together => "ln -f b.txt src/c.txt", "echo user >>b.txt";
    a_folder_turned_into_a_link_to_the_source => "rm -r src; ln -s $DELEGATE_SOURCE_ROOT/.git src", ":";
    a_file_turned_into_a_link_to_the_source => "ln -sf $DELEGATE_SOURCE_ROOT/a.txt b.txt", "echo user >>b.txt";
    a_git_directory_turned_into_a_link => "rm -rf .git; ln -s $DELEGATE_SOURCE_ROOT/.git .git", "echo user >>b.txt";
    commits_and_config => "git rm b.txt; git commit -m x; git tag x; git config a.b c; git init src", ":";
    a_file_that_the_user_edits_in_disguise => ":", "cp -p b.txt ../b; echo B >b.txt; touch -r ../b b.txt";
    a_file_that_becomes_ignored => ":", "git mv src src.out; git rm -rq --cached src.out; echo src.out >>.gitignore";
    a_file_that_the_user_deletes => ":", "echo x >src/other; rm src/c.txt";
    a_folder_and_a_file_that_trade_places => ":", "mv src t; mv b.txt src; mv t b.txt";
}

#[test]
fn a_small_tree_is_not_kept() {
    let world = World::new();
    world.json(&SAFE).ok();
    assert!(kept_copies(&world).is_empty());
    assert_no_scratch_left(&world);
}

#[test]
fn a_kept_copy_is_private() {
    let world = World::new();
    Anchor::cast(&world);
    assert_eq!(world.sh("cd ~/.cache/delegate; find copies -prune -perm 700"), "copies\n");
}

#[test]
fn a_damaged_kept_copy_only_costs_time() {
    let world = World::new();
    keep_every_copy(&world);
    assert_exact(&world);
    for damage in
        ["echo garbage >ledger", "rm ledger; mkdir ledger", "rm -rf tree", "rm -rf tree; ln -s ~/../repo tree"]
    {
        world.sh(&format!("cd ~/.cache/delegate/copies/*; {damage}"));
        assert_exact(&world);
    }
}

#[test]
fn a_link_is_judged_again_when_its_target_becomes_ignored() {
    let world = World::new();
    world.sh("echo x >target; ln -s target link");
    Anchor::cast(&world);
    world.sh("echo target >>.gitignore");
    assert_eq!(in_copy(&world, "[ -L link ] || [ -e target ] || echo inert").0, "inert");
}

#[test]
fn each_harness_gets_its_own_omissions_from_a_shared_copy() {
    let world = World::new();
    world.sh("echo {} >opencode.json; git add .");
    let anchor = Anchor::cast(&world);
    world.harness("opencode", &format!("[ ! -e opencode.json ] && {}", replay("opencode")));
    world.json(&["opencode", "safe", "review"]).ok();
    assert_exact(&world);
    assert_eq!(Anchor::now(&world), anchor);
}

#[test]
fn the_copy_of_a_killed_supervisor_is_not_trusted() {
    let world = World::new();
    Anchor::cast(&world);
    world.claude("echo x >>a.txt; mkdir -p ~/.claude; echo $PPID >~/.claude/supervisor; sleep 600");
    let run = world.start(&SAFE);
    let read_pid = || fs::read_to_string(world.home.join(".claude/supervisor")).ok()?.trim().parse().ok();
    kill_process(Pid::from_raw(eventually("the child to start", read_pid)).unwrap(), Signal::KILL).unwrap();
    assert_eq!(run.wait().object()["ok"], false);
    assert_exact(&world);
    assert_no_scratch_left(&world);
}

#[test]
fn concurrent_runs_share_no_copy_and_only_a_few_are_kept() {
    let world = World::new();
    Anchor::cast(&world);
    // Each spoils its copy, and looks at the damage only once all the others have done the same.
    world.claude(&format!(
        r#"{}; echo $NAME >>b.txt; touch ~/.claude/ready$NAME
        until [ $(ls ~/.claude/ready* | wc -l) = 5 ]; do sleep 0.05; done; answer "$(cat b.txt)""#,
        look()
    ));
    let names = ["1", "2", "3", "4", "5"];
    let runs = names.map(|name| Process::start(safe_run(&world).env("NAME", name)));
    for (name, done) in names.into_iter().zip(runs.map(Process::wait)) {
        assert_eq!(done.answer(), format!("b\n{name}"));
        assert_seen_is_source(&world, name);
    }
    assert_eq!(kept_copies(&world).len(), 3);
    assert_exact(&world);
    assert_no_scratch_left(&world);
}

#[test]
fn old_and_surplus_copies_are_evicted() {
    let world = World::new();
    let anchor = Anchor::cast(&world);
    world.sh("cd ~/.cache/delegate/copies; mkdir -p old-0/tree; touch -t 200101010000 old-0");
    world.json(&SAFE).ok();
    assert_eq!(Anchor::now(&world), anchor);
    world.sh("cd ~/.cache/delegate/copies; for n in $(seq 12); do mkdir -p other$n-0/tree; done");
    world.json(&SAFE).ok();
    assert_eq!(kept_copies(&world).len(), 8);
    assert_no_scratch_left(&world);
}
