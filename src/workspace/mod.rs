//! The folders that runs work in, and what they leave there.

pub mod apply;
pub mod artifacts;
pub mod changes;
pub mod changeset;
pub mod copy;
mod generated;
mod paths;
pub mod reroute;
pub mod scratch;
pub mod snapshot;
mod source;
mod survey;
mod test_command;
mod transfers;
mod workbench;
pub mod worktree;

pub use self::paths::{make_way, stamp_within};
pub use self::source::{locate, refuse_windows_git};
pub use self::test_command::test_command;
pub use self::workbench::Workbench;
