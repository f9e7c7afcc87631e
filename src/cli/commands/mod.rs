//! One file a command, with its arguments, its handler and its view. A handler calls the core, and returns what to print.

mod apply;
mod cancel;
mod capabilities;

mod clean;
pub(super) mod completions;
mod config;
mod config_report;
mod describe;
mod diff;
mod doctor;
mod help;
mod init;
mod launch;
mod ledger;
mod logs;
mod mcp;
mod models;

mod profiles;

mod resume;
mod review;
mod roles;
mod run_output;
mod runs;

mod skill;
mod steer;
mod usage;
mod verify;
mod wait;
mod workflow;
mod worktree;

use self::apply::ApplyArgs;
use self::cancel::CancelArgs;
use self::capabilities::CapabilitiesAction;
use self::clean::CleanArgs;
use self::config::ConfigAction;
use self::describe::DescribeArgs;
use self::diff::DiffArgs;
use self::doctor::DoctorArgs;
use self::help::{Document, Help};
use self::launch::{DryRunArgs, RunArgs};
use self::ledger::LedgerArgs;
use self::logs::LogsArgs;
use self::mcp::McpArgs;
use self::models::ModelsArgs;
use self::resume::ResumeArgs;
use self::review::{FixArgs, ReviewArgs};
use self::run_output::RunOutputArgs;
use self::runs::{FilterArgs, RunsArgs};
use self::skill::SkillAction;
use self::verify::VerifyArgs;
use self::wait::WaitArgs;
use self::workflow::WorkflowAction;
use self::worktree::WorktreeAction;
use super::launch::EngineCommand;
use super::prelude::*;
use super::{Cli, Parsed, RESUME_ALIAS, request};
use crate::core::Selection;
use crate::env_vars::{DELEGATE_BROKERED, DELEGATE_PARENT};
use crate::plan::Parent;
use crate::run::broker;
use crate::view::Presenter;

#[derive(Debug, Subcommand)]
pub enum Command {
    #[command(flatten)]
    Engine(EngineCommand),
    /// Review a change, and check what the reviewers say
    Review(ReviewArgs),
    /// Fix a review's findings in a worktree, with their repros as the check
    Fix(FixArgs),
    /// Show what a launch would do, without doing it
    DryRun(DryRunArgs),
    /// Launch the run that a JSON file describes
    Run(RunArgs),
    /// Go on from an earlier run, in its workspace and session
    #[command(alias = RESUME_ALIAS)]
    Resume(ResumeArgs),
    /// Show what a work run changed, or compare those of a --group
    Diff(DiffArgs),
    /// Check a work run's files again, with no agent
    Verify(VerifyArgs),
    /// Bring what a work run changed into the working tree, a commit or a branch
    Apply(ApplyArgs),
    /// Take back an apply, or a run in place, and keep later edits
    Undo(TargetArgs),
    /// List, inspect and remove the worktrees of work runs
    #[command(subcommand, arg_required_else_help = false)]
    Worktree(WorktreeAction),
    /// Print a run's transcript
    Logs(LogsArgs),
    /// Remove old records, kept copies, and worktrees that are done
    Clean(CleanArgs),
    /// List every launch, refusal and approval, with what was granted
    Ledger(LedgerArgs),
    /// List your roles
    Roles,
    /// List this project's runs, newest first
    Runs(RunsArgs),
    /// List the runs that are still active
    Ps(FilterArgs),
    /// Follow the runs of every project on one screen, and act on them
    Watch,
    /// Total the runs, tokens, cost and checks of every project
    Usage(usage::UsageArgs),
    /// Print the folder that a run works in
    Path(TargetArgs),
    /// Write .delegate.json, so that work here is checked by the project's tests
    Init(init::InitArgs),
    /// Show a run's status, latest steps and answer
    Snapshot(TargetArgs),
    /// Print a run's report or raw logs
    RunOutput(RunOutputArgs),
    /// Wait for runs to end
    Wait(WaitArgs),
    /// Tell a running agent something
    Steer(steer::SteerArgs),
    /// Let a nested run start that waits for approval
    Approve(TargetArgs),
    /// Fail a nested run that waits for approval
    Deny(TargetArgs),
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
    Mcp(McpArgs),
    /// Show or install the skill that teaches an agent to delegate
    #[command(subcommand)]
    Skill(SkillAction),
    /// Describe every command and option, for programs
    Describe(DescribeArgs),
    /// Print a short guide for a lead agent
    AgentHelp,
    /// Set, show and check the config
    #[command(subcommand, arg_required_else_help = true)]
    Config(ConfigAction),
    /// Show help for a command
    Help {
        /// A command with any action of it, or an engine
        #[arg(value_name = "COMMAND")]
        path: Vec<String>,
        /// List every command
        #[arg(long, short)]
        all: bool,
    },
}

