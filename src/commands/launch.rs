//! `ENGINE MODE`, `run` and `dry-run`: plans, which are either executed or printed.

use std::cell::RefCell;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::SetOnce;

use super::Session;
use crate::env_vars::{DELEGATE_PROGRESS_INITIAL_DELAY_SEC, DELEGATE_PROGRESS_INTERVAL_SEC};
use crate::error::{Code, Context as _, Error, Result};
use crate::output::dry_run::DryRun;
use crate::output::envelope::Envelope;
use crate::output::fan_out::{FanOut, Fate};
use crate::output::live::{Heartbeats, Live, REDRAW_INTERVAL, Wanted};
use crate::output::{Refusal, Reply};
use crate::plan::{Context, Fan, Mode, Plan, Request};
use crate::supervisor::{self, Launched};

pub fn dry_run(session: &Session, request: &Request) -> Result<Reply> {
    let (fan, parent) = (Fan::out(request, supervisor::enclosing_run)?, supervisor::enclosing_run()?);
    let plan = |request: &Request| {
        let context = Context::gather(request)?;
        Ok((Plan::build(request, &context, parent.as_ref(), &supervisor::remembered_probe)?, context))
    };
    let plans = fan.requests.iter().map(plan).collect::<Result<Vec<_>>>()?;
    let mut views = plans.iter().map(|(plan, context)| DryRun::new(plan, context));
    Ok(match &fan.group {
        Some(group) => session.presenter.reply(&FanOut::new(
            group,
            fan.entries().zip(views.map(|view| Fate::Planned(Box::new(view)))),
            false,
        )),
        None => views.next().map(|view| session.presenter.reply(&view)).unwrap_or_default(),
    })
}

pub fn run(session: &Session, request: &Request) -> Result<Reply> {
    let (fan, presenter) = (Fan::out(request, supervisor::enclosing_run)?, &session.presenter);
    // All are planned before any starts.
    let plans = fan.requests.iter().map(supervisor::plan_launch).collect::<Result<Vec<_>>>()?;
    let live = |(plan, context): &(Plan, Context)| {
        Ok(RefCell::new(Live::new(&plan.spec.engine, wanted_progress(request, context)?, presenter)))
    };
    let lives = plans.iter().map(live).collect::<Result<Vec<_>>>()?;
    let runtime = supervisor::runtime().context(Code::ChildLaunchFailed, "cannot start")?;
    let mut results = runtime.block_on(attend(plans.iter().map(|(plan, _)| plan), &lives))?;
    drop(lives);
    if let Some((plan, context)) = plans.iter().find(|(plan, _)| plan.spec.worktree().is_some()) {
        super::worktree::auto_prune(session, &context.config, Some(&plan.spec.id));
    }

    // If none started, the command as a whole was refused.
    let Some(group) = fan.group.as_ref().filter(|_| results.iter().any(Result::is_ok)) else {
        return Ok(presenter.reply(&Envelope::new(&results.remove(0)?, &presenter.redactor)));
    };
    let fates = results.iter().map(|result| match result {
        Ok(launched) => Fate::Ran(Box::new(Envelope::new(launched, &presenter.redactor))),
        Err(error) => Fate::Refused(Refusal::new(error)),
    });
    Ok(presenter.reply(&FanOut::new(group, fan.entries().zip(fates), request.detach)))
}

/// Shows the runs until they end. An interrupt cancels them, and we stay to report that. Any other signal
/// kills us as usual, which the supervisors take as a cancel too.
async fn attend<'a>(
    plans: impl Iterator<Item = &'a Plan>,
    lives: &[RefCell<Live<'_>>],
) -> Result<Vec<Result<Launched>>> {
    let listen = |kind| signal(kind).context(Code::ChildLaunchFailed, "cannot listen for signals");
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let (cancel, cancelled) = tokio::sync::watch::channel(());
    // Each run starts once the one before has its record. So aliases follow the order given, and a conflict over
    // the group's key, which the first holds, stops them all.
    let conflicts: &Vec<SetOnce<Option<Error>>> = &lives.iter().map(|_| SetOnce::new()).collect();
    let launches = join_all(plans.zip(lives).enumerate().map(|(index, (plan, live))| {
        let (mut cancelled, conflict) = (cancelled.clone(), &conflicts[index]);
        async move {
            if let Some(previous) = index.checked_sub(1)
                && let Some(error) = conflicts[previous].wait().await
            {
                let _ = conflict.set(Some(error.clone()));
                return Err(error.clone());
            }
            let launched = supervisor::launch(plan, async { drop(cancelled.changed().await) }, |progress| {
                let _ = conflict.set(None);
                live.borrow_mut().update(progress)
            })
            .await;
            let _ = conflict.set(launched.as_ref().err().filter(|error| error.code == Code::KeyConflict).cloned());
            live.borrow_mut().finish(launched.as_ref().ok().map(|launched| &launched.finished.run));
            launched
        }
    }));
    tokio::pin!(launches);
    let mut redraws = tokio::time::interval_at(tokio::time::Instant::now() + REDRAW_INTERVAL, REDRAW_INTERVAL);
    redraws.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let is_shown = lives.iter().any(|live| !live.borrow().is_silent());
    loop {
        tokio::select! {
            results = &mut launches => return Ok(results),
            _ = interrupt.recv() => cancel.send_replace(()),
            _ = terminate.recv() => cancel.send_replace(()),
            _ = redraws.tick(), if is_shown => lives.iter().for_each(|live| live.borrow_mut().redraw()),
        }
    }
}

fn wanted_progress(request: &Request, context: &Context) -> Result<Wanted> {
    let settings = &context.config.settings.progress;
    if request.pass_through || request.detach || request.progress == Some(false) {
        return Ok(Wanted::Nothing);
    }
    if request.progress.is_none() && (!settings.enabled || request.mode == Mode::Call) {
        return Ok(Wanted::Default);
    }
    let seconds = |variable: &str, key: &str, configured: f64| {
        let (origin, value) =
            context.host.var(variable).map_or((key, Some(configured)), |text| (variable, text.trim().parse().ok()));
        value.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or_else(|| {
            Error::new(
                Code::invalid_config_section("progress"),
                format!("{origin} must be a number of seconds, and not a negative one"),
            )
            .hint(format!("Correct {origin}."))
        })
    };
    Ok(Wanted::Heartbeats(Heartbeats {
        first: seconds(DELEGATE_PROGRESS_INITIAL_DELAY_SEC, "progress.initialDelaySec", settings.initial_delay_sec)?,
        interval: seconds(DELEGATE_PROGRESS_INTERVAL_SEC, "progress.intervalSec", settings.interval_sec)?,
    }))
}
