//! A large worktree that has been removed serves the next run, which cannot tell it from a new one.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::work::*;
use crate::support::{World, assert_contains, column, eventually, finish, has};

const LARGE: &str = r#"mkdir many; (cd many; seq 1000 | xargs touch); echo node_modules >>.gitignore; ln -s a.txt link
    git add .; git commit -qm many; mkdir -p node_modules/.bin node_modules/p; echo p | tee node_modules/p/f >node_modules/anchor
    echo "$PWD/src" >node_modules/.bin/shim; ln -s "$PWD/src" node_modules/src"#;
/// All that an agent can see of its worktree, less the names that differ from run to run.
const VIEW: &str = r#"{ find . -name .git -prune -o -print | LC_ALL=C sort | xargs ls -ldn |
        awk '{ print $1, ($1 ~ /^d/ ? "" : $2), $3, $4, $9, $11 }'
    find . -name .git -prune -o -type f ! -name shim -print | LC_ALL=C sort | xargs cksum; cat node_modules/.bin/shim
    git status --short --ignored; git ls-files -v --stage; git fsck --no-dangling
    ls "$(git rev-parse --git-dir)"; git reflog | wc -l; } 2>&1 | sed "s|$PWD|W|" >~/.claude/view"#;

fn large() -> World {
    world_with(&format!("mkdir ~/.claude; {LARGE}"))
}

