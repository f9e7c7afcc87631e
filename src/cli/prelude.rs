//! What every command is written with.

pub use super::app::{App, TargetArgs};
pub use crate::config::Config;
pub use crate::core::{Project, Wanted};
pub use crate::host::Host;
pub use crate::prelude::*;
pub use crate::text::{count, gist};
pub use crate::view::{BAD, CAUTION, FAINT, Format, GOOD, PLAIN, Page, Reply, STRONG, Time, View, table};
pub use clap::{Args, Subcommand};
