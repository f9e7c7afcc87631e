//! From a [`Request`] to a [`Plan`]: a plain value that `dry-run` prints and the supervisor executes.
//!
//! Planning reads config and looks at the machine, but changes nothing.

pub mod auto;
pub mod brief;
pub mod catalogue;
mod context;
mod environment;
mod fan;
mod isolation;
mod launch;
mod model;
mod prompt;
mod request;
mod resume;
mod role;
mod schema;
mod spec;
mod tree;
mod validate;
mod worktree;

use serde::{Deserialize, Serialize};

pub use self::context::Context;
pub use self::environment::Environment;
pub use self::fan::Fan;
pub use self::isolation::Placement;
use self::launch::Common;
pub use self::launch::{Launch, Probe, Program};
pub use self::model::{Effort, EffortCheck, EffortSource, Model};
pub use self::prompt::Prompt;
pub use self::request::{InstructionMode, Isolation, Mode, ReportMode, Request, SchemaSource};
pub use self::resume::{Resume, Resumes, Session};
pub use self::role::{Role, RoleUsed};
pub use self::schema::Schema;
pub use self::spec::Spec;
pub use self::tree::TreePosition;
pub use self::validate::check_group;
pub use self::worktree::data_home;
use crate::config::Retention;
use crate::error::Result;
use crate::sandbox::Sandbox;
use crate::store::{Key, RunId};
use crate::text::{reroot, sha256_hex};
use crate::workspace::{Scratch, copy};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub spec: Spec,
    pub launch: Launch,
    /// Who takes over, in turn, when an account is spent or logged out.
    pub fallbacks: Vec<Fallback>,
    pub prompt: Prompt,
    /// For a resumed session: the task as it must be put to an agent that remembers nothing.
    pub task_with_brief: Option<String>,
    pub copy: Option<copy::Rules>,
    pub schema: Option<Schema>,
    /// How often an answer that misses the schema is asked for again.
    pub corrections: u32,
    /// As it is recorded, for `resume`: with nothing left that depends on the current folder.
    pub request: Request,
    pub key: Option<Key>,
    pub retention: Retention,
}

/// The run as it will be described once this harness has taken over, and how to start it.
pub type Fallback = (Spec, Launch);

impl Plan {
    /// `parent` is the run that this process is inside.
    pub fn build(request: &Request, context: &Context, parent: Option<&Spec>, probe: Probe) -> Result<Self> {
        let request = &parent
            .map_or_else(|| Ok(request.clone()), |parent| tree::narrow(request, &context.source.root, parent))?;
        let settings = &context.config.settings;
        let asked = prompt::clean(&request.prompt)?;
        let schema = request.output_schema.as_ref().map(Schema::read).transpose()?;
        let role = request.role.as_deref().map(|name| Role::load(name, &context.host)).transpose()?;
        let tools = role.as_ref().map(Role::tools).transpose()?.flatten();
        let common = Common { schema: schema.as_ref(), tools: tools.as_deref(), probe };

        let mut spec = outline(request, context, parent, &asked)?;
        spec.role = role.as_ref().map(|role| role.used.clone());
        let outline = spec.clone();
        let launch = Launch::build(request, context, &mut spec, &common)?;
        if let Some(resume) = &request.resume {
            let (resumes, notice) = resume.link(&spec, context.adapter, launch.resume_args.is_some());
            spec.warnings.extend(notice);
            spec.resumes = Some(resumes);
        }
        let (fallbacks, withheld) =
            plan_fallbacks(request, context, &Spec { resumes: spec.resumes.clone(), ..outline }, &common)?;

        let in_workspace = |task: String| match spec.mode != Mode::Call && spec.workspace != spec.source.root {
            true => spec
                .source
                .spellings(&context.host)
                .iter()
                .fold(task, |task, spelling| reroot(&task, spelling, &spec.workspace)),
            false => task,
        };
        let (task, task_with_brief) = match &request.resume {
            None => (in_workspace(asked.clone()), None),
            Some(resume) => {
                let (in_session, with_brief) = resume.tasks(&asked, &spec);
                match resume.needs_brief(&spec) {
                    true => (in_workspace(with_brief), None),
                    false => (in_workspace(in_session), Some(in_workspace(with_brief))),
                }
            }
        };
        let prompt = Prompt::frame(task, role.as_ref().map(|role| role.body.clone()).unwrap_or_default(), &spec);
        for launch in [&launch].into_iter().chain(fallbacks.iter().map(|(_, launch)| launch)) {
            launch.arguments(&launch.prompt_text(&prompt), None)?;
        }

        let recorded = Request {
            prompt: asked,
            cwd: Some(spec.source.root.clone()),
            output_schema: schema.as_ref().map(Schema::inline),
            role: role.map(|role| role.used.path.to_string_lossy().into_owned()),
            writable: spec.writable.clone(),
            detach: false,
            key: None,
            progress: None,
            ..request.clone()
        };
        let is_confined =
            [&spec].into_iter().chain(fallbacks.iter().map(|(spec, _)| spec)).all(|spec| spec.sandbox != Sandbox::None);
        Ok(Self {
            key: request.key.clone().map(|name| {
                let meaning = serde_json::json!([recorded, spec.resumes.as_ref().map(|resumes| &resumes.parent)]);
                Key { name, request_digest: sha256_hex(meaning.to_string().as_bytes()) }
            }),
            request: recorded,
            copy: (spec.placement == Placement::Copy).then_some(copy::Rules {
                limits: settings.safe_copy,
                withheld,
                confined: is_confined,
            }),
            corrections: request.corrections.unwrap_or(settings.workflows.structured_output_retries),
            retention: settings.tracking.retention,
            schema: schema.clone(),
            spec,
            launch,
            fallbacks,
            prompt,
            task_with_brief,
        })
    }

    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        [&self.launch].into_iter().chain(self.fallbacks.iter().map(|(_, launch)| launch))
    }
}

