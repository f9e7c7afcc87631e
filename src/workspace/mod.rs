//! The folders that runs work in, and what they leave there.

pub mod artifacts;
pub mod changes;
pub mod copy;
mod files;
mod scratch;
mod source;
mod survey;

pub use self::files::{Stamp, create_private_dir};
pub use self::scratch::Scratch;
pub use self::source::Source;
