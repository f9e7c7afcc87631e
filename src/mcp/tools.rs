//! Each tool's arguments, and the call to the core that it stands for.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::replies::{self, ToolReply};
use super::{Caller, Server, roots};
use crate::config;
use crate::core::{
    self, Applied, ApplyOptions, Filter, FollowUp, Group, Prepared, Project, Review, ReviewOptions, ReviewRequest,
    Selection, Target, Until,
};
use crate::discovery::{Machine, aliases};
use crate::model::{JsonObject, Mode, Options, Task};
use crate::numbers::in_plain_words;
use crate::plan::Request;
use crate::prelude::*;
use crate::process::block_on;
use crate::redact::Redactor;
use crate::run::{Finished, Launched};
use crate::store::{Record, Resolved};
use crate::text::gist;
use crate::threads::blocking;
use crate::view::codes::{request_from_json, with_options};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunArgs {
    /// A run's alias, such as codex-3, or its id.
    #[serde(alias = "alias")]
    handle: String,
    /// The project that the run is in, if not the default one.
    cwd: Option<PathBuf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct WaitArgs {
    /// A run's alias or id.
    #[serde(alias = "alias")]
    handle: Option<String>,
    /// Several runs.
    handles: Vec<String>,
    /// All the runs of this group.
    group: Option<String>,
    /// Return when the first has ended.
    any: bool,
    /// Seconds. The server's own limit applies too.
    timeout: Option<u64>,
    cwd: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SteerArgs {
    #[serde(alias = "alias")]
    handle: String,
    message: String,
    /// Interrupt the agent, and do not wait for its current step to end.
    #[serde(default)]
    now: bool,
    cwd: Option<PathBuf>,
}

/// With any launch option.
#[derive(Deserialize, JsonSchema)]
struct ResumeArgs {
    #[serde(alias = "alias")]
    handle: String,
    /// What to do next. By default, it carries on.
    prompt: Option<String>,
    /// Hand the task to this engine instead.
    engine: Option<String>,
    /// work turns a safe run into a work run that remembers it.
    mode: Option<Mode>,
}

/// With any launch option. `base` is the branch that the change is meant for.
#[derive(Deserialize, JsonSchema)]
struct ReviewArgs {
    /// What to look for most.
    #[serde(default)]
    focus: String,
    #[serde(flatten)]
    review: ReviewOptions,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DiffArgs {
    #[serde(alias = "alias")]
    handle: String,
    /// The files and their line counts, with no patch.
    #[serde(default)]
    stat: bool,
    cwd: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ApplyArgs {
    #[serde(alias = "alias")]
    handle: String,
    #[serde(flatten)]
    options: ApplyOptions,
    cwd: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct VerifyArgs {
    #[serde(alias = "alias")]
    handle: String,
    /// A shell command. By default, the run's latest check.
    command: Option<String>,
    cwd: Option<PathBuf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct RunsArgs {
    /// Only those that have not ended.
    active: bool,
    group: Option<String>,
    limit: Option<usize>,
    cwd: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NoArgs {}

pub fn list() -> Vec<Value> {
    fn schema<T: JsonSchema>() -> Value {
        schemars::schema_for!(T).to_value()
    }
    let tools = [
        (
            "run",
            false,
            config::schema::with_options::<Task>(),
            "Give a task to a coding agent. mode: safe reviews a read-only copy of the working tree, work edits, call answers from an empty folder. engine: auto, a name from `engines`, or several with commas.",
        ),
        (
            "review",
            false,
            config::schema::with_options::<ReviewArgs>(),
            "Have agents review a change: by default, all that the default branch lacks. Findings are checked against the code, merged, and reproduced where they can be. wait, result and cancel take its alias.",
        ),
        (
            "wait",
            true,
            schema::<WaitArgs>(),
            "Wait a while for runs to end, and get their answers. Call it again if they are still running.",
        ),
        ("result", true, schema::<RunArgs>(), "Get a run's status and its answer so far, without waiting."),
        (
            "resume",
            false,
            config::schema::with_options::<ResumeArgs>(),
            "Go on from an ended run, in its workspace and session, or hand it to another engine.",
        ),
        (
            "steer",
            false,
            schema::<SteerArgs>(),
            "Tell a running agent something. The reply says whether its model has the message yet.",
        ),
        ("cancel", false, schema::<RunArgs>(), "Stop a run and everything that it started. Its work so far is kept."),
        ("diff", true, schema::<DiffArgs>(), "Get what a work run changed, as a patch."),
        (
            "apply",
            false,
            schema::<ApplyArgs>(),
            "Merge a work run's changes into the working tree. A conflict changes nothing. It commits only with `commit` or `branch`.",
        ),
        (
            "undo",
            false,
            schema::<RunArgs>(),
            "Take back an apply, or a run in place. Later edits stay. A conflict changes nothing.",
        ),
        (
            "verify",
            false,
            schema::<VerifyArgs>(),
            "Run a work run's check again on its files as they are now, with no agent.",
        ),
        ("runs", true, schema::<RunsArgs>(), "List the project's runs, newest first."),
        ("engines", true, schema::<NoArgs>(), "List the engines and model aliases, and which are installed."),
    ];
    let tool = |(name, read_only, schema, description): (&'static str, bool, Value, &'static str)| {
        let mut schema = schema.as_object().cloned().unwrap_or_default();
        schema.retain(|keyword, _| !["$schema", "title", "description"].contains(&keyword.as_str()));
        schema.entry("properties").or_insert_with(|| serde_json::json!({}));
        json!({"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": read_only}})
    };
    tools.map(tool).into()
}

fn parse<T: DeserializeOwned>(arguments: JsonObject) -> Result<T> {
    serde_path_to_error::deserialize(&Value::Object(arguments))
        .map_err(|cause| err!(InvalidInputJson, "wrong arguments: {}", in_plain_words(&cause.to_string())))
}

async fn in_project<T: Send + 'static>(
    cwd: Option<PathBuf>,
    work: impl FnOnce(Project) -> Result<T> + Send + 'static,
) -> Result<T> {
    blocking(move || work(Project::open(cwd.as_deref())?)).await
}

impl Server {
    /// `folder` is the call's default one, if that is not the server's.
    pub(super) async fn call(
        &self,
        tool: &str,
        mut arguments: JsonObject,
        folder: Option<PathBuf>,
        caller: &Caller,
    ) -> Result<ToolReply> {
        if let Some(folder) = &folder {
            roots::anchor(&mut arguments, folder);
            // A resume is only looked up there: as an option, `cwd` would move it from its own checkout.
            if !["resume", "engines"].contains(&tool) {
                arguments.entry("cwd").or_insert_with(|| folder.to_string_lossy().into());
            }
        }
        match tool {
            "run" => {
                let mut request = request_from_json(arguments.into(), "the input")?;
                request.options.auth_profile = self.auth_profile.clone().or(request.options.auth_profile);
                self.launch(request, caller).await
            }
            "review" => {
                let own = ["focus", "engine", "head", "commit", "staged", "pr", "judge", "failOn", "paths"];
                let (ReviewArgs { focus, review }, mut options) = with_options(arguments, &own, "the input")?;
                options.auth_profile = self.auth_profile.clone().or(options.auth_profile);
                let (cwd, patience) =
                    (options.cwd.clone(), if options.detach { Duration::ZERO } else { self.patience });
                let start = move |project: Project| match project.prepare_review(ReviewRequest {
                    focus,
                    review,
                    options,
                    format: None,
                })? {
                    Prepared::New(review, lock) => review.detach(lock).map(|()| Prepared::Reused(review)),
                    other => Ok(other),
                };
                match in_project(cwd, start).await? {
                    Prepared::Empty(scope) => Ok(ToolReply::NoChange(Box::new(scope))),
                    Prepared::New(review, _) | Prepared::Reused(review) => await_review(review, patience, caller).await,
                }
            }
            "resume" => {
                let (ResumeArgs { handle, prompt, engine, mode }, mut options) =
                    with_options(arguments, &["handle", "alias", "prompt", "engine", "mode"], "the input")?;
                options.auth_profile = self.auth_profile.clone().or(options.auth_profile);
                let (cwd, follow_up) =
                    (options.cwd.clone().or(folder), FollowUp { prompt, engine, fresh: false, mode, options });
                self.launch(in_project(cwd, move |project| project.resume_request(&handle, follow_up)).await?, caller)
                    .await
            }
            "wait" => {
                let WaitArgs { handle, mut handles, group, any, timeout, cwd } = parse(arguments)?;
                handles.splice(..0, handle);
                let patience = timeout.map_or(self.patience, Duration::from_secs).min(self.patience);
                match in_project(cwd, move |project| named(&project, &handles, group.as_deref())).await? {
                    Named::Review(review) => await_review(*review, patience, caller).await,
                    Named::Runs(runs) => Ok(ToolReply::Runs(
                        self.wait(runs, if any { Until::Any } else { Until::All }, patience, caller)
                            .await?
                            .into_iter()
                            .map(Ok)
                            .collect(),
                    )),
                }
            }
            "result" => {
                let RunArgs { handle, cwd } = parse(arguments)?;
                match in_project(cwd, move |project| named(&project, &[handle], None)).await? {
                    Named::Review(review) => await_review(*review, Duration::ZERO, caller).await,
                    Named::Runs(runs) => Ok(ToolReply::Runs(runs.into_iter().map(as_it_stands).map(Ok).collect())),
                }
            }
            "steer" => {
                let SteerArgs { handle, message, now, cwd } = parse(arguments)?;
                let steer = move |project: Project| {
                    project.steer(&project.find(Target::Handle(&handle), |_| true)?, &message, now)
                };
                in_project(cwd, steer).await.map(|sent| ToolReply::Steered(Box::new(sent)))
            }
            "cancel" => {
                let RunArgs { handle, cwd } = parse(arguments)?;
                let cancel = move |project: Project| match named(&project, &[handle], None)? {
                    Named::Review(review) => block_on(review.cancel()),
                    Named::Runs(runs) => block_on(project.cancel(runs)),
                };
                Ok(ToolReply::Cancelled(in_project(cwd, cancel).await?.into_iter().map(as_it_stands).collect()))
            }
            "diff" => {
                let DiffArgs { handle, stat, cwd } = parse(arguments)?;
                in_project(cwd, move |project| project.diff(Target::Handle(&handle), !stat))
                    .await
                    .map(|diff| ToolReply::Diff(Box::new(diff)))
            }
            "apply" => {
                let ApplyArgs { handle, options, cwd } = parse(arguments)?;
                if options.paths.as_ref().is_some_and(Vec::is_empty) {
                    return Err(err!(InvalidInputJson, "paths is empty; leave it out to apply everything"));
                }
                self.write_files(cwd, move |project| project.apply(Target::Handle(&handle), &options)).await
            }
            "undo" => {
                let RunArgs { handle, cwd } = parse(arguments)?;
                self.write_files(cwd, move |project| project.undo(Target::Handle(&handle))).await
            }
            "verify" => {
                let VerifyArgs { handle, command, cwd } = parse(arguments)?;
                let request = move |project: Project| {
                    project.verify_request(Target::Handle(&handle), command, Options::default())
                };
                self.launch(in_project(cwd, request).await?, caller).await
            }
            "runs" => {
                let RunsArgs { active, group, limit, cwd } = parse(arguments)?;
                if limit == Some(0) {
                    return Err(err!(InvalidOptionValue, "limit must be at least 1"));
                }
                let (selection, limit) =
                    (if active { Selection::Active } else { Selection::Recent }, limit.unwrap_or(20));
                let list = move |project: Project| {
                    project.list(&Filter { selection, engine: None, group: group.as_deref(), limit })
                };
                Ok(ToolReply::Listed(in_project(cwd, list).await?.runs))
            }
            "engines" => {
                let NoArgs {} = parse(arguments)?;
                let machine = Machine::gather(self.auth_profile.as_deref())?;
                let engines = machine.engines(None)?;
                let named = engines.iter().flat_map(|(installed, engine)| aliases(installed, engine, &machine.config));
                Ok(ToolReply::Engines(named.collect()))
            }
            _ => Err(err!(UnknownSubcommand, "there is no tool named {:?}", gist(tool, 80))),
        }
    }

    /// The server does not exit before this is done.
    async fn write_files(
        &self,
        cwd: Option<PathBuf>,
        write: impl FnOnce(Project) -> Result<Applied> + Send + 'static,
    ) -> Result<ToolReply> {
        let applying = Arc::clone(&self.applying).lock_owned().await;
        let write = move |project| {
            let _applying = applying;
            write(project)
        };
        in_project(cwd, write).await.map(|applied| ToolReply::Applied(Box::new(applied)))
    }

    /// Starts the runs, and waits a while for them unless the client asked not to.
    async fn launch(&self, mut request: Request, caller: &Caller) -> Result<ToolReply> {
        let waits = !std::mem::replace(&mut request.options.detach, true);
        let group = blocking(move || Group::plan(&request)).await?;
        let launched =
            caller.with_progress(group.run(std::future::pending(), |_, _| {}), || "running".to_owned()).await?;
        if !waits || launched.iter().any(Result::is_err) {
            return Ok(ToolReply::Runs(launched));
        }
        let runs = launched.iter().flatten().map(|launched| launched.finished.run.clone().into()).collect();
        let waited = self.wait(runs, Until::All, self.patience, caller).await?.into_iter().zip(launched);
        Ok(ToolReply::Runs(waited.map(|(now, then)| Ok(Launched { reused: then?.reused, ..now })).collect()))
    }

    async fn wait(
        &self,
        mut runs: Vec<Resolved>,
        until: Until,
        limit: Duration,
        caller: &Caller,
    ) -> Result<Vec<Launched>> {
        let records: Vec<Record> = runs.iter().map(|resolved| resolved.run.record.clone()).collect();
        let doing =
            || replies::progress(records.iter().filter_map(|record| record.read().ok()), &Redactor::new(self.redact));
        let wait = async {
            let began = std::time::Instant::now();
            if core::wait(&mut runs, until, limit).await? && matches!(until, Until::All) {
                let ended = Vec::from_iter(runs.iter().map(|resolved| &resolved.run));
                core::await_decision(&ended, limit.saturating_sub(began.elapsed())).await;
            }
            Ok(())
        };
        caller.with_progress(wait, doing).await?;
        Ok(runs.into_iter().map(as_it_stands).collect())
    }
}

fn as_it_stands(resolved: Resolved) -> Launched {
    Launched { finished: Finished::read(resolved.run), reused: false, detached: true }
}

enum Named {
    Review(Box<Review>),
    Runs(Vec<Resolved>),
}

fn named(project: &Project, handles: &[String], group: Option<&str>) -> Result<Named> {
    match project.sole_review(handles, group)? {
        Some(review) => Ok(Named::Review(Box::new(review))),
        None => project.select(handles.iter().map(|handle| Target::Handle(handle)), group).map(Named::Runs),
    }
}

async fn await_review(review: Review, patience: Duration, caller: &Caller) -> Result<ToolReply> {
    let outcome = caller.with_progress(review.wait(patience), || "reviewing".to_owned()).await?;
    Ok(ToolReply::Review(Box::new(review.plan), outcome))
}
