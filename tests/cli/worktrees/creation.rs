//! What a new worktree holds, and what is left when it cannot be made.

use serde_json::json;

use crate::support::World;
use crate::support::work::*;

#[test]
fn the_branch_and_folder_are_named_after_the_run() {
    let world = World::new();
    let made = in_worktree(&world, COMMIT);
    let name = format!("claude-{}", &made["runId"].as_str().unwrap()[4..]);
    assert_eq!(made["branch"], format!("delegate/{name}"));
    let path = folder(&made).strip_prefix(world.home.join(".delegate/worktrees")).unwrap().display().to_string();
    assert_eq!(path.split_once('/').map(|(print, rest)| (print.len(), rest)), Some((12, &*name)));
    assert_eq!(world.sh(&format!("git log -1 --format=%s delegate/{name}; git status --short")), "work\n");
}

#[test]
fn the_agent_finds_the_files_that_the_user_has() {
    let dirty = "echo x >>a.txt; rm b.txt; mkdir -p n/m; echo n >n/m/n";
    let again = |option| format!("rm -rf .git; git init -q {option}; git add .; git commit -qm one; {dirty}");
    let cases = [
        ("", format!("{dirty}; echo s >s; git add s; echo t >>s; echo i >i; git add -N i; chmod +x src/c.txt")),
        ("", "git mv a.txt moved; git rm -q --cached b.txt; ln -s src/c.txt link".into()),
        ("", "rm -r src a.txt; echo f >src; mkdir a.txt; echo g >a.txt/g".into()),
        ("", "git checkout -qb o HEAD~; echo o >>a.txt; git commit -qam o; git merge -q main || true".into()),
        ("", "git checkout -q --detach HEAD~; git update-index --skip-worktree b.txt; echo x >>b.txt".into()),
        ("", format!("{SUBMODULES}; echo x >>sub/deep/d.txt; cd sub; {COMMIT}; echo u >u")),
        ("", format!("git init -q inner; cd inner; {COMMIT}; echo u >u")),
        ("", "git sparse-checkout set other; echo x >>a.txt".into()),
        ("git init -q --object-format=sha256 ../t", again("--object-format=sha256")),
        ("git init -q --ref-format=reftable ../t", again("--ref-format=reftable")),
        (
            "git lfs version",
            "git lfs install; git lfs track '*.big'; seq 99 | tee x.big >y.big; git add .; git commit -qm l; seq 9 >y.big"
                .into(),
        ),
    ];
    for (_, state) in cases.iter().filter(|(needs, _)| needs.is_empty() || World::new().can(needs)) {
        let world = world_with(state);
        let before = git_state(&world);
        let made = in_worktree(&world, "echo more >added; [ ! -e x.big ] || echo more >>x.big");
        let wanted = if state.contains("lfs") { "A added, M x.big" } else { "A added" };
        assert_eq!(changed(&made), wanted, "{state}");
        world.run("apply claude").ok();
        assert_eq!(tree(&folder(&made)), tree(&world.repo), "{state}");
        world.run("worktree remove claude").ok();
        assert_eq!(git_state(&world), before, "{state}");
        assert_eq!(world.sh("find .git -name gitdir; git branch --list 'delegate/*'"), "", "{state}");
    }
}

#[test]
fn an_untracked_symlink_is_carried_only_if_it_stays_inside() {
    let world =
        world_with("echo s >.env; ln -s .env secret; ln -s ../home up; ln -s \"$PWD/a.txt\" abs; ln -s a.txt ok");
    let made = in_worktree(&world, "");
    let links = ["secret", "up", "abs", "ok"].map(|name| folder(&made).join(name).is_symlink());
    assert_eq!(links, [false, false, false, true]);
    assert!(made["warnings"].to_string().contains("3 symlinks") && !folder(&made).join(".env").exists(), "{made}");
}

#[test]
fn a_linked_worktree_or_a_subfolder_can_be_the_source() {
    let mut world = world_with("git worktree add -qb side ../linked HEAD~; echo mine >../linked/u");
    let root = world.root.join("linked");
    world.repo = root.join("src");
    let made = in_worktree(&world, "cd \"$WORKSPACE_ROOT\"; echo x >>src/c.txt");
    world.run("apply claude -- c.txt").ok();
    assert_eq!(tree(&folder(&made)), tree(&root));
    assert_eq!(world.sh("git -C ../../repo status --short"), "");
}

