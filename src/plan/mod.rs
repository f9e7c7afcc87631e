//! From a [`Request`] to a [`Plan`]: a plain value that `dry-run` prints and the supervisor executes.
//!
//! Planning reads config and looks at the machine, but changes nothing.

mod environment;
mod isolation;
mod model;
mod prompt;
mod request;
mod schema;
mod validate;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::environment::Environment;
pub use self::isolation::Placement;
pub use self::model::{Effort, EffortCheck, EffortSource, Model};
pub use self::prompt::Prompt;
pub use self::request::{InstructionMode, Isolation, Mode, ReportMode, Request};
pub use self::schema::Schema;
pub use self::validate::{adapter_named, check_group};
use crate::config::{self, Config, Engine};
use crate::env_vars::PWD;
use crate::error::{Code, Error, Result};
use crate::harness::{Adapter, Arg, Job, PlannedFile, Transport};
use crate::host::Host;
use crate::sandbox::{self, Sandbox};
use crate::store::RunId;
use crate::text::reroot;
use crate::workspace::{Scratch, Source, copy};

/// Linux's limit on one argument, its closing NUL aside.
const LONGEST_ARGUMENT: usize = 128 * 1024 - 1;

/// What a run is. This part of a plan is kept in its record, so it holds no prompt and no variable's value.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub id: RunId,
    pub engine: String,
    pub mode: Mode,
    pub read_only: bool,
    pub pure: bool,
    pub structured: bool,
    pub model: Model,
    pub effort: Option<Effort>,
    pub fast: Option<bool>,
    pub agent: Option<String>,
    pub group: Option<String>,
    pub profile: Option<String>,
    pub workflow_agent_key: Option<String>,
    pub source: Source,
    pub isolation: Isolation,
    pub placement: Placement,
    /// The folder that the child works in.
    pub workspace: PathBuf,
    pub scratch: Scratch,
    pub sandbox: Sandbox,
    pub instruction_mode: InstructionMode,
    pub report_requested: bool,
    /// Seconds.
    pub timeout: Option<u64>,
    pub idle_timeout: Option<u64>,
    /// Whether it gets a record in `.delegate/`.
    pub recorded: bool,
    /// The harness prints straight to the user, and we see only its exit status.
    pub pass_through: bool,
    pub warnings: Vec<String>,
}

impl Spec {
    /// The git directories that the child may commit to.
    pub fn git_dirs(&self) -> Vec<PathBuf> {
        self.source
            .repo
            .as_ref()
            .filter(|_| self.mode == Mode::Work)
            .map(crate::git::Repo::git_dirs)
            .unwrap_or_default()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Plan {
    pub spec: Spec,
    pub program: Program,
    pub args: Vec<Arg>,
    pub start_in: PathBuf,
    pub environment: Environment,
    pub prompt: Prompt,
    pub transport: Transport,
    /// Where the prompt is written, for [`Transport::File`].
    pub prompt_file: PathBuf,
    pub files: Vec<PlannedFile>,
    pub confinement: Option<sandbox::Rules>,
    pub copy: Option<copy::Rules>,
    pub schema: Option<Schema>,
}

/// The harness's executable.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Program {
    /// As the config gives it.
    pub name: String,
    pub config_key: String,
    /// `None` if it is not installed, which only a dry run accepts.
    pub path: Option<PathBuf>,
}

/// Everything outside the request that a plan depends on.
pub struct Context {
    pub adapter: &'static Adapter,
    pub config: Config,
    pub source: Source,
    /// With the profile's variables set.
    pub host: Host,
    pub profile: Option<config::Profile>,
    engine: Engine,
    warnings: Vec<String>,
}

impl Context {
    pub fn gather(request: &Request) -> Result<Self> {
        let adapter = adapter_named(&request.engine, Code::InvalidEngine)?;
        validate::check(request, adapter)?;
        let host = Host::current()?;
        config::require_overlay(&host)?;
        let config = Config::load(&host)?;
        let engine = config.engine(adapter)?;
        let source = Source::locate(request.cwd.as_deref())?;
        if request.mode != Mode::Call {
            source.refuse_windows_git(&host)?;
        }
        let mut warnings = config.warnings.clone();
        warnings.extend(unapplied_config(&source, &host, &config));
        let profile = config.settings.profiles.select(request.auth_profile.as_deref(), &host, &mut warnings)?;
        profile.as_ref().map_or(Ok(()), |profile| engine.harness.check_profile(profile))?;
        let host = host.with_variables(profile.as_ref().map_or(&BTreeMap::new(), |profile| &profile.env));
        Ok(Self { adapter, config, source, host, profile, engine, warnings })
    }

