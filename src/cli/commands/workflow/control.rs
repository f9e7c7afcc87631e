//! The workflow commands that start, stop or save something.

use std::num::NonZeroU64;
use std::num::NonZeroUsize;

use super::WhichWorkflow;
use super::dry_run::DryRunView;
use crate::cli::prelude::*;
use crate::config;
use crate::config::Defaults;
use crate::config::PROJECT_FILE;
use crate::model::FORMAT_VERSION;
use crate::model::{Caps, Dollars};
use crate::process::block_on;
use crate::store::workflow::{JOURNAL, SCRIPT};
use crate::store::{Workflow, WorkflowId, WorkflowLock, WorkflowSettings};
use crate::workflow::{self, Script};

#[derive(Debug, Args)]
pub struct WorkflowRunArgs {
    /// A Python script
    pub script: Option<PathBuf>,
    /// A saved script
    #[arg(long)]
    pub name: Option<String>,
    /// Go on with this workflow, repeating no call
    #[arg(long, value_name = "ID", conflicts_with_all = ["args", "dry_run"])]
    pub resume: Option<String>,
    /// The script's `args`
    #[arg(long, value_name = "JSON")]
    pub args: Option<String>,
    /// At most this many calls
    #[arg(long, value_name = "N", value_parser = crate::numbers::whole::<NonZeroUsize>)]
    pub budget: Option<NonZeroUsize>,
    /// Stop once all of its runs together have cost this many US dollars
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub max_cost: Option<Dollars>,
    /// The same for tokens, in and out
    #[arg(long, value_name = "N", value_parser = crate::numbers::whole::<NonZeroU64>)]
    pub max_tokens: Option<NonZeroU64>,
    /// Show the calls that it would make. The script itself does run
    #[arg(long)]
    pub dry_run: bool,
}

/// The result of a command that has one line to say.
#[derive(Serialize)]
#[serde(tag = "schema", rename = "delegate.workflow-command.v1", rename_all = "camelCase")]
struct Done<T> {
    #[serde(flatten)]
    facts: T,
    #[serde(skip)]
    line: String,
    #[serde(skip)]
    next: Option<String>,
}

impl<T: Serialize> View for Done<T> {
    fn text(&self, page: &mut Page) {
        page.block(&self.line);
        self.next.iter().for_each(|next| _ = page.note(FAINT, "next: ", next));
    }
}

fn done(app: &App, facts: impl Serialize, line: String, next: Option<String>) -> Result<Reply> {
    Ok(app.presenter.reply(&Done { facts, line, next }))
}

fn read_script(path: Option<&Path>) -> Result<Script> {
    Script::read(
        path.ok_or_else(|| err!(MissingWorkflowScript, "no script is given").hint("See `delegate help workflow`."))?,
    )
}

pub fn check(app: &App, path: Option<&Path>) -> Result<Reply> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Checked {
        script_path: PathBuf,
        meta: Value,
        warnings: [String; 0],
    }
    let script = read_script(path)?;
    let meta = block_on(script.check(&Host::current()?))?;
    let line = format!("{} compiles", script.path.display());
    done(app, Checked { script_path: script.path, meta, warnings: [] }, line, None)
}

pub fn save(app: &App, path: Option<&Path>, name: Option<&str>) -> Result<Reply> {
    #[derive(Serialize)]
    struct Saved<'a> {
        name: &'a str,
        path: &'a Path,
    }
    let (script, host) = (read_script(path)?, Host::current()?);
    let name = name
        .ok_or_else(|| err!(MissingWorkflowSaveArgs, "save needs --name").hint("See `delegate help workflow save`."))?;
    block_on(script.check(&host))?;
    let path = script.save(name, &host)?;
    let next = format!("delegate workflow run --name {name}");
    done(app, Saved { name, path: &path }, format!("saved {}", path.display()), Some(next))
}

