//! `ENGINE MODE`, `run` and `dry-run`: a request, which is either launched or only planned.

use std::cell::RefCell;

use tokio::signal::unix::{SignalKind, signal};

use crate::cli::launch::{LaunchArgs, LaunchFlags, Leading};
use crate::cli::prelude::*;
use crate::cli::request;
use crate::core::{Group, Update};
use crate::env_vars::{DELEGATE_PROGRESS_INITIAL_DELAY_SEC, DELEGATE_PROGRESS_INTERVAL_SEC};
use crate::harness;
use crate::model::Mode;
use crate::plan::{Plan, Request};
use crate::process::block_on;
use crate::run::Launched;
use crate::view::Refusal;
use crate::view::dry_run::DryRun;
use crate::view::envelope::Envelope;
use crate::view::fan_out::{FanOutView, MemberResult};
use crate::view::live::{Heartbeats, Live, REDRAW_INTERVAL, Wanted};

#[derive(Debug, Args)]
pub struct RunArgs {
    /// A JSON object with engine, mode, prompt and any launch option in camelCase; - for stdin
    #[arg(long, value_name = "FILE")]
    pub input_json: Option<PathBuf>,
    #[command(flatten)]
    pub flags: LaunchFlags,
}

#[derive(Debug, Args)]
#[command(
    override_usage = "delegate dry-run ENGINE safe|work|call [OPTIONS] PROMPT...\n       delegate dry-run --input-json FILE"
)]
#[command(mut_arg("words", |words| words.value_name("ENGINE MODE PROMPT").help("As for a launch")))]
// Changing an argument moves it to the end, and clap needs this one to come last.
#[command(mut_arg("literal", |literal| literal))]
pub struct DryRunArgs {
    /// Read the request from this JSON file, as `run` does
    #[arg(long, value_name = "FILE")]
    pub input_json: Option<PathBuf>,
    #[command(flatten)]
    pub launch: LaunchArgs,
}

pub fn run_file(app: &App, leading: Leading, RunArgs { input_json, flags }: RunArgs) -> Result<Reply> {
    let missing = || err!(InvalidRunArgs, "run needs --input-json FILE").hint("See `delegate help run`.");
    run(app, &request::from_file(app, leading, &input_json.ok_or_else(missing)?, flags)?)
}

pub fn dry_run(app: &App, leading: Leading, DryRunArgs { input_json, mut launch }: DryRunArgs) -> Result<Reply> {
    let has_words = !launch.words.is_empty();
    let request = match input_json {
        Some(_) if has_words || !launch.literal.is_empty() || launch.prompt_file.is_some() => {
            let message = "--input-json gives the engine, mode and prompt";
            return Err(Error::new(Code::InvalidOptionCombination, message).hint("Give the file alone."));
        }
        Some(file) => request::from_file(app, leading, &file, launch.flags)?,
        None if has_words => request::from_words(app, leading, &launch.words.remove(0), launch)?,
        None => {
            return Err(err!(MissingEngine, "dry-run needs an engine, or --input-json")
                .hint(format!("The engines are: {}.", harness::names().join(", "))));
        }
    };
    let group = Group::preview(&request)?;
    let Some(name) = &group.name else { return Ok(app.presenter.reply(&DryRun::new(&group.plans[0]))) };
    let planned = group.plans.iter().map(|plan| MemberResult::Planned(Box::new(DryRun::new(plan))));
    Ok(app.presenter.reply(&FanOutView::new(name, group.entries.iter().map(String::as_str).zip(planned), false)))
}

pub fn run(app: &App, request: &Request) -> Result<Reply> {
    let (group, presenter) = (Group::plan(request)?, &app.presenter);
    let wanted = wanted_progress(request)?;
    let live = |plan: &Plan| RefCell::new(Live::new(&plan.first_launch().engine.name, wanted, presenter));
    let results = block_on(attend(&group, group.plans.iter().map(live).collect()))?;
    if let (None, [Ok(launched)]) = (&group.name, results.as_slice()) {
        return Ok(presenter.reply(&Envelope::new(launched, &presenter.redactor)));
    }
    let results = results.iter().map(|result| match result {
        Ok(launched) => MemberResult::Ran(Box::new(Envelope::new(launched, &presenter.redactor))),
        Err(error) => MemberResult::Refused(Refusal::new(error)),
    });
    let members = group.entries.iter().map(String::as_str).zip(results);
    Ok(presenter.reply(&FanOutView::new(group.name.as_deref().unwrap_or_default(), members, request.options.detach)))
}

/// Shows the runs until they end. An interrupt cancels them, and we stay to report that. Any other signal
/// kills us as usual, which the supervisors take as a cancel too.
async fn attend(group: &Group, lives: Vec<RefCell<Live<'_>>>) -> Result<Vec<Result<Launched>>> {
    let listen = |kind| signal(kind).context(Code::ChildLaunchFailed, "cannot listen for signals");
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let cancel = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    let mut runs = std::pin::pin!(group.run(cancel, |index, update| match update {
        Update::Progress(progress) => lives[index].borrow_mut().update(progress),
        Update::Ended(run) => lives[index].borrow_mut().finish(run),
    }));
    let mut redraws = tokio::time::interval_at(tokio::time::Instant::now() + REDRAW_INTERVAL, REDRAW_INTERVAL);
    redraws.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    let is_shown = lives.iter().any(|live| !live.borrow().is_silent());
    loop {
        tokio::select! {
            results = &mut runs => return results,
            _ = redraws.tick(), if is_shown => lives.iter().for_each(|live| live.borrow_mut().redraw()),
        }
    }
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