#[test]
fn source_paths_in_the_prompt_lead_into_the_worktree() {
    let world = World::new();
    world.claude("printf %s \"$prompt\" >prompt; answer done");
    let path = folder(&world.run(&format!("--isolation worktree claude work {}/a.txt", world.repo.display())).ok());
    assert!(world.read(path.join("prompt")).contains(&format!("{}/a.txt", path.display())));
}

#[test]
fn another_base_leaves_the_users_changes_out_and_says_so() {
    let world = world_with("echo mine >u");
    let made = launch(&world, "echo x >>b.txt", &["--isolation", "worktree", "--base", "HEAD~"]).ok();
    assert_eq!((world.read(folder(&made).join("a.txt")).as_str(), folder(&made).join("u").exists()), ("one\n", false));
    assert!(made["warnings"].to_string().contains("stay out"), "{made}");
    world.run("apply claude").ok();
    assert_eq!(world.sh("cat a.txt b.txt"), "one\ntwo\nb\nx\n");
}

#[test]
fn included_and_set_up_files_are_there_and_are_no_change() {
    let world = world_with(
        "printf 'deps\\nother\\n' >>.gitignore; printf '.env\\ndeps/\\n' >.worktreeinclude
        echo key >.env; echo o >other; mkdir -p deps/p; echo p >deps/p/p; ln -s \"$PWD/.env\" deps/env",
    );
    let before = tree(&world.repo);
    let script =
        "test ! -e other; grep key .env; grep p deps/p/p; grep ready made; echo x | tee -a .env deps/env deps/p/p";
    let made = launch(&world, script, &["--isolation", "worktree", "--setup", "echo ready >made"]).ok();
    assert_eq!((changed(&made), tree(&world.repo)), (String::new(), before));
    world.run("worktree remove claude").ok();
}

#[test]
fn a_launch_that_fails_leaves_no_branch_or_folder() {
    let broken_filter = "echo 'b.txt filter=x' >.git/info/attributes; git config filter.x.required true
        git config filter.x.clean cat; git config filter.x.smudge false";
    for (state, options, error) in [
        ("", &["--setup", "echo x >junk; exit 3"][..], "setup_failed"),
        (SUBMODULES, &["--setup", "false"], "setup_failed"),
        ("", &["--base", "nowhere"], "invalid_base"),
        (broken_filter, &[], "worktree_create_failed"),
        ("git branch delegate", &[], "branch_collision"),
        ("git checkout -q --orphan new", &[], "missing_git_head"),
    ] {
        let world = world_with(&format!("mkdir -p ~/.claude ~/.delegate/worktrees; {state}"));
        let failed = launch(&world, "touch ~/.claude/ran", &[&WORKTREE, options].concat());
        assert!(failed.code != 0 && failed.object()["error"] == error, "{failed:?}");
        let left = "find ~/.delegate/worktrees -mindepth 2; find .git -name gitdir; git branch --list 'delegate/*'";
        assert_eq!(world.sh(&format!("{left}; find ~/.claude -name ran")), "", "{error}");
    }
}

#[test]
fn sixteen_start_at_once_while_the_config_is_locked() {
    let world = world_with("echo mine >>a.txt; touch .git/config.lock");
    claude_does(&world, COMMIT);
    let launches: Vec<_> = (0..16).map(|_| world.start(&["--isolation", "worktree", "claude", "work", "x"])).collect();
    launches.into_iter().for_each(|launch| assert_eq!(changed(&launch.wait().ok()), "A new.txt"));
    assert_eq!(world.sh("git branch --list 'delegate/*'").lines().count(), 16);
    assert_eq!(world.run("worktree list").ok()["summary"]["statusCounts"], json!({"present": 16}));
}

#[test]
fn isolation_auto_gives_way_to_the_options_that_need_a_worktree() {
    for option in ["--base HEAD", "--forbid-commit"] {
        let plan = World::new().run(&format!("dry-run claude work --isolation auto {option} x")).ok();
        assert_eq!(plan["isolationLifecycle"], "persistent", "{option}");
    }
}
