//! `workflow ...`.

mod control;
mod dry_run;
mod events;
mod inspect;

use std::num::NonZeroU64;

use self::control::WorkflowRunArgs;
use self::events::EventsArgs;
use crate::cli::prelude::*;
use crate::store::{Store, Workflow, WorkflowId};

#[derive(Debug, Subcommand)]
pub enum WorkflowAction {
    /// Start a script in the background, or go on with one that stopped
    Run(WorkflowRunArgs),
    /// Compile a script without running it
    Check {
        /// A Python script
        script: Option<PathBuf>,
    },
    /// Keep a script under a name, for --name and workflow()
    Save {
        /// A Python script
        script: Option<PathBuf>,
        /// The name to keep it under
        #[arg(long)]
        name: Option<String>,
    },
    /// List this project's workflows, and the saved scripts
    List,
    /// Show where a workflow stands, and how many of its calls failed
    Status(WhichWorkflow),
    /// Wait until a workflow ends, or pauses at a gate
    Wait {
        #[command(flatten)]
        which: WhichWorkflow,
        /// Stop waiting after this long, with exit code 124
        #[arg(long, value_name = "TIME", default_value = "3600", value_parser = crate::numbers::seconds::<NonZeroU64>)]
        timeout: NonZeroU64,
    },
    /// Print what the script returned
    Result {
        #[command(flatten)]
        which: WhichWorkflow,
        /// Only this key of it
        #[arg(long, value_name = "KEY")]
        field: Option<String>,
    },
    /// Print a workflow's journal
    Events(EventsArgs),
    /// Print its journal as it grows, until it ends or pauses
    Watch(EventsArgs),
    /// Let a paused workflow through its gate
    Approve(WhichWorkflow),
    /// Stop a workflow, and cancel its runs
    Kill(WhichWorkflow),
}

#[derive(Debug, Args)]
pub struct WhichWorkflow {
    /// The workflow's id. By default, the latest
    pub id: Option<String>,
}

const SCHEMA: &str = "delegate.workflow-command.v1";
/// Of a workflow itself, as against what a command did.
const RECORD_SCHEMA: &str = "delegate.workflow.v1";

pub fn run(app: &App, action: &WorkflowAction) -> Result<Reply> {
    match action {
        WorkflowAction::Run(args) => control::run(app, args),
        WorkflowAction::Check { script } => control::check(app, script.as_deref()),
        WorkflowAction::Save { script, name } => control::save(app, script.as_deref(), name.as_deref()),
        WorkflowAction::Approve(which) => control::approve(app, which),
        WorkflowAction::Kill(which) => control::kill(app, which),
        WorkflowAction::List => inspect::list(app),
        WorkflowAction::Status(which) => inspect::status(app, which),
        WorkflowAction::Wait { which, timeout } => inspect::wait(app, which, timeout.get()),
        WorkflowAction::Result { which, field } => inspect::result(app, which, field.as_deref()),
        WorkflowAction::Events(args) => events::run(app, args, false),
        WorkflowAction::Watch(args) => events::run(app, args, true),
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

fn find(store: &Store, which: &WhichWorkflow) -> Result<(Workflow, Named)> {
    let workflow = match &which.id {
        Some(id) => Workflow::open(store, &WorkflowId::parse(id)?)?,
        // This checkout's latest, if it has any.
        None => {
            let root = &store.checkout.root;
            let none = err!(WorkflowNotFound, "there is no workflow in {}", root.display());
            let latest = Workflow::all(store).into_iter().min_by_key(|workflow| workflow.settings.workspace != *root);
            latest.ok_or(none.hint("Start one with `delegate workflow run SCRIPT`."))?
        }
    };
    let named =
        Named { wf_id: workflow.settings.wf_id.clone(), resolution_kind: which.id.is_none().then_some("latest") };
    Ok((workflow, named))
}
