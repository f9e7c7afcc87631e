//! `review` and `fix`.

use clap::Arg;

use crate::cli::launch::{LaunchFlags, Leading};
use crate::cli::prelude::*;
use crate::cli::screen::{Screen, interrupted};
use crate::core::{Outcome, Prepared, ReviewOptions, ReviewRequest};
use crate::model::Options;
use crate::model::review::ReviewFormat;
use crate::plan::Request;
use crate::process::block_on;
use crate::view::review::{ReviewView, ScopeLines};

#[derive(Debug, Args)]
#[command(override_usage = "delegate review [FOCUS...] [OPTIONS] [-- PATH...]", mut_args = for_review)]
pub struct ReviewArgs {
    /// What to look for most
    #[arg(index = 1, value_name = "FOCUS")]
    focus: Vec<String>,
    #[command(flatten)]
    review: ReviewOptions,
    /// Print the findings in this form, for CI
    #[arg(long)]
    format: Option<ReviewFormat>,
    #[command(flatten)]
    flags: LaunchFlags,
}

#[derive(Debug, Args)]
#[command(override_usage = "delegate fix [HANDLE] [FINDING...] [OPTIONS]")]
pub struct FixArgs {
    /// The review, by default the latest, and the numbers of its findings, by default all that are anchored
    #[arg(value_name = "HANDLE FINDING")]
    words: Vec<String>,
    /// The engine that fixes them. By default, the one that found the first
    #[arg(long, value_name = "ENGINE[:MODEL]")]
    engine: Option<String>,
    #[command(flatten)]
    flags: LaunchFlags,
}

/// The launch options that a review has no use for still parse, so that their refusal can say why.
fn for_review(option: Arg) -> Arg {
    let help = option.get_help().map(ToString::to_string).unwrap_or_default();
    match option.get_id().as_str() {
        "base" => option.help("Review what this branch or commit lacks. By default, the default branch"),
        "output_schema" | "isolation" | "name" | "pass_through" | "completion_report" | "no_completion_report" => {
            option.hide(true)
        }
        _ => option.hide(help.starts_with("work") || help.starts_with("call")),
    }
}

fn options_of(flags: LaunchFlags, leading: Leading, app: &App) -> Result<Options> {
    match flags.resolve(leading, app)? {
        (options, false) => Ok(options),
        (_, true) => Err(err!(InvalidOptionCombination, "this run's answer must be read").hint("Drop --pass-through.")),
    }
}

pub fn run(app: &App, leading: Leading, ReviewArgs { focus, review, format, flags }: ReviewArgs) -> Result<Reply> {
    let (presenter, options) = (&app.presenter, options_of(flags, leading, app)?);
    if format.is_some() && presenter.format == Format::Json {
        return Err(
            err!(InvalidOptionCombination, "--json and --format both say what to print").hint("Give one of them.")
        );
    }
    let (detach, screen) =
        (options.detach, Screen::new(presenter, &Request { options: options.clone(), ..Request::default() })?);
    let (review, lock) =
        match app.project()?.prepare_review(ReviewRequest { focus: focus.join(" "), review, options, format })? {
            Prepared::Empty(scope) => return Ok(ReviewView::empty(&scope, format).reply(presenter)),
            Prepared::New(review, lock) => (review, Some(lock)),
            Prepared::Reused(review) => (review, None),
        };
    match (presenter.format, ScopeLines(&review.plan.scope)) {
        (Format::Json, _) => {}
        (Format::Text, scope) if format.is_none() && !detach => _ = presenter.stream(&scope),
        (Format::Text, scope) => presenter.remark(&scope),
    }
    let outcome = match lock {
        Some(lock) if detach => review.detach(lock).and_then(|()| block_on(review.wait(Duration::ZERO)))?,
        Some(_lock) => Outcome::Ended(block_on(async {
            screen.during(review.conduct(interrupted()?, |index, update| screen.update(index, update), || {})).await
        })?),
        None => block_on(review.wait(if detach { Duration::ZERO } else { Duration::MAX }))?,
    };
    let mut view = ReviewView::new(&review.plan, outcome);
    view.is_scope_shown = true;
    Ok(view.reply(presenter))
}

pub fn fix(app: &App, leading: Leading, FixArgs { words, engine, flags }: FixArgs) -> Result<Reply> {
    super::launch::run(app, &app.project()?.fix_request(&words, engine.as_deref(), options_of(flags, leading, app)?)?)
}
