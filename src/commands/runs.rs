//! `runs` and `ps`.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::Session;
use crate::cli::{Filter, RunsArgs};
use crate::config::check_engine_name;
use crate::error::{Code, Result};
use crate::harness::Usage;
use crate::output::runs::Row;
use crate::output::{FAINT, Page, Reply, View};
use crate::store::{Run, RunId, Status};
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

pub fn list(session: &Session, which: Which, filter: &Filter, as_tree: bool) -> Result<Reply> {
    let engine = filter.harness.as_deref();
    engine.map_or(Ok(()), |name| check_engine_name(name, Code::InvalidHarness))?;
    let (store, group, limit) = (session.store()?, &session.global.group, filter.limit.get());
    let mut warnings = Vec::new();
    let mut runs: Vec<Run> = store
        .runs()?
        .filter_map(|read| read.map_err(|warning| warnings.push(warning)).ok())
        .filter(|stored| engine.is_none_or(|engine| stored.run.spec().engine == engine))
        .filter(|stored| group.is_none() || stored.run.spec().group == *group)
        .map(|stored| supervisor::inspect(stored).run)
        .filter(|run| which.includes(run.status()))
        .take(limit.saturating_add(1))
        .collect();
    let truncated = runs.len() > limit;
    runs.truncate(limit);
    if as_tree {
        // A tree is shown whole, even where the filter or the limit took only part of it.
        let roots: HashSet<RunId> = runs.iter().map(|run| run.spec().tree.root.clone()).collect();
        runs.retain(|run| run.spec().tree.parent.is_none() || store.load(&run.spec().tree.root).is_none());
        let missing: Vec<Run> = roots
            .iter()
            .filter(|id| !runs.iter().any(|run| run.id() == *id))
            .filter_map(|id| Some(store.load(id)?.run))
            .collect();
        runs.extend(missing);
        let descendants = store.descendants(&runs.iter().collect::<Vec<_>>())?;
        runs.extend(descendants.into_iter().map(|stored| supervisor::inspect(stored).run));
    }
    let runs = if as_tree { tree_rows(&runs) } else { runs.iter().map(Row::new).collect() };
    Ok(session.presenter.reply(&Listing { schema: "delegate.runs.v1", mode: which, limit, truncated, runs, warnings }))
}

/// Depth first: the newest tree first, and within it the oldest child first.
fn tree_rows(runs: &[Run]) -> Vec<Row<'_>> {
    let listed: HashSet<&RunId> = runs.iter().map(Run::id).collect();
    let mut children: HashMap<Option<&RunId>, Vec<&Run>> = HashMap::new();
    for run in runs {
        children.entry(run.spec().tree.parent.as_ref().filter(|parent| listed.contains(parent))).or_default().push(run);
    }
    children.values_mut().for_each(|siblings| siblings.sort_by_key(|run| run.manifest.started_at));
    children
        .get(&None)
        .into_iter()
        .flatten()
        .rev()
        .flat_map(|root| subtree(root, &children, String::new(), "").0)
        .collect()
}

/// `branch` leads to `run` itself, and `trunk` to whatever is drawn below it.
fn subtree<'a>(
    run: &'a Run,
    children: &HashMap<Option<&RunId>, Vec<&'a Run>>,
    branch: String,
    trunk: &str,
) -> (Vec<Row<'a>>, Usage) {
    let own = children.get(&Some(run.id())).map_or(&[][..], Vec::as_slice);
    let (mut rows, mut usage) = (Vec::new(), run.usage());
    for (index, child) in own.iter().enumerate() {
        let (fork, onward) = if index + 1 == own.len() { ("└─", "  ") } else { ("├─", "│ ") };
        let (below, spent) = subtree(child, children, format!("{trunk}{fork}"), &format!("{trunk}{onward}"));
        rows.extend(below);
        usage = usage.plus(spent);
    }
    rows.insert(0, Row::new(run).in_tree(branch, usage));
    (rows, usage)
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
