//! Short forms, names, and commands that are given no handle.

use serde_json::json;

use super::elsewhere;
use crate::support::work::{claude_does, folder};
use crate::support::{Terminal, World, argv, assert_contains, assert_fields, finish, installed, of_runs, words};

#[test]
fn a_mode_alone_means_auto_and_options_have_short_forms() {
    let world = World::with_agent();
    assert_contains(argv(&world, "work -m opus --effort high x"), &["claude", "--model opus", "--effort high"]);
    assert!(folder(&world.run("work -w x").ok()).starts_with(world.home.join(".delegate/worktrees")));
    assert_eq!(world.run("--cwd src safe x").answer(), "done");
    world.run("work --timeout 1h30m --key k x").ok();
    assert_eq!(world.run("work --timeout 5400 --key k x").ok()["reused"], true);
    for time in ["0s", "5x", "-1m", "1e400h"] {
        assert_eq!(world.run(&format!("work --timeout={time} x")).code, 2, "{time}");
    }
}

#[test]
fn a_name_is_a_handle_for_its_chain_and_names_a_branch_once() {
    let world = World::with_agent();
    assert_eq!(world.run("work -w --name parser x").ok()["branch"], "delegate/parser");
    world.run("resume parser more").ok();
    assert_fields(&world.run("snapshot parser").ok(), json!({"alias": "claude-2", "name": "parser"}));
    world.run("worktree remove parser").ok();
    assert_eq!(world.run("work -w --name parser x").ok()["branch"], "delegate/parser-2");
    let table = world.text(&["runs"]).stdout;
    assert!(table.contains("claude-2") && table.matches("parser").count() == 1, "{table}");
    for name in ["codex", "claude-9", "../x", "a.b", "review", "del_1"] {
        world.run(&format!("work --name {name} x")).fails(2, "invalid_name");
    }
    world.agent("claude", "ready; hold; answer done");
    world.run("safe --detach --name busy x").ok();
    world.run("safe --name busy y").fails(2, "name_in_use");
    world.run("cancel busy").ok();
}

#[test]
fn with_no_handle_a_reader_takes_the_latest_and_a_writer_does_not_guess() {
    let world = World::new();
    world.run("diff").fails(2, "missing_handle");
    for file in ["one", "two"] {
        claude_does(&world, &format!("echo {file} >{file}"));
        world.run(&format!("work -w add-{file}")).ok();
    }
    world.claude("answer looked");
    world.run("safe look").ok();
    let diff = world.text(&["diff"]);
    assert!(diff.stdout.contains("+two") && diff.stderr.contains("taking claude-2: add-two"), "{diff:?}");
    for line in ["apply", "worktree remove"] {
        assert_eq!(world.run(line).fails(2, "ambiguous_handle")["candidates"], json!(["claude-2", "claude-1"]));
    }
    world.run("apply claude-2").ok();
    world.run("apply").ok();
    assert_eq!(world.read("one") + &world.read("two"), "one\ntwo\n");
    world.run("undo").fails(2, "ambiguous_handle");
    let path = world.text(&words("path claude-1")).stdout;
    assert_eq!(world.read(format!("{}/one", path.trim_end())), "one\n");
    world.run("worktree remove claude-1 nothing").fails(2, "unknown_handle");
    assert_eq!(world.run("worktree remove claude-1 claude-2").ok()["matched"], 2);
    world.run("path claude-1").fails(2, "no_workspace");
}

#[test]
fn bare_apply_lands_nothing_that_was_passed_over_discarded_or_failed() {
    let world = World::new();
    claude_does(&world, "echo bad >bad");
    world.run("work -w --verify false x").fails(1, "verify_failed");
    world.run("apply --commit").fails(2, "ambiguous_handle");
    world.run("worktree remove --force").ok();
    world.run("apply").fails(2, "missing_handle");
    world.run("work -w x").ok();
    world.agent("claude", "hold; answer done");
    world.run("work -w --detach y").ok();
    world.run("apply").fails(2, "run_active");
    world.release();
    world.run("wait").ok();
    world.run("apply").fails(2, "ambiguous_handle");
    assert!(!world.repo.join("bad").exists());
}

#[test]
fn bare_undo_never_reaches_back_to_work_that_has_been_committed() {
    let world = World::new();
    claude_does(&world, "echo old >>a.txt");
    world.run("work x").ok();
    world.sh("sleep 1.1; git commit -qam old; echo mine >>a.txt");
    claude_does(&world, "echo new >new");
    world.run("work -w y").ok();
    world.run("apply --commit").ok();
    for _ in 0..2 {
        assert_contains(world.text(&["undo"]).stderr, &["taking claude-2"]);
    }
    assert_eq!((world.read("a.txt").as_str(), world.repo.join("new").exists()), ("one\ntwo\nold\nmine\n", false));
}

#[test]
fn a_mistyped_handle_never_becomes_a_prompt() {
    let world = World::with_agent();
    world.run("work x").ok();
    world.run("resume cluade-1 go on").fails(2, "unknown_handle");
    assert_eq!(world.json(&["resume", "go on"]).ok()["alias"], "claude-2");
}

#[test]
fn bare_wait_is_for_all_and_tells_of_each_as_it_ends() {
    let world = World::new();
    world.agent(
        "claude",
        "case $prompt in *slow*) hold;; *) until [ -e ~/.claude/first ]; do sleep 0.05; done;; esac; answer ok",
    );
    world.run("safe --detach slow").ok();
    world.run("safe --detach quick").ok();
    assert_eq!(of_runs(&world.run("wait --timeout 1").object(), "alias"), ["claude-1", "claude-2"]);
    let mut terminal = Terminal::start(&mut world.delegate(&["wait"]));
    terminal.shows("waiting for claude-1, claude-2");
    world.mark("first");
    terminal.shows("claude-2 succeeded");
    world.release();
    let (code, screen) = terminal.end();
    assert_eq!((code, screen.matches("succeeded").count()), (Some(0), 2), "{screen}");
}

#[test]
fn an_id_works_from_anywhere() {
    let world = World::new();
    claude_does(&world, "echo new >new");
    let run = elsewhere(&world, &["work", "-w", "x"]);
    let id = run["runId"].as_str().unwrap();
    for command in ["snapshot", "diff", "wait", "path", "apply"] {
        world.json(&[command, id]).ok();
    }
    assert_eq!((world.read("../other/new"), world.repo.join("new").exists()), ("new\n".to_owned(), false));
}

#[test]
fn completions_offer_what_a_command_can_take() {
    let world = installed();
    world.run("work --name parser x").ok();
    world.run("safe x").ok();
    let offered = |typed: &str, start: &str| {
        let script = format!(
            r#"eval "$(delegate completions bash)"; COMP_WORDS=(delegate {typed} '{start}'); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _delegate delegate '{start}' "${{COMP_WORDS[COMP_CWORD - 1]}}"; echo "${{COMPREPLY[@]}}""#
        );
        finish(world.command("bash").args(["-c", &script])).stdout
    };
    assert_eq!(offered("logs", ""), "claude-2 parser claude-1\n");
    assert_eq!(offered("diff --stat", ""), "parser claude-1\n");
    assert_eq!(offered("steer", ""), "\n");
    assert_eq!(offered("config set", "work.iso"), "work.isolation\n");
    assert_eq!(offered("config get", "codex.defaultM"), "codex.defaultModel\n");
    assert_eq!(offered("config set work.isolation", "work"), "\n");
    assert_contains(world.text(&words("completions zsh")).stdout, &["work.isolation:_delegate_ask'"]);
}
