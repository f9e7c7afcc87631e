//! The command line, as a clap tree. Help comes from it too.

mod launch;
mod records;
mod usage;
mod work;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, CommandFactory, Parser, Subcommand};

pub use self::launch::{DryRunArgs, EngineCommand, LaunchArgs, Leading, ResumeArgs, RunArgs};
pub use self::records::{
    CancelArgs, CleanArgs, Filter, LedgerArgs, LogsArgs, PsArgs, RunOutputArgs, RunsArgs, Target, WaitArgs,
};
pub use self::work::{ApplyArgs, DiffArgs, ForceArgs, ListArgs, PruneArgs, RemoveArgs, WorktreeAction};
use crate::config::{AUTO, check_engine_name};
use crate::error::{Code, Error, Result};
use crate::output::Format;
use crate::text::nearest;

const ENGINES_WORD: &str = "__engines";

const EXAMPLES: &str = "\
Examples:
  delegate codex safe \"Review my changes\"     a review, on a throwaway copy
  delegate claude work \"Fix the failing test\"  edits, in this working tree
  delegate --json pi call \"Explain EINTR\"      an answer, from an empty folder";

/// Hand a task to a coding-agent CLI, and get back a result that can be trusted.
#[derive(Debug, Parser)]
#[command(name = "delegate", bin_name = "delegate", version, after_help = EXAMPLES, max_term_width = 110)]
#[command(disable_help_subcommand = true, args_override_self = true)]
#[command(override_usage = "delegate ENGINE safe|work|call [OPTIONS] PROMPT...\n       delegate COMMAND [OPTIONS]")]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(flatten)]
    pub leading: Leading,
    #[command(subcommand)]
    pub command: Option<Command>,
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

#[derive(Debug, Subcommand)]
pub enum Command {
    #[command(flatten)]
    Engine(EngineCommand),
    /// Show what a launch would do, without doing it
    DryRun(DryRunArgs),
    /// Launch the run that a JSON file describes
    Run(RunArgs),
    /// Go on from an earlier run, in its workspace and session
    #[command(alias = "followup")]
    Resume(ResumeArgs),
    /// Show what a work run changed
    Diff(DiffArgs),
    /// Merge what a work run changed into the working tree
    Apply(ApplyArgs),
    /// List, inspect and remove the worktrees of work runs
    #[command(subcommand, arg_required_else_help = false)]
    Worktree(WorktreeAction),
    /// Print a run's transcript
    Logs(LogsArgs),
    /// Remove old records, kept copies, and worktrees that are done
    Clean(CleanArgs),
    /// List every launch and refusal, with what was granted
    Ledger(LedgerArgs),
    /// List your roles
    Roles,
    /// What a first word that is no command becomes: several engines, or one with a model
    #[command(name = ENGINES_WORD, hide = true)]
    Engines(LaunchArgs),
    /// List this workspace's runs, newest first
    Runs(RunsArgs),
    /// List the runs that are still active
    Ps(PsArgs),
    /// Show a run's status, latest steps and answer
    Snapshot(Target),
    /// Print a run's report or raw logs
    RunOutput(RunOutputArgs),
    /// Wait for runs to end
    Wait(WaitArgs),
    /// Stop runs, and everything that they started
    Cancel(CancelArgs),
    /// Show the profile in force, and the variables that it sets
    Profiles,
    /// Write config files
    #[command(subcommand, arg_required_else_help = true)]
    Config(ConfigAction),
    /// Show help for a command
    Help {
        #[arg(value_name = "COMMAND")]
        path: Vec<String>,
    },
}

#[derive(Debug, Subcommand)]
pub enum ConfigAction {
    /// Write ~/.delegate/config.json, with every key at its default
    Init {
        /// Replace an existing file, keeping it as a backup
        #[arg(long)]
        force: bool,
    },
    /// Write the missing overlay files for AI_PROFILE=work and AI_PROFILE=personal
    SyncProfiles,
}

pub enum Parsed {
    Command(Box<Cli>),
    Help(StyledStr),
    Version,
}

/// Found without the parser, because a usage error must come out in this format too.
pub fn requested_format(args: &[OsString]) -> Format {
    if args.iter().skip(1).take_while(|word| *word != "--").any(|word| word == "--json") {
        Format::Json
    } else {
        Format::Text
    }
}

pub fn parse(args: &[OsString]) -> Result<Parsed> {
    match Cli::try_parse_from(args) {
        Ok(cli) => Ok(Parsed::Command(Box::new(cli))),
        Err(error) => match error.kind() {
            ErrorKind::InvalidSubcommand if let Some(args) = with_engines_word(&error, args) => parse(&args),
            ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                Ok(Parsed::Help(error.render()))
            }
            ErrorKind::DisplayVersion => Ok(Parsed::Version),
            _ => Err(usage::explain(&error, args)),
        },
    }
}

/// The arguments with the hidden command put before a word such as `codex,pi:model`.
fn with_engines_word(error: &clap::Error, args: &[OsString]) -> Option<Vec<OsString>> {
    let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand) else { return None };
    let tree = Cli::command();
    if args
        .iter()
        .take_while(|arg| *arg != word.as_str())
        .skip(1)
        .any(|arg| tree.find_subcommand(arg).is_some_and(clap::Command::has_subcommands))
    {
        return None;
    }
    // If the config is broken, the word may well be one of its engines, and the launch says what is wrong.
    let is_configured =
        || !matches!(check_engine_name(word, Code::InvalidEngine), Err(error) if error.code == Code::InvalidEngine);
    let names_engines = word.contains([',', ':']) || word == AUTO || is_configured();
    let place = args
        .iter()
        .rposition(|arg| arg == ENGINES_WORD)
        .is_none()
        .then(|| args.iter().position(|arg| arg == word.as_str()))
        .flatten()?;
    names_engines.then(|| [&args[..place], &[ENGINES_WORD.into()], &args[place..]].concat())
}

pub fn help_for(path: &[String]) -> Result<StyledStr> {
    let mut command = Cli::command();
    command.build();
    for word in path {
        // What follows a command that has no subcommands, such as an engine's mode, is covered by its help.
        if !command.has_subcommands() {
            break;
        }
        command = command.find_subcommand(word).cloned().ok_or_else(|| {
            let meant = nearest(word, command.get_subcommands().map(clap::Command::get_name));
            Error::new(Code::UnknownHelpTopic, format!("there is no help on {word:?}"))
                .hint(meant.map_or_else(|| "See `delegate help`.".to_owned(), |meant| format!("Did you mean {meant}?")))
        })?;
    }
    Ok(command.render_help())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_is_consistent() {
        Cli::command().debug_assert();
    }
}
