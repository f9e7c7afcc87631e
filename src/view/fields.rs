//! Groups of JSON keys that several views share.

use crate::error::Details;
use crate::model::Guarantees;
use crate::model::{
    AUTO, EffortCheck, EffortSource, EngineSpec, FailureKind, InstructionMode, Isolation, MIRROR_FOLDER, Mode,
    Placement, Quality, ReportSource, RoleUsed, RunId, Sandbox, Spec, State, Status, Usage,
};
use crate::model::{Caps, PoolScope};
use crate::prelude::*;
use crate::redact::Redactor;
use crate::store::{Part, Resolution, Resolved, Run};

/// A time to the second, in UTC.
#[derive(Clone, Copy)]
pub struct Time(pub Timestamp);

impl Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0.strftime("%Y-%m-%dT%H:%M:%SZ"))
    }
}

impl Time {
    pub fn age_seconds(self) -> u64 {
        u64::try_from(Timestamp::now().duration_since(self.0).as_secs()).unwrap_or(0)
    }

    pub fn ago(self) -> String {
        match self.age_seconds() {
            seconds @ ..60 => format!("{seconds}s ago"),
            seconds @ ..3600 => format!("{}m ago", seconds / 60),
            seconds @ ..86_400 => format!("{}h ago", seconds / 3600),
            seconds => format!("{}d ago", seconds / 86_400),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem<'a> {
    error: &'a Code,
    message: &'a str,
    next_actions: &'a [String],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    diagnostics: &'a BTreeMap<String, Value>,
    #[serde(flatten)]
    repeated_at_top_level: &'a BTreeMap<String, Value>,
}

impl<'a> Problem<'a> {
    pub fn new(error: &'a Error) -> Self {
        let Details { code, message, next_actions, diagnostics, .. } = &**error;
        Self { error: code, message, next_actions, diagnostics, repeated_at_top_level: diagnostics }
    }
}

/// What was asked for, and where it runs.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SettingFields<'a> {
    engine: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    engine_requested: Option<&'static str>,
    mode: Mode,
    model: Option<&'a str>,
    model_alias: Option<&'a str>,
    model_requested: Option<&'a str>,
    model_resolved: Option<&'a str>,
    cwd: &'a Path,
    execution_cwd: &'a Path,
    workspace_root: &'a Path,
    workspace_kind: &'static str,
    source_git_root: Option<&'a Path>,
    prompt_instruction_mode: InstructionMode,
    sandbox: Sandbox,
    #[serde(skip_serializing_if = "Option::is_none")]
    guarantees: Option<Guarantees>,
    isolated_workspace: bool,
    isolation_mode: Isolation,
    effective_isolation: Isolation,
    isolation_lifecycle: Lifecycle,
    preserved_workspace: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    safe_workspace_method: Option<&'static str>,
    #[serde(flatten)]
    effort: Option<EffortFields<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requested_fast: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    auth_profile: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workflow_agent_key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caps: Vec<CapFields>,
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'a RoleUsed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resumed_by: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EffortFields<'a> {
    requested_reasoning_effort: &'a str,
    resolved_reasoning_effort: &'a str,
    reasoning_effort_source: EffortSource,
    reasoning_capability_source: EffortCheck,
    reasoning_transport: &'a str,
}

#[derive(Serialize)]
pub struct CapFields {
    scope: PoolScope,
    #[serde(flatten)]
    caps: Caps,
}

impl std::fmt::Display for CapFields {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let cost = self.caps.max_cost.map(|cap| format!("${}", cap.get()));
        let both = Vec::from_iter(cost.into_iter().chain(self.caps.max_tokens.map(|cap| format!("{cap} tokens"))));
        write!(f, "{} for the {}", both.join(" and "), self.scope)
    }
}

/// How long a run's own workspace lasts, if it has one.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Lifecycle {
    None,
    Temporary,
    Persistent,
}

pub fn lifecycle(spec: &Spec) -> Lifecycle {
    match spec.placement {
        Placement::InPlace | Placement::EmptyFolder => Lifecycle::None,
        Placement::Copy => Lifecycle::Temporary,
        Placement::Worktree(_) => Lifecycle::Persistent,
    }
}

pub fn resumed_by(spec: &Spec, engine: &EngineSpec) -> Option<&'static str> {
    (spec.resumes.is_some() || spec.follows.is_some()).then_some(if engine.session.is_some() {
        "session"
    } else {
        "brief"
    })
}

