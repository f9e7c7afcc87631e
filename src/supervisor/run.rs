//! One run, from its plan to its outcome.

use std::fs;
use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rustix::process::Signal;

use super::conclude::Conclusion;
use super::link::{Finished, FromLauncher, Link};
use super::lost;
use super::outcome::{self, End};
use super::process::{self, Exit};
use super::recorder::Recorder;
use super::stops::Stops;
use super::tree::Tree;
use crate::error::{Code, Context, Error, Result};
use crate::harness::Transport;
use crate::host::Host;
use crate::plan::{Mode, Placement, Plan, adapter_named};
use crate::sandbox;
use crate::store::{Failure, FailureKind};
use crate::workspace::changes::Baseline;
use crate::workspace::copy::{self, Copy};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub async fn supervise(plan: &Plan, link: &Link, launcher: FromLauncher) -> Result<Finished> {
    let spec = &plan.spec;
    let host = Host::current()?;
    let mut stops = Stops::new(launcher, spec.timeout).context(Code::ChildLaunchFailed, "cannot listen for signals")?;
    lost::sweep(&host);
    let scratch = spec
        .scratch
        .create()
        .and_then(|guard| stops.listen_at(&spec.scratch.control()).map(|()| guard))
        .map_err(|cause| {
            Error::new(
                Code::ChildLaunchFailed,
                format!("cannot create {} and {}: {cause}", spec.scratch.root.display(), spec.scratch.temp.display()),
            )
            .hint("Set XDG_CACHE_HOME and TMPDIR to folders that you can write to.")
        })?;
    let mut recorder = Recorder::start(spec, adapter_named(&spec.engine, Code::InvalidEngine)?, link)?;

    let (prepared, readiness) = prepare(plan, &host, &mut stops, &recorder).await;
    recorder.state.warnings.extend(prepared.warnings.iter().cloned());
    let end = match readiness {
        Ok(()) => {
            run_harness(plan, &prepared, &mut stops, &mut recorder).await.map_or_else(End::NotStarted, End::Exited)
        }
        Err(failure) => End::NotStarted(failure),
    };
    recorder.close_logs();

    let mut conclusion =
        Conclusion::new(&recorder.record, &recorder.manifest, &recorder.transcript, recorder.state.clone(), end);
    if let Some(baseline) = &prepared.baseline {
        conclusion.capture_changes(baseline);
    }
    conclusion.keep_artifacts(&host);
    let verdict = conclusion.verdict(plan.schema.as_ref());
    // Whoever sees the run ended must find nothing of it left.
    if let Some(copy) = prepared.copy {
        copy.release();
    }
    drop(scratch);
    Ok(conclusion.seal(verdict))
}

#[derive(Default)]
struct Prepared {
    copy: Option<Copy>,
    baseline: Option<Baseline>,
    warnings: Vec<String>,
}

