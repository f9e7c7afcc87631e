//! `ENGINE MODE`, `run` and `dry-run`: one plan, which is either executed or printed.

use std::cell::RefCell;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use super::Session;
use crate::env_vars::{DELEGATE_PROGRESS_INITIAL_DELAY_SEC, DELEGATE_PROGRESS_INTERVAL_SEC};
use crate::error::{Code, Context as _, Error, Result};
use crate::output::Reply;
use crate::output::dry_run::DryRun;
use crate::output::envelope::Envelope;
use crate::output::live::{Heartbeats, Live, REDRAW_INTERVAL, Wanted};
use crate::plan::{Context, Mode, Plan, Request};
use crate::supervisor::{self, Finished};

pub fn dry_run(session: &Session, request: &Request) -> Result<Reply> {
    let context = Context::gather(request)?;
    let plan = Plan::build(request, &context, &supervisor::remembered_probe)?;
    Ok(session.presenter.reply(&DryRun::new(&plan, &context)))
}

pub fn run(session: &Session, request: &Request) -> Result<Reply> {
    let prepare = || {
        let context = Context::gather(request)?;
        let wanted = wanted_progress(request, &context)?;
        let plan = Plan::build(request, &context, &supervisor::probe)?;
        let config_path = context.config.source.clone().unwrap_or_else(|| crate::config::user_path(&context.host));
        plan.executable().map_err(|error| error.detail("configPath", config_path.to_string_lossy()))?;
        Ok((plan, wanted))
    };
    let (plan, wanted) = prepare().map_err(|error: Error| error.detail("promptDelivery", "refused"))?;
    let live = Live::new(&plan.spec.engine, wanted, &session.presenter);
    let runtime = supervisor::runtime().context(Code::ChildLaunchFailed, "cannot start")?;
    let Finished { run, answer } = runtime.block_on(attend(&plan, live))?;
    Ok(session.presenter.reply(&Envelope::new(&run, &answer, &session.presenter.redactor)))
}

/// Shows the run until it ends. An interrupt cancels it, and we stay to report that. Any other signal
/// kills us as usual, which the supervisor takes as a cancel too.
async fn attend(plan: &Plan, live: Live<'_>) -> Result<Finished> {
    let listen = |kind| signal(kind).context(Code::ChildLaunchFailed, "cannot listen for signals");
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let cancel = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    let live = RefCell::new(live);
    let launch = supervisor::launch(plan, cancel, |progress| live.borrow_mut().update(progress));
    tokio::pin!(launch);
    let mut redraws = tokio::time::interval_at(tokio::time::Instant::now() + REDRAW_INTERVAL, REDRAW_INTERVAL);
    redraws.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let is_shown = !live.borrow().is_silent();
    loop {
        tokio::select! {
            finished = &mut launch => return finished,
            _ = redraws.tick(), if is_shown => live.borrow_mut().redraw(),
        }
    }
}

fn wanted_progress(request: &Request, context: &Context) -> Result<Wanted> {
    let settings = &context.config.settings.progress;
    if request.pass_through || request.progress == Some(false) {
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
