//! `apply --commit` and `apply --branch`, and what is on a run's own branch.

use serde_json::json;

use crate::support::mcp::Client;
use crate::support::work::*;
use crate::support::{World, assert_contains, can_confine, strings, text, warnings};

/// A staged edit, an unstaged one and a private file.
fn dirty_world() -> World {
    world_with(&format!("{LONG}; line 10 staged; git add long; line 20 unstaged; echo private >notes"))
}

fn added_lines(world: &World, diff: &str) -> String {
    world.sh(&format!("git {diff} | grep '^+[^+]' | tr '\\n' ' '"))
}

fn hook(world: &World, body: &str) {
    world.write("hook", format!("#!/bin/sh\n{body}\n"));
    world.sh("mkdir -p .git/hooks; cp ../hook .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");
}

#[test]
fn a_commit_has_the_agents_change_and_the_users_edits_stay_as_they_were() {
    for options in [&[][..], &WORKTREE] {
        let world = dirty_world();
        launch(&world, "line 2 A; echo n >n; mv b.txt moved; echo key >.env", options).ok();
        let applied = world.json(&["apply", "claude", "--commit", "-m", "-Fix it"]).ok();
        assert_eq!(world.sh("git log -1 --format='%H %s'"), format!("{} -Fix it\n", text(&applied["commit"])));
        assert_contains(&applied["warnings"], &[".env"]);
        let seen = ["show", "diff --cached", "diff"].map(|diff| added_lines(&world, diff));
        assert_eq!(seen, ["+A +n ", "+staged ", "+unstaged "]);
        assert_eq!(world.sh("git status --short"), "MM long\n?? notes\n");
        assert_eq!(world.run("apply claude --commit").ok()["noop"], true);
    }
}

#[test]
fn a_commit_takes_the_agents_message_or_else_the_task_and_can_follow_an_apply() {
    for (script, message) in [(COMMIT, "work\n"), ("echo x >n", "edit\n")] {
        let world = World::new();
        in_worktree(&world, script);
        world.run("apply claude").ok();
        Client::new(&world).call("apply", json!({"handle": "claude", "commit": true})).ok();
        assert_eq!(world.sh("git log -1 --format=%s; git status --short"), message);
        resume(&world, "echo y | tee n new.txt");
        world.run("apply claude --commit").ok();
        assert_eq!(world.sh("git show HEAD:n HEAD:new.txt; git status --short"), "y\ny\n");
    }
}

#[test]
fn an_edit_that_is_bound_up_with_the_users_is_refused_with_its_path() {
    for (script, path) in [
        ("line 20 A", "long"),
        ("echo A >>notes", "notes"),
        ("cp notes copy; git add -A; git commit -qm all", "copy"),
        ("mv notes public; git add -A; git commit -qm all", "public"),
    ] {
        let world = dirty_world();
        let made = in_worktree(&world, &format!("echo n >n; {script}"));
        assert!(!world.sh(&format!("git log -p {}", made["branch"])).contains("private"));
        let before = (tree(&world.repo), git_state(&world));
        for line in ["apply claude --commit", "apply claude --branch b"] {
            assert_eq!(world.run(line).fails(2, "commit_conflict")["paths"], json!([path]), "{line}");
        }
        assert_eq!((tree(&world.repo), git_state(&world)), before);
        world.run("apply claude --commit -- n").ok();
        assert_eq!(added_lines(&world, "show"), "+n ");
    }
}

#[test]
fn hooks_run_and_one_that_refuses_leaves_everything_as_it_was() {
    let world = dirty_world();
    in_worktree(&world, "line 2 A; echo n >n");
    hook(&world, "echo 'lint says no' >&2; exit 1");
    let state = || (tree(&world.repo), world.sh("git rev-parse HEAD; git ls-files --stage"));
    let before = state();
    assert_contains(&world.run("apply claude --commit").fails(2, "commit_failed")["message"], &["lint says no"]);
    assert_eq!(state(), before);
    hook(&world, "echo formatted >n; git add n");
    world.run("apply claude --commit").ok();
    assert_eq!(world.sh("git show HEAD:n; git status --short"), "formatted\nMM long\n?? notes\n");
    world.run("worktree remove claude").ok();
    world.run("undo claude").ok();
    assert!(!world.repo.join("n").exists());
}

