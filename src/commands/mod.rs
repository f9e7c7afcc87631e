//! One file a command. Each calls the layers below and returns a value to print.

mod cancel;
mod config;
mod help;
mod launch;
mod profiles;
mod request;
mod run_output;
mod runs;
mod snapshot;
mod wait;

use crate::cli::{Cli, Command, Global, Parsed, Target};
use crate::error::{Code, Error, Result};
use crate::output::{Format, Presenter, Redactor, Reply};
use crate::store::{Resolved, Store};
use crate::supervisor;
use crate::workspace::Source;

/// What every command gets: the global options, and how to show its result.
struct Session {
    global: Global,
    presenter: Presenter,
}

pub fn run(parsed: Parsed, format: Format) -> Result<Reply> {
    let presenter = |redact| Presenter { format, redactor: Redactor::new(redact) };
    let Cli { global, leading, command } = match parsed {
        Parsed::Command(cli) => *cli,
        Parsed::Help(text) => return Ok(presenter(false).reply(&help::Help::new(text))),
        Parsed::Version => return Ok(presenter(false).reply(&help::VERSION)),
    };
    global.group.as_deref().map_or(Ok(()), crate::plan::check_group)?;
    let session = &Session { presenter: presenter(!global.no_redact), global };
    match command.unwrap_or(Command::Help { path: Vec::new() }) {
        Command::Engine(engine) => {
            launch::run(session, &request::from_words(session, leading, &engine.engine, *engine.args)?)
        }
        Command::Run(args) => launch::run(session, &request::from_run(session, leading, args)?),
        Command::DryRun(args) => launch::dry_run(session, &request::from_dry_run(session, leading, args)?),
        Command::Runs(args) => runs::list(session, runs::Which::of(&args), &args.filter),
        Command::Ps(args) => runs::list(session, runs::Which::Active, &args.filter),
        Command::Snapshot(target) => snapshot::run(session, &target),
        Command::RunOutput(args) => run_output::run(session, &args),
        Command::Wait(args) => wait::run(session, &args),
        Command::Cancel(args) => cancel::run(session, &args),
        Command::Profiles => profiles::run(session),
        Command::Config(action) => config::run(session, &action),
        Command::Help { path } => Ok(presenter(false).reply(&help::Help::new(crate::cli::help_for(&path)?))),
    }
}

impl Session {
    fn store(&self) -> Result<Store> {
        Store::open(&Source::locate(self.global.cwd.as_deref())?.root)
    }

    /// The one run that a command is about. `ambiguous` is that command's code for being given two.
    fn target(&self, target: &Target, ambiguous: Code) -> Result<Resolved> {
        let resolved = match (&target.handle, &target.latest) {
            (Some(handle), None) => self.store()?.resolve(handle),
            (None, Some(engine)) => self.store()?.resolve_latest(engine),
            (None, None) => Err(missing_handle()),
            (Some(_), Some(_)) => {
                Err(Error::new(ambiguous, "both a handle and --latest are given").hint("Give one of them."))
            }
        };
        resolved.map(inspected)
    }

    /// The runs that these handles, an engine's name and `--group` select, each once.
    fn targets(&self, handles: &[String], latest: Option<&str>) -> Result<Vec<Resolved>> {
        let store = self.store()?;
        let mut runs = handles
            .iter()
            .map(|handle| store.resolve(handle))
            .chain(latest.map(|engine| store.resolve_latest(engine)))
            .collect::<Result<Vec<_>>>()?;
        if let Some(group) = &self.global.group {
            runs.extend(store.resolve_group(group)?);
        }
        let mut seen = std::collections::HashSet::new();
        runs.retain(|resolved| seen.insert(resolved.stored.run.id().clone()));
        if runs.is_empty() { Err(missing_handle()) } else { Ok(runs.into_iter().map(inspected).collect()) }
    }
}

fn missing_handle() -> Error {
    Error::new(Code::MissingHandle, "no run is named")
        .hint("Give an alias from `delegate runs`, or an engine's name for its latest run.")
}

fn inspected(resolved: Resolved) -> Resolved {
    Resolved { stored: supervisor::inspect(resolved.stored), ..resolved }
}
