//! `ENGINE MODE`, `run` and `dry-run`: a request, which is either launched or only planned.

use crate::cli::launch::{LaunchArgs, LaunchFlags, Leading};
use crate::cli::prelude::*;
use crate::cli::request;
use crate::cli::screen::{Screen, interrupted};
use crate::config::{PROJECT_FILE, check_engine_name};
use crate::core::Group;
use crate::model::{AUTO, Mode};

use crate::harness;

use crate::plan::Request;
use crate::process::block_on;

use crate::view::Refusal;
use crate::view::dry_run::DryRun;
use crate::view::envelope::Envelope;
use crate::view::fan_out::{FanOutView, MemberResult};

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
        None if has_words
            && Mode::is_named(&launch.words[0])
            && check_engine_name(&launch.words[0], Code::InvalidEngine).is_err() =>
        {
            request::from_words(app, leading, AUTO, launch)?
        }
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
    let spec = &group.plans[0].spec;
    let (setup, check) = spec.project_commands();
    let origin = if request.checks_repros { format!("the repros and {PROJECT_FILE}") } else { PROJECT_FILE.to_owned() };
    app.announce("setup", PROJECT_FILE, setup);
    app.announce("check", &origin, check);
    let screen = Screen::new(presenter, request)?;
    let results = block_on(async {
        screen.during(group.run(interrupted()?, |index, update| screen.update(index, update))).await
    })?;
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
