//! The only code that starts a harness.
//!
//! Each run has a supervisor process of its own, which is this binary again. The `delegate` that the user
//! started only launches it and listens, so no signal to that process can leave the run unattended.

mod ask;
mod attempts;
pub mod broker;
mod cancel;
pub mod commits;
mod conclude;
mod launcher;
mod lines;
mod link;
mod lost;
mod outcome;
mod parent;
mod prepare;
mod probe;
mod process;
mod recorder;
mod report;
mod run;
mod shell;
mod stops;
mod tail;
mod transcript;
mod tree;

use std::process::ExitCode;

pub use self::ask::{Said, ask};
pub use self::cancel::{request_cancel, seal_as_cancelled};
pub use self::launcher::{Launched, as_it_stands, ended, launch, plan_launch};
pub use self::lines::Lines;
pub use self::link::{Finished, Progress, send as send_line};
pub use self::lost::{inspect, sweep};
pub use self::parent::{confining_run, enclosing_run, live_runs};
pub use self::probe::{probe, remembered_probe};
pub use self::tree::{arguments as arguments_of, die_with_parent, keep_exit_statuses};

/// The first argument of a supervisor process.
pub const ENTRY_WORD: &str = "__supervise";

/// The last, if it outlives its launcher.
const DETACHED_WORD: &str = "detached";

/// The whole life of a supervisor process. The plan comes over the socket that is its stdin.
pub fn serve() -> ExitCode {
    leave_the_caller();
    let served = runtime().and_then(|runtime| {
        runtime.block_on(async {
            let (plan, link, launcher) = link::accept().await?;
            let finished = run::supervise(&plan, &link, launcher).await;
            link.finish(finished).await;
            Ok(())
        })
    });
    if served.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// One thread is enough, and the child's parent-death signal is tied to the thread that started it.
pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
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
