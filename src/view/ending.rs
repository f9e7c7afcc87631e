//! The JSON keys of a run that has ended.

use super::changes::WorkSummary;
use super::fields::{Problem, Time};
use crate::model::Status;
use crate::model::{Attempt, Check, Commits, Delivery, Failure, FailureKind, Presence, Usage};
use crate::prelude::*;
use crate::store::Run;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EndingFields<'a> {
    pub exit_code: u8,
    child_exit_code: Option<u8>,
    finished_at: Time,
    pub duration_ms: u64,
    prompt_delivery: Delivery,
    session_id: Option<&'a str>,
    resumable: bool,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    denied_tools: &'a [String],
    #[serde(flatten)]
    next_steps: NextSteps,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr_tail: Option<&'a str>,
    /// Only if there was more than one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attempts: Vec<AttemptFields>,
    #[serde(skip_serializing_if = "Option::is_none")]
    work_summary: Option<WorkSummary<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    commits_created_by_child: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    commit_policy: Option<CommitPolicy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verify: Option<&'a Check>,
    #[serde(flatten)]
    artifacts: Option<ArtifactFields>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum NextSteps {
    Failed(#[serde(serialize_with = "as_problem")] Error),
    Succeeded {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        next_actions: Vec<String>,
    },
}

fn as_problem<S: serde::Serializer>(error: &Error, serializer: S) -> Result<S::Ok, S::Error> {
    Problem::new(error).serialize(serializer)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AttemptFields {
    engine: String,
    model: Option<String>,
    model_used: Option<String>,
    auth_profile: Option<String>,
    ok: bool,
    failure_kind: Option<FailureKind>,
    error: Option<Code>,
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resets_at: Option<Time>,
    usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    verify: Option<Check>,
}

impl From<Attempt> for AttemptFields {
    fn from(Attempt { engine, model, model_used, profile, failure, usage, check, .. }: Attempt) -> Self {
        let resets_at = failure.as_ref().and_then(Failure::resets_at).map(Time);
        let (failure_kind, error) = failure.map(|failure| (failure.kind, failure.error)).unzip();
        let (error, message) = error.map(|error| (error.code.clone(), error.to_string())).unzip();
        Self {
            engine,
            model,
            model_used,
            auth_profile: profile,
            ok: failure_kind.is_none(),
            failure_kind,
            error,
            message,
            resets_at,
            usage,
            verify: check,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CommitPolicy {
    forbid_commit: bool,
    verified: bool,
    violated: bool,
    commits_created_count: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactFields {
    pub artifacts_path: PathBuf,
    pub artifacts_count: usize,
    pub preserved_artifacts: Vec<PathBuf>,
}

impl ArtifactFields {
    pub fn new(run: &Run) -> Option<Self> {
        let kept = run.outcome()?.artifacts.as_ref()?;
        // The copy in the mirror may have been cleaned away.
        let folder = if kept.folder.exists() { kept.folder.clone() } else { run.record.store.artifacts_of(run.id()) };
        let preserved_artifacts = kept.first_files.iter().map(|file| folder.join(file)).collect();
        Some(Self { artifacts_path: folder, artifacts_count: kept.file_count, preserved_artifacts })
    }
}

impl<'a> EndingFields<'a> {
    pub fn new(run: &'a Run) -> Option<Self> {
        let (spec, outcome, state) = (run.spec(), run.outcome()?, run.state.as_ref()?);
        let latest = (!state.attempts.is_empty())
            .then(|| Attempt::new(run.engine(), &state.activity, outcome.failure.clone(), outcome.verify.clone()));
        let commit_count = outcome.commits.as_ref().map(Commits::made_by_this_run);
        Some(Self {
            exit_code: run.failure().map_or(0, |failure| failure.exit_code),
            child_exit_code: outcome.child_exit_code,
            finished_at: Time(outcome.finished_at),
            duration_ms: u64::try_from(outcome.finished_at.duration_since(run.manifest.started_at).as_millis())
                .unwrap_or(0),
            prompt_delivery: outcome.delivery,
            session_id: state.activity.session_id.as_deref(),
            resumable: is_resumable(run),
            denied_tools: &state.activity.denied_tools,
            next_steps: error_of(run)
                .map_or_else(|| NextSteps::Succeeded { next_actions: next_actions(run) }, NextSteps::Failed),
            stderr_tail: outcome.stderr_tail.as_deref(),
            attempts: state.attempts.iter().cloned().chain(latest).map(AttemptFields::from).collect(),
            work_summary: run.changes().map(|changes| WorkSummary::new(spec, changes, outcome.commits.as_ref())),
            commits_created_by_child: commit_count.map(|count| count > 0),
            commit_policy: spec.forbid_commit.then_some(CommitPolicy {
                forbid_commit: true,
                verified: commit_count.is_some(),
                violated: commit_count > Some(0),
                commits_created_count: commit_count,
            }),
            verify: outcome.verify.as_ref(),
            artifacts: ArtifactFields::new(run),
        })
    }
}

pub fn is_resumable(run: &Run) -> bool {
    let never_began =
        run.spec().resumes.is_none() && run.outcome().is_some_and(|outcome| outcome.delivery == Delivery::Refused);
    run.spec().recorded && !never_began && run.worktree_presence().is_none_or(|presence| presence == Presence::Present)
}

/// What to do about a run: the failure's own advice, and then the commands that apply.
pub fn next_actions(run: &Run) -> Vec<String> {
    if run.status() == Status::Waiting {
        return ["approve", "deny"].map(|verb| run.command(verb)).into();
    }
    let Some(outcome) = run.outcome() else { return Vec::new() };
    let mut actions = outcome.failure.iter().flat_map(|failure| failure.error.next_actions.clone()).collect::<Vec<_>>();
    let chain = run.spec().is_check_only.then(|| run.record.store.chain(run.spec().first_run()).ok()).flatten();
    let author = chain.as_ref().map_or(run, |chain| chain.author());
    if run.spec().recorded && outcome.failure.is_some() {
        actions
            .extend((outcome.delivery != Delivery::Refused && !run.spec().is_check_only).then(|| run.command("logs")));
        actions.extend(is_resumable(run).then(|| author.command("resume")));
    }
    if run.spec().worktree().is_some() && outcome.changes.as_ref().is_some_and(|changes| changes.file_count > 0) {
        actions.extend(["diff", "apply"].map(|verb| author.command(verb)));
    }
    actions
}

pub fn error_of(run: &Run) -> Option<Error> {
    run.failure().map(|failure| failure.error.clone().with_hints(next_actions(run)))
}
