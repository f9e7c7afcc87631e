//! What every command is written with.

pub use super::app::{App, TargetArgs};
pub use crate::config::Config;
pub use crate::core::Project;
pub use crate::error::{Code, Context, Error, Result};
pub use crate::host::Host;
pub use crate::text::{count, gist};
pub use crate::view::{BAD, CAUTION, FAINT, Format, GOOD, PLAIN, Page, Reply, STRONG, Time, View, table};
pub use clap::{Args, Subcommand};
pub use serde::Serialize;
pub use std::path::{Path, PathBuf};
