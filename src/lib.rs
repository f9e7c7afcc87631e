//! `delegate` hands a bounded task to a coding-agent CLI and brings back a result that can be trusted.
//!
//! The binary is the product. `docs/architecture.md` has the layers, the path that every run takes, and a glossary.

#[macro_use]
mod error;

mod cli;
mod config;
mod core;
mod discovery;
mod env_vars;
mod files;
mod git;
mod harness;
mod host;
mod input;
mod json;
mod lock;
mod log;
mod mcp;
mod migrate;
mod model;
mod numbers;
mod plan;
mod prelude;
mod probe;
mod process;
mod redact;
mod review;
mod run;
mod sandbox;
mod store;
mod text;
mod threads;
mod view;
mod workflow;
mod workspace;

use std::ffi::OsString;
use std::process::ExitCode;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    process::keep_exit_statuses();
    log::init();
    if sandbox::enclosure().is_some() {
        let _ = input::READING_CHECK.set(sandbox::Enclosure::check_reading);
    }
    let args: Vec<OsString> = std::env::args_os().collect();

    let served = match args.get(1).and_then(|word| word.to_str()) {
        Some(process::SUPERVISOR_WORD) => run::serve(),
        Some(run::broker::ENTRY_WORD) => run::broker::serve(),
        Some(sandbox::handover::CLIENT_WORD) => return sandbox::handover::hand_over(&args[2..]),
        Some(sandbox::handover::SERVER_WORD) => sandbox::handover::serve(),
        Some(git::WRAPPER_WORD) => return workspace::changes::serve_guard(&args[2..]),
        Some(process::NOTIFY_WORD) => cli::notifier::serve(),
        Some(cli::COMPLETE_WORD) => return cli::print_completions(&args[2..]),
        Some(core::ERRAND_WORD) => core::serve_errand(&args[2..]),
        Some(workflow::ENTRY_WORD) => workflow::serve(&args[2..]),
        Some(workspace::worktree::TIDY_WORD) => workspace::worktree::serve_tidy(&args[2..]),
        _ => return cli::main(&args),
    };
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::notice(&format!("{}{error}", log::CRASH_MARK));
            ExitCode::FAILURE
        }
    }
}