/// The spec, less what [`Launch::build`] fills in.
fn outline(request: &Request, context: &Context, parent: Option<&Spec>, task: &str) -> Result<Spec> {
    let Context { adapter, config, source, host, .. } = context;
    let tracking = &config.settings.tracking;
    let id = RunId::generate();
    let earlier = request.resume.as_ref().map(|resume| resume.last.spec());
    let scratch = Scratch::plan(host, earlier.map_or(&id, Spec::first_run));
    let tree = TreePosition::of(&id, request, context, parent)?;
    let mut warnings = context.warnings.clone();
    let place = isolation::place(request, context, &id, &scratch, &mut warnings)?;
    let instruction_mode = prompt::instruction_mode(task, request, adapter)?;
    let can_report = request.mode != Mode::Call
        && request.output_schema.is_none()
        && !request.pass_through
        && instruction_mode == InstructionMode::Wrapped;
    Ok(Spec {
        id,
        engine: String::new(),
        engine_is_chosen: request.engine_is_chosen,
        mode: request.mode,
        read_only: request.is_read_only(),
        pure: request.pure,
        structured: request.output_schema.is_some(),
        model: Model::default(),
        effort: None,
        fast: None,
        agent: None,
        role: None,
        group: request.group.clone(),
        profile: None,
        workflow_agent_key: request.workflow_agent_key.clone(),
        source: source.clone(),
        store_root: parent.map_or(&source.root, |parent| &parent.store_root).clone(),
        isolation: place.isolation,
        placement: place.placement,
        workspace: place.workspace,
        scratch,
        sandbox: Sandbox::None,
        writable: isolation::writable_paths(request)?,
        instruction_mode,
        report_requested: can_report
            && request.completion_report.unwrap_or(tracking.completion_report.default_mode) == ReportMode::Markdown,
        forbid_commit: request.forbid_commit,
        setup: request.setup.clone(),
        verify: request.verify.clone(),
        timeout: if parent.is_some() { tree.timeout() } else { request.timeout.map(u64::from) },
        idle_timeout: Some(request.idle_timeout.unwrap_or(tracking.idle_timeout_sec))
            .filter(|&limit| limit > 0 && !request.pass_through),
        resumes: None,
        tree,
        interactive_resume: None,
        recorded: !request.pass_through && (request.asks_for_record() || parent.is_some()),
        detached: request.detach,
        pass_through: request.pass_through,
        warnings,
    })
}

/// Each is planned now, so that a fallback that could not work is refused before anything starts. Also gives
/// the names that the safe copy must leave out for any of the harnesses.
fn plan_fallbacks(
    request: &Request,
    context: &Context,
    outline: &Spec,
    common: &Common,
) -> Result<(Vec<Fallback>, Vec<String>)> {
    let in_force = context.profile.as_ref().map(|profile| profile.name.as_str());
    let other_account =
        context.engine.harness.fallback_profile().filter(|name| Some(*name) != in_force && !request.pass_through);
    let other_account = other_account.map(|name| Request { auth_profile: Some(name.to_owned()), ..request.clone() });
    let mut withheld = context.adapter.withheld.to_vec();
    let mut fallbacks = Vec::new();
    for request in other_account.into_iter().chain(request.fallback.iter().map(|entry| request.for_engine(entry))) {
        let context = Context::gather(&request)?;
        prompt::instruction_mode(&request.prompt, &request, context.adapter)?;
        if outline.mode == Mode::Safe && outline.placement == Placement::InPlace {
            isolation::check_safe_in_place(context.adapter)?;
        }
        let mut spec = outline.clone();
        // Another harness, or another account, has no part in the earlier session.
        spec.resumes.iter_mut().for_each(|resumes| resumes.session = None);
        let launch = Launch::build(&request, &context, &mut spec, common)?;
        withheld.extend(context.adapter.withheld);
        fallbacks.push((spec, launch));
    }
    Ok((fallbacks, withheld.into_iter().map(str::to_owned).collect()))
}
