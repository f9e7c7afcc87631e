//! One file a command. Each calls the layers below and returns a value to print.

mod apply;
mod cancel;
mod capabilities;
mod chains;
mod clean;
mod config;
mod config_report;
mod describe;
mod diff;
mod doctor;
mod help;
mod launch;
mod ledger;
mod logs;
mod mcp;
mod models;
mod open_files;
mod profiles;
mod request;
mod resume;
mod roles;
mod run_output;
mod runs;
mod session;
mod skill;
mod snapshot;
mod wait;
mod workflow;
mod worktree;

use self::help::{Document, Help};
use self::session::Session;
use crate::cli::{Cli, Command, Parsed};
use crate::env_vars::DELEGATE_BROKERED;
use crate::error::{Code, Error, Result};
use crate::output::{Format, Presenter, Reply};
use crate::supervisor;

pub fn run(parsed: Parsed, format: Format) -> Result<Reply> {
    // Our own texts have no secrets in them, only the names of some.
    let verbatim = Presenter::new(format, false);
    let Cli { global, leading, command } = match parsed {
        Parsed::Command(cli) => *cli,
        Parsed::Help(words) => return Ok(verbatim.reply(&Help::on(&words)?)),
        Parsed::Version => return Ok(verbatim.reply(&help::VERSION)),
    };
    let command = command.unwrap_or(Command::Help { path: Vec::new() });
    if let Some(exit_code) = hand_to_supervisor(&command)? {
        return Ok(Reply::exit(exit_code));
    }
    global.group.as_deref().map_or(Ok(()), crate::plan::check_group)?;
    let session = &Session { presenter: Presenter::new(format, !global.no_redact), global };
    match command {
        Command::Engine(engine) => {
            launch::run(session, &request::from_words(session, leading, &engine.engine, *engine.args)?)
        }
        Command::Run(args) => launch::run(session, &request::from_run(session, leading, args)?),
        Command::DryRun(args) => launch::dry_run(session, &request::from_dry_run(session, leading, args)?),
        Command::Resume(args) => launch::run(session, &resume::request(session, leading, args)?),
        Command::Diff(args) => diff::run(session, &args),
        Command::Apply(args) => apply::run(session, &args),
        Command::Worktree(action) => worktree::run(session, &action),
        Command::Runs(args) => runs::list(session, runs::Which::of(&args), &args.filter, args.tree),
        Command::Ps(args) => runs::list(session, runs::Which::Active, &args.filter, false),
        Command::Snapshot(target) => snapshot::run(session, &target),
        Command::RunOutput(args) => run_output::run(session, &args),
        Command::Logs(args) => logs::run(session, &args),
        Command::Wait(args) => wait::run(session, &args),
        Command::Cancel(args) => cancel::run(session, &args),
        Command::Clean(args) => clean::run(session, &args),
        Command::Ledger(args) => ledger::run(session, &args),
        Command::Roles => roles::run(session),
        Command::Profiles => profiles::run(session),
        Command::Config(action) => config::run(session, &action),
        Command::Workflow(action) => workflow::run(session, &action),
        Command::Doctor(args) => doctor::run(session, &args),
        Command::Models(args) => models::run(session, &args),
        Command::Capabilities { action } => capabilities::run(session, action.is_some()),
        Command::Skill(action) => skill::run(session, &action),
        Command::Mcp { wait } => mcp::run(session, wait),
        Command::Describe { summary, .. } => describe::run(session, summary),
        Command::AgentHelp => Ok(verbatim.reply(&describe::agent_help())),
        Command::Completions { shell } => Ok(verbatim.reply(&Document::completions(shell))),
        Command::Man => Ok(verbatim.reply(&Document::man()?)),
        Command::Help { path } => Ok(verbatim.reply(&Help::on(&path)?)),
    }
}

/// Inside a confined run, a command that writes records is run by that run's supervisor. Gives its exit code.
fn hand_to_supervisor(command: &Command) -> Result<Option<u8>> {
    use Command::{Apply, Cancel, Engine, Resume, Run};
    let is_an_errand = matches!(command, Engine(_) | Run(_) | Resume(_) | Cancel(_) | Apply(_));
    if std::env::var_os(DELEGATE_BROKERED).is_some() {
        return if is_an_errand {
            Ok(None)
        } else {
            Err(Error::new(Code::EscalationRefused, "a supervisor does not run this command for its agent"))
        };
    }
    let Some(parent) = is_an_errand.then(supervisor::confining_run).transpose()?.flatten() else { return Ok(None) };
    supervisor::broker::forward(&parent).map(Some).map_err(|cause| {
        Error::new(
            Code::EscalationRefused,
            format!("this command is inside a confined run, and cannot reach that run's supervisor: {cause}"),
        )
        .hint("Do this task yourself.")
    })
}
