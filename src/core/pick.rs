//! Best of N: choosing the winner of a work fan-out.

use std::process::Child;

use super::errand::Errand;
use super::{Project, Target, Until, cancel_runs, plan_launch, wait};
use crate::lock;
use crate::model::PoolScope;
use crate::model::{Contest, Decision, Mode, Options, PickRule, RunId, SavedRequest, SchemaSource, Status};
use crate::plan::Whole;
use crate::plan::brief::fenced;
use crate::plan::{Plan, Request};
use crate::prelude::*;

use crate::run::{Finished, Started, recover};
use crate::store::{Part, Resolved, Run};
use crate::text::{abridge, count, sha256_hex};

/// Together they stay under the 128 KiB of an argument, as which some harnesses take their prompt.
const TASK_BYTES: usize = 16 << 10;
const PATCH_BYTES: usize = 96 << 10;

#[derive(Deserialize)]
struct Choice {
    winner: String,
    reason: String,
}

/// Has a process of its own choose among `runs`. `None` if an earlier launch with the same key has seen to that.
pub(super) fn begin(plan: &Plan, rule: &PickRule, runs: Vec<RunId>) -> Result<Option<Child>> {
    let Some(first) = runs.first().map(|id| plan.store.record(id)) else { return Ok(None) };
    let unusable = |cause| plan.store.unusable(cause);
    let lock = first.append_to(Part::PickLock).map_err(unusable)?;
    let is_decided =
        || first.read_json::<Contest>(Part::Pick).is_ok_and(|it| it.decision.is_some() && it.rule == *rule);
    if !lock::try_acquire(&lock).map_err(unusable)? || is_decided() {
        return Ok(None);
    }
    first.write_json(Part::Pick, &Contest { rule: rule.clone(), runs, decision: None }).map_err(unusable)?;
    Errand::Pick(first.id.clone()).start(&plan.store, &plan.spec.source.root, lock).map(Some)
}

/// The run that has the contest, if the latest work among these runs is a whole fan-out with `--pick`.
fn host_of<'a>(runs: &[&'a Run]) -> Option<&'a Run> {
    let firsts = runs.iter().copied().filter(|run| run.spec().mode == Mode::Work && run.spec().resumes.is_none());
    let latest = firsts.clone().max_by_key(|run| run.manifest.started_at)?;
    let is_host = |run: &&Run| {
        run.record.read_json::<Contest>(Part::Pick).is_ok_and(|contest| {
            contest.runs.contains(latest.id()) && contest.runs.iter().all(|id| runs.iter().any(|run| run.id() == id))
        })
    };
    firsts.into_iter().find(is_host)
}

/// `None` if no winner is to be chosen among these runs, or that is still going on.
pub fn decision_of(runs: &[&Run]) -> Option<Decision> {
    let record = &host_of(runs)?.record;
    let is_over = !lock::is_held(record.open(Part::PickLock)).ok()?;
    let decision = record.read_json::<Contest>(Part::Pick).ok()?.decision;
    decision.or_else(|| is_over.then(|| Decision::nobody("the choice was interrupted")))
}

pub fn is_undecided(runs: &[&Run]) -> bool {
    host_of(runs).is_some() && decision_of(runs).is_none()
}

/// Waits for any choice among these runs. False if that takes longer than `patience`.
pub async fn await_decision(runs: &[&Run], patience: Duration) -> bool {
    let Some(host) = host_of(runs) else { return true };
    lock::within(patience, lock::released(host.record.open(Part::PickLock))).await.is_some()
}

/// `options` and `fan_out` are those of the runs that it judges.
pub(super) fn judge_request(
    engine: &str,
    prompt: &str,
    labels: &[String],
    options: &Options,
    fan_out: Option<String>,
) -> Result<Request> {
    let whole = fan_out.map(|name| Whole { scope: PoolScope::FanOut, name, caps: options.caps() });
    let Options { cwd, group, auth_profile, timeout, idle_timeout, .. } = options.clone();
    let shape = SchemaSource::of(json!({"winner": {"type": "string", "enum": labels}, "reason": {"type": "string"}}));
    let options = Options { cwd, group, auth_profile, timeout, idle_timeout, ..Options::default() };
    let options = Options { read_only: true, output_schema: Some(shape), ..options };
    Request { whole, ..Request::new(engine, Mode::Call, prompt, options) }.single()
}

/// A run that changed nothing has nothing to apply, whatever its check says.
fn passes(run: &Run) -> bool {
    run.status() == Status::Succeeded && run.changes().is_some_and(|changes| changes.file_count > 0)
}

