//! Processes: starting this program again, and finding and ending all that a run started.

mod descendants;
mod forward;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(any(target_os = "macos", test))]
mod start_block;

use std::process::Command;

pub use self::descendants::{Descendants, kill_remains};
pub use self::forward::{Forwarded, forward, receive_descriptors, send_descriptors, serve_forwarded};
pub use self::os::{arguments, die_with_parent, make_fifo, release_code};
use crate::prelude::*;

#[cfg(target_os = "linux")]
use self::linux as os;
#[cfg(target_os = "macos")]
use self::macos as os;

/// The first argument of a supervisor process.
pub const SUPERVISOR_WORD: &str = "__supervise";
/// The last, if it outlives its launcher.
pub const DETACHED_WORD: &str = "detached";

/// The first argument of a process that runs the user's `notify` command, which outlives its run.
pub const NOTIFY_WORD: &str = "__notify";

/// A living process.
#[derive(Debug, PartialEq, Eq)]
struct Process {
    pid: i32,
    parent: i32,
    group: i32,
    /// With the pid, this tells a process from a later one that got the same number.
    started: String,
}

/// A caller that ignores SIGCHLD passes that on, and the kernel would then discard how each child of ours ended.
#[expect(unsafe_code, reason = "neither std nor rustix sets what a signal does")]
pub fn keep_exit_statuses() {
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Gets out of reach of the terminal and of a signal to the caller's process group, and lets go of any pipe
/// beyond the standard three that the caller left open, whose reader would otherwise wait for us.
#[expect(unsafe_code, reason = "nothing in Rust owns an inherited descriptor")]
pub fn leave_the_caller() {
    let _ = rustix::process::setsid();
    let open = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // The listing's own descriptor is among them, and is closed by now.
    for descriptor in
        open.into_iter().filter(|&number| number > 2 && std::path::Path::new(&format!("/dev/fd/{number}")).exists())
    {
        // SAFETY: this runs first in its process, before anything of ours has opened a descriptor or a thread.
        unsafe { rustix::io::close(descriptor) };
    }
}

/// The scratch folder of the nearest supervisor among its ancestors. On Linux that adopts orphans, so no fork gets away.
pub fn supervisor_above(pid: i32) -> Option<PathBuf> {
    let parent_of = |&pid: &i32| Some(os::process(pid)?.parent).filter(|&parent| parent > 0);
    std::iter::successors(Some(pid), parent_of).skip(1).find_map(|pid| match arguments(pid).as_slice() {
        [_, word, scratch, ..] if word == SUPERVISOR_WORD => Some(scratch.into()),
        _ => None,
    })
}

/// Whether any process that we can see has its current folder at or under `folder`.
pub fn any_works_in(folder: &Path) -> bool {
    os::current_folders().iter().any(|current| current.starts_with(folder))
}

/// A command that starts this program again, with `word` to say as what.
pub fn own_command(word: &str) -> io::Result<Command> {
    let mut command = Command::new(own_program()?);
    command.arg(word);
    Ok(command)
}

pub fn own_program() -> io::Result<PathBuf> {
    // After an upgrade, a server that is still running is no longer the file at its path.
    std::env::current_exe().map(|path| if path.exists() { path } else { "/proc/self/exe".into() })
}

/// One thread is enough, and a child's parent-death signal is tied to the thread that started it.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context(Code::ChildLaunchFailed, "cannot start")?;
    let result = runtime.block_on(future);
    // A read of stdin may still be blocked.
    runtime.shutdown_background();
    result
}