    /// The executable, and the words that the config puts before the adapter's.
    fn program(&self) -> (Program, &[String]) {
        let binary = std::slice::from_ref(&self.engine.shared.binary);
        let (key, words) = self.engine.harness.command_prefix().unwrap_or(("binary", binary));
        let (name, leading) = words.split_first().unwrap_or((&binary[0], &[]));
        let path = self.host.find_program(name).filter(|path| path.to_str().is_some());
        (Program { name: name.clone(), config_key: format!("{}.{key}", self.adapter.name), path }, leading)
    }
}

fn unapplied_config(source: &Source, host: &Host, config: &Config) -> Option<String> {
    let path = source.root.join(crate::store::FOLDER).join("config.json").canonicalize().ok()?;
    let is_applied = [Some(&config::user_path(host)), config.source.as_ref()]
        .into_iter()
        .flatten()
        .any(|applied| applied.canonicalize().is_ok_and(|applied| applied == path));
    (!is_applied).then(|| {
        format!(
            "{} is not applied, as a repository may not configure delegate; to trust it, name it in DELEGATE_CONFIG",
            path.display()
        )
    })
}

/// Says whether a program exits 0 when run with these arguments.
pub type Probe<'a> = &'a dyn Fn(&Host, &Path, &[&str]) -> bool;

impl Plan {
    pub fn build(request: &Request, context: &Context, probe: Probe) -> Result<Self> {
        let Context { adapter, config, source, host, profile, engine, .. } = context;
        let settings = &config.settings;
        let mut task = prompt::clean(&request.prompt)?;
        let instruction_mode = prompt::instruction_mode(&task, request, adapter)?;
        let (model, effort) =
            model::choose(request, adapter, engine, settings.reasoning.capabilities.get(adapter.name))?;
        let schema = request.output_schema.as_deref().map(Schema::read).transpose()?;
        let policy = settings.policy.resolve(adapter.name, request.mode, request.is_read_only());
        let id = RunId::generate();
        let scratch = Scratch::plan(host, &id);
        let mut warnings = context.warnings.clone();
        let place = isolation::place(request, context, &scratch, &mut warnings)?;
        let (program, leading) = context.program();
        let sandbox = isolation::sandbox(request, context, &policy, |args| {
            let args: Vec<&str> = leading.iter().map(String::as_str).chain(args.iter().copied()).collect();
            program.path.as_ref().is_none_or(|path| probe(host, path, &args))
        })?;
        let report_mode = request.completion_report.unwrap_or(settings.tracking.completion_report.default_mode);
        let can_report = request.mode != Mode::Call
            && schema.is_none()
            && !request.pass_through
            && instruction_mode == InstructionMode::Wrapped;
        let mut spec = Spec {
            id,
            engine: adapter.name.to_owned(),
            mode: request.mode,
            read_only: request.is_read_only(),
            pure: request.pure,
            structured: schema.is_some(),
            model,
            effort,
            fast: request.fast,
            agent: request.agent.clone(),
            group: request.group.clone(),
            profile: profile.as_ref().map(|profile| profile.name.clone()),
            workflow_agent_key: request.workflow_agent_key.clone(),
            source: source.clone(),
            isolation: place.isolation,
            placement: place.placement,
            workspace: place.workspace,
            scratch,
            sandbox,
            instruction_mode,
            report_requested: can_report && report_mode == ReportMode::Markdown,
            timeout: request.timeout.map(u64::from),
            idle_timeout: Some(request.idle_timeout.unwrap_or(settings.tracking.idle_timeout_sec))
                .filter(|&limit| limit > 0 && !request.pass_through),
            recorded: !request.pass_through && (request.mode != Mode::Call || request.group.is_some()),
            pass_through: request.pass_through,
            warnings,
        };
        let confinement = isolation::rules(request, context, &mut spec)?;
        if spec.mode != Mode::Call && spec.workspace != source.root {
            task = source.spellings(host).iter().fold(task, |task, spelling| reroot(&task, spelling, &spec.workspace));
        }

        let job = Job {
            read_only: spec.read_only,
            pure: spec.pure,
            keep_session: spec.mode != Mode::Call,
            plain_output: request.pass_through,
            model: spec.model.resolved.as_deref(),
            effort: spec.effort.as_ref().map(|effort| effort.level.as_str()),
            fast: spec.fast,
            agent: spec.agent.as_deref(),
            schema: schema.as_ref().map(|schema| &schema.0),
            policy,
            sandbox,
            workspace: &spec.workspace,
            git_dirs: &spec.git_dirs(),
            files: &spec.scratch.files(),
            host,
        };
        let (invocation, prompt_file) = (engine.harness.invocation(&job)?, job.prompt_file());
        let start_in = invocation.start_in.unwrap_or_else(|| spec.workspace.clone());
        let mut environment =
            Environment::for_run(&spec, profile.as_ref().map_or(&BTreeMap::new(), |profile| &profile.env), host);
        environment.set.extend(invocation.env);
        environment.set.entry(PWD.to_owned()).and_modify(|pwd| *pwd = start_in.to_string_lossy().into_owned());
        spec.warnings.extend(invocation.warnings);

        let plan = Self {
            program,
            args: leading.iter().cloned().map(Arg::Word).chain(invocation.args).collect(),
            start_in,
            environment,
            prompt: Prompt::frame(task, &spec),
            transport: adapter.transport,
            prompt_file,
            files: invocation.files,
            confinement,
            copy: (spec.placement == Placement::Copy).then(|| copy::Rules {
                limits: settings.safe_copy,
                withheld: adapter.withheld.iter().map(|&name| name.to_owned()).collect(),
                confined: sandbox != Sandbox::None,
            }),
            schema,
            spec,
        };
        plan.arguments(&plan.prompt)?;
        Ok(plan)
    }

