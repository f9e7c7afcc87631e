//! `watch`, on a real pseudo-terminal.

use rustix::process::Signal;
use rustix::termios::{LocalModes, tcgetattr};
use serde_json::json;

use super::elsewhere;
use crate::support::{Terminal, World, assert_contains, eventually, nesting, signal};

fn watch(world: &World) -> Terminal {
    Terminal::start(&mut world.delegate(&["watch"]))
}

#[test]
fn it_follows_a_run_of_another_project_and_steers_and_applies_it() {
    let world = World::new();
    let hears = r#"read -r line; printf '%s\n' "$line" | sed 's/^{/{"isReplay":true,/'"#;
    world.agent("claude", &format!("session s-1; use_tool 'make \x1b[2Jtest'; {hears}; echo mended >new; answer done"));
    let mut terminal = watch(&world);
    terminal.shows("No runs yet");
    elsewhere(&world, &["work", "-w", "--detach", "Mend the parser"]);
    assert_contains(terminal.shows("make ␛[2Jtest"), &["other", "running", "Mend the parser"]);
    terminal.press("squit q\x7fnow\r");
    terminal.shows("steer: quit now");
    terminal.shows("succeeded");
    terminal.press("\t");
    terminal.shows("+mended");
    terminal.press("ana");
    terminal.shows("apply claude-1 in other? y to confirm");
    assert!(!world.root.join("other/new").exists());
    terminal.press("yq");
    assert_eq!((terminal.end().0, world.read("../other/new")), (Some(0), "mended\n".to_owned()));
}

#[test]
fn it_approves_and_cancels() {
    let world = nesting(&["nest claude safe level1", "sleep 300"]);
    world.config(&json!({"limits": {"gated": ["safe"]}}));
    let root = world.start(&["claude", "work", "level0"]);
    eventually("a run to wait", || world.run("ps").stdout.contains("\"waiting\"").then_some(()));
    let mut terminal = watch(&world);
    terminal.shows("It needs your approval for: safe");
    terminal.press("ay");
    terminal.shows("approved claude-2");
    terminal.press("cy");
    assert_contains(root.wait().answer(), &["cancelled"]);
}

#[test]
fn it_survives_any_size_and_puts_the_terminal_back_however_it_ends() {
    let world = World::with_agent();
    world.run("work x").ok();
    for stop in [Err("q"), Err("\x03"), Ok(Signal::TERM), Ok(Signal::HUP), Ok(Signal::INT), Ok(Signal::QUIT)] {
        let mut terminal = watch(&world);
        terminal.shows("q quit");
        for (rows, columns) in [(2, 3), (5, 20), (40, 120)] {
            terminal.resize(rows, columns);
        }
        eventually("the keys on the last row", || {
            terminal.screen().rows(0, 120).nth(39).filter(|row| row.contains("quit"))
        });
        match stop {
            Ok(kind) => signal(terminal.child.id().cast_signed(), kind),
            Err(key) => terminal.press(key),
        }
        assert_eq!(terminal.end().0, Some(0));
        assert!(!terminal.screen().alternate_screen() && !terminal.screen().hide_cursor());
        assert!(tcgetattr(&terminal.theirs).unwrap().local_modes.contains(LocalModes::ECHO | LocalModes::ICANON));
    }
    world.run("watch").fails(2, "no_terminal");
}

#[cfg(target_os = "linux")]
#[test]
fn with_nothing_running_it_never_wakes() {
    let world = World::with_agent();
    world.run("work x").ok();
    let mut terminal = watch(&world);
    terminal.shows("q quit");
    let wakings = || world.sh(&format!("grep -h ctxt_switches /proc/{}/task/*/status", terminal.child.id()));
    eventually("two seconds of sleep", || {
        let before = wakings();
        std::thread::sleep(std::time::Duration::from_secs(2));
        (wakings() == before).then_some(())
    });
}
