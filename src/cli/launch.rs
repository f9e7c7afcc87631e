//! The arguments of a launch.

use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand};

use crate::config::AUTO;
use crate::harness::{self, ADAPTERS, Feature};
use crate::plan::{Isolation, ReportMode};

/// Launch options that may also come before the command. They cannot be global, as `run-output` and `wait`
/// have a `--completion-report` of their own.
#[derive(Debug, Default, Args)]
pub struct Leading {
    /// Where the run works. By default, safe gets a copy and work edits in place
    #[arg(long, value_name = "KIND")]
    pub isolation: Option<Isolation>,
    /// Let the harness print directly. Nothing is recorded, checked or redacted
    #[arg(long)]
    pub pass_through: bool,
    /// Whether to ask the agent to end with a report
    #[arg(long, value_name = "KIND")]
    pub completion_report: Option<ReportMode>,
    /// The same as --completion-report none
    #[arg(long, conflicts_with = "completion_report")]
    pub no_completion_report: bool,
}

#[derive(Debug, Args)]
pub struct LaunchArgs {
    /// The mode, then the task. A lone - stands for stdin
    #[arg(index = 1, value_name = "MODE PROMPT", allow_negative_numbers = true, value_parser = super::line::unshielded)]
    pub words: Vec<String>,
    /// After --, more of the task, taken as it is
    #[arg(index = 2, last = true, value_name = "TEXT")]
    pub literal: Vec<String>,
    /// Read the task from this file
    #[arg(long, value_name = "FILE")]
    pub prompt_file: Option<PathBuf>,
    /// A model's name, or an alias from the config. By default, the harness chooses
    #[arg(long)]
    pub model: Option<String>,
    /// How hard the model thinks, such as low or high
    #[arg(long, value_name = "LEVEL")]
    pub reasoning_effort: Option<String>,
    /// End the run after this long
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    pub timeout: Option<NonZeroU64>,
    /// End the run when it has printed nothing for this long; 0 for never
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    pub idle_timeout: Option<u64>,
    /// Return at once with the run's alias, and let it go on
    #[arg(long)]
    pub detach: bool,
    /// Start nothing if this key has already started the same request, and give that run
    #[arg(long)]
    pub key: Option<String>,
    /// On a usage limit or a rejected login, hand the task to these engines in turn
    #[arg(long, value_name = "ENGINE,...", value_delimiter = ',')]
    pub fallback: Vec<String>,
    /// Lead the prompt with this role, and hold the run to its tools
    #[arg(long, value_name = "NAME|PATH")]
    pub role: Option<String>,
    /// Require an answer that meets this JSON Schema
    #[arg(long, value_name = "FILE")]
    pub output_schema: Option<PathBuf>,
    /// Use the fast service tier (codex)
    #[arg(long)]
    pub fast: bool,
    /// Use the standard service tier (codex)
    #[arg(long, conflicts_with = "fast")]
    pub no_fast: bool,
    /// Run as this agent (opencode)
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Print heartbeats on stderr when it is not a terminal
    #[arg(long)]
    pub progress: bool,
    /// Print nothing while the run goes on
    #[arg(long, conflicts_with = "progress")]
    pub no_progress: bool,
    /// call: confine it as safe mode is confined
    #[arg(long)]
    pub read_only: bool,
    /// call: no tools, no settings and a bare environment (claude)
    #[arg(long)]
    pub pure: bool,
    /// work, call: have the kernel refuse writes outside the workspace
    #[arg(long)]
    pub confine: bool,
    /// With --confine, allow writes here too. May be repeated
    #[arg(long, value_name = "PATH")]
    pub writable: Vec<PathBuf>,
    /// work: run this shell command afterwards, and fail the run if it fails
    #[arg(long, value_name = "COMMAND")]
    pub verify: Option<String>,
    /// work: run this shell command first, and start no agent if it fails
    #[arg(long, value_name = "COMMAND")]
    pub setup: Option<String>,
    /// work: use a worktree that starts from this commit
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// work: use a worktree, and fail the run if the agent commits
    #[arg(long)]
    pub forbid_commit: bool,
    /// work: carry uncommitted changes into the worktree, as is the default
    #[arg(long)]
    pub include_dirty: bool,
    #[command(flatten)]
    pub leading: Leading,
}

