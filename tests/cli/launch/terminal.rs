//! What a person sees, on a terminal and in a log.

use std::fs::File;
use std::io::Read;

use regex::Regex;
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::support::{Process, World, eventually, words};

const HOLD: &str = "until [ -e ~/.claude/go ]; do sleep 0.05; done";

/// All that a command wrote to its terminal. The harness is released once `cue` is on the screen.
pub fn screen(world: &World, line: &str, variables: &[(&str, &str)], cue: &str) -> String {
    let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&ours).and_then(|()| unlockpt(&ours)).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(ptsname(&ours, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
    tcsetwinsize(&theirs, Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    rustix::io::ioctl_fionbio(&ours, true).unwrap();
    let end = || theirs.try_clone().unwrap();
    let mut command = world.delegate(&words(line));
    command.env("TERM", "xterm").envs(variables.iter().copied()).stdin(end()).stdout(end()).stderr(end());
    let (mut child, mut ours, mut seen) = (command.spawn().unwrap(), File::from(ours), Vec::new());
    eventually(cue, || {
        let status = child.try_wait().unwrap();
        // This ends with an error once there is nothing more for now.
        let _ = ours.read_to_end(&mut seen);
        if String::from_utf8_lossy(&seen).contains(cue) {
            world.release();
        }
        status
    });
    child.wait().unwrap();
    String::from_utf8(seen).unwrap()
}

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
        "claude work x",
        "runs",
        "snapshot claude",
        "--json snapshot claude",
        "run-output claude --stderr",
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