pub fn run(parsed: Parsed, format: Format) -> Result<Reply> {
    // Our own texts have no secrets in them, only the names of some.
    let verbatim = Presenter::new(format, false);
    let Cli { global, leading, command } = match parsed {
        Parsed::Command(cli) => *cli,
        Parsed::Help(words) => return Ok(verbatim.reply(&Help::on(&words, false)?)),
        Parsed::Version => return Ok(verbatim.reply(&help::VERSION)),
    };
    let command = command.unwrap_or(Command::Help { path: Vec::new(), all: false });
    if let Some(exit_code) = hand_to_supervisor(&command)? {
        return Ok(Reply::exit(exit_code));
    }
    global.group.as_deref().map_or(Ok(()), crate::plan::check_group)?;
    let app = &App { presenter: Presenter::new(format, !global.no_redact), global };
    match command {
        Command::Engine(engine) => launch::run(app, &request::from_words(app, leading, &engine.engine, *engine.args)?),
        Command::Review(args) => review::run(app, leading, args),
        Command::Fix(args) => review::fix(app, leading, args),
        Command::Run(args) => launch::run_file(app, leading, args),
        Command::DryRun(args) => launch::dry_run(app, leading, args),
        Command::Resume(args) => resume::run(app, leading, args),
        Command::Diff(args) => diff::run(app, &args),
        Command::Verify(args) => verify::run(app, args),
        Command::Apply(args) => apply::run(app, &args),
        Command::Undo(target) => apply::undo(app, &target),
        Command::Worktree(action) => worktree::run(app, &action),
        Command::Runs(args) => runs::run(app, &args),
        Command::Ps(args) => runs::list(app, Selection::Active, &args, false),
        Command::Snapshot(target) => runs::snapshot(app, &target),
        Command::RunOutput(args) => run_output::run(app, &args),
        Command::Logs(args) => logs::run(app, &args),
        Command::Wait(args) => wait::run(app, &args),
        Command::Steer(args) => steer::run(app, &args),
        Command::Approve(target) => steer::decide(app, &target, true),
        Command::Deny(target) => steer::decide(app, &target, false),
        Command::Cancel(args) => cancel::run(app, &args),
        Command::Clean(args) => clean::run(app, &args),
        Command::Ledger(args) => ledger::run(app, &args),
        Command::Watch => super::watch::run(app),
        Command::Usage(args) => usage::run(app, &args),
        Command::Path(target) => runs::path(app, &target),
        Command::Init(args) => init::run(app, args),
        Command::Roles => roles::run(app),
        Command::Profiles => profiles::run(app),
        Command::Config(action) => config::run(app, &action),
        Command::Workflow(action) => workflow::run(app, &action),
        Command::Doctor(args) => doctor::run(app, &args),
        Command::Models(args) => models::run(app, &args),
        Command::Capabilities { action } => capabilities::run(app, action.is_some()),
        Command::Skill(action) => skill::run(app, &action),
        Command::Mcp(args) => mcp::run(app, args),
        Command::Describe(args) => describe::run(app, args),
        Command::AgentHelp => Ok(verbatim.reply(&describe::agent_help())),
        Command::Completions { shell } => Ok(verbatim.reply(&Document { text: completions::script(shell) })),
        Command::Man => Ok(verbatim.reply(&Document::man()?)),
        Command::Help { path, all } => Ok(verbatim.reply(&Help::on(&path, all)?)),
    }
}

/// Inside a confined run, a command that needs records or config is run by that run's supervisor. Gives its exit code.
fn hand_to_supervisor(command: &Command) -> Result<Option<u8>> {
    use Command::*;
    let writes_records = match command {
        Engine(_) | Run(_) | Review(_) | Fix(_) | Resume(_) | Steer(_) | Approve(_) | Deny(_) | Cancel(_)
        | Verify(_) | Apply(_) | Undo(_) | Mcp(_) => Some(true),
        Worktree(WorktreeAction::Gc { .. }) | Workflow(WorkflowAction::Save { .. }) => None,
        Worktree(_) | Workflow(_) => Some(true),
        DryRun(_) | Diff(_) | Logs(_) | Runs(_) | Ps(_) | Snapshot(_) | RunOutput(_) | Wait(_) => Some(false),
        Watch | Usage(_) | Path(_) | Roles | Doctor(_) | Models(_) | Capabilities { .. } | Describe(_) => Some(false),
        Init(_)
        | Clean(_)
        | Ledger(_)
        | Profiles
        | Config(_)
        | Skill(_)
        | Completions { .. }
        | Man
        | AgentHelp
        | Help { .. } => None,
    };
    if std::env::var_os(DELEGATE_BROKERED).is_some() {
        return writes_records
            .and(crate::sandbox::enclosure())
            .map(|_| None)
            .ok_or(err!(EscalationRefused, "a supervisor does not run this command for its agent"));
    }
    // An agent that unsets the variable gains nothing, as it can read no record itself.
    let parent = match writes_records {
        Some(writes) if writes || std::env::var_os(DELEGATE_PARENT).is_some() => Parent::find()?,
        _ => None,
    };
    let needs_supervisor =
        |parent: &Parent| parent.engine.sandbox.is_ours() || (parent.is_confined() && writes_records == Some(true));
    let Some(parent) = parent.filter(needs_supervisor) else { return Ok(None) };
    let attempt = "this command is inside a confined run, and cannot reach that run's supervisor";
    let exit_code = broker::forward(&parent).context(Code::EscalationRefused, attempt);
    exit_code.map(Some).map_err(|error| error.hint("Do this task yourself."))
}
