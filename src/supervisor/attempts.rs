//! Starts the harness, and starts one again in the three cases that call for it: a fallback that the user asked
//! for, an answer that missed its schema, and a session that turns out to be gone. Each is listed in the result.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;

use super::outcome::{End, Evidence, not_started, stopped};
use super::prepare::Prepared;
use super::process::{self, Exit};
use super::run::{Supervisor, read_work};
use crate::error::{Code, Context, Error};
use crate::harness::{self, Fault, Transport};
use crate::plan::{Environment, Prompt, Session, Spec, brief};
use crate::store::{Failure, FailureKind};
use crate::workspace::changes::Changes;
use crate::{git, sandbox};

/// What the next start of a harness is.
struct Turn {
    prompt: Prompt,
    session: Option<Session>,
}

pub async fn run(supervisor: &mut Supervisor<'_>, prepared: &Prepared) -> End {
    let plan = supervisor.plan;
    let mut prompt = plan.prompt.clone();
    if let Some(copy) = &prepared.copy {
        prompt.describe(&copy.review, &plan.spec.workspace);
    }
    let whole_task = plan.task_with_brief.as_ref().unwrap_or(&plan.prompt.task);
    let asking = |task: String| Prompt { task, ..prompt.clone() };
    let session = plan.spec.resumes.as_ref().and_then(|resumes| resumes.session.clone());
    let mut turn = Turn { prompt: prompt.clone(), session };
    let (mut fallbacks, mut corrections) = (plan.fallbacks.iter(), 0..plan.corrections);
    let mut last_words = None;
    loop {
        confine_git(supervisor, prepared);
        let end = start(supervisor, &turn).await.map_or_else(End::NotStarted, End::Exited);
        supervisor.recorder.transcript.finish();
        let (spec, transcript) = (&supervisor.recorder.manifest.spec, &supervisor.recorder.transcript);
        let story = &transcript.story;
        let Some(failure) = Evidence::of_turn(spec, transcript, &end, plan.schema.as_ref()).failure() else {
            return end;
        };
        last_words = story.model_replied.then(|| story.text()).or(last_words);
        let mut next_spec = spec.clone();
        turn = match failure.kind {
            FailureKind::Auth | FailureKind::UsageLimit => {
                let Some((fallback, launch)) = fallbacks.next() else { return end };
                let mut warnings = next_spec.warnings;
                warnings.extend(fallback.warnings.iter().filter(|new| !spec.warnings.contains(new)).cloned());
                next_spec = Spec { warnings, ..fallback.clone() };
                let baseline = prepared.baseline().cloned();
                // If they cannot be read now, the capture at the end says so.
                let changes = read_work(&mut supervisor.stops, move || baseline?.capture().ok()).await;
                let task = hand_over(whole_task, &failure, last_words.as_deref(), &changes.unwrap_or_default());
                supervisor.launch = launch;
                Turn { prompt: asking(task), session: None }
            }
            FailureKind::Schema if corrections.next().is_some() => {
                let id = story.activity.session_id.as_ref().or(turn.session.as_ref().map(|session| &session.id));
                let adapter = harness::find(&spec.engine).filter(|_| supervisor.launch.resume_args.is_some());
                let session = id.zip(adapter).and_then(|(id, adapter)| Session::new(id, story.activity.usage, adapter));
                let forgotten =
                    session.is_none().then(|| (spec.read_only.then_some(whole_task.as_str()), story.last_message()));
                let task = brief::correction(&failure.error.message, forgotten);
                Turn {
                    prompt: Prompt { role: String::new(), before: String::new(), task, after: String::new() },
                    session,
                }
            }
            // Only when the harness says so. If it merely does nothing, we cannot tell what became of the prompt.
            FailureKind::HarnessError
                if !story.model_replied && Fault::says_session_is_gone(&failure.error.message) =>
            {
                let resumed_session = next_spec.resumes.as_mut().and_then(|resumes| resumes.session.take());
                if resumed_session.is_none() || turn.session.is_none() {
                    return end;
                }
                next_spec.warnings.push("the earlier session is gone, so this run starts from a brief".to_owned());
                Turn { prompt: asking(whole_task.clone()), session: None }
            }
            _ => return end,
        };
        if let Err(error) = supervisor.recorder.next_attempt(failure, next_spec) {
            return End::NotStarted(not_started(FailureKind::HarnessError, error));
        }
    }
}

