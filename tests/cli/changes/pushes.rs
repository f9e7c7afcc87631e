//! What an agent in a worktree pushes, while the user has uncommitted changes.

use crate::support::work::*;
use crate::support::{assert_contains, can_confine, has, text};

#[test]
fn the_users_untracked_files_are_not_pushed_and_edits_to_them_still_count() {
    let world = world_with(
        "git init -q --bare ../fork; mkdir -p ~/.config/git; echo '*.bak' >~/.config/git/ignore
        echo private | tee notes 'src/[a] *' >'#x '",
    );
    let script =
        "echo A >>notes; touch n x.bak src/notes; git add -A; git commit -qm all; git push -q ~/../fork HEAD:main";
    assert_eq!(changed(&launch(&world, script, &WITH_FORK).ok()), "A n, M notes, A src/notes, A x.bak");
    assert_eq!(world.sh("git -C ../fork show --format= --name-only main"), "n\nsrc/notes\n");
}

#[test]
fn the_users_edits_are_not_pushed_and_the_agents_are() {
    for commit in [
        "git commit -qam work",
        "git commit -qnam work",
        "git mv long moved; git commit -qam work",
        "git add -f notes; git commit -qam work",
        "git switch -qc topic; git commit -qam one; line 2 A2; git commit -qam two; git tag -am v1 v1",
        "git commit -qam one; git commit -q --amend -am two",
    ] {
        for options in [&WITH_FORK[..], &["-w", "--no-confine"]] {
            let world = world_with(&format!("{FORK}; {LONG}; line 20 private; echo private notes >notes; rm a.txt"));
            let script = format!("line 2 A; {commit}; git push -q --no-verify --tags fork HEAD:main");
            let made = launch(&world, &script, options).ok();
            let pushed = pushed(&world);
            assert!(pushed.contains("\n+A\n") && !pushed.contains("private"), "{commit}: {pushed}");
            assert_contains(world.sh("git -C ../fork ls-tree main").as_str(), &["a.txt"]);
            assert_contains(&made["warnings"], &["taken out of the agent's commits, in: a.txt"]);
            assert!(!made["warnings"].to_string().contains("still on"), "{commit}: {}", made["warnings"]);
            assert_eq!(world.sh("git fsck --no-dangling; git -C ../fork fsck --no-dangling"), "");
        }
    }
}

#[test]
fn a_push_that_gets_past_the_path_is_refused_and_then_works() {
    for push in
        ["PATH=${PATH#*:} git push -q fork HEAD:early", "git push -q fork $(git rev-parse HEAD):refs/heads/early"]
    {
        let world = world_with(&format!("{FORK}; {LONG}; line 20 private"));
        let script = format!("line 2 A; git commit -qam work; {push} 2>said || git push -q fork HEAD:main");
        let path = folder(&launch(&world, &script, &WITH_FORK).ok());
        assert_eq!(world.sh("git -C ../fork branch").trim(), "* main");
        assert!(!pushed(&world).contains("private"));
        assert_contains(world.read(path.join("said")), &["nothing was pushed", "changes to long"]);
    }
}

#[test]
fn a_push_from_another_checkout_or_a_submodule_is_guarded_and_an_unrelated_one_is_not() {
    let world = world_with(&format!("{FORK}; {SUBMODULES}; {LONG}; line 20 private; echo private >>sub/s.txt"));
    let script = r#"git diff long >"$TMPDIR/p"; git worktree add -q -b pr "$TMPDIR/w"
        (cd "$TMPDIR/w"; git apply ../p; line 2 A; git commit -qam work; git push -q fork pr)
        echo n >sub/n; git -C sub add -A; git -C sub commit -qm inner; git -C sub push -q ~/../fork HEAD:refs/heads/inner
        git init -q "$TMPDIR/o"; cp long "$TMPDIR/o/"; cd "$TMPDIR/o"; git add .; git commit -qm o
        git init -q --bare ../r; git push -q ../r HEAD:main; git -C ../r show main:long | grep -q private"#;
    launch(&world, script, &WITH_FORK).ok();
    let pushed = pushed(&world);
    assert!(pushed.contains("\n+A\n") && pushed.contains("\n+n\n") && !pushed.contains("private"), "{pushed}");
}