impl Project {
    pub(super) async fn pick(&self, first: &RunId) -> Result<()> {
        let record = self.store.record(first);
        let mut contest: Contest = record.read_json(Part::Pick).map_err(|cause| self.store.unusable(cause))?;
        let decision = self.decide(&contest).await;
        contest.decision = Some(decision.unwrap_or_else(|error| Decision::nobody(error.to_string())));
        record.write_json(Part::Pick, &contest).map_err(|cause| self.store.unusable(cause))
    }

    async fn decide(&self, Contest { rule, runs, .. }: &Contest) -> Result<Decision> {
        let mut passing = loop {
            let all = runs.iter().filter_map(|id| self.store.load(id)).map(recover);
            let (live, mut ended): (Vec<Run>, Vec<Run>) = all.partition(|run| run.is_live);
            let mut live = Vec::from_iter(live.into_iter().map(Resolved::from));
            ended.retain(passes);
            if live.is_empty() || (*rule == PickRule::First && !ended.is_empty()) {
                // One that cannot be stopped does not take the win away.
                let _ = self.add_live_descendants(&mut live);
                let _ = cancel_runs(live).await;
                break ended;
            }
            wait(&mut live, Until::Any, Duration::MAX).await?;
        };
        // A binary file has no lines, and is no small thing to review.
        let size = |run: &Run| {
            let binaries =
                run.captured().map(|(changes, _)| changes.deltas.iter().filter(|it| it.lines.is_none()).count());
            (binaries, run.changes().map(|it| (it.insertions + it.deletions, it.file_count)))
        };
        let reason = match rule {
            _ if passing.is_empty() => return Ok(Decision::nobody("no run succeeded with a change")),
            PickRule::First => {
                passing.sort_by_key(Run::last_activity);
                "it was the first to pass".to_owned()
            }
            _ if passing.len() == 1 => "it is the only one that passed".to_owned(),
            PickRule::Smallest => {
                passing.sort_by_cached_key(size);
                format!("it is the smallest change of the {} that passed", passing.len())
            }
            PickRule::Judge(engine) => return self.ask_judge(engine, &passing).await,
        };
        Ok(Decision { winner: Some(passing[0].alias().to_owned()), reason, judge: None })
    }

    async fn ask_judge(&self, engine: &str, passing: &[Run]) -> Result<Decision> {
        let mut patches = Vec::new();
        for run in passing {
            let patch = self.diff(Target::Handle(run.id().as_str()), true)?.patch.unwrap_or_default();
            patches.push((String::from_utf8_lossy(&patch).into_owned(), run));
        }
        // So that their order does not tell whose they are.
        patches.sort_by_cached_key(|(patch, _)| sha256_hex(patch.as_bytes()));
        let labels = Vec::from_iter((1..=patches.len()).map(|number| format!("patch-{number}")));
        let record = &passing[0].record;
        let mut prompt = format!(
            "Each patch below is an attempt at one task, and has passed any check of it. Choose the one that you would \
             merge: first for doing the whole task right, and then for being simple. Give your reason in a sentence or \
             two. The task was:\n{}",
            fenced(&abridge(&record.read_text(Part::Prompt).unwrap_or_default(), TASK_BYTES))
        );
        for (label, (patch, _)) in labels.iter().zip(&patches) {
            prompt += &format!("\n\n{label}:\n{}", fenced(&abridge(patch, PATCH_BYTES / patches.len())));
        }
        let saved: SavedRequest = record.read_json(Part::Request).map_err(|cause| self.store.unusable(cause))?;
        let plan =
            plan_launch(&judge_request(engine, &prompt, &labels, &saved.options, passing[0].spec().fan_out.clone())?)?;
        let Finished { run, answer } =
            Started::new(&plan).await?.attend(std::future::pending(), |_| {}).await?.finished;
        let choice = json::from_str::<Choice>(&answer).ok().filter(|_| run.failure().is_none());
        let decision =
            match choice.and_then(|it| Some((labels.iter().position(|label| *label == it.winner)?, it.reason))) {
                Some((index, reason)) => {
                    // The reader knows the runs by their aliases. From the last, as patch-1 is the start of patch-10.
                    let names = labels.iter().zip(&patches).rev();
                    let reason = names.fold(reason, |reason, (label, (_, run))| reason.replace(label, run.alias()));
                    Decision { winner: Some(patches[index].1.alias().to_owned()), reason, judge: None }
                }
                None => {
                    let cause = run.failure().map_or("it chose none", |failure| &failure.error.message);
                    Decision::nobody(format!("{} passed, but the judge failed: {cause}", count(passing.len(), "run")))
                }
            };
        Ok(Decision { judge: Some(run.alias().to_owned()), ..decision })
    }
}
