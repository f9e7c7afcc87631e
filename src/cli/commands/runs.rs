//! `runs`, `ps`, `snapshot` and `path`.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;

use crate::cli::prelude::*;
use crate::core::{Filter, Selection};
use crate::model::Placement;
use crate::model::{RunId, Usage};
use crate::store::Run;
use crate::view::Presenter;
use crate::view::runs::{Row, Snapshot};

#[derive(Debug, Args)]
pub struct FilterArgs {
    /// Those of every project
    #[arg(long, short)]
    pub all: bool,
    /// Only this engine's runs
    #[arg(long, value_name = "ENGINE")]
    pub harness: Option<String>,
    /// At most this many
    #[arg(long, value_name = "N", default_value = "20", value_parser = crate::numbers::whole::<NonZeroUsize>)]
    pub limit: NonZeroUsize,
}

#[derive(Debug, Args)]
pub struct RunsArgs {
    /// Only running and stale runs
    #[arg(long, group = "which")]
    pub active: bool,
    /// Only running runs
    #[arg(long, group = "which")]
    pub running: bool,
    /// Only runs whose supervisor died
    #[arg(long, group = "which")]
    pub stale: bool,
    /// Runs of any status, as is the default
    #[arg(long, group = "which")]
    pub recent: bool,
    /// Show which run started which, with usage summed over descendants
    #[arg(long, conflicts_with = "all")]
    pub tree: bool,
    #[command(flatten)]
    pub filter: FilterArgs,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.runs.v1")]
struct RunList<'a> {
    mode: Selection,
    limit: usize,
    truncated: bool,
    runs: Vec<Row<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip)]
    spans_projects: bool,
}

pub fn run(app: &App, args: &RunsArgs) -> Result<Reply> {
    let selection = match args {
        RunsArgs { active: true, .. } => Selection::Active,
        RunsArgs { running: true, .. } => Selection::Running,
        RunsArgs { stale: true, .. } => Selection::Stale,
        _ => Selection::Recent,
    };
    list(app, selection, &args.filter, args.tree)
}

pub fn list(app: &App, selection: Selection, filter: &FilterArgs, is_nested: bool) -> Result<Reply> {
    let (project, limit) = (app.project()?, filter.limit.get());
    let (engine, group) = (filter.harness.as_deref(), app.global.group.as_deref());
    let stores = if filter.all { project.every_store()? } else { vec![project.store.clone()] };
    let listing = project.list_in(&stores, &Filter { selection, engine, group, limit })?;
    let runs = if is_nested { project.with_relatives(listing.runs)? } else { listing.runs };
    let runs = if is_nested { nested_rows(&runs) } else { runs.iter().map(Row::new).collect() };
    let (truncated, warnings) = (listing.truncated, listing.warnings);
    Ok(app.presenter.reply(&RunList { mode: selection, limit, truncated, runs, warnings, spans_projects: filter.all }))
}

/// Depth first: the newest root first, and below it the oldest child first.
fn nested_rows(runs: &[Run]) -> Vec<Row<'_>> {
    let listed: HashSet<&RunId> = runs.iter().map(Run::id).collect();
    let mut children: HashMap<Option<&RunId>, Vec<&Run>> = HashMap::new();
    for run in runs {
        let parent = run.spec().nesting.parent.as_ref().filter(|parent| listed.contains(parent));
        children.entry(parent).or_default().push(run);
    }
    children.values_mut().for_each(|siblings| siblings.sort_by_key(|run| run.manifest.started_at));
    let roots = children.get(&None).into_iter().flatten().rev();
    roots.flat_map(|root| rows_from(root, &children, String::new(), "").0).collect()
}

/// `branch` leads to `run` itself, and `trunk` to whatever is drawn below it.
fn rows_from<'a>(
    run: &'a Run,
    children: &HashMap<Option<&RunId>, Vec<&'a Run>>,
    branch: String,
    trunk: &str,
) -> (Vec<Row<'a>>, Usage) {
    let own = children.get(&Some(run.id())).map_or(&[][..], Vec::as_slice);
    let (mut rows, mut usage) = (Vec::new(), run.usage());
    for (index, child) in own.iter().enumerate() {
        let (fork, onward) = if index + 1 == own.len() { ("└─", "  ") } else { ("├─", "│ ") };
        let (below, spent) = rows_from(child, children, format!("{trunk}{fork}"), &format!("{trunk}{onward}"));
        rows.extend(below);
        usage = usage.plus(spent);
    }
    rows.insert(0, Row::new(run).nested(branch, usage));
    (rows, usage)
}

impl View for RunList<'_> {
    fn text(&self, page: &mut Page) {
        if self.runs.is_empty() {
            let runs = match self.mode {
                Selection::Recent => "runs",
                Selection::Active | Selection::Running => "run is going on",
                Selection::Stale => "stale runs",
            };
            page.note(FAINT, format!("no {runs} in {} project", if self.spans_projects { "any" } else { "this" }), "");
        }
        Row::table(&self.runs, self.spans_projects, page);
        if self.spans_projects && !self.runs.is_empty() {
            page.note(FAINT, "aliases count within a project; --json has each run's id, which works anywhere", "");
        }
        if self.truncated {
            page.note(FAINT, "there are more; raise --limit to see them", "");
        }
        page.warnings(&self.warnings);
    }
}

pub fn snapshot(app: &App, target: &TargetArgs) -> Result<Reply> {
    let resolved = target.choose_or(app, Wanted::Any, Code::AmbiguousSnapshotTarget)?.find()?;
    Ok(app.presenter.reply(&Snapshot::new(&resolved, &app.presenter.redactor)))
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.path.v1")]
struct Workspace<'a> {
    alias: &'a str,
    path: &'a Path,
}

pub fn path(app: &App, target: &TargetArgs) -> Result<Reply> {
    let run = target.choose(app, Wanted::Workspace)?.find()?.run;
    let (alias, path) = (run.alias(), &run.spec().workspace);
    if !path.is_dir() || (!run.is_live && matches!(run.spec().placement, Placement::Copy | Placement::EmptyFolder)) {
        let verb = if run.spec().worktree().is_some() { "diff" } else { "snapshot" };
        return Err(err!(NoWorkspace, "the folder that {alias} works in is not there: {}", path.display())
            .hint(run.command(verb)));
    }
    // A shell reads it, so it is never redacted.
    Ok(Presenter::new(app.presenter.format, false).reply(&Workspace { alias, path }))
}

impl View for Workspace<'_> {
    fn text(&self, page: &mut Page) {
        page.block(&self.path.to_string_lossy());
    }
}
