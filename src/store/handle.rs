//! From what the user typed to the run that they mean.

use std::collections::HashSet;

use serde::Serialize;

use super::{Run, RunId, Store, Stored, Unreadable, claims_made};
use crate::config::{check_engine_name, engine_and_model};
use crate::error::{Code, Error, Result};
use crate::plan::Spec;
use crate::text::gist;

pub type Eligible = fn(&Spec) -> bool;

pub struct Resolved {
    pub stored: Stored,
    pub handle: String,
    pub resolution: Resolution,
}

impl From<Stored> for Resolved {
    fn from(stored: Stored) -> Self {
        Self { handle: stored.run.manifest.alias.clone(), stored, resolution: Resolution::Literal }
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
    /// A run id, an alias, `ENGINE` for its latest run, or `ENGINE:MODEL` for its latest with that model.
    /// Only runs that are `eligible` count as latest.
    pub fn resolve(&self, handle: &str, eligible: Eligible) -> Result<Resolved> {
        let Some(id) = handle.parse().ok().or_else(|| self.claimed_id(handle)) else {
            return self.find_latest(handle, eligible)?.ok_or_else(|| self.unknown(handle));
        };
        let record = self.record(&id).map_err(|_| self.unknown(handle))?;
        match record.read() {
            Ok(run) => Ok(Resolved {
                stored: Stored { record, run },
                handle: handle.to_owned(),
                resolution: Resolution::Literal,
            }),
            Err(Unreadable::Unfinished) => Err(self.unknown(handle)),
            Err(problem) => {
                Err(Error::new(Code::InvalidRunRegistry, format!("cannot read the record of {handle}: {problem}"))
                    .hint(format!("Its files are in {}.", record.dir.path().display())))
            }
        }
    }

    /// For `--latest`.
    pub fn resolve_latest(&self, engine: &str, eligible: Eligible) -> Result<Resolved> {
        check_engine_name(engine_and_model(engine).0, Code::InvalidHarness)?;
        self.find_latest(engine, eligible)?
            .ok_or_else(|| self.nothing_matches(Code::NoMatchingRuns, &format!("{engine} has no such run")))
    }

    /// A group's runs, oldest first.
    pub fn resolve_group(&self, group: &str) -> Result<Vec<Resolved>> {
        let members = self.runs()?.flatten().filter(|stored| stored.run.spec().group.as_deref() == Some(group));
        let mut members: Vec<Resolved> = members.map(Resolved::from).collect();
        members.reverse();
        if members.is_empty() {
            Err(self.nothing_matches(Code::NoMatchingRuns, &format!("the group {group} has no run")))
        } else {
            Ok(members)
        }
    }

    /// The runs that agents started inside these runs, at any depth.
    pub fn descendants(&self, ancestors: &[&Run]) -> Result<Vec<Stored>> {
        let oldest = ancestors.iter().map(|run| run.id().second()).min();
        let later = self.runs()?.flatten().take_while(|stored| Some(stored.run.id().second()) >= oldest);
        let mut nested: Vec<Stored> = later.filter(|stored| stored.run.spec().tree.parent.is_some()).collect();
        nested.reverse();
        let mut family: HashSet<RunId> = ancestors.iter().map(|run| run.id().clone()).collect();
        nested.retain(|stored| {
            stored.run.spec().tree.parent.iter().any(|parent| family.contains(parent))
                && family.insert(stored.run.id().clone())
        });
        Ok(nested)
    }

    fn nothing_matches(&self, code: Code, problem: &str) -> Error {
        Error::new(code, format!("{problem} in {}", self.root.display()))
            .hint("`delegate runs` lists the runs here. Each workspace has its own, so name another with --cwd.")
    }

    fn unknown(&self, handle: &str) -> Error {
        self.nothing_matches(Code::UnknownHandle, &format!("no run is named {:?}", gist(handle, 80)))
    }

    fn find_latest(&self, handle: &str, eligible: Eligible) -> Result<Option<Resolved>> {
        let (engine, model) = engine_and_model(handle);
        let matches = |stored: &Stored| {
            let spec = stored.run.spec();
            (spec.engine == engine
                || (engine == crate::config::AUTO && spec.engine_is_chosen)
                || stored.run.manifest.alias.rsplit_once('-').is_some_and(|(first, _)| first == engine))
                && (model.is_none()
                    || [&spec.model.alias, &spec.model.resolved].iter().any(|name| name.as_deref() == model))
        };
        let resolution = if model.is_some() { Resolution::LatestModel } else { Resolution::Latest };
        let is_wanted = |stored: &Stored| eligible(stored.run.spec()) && matches(stored);
        // Aliases are numbered in order, so they lead to the latest without a list of every record.
        let claims = self
            .existing_section("aliases")
            .filter(|_| is_plain(engine))
            .map_or(0, |aliases| claims_made(&aliases, engine));
        let by_alias = (1..=claims)
            .rev()
            .filter_map(|number| self.load(&self.claimed_id(&format!("{engine}-{number}"))?))
            .find(is_wanted);
        let found = match by_alias {
            // It may have taken a run over as a fallback.
            None => self.runs()?.flatten().find(is_wanted),
            found => found,
        };
        Ok(found.map(|stored| Resolved { stored, handle: handle.to_owned(), resolution }))
    }

    fn claimed_id(&self, alias: &str) -> Option<RunId> {
        is_plain(alias).then_some(())?;
        let claim = self.dir.as_ref()?.child("aliases").ok()?.read(alias).ok()?;
        std::str::from_utf8(&claim).ok()?.trim().parse().ok()
    }
}

/// Whether it is safe as part of a file's name.
fn is_plain(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}