    /// The arguments as the harness gets them, the prompt among them if that is its transport.
    pub fn arguments(&self, prompt: &Prompt) -> Result<Vec<String>> {
        let engine = &self.spec.engine;
        let fill = |arg: &Arg| match (arg, arg.with_prompt(|| prompt.text())) {
            (_, word) if word.len() <= LONGEST_ARGUMENT => Ok(word),
            (Arg::Prompt { .. }, word) => {
                let message = format!(
                    "the prompt is {} bytes, and {engine} takes it as an argument, whose limit is 128 KiB",
                    word.len()
                );
                Err(Error::new(Code::PromptTooLarge, message)
                    .hint("Put the bulk in a file that the prompt names, or use another engine."))
            }
            (Arg::Word(_), _) => {
                let message = format!("{engine} takes the schema as an argument, whose limit is 128 KiB");
                Err(Error::new(Code::InvalidOutputSchema, message).hint("Shorten the schema, or use another engine."))
            }
        };
        self.args.iter().map(fill).collect()
    }

    /// Where the harness is installed.
    pub fn executable(&self) -> Result<&Path> {
        let Program { name, config_key, path } = &self.program;
        path.as_deref().ok_or_else(|| {
            let place = if name.contains('/') { "is not an executable file" } else { "is not on PATH" };
            let mut error = Error::new(Code::MissingBinary, format!("{name} {place}"));
            if let Some(adapter) = crate::harness::find(&self.spec.engine) {
                error = error.hint(format!("Install {}: {}", adapter.title, adapter.install));
            }
            error
                .hint(format!("Or give its path as {config_key} in your config."))
                .detail("binary", name.as_str())
                .detail("configKey", config_key.as_str())
        })
    }
}
