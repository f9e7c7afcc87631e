//! `workflow ...`.

mod control;
mod dry_run;
mod events;
mod inspect;

use serde::Serialize;

use super::Session;
use crate::cli::{WorkflowAction, WorkflowWhich};
use crate::error::{Code, Error, Result};
use crate::output::Reply;
use crate::store::Store;
use crate::workflow::{Workflow, WorkflowId};

const SCHEMA: &str = "delegate.workflow-command.v1";
/// Of a workflow itself, as against what a command did.
const RECORD_SCHEMA: &str = "delegate.workflow.v1";

pub fn run(session: &Session, action: &WorkflowAction) -> Result<Reply> {
    super::open_files::allow_many_open_records();
    match action {
        WorkflowAction::Run(args) => control::run(session, args),
        WorkflowAction::Check { script } => control::check(session, script.as_deref()),
        WorkflowAction::Save { script, name } => control::save(session, script.as_deref(), name.as_deref()),
        WorkflowAction::Approve(which) => control::approve(session, which),
        WorkflowAction::Kill(which) => control::kill(session, which),
        WorkflowAction::List => inspect::list(session),
        WorkflowAction::Status(which) => inspect::status(session, which),
        WorkflowAction::Wait { which, timeout } => inspect::wait(session, which, timeout.get()),
        WorkflowAction::Result { which, field } => inspect::result(session, which, field.as_deref()),
        WorkflowAction::Events(args) => events::run(session, args, false),
        WorkflowAction::Watch(args) => events::run(session, args, true),
    }
}

/// Which workflow a result is about.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Named {
    wf_id: WorkflowId,
    #[serde(skip_serializing_if = "Option::is_none")]
    resolution_kind: Option<&'static str>,
}

fn find(store: &Store, which: &WorkflowWhich) -> Result<(Workflow, Named)> {
    let workflow = match &which.id {
        Some(id) => Workflow::open(store, &WorkflowId::parse(id)?)?,
        None => Workflow::all(store).into_iter().next().ok_or_else(|| {
            Error::new(Code::WorkflowNotFound, format!("there is no workflow in {}", store.root().display()))
                .hint("Start one with `delegate workflow run SCRIPT`.")
        })?,
    };
    let named =
        Named { wf_id: workflow.settings.wf_id.clone(), resolution_kind: which.id.is_none().then_some("latest") };
    Ok((workflow, named))
}
