//! `runs` and `ps`.

use serde::Serialize;

use super::Session;
use crate::cli::{Filter, RunsArgs};
use crate::error::{Code, Result};
use crate::output::runs::Row;
use crate::output::{FAINT, Page, Reply, View};
use crate::plan::adapter_named;
use crate::store::{Run, Status};
use crate::supervisor;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Which {
    Recent,
    Active,
    Running,
    Stale,
}

impl Which {
    pub fn of(args: &RunsArgs) -> Self {
        let flags = [
            (args.active, Self::Active),
            (args.running, Self::Running),
            (args.stale, Self::Stale),
            (args.recent, Self::Recent),
        ];
        flags.into_iter().find_map(|(given, which)| given.then_some(which)).unwrap_or(Self::Recent)
    }

    fn includes(self, status: Status) -> bool {
        match self {
            Self::Recent => true,
            Self::Active => status.is_live() || status == Status::Stale,
            Self::Running => status.is_live(),
            Self::Stale => status == Status::Stale,
        }
    }
}

#[derive(Serialize)]
struct Listing<'a> {
    schema: &'static str,
    mode: Which,
    limit: usize,
    truncated: bool,
    runs: Vec<Row<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

pub fn list(session: &Session, which: Which, filter: &Filter) -> Result<Reply> {
    let engine = filter.harness.as_deref().map(|name| adapter_named(name, Code::InvalidHarness)).transpose()?;
    let (store, group, limit) = (session.store()?, &session.global.group, filter.limit.get());
    let mut warnings = Vec::new();
    let mut runs: Vec<Run> = store
        .runs()?
        .filter_map(|read| read.map_err(|warning| warnings.push(warning)).ok())
        .filter(|stored| engine.is_none_or(|engine| stored.run.spec().engine == engine.name))
        .filter(|stored| group.is_none() || stored.run.spec().group == *group)
        .map(|stored| supervisor::inspect(stored).run)
        .filter(|run| which.includes(run.status()))
        .take(limit.saturating_add(1))
        .collect();
    let truncated = runs.len() > limit;
    runs.truncate(limit);
    let runs = runs.iter().map(Row::new).collect();
    Ok(session.presenter.reply(&Listing { schema: "delegate.runs.v1", mode: which, limit, truncated, runs, warnings }))
}

impl View for Listing<'_> {
    fn text(&self, page: &mut Page) {
        if self.runs.is_empty() {
            page.note(
                FAINT,
                if self.mode == Which::Recent { "no runs in this workspace" } else { "no such runs in this workspace" },
                "",
            );
        } else {
            Row::table(&self.runs, page);
        }
        if self.truncated {
            page.note(FAINT, "there are more; raise --limit to see them", "");
        }
        page.warnings(&self.warnings);
    }
}
