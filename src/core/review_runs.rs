//! A recorded review: running its reviewers and its judge, and making one report of what they said.

use std::cell::RefCell;

use futures_util::{FutureExt, StreamExt, stream};

use super::errand::Errand;
use super::{Project, Update, cancel_runs, plan_launch};
use crate::git::{ObjectStore, Repo};
use crate::lock;
use crate::model::PoolScope;
use crate::model::review::{Report, ReviewAnswer, ReviewPlan, ReviewRun, Reviewing};
use crate::model::{Mode, Options, Source, Status};
use crate::plan::Request;
use crate::plan::Whole;
use crate::prelude::*;
use crate::review::prompts::{self, JudgeAnswer};
use crate::review::{Sighting, anchor, merge};
use crate::run::{Started, recover};
use crate::sandbox::enclosure;
use crate::store::{Part, Resolved, ReviewRecord, Run};
use crate::text::count;
use crate::threads::detach;

/// Runs at a time. Each has a copy of the tree, and counts against the account's rate.
const AT_ONCE: usize = 8;
const CANCEL_INTERVAL: Duration = Duration::from_millis(200);

pub struct Review {
    pub record: ReviewRecord,
    pub plan: ReviewPlan,
    /// The checkout that the command is in.
    pub(super) source: Source,
}

pub enum Outcome {
    /// With the runs that have started so far.
    Running(Vec<ReviewRun>),
    Ended(Report),
}

impl Review {
    pub(super) fn open(project: &Project, record: ReviewRecord) -> Result<Self> {
        let plan =
            record.plan().context(Code::InvalidRunRegistry, format!("cannot read {}", record.folder().display()))?;
        if enclosure().is_some_and(|enclosure| plan.parent.as_ref() != Some(&enclosure.run)) {
            return Err(err!(EscalationRefused, "{} was not started from inside this run", plan.alias)
                .hint("Start one of your own: delegate review"));
        }
        Ok(Self { record, plan, source: project.source.clone() })
    }

    fn request(&self, engine: &str, prompt: &str, options: Options, is_reviewer: bool) -> Request {
        let reviewing = Reviewing { review: self.record.id.clone(), snapshot: self.plan.snapshot.clone(), is_reviewer };
        let whole =
            Whole { scope: PoolScope::Review, name: self.record.id.to_string(), caps: self.plan.options.caps() };
        Request { reviewing: Some(reviewing), whole: Some(whole), ..Request::new(engine, Mode::Safe, prompt, options) }
    }

    pub(super) fn reviewer(&self, engine: &str, prompt: &str) -> Request {
        let options = Options { output_schema: Some(prompts::reviewer_schema()), ..self.plan.options.clone() };
        self.request(engine, prompt, options, true)
    }

    /// What was chosen for the reviewers' engines is not for the judge's.
    pub(super) fn judge(&self, engine: &str, prompt: &str) -> Request {
        let Options { cwd, group, auth_profile, timeout, idle_timeout, isolation, readable, .. } =
            self.plan.options.clone();
        let output_schema = Some(prompts::judge_schema());
        let options = Options {
            cwd,
            group,
            auth_profile,
            timeout,
            idle_timeout,
            isolation,
            readable,
            output_schema,
            ..Options::default()
        };
        self.request(engine, prompt, options, false)
    }

    /// Leaves it to a process of its own. Returns once the first runs have started.
    pub fn detach(&self, lock: File) -> Result<()> {
        let mut errand = Errand::Review(self.record.id.clone()).start(&self.record.store, &self.source.root, lock)?;
        let _ = detach(move || errand.wait());
        Ok(())
    }

    /// Runs it to its end. The caller holds its lock. When `cancel` completes, it is cancelled.
    pub async fn conduct(
        &self,
        cancel: impl Future<Output = ()>,
        on_update: impl Fn(usize, Update),
        under_way: impl Fn(),
    ) -> Result<Report> {
        let (ReviewPlan { prompts, engines, judge, background, .. }, cancel) = (&self.plan, cancel.shared());
        let reviewers = prompts.iter().flat_map(|prompt| engines.iter().map(|engine| self.reviewer(engine, prompt)));
        let mut refusals = self.run_all(reviewers.collect(), 0, cancel.clone(), &on_update, under_way).await;
        let mut report = self.gather();
        if let Some(engine) = judge.as_ref().filter(|_| !report.findings.is_empty()) {
            let judges = prompts::for_judge(background, &report.findings);
            let judges = judges.iter().map(|prompt| self.judge(engine, prompt)).collect();
            refusals.extend(self.run_all(judges, prompts.len() * engines.len(), cancel, &on_update, || {}).await);
            report = self.gather();
        }
        report.problems.extend(refusals);
        self.record.write_report(&report).map_err(|cause| self.record.store.unusable(cause))?;
        Ok(report)
    }

    /// Gives the reason for each that was refused. `first` is the number of the first among the review's runs.
    async fn run_all(
        &self,
        requests: Vec<Request>,
        first: usize,
        cancel: impl Future<Output = ()> + Clone,
        on_update: &impl Fn(usize, Update),
        under_way: impl Fn(),
    ) -> BTreeSet<String> {
        let (in_order, refusals) = (tokio::sync::Mutex::new(()), RefCell::new(BTreeSet::new()));
        let last_of_first_wave = first + requests.len().min(AT_ONCE) - 1;
        let run = async |index: usize, request: &Request| {
            let turn = in_order.lock().await;
            if cancel.clone().now_or_never().is_some() || self.record.is_cancelled() {
                return Ok(());
            }
            let started = self.start(request).await;
            drop(turn);
            if index == last_of_first_wave {
                under_way();
            }
            let started = started?;
            on_update(index, Update::Starting(&request.engine));
            let launched =
                started.attend(cancel.clone(), |progress| on_update(index, Update::Progress(progress))).await;
            on_update(index, Update::Ended(launched.as_ref().ok().map(|launched| &launched.finished.run)));
            launched.map(drop)
        };
        let noting = async |(index, request): (usize, &Request)| {
            let refusal: Option<Error> = run(index, request).await.err();
            refusals.borrow_mut().extend(refusal.map(|error| format!("{} was refused: {error}", request.engine)));
        };
        stream::iter((first..).zip(&requests)).for_each_concurrent(AT_ONCE, |item| noting(item)).await;
        refusals.into_inner()
    }

