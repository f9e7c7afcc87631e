//! What a command that stays for its runs does meanwhile: it shows them, and listens for an interrupt.

use std::cell::RefCell;

use tokio::signal::unix::{SignalKind, signal};

use super::prelude::*;
use crate::core::Update;
use crate::env_vars::{DELEGATE_PROGRESS_INITIAL_DELAY_SEC, DELEGATE_PROGRESS_INTERVAL_SEC};
use crate::model::Mode;
use crate::plan::Request;
use crate::view::Presenter;
use crate::view::live::{Heartbeats, Live, REDRAW_INTERVAL, Wanted};

pub struct Screen<'a> {
    live: RefCell<Live<'a>>,
}

impl<'a> Screen<'a> {
    pub fn new(presenter: &'a Presenter, request: &Request) -> Result<Self> {
        Ok(Self { live: Live::new(wanted_progress(request)?, presenter).into() })
    }

    pub fn update(&self, index: usize, update: Update) {
        let mut live = self.live.borrow_mut();
        match update {
            Update::Starting(engine) => live.start(index, engine),
            Update::Progress(progress) => live.update(index, progress),
            Update::Ended(run) => live.finish(index, run),
        }
    }

    /// Keeps the lines up to date until `work` is done, and then clears them.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        let mut redraws = tokio::time::interval_at(tokio::time::Instant::now() + REDRAW_INTERVAL, REDRAW_INTERVAL);
        redraws.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        let is_shown = !self.live.borrow().is_silent();
        loop {
            tokio::select! {
                done = &mut work => {
                    self.live.borrow_mut().clear();
                    return done;
                }
                _ = redraws.tick(), if is_shown => self.live.borrow_mut().redraw(),
            }
        }
    }
}

/// Completes on an interrupt, which cancels the runs while we stay to report that. Any other signal kills us as usual,
/// which the supervisors take as a cancel too.
pub fn interrupted() -> Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).context(Code::ChildLaunchFailed, "cannot listen for signals");
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

fn wanted_progress(request: &Request) -> Result<Wanted> {
    let host = Host::current()?;
    let settings = Config::load(&host)?.settings.progress;
    if request.pass_through || request.options.detach || request.options.progress == Some(false) {
        return Ok(Wanted::Nothing);
    }
    if request.options.progress.is_none() && (!settings.enabled || request.mode == Mode::Call) {
        return Ok(Wanted::Default);
    }
    let seconds = |variable: &str, key: &str, configured: f64| {
        let (origin, value) =
            host.var(variable).map_or((key, Some(configured)), |text| (variable, text.trim().parse().ok()));
        let message = format!("{origin} must be a number of seconds, and not a negative one");
        let invalid = Error::new(Code::invalid_config_section("progress"), message).hint(format!("Correct {origin}."));
        value.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or(invalid)
    };
    Ok(Wanted::Heartbeats(Heartbeats {
        first: seconds(DELEGATE_PROGRESS_INITIAL_DELAY_SEC, "progress.initialDelaySec", settings.initial_delay_sec)?,
        interval: seconds(DELEGATE_PROGRESS_INTERVAL_SEC, "progress.intervalSec", settings.interval_sec)?,
    }))
}