#[test]
fn commits_are_signed_if_the_users_are() {
    let world = dirty_world();
    if !world.can("ssh-keygen -q -t ed25519 -N '' -f ../key") {
        return;
    }
    world.sh("git config gpg.format ssh; git config user.signingKey \"${PWD%/*}/key\"; git config commit.gpgSign true");
    in_worktree(&world, "line 2 A; git add -A; git commit -qm all; echo n >n");
    world.run("apply claude --branch b").ok();
    world.run("apply claude --commit").ok();
    assert_eq!(world.sh("for c in HEAD b b~; do git cat-file commit $c; done | grep -c ^gpgsig"), "3\n");
}

#[test]
fn a_branch_keeps_the_agents_commits_and_touches_no_file() {
    let world = dirty_world();
    let script = "line 2 A; git add -A; git commit -qm 'First step'; echo n >n; git add -A; git commit -qm 'Second step'; line 2 B";
    let made = in_worktree(&world, script);
    assert_contains(&made["warnings"], &["commits, in: long"]);
    assert_eq!(world.sh(&format!("git -C {} status --short", made["executionCwd"])), " M long\n?? notes\n");
    let before = (tree(&world.repo), world.sh("cksum .git/index .git/HEAD"));
    world.run("apply claude --branch fix/it --check").ok();
    world.sh("! git rev-parse -q --verify fix/it; git remote add fork ../fork");
    let applied = world.run("apply claude --branch fix/it -m Rest").ok();
    assert_eq!((tree(&world.repo), world.sh("cksum .git/index .git/HEAD")), before);
    assert_eq!(world.sh("git log --format=%s main..fix/it"), "Rest\nSecond step\nFirst step\n");
    assert_eq!(added_lines(&world, "log -p main..fix/it"), "+B +n +A ");
    let [push, request, ..] = strings(&applied["nextActions"])[..] else { panic!("{applied}") };
    assert_eq!(request, "gh pr create --fill --head fix/it --base main");
    assert_eq!(world.sh(&format!("git init -q --bare ../fork; {push} >&2; git -C ../fork branch")), "  fix/it\n");
    assert_eq!(world.run("apply claude --branch fix/it").ok()["noop"], true);
    resume(&world, "echo more >n");
    world.run("apply claude --branch fix/it -m More").ok();
    assert_eq!(world.sh("git log -2 --format=%s fix/it"), "More\nRest\n");
    world.run("worktree remove claude").ok();
}

#[test]
fn the_users_changes_stay_off_the_runs_branch_however_they_are_committed() {
    let mine = format!("{LONG}; line 20 private; echo private | tee notes .env; rm b.txt; echo .env >.worktreeinclude");
    for script in [
        "line 2 A; git add -A; git add -f .env; git commit -qm all",
        "git add -A; git commit -qm mine; line 2 A; git commit -qam own",
        "git checkout -qb other; line 2 A; git add -A; git commit -qm all",
        "line 2 A; git add -A; git commit -qm all; git update-ref refs/remotes/origin/pushed HEAD",
        "git checkout -qb side; line 2 A; git add -A; git commit -qm all; git checkout -q -; git merge -q side; git update-ref refs/tags/t side; git branch -qD side",
        "git checkout -qb side; line 2 A; git add -Af; git commit -qm all; git checkout -q -; echo private >notes",
        "line 2 A; git add -Af; git commit -qm all; git branch second; git tag t",
        "git commit -qm one --allow-empty; git checkout -qb side; line 2 A; git add -Af; git commit -qm all
            git checkout -q -; git merge -q --no-ff --no-edit side",
        "git mv long moved; line 2 A moved; git add -A; git commit -qm all",
        "git add -A; git commit -qm mine; git checkout -q --detach; line 2 A; git commit -qam own",
        "line 2 A; git add -A; git commit -qm all; git rebase -qf main",
    ] {
        let world = world_with(&mine);
        let path = folder(&in_worktree(&world, script));
        resume(&world, "echo n >n; git add -A; git commit -qm more");
        let log = world.sh(&format!("git -C {path:?} log -p --branches --tags HEAD --not main"));
        assert!(log.contains("\n+A\n") && !log.contains("private") && !log.contains("b.txt"), "{script}\n{log}");
        assert_eq!(world.read(path.join("notes")), "private\n");
    }
}