fn kept(world: &World, kind: &str) -> Vec<PathBuf> {
    let folder = world.home.join(".delegate/worktrees/.spares").join(kind);
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

fn await_tidy(world: &World) {
    let is_scrubbed = |spare: &PathBuf| spare.join("scrubbed").exists() && !spare.join("waste").exists();
    let is_tidy = || kept(world, "idle").iter().all(is_scrubbed) && kept(world, "trash").is_empty();
    eventually("the removed worktrees to be tidied", || is_tidy().then_some(()));
}

/// An inode's number alone may be given out again.
fn identity(file: &Path) -> (u64, i64, i64) {
    let found = file.metadata().unwrap();
    (found.ino(), found.ctime(), found.ctime_nsec())
}

/// Makes a worktree in which `agent` works, and removes it. Gives the identities of two files that nobody touched.
fn leave_spare(world: &World, agent: &str) -> [(u64, i64, i64); 2] {
    // A file that was written within the clock's last tick is not trusted.
    std::thread::sleep(std::time::Duration::from_millis(30));
    let path = folder(&in_worktree(world, agent));
    let anchors = anchors(&path);
    world.run("worktree remove claude --force").ok();
    assert!(!path.exists());
    anchors
}

fn anchors(worktree: &Path) -> [(u64, i64, i64); 2] {
    ["many/1", "node_modules/anchor"].map(|file| identity(&worktree.join(file)))
}

/// Compares the next worktree with the one after it, for which no spare is left. Gives the anchors of the first.
#[track_caller]
fn assert_as_new(world: &World) -> [(u64, i64, i64); 2] {
    let look = || (folder(&in_worktree(world, VIEW)), world.read(world.home.join(".claude/view")));
    let ((path, reused), (_, new)) = (look(), look());
    let differing: Vec<_> = reused.lines().zip(new.lines()).filter(|(reused, new)| reused != new).take(5).collect();
    assert!(reused == new && new.contains("./many/1000"), "{differing:#?}");
    anchors(&path)
}

fn assert_reused(agent: &str, user: &str) {
    let world = large();
    let before = leave_spare(&world, agent);
    world.sh(user);
    assert_eq!(assert_as_new(&world), before);
}

#[test]
fn no_file_or_mode_of_the_earlier_run_survives() {
    assert_reused(
        "echo x >>a.txt; rm many/2; chmod +x many/3; ln many/4 ~/.claude/held; echo x >.env; mkdir -p many/d/e; mkfifo many/p
        cp -p b.txt t; echo B >b.txt; touch -r t b.txt; chmod 700 src; ln -sf b.txt link; git init -q many/inner",
        ":",
    );
}

#[test]
fn no_state_of_git_survives() {
    assert_reused(
        "git update-index --assume-unchanged a.txt; git update-index --skip-worktree b.txt; echo x | tee -a a.txt b.txt
        git rm -q src/c.txt; git commit -qm gone; git bisect start; touch \"$(git rev-parse --git-dir)/MERGE_MSG\"",
        ":",
    );
}

#[test]
fn a_folder_that_became_a_link_is_not_entered() {
    let world = large();
    let before = tree(&world.repo);
    leave_spare(
        &world,
        "rm -r src node_modules/p; for d in src node_modules/p; do ln -s $DELEGATE_SOURCE_ROOT/many $d; done",
    );
    assert_as_new(&world);
    assert_eq!(tree(&world.repo), before);
}

#[test]
fn dependencies_follow_the_users_and_forget_the_agents() {
    assert_reused(
        "cd node_modules; cp -p p/f t; echo P >p/f; touch -r t p/f; mkdir p/new; chmod 700 .bin; rm src",
        "mkdir -p node_modules/q src/node_modules; echo q | tee node_modules/q/f >src/node_modules/f",
    );
    assert_reused(":", "cp -p node_modules/p/f t; echo P >node_modules/p/f; touch -r t node_modules/p/f; rm t");
}

#[test]
fn a_spare_moves_on_to_another_commit_and_other_edits() {
    let world = large();
    world.sh("echo mine >>b.txt; echo u >u");
    let before = leave_spare(&world, "echo x >>many/7; rm many/8");
    world.sh("git checkout -q .; rm u; git rm -qr src a.txt many/8; echo f >src; mkdir a.txt; touch a.txt/g
        chmod +x many/9; git add .; git commit -qm on; echo mine >many/5");
    assert_eq!(assert_as_new(&world), before);
}

#[test]
fn files_are_checked_out_again_if_they_would_come_out_otherwise() {
    for user in [
        "git config core.autocrlf true",
        "echo '*.txt text eol=crlf' >.gitattributes; git add .; git commit -qm crlf",
        "echo '*.txt text eol=crlf' >>.git/info/attributes",
        "echo two >~/.claude/smudge",
    ] {
        let world = large();
        world.sh("echo one >~/.claude/smudge; git config filter.f.smudge 'cat - ~/.claude/smudge'
            git config filter.f.clean 'head -n 1'; echo 'c.txt filter=f' >.git/info/attributes");
        leave_spare(&world, "");
        world.sh(user);
        assert_as_new(&world);
    }
}

#[test]
fn a_large_checkout_is_what_git_would_write_and_git_need_not_read_it_again() {
    let world = large();
    world.sh(&format!(
        "{SUBMODULES}; echo '*.txt text eol=crlf' >.gitattributes; echo '[5-9]* ident' >many/.gitattributes
        echo '$Id$' >many/999; chmod +x many/2; git add .; git commit -qm rules; git worktree add -q ../plain
        git -C ../plain submodule -q update --init --recursive; rm -r node_modules"
    ));
    // This goes by the index's notes alone.
    let made = in_worktree(
        &world,
        "git diff-files --exit-code; test .gitattributes -ot \"$(git rev-parse --git-path index)\"",
    );
    assert_eq!(tree(&folder(&made)), tree(&world.root.join("plain")));
}

#[test]
fn other_index_formats_are_reused_too() {
    let again = "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm one";
    for state in ["git config feature.manyFiles true; git config core.splitIndex true", again] {
        let world = large();
        if world.can(state) {
            assert_eq!(leave_spare(&world, "echo x >>a.txt"), assert_as_new(&world), "{state}");
        }
    }
}

#[test]
fn an_edit_in_the_second_of_the_checkout_shows() {
    let world = large();
    for _ in 0..2 {
        assert_eq!(changed(&in_worktree(&world, "echo B >b.txt; git status --short | grep b.txt")), "M b.txt");
        world.run("worktree remove claude --force").ok();
    }
}

#[test]
fn a_spare_that_is_damaged_or_in_use_only_costs_time() {
    for damage in [
        "echo x >files/a.txt; touch files/many/x",
        "echo x >index",
        "rm notes.json",
        "rm -r files; ln -s ~/../repo files",
    ] {
        let world = large();
        leave_spare(&world, "");
        await_tidy(&world);
        let before = tree(&world.repo);
        world.sh(&format!("cd ~/.delegate/worktrees/.spares/idle/*; {damage}"));
        assert_as_new(&world);
        assert_eq!(tree(&world.repo), before);
    }
    let world = large();
    let before = leave_spare(&world, "");
    let inside = kept(&world, "idle")[0].join("files/many");
    let _server = crate::support::Process::start(world.command("sleep").arg("600").current_dir(inside));
    assert_ne!(assert_as_new(&world)[0], before[0]);
}

#[test]
fn what_an_agent_left_is_deleted_without_another_command() {
    let small = world_with("echo out >>.gitignore");
    for world in [large(), small] {
        in_worktree(&world, "mkdir out; cd out; seq -f left%g 1100 | xargs touch");
        world.run("worktree remove claude --force").ok();
        await_tidy(&world);
        assert_eq!(world.sh("find ~/.delegate/worktrees -name 'left*'"), "");
    }
}

#[test]
fn clean_drops_spares_and_what_a_kill_left() {
    let world = large();
    world.config(&json!({"worktrees": {"poolWarnCount": 1}}));
    leave_spare(&world, "");
    await_tidy(&world);
    let made = in_worktree(&world, "");
    assert!(!made["warnings"].to_string().contains("worktree prune"), "{made}");
    // As after a kill between the two renames of a removal, and one during a deletion.
    fs::rename(folder(&made), kept(&world, "live")[0].join("files")).unwrap();
    world.write("home/.delegate/worktrees/.spares/trash/half/file", "");
    world.run("worktree remove claude").ok();
    leave_spare(&world, "");
    await_tidy(&world);
    assert_eq!([kept(&world, "live").len(), kept(&world, "idle").len()], [0, 1]);

    assert_eq!(world.run("clean").ok()["removed"], json!([]));
    assert!(column(&world.run("clean --older-than 0").ok()["removed"], "kind").contains(&"kept_copy".into()));
    assert_eq!(world.sh("find ~/.delegate/worktrees/.spares -mindepth 2"), "");
}

#[test]
fn nothing_is_deleted_through_a_mount_point() {
    let world = world_with("echo 'my data' >>.gitignore; mkdir ../data; echo precious >../data/file");
    if !has("mounts", world.succeeds("unshare --mount mount --bind ../data ../data")) {
        return;
    }
    let inside = folder(&in_worktree(&world, "mkdir 'my data'")).join("my data");
    let script = r#"mount --bind ../data "$1" && exec "$0" --json worktree remove claude --force"#;
    let mut command = world.command("unshare");
    command.args(["--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_delegate")]).arg(&inside);
    assert_contains(&finish(&mut command).object()["message"], &["my data is a mount point"]);
    assert_eq!(world.read("../data/file"), "precious\n");
    assert_eq!(column(&world.run("worktree list").ok()["entries"], "worktreeStatus"), ["present"]);
}

#[test]
fn nothing_is_deleted_through_a_link_among_the_spares() {
    let world = large();
    world.sh("mkdir -p ../data ~/.delegate/worktrees/.spares; echo precious >../data/file
        ln -s \"${PWD%/*}/data\" ~/.delegate/worktrees/.spares/trash");
    leave_spare(&world, "");
    world.run("clean --older-than 0").ok();
    assert_eq!(world.sh("cat ../data/*"), "precious\n");
}

#[test]
fn a_large_first_checkout_credits_the_agent_with_nothing_of_the_users() {
    let world = world_with(
        "mkdir many; (cd many; seq 1100 | xargs touch); git add .; git commit -qm many
        echo mine >>a.txt; rm b.txt; git mv src/c.txt moved; mkdir -p new/deep; echo private >new/deep/notes
        echo key >.env; echo .env >.worktreeinclude; mkdir .venv; echo '*' >.venv/.gitignore; touch .venv/pyvenv.cfg",
    );
    let made = in_worktree(&world, "test -e .venv/pyvenv.cfg; echo x >many/7; git add -A; git commit -qm all");
    assert_eq!(changed(&made), "M many/7");
    assert_eq!(world.sh(&format!("git diff --name-only HEAD {}", made["branch"])), "many/7\n");
    world.run("apply claude").ok();
    world.run("worktree remove claude").ok();
}

#[test]
fn a_spare_that_cannot_be_taken_over_gives_way_to_a_fresh_checkout() {
    let world = large();
    leave_spare(&world, "rm a.txt");
    await_tidy(&world);
    wrap_git(&world, r#"case "$*" in *"checkout-index --index"*) touch ~/refused; exit 1;; esac"#);
    assert_as_new(&world);
    assert!(world.home.join("refused").exists());
}
