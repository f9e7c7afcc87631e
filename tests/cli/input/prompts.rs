//! Where a prompt comes from, and how it reaches the harness.

use std::fs::File;
use std::process::Stdio;

use crate::support::{Output, World, assert_contains, finish, words};

/// A call adds no framing, so what its claude saves is the task alone.
fn listening() -> World {
    let world = World::new();
    world.claude(r#"printf %s "$prompt" >~/.npm/heard; answer done"#);
    world
}

fn heard(world: &World, output: Output) -> String {
    output.ok();
    world.read("../home/.npm/heard")
}

fn with_stdin(world: &World, line: &str, stdin: &str) -> Output {
    finish(world.delegate(&words(line)).arg("--json").stdin(File::open(world.write("stdin", stdin)).unwrap()))
}

#[test]
fn words_are_joined_around_options_and_taken_literally_after_two_dashes() {
    let world = listening();
    for (line, task) in [
        ("claude call one --timeout=60 two --model m three", "one two three"),
        ("claude call -- --approve --json -", "--approve --json -"),
        ("claude call add -5 -- --help", "add -5 --help"),
        ("claude call @/etc/hosts safe", "@/etc/hosts safe"),
        ("claude call bell\x07 é\x1b", "bell é"),
    ] {
        assert_eq!(heard(&world, world.run(line)), task);
    }
}

#[test]
fn stdin_is_the_prompt_or_the_part_that_a_dash_stands_for() {
    let world = listening();
    for (line, task) in [
        ("claude call", "piped"),
        ("claude call -", "piped"),
        ("claude call --prompt-file /dev/stdin", "piped"),
        ("claude call before - after", "before\n\npiped\n\nafter"),
    ] {
        assert_eq!(heard(&world, with_stdin(&world, line, "piped\n")), task);
    }
    let refusal = with_stdin(&world, "claude call inline", "piped").fails(2, "ambiguous_prompt_source");
    assert_contains(&refusal["nextActions"], &["lone -"]);
}

#[test]
fn an_open_and_silent_stdin_is_not_waited_for() {
    let world = listening();
    let output = finish(world.delegate(&words("--json claude call inline")).stdin(Stdio::piped()));
    assert_eq!(heard(&world, output), "inline");
}

#[test]
fn a_prompt_file_is_read_as_windows_saves_it() {
    let world = listening();
    let text = "\u{feff}naïve\r\n\tnext\r\n";
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
    for bytes in [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        world.write("repo/task.md", bytes);
        assert_eq!(heard(&world, world.run("claude call --prompt-file task.md")), "naïve\n\tnext");
    }
}

#[test]
fn an_unusable_prompt_file_is_refused_with_its_cause() {
    let world = World::new();
    for (bytes, code, cause) in
        [(&b"\xef\xbb\xbf \r\n\x01"[..], "empty_prompt", "empty"), (b"one\ncaf\xe9\n", "invalid_prompt", "line 2")]
    {
        world.write("repo/task.md", bytes);
        assert_contains(&world.run("claude call --prompt-file task.md").fails(2, code)["message"], &[cause]);
    }
    let endless = world.run("claude call --prompt-file /dev/zero");
    assert_contains(&endless.fails(2, "prompt_too_large")["message"], &["16 MiB"]);
}

#[test]
fn a_pipe_can_be_the_prompt_file_and_one_with_no_writer_is_refused() {
    let world = listening();
    world.sh("mkfifo ../pipe");
    let line = words("claude call --prompt-file ../pipe");
    assert_contains(&world.json(&line).fails(2, "prompt_file_not_found")["message"], &["no writer"]);
    let pipe = world.root.join("pipe");
    std::thread::spawn(|| std::fs::write(pipe, "piped"));
    assert_eq!(heard(&world, world.json(&line)), "piped");
}

#[test]
fn a_relative_prompt_file_is_sought_here_and_then_under_cwd() {
    let world = listening();
    let line = words("--json --cwd ../repo claude work --prompt-file task.md");
    for place in ["repo", "home"] {
        world.write(&format!("{place}/task.md"), format!("from {place}"));
        let prompt = heard(&world, finish(world.delegate(&line).current_dir(&world.home)));
        assert!(prompt.contains(&format!("from {place}")), "{prompt}");
    }
}

#[test]
fn a_task_is_framed_unless_it_is_a_slash_command() {
    let world = listening();
    let framed = heard(&world, world.run("claude work /src/c.txt is wrong"));
    assert!(framed.contains("\n\n/src/c.txt is wrong\n\n") && framed.contains("Status: blocked"), "{framed}");
    assert!(!heard(&world, world.run("claude work x --no-completion-report")).contains("Status:"));
    assert_eq!(heard(&world, world.run("claude work /review now")), "/review now");
}

#[test]
fn a_large_prompt_arrives_whole_on_stdin_or_in_a_private_file() {
    let world = listening();
    let task = "ünïcode line\n".repeat(150_000) + "end";
    world.write("repo/task.md", &task);
    assert!(heard(&world, world.run("claude call --prompt-file task.md")) == task);

    world.harness("devin", r#"until [ "$1" = --prompt-file ]; do shift; done; cp "$2" ~/.npm/heard; ls -l "$2""#);
    let output = world.run("devin call --prompt-file task.md");
    assert!(output.answer().starts_with("-rw-------"), "{output:?}");
    assert!(heard(&world, output) == task);
}

#[test]
fn a_prompt_in_argv_is_bounded_and_never_shown() {
    let world = World::new();
    world.harness("mine", r#"echo "$@" >~/.npm/heard; echo done"#);
    world.config(&serde_json::json!({"engines": {"mine": {"argv": ["mine", "{prompt}"], "prompt": "argv"}}}));
    for line in ["dry-run mine work xyzzy", "mine work xyzzy"] {
        assert!(!world.run(line).ok().to_string().contains("xyzzy"), "{line}");
    }
    let search = format!("grep -rl --exclude=prompt.txt xyzzy '{}' .delegate ~/.npm/heard", world.store().display());
    assert_eq!(world.sh(&search).lines().count(), 1);

    world.write("repo/task.md", "x".repeat(200_000));
    world.run("mine work --prompt-file task.md").fails(2, "prompt_too_large");
}

#[test]
fn a_terminals_codes_go_whole_and_take_no_text_with_them() {
    let world = listening();
    for (pasted, task) in [
        ("\x1b[1;32mok\x1b[0m \x1b[38:5:9mred\x1b(B\x1b[m [32m", "ok red [32m"),
        ("\x1b[?25l\x1b[2K\x1b[1Gdone", "done"),
        ("\x1b]0;title\x07see \x1b]8;;file:///a\x1b\\a.rs\x1b]8;;\x1b\\", "see a.rs"),
        ("cut \x1b]0;short\nnext\x07 line", "cut ]0;short\nnext line"),
    ] {
        assert_eq!(heard(&world, with_stdin(&world, "claude call", pasted)), task);
    }
    with_stdin(&world, "claude call", "\x1b[0m\n").fails(2, "empty_prompt");
}

#[test]
fn a_key_still_names_a_run_that_was_recorded_with_half_its_colour_codes() {
    let world = listening();
    with_stdin(&world, "claude call --key k", "[32mok").ok();
    assert_eq!(with_stdin(&world, "claude call --key k", "\x1b[32mok").ok()["reused"], true);
}
