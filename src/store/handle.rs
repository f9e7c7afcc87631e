//! From what the user typed to the run that they mean.
//!
//! Ids and aliases hold across a project. "The latest" and a group mean this checkout's, if it has any.

use std::collections::HashSet;

use super::{Run, Store, Unreadable, mirror};
use crate::log;
use crate::model::{AUTO, RunId, Spec, engine_and_model};
use crate::prelude::*;
use crate::text::{gist, some_of};

pub type Eligible = fn(&Spec) -> bool;

pub struct Resolved {
    pub run: Run,
    pub handle: String,
    pub resolution: Resolution,
}

impl From<Run> for Resolved {
    fn from(run: Run) -> Self {
        Self { handle: run.alias().to_owned(), run, resolution: Resolution::Literal }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    Literal,
    Latest,
    LatestModel,
}

impl Store {
    /// A run id, an alias, a name, `ENGINE` for its latest run, or `ENGINE:MODEL` for its latest with that model.
    /// Only runs that are `eligible` count as latest.
    pub fn resolve(&self, handle: &str, eligible: Eligible) -> Result<Resolved> {
        let unknown = || {
            let noun = if handle.starts_with("review-") { "review" } else { "run" };
            let error =
                self.nothing_matches(Code::UnknownHandle, &format!("no {noun} is named {:?}", gist(handle, 80)));
            let has_pythons = mirror::open(&self.checkout.root, &[]).is_ok_and(|mirror| mirror.has("index.json"));
            let hint = "The runs that the Python delegate made here are read only by that tool.";
            if has_pythons { error.hint(hint) } else { error }
        };
        let ids = handle.parse().map_or_else(|_| self.meanings_of(handle), |id| vec![id]);
        if ids.len() > 1 {
            let hint = format!("Give the id of one: {}.", some_of(&ids, ids.len()));
            return Err(err!(UnknownHandle, "an earlier release gave the alias {handle} to several runs").hint(hint));
        }
        let Some(record) = ids.first().map(|id| self.record(id)) else {
            let named = self.run_named(handle).map(|run| Resolved { handle: handle.to_owned(), ..run.into() });
            return named.map_or_else(|| self.find_latest(handle, eligible)?.ok_or_else(unknown), Ok);
        };
        match record.read() {
            Ok(run) => Ok(Resolved { run, handle: handle.to_owned(), resolution: Resolution::Literal }),
            Err(Unreadable::Absent) if self.review(&record.id).folder().exists() => {
                Err(err!(UnknownHandle, "{handle} is a review, and not a run")
                    .hint(format!("For its findings: delegate wait {handle}"))
                    .hint(format!("For its runs: delegate runs --group {handle}")))
            }
            Err(Unreadable::Absent) => Err(unknown()),
            Err(problem) => Err(record.unreadable(handle, problem)),
        }
    }

    /// The runs that `alias` may mean here. Format 1 could give it to several, and this checkout's then come first.
    pub(super) fn meanings_of(&self, alias: &str) -> Vec<RunId> {
        let ids = self.runs_with_alias(alias);
        let is_local = |id: &&RunId| ids.len() > 1 && self.load(id).is_some_and(|run| self.is_local(&run));
        let local: Vec<RunId> = ids.iter().filter(is_local).cloned().collect();
        if local.is_empty() { ids } else { local }
    }

    /// For `--latest`.
    pub fn resolve_latest(&self, engine: &str, eligible: Eligible) -> Result<Resolved> {
        self.find_latest(engine, eligible)?
            .ok_or_else(|| self.nothing_matches(Code::NoMatchingRuns, &format!("{engine} has no such run")))
    }

    /// A group's runs, oldest first.
    pub fn resolve_group(&self, group: &str) -> Result<Vec<Run>> {
        let mut members: Vec<Run> =
            self.readable_runs()?.filter(|run| run.spec().group.as_deref() == Some(group)).collect();
        members.reverse();
        if members.iter().any(|run| self.is_local(run)) {
            members.retain(|run| self.is_local(run));
        }
        if members.is_empty() {
            return Err(self.nothing_matches(Code::NoMatchingRuns, &format!("the group {group} has no run")));
        }
        Ok(members)
    }

    /// The runs that agents started inside these runs, at any depth.
    pub fn descendants(&self, ancestors: &[&Run]) -> Result<Vec<Run>> {
        let oldest = ancestors.iter().map(|run| run.id().second()).min();
        let later = self.readable_runs()?.take_while(|run| Some(run.id().second()) >= oldest);
        let mut nested: Vec<Run> = later.filter(|run| run.spec().nesting.parent.is_some()).collect();
        nested.reverse();
        let mut family: HashSet<RunId> = ancestors.iter().map(|run| run.id().clone()).collect();
        nested.retain(|run| {
            run.spec().nesting.parent.iter().any(|parent| family.contains(parent)) && family.insert(run.id().clone())
        });
        Ok(nested)
    }

    pub fn is_local(&self, run: &Run) -> bool {
        let own = &run.spec().checkout;
        if run.manifest.format_version > 1 { own.name == self.checkout.name } else { own.root == self.checkout.root }
    }

    fn readable_runs(&self) -> Result<impl Iterator<Item = Run>> {
        Ok(self.runs()?.filter_map(|run| run.inspect_err(|warning| log::notice(warning)).ok()))
    }

    fn nothing_matches(&self, code: Code, problem: &str) -> Error {
        Error::new(code, format!("{problem} in {}", self.checkout.root.display())).hint(
            "`delegate runs` lists the runs here. For those of another project, give --cwd, or an id from `delegate --json runs --all`.",
        )
    }

    fn find_latest(&self, handle: &str, eligible: Eligible) -> Result<Option<Resolved>> {
        let (name, model) = engine_and_model(handle);
        let is_wanted = |run: &Run| {
            let engine = run.engine();
            let is_its_run = engine.name == name
                || (name == AUTO && run.spec().engine_is_chosen)
                || run.alias().rsplit_once('-').is_some_and(|(first, _)| first == name);
            let has_model = model.is_none()
                || [&engine.model.alias, &engine.model.resolved].iter().any(|had| had.as_deref() == model);
            is_its_run && has_model && eligible(run.spec())
        };
        // Aliases are numbered in order, so they lead to the latest without a list of every record.
        let aliased =
            (1..=self.aliases_claimed(name)).rev().flat_map(|number| self.runs_with_alias(&format!("{name}-{number}")));
        let mut found = aliased.filter_map(|id| self.load(&id)).find(|run| is_wanted(run) && self.is_local(run));
        if found.is_none() {
            // It may be another checkout's, or have taken a run over as a fallback.
            found = self.runs()?.flatten().filter(is_wanted).min_by_key(|run| !self.is_local(run));
        }
        let resolution = if model.is_some() { Resolution::LatestModel } else { Resolution::Latest };
        Ok(found.map(|run| Resolved { run, handle: handle.to_owned(), resolution }))
    }
}
