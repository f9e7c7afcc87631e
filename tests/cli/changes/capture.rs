//! What a work run is said to have changed.

use crate::support::work::*;
use crate::support::{World, assert_absent, assert_contains, strings};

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
        ("echo mine >>a.txt; mkdir u; echo u >u/u", "touch a.txt b.txt u/u; echo key >.env", ""),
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
            "M .gitignore, A out/k, R z",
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
                _ if options.is_empty() => continue,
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
fn a_broken_git_is_not_reported_as_no_change() {
    for damage in ["echo broken >.git/index", "rm -rf .git"] {
        let world = world_with("git init -q ..");
        let ended = launch(&world, &format!("echo x >n; {damage}"), &[]).object();
        assert_absent(&ended, &["workSummary"]);
        assert_contains(&ended["warnings"], &["unknown"]);
        world.sh("git init -q");
        world.run("diff claude").fails(2, "changes_unavailable");
    }
}

#[test]
fn a_name_that_git_refuses_is_still_reported() {
    let world = World::new();
    let made = in_worktree(&world, "mkdir src/.GIT; echo x | tee src/.GIT/x n");
    assert_eq!(made["workSummary"]["changedFilesCount"], 2 - usize::from(world.repo.join("A.TXT").exists()));
    assert_eq!(strings(&world.run("apply claude").ok()["written"]), ["n"]);
}

#[test]
fn edits_between_runs_are_not_the_agents() {
    let world = world_with(LONG);
    launch(&world, "line 2 A", &["--verify", "echo checked >>long"]).ok();
    user(&world, "line 10 U");
    resume(&world, "line 20 B");
    let patch = world.text(&["diff", "claude"]).stdout;
    assert_eq!(patch.lines().filter(|line| line.starts_with('+')).collect::<Vec<_>>(), ["+++ b/long", "+A", "+B"]);
    assert_eq!(world.run("apply claude").ok()["noop"], true);
}
