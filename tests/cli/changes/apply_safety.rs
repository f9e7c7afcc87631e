//! An apply that cannot run to its end.

use crate::support::work::*;
use crate::support::{World, assert_absent, strings};

#[test]
fn a_live_run_is_refused() {
    let world = World::new();
    let (process, path) = hanging(&world, "echo x >n", &WORKTREE);
    for line in ["apply claude", "worktree remove claude --force"] {
        world.run(line).fails(2, "run_active");
    }
    assert_eq!(world.run("worktree prune --older-than 0 --force").ok()["skipped"][0]["reason"], "run_active");
    assert!(path.join("n").exists() && !world.repo.join("n").exists());
    world.run("worktree remove claude --force --kill-live").ok();
    assert_eq!(process.wait().object()["status"], "cancelled");
    assert_eq!(strings(&world.run("apply claude").ok()["written"]), ["n"]);
}

#[test]
fn a_file_saved_midway_is_kept_and_the_rest_is_rolled_back() {
    let world = world_with("echo z >z");
    in_worktree(&world, "rm -r src; echo f >src; echo x >>a.txt; mkdir d; echo n >d/n; rm b.txt; echo x >>z");
    let mut wanted = tree(&world.repo);
    wrap_git(&world, "case $* in *checkout-index*) echo saved >z; esac");
    world.run("apply claude").fails(2, "apply_failed");
    wanted.insert("z".into(), "file saved\\n".into());
    assert_eq!(tree(&world.repo), wanted);
    assert!(!world.repo.join("d").exists());
}

#[test]
fn a_kill_leaves_each_file_whole_and_the_next_apply_finishes() {
    let world =
        world_with("for n in $(seq 100 199); do printf '%s\\n' $n b c d e f >f$n; done; git add .; git commit -qm f");
    in_worktree(&world, "for f in f*; do echo agent >>$f; done");
    let reset =
        "for n in $(seq 100 199); do printf '%s\\n' $n b c d e f >f$n; done; line 1 mine f100; line 1 mine f150";
    user(&world, reset);
    let before = tree(&world.repo);
    world.run("apply claude").ok();
    let after = tree(&world.repo);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5 {
        user(&world, reset);
        let (mut apply, cue) = (world.start(&["apply", "claude"]), format!("f{}", random.u8(100..199)));
        while apply.child.try_wait().unwrap().is_none() && !world.read(&cue).contains("agent") {
            std::thread::yield_now();
        }
        drop(apply);
        let now = tree(&world.repo);
        assert!(before.iter().all(|(path, old)| [old, &after[path]].contains(&&now[path])));
        world.run("apply claude").ok();
        assert_eq!(tree(&world.repo), after);
    }
}

/// A file with an edit of the user's is renamed by case, and another is in the way of a folder.
fn world_with_a_tangled_change() -> World {
    let world = world_with(LONG);
    in_worktree(&world, "mv long Long; rm b.txt; mkdir b.txt; echo n >b.txt/n; echo agent >>a.txt");
    user(&world, "line 20 U");
    world
}

#[test]
fn an_apply_or_an_undo_that_is_killed_at_any_step_is_finished_by_the_same_command() {
    let world = world_with_a_tangled_change();
    if !can_trace(&world) {
        return;
    }
    let before = tree(&world.repo);
    world.run("apply claude").ok();
    let after = tree(&world.repo);
    for syscall in ["rename", "link"] {
        for nth in 1.. {
            let undo_was_killed = killed_at(&world, "undo claude", syscall, nth);
            world.run("undo claude").ok();
            assert_eq!(tree(&world.repo), before, "undo, at {syscall} {nth}");
            let apply_was_killed = killed_at(&world, "apply claude", syscall, nth);
            world.run("apply claude").ok();
            assert_eq!(tree(&world.repo), after, "apply, at {syscall} {nth}");
            if !undo_was_killed && !apply_was_killed {
                assert!(nth > 3);
                break;
            }
        }
    }
}

#[test]
fn a_removal_or_a_clean_that_is_killed_at_any_step_is_finished_by_the_same_command() {
    for (line, syscall, stride) in [
        ("worktree remove claude-1", "rename", 1),
        ("worktree remove claude-1", "wait4", 2),
        ("worktree remove claude-1", "unlinkat", 4),
        ("clean --older-than 0", "unlinkat", 12),
    ] {
        for nth in (1..).step_by(stride) {
            let world = World::new();
            if !can_trace(&world) {
                return;
            }
            let path = folder(&in_worktree(&world, "echo x >n"));
            resume(&world, "echo y >m");
            world.run("apply claude").ok();
            let was_killed = killed_at(&world, line, syscall, nth);
            assert_absent(&world.run(line).ok(), &["warnings"]);
            assert!(!path.exists(), "{line}, at {syscall} {nth}");
            assert_eq!(
                world.sh("git branch --list 'delegate/*'; git worktree list | tail -n +2"),
                "",
                "{line}, at {syscall} {nth}"
            );
            assert!(
                line.starts_with("worktree") || world.store().join("runs").read_dir().unwrap().count() == 0,
                "at {nth}"
            );
            if !was_killed {
                assert!(nth > 1);
                break;
            }
        }
    }
}