/// Sets up the workspace on another thread, so that a stop is heard even if git hangs.
async fn prepare(
    plan: &Plan,
    host: &Host,
    stops: &mut Stops,
    recorder: &Recorder<'_>,
) -> (Prepared, Result<(), Failure>) {
    let progress = Arc::new(copy::Progress::default());
    let (spec, rules, host, shared) = (plan.spec.clone(), plan.copy.clone(), host.clone(), Arc::clone(&progress));
    let mut work = tokio::task::spawn_blocking(move || {
        let mut prepared = Prepared::default();
        if let Some(rules) = rules {
            let mut copy = Copy::create(&spec.source, &spec.scratch, &rules, &host, &shared)?;
            prepared.warnings = std::mem::take(&mut copy.warnings);
            prepared.copy = Some(copy);
        } else if spec.placement == Placement::EmptyFolder {
            fs::create_dir(&spec.workspace).context(Code::ChildLaunchFailed, "cannot create the call's folder")?;
        } else if spec.mode == Mode::Work && spec.recorded && !spec.source.is_everything(&host) {
            match Baseline::record(
                &spec.source,
                &spec.scratch.root.join("baseline"),
                vec![host.cache.clone(), spec.scratch.temp.clone()],
            ) {
                Ok(baseline) => prepared.baseline = Some(baseline),
                Err(error) => prepared.warnings.push(format!("what the run changes will be unknown: {error}")),
            }
        }
        Ok(prepared)
    });
    let mut stop = None;
    let done = loop {
        tokio::select! {
            done = &mut work => break done.context(Code::SafeWorkspaceCreateFailed, "setting up the workspace crashed").flatten(),
            given = stops.next(), if stop.is_none() => stop = Some(given),
            () = tokio::time::sleep(PROGRESS_INTERVAL) => {
                let counts = (progress.done.load(Ordering::Relaxed), progress.total.load(Ordering::Relaxed));
                recorder.announce(plan.copy.as_ref().map(|_| counts));
            }
        }
        if stop.is_some() {
            progress.stop.store(true, Ordering::Relaxed);
            Tree::new().signal(Signal::KILL);
        }
    };
    match (stops.pending().await, done) {
        (Some(stop), done) => (done.unwrap_or_default(), Err(outcome::stopped(stop, &plan.spec))),
        (None, Ok(prepared)) => (prepared, Ok(())),
        (None, Err(error)) => (Prepared::default(), Err(outcome::not_started(FailureKind::Sandbox, error))),
    }
}

async fn run_harness(
    plan: &Plan,
    prepared: &Prepared,
    stops: &mut Stops,
    recorder: &mut Recorder<'_>,
) -> Result<Exit, Failure> {
    let refused = |error| outcome::not_started(FailureKind::HarnessError, error);
    let mut prompt = plan.prompt.clone();
    if let Some(copy) = &prepared.copy {
        prompt.describe(&copy.review);
    }
    let program = plan.executable().map_err(refused)?;
    let mut command = command_for(plan, program)?;
    command.args(plan.arguments(&prompt).map_err(refused)?).current_dir(&plan.start_in);

    let prompt = prompt.text();
    let prompt_file = (plan.transport == Transport::File).then_some((&plan.prompt_file, &prompt));
    for (path, content) in plan.files.iter().map(|file| (&file.path, &file.content)).chain(prompt_file) {
        write_private(path, content)
            .context(Code::ChildLaunchFailed, format!("cannot write {}", path.display()))
            .map_err(refused)?;
    }
    let input = (plan.transport == Transport::Stdin).then_some(prompt);
    process::watch(command, input, !plan.spec.pass_through, stops, recorder).await.map_err(|cause| match cause.kind() {
        _ if sandbox::refused_to_start(&cause) => no_sandbox(&"the kernel refused the rules"),
        kind => {
            let error = Error::new(Code::ChildLaunchFailed, format!("cannot start {}: {cause}", program.display()));
            let hint = if kind == io::ErrorKind::NotFound {
                "Install the interpreter that its first line names."
            } else {
                "Check that it runs by itself."
            };
            refused(error.hint(hint))
        }
    })
}

/// `program` with the run's environment and confinement. There is no second try without the sandbox.
fn command_for(plan: &Plan, program: &Path) -> Result<Command, Failure> {
    let mut command = match &plan.confinement {
        Some(rules) => rules.command(program).map_err(|cause| no_sandbox(&cause))?,
        None => Command::new(program),
    };
    plan.environment.apply(&mut command);
    Ok(command)
}

fn no_sandbox(cause: &dyn std::fmt::Display) -> Failure {
    let error = Error::new(Code::SandboxUnavailable, format!("the sandbox did not start, so nothing was run: {cause}"));
    outcome::not_started(
        FailureKind::Sandbox,
        error.hint("If delegate is itself running inside a sandbox, try it outside."),
    )
}

fn write_private(path: &Path, content: &str) -> io::Result<()> {
    use std::os::unix::fs::OpenOptionsExt;
    io::Write::write_all(
        &mut fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?,
        content.as_bytes(),
    )
}
