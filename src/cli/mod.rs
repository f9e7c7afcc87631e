//! The command line, as a clap tree. Help comes from it too.

pub mod help;
mod launch;
mod records;
mod setup;
mod usage;
mod work;
mod workflow;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, CommandFactory, Parser, Subcommand};

pub use self::launch::{DryRunArgs, EngineCommand, LaunchArgs, Leading, ResumeArgs, RunArgs};
pub use self::records::{
    CancelArgs, CleanArgs, Filter, LedgerArgs, LogsArgs, PsArgs, RunOutputArgs, RunsArgs, Target, WaitArgs,
};
pub use self::setup::{CapabilitiesAction, ConfigAction, DoctorArgs, ModelsArgs, SkillAction};
pub use self::work::{ApplyArgs, DiffArgs, ForceArgs, ListArgs, PruneArgs, RemoveArgs, WorktreeAction};
pub use self::workflow::{EventsArgs, Which as WorkflowWhich, WorkflowAction, WorkflowRunArgs};
use crate::config::{AUTO, check_engine_name};
use crate::error::{Code, Result};
use crate::output::Format;

const ENGINES_WORD: &str = "__engines";

/// Hand a task to a coding-agent CLI, and get back a result that can be trusted
#[derive(Debug, Parser)]
#[command(name = "delegate", bin_name = "delegate", version, max_term_width = 110)]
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
    /// Run Python scripts that direct many agents
    #[command(subcommand, arg_required_else_help = false)]
    Workflow(WorkflowAction),
    /// Check which engines work here, and why not
    Doctor(DoctorArgs),
    /// List models and their aliases
    Models(ModelsArgs),
    /// List the reasoning efforts of each engine and model
    Capabilities {
        #[command(subcommand)]
        action: Option<CapabilitiesAction>,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// Serve a lead agent over MCP, on stdio
    Mcp {
        /// How long a tool call waits for its run, before it gives the alias back
        #[arg(long, value_name = "SECONDS", default_value = "45")]
        wait: u64,
    },
    /// Show or install the skill that teaches an agent to delegate
    #[command(subcommand)]
    Skill(SkillAction),
    /// Describe every command and option, for programs
    Describe {
        /// In under 6 KB
        #[arg(long)]
        summary: bool,
        /// All of it, as is the default
        #[arg(long, conflicts_with = "summary")]
        full: bool,
    },
    /// Print a short guide for a lead agent
    AgentHelp,
    /// Write, check and show the config
    #[command(subcommand, arg_required_else_help = true)]
    Config(ConfigAction),
    /// Show help for a command
    Help {
        #[arg(value_name = "COMMAND")]
        path: Vec<String>,
    },
}

pub enum Parsed {
    Command(Box<Cli>),
    /// With the words that name its topic.
    Help(Vec<String>),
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
                Ok(Parsed::Help(command_words(args)))
            }
            ErrorKind::DisplayVersion => Ok(Parsed::Version),
            _ => Err(usage::explain(&error, args)),
        },
    }
}

/// The words of `args` that name a command and its subcommands.
fn command_words(args: &[OsString]) -> Vec<String> {
    let (tree, mut words) = (Cli::command(), Vec::new());
    let mut command = &tree;
    for pair in args.windows(2).filter(|pair| !usage::takes_value(&tree, &pair[0])) {
        if let Some(found) = command.find_subcommand(&pair[1]) {
            command = found;
            words.push(if found.get_name() == ENGINES_WORD { AUTO } else { found.get_name() }.to_owned());
        }
    }
    words
}

/// The arguments with the hidden command put before a word such as `auto` or `codex,pi:model`.
fn with_engines_word(error: &clap::Error, args: &[OsString]) -> Option<Vec<OsString>> {
    let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand) else { return None };
    let place = args.iter().skip(1).position(|arg| arg == word.as_str())? + 1;
    let is_configured = || match check_engine_name(word, Code::InvalidEngine) {
        Ok(()) => true,
        // If the config is broken, the word may well be one of its engines, and the launch says what is wrong.
        Err(error) => error.code != Code::InvalidEngine && args.len() > place + 2,
    };
    let names_engines =
        command_words(&args[..place]).is_empty() && (word.contains([',', ':']) || word == AUTO || is_configured());
    names_engines.then(|| [&args[..place], &[ENGINES_WORD.into()], &args[place..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_is_consistent() {
        Cli::command().debug_assert();
    }
}
