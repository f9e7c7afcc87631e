//! What one request launches: a run, or one for each engine of a fan-out.

use futures_util::FutureExt;
use futures_util::future::join_all;

use super::{Project, Scheduler, await_decision, pick};
use crate::config::{self, Config};
use crate::host::Host;
use crate::migrate;
use crate::model::PickRule;
use crate::plan::{FanOut, Plan, PlanContext, Request};
use crate::prelude::*;
use crate::run::{Launched, Progress};
use crate::store::Run;
use crate::threads::detach;

pub struct Group {
    /// `None` if there is only one run.
    pub name: Option<String>,
    /// As the user wrote them, in the order of `plans`.
    pub entries: Vec<String>,
    /// Never empty.
    pub plans: Vec<Plan>,
    pick: Option<PickRule>,
}

pub enum Update<'a> {
    /// With its engine. This comes before the others.
    Starting(&'a str),
    Progress(Progress),
    /// `None` if it was refused.
    Ended(Option<&'a Run>),
}

/// Whether a request could be launched. It is not noted anywhere.
pub fn check_launch(request: &Request) -> Result<Plan> {
    installed(request, &PlanContext::gather(request)?)
}

fn installed(request: &Request, context: &PlanContext) -> Result<Plan> {
    let plan = Plan::build(request, context)?;
    let config_path = context.config.source.clone().unwrap_or_else(|| config::user_path(&context.host));
    for launch in plan.launches.iter().filter(|_| !request.is_check_only) {
        launch.executable().map_err(|error| error.detail("configPath", config_path.to_string_lossy()))?;
    }
    Ok(plan)
}

/// Plans a request that is about to be launched. A limit's refusal goes into the ledger.
pub fn plan_launch(request: &Request) -> Result<Plan> {
    let plan = PlanContext::gather(request).and_then(|context| {
        let (store, parent) = (context.store()?, context.parent.as_ref().map(|parent| &parent.spec.id));
        installed(request, &context)
            .map_err(|error| store.note_refusal(&request.engine, request.mode, &request.prompt, parent, error))
    });
    plan.map_err(|error| error.detail("promptDelivery", "refused"))
}

impl Group {
    /// For a dry run, which needs no harness to be installed.
    pub fn preview(request: &Request) -> Result<Self> {
        Self::plan_each(request, |request| Plan::build(request, &PlanContext::gather(request)?))
    }

    /// All are planned before any starts.
    pub fn plan(request: &Request) -> Result<Self> {
        let group = Self::plan_each(request, plan_launch)?;
        if let Some(plan) = group.plans.iter().find(|plan| plan.spec.recorded) {
            migrate::bring_up_to_date(&plan.store)?;
        }
        Ok(group)
    }

    fn plan_each(request: &Request, plan: fn(&Request) -> Result<Plan>) -> Result<Self> {
        let request = &request.clone().with_defaults()?;
        let FanOut { requests, group, entries } = FanOut::of(request)?;
        let plans: Vec<Plan> = requests.iter().map(plan).collect::<Result<_>>()?;
        let pick = request.options.pick.as_deref().map(PickRule::from);
        if let Some(PickRule::Judge(engine)) = &pick {
            let judge = pick::judge_request(
                engine,
                "Choose.",
                &["one".to_owned()],
                &plans[0].request.options,
                plans[0].spec.fan_out.clone(),
            );
            judge
                .and_then(|judge| plan(&judge))
                .map_err(|error| error.hint("--pick takes first, smallest, or an engine to judge."))?;
        }
        Ok(Self { name: group, entries, plans, pick })
    }

    /// Runs them to their ends or, if they are detached, until they are under way. When `cancel` completes, all are
    /// cancelled. It is an error if none started, and otherwise there is a result for each plan.
    pub async fn run(
        &self,
        cancel: impl Future<Output = ()>,
        on_update: impl Fn(usize, Update),
    ) -> Result<Vec<Result<Launched>>> {
        let (scheduler, cancel) = (Scheduler::new(self.plans.len(), &BTreeMap::new()), cancel.shared());
        let (mut runs, mut ids, on_update) = (Vec::new(), Vec::new(), &on_update);
        let cancelled = || err!(CancelledByUser, "the launch was cancelled");
        // Each starts once the one before has its record, so that aliases follow the order given.
        for (index, plan) in self.plans.iter().enumerate() {
            let started = tokio::select! {
                biased;
                () = cancel.clone() => Ok(None),
                started = scheduler.start(&[], || Ok(plan.clone())) => started,
            };
            // The first holds the key of the whole group.
            let started = match started.and_then(|started| started.ok_or_else(cancelled)) {
                Err(error) if index == 0 && error.code == Code::KeyConflict => return Err(error),
                started => started,
            };
            ids.extend(started.iter().map(|(started, _)| started.run_id().clone()));
            on_update(index, Update::Starting(&plan.first_launch().engine.name));
            let cancel = cancel.clone();
            runs.push(async move {
                let launched = match started {
                    Ok((started, _slot)) => {
                        started.attend(cancel, |progress| on_update(index, Update::Progress(progress))).await
                    }
                    Err(refusal) => Err(refusal),
                };
                on_update(index, Update::Ended(launched.as_ref().ok().map(|launched| &launched.finished.run)));
                launched
            });
        }
        let picker = self.pick.as_ref().map(|rule| pick::begin(&self.plans[0], rule, ids)).transpose()?;
        let results = join_all(runs).await;
        if let Some(picker) = picker {
            let runs = Vec::from_iter(results.iter().flatten().map(|launched| &launched.finished.run));
            let is_cancelled = !self.plans[0].spec.detached
                && tokio::select! {
                    biased;
                    () = cancel.clone() => true,
                    _ = await_decision(&runs, Duration::MAX) => false,
                };
            match picker {
                // That cancels its judge too.
                Some(mut picker) if is_cancelled => _ = picker.kill().and_then(|()| picker.wait()),
                Some(mut picker) => _ = detach(move || picker.wait()),
                None => {}
            }
        }
        let prunes = |config: Config| config.settings.worktrees.auto_prune.enabled;
        if let Some(Plan { spec, .. }) = self.plans.iter().find(|plan| plan.spec.worktree().is_some())
            && Host::current().and_then(|host| Config::load(&host)).is_ok_and(prunes)
            && let Ok(project) = Project::open(Some(&spec.source.root))
        {
            project.auto_prune(Some(&spec.id));
        }
        match results.first() {
            Some(Err(refusal)) if results.iter().all(Result::is_err) => Err(refusal.clone()),
            _ => Ok(results),
        }
    }
}
