//! What a person sees, on a terminal and in a log.

use regex::Regex;

use crate::support::{Process, World, eventually, screen, words};

const HOLD: &str = "until [ -e ~/.claude/go ]; do sleep 0.05; done";

#[test]
fn the_answer_alone_goes_to_stdout_and_a_summary_to_stderr() {
    let world = World::new();
    world.claude("use_tool ls; answer 'Status: completed\na \"quoted\" \\ line'");
    let output = world.text(&words("claude safe review"));
    assert_eq!((output.code, output.stdout.as_str()), (0, "Status: completed\na \"quoted\" \\ line\n"));
    assert!(Regex::new(r"^claude-1 succeeded in \S+\n$").unwrap().is_match(&output.stderr), "{output:?}");
}

#[test]
fn a_terminal_shows_one_live_line_and_then_a_summary_in_colour_if_wanted() {
    let colour = Regex::new(r"\x1b\[[0-9;]*m").unwrap();
    for (variables, coloured) in [(&[][..], true), (&[("NO_COLOR", "1")], false)] {
        let world = World::new();
        world.claude(&format!("use_tool 'make test'; {HOLD}; answer done"));
        let screen = screen(&world, "claude work x", variables, "Bash make test");
        let (live, rest) = screen.split_once("done\r\n").unwrap();
        assert!(live.contains("claude-1 ") && !live.contains('\n'), "{screen:?}");
        assert!(rest.contains("claude-1 succeeded") && rest.lines().count() == 1, "{screen:?}");
        assert_eq!(colour.is_match(&screen), coloured, "{screen:?}");
    }
}

#[test]
fn the_harnesss_escapes_never_reach_the_terminal() {
    let world = World::new();
    world.claude(&format!(
        r#"s=$(printf 'seen \033]0;title\007 \033[2J \302\2332J'); use_tool "$s"; {HOLD}
        say "$s"; echo "Error: $s" >&2; exit 1"#
    ));
    for line in [
        "claude work seen", "runs", "snapshot claude", "--json snapshot claude", "run-output claude --stderr",
        "wait claude",
    ] {
        let screen = screen(&world, line, &[], "seen");
        assert!(screen.contains("seen"), "{line}: {screen:?}");
        assert!(!["\x1b]", "\x07", "\x1b[2J", "\u{9b}"].iter().any(|raw| screen.contains(raw)), "{line}: {screen:?}");
    }
}

#[test]
fn a_terminal_is_not_waited_on_for_a_prompt() {
    assert!(screen(&World::new(), "claude safe", &[], "").contains("missing_prompt"));
}

#[test]
fn heartbeats_go_to_stderr_and_leave_json_whole() {
    let world = World::new();
    world.config(&serde_json::json!({"progress": {"initialDelaySec": 0, "intervalSec": 0.1}}));
    world.claude(&format!("use_tool 'make test'; {HOLD}; answer done"));
    let script = r#"exec "$0" --json claude work x --progress 2>../log"#;
    let log = world.write("log", "");
    let launcher = Process::start(world.command("/bin/sh").args(["-c", script, env!("CARGO_BIN_EXE_delegate")]));
    eventually("a heartbeat that names the tool", || world.read(&log).contains("Bash make test\n").then_some(()));
    world.release();
    assert_eq!(launcher.wait().answer(), "done");
    let log = world.read(log);
    assert!(log.lines().all(|line| line.starts_with("delegate: still running: claude")), "{log}");
}

#[test]
fn a_reader_that_left_is_no_failure() {
    let world = World::new();
    for line in ["claude work x", "--json runs", "--help"] {
        let (_, writer) = std::io::pipe().unwrap();
        let status = world.delegate(&words(line)).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert!(status.success(), "{line}: {status}");
    }
}
