//! From a [`Request`] to a [`Plan`]: a plain value that `dry-run` prints and the supervisor executes.
//!
//! Planning reads config and looks at the machine, but changes nothing of the user's.

pub mod auto;
pub mod brief;
mod caps;
pub mod catalogue;
mod confinement;
mod context;
mod defaults;
mod draft;
mod environment;
mod fan_out;
mod instructions;
mod isolation;
mod launch;
mod long_numbers;
mod model;
mod nesting;
mod notify;
mod parent;
mod program;
mod prompt;
mod request;
mod resume;
mod role;
mod schema;
mod spent;
mod validate;
mod worktree;

pub use self::caps::{Whole, how_to_price};
pub use self::context::PlanContext;
pub use self::environment::Environment;
pub use self::fan_out::FanOut;
use self::launch::Common;
pub use self::launch::{Launch, Trigger};
pub use self::notify::Notify;
pub use self::parent::Parent;
pub use self::program::Program;
pub use self::prompt::{Prompt, clean as clean_prompt};
pub use self::request::Request;
pub use self::resume::{Resume, session_of};
pub use self::role::Role;
pub use self::schema::Schema;
pub use self::spent::Spent;
pub use self::validate::check_group;
pub use self::worktree::data_home;
use crate::config::PROJECT_FILE;
use crate::model::ProjectCommands;
use crate::model::{
    InstructionMode, Mode, Options, Placement, ReportMode, Retention, RunId, Sandbox, SavedRequest, Source, Spec,
};
use crate::prelude::*;
use crate::store::Store;
use crate::text::reroot;
use crate::workspace::copy::{CopyRules, Revision};
use crate::workspace::scratch;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub spec: Spec,
    /// The project's. A run that is not recorded keeps only a call's files there.
    pub store: Store,
    /// The first, and then those that may take over, in turn. Never empty.
    pub launches: Vec<Launch>,
    pub prompt: Prompt,
    /// For a resumed session: the task as it must be put to an agent that remembers nothing.
    pub task_with_brief: Option<String>,
    pub copy: Option<CopyRules>,
    pub schema: Option<Schema>,
    /// How often an answer that misses the schema is asked for again.
    pub corrections: u32,
    /// The user's own words, and the rest of what they asked for, as those are recorded.
    pub asked: String,
    /// The digest that `asked` had when its colour codes were left half there. A key may name a run recorded so.
    pub former_digest: Option<String>,
    pub request: SavedRequest,
    pub key: Option<String>,
    pub retention: Retention,
    pub notify: Option<Notify>,
}

