//! Runs whose supervisor died. Whichever command comes across one first ends it and saves what it can.

use std::io::{Read, Seek, SeekFrom};
use std::process::ExitStatus;
use std::time::SystemTime;

use super::Finished;
use super::capture::{UNSAVED, Work, workspace_of};
use super::confinement::{close_git, git_rules};
use super::recorder::STDERR_BYTES;
use super::seal::Conclusion;
use super::tail::Tail;
use super::transcript::Transcript;
use super::verdict::{End, Evidence, failure};
use crate::files::{file_time, remove};
use crate::harness::EventReader;
use crate::host::Host;
use crate::model::{Event, FailureKind, Phase, Placement, State, TimedEvent};
use crate::plan::Parent;
use crate::prelude::*;
use crate::process::kill_remains;

use crate::store::{Chain, Part, Run, Store, Unreadable, append_line, read_lines};
use crate::workspace::changes::Baseline;
use crate::workspace::scratch;
use crate::{log, migrate};

/// A supervisor shows that it lives four times a second, and on a busy machine less often.
const LIFE_SIGN_MARGIN: Duration = Duration::from_secs(2);

/// The run as it really is. This does what its supervisor could not: it closes a lost run, tries a failed
/// capture again, and copies one of format 1 that has ended.
pub fn recover(mut run: Run) -> Run {
    if run.manifest.format_version == 1 && !run.is_live && migrate::bring_up_to_date(&run.record.store).is_ok() {
        run = run.record.read().unwrap_or(run);
    }
    if run.failure().is_some_and(|failure| failure.kind == FailureKind::NotKept) {
        // If this fails, the run's failure still stands.
        run = capture_late(&run).unwrap_or(run);
    }
    if run.is_lost() { close(run, None).run } else { run }
}

fn lock_recovery(run: &Run) -> io::Result<File> {
    // Not the supervisor's lock, so that other readers wait for the outcome and do not take the run for live.
    run.record.dir()?.lock(Part::RecoveryLock.name(), format!("another command that is closing {}", run.alias()))
}

/// Captures a run that has ended without that. `None` if there was nothing to do, or it failed again.
pub fn capture_late(run: &Run) -> Option<Run> {
    let _lock = run.is_uncaptured().then(|| lock_recovery(run))?.ok()?;
    let mut run = run.record.read().ok()?;
    let is_latest = run.record.store.chain(run.spec().first_run()).is_ok_and(|chain| chain.last().id() == run.id());
    if !run.is_uncaptured() || !is_latest {
        return Some(run);
    }
    let ended = last_sign_of_life(&run);
    let work = Some(capture(&run, ended)).filter(|work| work.failure.is_none() && work.changes.is_some())?;
    let State { phase: Phase::Ended(outcome), warnings, .. } = run.state.as_mut()? else { return None };
    (outcome.changes, outcome.commits) = (work.summary.clone(), work.commits.clone());
    warnings.retain(|warning| !warning.starts_with(UNSAVED));
    warnings.extend(work.warnings.clone());
    // Its check says nothing of a tree that has been edited since.
    let mut renewed = vec![Part::Changes, Part::Pack];
    if outcome.failure.take_if(|failure| failure.error.code == Code::CaptureFailed && !work.is_overtaken).is_some()
        && run.record.has(Part::Events)
    {
        append_line(
            &mut run.record.append_to(Part::Events).ok()?,
            &TimedEvent { at: Timestamp::now(), event: Event::end(None) },
        )
        .ok()?;
        renewed.push(Part::Events);
    }
    outcome
        .digests
        .extend(run.record.digests().into_iter().filter(|(name, _)| renewed.iter().any(|part| part.name() == name)));
    work.note_in_chain(&run).and(run.record.write_state(run.state.as_ref()?)).ok()?;
    if run.spec().worktree().is_none() {
        let _ = remove(&run.record.path(Part::Baseline));
    }
    let _ = run.write_mirror();
    Some(run)
}

/// No edit after this is the agent's.
fn last_sign_of_life(run: &Run) -> Option<SystemTime> {
    let touched = run.record.path(Part::Lock).metadata().ok()?.modified().ok()? + LIFE_SIGN_MARGIN;
    Some(run.outcome().map_or(touched, |outcome| touched.min(file_time(outcome.finished_at))))
}

