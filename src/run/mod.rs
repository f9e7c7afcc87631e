//! One run, from its plan to its outcome. This is the only code that starts a harness on a task.
//!
//! Each run has a supervisor process of its own, which is this binary again. The `delegate` that the user started only
//! launches it and listens, so no signal to that process can leave the run unattended. `supervisor` has the loop:
//!
//! ```text
//! gate -> prepare -> turn -> capture -> check -> decide -> seal
//!                     ^-----------------------------'
//! ```
//!
//! Control messages come in through `control`, and events go out through `recorder`.

pub mod broker;
mod capture;
mod check;
mod commands;
mod commits;
mod confinement;
mod control;
mod decide;
mod gate;
mod launcher;
mod link;
mod lost;
mod meter;
mod notify;
mod observer;
mod prepare;
mod recorder;
mod report;
mod repros;
mod reset;
mod seal;
mod shell;
mod steering;
mod supervisor;
mod tail;
mod tampering;
mod transcript;
mod turn;
mod verdict;
mod watch;

pub use self::commits::commits_on_branch;
pub use self::confinement::git_rules;
pub use self::control::send_control;
pub use self::launcher::{Finished, Launched, Started, ended};
pub use self::link::{Progress, send_line};
pub use self::lost::{capture_late, close_as_cancelled, recover, sweep};
pub use self::notify::Notice;
pub use self::supervisor::serve;