#[test]
fn wrong_requests_are_refused_before_anything_changes() {
    let world = World::new();
    in_worktree(&world, "echo x >n");
    for line in ["--commit --branch b", "--commit --conflicts", "-m text"] {
        world.run(&format!("apply claude {line}")).fails(2, "invalid_option_combination");
    }
    for name in ["main", "a..b", "-x", "HEAD"] {
        world.run(&format!("apply claude --branch={name}")).fails(2, "invalid_branch");
    }
    world.sh("git checkout -qb side HEAD~; echo s >s; git add s; git commit -qm s; git merge -q --no-commit main");
    world.run("apply claude --commit").fails(2, "commit_failed");
    assert!(!world.repo.join("n").exists());
}

#[test]
fn commits_that_the_agent_merged_from_the_user_stay_as_they_are() {
    let world = world_with("echo mine >notes");
    let path = folder(&in_worktree(&world, COMMIT));
    world.sh("git add notes; git commit -qm notes");
    resume(&world, "rm notes; git merge -q --no-edit main");
    world.sh(&format!("git -C {path:?} merge-base --is-ancestor main HEAD; git -C {path:?} cat-file -e HEAD:notes"));
}

#[test]
fn a_hook_that_adds_the_users_edits_gets_no_commit() {
    for body in ["git diff --cached --name-only | xargs git add", "git add notes"] {
        let world = dirty_world();
        in_worktree(&world, "line 2 A");
        hook(&world, body);
        let state = || (tree(&world.repo), world.sh("git rev-parse HEAD; git ls-files --stage"));
        let before = state();
        assert_contains(
            &world.run("apply claude --commit").fails(2, "commit_failed")["message"],
            &["changes of yours"],
        );
        assert_eq!(state(), before);
    }
}

#[test]
fn what_a_hook_fixed_before_it_refused_stays_and_is_said_to() {
    let world = World::new();
    in_worktree(&world, "echo x >n; echo x >>b.txt");
    hook(&world, "echo fixed >n; exit 1");
    assert_contains(&world.run("apply claude --commit").fails(1, "commit_failed")["warnings"], &["rewrote n"]);
    assert_eq!(world.sh("git status --short"), " M b.txt\n?? n\n");
}

#[test]
fn a_hook_from_a_confined_agent_is_not_run_unseen() {
    let world = world_with("git config core.hooksPath hooks");
    if can_confine() {
        let plant = "mkdir hooks; printf '#!/bin/sh\\ntouch ~/escaped' >hooks/pre-commit; chmod +x hooks/pre-commit";
        launch(&world, plant, &["--isolation", "worktree", "--confine"]).ok();
        world.run("apply claude --commit").fails(2, "commit_failed");
        assert!(!world.home.join("escaped").exists());
    }
}

#[test]
fn edits_that_the_user_hides_from_git_stay_hidden() {
    for mark in ["--skip-worktree", "--assume-unchanged"] {
        let world = world_with(&format!("{LONG}; git update-index {mark} long; line 20 private"));
        in_worktree(&world, "line 2 A");
        world.run("apply claude --commit").ok();
        assert_eq!(
            (added_lines(&world, "show").as_str(), world.sh("git status --short").as_str()),
            ("+A ", ""),
            "{mark}"
        );
    }
}

