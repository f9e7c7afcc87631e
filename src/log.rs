//! What a process says about itself: notices, traces under `DELEGATE_LOG`, and the cause of its crash.

use std::fs::File;
use std::io::IsTerminal;
use std::io::{self, IoSlice, Write};
use std::sync::OnceLock;

use rustix::fd::AsFd;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::env_vars::DELEGATE_LOG;
use crate::text::{gist, neutralise};

const CRASH_BYTES: usize = 1000;
pub const CRASH_MARK: &str = "fatal: ";

/// From the start of the cursor's line, which is where the live lines begin.
pub const ERASE_BELOW: &str = "\r\x1b[J";

/// The user's stderr, once our own leads to a file.
static TERMINAL: OnceLock<File> = OnceLock::new();

fn output() -> Box<dyn Write> {
    match TERMINAL.get() {
        Some(terminal) => Box::new(terminal),
        None => Box::new(io::stderr()),
    }
}

/// Something that the user should see now, and not with the command's result.
pub fn notice(message: &str) {
    let is_terminal = TERMINAL.get().map_or_else(|| io::stderr().is_terminal(), File::is_terminal);
    let erase = if is_terminal && std::env::var("TERM").is_ok_and(|kind| kind != "dumb") { ERASE_BELOW } else { "" };
    // There is nowhere left to report a failure.
    let _ = output().write_all(format!("{erase}delegate: {}\n", neutralise(message)).as_bytes());
}

/// Turns `tracing` on if `DELEGATE_LOG` has a level, or a list such as `delegate::git=trace`.
pub fn init() {
    let Some(wanted) = std::env::var(DELEGATE_LOG).ok().filter(|wanted| !wanted.is_empty()) else { return };
    match wanted.parse::<Targets>() {
        Ok(targets) if targets.default_level().is_some() || wanted.contains("delegate") => {
            tracing_subscriber::registry()
                .with(tracing_subscriber::fmt::layer().with_writer(output))
                .with(targets)
                .init()
        }
        _ => notice(&format!("{DELEGATE_LOG} is ignored, as it is no level such as debug")),
    }
}

/// Sends stderr, and so any panic or abort, to `file`. Notices and traces follow it unless `is_watched`.
pub fn keep_crashes_in(file: &File, is_watched: bool) -> io::Result<()> {
    if is_watched {
        let _ = TERMINAL.set(io::stderr().as_fd().try_clone_to_owned()?.into());
    }
    rustix::stdio::dup2_stderr(file)?;
    name_fatal_signals();
    Ok(())
}

/// The cause of a crash, from what [`keep_crashes_in`] kept.
pub fn crash_in(log: &str) -> Option<String> {
    let marks = ["panicked at", "memory allocation of", CRASH_MARK];
    let found = marks.iter().find_map(|mark| log.rfind(mark))?;
    let line_start = log[..found].rfind('\n').map_or(0, |end| end + 1);
    Some(gist(log[line_start..].split("\nnote: ").next()?, CRASH_BYTES))
}

/// Nobody waits for a detached process, so it must say itself, on stderr, which signal ends it.
#[expect(unsafe_code, reason = "neither std nor rustix sets what a signal does")]
pub fn name_fatal_signals() {
    extern "C" fn name_and_die(signal: libc::c_int) {
        let name = match signal {
            libc::SIGABRT => "SIGABRT\n",
            libc::SIGBUS => "SIGBUS\n",
            libc::SIGILL => "SIGILL\n",
            _ => "SIGSEGV\n",
        };
        let _ =
            rustix::io::writev(rustix::stdio::stderr(), &[CRASH_MARK, name].map(|part| IoSlice::new(part.as_bytes())));
        // SAFETY: `raise` may be called in a handler, and the signal's action is the default one again.
        unsafe { libc::raise(signal) };
    }
    for signal in [libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGSEGV] {
        // SAFETY: zeros are a valid `sigaction`, and the handler makes two system calls, with no lock or allocation.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = name_and_die as *const () as usize;
            action.sa_flags = libc::SA_ONSTACK | libc::SA_RESETHAND;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}