/// `exit` is how the supervisor ended, if we are its launcher.
pub fn close(run: Run, exit: Option<ExitStatus>) -> Finished {
    let lock = lock_recovery(&run);
    // It may have ended properly since it was read, or another command may have closed it.
    let mut run = run.record.read().unwrap_or(run);
    let Some(mut state) = run.state.clone().filter(|_| run.is_lost()) else {
        return Finished { answer: run.answer(), run };
    };
    let crash = run.record.read_text(Part::SupervisorLog).and_then(|log| log::crash_in(&log));
    let end = End::Lost { cause: crash.or(exit.map(|exit| exit.to_string())) };
    let (transcript, reader) = (replay(&run, &state), EventReader::new(&run.engine().name));
    let (spec, mut conclusion) = (run.spec().clone(), Conclusion::new(end));

    let prepare = || {
        let held = (lock?, Host::current().map_err(io::Error::other)?);
        // The copy of a live run's record looks lost too.
        if !scratch::is_in_use(&spec.scratch)? {
            kill_remains(spec.id.as_str());
        }
        run.record.dir()?.remove_drafts();
        io::Result::Ok(held)
    };
    match prepare() {
        Ok((_lock, host)) => {
            conclusion.work = capture(&run, last_sign_of_life(&run));
            conclusion.keep_work(&run, &run.record.store, &host);
            let finished = seal(run, state, &conclusion, &transcript, &reader);
            sweep(&host);
            finished
        }
        // It is reported as lost all the same, and is left for a command that can close it.
        Err(error) => {
            let problem = "it could not be closed, so its processes and its work are as it left them";
            state.warnings.push(format!("{problem}: {error}"));
            // Sealing a run that is not recorded writes nothing.
            run.manifest.spec.recorded = false;
            let mut finished = seal(run, state, &conclusion, &transcript, &reader);
            finished.run.manifest.spec = spec;
            finished
        }
    }
}

fn seal(run: Run, state: State, conclusion: &Conclusion, transcript: &Transcript, reader: &EventReader) -> Finished {
    let mut stderr = Tail::new(STDERR_BYTES, STDERR_BYTES);
    // As much as can be read is better than nothing.
    let _ = run.record.open(Part::Stderr).and_then(|mut log| {
        let start = log.metadata()?.len().saturating_sub(2 * STDERR_BYTES as u64).max(state.log_offsets()[1]);
        let mut bytes = Vec::new();
        log.seek(SeekFrom::Start(start)).and_then(|_| log.read_to_end(&mut bytes)).map(|_| stderr.push(&bytes))
    });
    let (manifest, decoder) = (&run.manifest, &*reader.decoder);
    let evidence =
        Evidence { manifest, schema: None, transcript, decoder, stderr: stderr.text(), cap: None, conclusion };
    conclusion.seal(run.clone(), state, &evidence)
}

/// The last attempt, from the event log, which is ahead of the saved state.
fn replay(run: &Run, state: &State) -> Transcript {
    let mut transcript = Transcript::default();
    let log = migrate::ensure_event_log(run).and_then(|()| run.record.open(Part::Events));
    log.into_iter().flat_map(read_lines).for_each(|event| transcript.apply(event));
    let (activity, [stdout_start, stderr_start]) = (&mut transcript.activity, state.log_offsets());
    let size = |part| run.record.path(part).metadata().map_or(0, |log| log.len());
    activity.stdout_bytes = size(Part::Stdout).saturating_sub(stdout_start);
    activity.stderr_bytes = size(Part::Stderr).saturating_sub(stderr_start);
    activity.session_id = activity.session_id.take().or(state.activity.session_id.clone());
    transcript
}

/// Git is confined as the record says the agent was.
fn capture(run: &Run, ended: Option<SystemTime>) -> Work {
    let (spec, mut work) = (run.spec(), Work::default());
    let warnings = close_git(run);
    let (rules, chain) = (git_rules(spec, run.engine().sandbox), run.record.store.chain(spec.first_run()).ok());
    let holder = if spec.worktree().is_some() { chain.as_ref().and_then(Chain::baseline_holder) } else { Some(run) };
    let Some(dir) = holder.map(|holder| holder.record.path(Part::Baseline)).filter(|dir| Baseline::is_saved_in(dir))
    else {
        work.warnings = warnings;
        return work;
    };
    match workspace_of(spec, rules.clone()).and_then(|workspace| Baseline::reopen(&workspace, &dir, rules.clone())) {
        Ok(mut baseline) => work = Work::capture(run, &mut baseline, rules, ended),
        Err(cause) => work.fail(run, &cause),
    }
    work.warnings.extend(warnings);
    work
}

/// Takes a lost run off the list of active ones.
pub fn close_as_cancelled(run: &mut Run) -> io::Result<()> {
    let Some(state) = &mut run.state else { return Ok(()) };
    if let Phase::Ended(outcome) = &mut state.phase {
        let error = err!(CancelledByUser, "the run was cancelled after its supervisor had died");
        outcome.failure = Some(failure(FailureKind::Cancelled, error));
    }
    run.record.write_state(state)?;
    let _ = run.write_mirror();
    Ok(())
}

/// Ends the processes, and removes the scratch folders, of all this user's lost runs in any project.
pub fn sweep(host: &Host) {
    // A call's files are moved to the store only when its record is closed.
    let has_files_to_keep = |Parent { spec, store, .. }| {
        let is_closed = |store: Store| match store.record(&spec.id).read() {
            Ok(run) => run.outcome().is_some(),
            Err(problem) => matches!(problem, Unreadable::Absent),
        };
        spec.placement == Placement::EmptyFolder && spec.recorded && !store.is_some_and(is_closed)
    };
    for (id, mut scratch) in scratch::abandoned(host) {
        kill_remains(id.as_str());
        scratch.is_spared = Parent::read(&scratch.root).is_ok_and(has_files_to_keep);
    }
}
