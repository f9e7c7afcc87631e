//! How one harness is started for a run.

use super::caps;
use super::confinement::Confinement;
use super::{Environment, PlanContext, Program, Request, Schema, instructions, model, nesting};
use crate::config::Engine;
use crate::env_vars::PWD;
use crate::harness::FirstStart;
use crate::harness::Protocol;
use crate::harness::{Adapter, Arg, Feature, Job, PlannedFile, ToolLimits, Transport};
use crate::model::{EngineSpec, InstructionMode, Mode, Placement, ResetWait, Spec};
use crate::prelude::*;
use crate::probe;
use crate::sandbox::Footprint;
use crate::sandbox::handover::Handover;
use crate::text::{shell_path, shell_word};
use crate::workspace::reroute::Reroute;

/// Linux's limit on one argument, its closing NUL aside.
const LONGEST_ARGUMENT: usize = 128 * 1024 - 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub engine: EngineSpec,
    pub trigger: Trigger,
    pub program: Program,
    pub args: Vec<Arg>,
    /// The same for continuing a session, if the harness keeps one.
    pub resume_args: Option<Vec<Arg>>,
    /// The id that `args` give their session.
    pub new_session: Option<String>,
    pub start_in: PathBuf,
    pub environment: Environment,
    pub transport: Transport,
    pub protocol: Option<Protocol>,
    pub first_start: Option<FirstStart>,
    pub features: Vec<Feature>,
    /// Where the prompt is written, for [`Transport::File`].
    pub prompt_file: PathBuf,
    pub files: Vec<PlannedFile>,
    pub footprint: Footprint,
    pub handover: Option<Handover>,
    /// Joins the framing: what this harness must be told, and others need not.
    pub notes: Vec<String>,
    /// Ends the prompt, if the harness cannot be given the schema by a flag.
    pub schema_instructions: Option<String>,
    /// The profile's variables, which `environment` has too.
    pub profile_env: Option<BTreeMap<String, String>>,
    /// For the set-up and the check.
    pub shell_environment: Environment,
}

/// When a launch is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trigger {
    First,
    /// `--fallback`, or another account: after a usage limit or a rejected login.
    SpentAccount,
    /// One of [`Request::alternatives`].
    AnyFailure,
}

/// What all of a run's launches have in common.
pub(super) struct Common<'a> {
    pub spec: &'a Spec,
    pub schema: Option<&'a Schema>,
    pub tools: Option<&'a ToolLimits>,
    pub warnings: &'a [String],
}

impl Common<'_> {
    /// The role's limits as this engine is held to them. One that it cannot be held to refuses the launch.
    fn tools_on(&self, adapter: &Adapter, engine: &Engine) -> Result<Option<ToolLimits>> {
        let (Some(limits), Some(role)) = (self.tools, &self.spec.role) else { return Ok(None) };
        let refusal =
            |what: &str| err!(UnsupportedRole, "{} cannot be held to {what} of the role {}", adapter.name, role.name);
        if !adapter.supports(Feature::ToolList) {
            return Err(refusal("the tools").hint("Use another engine, or a role that does not limit its tools."));
        }
        let held = limits.on(&*engine.harness, self.spec.read_only).map_err(|pattern| {
            refusal(&format!("the pattern {pattern}"))
                .hint("Allow or deny that tool whole, or use an engine that takes the pattern. claude takes most.")
        });
        held.map(Some)
    }
}

