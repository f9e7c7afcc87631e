//! `diff`. A patch is never redacted: it must apply as it is.

use std::borrow::Cow;
use std::io::IsTerminal;

use crate::cli::prelude::*;
use crate::core::{Diff, Target, decision_of};
use crate::model::{Decision, Delta, Mode, RunId, Status};
use crate::store::Run;
use crate::view::Presenter;
use crate::view::changes::{ChangedFile, Stat, coloured_patch, stat_lines};
use crate::view::envelope::status_style;
use crate::view::fan_out::marked;

#[derive(Debug, Args)]
pub struct DiffArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    /// A line for each file, instead of the patch
    #[arg(long)]
    pub stat: bool,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.diff.v1", rename_all = "camelCase")]
struct Changed<'a> {
    alias: &'a str,
    run_id: &'a RunId,
    /// Of the chain's latest run.
    status: Status,
    /// The aliases of the runs whose changes these are.
    chain: Vec<&'a str>,
    files: Vec<ChangedFile>,
    stat: Stat,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip)]
    stat_of: Option<&'a [Delta]>,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.diff-group.v1")]
struct Compared<'a> {
    group: &'a str,
    runs: Vec<Changed<'a>>,
    #[serde(flatten)]
    decision: Option<Decision>,
}

pub fn run(app: &App, args: &DiffArgs) -> Result<Reply> {
    let format = app.presenter.format;
    if let (Some(group), None, None) = (&app.global.group, &args.target.handle, &args.target.latest) {
        return compare(&app.project()?, group, args.stat, format);
    }
    let chosen = args.target.choose(app, Wanted::Work)?;
    let mut diff = chosen.project.diff(chosen.target(), !args.stat)?;
    let exact = diff.patch.take_if(|_| format == Format::Text && !std::io::stdout().is_terminal());
    Ok(Presenter::new(format, false)
        .reply(&Changed::new(&diff, args.stat, format))
        .with_exact(exact.unwrap_or_default()))
}

/// Each work run of the group, with its resumes.
fn compare(project: &Project, group: &str, stat: bool, format: Format) -> Result<Reply> {
    let members = project.select([], Some(group))?;
    let runs = Vec::from_iter(members.iter().map(|resolved| &resolved.run));
    let firsts = runs.iter().filter(|run| run.spec().mode == Mode::Work && run.spec().resumes.is_none());
    // One that never started has nothing to show, and must not hide the others.
    let firsts = firsts.filter(|run| run.is_live || run.has_started());
    let diffs = firsts.map(|run| project.diff(Target::Handle(run.id().as_str()), !stat)).collect::<Result<Vec<_>>>()?;
    if diffs.is_empty() {
        return Err(
            err!(NotWorkRun, "the group {group} has no work run").hint(format!("delegate runs --group {group}"))
        );
    }
    let changes = diffs.iter().map(|diff| Changed::new(diff, stat, format)).collect();
    Ok(Presenter::new(format, false).reply(&Compared { group, runs: changes, decision: decision_of(&runs) }))
}

impl<'a> Changed<'a> {
    fn new(Diff { chain, deltas, patch, warnings }: &'a Diff, stat: bool, format: Format) -> Self {
        let (patch, mut warnings) = (patch.as_deref().map(String::from_utf8_lossy), warnings.clone());
        if format == Format::Json && matches!(patch, Some(Cow::Owned(_))) {
            warnings
                .push("some of the patch is not UTF-8, which JSON cannot hold; without --json it is exact".to_owned());
        }
        Self {
            alias: chain.author().alias(),
            run_id: chain.author().id(),
            status: chain.last().status(),
            chain: chain.runs.iter().map(Run::alias).collect(),
            files: deltas.iter().map(ChangedFile::from).collect(),
            stat: Stat::of(deltas),
            patch,
            warnings,
            stat_of: stat.then_some(deltas),
        }
    }
}

impl View for Compared<'_> {
    fn text(&self, page: &mut Page) {
        let name = |run: &Changed| marked(run.chain[0], self.decision.as_ref());
        let row = |run: &Changed| {
            [(STRONG, name(run)), (status_style(run.status), run.status.to_string()), (PLAIN, run.stat.raw.clone())]
        };
        table(page, ["RUN", "STATUS", "CHANGES"], self.runs.iter().map(row).collect());
        for run in self.runs.iter().filter(|run| !run.files.is_empty()) {
            run.text(page.span(STRONG, format!("\n== {} ==\n", name(run))));
        }
    }
}

impl View for Changed<'_> {
    fn text(&self, page: &mut Page) {
        if self.files.is_empty() {
            page.note(FAINT, format!("{} changed nothing", self.chain.join(", ")), "");
        } else if let Some(deltas) = self.stat_of {
            stat_lines(deltas, page);
            page.block(&format!(" {}", self.stat.raw));
        }
        coloured_patch(self.patch.as_deref().unwrap_or_default(), page);
        page.warnings(&self.warnings);
    }
}
