//! The command line, as a clap tree. Help comes from it too.

pub mod help;
mod launch;
mod line;
mod records;
mod setup;
mod usage;
mod work;
mod workflow;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

pub use self::launch::{DryRunArgs, EngineCommand, LaunchArgs, Leading, ResumeArgs, RunArgs};
pub use self::records::{
    CancelArgs, CleanArgs, Filter, LedgerArgs, LogsArgs, PsArgs, RunOutputArgs, RunsArgs, Target, WaitArgs,
};
pub use self::setup::{CapabilitiesAction, ConfigAction, DoctorArgs, ModelsArgs, SkillAction};
pub use self::work::{ApplyArgs, DiffArgs, ForceArgs, ListArgs, PruneArgs, RemoveArgs, WorktreeAction};
pub use self::workflow::{EventsArgs, Which as WorkflowWhich, WorkflowAction, WorkflowRunArgs};
use crate::config::AUTO;
use crate::error::Result;
use crate::output::Format;

const RESUME_ALIAS: &str = "followup";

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
    #[command(alias = RESUME_ALIAS)]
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
    /// List the reasoning efforts of each engine
    Capabilities {
        #[command(subcommand)]
        action: Option<CapabilitiesAction>,
    },
    /// Print completions for a shell
    Completions {
        /// The shell that will read them
        shell: clap_complete::Shell,
    },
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
        /// A command with any action of it, or an engine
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

/// Whether a first word already means something, so that no engine can have it as a name.
pub fn is_command(word: &str) -> bool {
    Command::has_subcommand(word) || word == RESUME_ALIAS
}

/// Every command and option.
fn whole_tree() -> clap::Command {
    tree_with(|_| true)
}

/// Enough of the tree to read this command line. `auto` also stands in for the engines that the tree lacks.
fn tree_for(args: &[OsString]) -> clap::Command {
    tree_with(|engine| engine == AUTO || args.iter().any(|word| word == engine))
}

fn tree_with(is_needed: impl Fn(&str) -> bool) -> clap::Command {
    Cli::command().mut_subcommands(|command| match command.get_name() {
        name if EngineCommand::has_subcommand(name) && is_needed(name) => launch::with_launch_options(command),
        _ => command,
    })
}

pub fn parse(args: &[OsString]) -> Result<Parsed> {
    let (tree, mut args) = (tree_for(args), args.to_vec());
    let engines = line::take_engines_word(&tree, &mut args);
    let args = line::shield_prose(&tree, args);
    let error = match tree.try_get_matches_from(&args).and_then(|mut found| Cli::from_arg_matches_mut(&mut found)) {
        Ok(mut cli) => {
            if let (Some(Command::Engine(launch)), Some(engines)) = (&mut cli.command, engines) {
                launch.engine = engines;
            }
            return Ok(Parsed::Command(Box::new(cli)));
        }
        Err(error) => error,
    };
    match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            Ok(Parsed::Help(engines.map_or_else(|| line::Route::of(&tree_for(&args), &args).path, |word| vec![word])))
        }
        ErrorKind::DisplayVersion => Ok(Parsed::Version),
        _ => Err(usage::explain(&error, &args)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tree_is_consistent() {
        whole_tree().debug_assert();
    }
}