pub fn git_root(spec: &Spec) -> Option<&Path> {
    spec.source.repo.as_ref().map(|repo| repo.root.as_path())
}

impl<'a> SettingFields<'a> {
    pub fn new(spec: &'a Spec, engine: &'a EngineSpec) -> Self {
        let isolated = lifecycle(spec) != Lifecycle::None;
        let in_git = spec.source.repo.is_some() && spec.placement != Placement::EmptyFolder;
        let copy_method = if in_git { "git-copy" } else { "directory-copy" };
        Self {
            engine: &engine.name,
            engine_requested: spec.engine_is_chosen.then_some(AUTO),
            mode: spec.mode,
            model: engine.model.resolved.as_deref(),
            model_alias: engine.model.alias.as_deref(),
            model_requested: engine.model.requested.as_deref(),
            model_resolved: engine.model.resolved.as_deref(),
            cwd: &spec.source.root,
            execution_cwd: &spec.workspace,
            workspace_root: &spec.workspace,
            workspace_kind: if in_git { "git" } else { "directory" },
            source_git_root: git_root(spec),
            prompt_instruction_mode: spec.instruction_mode,
            sandbox: engine.sandbox,
            guarantees: engine.guarantees,
            isolated_workspace: isolated,
            isolation_mode: spec.isolation,
            effective_isolation: if isolated { Isolation::Worktree } else { Isolation::None },
            isolation_lifecycle: lifecycle(spec),
            preserved_workspace: lifecycle(spec) == Lifecycle::Persistent,
            safe_workspace_method: (spec.placement == Placement::Copy).then_some(copy_method),
            effort: engine.effort.as_ref().map(|effort| EffortFields {
                requested_reasoning_effort: &effort.level,
                resolved_reasoning_effort: &effort.level,
                reasoning_effort_source: effort.source,
                reasoning_capability_source: effort.checked_against,
                reasoning_transport: &effort.transport,
            }),
            requested_fast: engine.fast,
            agent: engine.agent.as_deref(),
            group: spec.group.as_deref(),
            auth_profile: engine.profile.as_deref(),
            workflow_agent_key: spec.workflow_agent_key.as_deref(),
            timeout_seconds: spec.timeout,
            caps: spec.pools.iter().map(|pool| CapFields { scope: pool.scope, caps: pool.caps }).collect(),
            role: spec.role.as_ref(),
            resumed_by: resumed_by(spec, engine),
        }
    }
}

/// How to find a recorded run again.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IdentityFields<'a> {
    alias: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    run_id: &'a RunId,
    parent_run_id: Option<&'a RunId>,
    depth: u32,
    snapshot_command: String,
    completion_report_written: bool,
    completion_report_source: Option<ReportSource>,
}

impl<'a> IdentityFields<'a> {
    pub fn new(run: &'a Run) -> Self {
        let source = run.outcome().and_then(|outcome| outcome.report_source);
        Self {
            alias: run.alias(),
            name: run.spec().name.as_deref(),
            run_id: run.id(),
            parent_run_id: run.spec().parent(),
            depth: run.spec().nesting.depth,
            snapshot_command: run.command("snapshot"),
            completion_report_written: source.is_some(),
            completion_report_source: source,
        }
    }
}

#[derive(Serialize)]
pub struct ReportLink {
    pub command: String,
    /// From the checkout's root if the mirror has it, and otherwise in the store.
    pub path: PathBuf,
}

impl ReportLink {
    pub fn new(run: &Run) -> Option<Self> {
        run.outcome()?.report_source.filter(|_| run.spec().recorded)?;
        let mirrored: PathBuf = [MIRROR_FOLDER, "runs", run.id().as_str(), Part::Report.name()].iter().collect();
        let is_mirrored = run.record.store.checkout.root.join(&mirrored).exists();
        let path = if is_mirrored { mirrored } else { run.record.path(Part::Report) };
        Some(Self { command: format!("{} --completion-report", run.command("run-output")), path })
    }
}

/// How a run stands, in brief.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusFields<'a> {
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pgid: Option<u32>,
    stdout_bytes: u64,
    stderr_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_quality: Option<Quality>,
    failure_kind: Option<FailureKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_reason: Option<&'a Code>,
    /// What it needs, or needed, approval for.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    gates: &'a [String],
    /// The model that answered, if the harness says.
    model_used: Option<&'a str>,
    pub usage: UsageFields,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct UsageFields {
    basis: &'static str,
    #[serde(flatten)]
    pub figures: Usage,
}