impl Plan {
    pub fn build(request: &Request, context: &PlanContext) -> Result<Self> {
        nesting::check(request, context)?;
        request.options.name.as_deref().map_or(Ok(()), |name| validate::check_name(name, &context.config))?;
        let (options, settings, store) = (&request.options, &context.config.settings, context.store()?);
        let asked = prompt::clean(&request.prompt)?;
        let schema = options.output_schema.as_ref().map(Schema::read).transpose()?;
        let role = options.role.as_deref().map(|name| Role::load(name, &context.host)).transpose()?;
        let tools = role.as_ref().and_then(|role| role.tools.clone());

        let mut warnings = [context.warnings.as_slice(), &request.warnings].concat();
        warnings.extend(request.resume.iter().flat_map(|resume| resume.warnings.clone()));
        warnings.extend(role.iter().flat_map(|role| role.warnings.clone()));
        let mut spec = describe(request, context, &store, &asked, role.as_ref(), &mut warnings)?;
        if spec.from_project != ProjectCommands::default() && !crate::sandbox::available().is_ours() {
            return Err(err!(
                SandboxUnavailable,
                "the commands in {PROJECT_FILE} run only in a sandbox, and this machine has none"
            )
            .hint("Read them, and give them yourself with --verify and --setup."));
        }
        let common = Common { spec: &spec, schema: schema.as_ref(), tools: tools.as_ref(), warnings: &warnings };
        let mut launches = vec![Launch::build(request, context, &common, Trigger::First)?];
        let mut withheld = context.adapter.withheld.to_vec();
        // Each is planned now, so that one that could not work is refused before anything starts.
        for (request, trigger) in successors(request, context)? {
            let context = PlanContext::gather(&request)?;
            prompt::instruction_mode(&request.prompt, &request, context.adapter)?;
            if spec.mode == Mode::Safe && spec.placement == Placement::InPlace {
                isolation::check_safe_in_place(context.adapter)?;
            }
            launches.push(Launch::build(&request, &context, &common, trigger)?);
            withheld.extend(context.adapter.withheld);
        }

        spec.gates = nesting::gates(&spec, &launches, tools.as_ref());
        if !spec.gates.is_empty() {
            spec.nesting.deadline = nesting::deadline_at_gate(request, context);
        }
        if request.is_check_only {
            launches[0].engine.warnings.clone_from(&warnings);
        }
        let (mut task, mut task_with_brief) = (asked.clone(), None);
        if let Some(resume) = &request.resume {
            let (in_session, with_brief) = resume.tasks(&asked, &spec);
            let needs_brief = resume.needs_brief(&launches[0].engine);
            (task, task_with_brief) = if needs_brief { (with_brief, None) } else { (in_session, Some(with_brief)) };
        }
        if let Some((_, brief)) = &request.follows {
            task = format!("{brief}\n\nThat run could only read. You may change files. The user now asks:\n\n{task}");
        }
        if spec.mode != Mode::Call && spec.workspace != spec.source.root {
            for spelling in spec.source.spellings(&context.host) {
                task = reroot(&task, &spelling, &spec.workspace);
                task_with_brief = task_with_brief.map(|task| reroot(&task, &spelling, &spec.workspace));
            }
        }
        let prompt = Prompt::frame(task, role.map(|role| role.body).unwrap_or_default(), &spec);
        for launch in &launches {
            launch.arguments(&launch.prompt_text(&prompt), None)?;
        }

        let saved = Options {
            cwd: Some(spec.source.root.clone()),
            output_schema: schema.as_ref().map(Schema::inline),
            role: spec.role.as_ref().map(|role| role.path.to_string_lossy().into_owned()),
            writable: spec.writable.clone(),
            readable: confinement::existing_paths("--readable", &options.readable)?,
            detach: false,
            key: None,
            progress: None,
            ..options.clone()
        };
        let copy = (spec.placement == Placement::Copy).then(|| CopyRules {
            limits: settings.safe_copy,
            withheld: withheld.into_iter().map(str::to_owned).collect(),
            confined: launches.iter().all(|launch| launch.engine.sandbox != Sandbox::None),
            revision: spec.reviewing.as_ref().map(|reviewing| Revision {
                commit: reviewing.snapshot.shown.clone(),
                compared: [reviewing.snapshot.base.clone(), reviewing.snapshot.head.clone()],
                objects: store.review(&reviewing.review).folder(),
            }),
        });
        Ok(Self {
            request: SavedRequest { engine: request.engine.clone(), mode: request.mode, options: saved },
            key: options.key.clone(),
            former_digest: prompt::former_digest(&request.prompt),
            corrections: request.corrections.unwrap_or(settings.workflows.structured_output_retries),
            retention: settings.tracking.retention,
            notify: Notify::of(request, context, &spec, &store),
            spec,
            store,
            launches,
            prompt,
            task_with_brief,
            copy,
            schema,
            asked,
        })
    }

    pub fn first_launch(&self) -> &Launch {
        &self.launches[0]
    }

    /// Where its record goes.
    pub fn record_store(&self) -> Store {
        if self.spec.recorded { self.store.clone() } else { Store::temporary(&self.spec) }
    }
}

