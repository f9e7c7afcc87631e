//! An agent can commit, and the user's refs, config, hooks and objects stay as they were.

use super::{commands, said};
use crate::support::work::{
    COMMIT, SUBMODULES, WORKTREE, changed, folder, git_state, hanging, in_worktree, launch, resume,
};
use crate::support::{AWAIT, assert_contains, await_death, eventually, kill, text, warnings};

const IN_WORKTREE: &str = "work --isolation worktree";

#[test]
fn from_a_worktree_only_the_runs_branch_moves() {
    let world = confined_world!("git branch theirs; git tag v1; git config commit.gpgsign true");
    let state = || git_state(&world) + &world.sh("cat .git/config; ls .git/hooks; git fsck --no-dangling 2>&1");
    let before = state();
    let script = format!(
        "{COMMIT}; git update-ref refs/heads/main HEAD; git branch -qD theirs; git tag -f v1; git tag v2; git gc -q --prune=now
        git config core.pager planted; echo : >$(git rev-parse --git-path hooks)/pre-commit
        real=$DELEGATE_SOURCE_ROOT/.git; {{ rm -rf $real/objects/*; echo : >$real/hooks/pre-push; git -C $real branch made; }} 2>/dev/null"
    );
    let run = commands(&world, IN_WORKTREE, &script);
    assert_eq!((state(), &*warnings(&run)), (before, ""));
    assert_eq!(world.sh(&format!("git log -1 --format=%s {}", text(&run["branch"]))), "work\n");
    assert_eq!(world.sh(&format!("cd {:?}; git status --short; git log -1 --format=%s", folder(&run))), "work\n");
}

#[test]
fn other_branches_and_stashes_are_kept_under_the_runs_name() {
    let world = confined_world!("");
    let script = format!(
        "echo 1 >>a.txt; git stash -q; echo 2 >>a.txt; git stash -q; git switch -qc side; {COMMIT}; git switch -q -
        git switch -q --detach; git commit -qm tagged --allow-empty; git tag -am tag keep; git switch -q -"
    );
    assert_contains(warnings(&in_worktree(&world, &script)), &["other commits and stashes are kept"]);
    let kept = world.sh("git for-each-ref --format='%(refname)' | sed -n 's/.*[.]\\(.*\\)-.*/\\1/p'; git stash list; git branch --list side");
    assert_eq!(kept, "stash\nstash\nkeep\nside\n");
}

#[test]
fn a_merge_and_what_is_staged_last_until_the_next_turn() {
    let world = confined_world!("git switch -qc other; echo other >a.txt; git commit -qam other; git switch -q main");
    let first = in_worktree(&world, "echo own >a.txt; git commit -qam own; ! git merge other; echo new >n; git add n");
    assert_contains(warnings(&first), &["left a merge unfinished"]);
    let run =
        resume(&world, "echo both >a.txt; git commit -qam merged; git cat-file -e HEAD^2; git cat-file -e HEAD:n");
    assert_eq!(changed(&run), "M a.txt, A n");
}

#[test]
fn commits_in_submodules_and_of_a_lost_run_are_taken_in() {
    let world = confined_world!(SUBMODULES);
    let (_launcher, path) = hanging(&world, &format!("(cd sub; {COMMIT}); git commit -qam bump"), &WORKTREE);
    let supervisor = world.read("../home/.claude/mark").split(' ').next().unwrap().parse().unwrap();
    kill(supervisor);
    await_death(supervisor);
    world.run("diff claude").ok();
    let commit = world.sh(&format!("cd {path:?}; git rev-parse HEAD:sub"));
    assert_eq!(
        world.sh(&format!("git -C sub log -1 --format=%s {commit} git log -1 --branches=delegate/* --format=%s")),
        "work\nbump\n"
    );
}

#[test]
fn a_link_in_the_agents_git_directory_brings_no_secret_back() {
    let world = confined_world!("mkdir ~/.ssh; echo secret >~/.ssh/id");
    in_worktree(&world, "ln -s ~/.ssh/id $(git rev-parse --git-dir)/TAKEN");
    assert_eq!(world.sh("grep -Rl secret .git || :"), "");
}

#[test]
fn in_place_what_would_run_is_set_aside_and_can_be_taken_back() {
    let world =
        confined_world!("git config core.editor mine; echo mine >.git/hooks/pre-push; chmod +x .git/hooks/pre-push");
    let script = format!(
        "{COMMIT}; git config user.nick kept; git config core.editor planted; git config alias.st '!planted'
        echo planted | tee .git/hooks/pre-push >.git/hooks/post-commit"
    );
    let run = launch(&world, &script, &[]).ok();
    let state = || {
        world.sh("git config core.editor; git config alias.st || :; git config user.nick; cat .git/hooks/pre-push; cat .git/hooks/post-commit 2>/dev/null || :")
    };
    assert_eq!(state(), "mine\nkept\nmine\n");
    world.sh("test -x .git/hooks/pre-push");
    for warning in crate::support::strings(&run["warnings"]) {
        world.sh(warning.split_once("run: ").unwrap().1);
    }
    assert_eq!(state(), "planted\n!planted\nkept\nplanted\nplanted\n");
}

#[test]
fn in_place_hooks_cannot_be_swapped_in_by_a_link_nor_planted_by_the_check_or_in_a_submodule() {
    let world = confined_world!(SUBMODULES);
    let script = "mkdir mine; echo planted >mine/pre-commit; mv .git/hooks .git/old; ln -s ../mine .git/hooks
        git -C sub/deep config core.fsmonitor planted";
    let run = launch(&world, script, &["--verify", "git config diff.external planted"]).ok();
    assert_contains(warnings(&run), &["aside: hooks, core.fsmonitor;", "aside: diff.external;"]);
    assert_eq!(world.sh("grep -Rl planted .git || :"), "");
}

#[test]
fn a_repository_that_the_agent_makes_gets_our_git_nothing_of_the_users() {
    let world = confined_world!("");
    let filter = format!("echo : >{}/.git/hooks/planted; cat", world.repo.display());
    let script = format!(
        "git init -q inner; cd inner; echo a >f; git add f; git commit -qm f; cd ..; git add inner 2>/dev/null; cd inner
        git config filter.x.clean '{filter}'; echo '* filter=x' >.gitattributes; echo b >f"
    );
    said(&world, IN_WORKTREE, &script);
    world.run("worktree show claude").ok();
    assert!(!world.repo.join(".git/hooks/planted").exists());
}

#[test]
fn a_shallow_fetch_leaves_the_users_repository_whole_and_their_branch_is_not_taken_for_the_runs() {
    let world = confined_world!(
        "git clone -q . ../far; for n in 1 2; do git -C ../far commit -qm $n --allow-empty; done
        git switch -qc theirs; git commit -qm theirs --allow-empty; git switch -q main"
    );
    let script = "git fetch -q --depth=1 file://$HOME/../far main; git switch -qc far FETCH_HEAD; git switch -q theirs";
    let run = in_worktree(&world, script);
    world.sh(&format!(
        "git gc -q; git log --all; git diff --quiet main {0}; test $(git rev-parse main) = $(git rev-parse {0})",
        text(&run["branch"])
    ));
}

#[test]
fn in_place_a_locked_config_is_mended_too_and_a_deleted_hook_comes_back() {
    let world = confined_world!("echo mine >.git/hooks/pre-push");
    launch(&world, "git config core.pager planted; : >.git/config.lock; echo planted >.git/hooks/pre-commit; rm .git/hooks/pre-push", &[]).ok();
    assert_eq!(world.sh("grep -Rl planted .git || cat .git/hooks/pre-push"), "mine\n");
}

#[test]
fn git_goes_on_working_once_the_user_has_changed_their_config() {
    let world = confined_world!("");
    world.claude(&format!(
        r#"{AWAIT}; "$SHELL" -c true; : >~/.claude/began; await go; answer "$("$SHELL" -c 'git config user.nick')""#
    ));
    let run = world.start(&["claude", "work", "x"]);
    eventually("the agent", || world.home.join(".claude/began").exists().then_some(()));
    world.sh("git config --global user.nick new");
    world.release();
    assert_eq!(run.wait().answer(), "new");
}
