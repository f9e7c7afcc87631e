//! `cancel`.

use std::time::Duration;

use serde::Serialize;

use super::Session;
use super::wait::{Until, until_ended};
use crate::cli::CancelArgs;
use crate::error::{Code, Context, Error, Result};
use crate::output::runs::Snapshot;
use crate::output::{Page, Reply, View};
use crate::store::{Resolved, Run, RunId, Status, Store};
use crate::supervisor;

/// Well past the time that a supervisor gives its child, and takes to clean up.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Serialize)]
struct Cancelled<'a> {
    schema: &'static str,
    runs: Vec<Snapshot<'a>>,
}

pub fn run(session: &Session, args: &CancelArgs) -> Result<Reply> {
    let mut runs = session.targets(&args.handles, None)?;
    refuse_strangers(session, &runs)?;
    add_live_descendants(&session.store()?, &mut runs)?;
    let is_open = |resolved: &Resolved| {
        matches!(resolved.stored.run.status(), Status::Stale) || resolved.stored.record.is_supervised()
    };
    // One run having ended is no reason to leave the others running.
    if let Some(ended) = runs.first().filter(|_| !runs.iter().any(is_open)) {
        let run = &ended.stored.run;
        return Err(Error::new(
            Code::RunAlreadyTerminal,
            format!("{} has already ended: {}", run.manifest.alias, run.status()),
        )
        .hint(run.command("snapshot")));
    }
    let runs = end(runs)?;
    let runs = runs.iter().map(|resolved| Snapshot::new(resolved, &session.presenter.redactor)).collect();
    Ok(session.presenter.reply(&Cancelled { schema: "delegate.cancel.v1", runs }))
}

/// A confined agent may stop only what it started.
fn refuse_strangers(session: &Session, runs: &[Resolved]) -> Result<()> {
    let Some(parent) = supervisor::confining_run()? else { return Ok(()) };
    let store = session.store()?;
    let parent_of = |id: &RunId| store.load(id)?.run.spec().tree.parent.clone();
    for run in runs.iter().map(|resolved| &resolved.stored.run) {
        let ancestors = std::iter::successors(run.spec().tree.parent.clone(), parent_of);
        if !ancestors.take(run.spec().tree.depth as usize).any(|id| id == parent.id) {
            let message = format!("{} was not started from inside this run", run.manifest.alias);
            return Err(Error::new(Code::EscalationRefused, message).hint("Ask the user to cancel it."));
        }
    }
    Ok(())
}

/// A detached descendant may have outlived the run that started it, and with it that run's hold on it.
pub(super) fn add_live_descendants(store: &Store, runs: &mut Vec<Resolved>) -> Result<()> {
    let named: Vec<&Run> = runs.iter().map(|resolved| &resolved.stored.run).collect();
    let mut descendants = store.descendants(&named)?;
    descendants.retain(|stored| stored.record.is_supervised() && named.iter().all(|run| run.id() != stored.run.id()));
    runs.extend(descendants.into_iter().map(Resolved::from));
    Ok(())
}

/// Cancels those of the runs that are open, and gives all as they then stand.
pub(super) fn end(runs: Vec<Resolved>) -> Result<Vec<Resolved>> {
    // A supervisor that is already finishing has stopped listening, so a refusal matters only if the run goes on.
    let refusals: Vec<_> = runs.iter().map(|resolved| supervisor::request_cancel(&resolved.stored).err()).collect();
    let mut runs = until_ended(runs, PATIENCE, Until::All);
    for (resolved, refusal) in runs.iter_mut().zip(refusals) {
        let alias = resolved.stored.run.manifest.alias.clone();
        match resolved.stored.run.status() {
            Status::Stale => supervisor::seal_as_cancelled(&mut resolved.stored)
                .context(Code::InvalidRunRegistry, format!("cannot close {alias}"))?,
            status if status.is_live() => {
                let cause = refusal.map_or_else(
                    || "it has not ended yet".to_owned(),
                    |cause| format!("its supervisor cannot be reached: {cause}"),
                );
                return Err(Error::new(Code::CancelFailed, format!("{alias} is still running: {cause}"))
                    .hint("Try again as the user, and on the machine, that started it."));
            }
            _ => {}
        }
    }
    Ok(runs)
}

impl View for Cancelled<'_> {
    fn text(&self, page: &mut Page) {
        self.runs.iter().for_each(|snapshot| snapshot.brief(page));
    }
}
