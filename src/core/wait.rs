//! Waiting for runs to end, and making them.

use futures_util::future::select_all;

use super::Project;
use crate::model::{Control, RunId, Status};
use crate::prelude::*;
use crate::run::{close_as_cancelled, ended, recover, send_control};
use crate::store::{Resolved, Run};

/// Well past the time that a supervisor gives its child, and takes to clean up.
const CANCEL_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Until {
    All,
    Any,
}

/// Waits for at most `patience`, and reads the runs again. Gives whether what was waited for has happened.
pub async fn wait(runs: &mut [Resolved], until: Until, patience: Duration) -> Result<bool> {
    let is_met = |runs: &[Resolved]| match until {
        Until::All => runs.iter().all(|resolved| !resolved.run.is_live),
        Until::Any => runs.iter().any(|resolved| !resolved.run.is_live),
    };
    let ends = async {
        let ends = runs.iter().map(|resolved| Box::pin(ended(&resolved.run.record)));
        match until {
            Until::Any if is_met(runs) => {}
            Until::Any => drop(select_all(ends).await.0?),
            Until::All => {
                // One at a time, as each wait takes a thread.
                for end in ends {
                    end.await?;
                }
            }
        }
        Result::<()>::Ok(())
    };
    if let Some(waited) = crate::lock::within(patience, ends).await {
        waited?;
    }
    for Resolved { run, .. } in runs.iter_mut() {
        *run = recover(run.record.read().map_err(|problem| run.record.unreadable(run.alias(), problem))?);
    }
    Ok(is_met(runs))
}

impl Project {
    /// Cancels the runs and all that they started, and gives them as they then stand.
    pub async fn cancel(&self, mut runs: Vec<Resolved>) -> Result<Vec<Resolved>> {
        self.refuse_strangers(&runs, "cancel")?;
        self.add_live_descendants(&mut runs)?;
        let is_open = |resolved: &Resolved| resolved.run.is_live || resolved.run.status() == Status::Stale;
        // One run having ended is no reason to leave the others running.
        if let Some(Resolved { run, .. }) = runs.first().filter(|_| !runs.iter().any(is_open)) {
            let message = format!("{} has already ended: {}", run.alias(), run.status());
            return Err(Error::new(Code::RunAlreadyTerminal, message).hint(run.command("snapshot")));
        }
        cancel_runs(runs).await
    }

    /// A confined agent may stop or steer only what it started.
    pub(super) fn refuse_strangers(&self, runs: &[Resolved], verb: &str) -> Result<()> {
        let Some(parent) = self.confining_run() else { return Ok(()) };
        let parent_of = |id: &RunId| self.store.load(id)?.spec().nesting.parent.clone();
        for Resolved { run, .. } in runs {
            let ancestors = std::iter::successors(run.spec().nesting.parent.clone(), parent_of);
            if !ancestors.take(run.spec().nesting.depth as usize).any(|id| id == parent.spec.id) {
                let message = format!("{} was not started from inside this run", run.alias());
                return Err(Error::new(Code::EscalationRefused, message).hint(format!("Ask the user to {verb} it.")));
            }
        }
        Ok(())
    }

    /// A detached descendant may have outlived the run that started it, and with it that run's hold on it.
    pub fn add_live_descendants(&self, runs: &mut Vec<Resolved>) -> Result<()> {
        let named: Vec<&Run> = runs.iter().map(|resolved| &resolved.run).collect();
        // A run that was named by its id may be of another project.
        let stores = BTreeMap::from_iter(named.iter().map(|run| (run.record.store.folder(), &run.record.store)));
        let mut descendants =
            stores.values().map(|store| store.descendants(&named)).collect::<Result<Vec<_>>>()?.concat();
        descendants.retain(|descendant| descendant.is_live && named.iter().all(|run| run.id() != descendant.id()));
        runs.extend(descendants.into_iter().map(Resolved::from));
        Ok(())
    }
}

/// Cancels just these runs, if they are open.
pub async fn cancel_runs(mut runs: Vec<Resolved>) -> Result<Vec<Resolved>> {
    // A supervisor that is already finishing has stopped listening, so a refusal matters only if the run goes on.
    let refusals: Vec<_> = runs.iter().map(|resolved| send_control(&resolved.run, &Control::Cancel).err()).collect();
    wait(&mut runs, Until::All, CANCEL_PATIENCE).await?;
    for (Resolved { run, .. }, refusal) in runs.iter_mut().zip(refusals) {
        if run.is_live {
            let cause = match refusal {
                Some(cause) => format!("its supervisor cannot be reached: {cause}"),
                None => "it has not ended yet".to_owned(),
            };
            return Err(err!(CancelFailed, "{} is still running: {cause}", run.alias())
                .hint("Try again as the user, and on the machine, that started it."));
        }
        if run.status() == Status::Stale {
            close_as_cancelled(run).map_err(|cause| run.record.store.unusable(cause))?;
        }
    }
    Ok(runs)
}
