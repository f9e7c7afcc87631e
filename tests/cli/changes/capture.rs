//! What a work run is said to have changed.

use crate::support::work::*;
use crate::support::{World, assert_absent, assert_contains, eventually, strings};

#[test]
fn every_kind_of_edit_in_place_is_reported_and_nothing_else() {
    for (state, script, wanted) in EDITS {
        // An index that has settled is trusted to say what has not changed.
        assert_eq!(
            changed(&launch(&world_with(&format!("{state}\nsleep 0.05")), script, &[]).ok()),
            *wanted,
            "{script}"
        );
    }
}

#[test]
fn files_are_compared_with_how_the_agent_found_them() {
    for (state, script, wanted) in [
        ("echo mine >>a.txt; mkdir u; echo u >u/u", "touch a.txt b.txt u/u", ""),
        ("", &format!("{COMMIT}; git reset -q --hard HEAD~"), ""),
        (
            "echo mine >>a.txt; rm b.txt; echo u >u; sleep 0.1",
            "git show :a.txt >a.txt; echo b >b.txt; rm u",
            "M a.txt, A b.txt, D u",
        ),
        ("echo u >u", "git rm -q --cached b.txt; printf 'b.txt\\nu\\n' >>.gitignore", "M .gitignore"),
        ("echo key >.env; sleep 0.1", "echo other >.gitignore", "M .gitignore"),
        (
            "mkdir .env; echo k >.env/k; sleep 0.1",
            "mv .env out; mv b.txt z; : >.gitignore",
            "M .gitignore, R out/k, R z",
        ),
    ] {
        let world = world_with(state);
        // Where times are in whole seconds, a fresh file cannot be told from a new one.
        if std::os::unix::fs::MetadataExt::ctime_nsec(&world.repo.metadata().unwrap()) != 0 {
            assert_eq!(changed(&launch(&world, script, &[]).ok()), wanted, "{script}");
        }
    }
}

#[test]
fn capturing_leaves_the_repository_as_it_was() {
    let world = world_with("echo s >s; git add s; echo mine >>a.txt; touch b.txt");
    let state = || (git_state(&world), world.sh("git count-objects"));
    let before = state();
    assert_eq!(changed(&launch(&world, "echo x >>s; echo n >n", &[]).ok()), "A n, M s");
    world.text(&["diff", "claude"]);
    assert_eq!(state(), before);
}

#[test]
fn a_plain_folder_has_changes_too() {
    let world = world_with("rm -rf .git");
    assert_eq!(changed(&launch(&world, "echo x >>a.txt; rm b.txt", &[]).ok()), "M a.txt, D b.txt");
    assert!(world.text(&["diff", "claude"]).stdout.contains(" two\n+x\n") && !world.repo.join(".git").exists());
}

#[test]
fn work_is_kept_however_the_run_ends() {
    for options in [&[][..], &WORKTREE] {
        for ending in ["failed", "cancelled", "timed out", "lost"] {
            let (world, script) = (World::new(), "echo x >n");
            let ended = match ending {
                "failed" => launch(&world, "echo x >n; exit 7", options),
                "timed out" => {
                    let ended = launch(&world, "echo x >n; sleep 600", &[options, &["--timeout", "2"]].concat());
                    // A loaded machine may not have got as far as the edit.
                    if !folder(&ended.object()).join("n").exists() {
                        continue;
                    }
                    ended
                }
                "cancelled" => {
                    let (process, _) = hanging(&world, script, options);
                    world.run("cancel claude-1").ok();
                    process.wait()
                }

                _ => {
                    let (process, _) = hanging(&world, script, options);
                    world.sh("read -r supervisor _ <~/.claude/mark; kill -9 \"$supervisor\"");
                    process.wait()
                }
            };
            assert!(ended.code != 0 && changed(&ended.object()) == "A n", "{ending}: {ended:?}");
            assert_eq!(listed(&world.run("diff claude").ok()["files"]), "A n", "{ending}");
        }
    }
}

#[test]
fn a_capture_that_failed_is_no_success_and_is_done_again() {
    for options in [&[][..], &WORKTREE] {
        let world = World::new();
        let script = r#"echo x >n; echo x >>a.txt; index=$(git rev-parse --git-path index); cp "$index" ~/.claude/index; echo broken >"$index""#;
        world.mark("index");
        let ended = launch(&world, script, options).fails(1, "capture_failed");
        assert_absent(&ended, &["workSummary"]);
        world.run("diff claude").fails(2, "changes_unavailable");
        assert!(options.is_empty() || world.run("clean --older-than 0").ok()["kept"][0]["alias"] == "claude-1");
        world.sh(&format!("cd {}; cp ~/.claude/index \"$(git rev-parse --git-path index)\"", ended["executionCwd"]));
        let snapshot = world.run("snapshot claude").ok();
        assert_eq!((snapshot["status"].as_str(), changed(&snapshot).as_str()), (Some("succeeded"), "M a.txt, A n"));
        assert_absent(&snapshot, &["sealMismatch"]);
    }
}

#[test]
fn another_repository_further_up_is_not_taken_for_the_runs() {
    launch(&world_with("git init -q .."), "echo x >n; rm -rf .git", &[]).fails(1, "capture_failed");
}

