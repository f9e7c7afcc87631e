//! The words that all layers share: ids, launch options, events, control messages, and the stored formats.
//!
//! `manifest`, `state`, `caps`, `chain`, `changes`, `event`, `ledger`, `options`, `pick`, `review` and `steer` are what is
//! on disk. A field added to one of their types needs a default. Any other change needs a new [`FORMAT_VERSION`], and a
//! migration.

mod caps;
mod chain;
mod changes;
mod event;
mod id;
pub mod ledger;
mod manifest;
mod options;
mod path;
mod pick;
mod places;
mod policy;
pub mod review;
mod state;
mod steer;
mod usage;

pub use self::caps::*;
pub use self::chain::*;
pub use self::changes::*;
pub use self::event::*;
pub use self::id::RunId;
pub use self::manifest::*;
pub use self::options::*;
pub use self::path::{RepoPath, path_of};
pub use self::pick::*;
pub use self::places::*;
pub use self::policy::*;
pub use self::state::*;
pub use self::steer::*;
pub use self::usage::Usage;

pub const FORMAT_VERSION: u32 = 2;
/// In a checkout's root: where the mirror of its records is.
pub const MIRROR_FOLDER: &str = ".delegate";

/// Among the names that a safe copy leaves out: all that start with a dot, but for git's own.
pub const DOTFILES: &str = ".*";

/// These read to people as they do in JSON.
macro_rules! display_as_stored {
($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}
display_as_stored!(Mode, PoolScope, Presence, Sandbox, Status, review::Severity);