#[derive(Debug, Args)]
#[command(
    override_usage = "delegate dry-run ENGINE safe|work|call [OPTIONS] PROMPT...\n       delegate dry-run --input-json FILE"
)]
#[command(mut_arg("words", |words| words.value_name("ENGINE MODE PROMPT").help("As for a launch")))]
// Changing an argument moves it to the end, and clap needs this one to come last.
#[command(mut_arg("literal", |literal| literal))]
pub struct DryRunArgs {
    /// Read the request from this JSON file, as `run` does
    #[arg(long, value_name = "FILE")]
    pub input_json: Option<PathBuf>,
    #[command(flatten)]
    pub launch: LaunchArgs,
}

#[derive(Debug, Args)]
#[command(override_usage = "delegate resume HANDLE [OPTIONS] [PROMPT...]")]
#[command(mut_arg("words", |words| words.value_name("HANDLE PROMPT").help("The run, then what to do next. By default, it carries on")))]
// As for `dry-run`, this one must come last.
#[command(mut_arg("literal", |literal| literal))]
pub struct ResumeArgs {
    /// Hand the task and its workspace to this engine, through a brief
    #[arg(long, value_name = "ENGINE[:MODEL]")]
    pub engine: Option<String>,
    /// Start from a brief, even if the earlier session could be continued
    #[arg(long)]
    pub brief: bool,
    #[command(flatten)]
    pub launch: LaunchArgs,
}

#[derive(Debug, Args)]
pub struct RunArgs {
    /// A JSON object with engine, mode, prompt and any launch option in camelCase; - for stdin
    #[arg(long, value_name = "FILE")]
    pub input_json: Option<PathBuf>,
    /// Return at once with the run's alias, and let it go on
    #[arg(long)]
    pub detach: bool,
    /// Start nothing if this key has already started the same request, and give that run
    #[arg(long)]
    pub key: Option<String>,
    #[command(flatten)]
    pub leading: Leading,
}

/// One subcommand for each adapter, and `auto`.
#[derive(Debug)]
pub struct EngineCommand {
    pub engine: String,
    pub args: Box<LaunchArgs>,
}

const MODES: &str = "\
Modes:
  safe  Reads a throwaway copy of the working tree, uncommitted changes included
  work  Edits the working tree
  call  Answers from an empty folder";

/// `grammar` is what comes between the engine's name and its options.
pub(super) fn engine_command(name: &str, title: &str, grammar: &str) -> Command {
    Command::new(name.to_owned())
        .about(format!("Give a task to {title}"))
        .override_usage(format!("delegate {name} {grammar} [OPTIONS] PROMPT..."))
        .after_help(MODES)
}

/// Engines get their options last and only if needed, as those of them all take longer to build than the rest of the tree.
pub(super) fn with_launch_options(engine: Command) -> Command {
    let about = engine.get_about().cloned().unwrap_or_default();
    LaunchArgs::augment_args(engine).about(about).long_about(None)
}

pub(super) const ALL_MODES: &str = "safe|work|call";

impl Subcommand for EngineCommand {
    fn augment_subcommands(command: Command) -> Command {
        let auto = engine_command(AUTO, "the first installed engine that can do it", ALL_MODES);
        command.subcommand(auto).subcommands(ADAPTERS.iter().map(|adapter| {
            let alias = if adapter.supports(Feature::PositionalAlias) { "[ALIAS] " } else { "" };
            let modes = if adapter.supports(Feature::SafeMode) { ALL_MODES } else { "work|call" };
            engine_command(adapter.name, adapter.title, &format!("{alias}{modes}"))
        }))
    }

    fn augment_subcommands_for_update(command: Command) -> Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        name == AUTO || harness::find(name).is_some()
    }
}

impl FromArgMatches for EngineCommand {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (engine, matches) =
            matches.subcommand().ok_or_else(|| clap::Error::new(clap::error::ErrorKind::MissingSubcommand))?;
        Ok(Self { engine: engine.to_owned(), args: Box::new(LaunchArgs::from_arg_matches(matches)?) })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}
