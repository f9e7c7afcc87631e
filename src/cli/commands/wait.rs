//! `wait`.

use std::num::NonZeroU64;
use std::time::Instant;

use crate::cli::prelude::*;
use crate::core::{self, Target, Until};
use crate::model::RunId;
use crate::model::review::ReviewFormat;
use crate::model::{Decision, Status};
use crate::process::block_on;
use crate::store::Part;
use crate::store::{REVIEW_WORD, Resolved};
use crate::view::fan_out::decision_notes;
use crate::view::review::ReviewView;
use crate::view::runs::Snapshot;

#[derive(Debug, Args)]
pub struct WaitArgs {
    /// Aliases, names, run ids, or engines for their latest runs; or one review. By default, all that are running
    #[arg(value_name = "HANDLE")]
    pub handles: Vec<String>,
    /// This engine's latest run
    #[arg(long, value_name = "ENGINE")]
    pub latest: Option<String>,
    /// Stop waiting after this long, with exit code 124. The runs go on
    #[arg(long, value_name = "TIME", default_value = "3600", value_parser = crate::numbers::seconds::<NonZeroU64>)]
    pub timeout: NonZeroU64,
    /// Return as soon as one of them has ended
    #[arg(long)]
    pub any: bool,
    /// Has no effect: nothing is polled
    #[arg(long, value_name = "SECONDS", hide = true, value_parser = crate::numbers::whole::<f64>)]
    pub interval: Option<f64>,
    /// Print each run's report too
    #[arg(long)]
    pub completion_report: bool,
    /// For a review: print its findings in this form
    #[arg(long)]
    pub format: Option<ReviewFormat>,
}

pub(super) const TIMED_OUT: u8 = 124;

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.wait.v1", rename_all = "camelCase")]
struct Waited<'a> {
    timed_out: bool,
    runs: Vec<Snapshot<'a>>,
    #[serde(flatten)]
    decision: Option<Decision>,
    /// Those that have been reported already.
    #[serde(skip)]
    told: BTreeSet<RunId>,
}

#[derive(Serialize)]
struct Brief<'a>(Snapshot<'a>);

impl View for Brief<'_> {
    fn text(&self, page: &mut Page) {
        self.0.brief(page);
    }
}

pub fn run(app: &App, args: &WaitArgs) -> Result<Reply> {
    let (project, group) = (app.project()?, app.global.group.as_deref());
    let (began, patience) = (Instant::now(), Duration::from_secs(args.timeout.get()));
    let is_bare = args.handles.is_empty() && group.is_none() && args.latest.is_none();
    let mut review = if is_bare { project.sole_live_review()? } else { project.sole_review(&args.handles, group)? };
    let mut runs = if is_bare && review.is_none() { project.own_live_runs()? } else { Vec::new() };
    // What was launched a moment ago may be over already.
    if is_bare && review.is_none() && runs.is_empty() {
        runs.push(project.implied(Wanted::Any)?);
        let reviewing = runs[0].run.spec().reviewing.as_ref().filter(|_| runs[0].run.spec().resumes.is_none());
        review = reviewing.map(|_| project.find_review(REVIEW_WORD)).transpose()?.flatten();
    }
    if let Some(mut review) = review.filter(|_| args.latest.is_none()) {
        review.plan.format = args.format.or(review.plan.format);
        return Ok(ReviewView::new(&review.plan, block_on(review.wait(patience))?).awaited().reply(&app.presenter));
    }
    if args.format.is_some() {
        return Err(err!(InvalidOptionCombination, "--format is for one review")
            .hint("Name one, as in `delegate wait review`."));
    }
    let targets =
        args.handles.iter().map(|handle| Target::Handle(handle)).chain(args.latest.as_deref().map(Target::Latest));
    if !is_bare {
        runs = project.select(targets, group)?;
    }
    if is_bare && app.presenter.format == Format::Text {
        let aliases = Vec::from_iter(runs.iter().map(|resolved| resolved.run.alias()));
        crate::log::notice(&format!("waiting for {}", crate::text::some_of(&aliases, 8)));
        for run in project.failed_since(&runs[0].run)? {
            crate::log::notice(&format!("{} has already ended: {}", run.alias(), run.status()));
        }
    }
    // With several, a person is told of each as it ends.
    let mut told = BTreeSet::new();
    let tells = app.presenter.format == Format::Text && !args.any && !args.completion_report;
    while tells && runs.iter().any(|resolved| resolved.run.is_live) && runs.len() > 1 && began.elapsed() < patience {
        for resolved in runs.iter().filter(|resolved| !resolved.run.is_live && told.insert(resolved.run.id().clone())) {
            app.presenter.stream(&Brief(Snapshot::new(resolved, &app.presenter.redactor)));
        }
        let mut live = Vec::from_iter(runs.iter().filter(|it| it.run.is_live).map(|it| Resolved::from(it.run.clone())));
        block_on(core::wait(&mut live, Until::Any, patience.saturating_sub(began.elapsed())))?;
        block_on(core::wait(&mut runs, Until::All, Duration::ZERO))?;
    }
    let until = if args.any { Until::Any } else { Until::All };
    let is_met = block_on(core::wait(&mut runs, until, patience.saturating_sub(began.elapsed())))?;
    let contestants = Vec::from_iter(runs.iter().map(|resolved| &resolved.run).filter(|_| is_met && !args.any));
    let is_met = is_met
        && block_on(async { Ok(core::await_decision(&contestants, patience.saturating_sub(began.elapsed())).await) })?;
    let decision = core::decision_of(&contestants);
    let snapshot = |resolved| {
        let mut snapshot = Snapshot::new(resolved, &app.presenter.redactor);
        if args.completion_report {
            snapshot.completion_report_content = resolved.run.record.read_text(Part::Report);
        }
        snapshot
    };
    Ok(app.presenter.reply(&Waited { timed_out: !is_met, decision, told, runs: runs.iter().map(snapshot).collect() }))
}

impl View for Waited<'_> {
    fn text(&self, page: &mut Page) {
        for snapshot in &self.runs {
            if self.told.contains(snapshot.run.id()) {
                page.warnings(snapshot.warnings());
                continue;
            }
            snapshot.brief(page);
            if let Some(report) = &snapshot.completion_report_content {
                page.span(PLAIN, "\n").block(report).span(PLAIN, "\n");
            }
        }
        if let Some(decision) = &self.decision {
            return decision_notes(decision, self.runs[0].run.spec().group.as_deref().unwrap_or_default(), page);
        }
        for snapshot in self.runs.iter().filter(|snapshot| !snapshot.run.is_live) {
            if snapshot.completion_report_content.is_none() && snapshot.run.failure().is_none() {
                page.note(FAINT, "for its answer: ", snapshot.run.command("run-output"));
            }
            snapshot.next_steps(page);
        }
        if self.timed_out {
            page.note(CAUTION, "stopped waiting: ", "the runs go on; wait again, or cancel them");
        }
    }

    fn exit_code(&self) -> u8 {
        let all_succeeded =
            self.runs.iter().all(|snapshot| snapshot.run.is_live || snapshot.run.status() == Status::Succeeded);
        if self.timed_out {
            TIMED_OUT
        } else {
            u8::from(self.decision.as_ref().map_or(!all_succeeded, |decision| decision.winner.is_none()))
        }
    }
}