fn confine_git(supervisor: &Supervisor, prepared: &Prepared) {
    if let Some((rules, baseline)) = supervisor.launch.shell.after_agent.as_ref().zip(prepared.baseline()) {
        let writable = [&rules.writable, &[baseline.folder().to_owned()][..]].concat();
        git::confine(sandbox::Rules { writable, ..rules.clone() }, &supervisor.plan.spec.scratch.temp);
    }
}

/// The task for a fallback, with whatever the agents before it got done.
fn hand_over(task: &str, failure: &Failure, last_words: Option<&str>, changes: &Changes) -> String {
    if last_words.is_none() && changes.deltas.is_empty() {
        return task.to_owned();
    }
    let progress = brief::Progress {
        failure: Some(&failure.error.message),
        last_answer: last_words.unwrap_or_default(),
        changes: &changes.deltas,
    };
    format!("{task}\n\nAnother agent began this task. {}", progress.describe())
}

async fn start(supervisor: &mut Supervisor<'_>, turn: &Turn) -> Result<Exit, Failure> {
    let Supervisor { plan, launch, stops, recorder, .. } = supervisor;
    let Turn { prompt, session } = turn;
    if let Some(stop) = stops.pending().await {
        return Err(stopped(stop, &plan.spec));
    }
    let refused = |error| not_started(FailureKind::HarnessError, error);
    let (program, prompt) = (launch.executable().map_err(refused)?, launch.prompt_text(prompt));
    let session_id = session.as_ref().map(|session| session.id.as_str());
    let mut command = command_for(program, &launch.environment, launch.confinement.as_ref())?;
    command.args(launch.arguments(&prompt, session_id).map_err(refused)?).current_dir(&launch.start_in);

    let prompt_file = (launch.transport == Transport::File).then_some((&launch.prompt_file, &prompt));
    for (path, content) in launch.files.iter().map(|file| (&file.path, &file.content)).chain(prompt_file) {
        write_private(path, content)
            .context(Code::ChildLaunchFailed, format!("cannot write {}", path.display()))
            .map_err(refused)?;
    }
    recorder.transcript.story.activity.session_id = session_id.or(launch.new_session.as_deref()).map(str::to_owned);
    recorder.state.already_counted = session.as_ref().map(|session| session.already_counted).unwrap_or_default();
    let input = (launch.transport == Transport::Stdin).then_some(prompt);
    process::watch(command, input, !plan.spec.pass_through, stops, recorder)
        .await
        .map_err(|cause| cannot_start(program, &cause))
}

/// `program` with an environment and a confinement. There is no second try without the sandbox.
pub(super) fn command_for(
    program: &Path,
    environment: &Environment,
    confinement: Option<&sandbox::Rules>,
) -> Result<Command, Failure> {
    let mut command = match confinement {
        Some(rules) => rules.command(program).map_err(|cause| no_sandbox(&cause))?,
        None => Command::new(program),
    };
    environment.apply(&mut command);
    Ok(command)
}

pub(super) fn cannot_start(program: &Path, cause: &io::Error) -> Failure {
    if sandbox::refused_to_start(cause) {
        return no_sandbox(&"the kernel refused the rules");
    }
    let error = Error::new(Code::ChildLaunchFailed, format!("cannot start {}: {cause}", program.display()));
    let hint = if cause.kind() == io::ErrorKind::NotFound {
        "Install the interpreter that its first line names."
    } else {
        "Check that it runs by itself."
    };
    not_started(FailureKind::HarnessError, error.hint(hint))
}

fn no_sandbox(cause: &dyn std::fmt::Display) -> Failure {
    let error = Error::new(Code::SandboxUnavailable, format!("the sandbox did not start, so nothing was run: {cause}"));
    not_started(FailureKind::Sandbox, error.hint("If delegate is itself running inside a sandbox, try it outside."))
}

fn write_private(path: &Path, content: &str) -> io::Result<()> {
    crate::workspace::remove(path)?;
    fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?.write_all(content.as_bytes())
}
