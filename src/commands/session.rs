//! What every command gets: the global options, how to show its result, and the way to the runs that it names.

use std::collections::HashSet;

use super::chains::locked_chain;
use super::open_files::allow_many_open_records;
use crate::cli::{Global, Target};
use crate::error::{Code, Error, Result};
use crate::output::Presenter;
use crate::plan::Mode;
use crate::store::{Chain, Eligible, Resolved, Store};
use crate::supervisor;
use crate::workspace::Source;

pub struct Session {
    pub global: Global,
    pub presenter: Presenter,
}

impl Session {
    pub fn source(&self) -> Result<Source> {
        Source::locate(self.global.cwd.as_deref())
    }

    /// An agent's own runs are recorded with the run that it is in, so that is where it looks for them.
    pub fn store(&self) -> Result<Store> {
        let root = self.source()?.root;
        let parent = supervisor::enclosing_run()
            .ok()
            .flatten()
            .filter(|parent| self.global.cwd.is_none() || root.starts_with(&parent.workspace));
        Store::open(&parent.map_or(root, |parent| parent.store_root))
    }

    /// The one run that a command is about. `ambiguous` is that command's code for being given two.
    pub fn target(&self, target: &Target, ambiguous: Code, eligible: Eligible) -> Result<Resolved> {
        let resolved = match (&target.handle, &target.latest) {
            (Some(handle), None) => self.store()?.resolve(handle, eligible),
            (None, Some(engine)) => self.store()?.resolve_latest(engine, eligible),
            (None, None) => Err(missing_handle()),
            (Some(_), Some(_)) => {
                Err(Error::new(ambiguous, "both a handle and --latest are given").hint("Give one of them."))
            }
        };
        resolved.map(inspected)
    }

    /// The runs that these handles, an engine's name and `--group` select, each once.
    pub fn targets(&self, handles: &[String], latest: Option<&str>) -> Result<Vec<Resolved>> {
        allow_many_open_records();
        let store = self.store()?;
        let named = handles.iter().map(|handle| store.resolve(handle, |_| true));
        let mut runs =
            named.chain(latest.map(|engine| store.resolve_latest(engine, |_| true))).collect::<Result<Vec<_>>>()?;
        if let Some(group) = &self.global.group {
            runs.extend(store.resolve_group(group)?);
        }
        let mut seen = HashSet::new();
        runs.retain(|resolved| seen.insert(resolved.stored.run.id().clone()));
        if runs.is_empty() { Err(missing_handle()) } else { Ok(runs.into_iter().map(inspected).collect()) }
    }

    /// The chain of the work run that `target` names, locked.
    pub fn work_chain(&self, target: &Target) -> Result<Chain> {
        let run = self.target(target, Code::InvalidOptionCombination, |spec| spec.mode == Mode::Work)?.stored.run;
        if run.spec().mode != Mode::Work {
            return Err(Error::new(
                Code::NotWorkRun,
                format!("{} is a {} run, which changes nothing", run.manifest.alias, run.spec().mode),
            )
            .hint(run.command("run-output")));
        }
        locked_chain(&self.store()?, run.spec().first_run())
    }
}

pub fn missing_handle() -> Error {
    Error::new(Code::MissingHandle, "no run is named")
        .hint("Give an alias from `delegate runs`, or an engine's name for its latest run.")
}

pub fn inspected(resolved: Resolved) -> Resolved {
    Resolved { stored: supervisor::inspect(resolved.stored), ..resolved }
}
