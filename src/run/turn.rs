//! One start of a harness, until it and all that it started are gone.

use std::process::Command;

use super::commands;
use super::confinement::{Rings, Step, wrap_git};
use super::observer::{Facts, HarnessObserver};
use super::supervisor::Supervisor;
use super::verdict::{End, not_started, stopped};
use super::watch::{Exit, watch};
use crate::files::replace_whole;

use crate::harness::Transport;
use crate::harness::{EventReader, Feature, Opening};
use crate::model::SteerMethod;
use crate::model::{Failure, FailureKind, Session};
use crate::plan::{Environment, Prompt};
use crate::prelude::*;
use crate::sandbox::{self, Rules, Watch};
use crate::threads::blocking;

const FIRST_START_PATIENCE: Duration = Duration::from_secs(30);

pub struct Turn {
    pub prompt: Prompt,
    pub session: Option<Session>,
}

impl Supervisor<'_> {
    pub fn first_turn(&self) -> Turn {
        Turn { prompt: self.framed(self.plan.prompt.task.clone()), session: self.launch().engine.session.clone() }
    }

    /// `task`, with the run's framing around it.
    pub fn framed(&self, task: String) -> Prompt {
        let Prompt { role, before, after, .. } = &self.plan.prompt;
        let mut prompt = Prompt { role: role.clone(), before: before.clone(), task, after: after.clone() };
        if let Some(copy) = &self.copy {
            prompt.describe(&copy.review, &self.plan.spec.workspace);
        }
        prompt
    }

    pub async fn take_turn(&mut self, turn: &Turn) -> End {
        self.start_for_the_first_time().await;
        let rings = self.enter_sandbox(Step::Turn, false);
        let exit = match &rings {
            Ok(rings) => self.start_harness(turn, rings).await,
            Err(failure) => Err(failure.clone()),
        };
        let end = exit.map_or_else(End::NotStarted, End::Exited);

        self.leave_sandbox(&rings.unwrap_or_default(), &self.recorder.transcript.text());

        end
    }

    /// If this fails, so will the turn, and that says why.
    async fn start_for_the_first_time(&self) {
        let launch = self.launch();
        let due = launch.first_start.clone().filter(|first| !first.done.exists());
        let Some((first, program)) = due.zip(launch.program.path.clone()) else { return };
        let host = self.host.clone().with_variables(launch.profile_env.as_ref().unwrap_or(&BTreeMap::new()));
        let start = move || {
            let args = Vec::from_iter(first.args.iter().map(String::as_str));
            crate::probe::ask(&host, &program, &args, "", FIRST_START_PATIENCE).is_ok()
        };
        blocking(start).await;
    }

    async fn start_harness(&mut self, Turn { prompt, session }: &Turn, rings: &Rings) -> Result<Exit, Failure> {
        let (spec, launch) = (&self.plan.spec, self.launch());
        if let Some(stop) = self.stops.pending().await {
            return Err(stopped(stop, spec, &launch.engine.name));
        }
        if self.recorder.count_usage()
            && let Some(failure) = &self.recorder.meter.refusal
        {
            return Err(failure.clone());
        }
        let refused = |error| not_started(FailureKind::HarnessError, error);

        let method = if session.is_some() { SteerMethod::Session } else { SteerMethod::Brief };
        let task = prompt.task.clone() + &self.recorder.steers_for_prompt(session.is_some(), method);
        let prompt = launch.prompt_text(&Prompt { task, ..prompt.clone() });
        let program = launch.executable().map_err(refused)?;
        let session_id = session.as_ref().map(|session| session.id.as_str());
        let mut command = command_for(program, "", &launch.environment, rings.harness.as_ref(), &self.watch)?;
        wrap_git(spec, &mut command);
        command.args(launch.arguments(&prompt, session_id).map_err(refused)?).current_dir(&launch.start_in);

        let prompt_file = (launch.transport == Transport::File).then_some((&launch.prompt_file, &prompt));
        for (path, content) in launch.files.iter().map(|file| (&file.path, &file.content)).chain(prompt_file) {
            let written = replace_whole(path, content.as_bytes());
            written.context(Code::ChildLaunchFailed, format!("cannot write {}", path.display())).map_err(refused)?;
        }
        let commands = launch.handover.as_ref().zip(rings.commands.as_ref()).map(|(handover, rules)| {
            handover
                .write_files(spec, rules, &self.host)
                .and_then(|()| commands::listen(spec, rules, &self.watch, &self.host))
        });
        let commands = commands.transpose().map_err(|cause| no_sandbox(&cause))?;
        tracing::debug!(program = %program.display(), sandbox = %launch.engine.sandbox, "starting the harness");
        self.recorder.state.already_counted =
            session.as_ref().map(|session| session.already_counted).unwrap_or_default();
        let mut input = (launch.transport == Transport::Stdin).then_some(prompt);
        if let Some(protocol) = &launch.protocol {
            let opening =
                Opening { prompt: input.take().unwrap_or_default(), session: session_id, workspace: &spec.workspace };
            self.recorder.reader = EventReader::with(protocol.open(opening));
        }
        let facts = Facts {
            host: self.host.clone().with_variables(&launch.environment.set),
            session: session_id.or(launch.new_session.as_deref()).map(str::to_owned),
            interruption: if launch.resume_args.is_some() { SteerMethod::Session } else { SteerMethod::Brief },
            has_usage_in_files: launch.features.contains(&Feature::UsageInFiles),
            started: Timestamp::now(),
        };
        let (mut observer, input) = HarnessObserver::new(&mut self.recorder, facts, input, commands);
        let exit = watch(command, input, !spec.pass_through, &mut self.stops, &mut observer).await;
        if exit.is_ok() && !spec.pass_through {
            observer.finish();
        }
        exit.map_err(|cause| cannot_start(program, &cause))
    }
}

/// `program`, which may be a shell for `script`, with an environment and rules. There is no second try without those.
pub fn command_for(
    program: &Path,
    script: &str,
    environment: &Environment,
    rules: Option<&Rules>,
    watch: &Watch,
) -> Result<Command, Failure> {
    let mut command = match rules {
        Some(rules) => rules.command(program, watch).map_err(|cause| no_sandbox(&cause))?,
        None => Command::new(program),
    };
    environment.apply(&mut command, script);
    rules.inspect(|rules| rules.set_variables(&mut command));
    Ok(command)
}

pub(super) fn cannot_start(program: &Path, cause: &io::Error) -> Failure {
    if sandbox::refused_to_start(cause) {
        return no_sandbox(&"the kernel refused the rules");
    }
    let error = err!(ChildLaunchFailed, "cannot start {}: {cause}", program.display());
    let hint = if cause.kind() == io::ErrorKind::NotFound {
        "Install the interpreter that its first line names."
    } else {
        "Check that it runs by itself."
    };
    not_started(FailureKind::HarnessError, error.hint(hint))
}

pub(super) fn no_sandbox(cause: &dyn std::fmt::Display) -> Failure {
    let error = err!(SandboxUnavailable, "the sandbox did not start, so nothing was run: {cause}");
    not_started(FailureKind::Sandbox, error.hint("If delegate is itself running inside a sandbox, try it outside."))
}
