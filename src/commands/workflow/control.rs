//! The workflow commands that start, stop or save something.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;

use super::dry_run::DryRun;
use super::{SCHEMA, Session};
use crate::cli::{WorkflowRunArgs, WorkflowWhich};
use crate::commands::cancel;
use crate::config::{self, Config};
use crate::error::{Code, Context, Error, Result};
use crate::host::Host;
use crate::output::{FAINT, Page, Reply, View};
use crate::sandbox::Sandbox;
use crate::store::{RunId, Store};
use crate::supervisor;
use crate::text::count;
use crate::workflow::journal::Event;
use crate::workflow::{self, Script, Settings, Stage, Workflow, WorkflowId};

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
    let (script, host) = (read_script(path)?, Host::current()?);
    let name = name.ok_or_else(|| {
        Error::new(Code::MissingWorkflowSaveArgs, "save needs --name").hint("See `delegate help workflow save`.")
    })?;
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
    if [args.script.is_some(), args.name.is_some(), args.resume.is_some()].iter().filter(|given| **given).count() != 1 {
        return Err(Error::new(Code::InvalidWorkflowTarget, "give one of a script, --name and --resume")
            .hint("See `delegate help workflow run`."));
    }
    let (host, budget) = (Host::current()?, args.budget.map(usize::from));
    // What would fail every call is refused here, where the user sees it.
    config::require_overlay(&host)?;
    Config::load(&host)?.settings.profiles.select(session.global.auth_profile.as_deref(), &host, &mut Vec::new())?;
    if let Some(id) = &args.resume {
        let site = Site::of(session)?;
        let (mut workflow, lock) = Workflow::lock(&site.store, &WorkflowId::parse(id)?)?;
        workflow.settings.budget_total = budget.or(workflow.settings.budget_total);
        return start(session, &site, workflow, lock);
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
        budget_total: budget,
        parent_run_id: None,
        auth_profile: session.global.auth_profile.clone(),
    };
    if args.dry_run {
        let rehearsal = block_on(workflow::rehearse(&script, &script_args, &settings, &host))?;
        return Ok(session.presenter.reply(&DryRun::new(&rehearsal, &script)));
    }
    let site = Site::of(session)?;
    let (workflow, lock) = Workflow::create(&site.store, settings, &script, &script_args)?;
    start(session, &site, workflow, lock)
}

/// Where a driver is about to start.
struct Site {
    /// That of the runs which it will make.
    store: Store,
    parent: Option<RunId>,
}

impl Site {
    /// Refuses, before anything is changed, if no driver can work here.
    fn of(session: &Session) -> Result<Self> {
        workflow::find_python(&Host::current()?)?;
        match supervisor::enclosing_run()? {
            None => Ok(Self { store: session.store()?, parent: None }),
            // No run can start inside the sandbox, and a script is any code at all, so it must not run outside it.
            Some(parent) if parent.read_only || parent.sandbox != Sandbox::None => {
                Err(Error::new(Code::EscalationRefused, "a read-only or confined run cannot start a workflow")
                    .hint("Start the runs yourself: `delegate ENGINE,ENGINE safe PROMPT` starts several at once."))
            }
            Some(parent) => Ok(Self { store: Store::open(&parent.store_root)?, parent: Some(parent.id) }),
        }
    }
}

fn start(session: &Session, site: &Site, mut workflow: Workflow, lock: File) -> Result<Reply> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Started<'a> {
        wf_id: &'a WorkflowId,
        journal_path: PathBuf,
        script_path: PathBuf,
        script_sha256: Option<String>,
        source_script: &'a Path,
    }
    workflow.settings.parent_run_id.clone_from(&site.parent);
    workflow::start(&site.store, &mut workflow, lock)?;
    let Settings { wf_id, source_script, .. } = &workflow.settings;
    let started = Started {
        wf_id,
        journal_path: workflow.journal_path(),
        script_path: workflow.script_path(),
        script_sha256: workflow.script_digest(),
        source_script,
    };
    done(session, started, format!("wfId: {wf_id}"), Some(format!("delegate workflow watch {wf_id}")))
}

/// Approving and killing are not done to whichever workflow happens to be the latest.
fn named_id(which: &WorkflowWhich) -> Result<WorkflowId> {
    WorkflowId::parse(which.id.as_deref().ok_or_else(|| {
        Error::new(Code::MissingWorkflow, "no workflow is named").hint("`delegate workflow list` shows their ids.")
    })?)
}

pub fn approve(session: &Session, which: &WorkflowWhich) -> Result<Reply> {
    let (id, site) = (named_id(which)?, Site::of(session)?);
    let not_gated = |word: &str| {
        Error::new(Code::WorkflowNotGated, format!("{id} is {word}, not paused at a gate"))
            .hint(format!("delegate workflow status {id}"))
    };
    let (workflow, lock) = Workflow::lock(&site.store, &id)
        .map_err(|error| if error.code == Code::WorkflowLocked { not_gated("running") } else { error })?;
    let Stage::Paused { gate_key, .. } = &workflow.stage else { return Err(not_gated(&workflow.stage.word())) };
    workflow
        .journal()?
        .append(gate_key, Event::GateApproved)
        .context(Code::InvalidRunRegistry, "cannot write the journal")?;
    start(session, &site, workflow, lock)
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
    cancel::add_live_descendants(&store, &mut runs)?;
    runs.retain(|resolved| resolved.stored.record.is_supervised());
    let cancelled: Vec<String> =
        cancel::end(runs)?.into_iter().map(|resolved| resolved.stored.run.manifest.alias).collect();
    if !workflow.stage.is_finished() {
        workflow
            .journal()?
            .append("", Event::WorkflowKilled)
            .context(Code::InvalidRunRegistry, "cannot write the journal")?;
        workflow.set_stage(Stage::Killed)?;
    }
    let line = format!("{id} {}; cancelled {}", workflow.stage.word(), count(cancelled.len(), "run"));
    done(session, Killed { wf_id: &id, cancelled: &cancelled }, line, None)
}