#[test]
fn tracked_files_are_saved_though_the_untracked_ones_cannot_be() {
    let world = World::new();
    let script = "echo x >>a.txt; head -c 40000000 /dev/zero >big; git config filter.x.clean false; git config filter.x.required true
        echo 'big filter=x' >.gitattributes";
    launch(&world, script, &["--isolation", "worktree", "--no-confine"]).fails(1, "capture_failed");
    assert_eq!(
        strings(&world.run("apply claude").fails(1, "apply_incomplete")["written"]),
        [".gitattributes", "a.txt"]
    );
    world.run("worktree remove claude").fails(2, "dirty_check_failed");
    world.sh("git config --remove-section filter.x");
    assert_eq!(strings(&world.run("apply claude").ok()["written"]), ["big"]);
}

#[test]
fn ignored_files_that_the_agent_wrote_count_and_generated_ones_do_not() {
    for options in [&[][..], &WORKTREE] {
        let world =
            world_with("printf 'lib/\\ntarget/\\nnode_modules/\\n*.pyc\\n' >>.gitignore; git commit -qam ignore");
        let script = "mkdir -p src/lib/node_modules target; echo x | tee .env src/lib/u.sh src/lib/node_modules/m target/o src/c.pyc";
        let made = launch(&world, script, options).ok();
        assert_eq!(strings(&made["workSummary"]["ignoredFiles"]), [".env", "src/lib/u.sh"]);
        assert_eq!(changed(&made), "A .env, A src/lib/u.sh");
        if !options.is_empty() {
            world.run("worktree remove claude").fails(2, "dirty_worktree");
            assert_contains(&world.run("apply claude").ok()["warnings"], &["src/lib/u.sh"]);
            world.run("worktree remove claude").ok();
        }
        assert_eq!(world.read("src/lib/u.sh"), "x\n");
    }
}

#[test]
fn an_ignored_folder_too_bulky_to_capture_is_named_and_kept() {
    let world = world_with("echo data/ >>.gitignore; git commit -qam ignore");
    assert_contains(&in_worktree(&world, "mkdir data; cd data; seq 2100 | xargs touch")["warnings"], &["data"]);
    world.run("apply claude").fails(1, "apply_incomplete");
    world.run("worktree remove claude").fails(2, "dirty_worktree");
}

#[test]
fn a_summary_is_of_the_whole_chain() {
    for options in [&[][..], &WORKTREE] {
        let world = World::new();
        launch(&world, COMMIT, options).ok();
        let resumed = resume(&world, "echo x >>b.txt; git commit -qam more");
        assert_eq!(changed(&resumed), "M b.txt, A new.txt");
        assert_eq!(resumed["workSummary"]["commitsCreatedCount"], 2);
    }
}

#[test]
fn a_second_run_in_place_waits_its_turn_and_can_be_cancelled() {
    let world = World::new();
    let (first, _) = hanging(&world, "echo x >one", &[]);
    claude_does(&world, "echo x >two");
    let is_waiting =
        |alias: &str| world.run(&format!("snapshot {alias}")).stdout.contains("waiting for claude-1").then_some(());
    let [second, third] = ["claude-2", "claude-3"].map(|alias| {
        let process = world.start(&["claude", "work", "edit"]);
        eventually("the wait", || is_waiting(alias));
        process
    });
    world.run("cancel claude-3").ok();
    third.wait().fails(1, "cancelled_by_user");
    assert!(!world.repo.join("two").exists());
    world.run("cancel claude-1").ok();
    let second = second.wait();
    assert_contains(&second.stderr, &["waiting for claude-1"]);
    assert_eq!([first.wait().object(), second.ok()].map(|run| changed(&run)), ["A one", "A two"]);
}

#[test]
fn a_call_whose_files_cannot_be_stored_fails_and_keeps_them() {
    let world = World::new();
    world.run("claude work x").ok();
    std::fs::write(world.store().join("artifacts"), "").unwrap();
    world.claude("echo precious >made; answer done");
    world.run("claude call x").fails(1, "capture_failed");
    world.run("claude work x").ok();
    assert_eq!(world.sh("cat ~/.cache/delegate/unkept-*/made"), "precious\n");
}

#[test]
fn a_name_that_git_refuses_is_still_reported() {
    let world = World::new();
    let made = in_worktree(&world, "mkdir src/.GIT; echo x | tee src/.GIT/x n");
    assert_eq!(made["workSummary"]["changedFilesCount"], 2 - usize::from(world.repo.join("A.TXT").exists()));
    assert_eq!(strings(&world.run("apply claude").object()["written"]), ["n"]);
}

#[test]
fn edits_between_runs_in_place_are_not_the_agents() {
    let world = world_with(LONG);
    launch(&world, "line 2 A", &[]).ok();
    user(&world, "line 10 U");
    resume(&world, "line 20 B");
    let patch = world.text(&["diff", "claude"]).stdout;
    assert_eq!(patch.lines().filter(|line| line.starts_with('+')).collect::<Vec<_>>(), ["+++ b/long", "+A", "+B"]);
    assert_eq!(world.run("apply claude").ok()["noop"], true);
}
