//! `worktree list|show|prune|gc`, the pool warning and auto-prune.

use std::fs;

use serde_json::json;

use crate::support::work::*;
use crate::support::{World, column, strings};

#[test]
fn list_show_and_prune_agree_on_what_has_come_back() {
    let world = world_with("echo mine >>a.txt");
    let made = ["", "echo x >n", COMMIT, &format!("{COMMIT}; echo x >n")].map(|script| in_worktree(&world, script));
    let wanted =
        ["branch-unmerged-worktree-dirty", "branch-unmerged", "branch-merged-worktree-dirty", "fully-integrated"];
    assert_eq!(column(&world.run("worktree list").ok()["entries"], "integrationStatus"), wanted);
    let shown = world.run("worktree show claude-4").ok();
    assert_eq!(changed(&shown), "A n, A new.txt");
    assert_eq!(shown["aheadBehind"]["vsCurrentHead"]["ahead"], 1);

    world.sh(&format!("git merge -q {}", made[2]["branch"]));
    world.run("worktree prune").fails(2, "prune_filter_required");
    assert_eq!(world.run("worktree prune --merged --older-than 1").ok()["planned"], json!([]));
    let planned = world.run("worktree prune --merged --dry-run").ok();
    assert_eq!(column(&planned["planned"], "alias"), ["claude-3", "claude-1"]);
    assert!(made.iter().all(|run| folder(run).exists()));
    world.run("worktree prune --merged").ok();
    assert_eq!(made.map(|run| folder(&run).exists()), [false, true, false, true]);
    assert_eq!(world.run("worktree remove claude-1").ok()["noop"], true);
}

#[test]
fn a_group_is_removed_as_far_as_is_safe() {
    let world = World::new();
    for script in ["", "echo x >n"] {
        launch(&world, script, &["--isolation", "worktree", "--group", "g"]).ok();
    }
    let result = world.run("worktree remove --group g").object();
    assert_eq!(column(&result["removed"], "alias"), ["claude-1"]);
    assert_eq!(column(&result["errors"], "code"), ["dirty_worktree"]);
}

#[test]
fn gc_names_orphans_and_deletes_no_file() {
    for (damage, reason) in [
        ("rm -r .git/worktrees", "worktree_metadata_missing"),
        ("echo 'gitdir: nowhere' >\"$W/.git\"", "detached_backlink"),
        ("git update-ref -d \"$(git -C \"$W\" symbolic-ref HEAD)\"", "branch_missing"),
        ("rm -rf .git", "source_root_missing"),
    ] {
        let world = World::new();
        let path = folder(&in_worktree(&world, "echo x >n"));
        world.sh(&format!("W='{}'; {damage}", path.display()));
        assert_eq!(column(&world.run("worktree gc").ok()["orphans"], "reason"), [reason]);
        assert!(world.run("worktree remove claude").code == 2 && path.join("n").exists(), "{damage}");
    }
}

#[test]
fn gc_notes_a_missing_folder_once_and_keeps_its_branch() {
    let world = World::new();
    fs::remove_dir_all(folder(&in_worktree(&world, COMMIT))).unwrap();
    let counts =
        ["worktree gc --dry-run", "worktree gc", "worktree gc"].map(|line| world.run(line).ok()["reconciled"].clone());
    assert_eq!(counts, [1, 1, 0]);
    assert!(world.sh("git log --branches --format=%s").contains("work"));
}

#[test]
fn a_full_pool_warns() {
    let world = World::new();
    world.config(&json!({"worktrees": {"poolWarnCount": 1}}));
    let warns = [(); 2].map(|()| in_worktree(&world, "")["warnings"].to_string().contains("worktree prune"));
    assert_eq!(warns, [false, true]);
}

#[test]
fn auto_prune_takes_only_what_has_come_back() {
    let world = World::new();
    let paths = ["", "echo x >n", COMMIT].map(|script| folder(&in_worktree(&world, script)));
    world.config(&json!({"worktrees": {"autoPrune": {"enabled": true, "mergedOlderThanDays": 0}}}));
    world.run("worktree list --no-auto-prune").ok();
    assert!(paths[0].exists());
    world.run("worktree list").ok();
    assert_eq!(paths.map(|path| path.exists()), [false, true, true]);
}

#[test]
fn listing_does_not_hide_an_edit_made_in_the_second_of_the_checkout() {
    let world = World::new();
    in_worktree(&world, "echo x >b.txt");
    std::thread::sleep(std::time::Duration::from_millis(1100));
    for _ in 0..2 {
        assert_eq!(strings(&world.run("worktree list").ok()["entries"][0]["dirtyPaths"]), ["b.txt"]);
    }
}
