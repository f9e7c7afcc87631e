//! The arguments of the commands that set delegate up, or say what it can do.

use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{Args, Subcommand};

#[derive(Debug, Subcommand)]
pub enum ConfigAction {
    /// Write ~/.delegate/config.json, with every key at its default
    Init {
        /// Replace an existing file, keeping it as a backup
        #[arg(long)]
        force: bool,
    },
    /// Fail on a syntax error, a wrong type or an unknown key
    Check {
        /// Check this file, instead of those in force
        file: Option<PathBuf>,
    },
    /// Print every setting in force, and where it came from
    Show,
    /// Print the JSON Schema of the config
    Schema {
        /// That of input JSON instead
        #[arg(long)]
        input: bool,
        /// That of a line of `logs --json` instead
        #[arg(long, conflicts_with = "input")]
        events: bool,
    },
    /// Write the missing overlay files for AI_PROFILE=work and AI_PROFILE=personal
    SyncProfiles,
}

#[derive(Debug, Args)]
pub struct DoctorArgs {
    /// Only this engine
    pub engine: Option<String>,
    /// Also send each installed engine one tiny prompt
    #[arg(long)]
    pub live: bool,
    /// How long an engine has to answer [default: 20, and 120 for the prompt]
    #[arg(long, value_name = "SECONDS")]
    pub timeout: Option<NonZeroU64>,
}

#[derive(Debug, Args)]
pub struct ModelsArgs {
    /// List this engine's models, as it last listed them itself
    pub engine: Option<String>,
    /// Ask it now
    #[arg(long, requires = "engine")]
    pub live: bool,
    /// One entry for each engine and alias
    #[arg(long, conflicts_with = "engine")]
    pub summary: bool,
}

#[derive(Debug, Subcommand)]
pub enum CapabilitiesAction {
    /// Ask every installed engine for its models and their efforts
    Refresh,
}

#[derive(Debug, Subcommand)]
pub enum SkillAction {
    /// Print the skill
    Show,
    /// Put it where harnesses look for skills, never over a file that you edited
    Install {
        /// Only for this engine. By default, for all that are installed
        #[arg(long, value_name = "ENGINE")]
        harness: Option<String>,
        /// In this workspace, instead of your home folder
        #[arg(long)]
        project: bool,
    },
}