impl Launch {
    pub(super) fn build(request: &Request, context: &PlanContext, common: &Common, trigger: Trigger) -> Result<Self> {
        let spec = common.spec;
        let PlanContext { adapter, config, host, profile, engine, .. } = context;
        nesting::check_engine(&spec.nesting.limits, adapter.name)?;
        let tools = common.tools_on(adapter, engine)?;
        let policy = config.settings.policy.resolve(adapter.name, spec.mode, spec.read_only);
        let (program, leading) = Program::find(adapter, engine, host, spec.read_only);
        let program = program.confirmed(adapter, &leading, host);
        let mut warnings = common.warnings.to_vec();
        let (model, effort) = model::choose(request, context, &mut warnings)?;
        let prices = config.settings.prices.for_engine(adapter.name, &config.engine_names());
        caps::check(spec, context, model.resolved.as_deref(), &prices)?;
        let confinement = Confinement::plan(request, context, spec, &policy, |args| {
            let args: Vec<&str> = leading.iter().map(String::as_str).chain(args.iter().copied()).collect();
            program.path.as_ref().is_none_or(|path| probe::sandbox_starts(host, path, &args))
        })?;
        let Confinement { sandbox, guarantees, handover, footprint, warnings: gaps } = confinement;
        let footprint = Footprint { program: program.path.clone(), model: model.resolved.clone(), ..footprint };
        warnings.extend(gaps);
        let native_schema = common.schema.and_then(|schema| engine.harness.native_schema(&schema.0));

        let may_wait = request.options.wait_for_reset.and_then(ResetWait::most).is_some();
        let is_metered = !spec.pools.is_empty();
        let needs_session = may_wait || (is_metered && adapter.supports(Feature::UsageInFiles));
        let job = Job {
            read_only: spec.read_only,
            pure: spec.pure,
            keep_session: spec.mode != Mode::Call || (needs_session && !spec.pure),
            resume: false,
            tools: tools.as_ref(),
            plain_output: spec.pass_through,
            is_command: spec.instruction_mode == InstructionMode::SlashPassthrough,
            is_metered,
            model: model.resolved.as_deref(),
            effort: effort.as_ref().map(|effort| effort.level.as_str()),
            fast: request.options.fast,
            agent: request.options.agent.as_deref(),
            schema: native_schema.as_ref(),
            policy,
            sandbox,
            handover: handover.as_ref(),
            workspace: &spec.workspace,
            source: &spec.source.root,
            git_dirs: &if spec.forbid_commit { Vec::new() } else { spec.git_dirs() },
            files: &spec.scratch.files(),
            temp: &spec.scratch.temp,
            host,
        };
        let invocation = engine.harness.invocation(&job)?;
        let interactive = engine.harness.interactive_resume(&job).filter(|_| job.keep_session);
        let is_acp = matches!(invocation.protocol, Some(Protocol::Acp(_)));
        let can_resume = (interactive.is_some() || is_acp) && adapter.supports(Feature::Sessions);
        let resumed = can_resume.then(|| engine.harness.invocation(&Job { resume: true, ..job })).transpose()?;
        let prompt_file = job.prompt_file();
        // A safe run's copy, like a call's folder, is gone by the time that a person opens the session.
        let (folder, interactive) = match spec.placement {
            Placement::Copy => (&spec.source.root, engine.harness.interactive_resume_in(&job, &spec.source.root)),
            Placement::EmptyFolder => (&spec.workspace, None),
            _ => (&spec.workspace, interactive),
        };

        let no_profile = BTreeMap::new();
        let profile_env = profile.as_ref().map_or(&no_profile, |profile| &profile.env);
        let start_in = invocation.start_in.unwrap_or_else(|| spec.workspace.clone());
        let reroute = Reroute::for_run(spec, host, &footprint.state);
        let shell_environment = Environment::for_run(spec, sandbox, profile_env, reroute, host);
        let mut environment = shell_environment.clone();
        environment
            .set
            .extend(handover.iter().flat_map(Handover::variables).map(|(name, value)| (name.to_owned(), value)));
        environment.set.extend(invocation.env);
        environment.set.entry(PWD.to_owned()).and_modify(|pwd| *pwd = start_in.to_string_lossy().into_owned());
        warnings.extend(invocation.warnings);
        let mut notes = Vec::from_iter(invocation.advice.map(str::to_owned));
        // A review gives them itself, as the base has them.
        if spec.mode == Mode::Safe && spec.reviewing.is_none() && adapter.supports(Feature::LosesInstructions) {
            notes.extend(instructions::of_root(&spec.source));
        }
        notes.retain(|_| spec.instruction_mode == InstructionMode::Wrapped);
        let interactive_resume = interactive.map(|words| {
            // A folder says where the session is kept. Any other value may be private, and this is recorded.
            let folders = profile_env.iter().filter(|(_, value)| Path::new(value).is_absolute());
            let variables: Vec<String> = folders.map(|(name, value)| format!("{name}={value}")).collect();
            let env = (!variables.is_empty()).then(|| "env".to_owned()).into_iter().chain(variables);
            let words = env.chain([program.name.clone()]).chain(leading.iter().cloned()).chain(words);
            let command: Vec<String> = words.map(|word| shell_word(&word).into_owned()).collect();
            format!("cd {} && {}", shell_path(folder), command.join(" "))
        });

        let with_leading = |args: Vec<Arg>| leading.iter().cloned().map(Arg::Word).chain(args).collect();
        let mut engine = EngineSpec {
            name: adapter.name.to_owned(),
            model,
            effort,
            fast: request.options.fast,
            agent: request.options.agent.clone(),
            profile: profile.as_ref().map(|profile| profile.name.clone()),
            sandbox,
            guarantees: Some(guarantees),
            session: None,
            interactive_resume,
            prices,
            warnings,
        };
        // Another harness, or another account, has no part in the earlier session.
        if let Some(resume) = request.resume.as_ref().filter(|_| trigger == Trigger::First) {
            match resume.session_for(spec, &engine, adapter, resumed.is_some()) {
                Ok(session) => engine.session = Some(session),
                Err(obstacle) => engine
                    .warnings
                    .push(format!("this run starts from a brief, not from the earlier session, as {obstacle}")),
            }
        }
        Ok(Self {
            engine,
            trigger,
            program,
            args: with_leading(invocation.args),
            resume_args: resumed.map(|resumed| with_leading(resumed.args)),
            new_session: invocation.new_session,
            start_in,
            environment,
            transport: adapter.transport,
            protocol: invocation.protocol,
            first_start: invocation.first_start.filter(|_| sandbox.is_ours()),
            features: adapter.features.to_vec(),
            prompt_file,
            files: invocation.files,
            shell_environment,
            profile_env: profile.as_ref().map(|profile| profile.env.clone()),
            footprint,
            handover,
            notes,
            schema_instructions: common.schema.filter(|_| native_schema.is_none()).map(Schema::instructions),
        })
    }