pub fn run(app: &App, args: &WorkflowRunArgs) -> Result<Reply> {
    if [args.script.is_some(), args.name.is_some(), args.resume.is_some()].iter().filter(|given| **given).count() != 1 {
        return Err(err!(InvalidWorkflowTarget, "give one of a script, --name and --resume")
            .hint("See `delegate help workflow run`."));
    }
    let (host, budget) = (Host::current()?, args.budget.map(usize::from));
    let caps = Caps { max_cost: args.max_cost, max_tokens: args.max_tokens };
    // What would fail every call is refused here, where the user sees it.
    config::require_overlay(&host)?;
    Config::load(&host)?.settings.profiles.select(app.global.auth_profile.as_deref(), &host, &mut Vec::new())?;
    if let Some(id) = &args.resume {
        let project = workflow::open_project(app.global.cwd.as_deref())?;
        let (mut workflow, lock) = Workflow::lock(&project.store, &WorkflowId::parse(id)?)?;
        workflow.settings.budget_total = budget.or(workflow.settings.budget_total);
        workflow.settings.caps = caps.or(workflow.settings.caps);
        return start(app, &project, workflow, lock);
    }
    let script =
        args.name.as_ref().map_or_else(|| read_script(args.script.as_deref()), |name| Script::saved(name, &host))?;
    let parsed = args.args.as_deref().map(json::from_str).transpose();
    let script_args: Value = parsed
        .context(Code::InvalidWorkflowArgs, "--args is not JSON")
        .map_err(|error| error.hint(r#"For example: --args '{"files": ["a.rs"]}'"#))?
        .unwrap_or_default();
    let meta = block_on(script.check(&host))?;
    let root = app.source()?.root;
    let settings = WorkflowSettings {
        project_defaults: Box::new(Defaults::of_checkout(&root)?.work),
        format_version: FORMAT_VERSION,
        wf_id: WorkflowId::generate(),
        name: meta["name"].as_str().map(str::to_owned),
        created_at: jiff::Timestamp::now(),
        workspace: root,
        source_script: script.path.clone(),
        budget_total: budget,
        caps,
        parent_run_id: None,
        auth_profile: app.global.auth_profile.clone(),
    };
    if args.dry_run {
        let dry_run = block_on(workflow::dry_run(&script, &script_args, &settings, &host))?;
        return Ok(app.presenter.reply(&DryRunView::new(&dry_run, &script)));
    }
    let project = workflow::open_project(app.global.cwd.as_deref())?;
    let (workflow, lock) = Workflow::create(&project.store, settings, &script.source, &script_args)?;
    start(app, &project, workflow, lock)
}

fn start(app: &App, project: &Project, mut workflow: Workflow, lock: WorkflowLock) -> Result<Reply> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Started<'a> {
        wf_id: &'a WorkflowId,
        journal_path: PathBuf,
        script_path: PathBuf,
        script_sha256: Option<String>,
        source_script: &'a Path,
    }
    let defaults = &workflow.settings.project_defaults;
    app.announce("setup of work", PROJECT_FILE, defaults.setup.as_deref());
    app.announce("check of work", PROJECT_FILE, defaults.verify.as_deref());
    workflow::start(project, &mut workflow, lock)?;
    let WorkflowSettings { wf_id, source_script, .. } = &workflow.settings;
    let (journal_path, script_path) = (workflow.folder().join(JOURNAL), workflow.folder().join(SCRIPT));
    let started = Started { wf_id, journal_path, script_path, script_sha256: workflow.script_digest(), source_script };
    done(app, started, format!("wfId: {wf_id}"), Some(format!("delegate workflow watch {wf_id}")))
}

/// Approving and killing are not done to whichever workflow happens to be the latest.
fn named_id(which: &WhichWorkflow) -> Result<WorkflowId> {
    WorkflowId::parse(which.id.as_deref().ok_or_else(|| {
        err!(MissingWorkflow, "no workflow is named").hint("`delegate workflow list` shows their ids.")
    })?)
}

pub fn approve(app: &App, which: &WhichWorkflow) -> Result<Reply> {
    let (id, project) = (named_id(which)?, workflow::open_project(app.global.cwd.as_deref())?);
    let (workflow, lock) = workflow::approve(&project, &id)?;
    start(app, &project, workflow, lock)
}

pub fn kill(app: &App, which: &WhichWorkflow) -> Result<Reply> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Killed<'a> {
        wf_id: &'a WorkflowId,
        cancelled: &'a [String],
    }
    let id = named_id(which)?;
    let (workflow, cancelled) = workflow::kill(&app.project()?, &id)?;
    let line = format!("{id} {}; cancelled {}", workflow.status.word(), count(cancelled.len(), "run"));
    done(app, Killed { wf_id: &id, cancelled: &cancelled }, line, None)
}
