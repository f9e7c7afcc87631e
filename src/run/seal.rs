//! The last steps of every run, however it ended: keep what it made, and write its outcome.

use super::Finished;
use super::capture::Work;
use super::recorder::Recorder;
use super::shell::ShellRun;
use super::verdict::{End, Evidence, failure};
use crate::files::remove;
use crate::host::Host;
use crate::model::{Artifacts, Event, FailureKind, Outcome, Phase, Placement, Spec, State, Status, TimedEvent};
use crate::plan::Plan;
use crate::prelude::*;
use crate::store::{Part, Run, Store, append_line, mirror};
use crate::text::gist;
use crate::text::{last_lines, reroot};
use crate::workspace::{artifacts, scratch};

const LISTED_FILES: usize = 50;
const STDERR_TAIL_LINES: usize = 20;

/// What is known of an attempt whose harness is gone.
pub struct Conclusion {
    pub end: End,
    pub work: Work,
    pub check: Option<ShellRun>,
    /// The turn left the files as the check before had.
    pub is_as_last_checked: bool,
    pub artifacts: Option<Artifacts>,
}

impl Conclusion {
    pub fn new(end: End) -> Self {
        Self { end, work: Work::default(), check: None, is_as_last_checked: false, artifacts: None }
    }

    pub fn evidence<'a>(&'a self, plan: &'a Plan, recorder: &'a Recorder) -> Evidence<'a> {
        let Recorder { run, transcript, reader, stderr, .. } = recorder;
        let schema = plan.schema.as_ref();
        let (decoder, stderr) = (&*reader.decoder, stderr.text());
        Evidence {
            manifest: &run.manifest,
            schema,
            transcript,
            decoder,
            stderr,
            cap: recorder.meter.refusal.as_ref(),
            conclusion: self,
        }
    }

    /// Settles what outlives the run's scratch folder: its chain's state, and the files that a call left.
    pub fn keep_work(&mut self, run: &Run, store: &Store, host: &Host) {
        // A worktree's baseline serves all of its runs.
        if run.spec().worktree().is_none() && self.work.failure.is_none() {
            let _ = remove(&run.record.path(Part::Baseline));
        }
        let did_nothing = matches!(self.end, End::NotStarted(_)) && self.work.changes.is_none();
        if !did_nothing && let Err(error) = self.work.note_in_chain(run) {
            self.work.warnings.push(format!("the run's record is incomplete: {error}"));
        }
        if run.spec().placement == Placement::EmptyFolder {
            match keep_artifacts(run.spec(), store, host) {
                Ok(artifacts) => self.artifacts = artifacts,
                Err(cause) => {
                    self.work.failure = Some(failure(FailureKind::NotKept, set_folder_aside(run.spec(), host, cause)))
                }
            }
        }
    }

    /// Writes the outcome. The state comes last, so that whoever sees it ended finds the answer and the report.
    pub fn seal(&self, mut run: Run, mut state: State, evidence: &Evidence) -> Finished {
        let (spec, record, verdict) = (run.spec(), &run.record, evidence.verdict(!state.attempts.is_empty()));
        let (status, finished_at) = (Status::after(verdict.failure.as_ref()), Timestamp::now());
        tracing::debug!(run = %spec.id, %status, "sealing");
        let answer = lasting_paths(&verdict.answer, spec, self.artifacts.as_ref());
        let write_texts = || {
            record.write_text(Part::Answer, &answer)?;
            if let Some((_, report)) = &verdict.report {
                record.write_text(Part::Report, &lasting_paths(report, spec, self.artifacts.as_ref()))?;
            }
            let end = TimedEvent { at: finished_at, event: Event::end(verdict.failure.as_ref()) };
            append_line(&mut record.append_to(Part::Events)?, &end)
        };
        let mut written = if spec.recorded { write_texts() } else { Ok(()) };

        state.set_activity(&evidence.transcript.activity, run.engine());
        let unread =
            Run { state: Some(state.clone()), ..run.clone() }.steers().into_iter().filter(|(_, it)| !it.delivered);
        state.warnings.extend(unread.map(|(steer, _)| {
            format!(
                "nothing shows that the model got this message, which a resume passes on: {}",
                gist(&steer.text, 80)
            )
        }));
        state.warnings.extend(self.work.warnings.iter().cloned().chain(verdict.warnings));
        // Another failure counts for more, but this one must still be told.
        let unkept =
            self.work.failure.as_ref().filter(|unkept| {
                verdict.failure.as_ref().is_none_or(|failure| failure.error.code != unkept.error.code)
            });
        state.warnings.extend(unkept.map(|unkept| unkept.error.message.clone()));
        let stderr_tail = last_lines(evidence.stderr.trim_start(), STDERR_TAIL_LINES);
        state.phase = Phase::Ended(Box::new(Outcome {
            finished_at,
            stderr_tail: verdict.failure.is_some().then(|| stderr_tail.to_owned()),
            failure: verdict.failure,
            child_exit_code: if let End::Exited(exit) = &self.end { exit.code } else { None },
            delivery: verdict.delivery,
            quality: verdict.quality,
            report_source: verdict.report.map(|(source, _)| source),
            changes: self.work.summary.clone(),
            commits: self.work.commits.clone(),
            verify: self.check.as_ref().map(|ran| ran.check.clone()),
            artifacts: self.artifacts.clone(),
            digests: if spec.recorded { record.digests() } else { BTreeMap::new() },
        }));
        if spec.recorded {
            written = written.and(record.write_state(&state));
            let _ = run.write_mirror();
        }
        state.warnings.extend(written.err().map(|error| format!("the run's record is incomplete: {error}")));
        (run.state, run.is_live) = (Some(state), false);
        Finished { run, answer }
    }
}