#[test]
fn the_users_edits_come_back_from_a_stash_that_the_agent_forgot() {
    for options in [&WORKTREE[..], &["-w", "--no-confine"]] {
        let world = world_with(&format!("{LONG}; line 20 private; echo private >>a.txt; rm b.txt"));
        let made = launch(&world, "git stash -q; line 2 A; git commit -qam work", options).ok();
        assert_eq!(changed(&made), "M long");
        assert_contains(&made["warnings"], &["put back, in: a.txt, b.txt, long"]);
        world.run("apply claude").ok();
        assert_eq!(added_lines(&world, "diff"), "+private +A +private ");
        assert_eq!(world.sh("git branch --list '*stash*'"), "");
    }
}

#[test]
fn a_change_that_discards_the_users_work_says_so() {
    let world = world_with("echo private | tee notes >>a.txt");
    let warning = ["discards your uncommitted work, in: a.txt, notes"];
    assert_contains(
        &in_worktree(&world, "git stash -q; git stash pop -q; git checkout -q -- .; rm notes")["warnings"],
        &warning,
    );
    assert_contains(&world.run("apply claude").ok()["warnings"], &warning);
    world.run("undo claude").ok();
    assert_eq!(world.sh("cat notes; tail -n1 a.txt"), "private\nprivate\n");
}

#[test]
fn so_does_one_that_edits_the_file_as_well() {
    let world = world_with(&format!("{LONG}; line 20 private"));
    let made = in_worktree(&world, "git checkout -q long; line 2 A");
    assert_contains(&made["warnings"], &["discards your uncommitted work, in: long"]);
    let world = world_with(&format!("{LONG}; line 20 private"));
    assert_eq!(warnings(&in_worktree(&world, "line 20 private-A; line 2 A")), "");
}

#[test]
fn a_folder_of_the_agents_stays_in_the_place_of_a_stashed_file() {
    let world = world_with("echo private >new; git add new");
    assert_eq!(changed(&in_worktree(&world, "git add new; git stash -q; mkdir new; echo x >new/x")), "D new, A new/x");
}

#[test]
fn a_conflict_that_the_agent_left_is_named() {
    let world = world_with(&format!("{LONG}; line 20 private"));
    let made = in_worktree(&world, "git stash -q; line 20 A; git commit -qam work; git stash pop -q || :");
    assert_contains(&made["warnings"], &["conflict unresolved, in: long"]);
}

#[test]
fn a_colon_in_the_repositorys_path_is_no_obstacle() {
    let mut world = world_with("mkdir ../a:b; git clone -q . ../a:b/repo; echo private >>../a:b/repo/a.txt");
    world.repo = world.repo.with_file_name("a:b/repo");
    assert_eq!(changed(&in_worktree(&world, "echo n >n; git add -A; git commit -qm all")), "A n");
}

#[test]
fn a_resumed_agent_can_commit_another_edit_of_its_own_line() {
    let world = world_with(&format!("{LONG}; line 20 private"));
    in_worktree(&world, "line 2 A; git commit -qam one");
    let made = resume(&world, "line 2 B; git commit -qam two");
    assert!(!made["warnings"].to_string().contains("bound up"), "{}", made["warnings"]);
    assert_eq!(added_lines(&world, &format!("diff HEAD {}", made["branch"].as_str().unwrap())), "+B ");
}

#[test]
fn of_a_stash_with_the_work_of_both_the_agents_is_kept_and_named() {
    if !can_confine() {
        return;
    }
    let world = world_with("echo private >>a.txt");
    let made = in_worktree(&world, "echo A >>b.txt; git stash -q");
    let stash = world.sh("git for-each-ref --format='%(refname)' refs/delegate");
    assert_contains(warnings(&made), &[stash.trim(), "put back, in: a.txt"]);
    assert_contains(world.sh(&format!("git stash show -p {stash}")), &["+A"]);
    assert!(!world.sh("git log -p -m --all").contains("private"));
    assert_eq!(strings(&world.run("clean --older-than 0").ok()["keptStashes"]), [stash.trim()]);
}

#[test]
fn an_untracked_file_comes_back_from_a_stash_too() {
    let world = world_with("echo private >notes");
    assert_eq!(changed(&in_worktree(&world, "git stash -qa; echo n >n")), "A n");
}