    async fn start(&self, request: &Request) -> Result<Started> {
        let started = Started::new(&plan_launch(&request.single()?)?).await?;
        self.record.note_run(started.run_id()).map_err(|cause| self.record.store.unusable(cause))?;
        Ok(started)
    }

    /// How it stands, after waiting for its end for at most `patience`.
    pub async fn wait(&self, patience: Duration) -> Result<Outcome> {
        match lock::within(patience, lock::released(self.record.lock_file())).await {
            Some(released) => released.map_err(|cause| self.record.store.unusable(cause))?,
            None => return Ok(Outcome::Running(self.record.runs().iter().map(describe).collect())),
        }
        // With no report, its process was killed, and the runs' records still have what they found.
        Ok(Outcome::Ended(self.record.report().unwrap_or_else(|| self.gather())))
    }

    pub async fn cancel(&self) -> Result<Vec<Resolved>> {
        let unusable = |cause| self.record.store.unusable(cause);
        if !self.record.is_live().map_err(unusable)? {
            return Err(err!(RunAlreadyTerminal, "{} has already ended", self.plan.alias)
                .hint(format!("delegate wait {}", self.plan.alias)));
        }
        self.record.mark_cancelled().map_err(unusable)?;
        let runs = || self.record.runs().into_iter().map(Resolved::from);
        // One may have been on the point of starting.
        while self.record.is_live().map_err(unusable)? {
            cancel_runs(runs().filter(|resolved| resolved.run.is_live).collect()).await?;
            lock::within(CANCEL_INTERVAL, lock::released(self.record.lock_file())).await;
        }
        Ok(runs().collect())
    }

    /// What the runs' records add up to. It gives the same findings, with the same ids, each time.
    fn gather(&self) -> Report {
        let (mut report, mut sightings) = (Report::default(), Vec::new());
        let runs = Vec::from_iter(self.record.runs().into_iter().map(recover));
        for (index, run) in runs.iter().enumerate() {
            let (mut described, answer) = (describe(run), run.record.read_json::<ReviewAnswer>(Part::Findings).ok());
            if let Some(failure) = run.failure() {
                report.problems.push(format!("{} {}: {}", run.alias(), run.status(), failure.error.message));
            } else if run.status() != Status::Succeeded || (answer.is_none() && !described.is_judge) {
                report.problems.push(format!("{} gave no result", run.alias()));
            }
            let warnings = run.engine().warnings.iter().chain(run.state.iter().flat_map(|state| &state.warnings));
            report.warnings.extend(warnings.map(|warning| format!("{}: {warning}", run.alias())));
            if let Some(ReviewAnswer { summary, findings }) = answer {
                let sighting =
                    |claim| Sighting { claim, engine: described.engine.clone(), run: index, anchored: false };
                sightings.extend(findings.into_iter().map(sighting));
                described.summary = Some(summary);
            }
            report.runs.push(described);
        }
        let reviewers = report.runs.iter().filter(|run| !run.is_judge).count();
        if let missing @ 1.. = (self.plan.prompts.len() * self.plan.engines.len()).saturating_sub(reviewers) {
            report.problems.push(format!("{} never started", count(missing, "reviewer")));
        }
        if let Some(dirs) = self.source.repo.as_ref().filter(|_| !sightings.is_empty()) {
            let folder = self.record.folder();
            let repo = Repo::from(dirs).writing_to(&folder);
            let anchored = ObjectStore::open(&folder).and_then(|objects| {
                objects.borrow_from([&repo])?;
                anchor(&repo, &objects, &self.plan, &mut sightings)
            });
            report.problems.extend(anchored.err().map(|cause| format!("the findings could not be anchored: {cause}")));
        }
        report.findings = merge(sightings);
        if self.plan.judge.is_some() {
            add_judgements(&mut report, &runs);
        }
        report
    }
}

fn is_judge(run: &Run) -> bool {
    run.spec().reviewing.as_ref().is_some_and(|reviewing| !reviewing.is_reviewer)
}

fn describe(run: &Run) -> ReviewRun {
    let engine = run.engine();
    ReviewRun {
        alias: run.alias().to_owned(),
        run_id: run.id().clone(),
        engine: engine.model.requested.as_ref().map_or(engine.name.clone(), |model| format!("{}:{model}", engine.name)),
        is_judge: is_judge(run),
        status: run.status(),
        failure: run.failure().cloned(),
        summary: None,
        usage: run.usage(),
    }
}

fn add_judgements(report: &mut Report, runs: &[Run]) {
    for run in runs.iter().filter(|run| is_judge(run) && run.status() == Status::Succeeded) {
        for judged in json::from_str::<JudgeAnswer>(&run.answer()).unwrap_or_default().verdicts {
            if let Some(finding) = (judged.id as usize).checked_sub(1).and_then(|index| report.findings.get_mut(index))
            {
                finding.judgement = Some(judged.judgement);
            }
        }
    }
    if let unjudged @ 1.. = report.findings.iter().filter(|finding| finding.judgement.is_none()).count() {
        report.problems.push(format!("the judge gave no verdict on {}", count(unjudged, "finding")));
    }
}
