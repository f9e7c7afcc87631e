//! `delegate` hands a bounded task to a coding-agent CLI and brings back a result that can be trusted.
//!
//! The binary is the product; `docs/architecture.md` describes the path that every run takes.

mod cli;
mod commands;
mod config;
mod discovery;
mod env_vars;
mod error;
mod git;
mod harness;
mod host;
mod input;
mod mcp;
mod output;
mod plan;
mod sandbox;
mod store;
mod supervisor;
mod text;
mod threads;
mod workflow;
mod workspace;

use std::ffi::OsString;
use std::process::ExitCode;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    supervisor::keep_exit_statuses();
    let args: Vec<OsString> = std::env::args_os().collect();
    match args.get(1).and_then(|word| word.to_str()) {
        Some(supervisor::ENTRY_WORD) => return supervisor::serve(),
        Some(supervisor::broker::ENTRY_WORD) => return supervisor::broker::serve(),
        Some(workflow::ENTRY_WORD) => return workflow::serve(&args[2..]),
        _ => {}
    }
    let format = cli::requested_format(&args);
    let reply = cli::parse(&args).and_then(|parsed| commands::run(parsed, format));
    output::print(reply, format)
}