#[test]
fn a_stashed_edit_that_cannot_be_put_back_conflicts_and_is_not_erased() {
    let world = world_with(&format!("{LONG}; line 20 private"));
    let made = in_worktree(&world, "git stash -q; line 21 A; git commit -qam work");
    assert_contains(&made["warnings"], &["will have a conflict, in: long"]);
    assert!(!warnings(&made).contains("discards"), "{}", warnings(&made));
    assert_eq!(world.run("apply claude").fails(2, "apply_conflict")["paths"], json!(["long"]));
    world.run("apply claude --branch b").ok();
    assert_eq!((added_lines(&world, "diff"), added_lines(&world, "diff main b")), ("+private ".into(), "+A ".into()));
}

#[test]
fn in_place_it_is_said_what_the_agent_did_with_the_users_changes() {
    let mine = "echo private | tee notes >>a.txt";
    for (script, warning) in [
        ("echo A >>a.txt; git add -A; git commit -qm all", "committed your uncommitted changes too, in: a.txt, notes"),
        ("git stash -qu", "brings back, in: a.txt, notes"),
    ] {
        assert_contains(warnings(&launch(&world_with(mine), script, &[]).ok()), &[warning]);
    }
    let world = world_with(mine);
    assert_eq!(warnings(&launch(&world, "echo A | tee n notes b.txt >>a.txt", &[]).ok()), "");
    assert!(!warnings(&resume(&world, "rm n; git commit -qm own b.txt")).contains("uncommitted"));
}

#[test]
fn the_users_commits_on_top_of_an_earlier_turn_are_not_made_again() {
    let world = world_with("echo private >notes");
    let branch = text(&in_worktree(&world, COMMIT)["branch"]).to_owned();
    world.sh(&format!("git merge -q {branch}; git add notes; git commit -qm mine"));
    resume(&world, "git merge -q main; echo n >n; git add n; git commit -qm more");
    assert_eq!(world.sh(&format!("git rev-parse {branch}^")), world.sh("git rev-parse main"));
}

#[test]
fn a_resumed_agent_can_pop_its_stash() {
    if !can_confine() {
        return;
    }
    let world = world_with(&format!("echo older >>b.txt; git stash -q; {LONG}; echo private | tee notes >>a.txt"));
    assert_eq!(changed(&in_worktree(&world, "line 2 A; echo n >n; git stash -qa")), "");
    assert_eq!(changed(&resume(&world, "git stash pop -q")), "M long, A n");
    assert_eq!(world.sh("git for-each-ref refs/delegate; git stash list | wc -l").trim(), "1");
    resume(&world, "for n in $(seq 11); do echo $n >>b.txt; git stash push -qm n$n; done");
    let path = folder(&resume(&world, "git stash list -11 --format=%gs | sed 's/.* //' | tr -d '\\n' >list"));
    assert_eq!(world.read(path.join("list")), "n11n10n9n8n7n6n5n4n3n2n1");
}

#[test]
fn a_stashed_edit_is_not_erased_after_a_resume_and_one_that_was_applied_again_is_no_conflict() {
    let world = world_with(&format!("{LONG}; line 20 private"));
    in_worktree(&world, "line 2 A; git stash -q; git stash apply -q; line 20 'private too'");
    world.run("apply claude --check").ok();

    let world = world_with(&format!("{LONG}; line 20 private"));
    in_worktree(&world, "line 2 A");
    resume(&world, "git stash -q; line 20 B");
    world.run("apply claude").fails(2, "apply_conflict");
    resume(&world, "git stash drop -q");
    world.run("apply claude").fails(2, "apply_conflict");
    resume(&world, "line 20 private; line 3 C");
    world.run("apply claude").ok();
    assert_eq!(added_lines(&world, "diff"), "+C +private ");
}

#[test]
fn work_in_place_is_saved_though_the_agent_has_pruned_the_base() {
    let world = world_with("echo private >notes");
    let script =
        "echo n >n; git add n; git commit -qm new --amend; git reflog expire --expire=now --all; git gc -q --prune=now";
    assert_eq!(changed(&launch(&world, script, &["--no-confine"]).ok()), "A n");
}