fn keep_artifacts(spec: &Spec, store: &Store, host: &Host) -> io::Result<Option<Artifacts>> {
    // From our own cache, not from the record, which could name any folder.
    let call_dir = scratch::plan(host, spec.first_run()).call_dir();
    let files = artifacts::list(&call_dir)?;
    if files.is_empty() {
        return Ok(None);
    }
    let kept = store.section("artifacts")?.ensure_child(spec.id.as_str())?.path().to_owned();
    artifacts::keep(&call_dir, &files, &kept)?;
    let copy = mirror::create(&spec.checkout.root, &["artifacts", spec.id.as_str()]).map(|copy| copy.path().to_owned());
    let folder = copy.and_then(|copy| artifacts::keep(&kept, &files, &copy).map(|()| copy)).unwrap_or(kept);
    let first_files = files.iter().take(LISTED_FILES).map(|file| file.to_string_lossy().into_owned()).collect();
    Ok(Some(Artifacts { folder, first_files, file_count: files.len() }))
}

/// Takes a call's folder out of the scratch folder, which is about to go.
fn set_folder_aside(spec: &Spec, host: &Host, cause: io::Error) -> Error {
    let (call_dir, aside) =
        (scratch::plan(host, spec.first_run()).call_dir(), host.cache.join(format!("unkept-{}", spec.id)));
    let place = fs::rename(call_dir, &aside)
        .map_or_else(|cause| format!("nor moved ({cause})"), |()| format!("so they are in {}", aside.display()));
    Error::caused(Code::CaptureFailed, format!("the files that the call left could not be stored, {place}"), cause)
}

/// Points paths in a throwaway folder at where those files really are.
fn lasting_paths(text: &str, spec: &Spec, artifacts: Option<&Artifacts>) -> String {
    match (&spec.placement, artifacts) {
        (Placement::Copy, _) => reroot(text, &spec.workspace, &spec.source.root),
        (Placement::EmptyFolder, Some(artifacts)) => reroot(text, &spec.workspace, &artifacts.folder),
        _ => text.to_owned(),
    }
}
