//! The workflow commands that start, stop or save something.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;

use super::{SCHEMA, Session};
use crate::cli::{WorkflowRunArgs, WorkflowWhich};
use crate::commands::cancel;
use crate::config::{self, Config};
use crate::error::{Code, Context, Error, Result};
use crate::host::Host;
use crate::output::{FAINT, PLAIN, Page, Reply, STRONG, View, table};
use crate::store::Store;
use crate::supervisor;
use crate::text::count;
use crate::workflow::journal::Event;
use crate::workflow::{self, PlannedCall, Rehearsal, Script, Settings, Stage, Workflow, WorkflowId};

const KILL_PATIENCE: Duration = Duration::from_secs(30);

/// The result of a command that has one line to say.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Done<T> {
    schema: &'static str,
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

fn done(session: &Session, facts: impl Serialize, line: String, next: Option<String>) -> Result<Reply> {
    Ok(session.presenter.reply(&Done { schema: SCHEMA, facts, line, next }))
}

fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    supervisor::runtime().context(Code::WorkflowExecutionFailed, "cannot start")?.block_on(future)
}

fn read_script(path: Option<&Path>) -> Result<Script> {
    Script::read(path.ok_or_else(|| {
        Error::new(Code::MissingWorkflowScript, "no script is given").hint("See `delegate help workflow`.")
    })?)
}

pub fn check(session: &Session, path: Option<&Path>) -> Result<Reply> {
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
    done(session, Checked { script_path: script.path, meta, warnings: [] }, line, None)
}

pub fn save(session: &Session, path: Option<&Path>, name: Option<&str>) -> Result<Reply> {
    #[derive(Serialize)]
    struct Saved<'a> {
        name: &'a str,
        path: &'a Path,
    }
    let name = name.filter(|_| path.is_some()).ok_or_else(|| {
        Error::new(Code::MissingWorkflowSaveArgs, "save needs a script and --name")
            .hint("See `delegate help workflow save`.")
    })?;
    let (script, host) = (read_script(path)?, Host::current()?);
    block_on(script.check(&host))?;
    let path = script.save(name, &host)?;
    done(
        session,
        Saved { name, path: &path },
        format!("saved {}", path.display()),
        Some(format!("delegate workflow run --name {name}")),
    )
}

pub fn run(session: &Session, args: &WorkflowRunArgs) -> Result<Reply> {
    let (store, host) = (session.store()?, Host::current()?);
    // What would fail every call is refused here, where the user sees it.
    config::require_overlay(&host)?;
    Config::load(&host)?.settings.profiles.select(session.global.auth_profile.as_deref(), &host, &mut Vec::new())?;
    if let Some(id) = &args.resume {
        let (mut workflow, lock) = Workflow::lock(&store, &WorkflowId::parse(id)?)?;
        workflow.settings.budget_total = args.budget.or(workflow.settings.budget_total);
        return start(session, &store, workflow, lock);
    }
    let script =
        args.name.as_ref().map_or_else(|| read_script(args.script.as_deref()), |name| Script::saved(name, &host))?;
    let parsed = args.args.as_deref().map(serde_json::from_str).transpose();
    let script_args: Value = parsed
        .context(Code::InvalidWorkflowArgs, "--args is not JSON")
        .map_err(|error| error.hint(r#"For example: --args '{"files": ["a.rs"]}'"#))?
        .unwrap_or_default();
    let meta = block_on(script.check(&host))?;
    let settings = Settings {
        wf_id: WorkflowId::generate(),
        name: meta["name"].as_str().map(str::to_owned),
        created_at: jiff::Timestamp::now(),
        workspace: session.source()?.root,
        source_script: script.path.clone(),
        budget_total: args.budget,
        auth_profile: session.global.auth_profile.clone(),
    };
    if args.dry_run {
        let rehearsal = block_on(workflow::rehearse(&script, &script_args, &settings, &host))?;
        return Ok(session.presenter.reply(&DryRun::new(&rehearsal, &script)));
    }
    let (workflow, lock) = Workflow::create(&store, settings, &script, &script_args)?;
    start(session, &store, workflow, lock)
}

fn start(session: &Session, store: &Store, mut workflow: Workflow, lock: File) -> Result<Reply> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Started<'a> {
        wf_id: &'a WorkflowId,
        journal_path: PathBuf,
        script_path: PathBuf,
        source_script: &'a Path,
    }
    workflow::start(store, &mut workflow, lock)?;
    let Settings { wf_id, source_script, .. } = &workflow.settings;
    let started =
        Started { wf_id, journal_path: workflow.journal_path(), script_path: workflow.script_path(), source_script };
    done(session, started, format!("wfId: {wf_id}"), Some(format!("delegate workflow watch {wf_id}")))
}

