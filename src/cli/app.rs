//! What every command gets: the global options, and how to show its result.

use clap::Args;

use crate::core::{Project, Target};
use crate::model::Source;
use crate::prelude::*;
use crate::view::Presenter;
use crate::workspace;

pub struct App {
    pub global: Global,
    pub presenter: Presenter,
}

impl App {
    pub fn source(&self) -> Result<Source> {
        workspace::locate(self.global.cwd.as_deref())
    }

    pub fn project(&self) -> Result<Project> {
        Project::open(self.global.cwd.as_deref())
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Print exactly one JSON object, for errors too
    #[arg(long, global = true)]
    pub json: bool,
    /// Use the workspace around PATH instead of the current folder's
    #[arg(long, global = true, value_name = "PATH")]
    pub cwd: Option<PathBuf>,
    /// Put a new run in this group, or select that group's runs
    #[arg(long, global = true, value_name = "NAME")]
    pub group: Option<String>,
    /// Use this profile from the config
    #[arg(long, global = true, value_name = "NAME")]
    pub auth_profile: Option<String>,
    /// Show values that look like credentials
    #[arg(long, global = true)]
    pub no_redact: bool,
}

#[derive(Debug, Args)]
pub struct TargetArgs {
    /// An alias such as codex-3, a run id, or ENGINE or ENGINE:MODEL for the latest such run
    pub handle: Option<String>,
    /// This engine's latest run
    #[arg(long, value_name = "ENGINE")]
    pub latest: Option<String>,
}

impl TargetArgs {
    /// `ambiguous` is the command's code for being given two.
    pub fn one(&self, ambiguous: Code) -> Result<Target<'_>> {
        match (&self.handle, &self.latest) {
            (Some(handle), None) => Ok(Target::Handle(handle)),
            (None, Some(engine)) => Ok(Target::Latest(engine)),
            (None, None) => Err(Project::missing_handle()),
            (Some(_), Some(_)) => {
                Err(Error::new(ambiguous, "both a handle and --latest are given").hint("Give one of them."))
            }
        }
    }
}
