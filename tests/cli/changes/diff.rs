//! `diff`.

use std::io::Read;

use crate::support::work::*;
use crate::support::{World, eventually, open_terminal};

const PIPE: &str = concat!("'", env!("CARGO_BIN_EXE_delegate"), "' diff claude | git apply");

#[test]
fn git_takes_the_patch_even_when_the_worktree_and_its_objects_are_gone() {
    for (state, script, wanted) in EDITS {
        let world = world_with(state);
        let made = in_worktree(&world, script);
        assert_eq!(changed(&made), *wanted, "{script}");
        let theirs = tree(&folder(&made));
        world.run("worktree remove claude --force").ok();
        world.sh(&format!("git reflog expire --expire=now --all; git gc -q --prune=now; {PIPE}"));
        assert_eq!(tree(&world.repo), theirs, "{script}");
    }
}

#[test]
fn the_patch_is_exact_whatever_the_bytes_and_the_users_settings() {
    let world = world_with(
        "for s in diff.noprefix=true color.ui=always diff.context=0 diff.external=false; do git config ${s%=*} ${s#*=}; done",
    );
    let script = r#"printf 'caf\351 \033[2J\n' >>a.txt; echo "key=sk-ant-api03-$(seq -s '' 40)" >key
        echo x >"$(printf 'n\377')" || true"#;
    let made = in_worktree(&world, script);
    world.sh(PIPE);
    assert_eq!(tree(&world.repo), tree(&folder(&made)));
    assert!(world.run("diff claude").ok()["patch"].as_str().unwrap().contains(&world.read("key")));
}

#[test]
fn stat_has_a_line_a_file_and_no_change_prints_nothing() {
    let world = World::new();
    in_worktree(&world, "");
    assert_eq!(world.text(&["diff", "claude"]).stdout, "");
    in_worktree(&world, "echo x >a.txt; printf '\\0' >bin");
    let wanted = " a.txt |    3 +--\n bin   | binary\n 2 files changed, +1 -2\n";
    assert_eq!(world.text(&["diff", "claude", "--stat"]).stdout, wanted);
    world.run("claude safe look").ok();
    world.run("diff claude-3").fails(2, "not_work_run");
}

#[test]
fn a_terminal_gets_colour_and_none_of_the_files_escapes() {
    let world = World::new();
    in_worktree(&world, r"printf 'added\n\033[2J\n' >>a.txt");
    let (mut ours, theirs) = open_terminal();
    let status = world.delegate(&["diff", "claude"]).env("TERM", "xterm").stdout(theirs.try_clone().unwrap()).status();
    assert!(status.unwrap().success());
    let mut seen = Vec::new();
    let screen = eventually("the patch", || {
        let _ = ours.read_to_end(&mut seen);
        Some(String::from_utf8_lossy(&seen).into_owned()).filter(|screen| screen.contains("2J"))
    });
    assert!(screen.contains("\x1b[32m+added") && !screen.contains("\x1b[2J"), "{screen:?}");
}
