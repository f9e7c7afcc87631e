//! No removal loses work.

use std::fs;

use serde_json::{Value, json};

use crate::support::work::*;
use crate::support::{World, assert_absent, assert_contains, assert_fields, optional, strings};

const DETACHED: &str = "git checkout -q --detach; echo work >new.txt; git add new.txt; git commit -qm work";

/// Follows the advice of a removal, and gives every saved file and every commit's subject that is then to be had.
fn recover(world: &World, removed: &Value) -> String {
    let follow = |line: &str| match (line.split_once("are saved in "), line.split_once("come back with: ")) {
        (Some((_, folder)), _) => format!("grep -rhI '' '{folder}' || true"),
        (_, Some((_, command))) if command.contains(" clone ") => {
            format!("{command} ../back; git -C ../back log --all")
        }
        (_, Some((_, command))) => command.to_owned(),
        _ => String::new(),
    };
    let advice: Vec<String> = optional(removed, "recovery").into_iter().flat_map(strings).map(follow).collect();
    world.sh(&format!("{}\ngit log --all --format=%s; git submodule -q foreach git log --all", advice.join("\n")))
}

#[test]
fn work_is_refused_and_when_forced_away_can_be_had_back() {
    let absent = format!("{SUBMODULES}; git submodule -q deinit -f sub; rm -rf .git/modules");
    let nested = "git init -q inner; git -C inner commit -qm first --allow-empty";
    for (state, script, error) in [
        ("", "echo work >n", "dirty_worktree"),
        ("echo mine >>a.txt", "echo work >>a.txt", "dirty_worktree"),
        ("git config status.showUntrackedFiles no", "echo work >n", "dirty_worktree"),
        ("", "git update-index --assume-unchanged a.txt; echo work >>a.txt", "dirty_worktree"),
        ("", "git update-index --skip-worktree a.txt; echo work >>a.txt", "dirty_worktree"),
        ("", "echo work >n; git add n; rm n", "dirty_worktree"),
        ("", COMMIT, "unmerged_branch"),
        ("", DETACHED, "unmerged_branch"),
        ("", &format!("{DETACHED}; git checkout -q -"), "unmerged_branch"),
        ("", &format!("git checkout -qb other; {COMMIT}"), "unmerged_branch"),
        ("", &format!("git init -q inner; cd inner; {COMMIT}"), "dirty_worktree"),
        (nested, &format!("cd inner; git checkout -qb side; {COMMIT}; git checkout -q main"), "dirty_worktree"),
        (SUBMODULES, "echo work >sub/deep/n", "dirty_worktree"),
        (SUBMODULES, &format!("cd sub; {COMMIT}"), "unmerged_branch"),
        (&absent, "echo work >sub/n", "dirty_worktree"),
        (&absent, &format!("git submodule -q update --init; cd sub; git checkout -q main; {COMMIT}"), "dirty_worktree"),
    ] {
        let world = world_with(state);
        let path = folder(&in_worktree(&world, script));
        let before = tree(&path);
        world.run("worktree remove claude").fails(2, error);
        world.run("worktree prune --merged").ok();
        world.run("worktree gc").ok();
        assert_eq!(tree(&path), before, "{script}");
        let removed = world.run("worktree remove claude --force").ok();
        assert!(!path.exists() && recover(&world, &removed).contains("work\n"), "{script}: {removed}");
    }
}

#[test]
fn commits_keep_a_branch_unless_that_is_forced_too() {
    for script in [COMMIT, DETACHED] {
        for lines in [
            &["worktree remove claude --keep-branch"][..],
            &["worktree prune --older-than 0"],
            &["apply claude", "worktree remove claude"],
        ] {
            let world = World::new();
            let path = folder(&in_worktree(&world, script));
            lines.iter().for_each(|line| drop(world.run(line).ok()));
            assert!(!path.exists() && world.sh("git log --branches --format=%s").contains("work"), "{lines:?}");
        }
    }
}

#[test]
fn an_apply_does_not_vouch_for_edits_made_by_hand() {
    for (edit, error) in [
        ("echo hand >>n", "dirty_worktree"),
        ("echo hand >>.env", "dirty_worktree"),
        ("git commit -qm hand --allow-empty", "unmerged_branch"),
    ] {
        let world = world_with(LONG);
        let path = folder(&in_worktree(&world, "echo x | tee n .env"));
        user(&world, &format!("cd '{}'; {edit}", path.display()));

        world.run("apply claude").ok();
        world.run("worktree remove claude").fails(2, error);
    }
}

