//! `steer`, `approve` and `deny`.

use crate::cli::app::split_handle;
use crate::cli::prelude::*;
use crate::cli::request;
use crate::core::Target;
use crate::model::{RunId, Status};
use crate::threads::concurrently;
use crate::view::Refusal;
use crate::view::steer::SentView;

#[derive(Debug, Args)]
#[command(override_usage = "delegate steer [HANDLE] [--now] MESSAGE...")]
pub struct SteerArgs {
    /// The run, then what to tell its agent. With no run, quote the message, and the latest that is running gets it
    #[arg(index = 1, value_name = "HANDLE MESSAGE", allow_negative_numbers = true, value_parser = crate::cli::line::unshielded)]
    words: Vec<String>,
    /// After --, more of the message, taken as it is
    #[arg(index = 2, last = true, value_name = "TEXT")]
    literal: Vec<String>,
    /// Interrupt the agent, and do not wait for its current step to end
    #[arg(long)]
    now: bool,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.steer-group.v1")]
struct GroupSteered<'a> {
    group: &'a str,
    runs: Vec<SentView<'a>>,
    errors: Vec<Refusal<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.gate.v1", rename_all = "camelCase")]
struct Decided<'a> {
    alias: &'a str,
    run_id: &'a RunId,
    approved: bool,
    gates: &'a [String],
    status: Status,
}

pub fn run(app: &App, SteerArgs { words, literal, now }: &SteerArgs) -> Result<Reply> {
    let Some(group) = &app.global.group else {
        let (handle, words) = split_handle(words);
        let (project, handle) = app.locate(handle, Wanted::Live)?;
        let resolved = project.find(Target::Handle(&handle), |_| true)?;
        let sent = project.steer(&resolved, &message_in(words, literal)?, *now)?;
        return Ok(app.presenter.reply(&SentView::new(&sent)));
    };
    let project = app.project()?;
    let (message, mut runs) = (message_in(words, literal)?, project.select([], Some(group))?);
    runs.retain(|resolved| resolved.run.is_live);
    if runs.is_empty() {
        return Err(err!(RunAlreadyTerminal, "every run of {group} has ended, so none got the message")
            .hint(format!("delegate runs --group {group}")));
    }
    let results = concurrently(&runs, |resolved| project.steer(resolved, &message, *now));
    let errors = results.iter().filter_map(|result| result.as_ref().err()).map(Refusal::new).collect();
    Ok(app.presenter.reply(&GroupSteered {
        group,
        runs: results.iter().flatten().map(SentView::new).collect(),
        errors,
    }))
}

pub fn decide(app: &App, target: &TargetArgs, approved: bool) -> Result<Reply> {
    let chosen = target.choose(app, Wanted::Waiting)?;
    let waiting = chosen.project.find(chosen.target(), |spec| !spec.gates.is_empty())?.run;
    let run = chosen.project.open_gate(&waiting, approved)?;
    let (alias, run_id, gates) = (run.alias(), run.id(), &run.spec().gates);
    Ok(app.presenter.reply(&Decided { alias, run_id, approved, gates, status: run.status() }))
}

impl View for GroupSteered<'_> {
    fn text(&self, page: &mut Page) {
        self.runs.iter().for_each(|run| run.text(page));
        self.errors.iter().for_each(|error| error.text(page));
    }

    fn exit_code(&self) -> u8 {
        u8::from(!self.errors.is_empty())
    }
}

impl View for Decided<'_> {
    fn text(&self, page: &mut Page) {
        let verb = if self.approved { "approved" } else { "denied" };
        page.block(&format!("{verb} {}: {}", self.alias, self.gates.join(", ")));
    }
}

fn message_in(words: &[String], literal: &[String]) -> Result<String> {
    request::prompt(words, literal, None, None).map_err(|error| match error.code {
        Code::MissingPrompt => {
            err!(MissingPrompt, "no message is given").hint(r#"For example: delegate steer "Keep the old name""#)
        }
        _ => error,
    })
}