#[test]
fn no_roundabout_push_has_anything_of_the_users() {
    let lends = "echo .env >.worktreeinclude; git add .worktreeinclude; git commit -qm lend; echo private >.env";
    let nested = r#"if [ "$DELEGATE_DEPTH" = 1 ]; then delegate claude work --writable ~/../fork x; else git commit -qam work; git push -q fork HEAD:main; fi"#;
    for (mine, script) in [
        (lends, "git add -f .env; git commit -qm work; git push -q fork HEAD:main"),
        ("echo private >>a.txt", "git stash -q; git branch wip stash@{0}; git push -q fork wip:main"),
        (
            "echo private >notes",
            "cp notes n; git add n; git commit -qm a; git rm -q n; git commit -qm b; git push -q fork HEAD:main",
        ),
        ("echo private >>a.txt", nested),
        ("echo private >>a.txt", "git commit -qam work; git -C $(git rev-parse --git-dir) push -q fork HEAD:main"),
        (
            "echo private >>a.txt",
            "git commit -qam work; git clone -q . $TMPDIR/c; cd $TMPDIR/c; git push -q ~/../fork HEAD:main",
        ),
        (
            "echo private >>a.txt",
            "git commit -qam work; git worktree add -qb pr $TMPDIR/w; cd $TMPDIR/w; git push -q fork pr:main",
        ),
    ] {
        let world = world_with(&format!("{FORK}; {mine}"));
        world.install();
        launch(&world, script, &WITH_FORK).ok();
        let pushed = pushed(&world);
        assert!(pushed.contains("a.txt") && !pushed.contains("private"), "{script}: {pushed}");
    }
}

#[test]
fn a_users_edit_of_an_lfs_file_is_not_uploaded() {
    let world = world_with(FORK);
    if !has("git-lfs", world.command("git").args(["lfs", "version"]).output().unwrap().status.success()) {
        return;
    }
    world.sh(
        "git lfs install >&2; git lfs track '*.bin' >&2; echo one | tee a.bin >u.bin; git add -A; git commit -qm lfs
        git push -q fork main; echo private >>u.bin",
    );
    let script = "echo A >>a.bin; git commit -qam work; PATH=${PATH#*:}; git push -q fork HEAD:main || git push -q fork HEAD:main";
    launch(&world, script, &WITH_FORK).ok();
    assert_eq!(world.sh("cat ../fork/lfs/objects/*/*/* | sort -u"), "A\none\n");
}

#[test]
fn a_git_of_the_users_that_looks_for_the_next_on_the_path_still_works() {
    let world = world_with("echo private >>a.txt");
    wrap_git(
        &world,
        r#"IFS=:; for next in $PATH; do [ ! -x "$next/git" ] || [ "$next/git" -ef "$0" ] || exec "$next/git" "$@"; done"#,
    );
    assert_eq!(
        changed(&launch(&world, "git mv b.txt c.txt; git rm -qf c.txt", &["-w", "--timeout", "60"]).ok()),
        "D b.txt"
    );
}

#[test]
fn a_check_does_not_push_the_users_edits() {
    let world = world_with(&format!("{FORK}; {LONG}; line 20 private"));
    let check = ["--verify", "git commit -qam check && git push -q fork HEAD:main"];
    launch(&world, "line 2 A", &[&WITH_FORK[..], &check].concat()).ok();
    let pushed = pushed(&world);
    assert!(pushed.contains("\n+A\n") && !pushed.contains("private"), "{pushed}");
}

#[test]
fn what_the_agent_pulls_is_not_made_again() {
    let world = world_with(&format!(
        "{FORK}; {LONG}; git push -q fork main; git clone -q ../fork ../other; (cd ../other; line 2 up; git commit -qam up; git push -q)
        line 2 private"
    ));
    let script = "git stash -q; echo n >n; git add n; git commit -qm work; git pull -q --rebase fork main; git push -q fork HEAD:main";
    let made = launch(&world, script, &WITH_FORK).ok();
    assert_eq!(
        world.sh(&format!("git rev-parse {}", text(&made["branch"]))),
        world.sh("git -C ../fork rev-parse main")
    );
    assert!(!made["warnings"].to_string().contains("still on"), "{}", made["warnings"]);
}

