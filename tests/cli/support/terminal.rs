//! Running the binary on a terminal.

use std::fs::File;
use std::io::Read;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::process::{Child, Command};

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::signal;
use super::{World, eventually, words};
use rustix::process::Signal;

/// Our end of a new terminal, which never blocks, and the end for a command.
pub fn open_terminal() -> (File, OwnedFd) {
    let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&ours).and_then(|()| unlockpt(&ours)).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(ptsname(&ours, Vec::new()).unwrap(), flags, Mode::empty()).unwrap();
    tcsetwinsize(&theirs, Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    rustix::io::ioctl_fionbio(&ours, true).unwrap();
    (ours.into(), theirs)
}

/// All that a command wrote to its terminal. The harness is released once `cue` is on the screen.
pub fn screen(world: &World, line: &str, variables: &[(&str, &str)], cue: &str) -> String {
    let (mut ours, theirs) = open_terminal();
    let end = || theirs.try_clone().unwrap();
    let mut command = world.delegate(&words(line));
    command.env("TERM", "xterm").envs(variables.iter().copied()).stdin(end()).stdout(end()).stderr(end());
    let (mut child, mut seen) = (command.spawn().unwrap(), Vec::new());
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

/// A command on a terminal that is emulated, so that a test sees what a person would.
pub struct Terminal {
    pub child: Child,
    ours: File,
    pub theirs: OwnedFd,
    parser: vt100::Parser,
}

impl Terminal {
    /// It has 24 rows of 80 columns.
    pub fn start(command: &mut Command) -> Self {
        let (ours, theirs) = open_terminal();
        tcsetwinsize(&theirs, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let end = || theirs.try_clone().unwrap();
        let child = command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
        Self { child, ours, theirs, parser: vt100::Parser::new(24, 80, 0) }
    }

    pub fn screen(&mut self) -> &vt100::Screen {
        let mut bytes = Vec::new();
        let _ = self.ours.read_to_end(&mut bytes);
        self.parser.process(&bytes);
        self.parser.screen()
    }

    /// Gives the screen, once that has `text`.
    #[track_caller]
    pub fn shows(&mut self, text: &str) -> String {
        eventually(text, || Some(self.screen().contents()).filter(|shown| shown.contains(text)))
    }

    pub fn press(&mut self, keys: &str) {
        self.ours.write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&mut self, rows: u16, columns: u16) {
        self.parser.screen_mut().set_size(rows, columns);
        tcsetwinsize(&self.theirs, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        signal(self.child.id().cast_signed(), Signal::WINCH);
    }

    /// Gives the exit code, and the screen that it left.
    pub fn end(&mut self) -> (Option<i32>, String) {
        let status = eventually("the command to end", || {
            self.screen();
            self.child.try_wait().unwrap()
        });
        (status.code(), self.screen().contents())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = writeln!(std::io::stderr(), "{}", self.screen().contents());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