impl UsageFields {
    pub fn new(figures: Usage) -> Self {
        Self { basis: if figures == Usage::default() { "unavailable" } else { "reported" }, figures }
    }
}

impl<'a> StatusFields<'a> {
    pub fn new(run: &'a Run) -> Self {
        let state = run.state.as_ref();
        let activity = state.map(|state| &state.activity);
        let [earlier_stdout, earlier_stderr] = state.map(State::log_offsets).unwrap_or_default();
        let damaged = ["the run's state.json is damaged".to_owned()];
        Self {
            status: run.status(),
            pid: state.and_then(|state| state.pid),
            pgid: state.and_then(|state| state.pid),
            stdout_bytes: earlier_stdout + activity.map_or(0, |activity| activity.stdout_bytes),
            stderr_bytes: earlier_stderr + activity.map_or(0, |activity| activity.stderr_bytes),
            result_quality: run.outcome().map(|outcome| outcome.quality),
            failure_kind: run.failure().map(|failure| failure.kind),
            failure_reason: run.failure().map(|failure| &failure.error.code),
            gates: &run.spec().gates,
            model_used: activity.and_then(|activity| activity.model.as_deref()),
            usage: UsageFields::new(run.usage()),
            warnings: [run.engine().warnings.as_slice(), state.map_or(&damaged[..], |state| &state.warnings)].concat(),
        }
    }
}

/// The answer, with its middle left out if it is too long to put before a lead agent.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AnswerFields {
    pub assistant_text: String,
    pub assistant_text_chars: usize,
    assistant_text_limit_chars: usize,
    assistant_text_omitted_middle_chars: usize,
    pub assistant_text_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub structured: Option<Value>,
    /// The whole of it, redacted.
    #[serde(skip)]
    pub whole: String,
}

impl AnswerFields {
    const LIMIT_CHARS: usize = 30_000;
    const GAP: &str = "\n\n[… the middle is left out; run-output has all of it …]\n\n";

    pub fn new(run: &Run, answer: &str, redactor: &Redactor) -> Self {
        // Before cutting, or half a credential would no longer have its shape.
        let whole = redactor.redact(answer).into_owned();
        let chars = whole.chars().count();
        let half = (Self::LIMIT_CHARS - Self::GAP.chars().count()) / 2;
        let omitted = if chars > Self::LIMIT_CHARS { chars - 2 * half } else { 0 };
        let text = match omitted {
            0 => whole.clone(),
            _ => whole.chars().take(half).chain(Self::GAP.chars()).chain(whole.chars().skip(half + omitted)).collect(),
        };
        let is_structured = run.spec().structured && run.status() == Status::Succeeded;
        Self {
            assistant_text: text,
            assistant_text_chars: chars,
            assistant_text_limit_chars: Self::LIMIT_CHARS,
            assistant_text_omitted_middle_chars: omitted,
            assistant_text_truncated: omitted > 0,
            structured: if is_structured { json::from_str(&crate::numbers::quote_long(&whole)).ok() } else { None },
            whole,
        }
    }
}

/// Which run an indirect handle turned out to mean.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Located<'a> {
    requested_handle: &'a str,
    resolved_handle: &'a str,
    resolution_kind: Resolution,
    resolved_run_id: &'a RunId,
    resolved_alias: &'a str,
    resolved_workspace: &'a Path,
    resolved_age: String,
    resolved_age_seconds: u64,
}

impl<'a> Located<'a> {
    pub fn new(resolved: &'a Resolved) -> Option<Self> {
        let run = &resolved.run;
        (resolved.resolution != Resolution::Literal).then(|| Self {
            requested_handle: &resolved.handle,
            resolved_handle: run.alias(),
            resolution_kind: resolved.resolution,
            resolved_run_id: run.id(),
            resolved_alias: run.alias(),
            resolved_workspace: &run.spec().checkout.root,
            resolved_age: Time(run.manifest.started_at).ago(),
            resolved_age_seconds: Time(run.manifest.started_at).age_seconds(),
        })
    }
}

/// As in `landlock (writes, reads)`.
pub fn sandbox_text(sandbox: Sandbox, guarantees: Option<Guarantees>) -> String {
    match guarantees.unwrap_or_default().names().as_slice() {
        [] => sandbox.to_string(),
        names => format!("{sandbox} ({})", names.join(", ")),
    }
}
