//! The folders that runs work in, and what they leave there.

pub mod apply;
pub mod artifacts;
pub mod changes;
pub mod changeset;
pub mod copy;
mod files;
mod scratch;
mod source;
mod survey;
pub mod worktree;

pub use self::files::{Stamp, create_private_dir, create_whole, make_way, remove, replace_whole, size_of_tree};
pub use self::scratch::{Scratch, ScratchGuard};
pub use self::source::Source;