#[test]
fn an_edit_that_is_bound_up_with_the_users_is_not_pushed_and_still_lands() {
    let world = world_with(&format!("{FORK}; {LONG}; line 20 private"));
    let made = launch(&world, "line 20 private-A; git commit -qam work; ! git push -q fork HEAD:main", &WITH_FORK).ok();
    assert_eq!(world.sh("git -C ../fork branch"), "");
    assert_contains(&made["warnings"], &["bound up with yours, in: long"]);
    world.run("apply claude").ok();
    assert_eq!(world.sh("sed -n 20p long"), "private-A\n");
}

#[test]
fn a_push_with_no_variables_is_refused_and_the_config_says_how_to_push() {
    if !can_confine() {
        return;
    }
    let world = world_with(&format!("{FORK}; {SUBMODULES}; {LONG}; line 20 private; echo private >>sub/s.txt"));
    world.sh("git -C ../fork config receive.advertisePushOptions true");
    let script = r#"bare() { ! env -i PATH="${PATH#*:}" git "$@" 2>said && grep -qE 'push options|signed push' said; }
        line 2 A; git -C sub commit -qam inner; git commit -qam work
        bare push --no-verify fork HEAD:refs/heads/bare; bare -C sub push ~/../fork HEAD:refs/heads/inner
        git worktree add -qb pr "$TMPDIR/w"; bare -C "$TMPDIR/w" push fork pr
        bare push -o ci.skip fork HEAD:refs/heads/bare
        advised=$(env -i PATH="${PATH#*:}" git config push.pushOption | tail -n1)
        env -i HOME="$HOME" PATH="${PATH#*:}" "$advised" push -q fork HEAD:main"#;
    launch(&world, script, &WITH_FORK).ok();
    assert_eq!(world.sh("git -C ../fork branch").trim(), "* main");
    assert!(pushed(&world).contains("\n+A\n") && !pushed(&world).contains("private"));
}

#[test]
fn the_users_push_options_are_sent() {
    let mut world = world_with(r#"mkdir "../a='[*]"; git clone -q . "../a='[*]/repo""#);
    world.repo = world.repo.with_file_name("a='[*]/repo");
    world.sh(&format!(
        r#"{FORK}; git -C ../fork config receive.advertisePushOptions true; git config push.pushOption ci.skip
        mkdir -p ../fork/hooks; printf '#!/bin/sh\necho $GIT_PUSH_OPTION_COUNT $GIT_PUSH_OPTION_0 >>got' >../fork/hooks/pre-receive
        chmod +x ../fork/hooks/pre-receive; echo private >>a.txt"#
    ));
    launch(&world, "git push -q fork HEAD:main; PATH=${PATH#*:} git push -q fork HEAD:second", &WITH_FORK).ok();
    assert_eq!(world.sh("cat ../fork/got"), "1 ci.skip\n1 ci.skip\n");
}

#[test]
fn with_no_sandbox_a_commit_that_was_pushed_past_the_guard_is_named() {
    let world = world_with(&format!("{FORK}; echo private >>a.txt"));
    let script = r#"unset GIT_EXEC_PATH; PATH=${PATH#*:}; git commit -qam all; git push -q fork HEAD:main"#;
    assert_contains(
        &launch(&world, script, &["-w", "--no-confine"]).ok()["warnings"],
        &["still on: refs/remotes/fork/main"],
    );
}

#[test]
fn a_resumed_agent_pushes_to_the_branch_that_it_pushed_before_and_to_no_other() {
    if !can_confine() {
        return;
    }
    let topic = "git switch -qc topic; git push -qu fork HEAD";
    for (first, second, third, pushed_to) in [
        (topic, ":", "git push", "topic"),
        ("git push -qu fork HEAD", "git push -qu fork HEAD; git push -q", "git push", "delegate/t"),
        ("git switch -qc topic fork/main", ":", "git push", ""),
        (topic, "git switch -qc experiment", "git push", ""),
        (topic, ":", "git branch fix fork/main; git update-ref refs/heads/fix HEAD; git push fork fix", "fix"),
    ] {
        let world = world_with(&format!("{FORK}; git push -q fork main"));
        launch(&world, &format!("{first}; {COMMIT}"), &[&WITH_FORK[..], &["--name", "t"]].concat()).ok();
        resume(&world, second);
        resume(&world, &format!("git commit -qm last --allow-empty; {third} >&2 || :"));
        let has_last = world.sh("git -C ../fork branch --format='%(subject) %(refname:short)' | sed -n 's/^last //p'");
        assert_eq!(has_last.trim(), pushed_to, "{first}; {second}; {third}");
    }
}
