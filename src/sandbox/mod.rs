//! Confinement by the kernel: one [`Policy`] for a run, and from it the [`Rules`] for each of its processes.
//!
//! A run has two rings. The harness needs its login and the network. The commands that it runs for the agent must have
//! neither, so the supervisor starts those beside it, under rules of their own.

mod enclosure;
pub mod handover;
#[cfg(target_os = "linux")]
mod linux;
// Plain text and a subprocess, so it is compiled and tested everywhere.
#[cfg(any(target_os = "macos", test))]
#[cfg_attr(not(target_os = "macos"), expect(dead_code, reason = "only its profile is tested here"))]
mod macos;
mod places;
mod policy;
mod proof;
mod refusal;
mod rules;
mod variables;

pub use self::enclosure::{Enclosure, enclosure};
#[cfg(target_os = "linux")]
use self::linux as os;
#[cfg(target_os = "macos")]
use self::macos as os;
pub use self::os::{available, can_watch};
pub use self::places::pnpm_store;
pub use self::policy::{Footprint, Policy};
pub use self::proof::prove;
#[cfg(target_os = "linux")]
use self::refusal::Refusal;
pub use self::refusal::Watch;
pub use self::rules::{Network, Ring, Rules};
use crate::prelude::*;

/// Whether a failure to spawn a command from [`Rules::command`] was the sandbox's.
pub fn refused_to_start(error: &io::Error) -> bool {
    error.raw_os_error() == Some(NOT_ENFORCED.raw_os_error())
}

/// Only an errno gets from a forked child to its parent. `exec` never gives this one.
const NOT_ENFORCED: rustix::io::Errno = rustix::io::Errno::NOPROTOOPT;