    /// The text that this harness is sent.
    pub fn prompt_text(&self, prompt: &super::Prompt) -> String {
        let instructions = self.schema_instructions.as_ref().map(|instructions| format!("\n\n{instructions}"));
        let before = Vec::from_iter(
            [&prompt.before].into_iter().chain(&self.notes).map(String::as_str).filter(|it| !it.is_empty()),
        );
        super::Prompt { before: before.join("\n"), ..prompt.clone() }.text() + &instructions.unwrap_or_default()
    }

    /// The arguments as the harness gets them, the prompt among them if that is its transport.
    pub fn arguments(&self, prompt: &str, session: Option<&str>) -> Result<Vec<String>> {
        let engine = &self.engine.name;
        let fill = |arg: &Arg| match (arg, arg.fill(prompt, session.unwrap_or_default())) {
            (_, word) if word.len() <= LONGEST_ARGUMENT => Ok(word),
            (Arg::Prompt { .. }, word) => {
                let size = word.len();
                let message =
                    format!("the prompt is {size} bytes, and {engine} takes it as an argument, whose limit is 128 KiB");
                Err(Error::new(Code::PromptTooLarge, message)
                    .hint("Put the bulk in a file that the prompt names, or use another engine."))
            }
            _ => Err(err!(InvalidOptionValue, "one of the arguments for {engine} is past the limit of 128 KiB")
                .hint("Shorten the role's patterns, or the engine's command in your config.")),
        };
        session.and(self.resume_args.as_ref()).unwrap_or(&self.args).iter().map(fill).collect()
    }

    /// Where the harness is installed.
    pub fn executable(&self) -> Result<&Path> {
        let Program { name, config_key, path, mistaken } = &self.program;
        path.as_deref().ok_or_else(|| {
            let place = if name.contains('/') { "is not an executable file" } else { "is not on PATH" };
            let mut error =
                Error::new(Code::MissingBinary, mistaken.clone().unwrap_or_else(|| format!("{name} {place}")));
            if let Some(adapter) = crate::harness::shipped().find(|it| config_key.split('.').next() == Some(it.name)) {
                error = error.hint(format!("Install {}: {}", adapter.title, adapter.install));
            }
            let error = error.hint(format!("Or give its path as {config_key} in your config."));
            error.detail("binary", name.as_str()).detail("configKey", config_key.as_str())
        })
    }
}