#[test]
fn a_failing_git_is_never_read_as_clean() {
    for (verb, error) in [("status", "dirty_check_failed"), ("rev-list", "merge_check_failed")] {
        let world = World::new();
        let path = folder(&in_worktree(&world, COMMIT));
        wrap_git(&world, &format!("case $* in *' {verb} '*) exit 128; esac"));
        world.run("worktree remove claude").fails(2, error);
        assert_eq!(world.run("worktree prune --older-than 0").ok()["skipped"][0]["reason"], error);
        assert_fields(&world.run("worktree list").ok()["entries"][0], json!({"fullyIntegrated": null}));
        assert!(path.exists());
    }
}

#[test]
fn a_record_or_a_link_that_leads_to_the_source_removes_nothing() {
    for by_link in [false, true] {
        let world = World::new();
        let made = in_worktree(&world, "");
        let (path, repo) = (made["executionCwd"].as_str().unwrap(), world.repo.to_str().unwrap());
        if by_link {
            world.sh(&format!("rm -rf '{path}'; ln -s '{repo}' '{path}'"));
        } else {
            let manifest = world.record(&made).join("manifest.json");
            fs::write(&manifest, world.read(&manifest).replace(path, repo)).unwrap();
        }
        let before = tree(&world.repo);
        world.run("worktree remove claude --force").fails(2, "source_root_guard");
        world.run("worktree prune --older-than 0 --force");
        assert_eq!(tree(&world.repo), before);
    }
}

#[test]
fn a_worktree_that_holds_another_stays() {
    let world = World::new();
    let path = folder(&in_worktree(&world, ""));
    world.sh(&format!("git worktree add -q --detach '{}/.env'", path.display()));
    world.run("worktree remove claude --force").fails(2, "dirty_worktree");
}

#[test]
fn commits_outlive_a_folder_deleted_by_hand() {
    for (state, script) in [("", DETACHED), (SUBMODULES, &format!("cd sub; {COMMIT}"))] {
        let world = world_with(state);
        fs::remove_dir_all(folder(&in_worktree(&world, script))).unwrap();
        assert!(world.run("worktree gc").ok()["warnings"].to_string().contains("no branch has"), "{script}");
        world.run("worktree remove claude").fails(2, "unmerged_branch");
        let removed = world.run("worktree remove claude --keep-branch").ok();
        assert!(recover(&world, &removed).contains("work\n"), "{script}");
    }
}

#[test]
fn clean_keeps_what_a_forced_removal_saved() {
    let world = World::new();
    let made = in_worktree(&world, "echo x >n");
    world.run("apply claude").ok();
    world.sh(&format!("echo mine >{}/by-hand", made["executionCwd"]));
    world.run("worktree remove claude --discard-uncommitted").ok();
    world.run("clean --older-than 0").ok();
    assert_eq!(world.read(world.record(&made).join("salvage/by-hand")), "mine\n");
}

#[test]
fn clean_keeps_work_whose_apply_was_undone() {
    let world = World::new();
    in_worktree(&world, "echo x >>a.txt");
    world.run("apply claude").ok();
    world.sh("git checkout -q a.txt");
    assert_eq!(world.run("clean --older-than 0").ok()["kept"][0]["alias"], "claude-1");
    world.run("apply claude").ok();
    world.run("clean --older-than 0").ok();
    world.run("diff claude-1").fails(2, "unknown_handle");
}

#[test]
fn work_that_no_diff_has_is_named() {
    let world = world_with("echo out/ >>.gitignore; git commit -qam ignore");
    let made = in_worktree(&world, "sleep 0.05; mkdir out; echo x >out/report");
    assert_contains(&made["warnings"], &["goes when the worktree does: out"]);
    world.sh(&format!("echo mine >{}/by-hand", made["executionCwd"]));
    let applied = world.run("apply claude").ok();
    assert_contains(&applied["warnings"], &["by-hand"]);
    assert_absent(&applied, &["nextActions"]);
    world.sh("git clean -qfdx");
    let listed = world.run("worktree list").ok();
    assert_eq!(listed["entries"][0]["executionCwd"], made["executionCwd"]);
    world.sh("rm -r ~/.delegate/store");
    assert_contains(&world.run("worktree list").ok()["warnings"], &[made["executionCwd"].as_str().unwrap()]);
}

#[test]
fn clean_names_each_branch_that_it_leaves() {
    let world = World::new();
    let made = ["echo x >n", COMMIT].map(|script| in_worktree(&world, script));
    for line in ["apply claude-1", "apply claude-2"] {
        world.run(line).ok();
    }
    for line in ["clean --older-than 0 --dry-run", "clean --older-than 0"] {
        assert_eq!(world.run(line).ok()["keptBranches"], json!([made[1]["branch"]]), "{line}");
    }
}
