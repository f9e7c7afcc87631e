//! Running the binary on a terminal.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::{World, eventually, words};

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