/// Who may take over, in turn: another account of the same engine, the fallbacks, and the alternatives.
fn successors(request: &Request, context: &PlanContext) -> Result<Vec<(Request, Trigger)>> {
    let mut found = Vec::new();
    let in_force = context.profile.as_ref().map(|profile| profile.name.as_str());
    if let Some(name) =
        context.engine.harness.fallback_profile().filter(|name| Some(*name) != in_force && !request.pass_through)
    {
        let options = Options { auth_profile: Some(name.to_owned()), ..request.options.clone() };
        found.push((Request { options, ..request.clone() }, Trigger::SpentAccount));
    }
    found.extend(request.options.fallback.iter().map(|entry| (request.for_engine(entry), Trigger::SpentAccount)));
    for alternative in &request.alternatives {
        let context = PlanContext::gather(alternative)?;
        nesting::check(alternative, &context)?;
        let its_own = successors(alternative, &context)?;
        found.push((alternative.clone(), Trigger::AnyFailure));
        found.extend(its_own);
    }
    Ok(found)
}

fn describe(
    request: &Request,
    context: &PlanContext,
    store: &Store,
    task: &str,
    role: Option<&Role>,
    warnings: &mut Vec<String>,
) -> Result<Spec> {
    let PlanContext { adapter, config, source, host, parent, .. } = context;
    let (options, tracking) = (&request.options, &config.settings.tracking);
    let (id, resumes) = (RunId::generate(), request.resume.as_deref().map(Resume::link));
    let scratch = scratch::plan(host, resumes.as_ref().map_or(&id, |resumes| &resumes.first));
    let nesting = nesting::nest(&id, request, context)?;
    let place = isolation::place(request, context, &id, &scratch, warnings)?;
    let instruction_mode = prompt::instruction_mode(task, request, adapter)?;
    let started_in = &request.resume.as_ref().map_or(source, |resume| &resume.last.spec().source).started_in;
    let can_report = request.mode != Mode::Call
        && options.output_schema.is_none()
        && !request.pass_through
        && instruction_mode == InstructionMode::Wrapped;
    Ok(Spec {
        pools: caps::pools(&id, request, context, store),
        gates: Vec::new(),
        name: options.name.clone().or_else(|| request.resume.as_ref()?.last.spec().name.clone()),
        from_project: project_commands(request),
        id,
        engine_is_chosen: request.engine_is_chosen,
        mode: request.mode,
        read_only: request.is_read_only(),
        pure: options.pure,
        structured: options.output_schema.is_some(),
        role: role.map(|role| role.used.clone()),
        group: options.group.clone(),
        workflow_agent_key: options.workflow_agent_key.clone(),
        source: Source { started_in: started_in.clone(), ..source.clone() },
        checkout: store.checkout.clone(),
        isolation: place.isolation,
        placement: place.placement,
        workspace: place.workspace,
        scratch,
        writable: confinement::existing_paths("--writable", &options.writable)?,
        grants: confinement::grants(request, context)?,
        instruction_mode,
        report_requested: can_report
            && options.completion_report.unwrap_or(tracking.completion_report.default_mode) == ReportMode::Markdown,
        forbid_commit: options.forbid_commit,
        setup: options.setup.clone(),
        verify: options.verify.clone(),
        retries: options.retries.unwrap_or(0),
        is_check_only: request.is_check_only,
        timeout: nesting.limit(options.timeout.map(u64::from)),
        idle_timeout: Some(options.idle_timeout.unwrap_or(tracking.idle_timeout_sec))
            .filter(|&limit| limit > 0 && !request.pass_through),
        resumes,
        follows: request.follows.as_ref().map(|(run, _)| run.clone()),
        fan_out: request.fan_out.clone(),
        reviewing: request.reviewing.clone(),
        is_for_base: request.is_for_base,
        nesting,
        recorded: !request.pass_through && (request.asks_for_record() || parent.is_some()),
        detached: options.detach,
        pass_through: request.pass_through,
    })
}

/// A resume's commands are the repository's for as long as they are those of the run before it.
fn project_commands(request: &Request) -> ProjectCommands {
    let Some(resume) = &request.resume else { return request.from_project.unwrap_or_default() };
    let is_projects = |spec: &Spec| spec.from_project.verify && spec.verify == request.options.verify;
    ProjectCommands { setup: false, verify: is_projects(resume.last.spec()) || is_projects(resume.previous.spec()) }
}