/// Approving and killing are not done to whichever workflow happens to be the latest.
fn named_id(which: &WorkflowWhich) -> Result<WorkflowId> {
    WorkflowId::parse(which.id.as_deref().ok_or_else(|| {
        Error::new(Code::MissingWorkflow, "no workflow is named").hint("`delegate workflow list` shows their ids.")
    })?)
}

pub fn approve(session: &Session, which: &WorkflowWhich) -> Result<Reply> {
    let (store, id) = (session.store()?, named_id(which)?);
    let not_gated = |word: &str| {
        Error::new(Code::WorkflowNotGated, format!("{id} is {word}, not paused at a gate"))
            .hint(format!("delegate workflow status {id}"))
    };
    let (workflow, lock) = Workflow::lock(&store, &id)
        .map_err(|error| if error.code == Code::WorkflowLocked { not_gated("running") } else { error })?;
    let Stage::Paused { gate_key, .. } = &workflow.stage else { return Err(not_gated(&workflow.stage.word())) };
    workflow
        .journal()?
        .append(gate_key, Event::GateApproved)
        .context(Code::InvalidRunRegistry, "cannot write the journal")?;
    start(session, &store, workflow, lock)
}

pub fn kill(session: &Session, which: &WorkflowWhich) -> Result<Reply> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Killed<'a> {
        wf_id: &'a WorkflowId,
        cancelled: &'a [String],
    }
    let (store, id, began) = (session.store()?, named_id(which)?, Instant::now());
    let (mut workflow, _lock) = loop {
        match Workflow::lock(&store, &id) {
            Err(error) if error.code == Code::WorkflowLocked && began.elapsed() < KILL_PATIENCE => {
                workflow::stop(&Workflow::open(&store, &id)?);
                std::thread::sleep(Duration::from_millis(10));
            }
            locked => break locked?,
        }
    };
    let mut runs = store.resolve_group(&id.to_string()).unwrap_or_default();
    runs.retain(|resolved| resolved.stored.record.is_supervised());
    let cancelled: Vec<String> =
        cancel::end(runs)?.into_iter().map(|resolved| resolved.stored.run.manifest.alias).collect();
    if !matches!(workflow.stage, Stage::Succeeded | Stage::Failed { .. }) {
        workflow
            .journal()?
            .append("", Event::WorkflowKilled)
            .context(Code::InvalidRunRegistry, "cannot write the journal")?;
        workflow.set_stage(Stage::Killed)?;
    }
    let line = format!("{id} {}; cancelled {}", workflow.stage.word(), count(cancelled.len(), "run"));
    done(session, Killed { wf_id: &id, cancelled: &cancelled }, line, None)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DryRun<'a> {
    schema: &'static str,
    dry_run: bool,
    source_script: &'a Path,
    result: &'a Value,
    run_tree: RunTree<'a>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct RunTree<'a> {
    calls: &'a [PlannedCall],
    gates: &'a [String],
    /// By `ENGINE:MODE`.
    counts: BTreeMap<String, usize>,
    phases: BTreeMap<&'a str, usize>,
}

impl<'a> DryRun<'a> {
    fn new(Rehearsal { calls, gates, result, warnings }: &'a Rehearsal, script: &'a Script) -> Self {
        let mut run_tree = RunTree { calls, gates, counts: BTreeMap::new(), phases: BTreeMap::new() };
        for call in calls {
            *run_tree
                .counts
                .entry(format!("{}:{}", call.engine.first().map_or("", String::as_str), call.mode))
                .or_default() += 1;
            call.phase.iter().for_each(|phase| *run_tree.phases.entry(phase).or_default() += 1);
        }
        Self { schema: SCHEMA, dry_run: true, source_script: &script.path, result, run_tree, warnings }
    }
}

impl View for DryRun<'_> {
    fn text(&self, page: &mut Page) {
        let or_dash = |text: &Option<String>| text.clone().unwrap_or_else(|| "-".to_owned());
        let row = |call: &PlannedCall| {
            [
                (PLAIN, or_dash(&call.phase)),
                (STRONG, call.engine.join(", ")),
                (PLAIN, call.mode.to_string()),
                (PLAIN, or_dash(&call.label)),
                (FAINT, count(call.prompt_bytes, "byte")),
            ]
        };
        table(page, ["PHASE", "ENGINE", "MODE", "LABEL", "PROMPT"], self.run_tree.calls.iter().map(row).collect());
        page.block(&format!(
            "{}, {}",
            count(self.run_tree.calls.len(), "call"),
            count(self.run_tree.gates.len(), "gate")
        ))
        .warnings(self.warnings);
    }
}
