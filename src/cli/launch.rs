//! The arguments of a launch.

use clap::{ArgMatches, Command, FromArgMatches};

use super::prelude::*;
use crate::harness::{self, ADAPTERS, Feature};
use crate::model::{AUTO, Isolation, Options, ReportMode};

// The launch options that may also come before the command. They cannot be global, as `run-output` and `wait` have
// a `--completion-report` of their own.
#[derive(Debug, Args)]
pub struct Leading {
    /// As after the command
    #[arg(long, value_name = "KIND")]
    isolation: Option<Isolation>,
    /// As after the command
    #[arg(long, value_name = "KIND")]
    completion_report: Option<ReportMode>,
    #[command(flatten)]
    output: OutputFlags,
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
    #[command(flatten)]
    pub flags: LaunchFlags,
}

// The launch options, and the flags that only a command line has.
#[derive(Debug, Args)]
pub struct LaunchFlags {
    #[command(flatten)]
    options: Options,
    /// work: use a worktree. The same as --isolation worktree
    #[arg(long, short, conflicts_with = "isolation")]
    worktree: bool,
    /// Use the standard service tier (codex)
    #[arg(long, conflicts_with = "fast")]
    no_fast: bool,
    /// Print nothing while the run goes on
    #[arg(long, conflicts_with = "progress")]
    no_progress: bool,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Debug, Args)]
struct OutputFlags {
    /// Let the harness print directly. Nothing is recorded, checked or redacted
    #[arg(long)]
    pass_through: bool,
    /// The same as --completion-report none
    #[arg(long, conflicts_with = "completion_report")]
    no_completion_report: bool,
}

impl LaunchFlags {
    /// The options that the whole command line gives, and whether it asks for `--pass-through`. The later flag wins.
    pub fn resolve(self, leading: Leading, app: &App) -> Result<(Options, bool)> {
        let Self { options, worktree, no_fast, no_progress, output } = self;
        let pass_through = output.pass_through || leading.output.pass_through;
        if pass_through && app.presenter.format == Format::Json {
            let message = "--pass-through lets the harness print, so stdout cannot be one JSON object";
            return Err(Error::new(Code::InvalidOptionCombination, message).hint("Drop --pass-through or --json."));
        }
        let report =
            |output: &OutputFlags, named| if output.no_completion_report { Some(ReportMode::None) } else { named };
        let options = Options {
            fast: if no_fast { Some(false) } else { options.fast },
            progress: if no_progress { Some(false) } else { options.progress },
            completion_report: report(&output, options.completion_report)
                .or(report(&leading.output, leading.completion_report)),
            isolation: options.isolation.or(worktree.then_some(Isolation::Worktree)).or(leading.isolation),
            cwd: app.global.cwd.clone(),
            group: app.global.group.clone(),
            auth_profile: app.global.auth_profile.clone(),
            ..options
        };
        Ok((options, pass_through))
    }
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

/// Engines get their options last and only if needed, as those of them all take longer to build than the rest of the parser.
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
