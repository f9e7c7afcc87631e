//! One start of a harness, until it and all that it started are gone.

use std::process::Command;

use super::commands;
use super::confinement::{Rings, Step};
use super::recorder::HarnessObserver;
use super::supervisor::Supervisor;
use super::verdict::{End, not_started, stopped};
use super::watch::{Exit, watch};
use crate::files::replace_whole;
use crate::harness::{PastTurn, Transport};
use crate::model::{Failure, FailureKind, Session};
use crate::plan::{Environment, Prompt};
use crate::prelude::*;
use crate::sandbox::{self, Rules, Watch};
use crate::text::is_plain;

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
        let started = Timestamp::now();
        let rings = self.enter_sandbox(Step::Turn);
        let exit = match &rings {
            Ok(rings) => self.start_harness(turn, rings).await,
            Err(failure) => Err(failure.clone()),
        };
        let end = exit.map_or_else(End::NotStarted, End::Exited);
        self.recorder.end_of_output();
        self.leave_sandbox(&rings.unwrap_or_default(), &self.recorder.transcript.text());
        if matches!(end, End::Exited(_)) && !self.plan.spec.pass_through {
            self.read_session_files(started);
        }
        end
    }

    fn read_session_files(&mut self, started: Timestamp) {
        let host = &self.host.clone().with_variables(&self.launch().environment.set);
        let session = self.recorder.transcript.activity.session_id.as_deref().filter(|id| is_plain(id, "_-"));
        let turn = PastTurn { host, workspace: &self.plan.spec.workspace, session, started };
        let events = self.recorder.reader.decoder.after_exit(&turn);
        self.recorder.emit(events);
    }

    async fn start_harness(&mut self, Turn { prompt, session }: &Turn, rings: &Rings) -> Result<Exit, Failure> {
        let (spec, launch) = (&self.plan.spec, self.launch());
        if let Some(stop) = self.stops.pending().await {
            return Err(stopped(stop, spec, &launch.engine.name));
        }
        let refused = |error| not_started(FailureKind::HarnessError, error);
        let (program, prompt) = (launch.executable().map_err(refused)?, launch.prompt_text(prompt));
        let session_id = session.as_ref().map(|session| session.id.as_str());
        let mut command = command_for(program, "", &launch.environment, rings.harness.as_ref(), &self.watch)?;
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
        let session = session_id.or(launch.new_session.as_deref()).map(str::to_owned);
        let mut observer = HarnessObserver { recorder: &mut self.recorder, session, commands };
        let input = (launch.transport == Transport::Stdin).then_some(prompt);
        let exit = watch(command, input, !spec.pass_through, &mut self.stops, &mut observer).await;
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
