//! The only code that starts a harness.
//!
//! Each run has a supervisor process of its own, which is this binary again. The `delegate` that the user
//! started only launches it and listens, so no signal to that process can leave the run unattended.

mod cancel;
mod conclude;
mod launcher;
mod lines;
mod link;
mod lost;
mod outcome;
mod probe;
mod process;
mod recorder;
mod report;
mod run;
mod stops;
mod transcript;
mod tree;

use std::process::ExitCode;

pub use self::cancel::{request_cancel, seal_as_cancelled};
pub use self::launcher::launch;
pub use self::link::{Finished, Progress};
pub use self::lost::inspect;
pub use self::probe::{probe, remembered_probe};
pub use self::tree::keep_exit_statuses;

/// The first argument of a supervisor process.
pub const ENTRY_WORD: &str = "__supervise";

/// The whole life of a supervisor process. The plan comes over the socket that is its stdin.
pub fn serve() -> ExitCode {
    // Out of reach of the terminal, and of a signal to the caller's process group.
    let _ = rustix::process::setsid();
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
