//! The last steps of every run, however it ended: keep what it made, and write its outcome.

use std::io;
use std::path::Path;

use super::link::Finished;
use super::outcome::{End, Evidence, Verdict};
use super::transcript::Transcript;
use crate::host::Host;
use crate::plan::{Placement, Schema, Spec};
use crate::store::{Artifacts, ChangeSummary, Manifest, Outcome, Part, Phase, Record, Run, State, Store};
use crate::text::reroot;
use crate::workspace::artifacts;
use crate::workspace::changes::{Baseline, Changes};

const LISTED_FILES: usize = 50;
const STDERR_TAIL_LINES: usize = 20;

/// A run whose harness is gone, on its way to an outcome.
pub struct Conclusion<'a> {
    pub record: &'a Record,
    pub manifest: &'a Manifest,
    pub transcript: &'a Transcript,
    pub state: State,
    pub end: End,
    pub changes: Option<ChangeSummary>,
    pub artifacts: Option<Artifacts>,
}

impl<'a> Conclusion<'a> {
    pub fn new(record: &'a Record, manifest: &'a Manifest, transcript: &'a Transcript, state: State, end: End) -> Self {
        Self { record, manifest, transcript, state, end, changes: None, artifacts: None }
    }

    pub fn capture_changes(&mut self, baseline: &Baseline) {
        let files = || Ok([self.record.create(Part::Patch)?, self.record.create(Part::Pack)?]);
        let captured = baseline
            .capture(files)
            .and_then(|changes| Ok(self.record.write_json(Part::Changes, &changes).map(|()| changes)?));
        match captured {
            Ok(changes) => {
                if !changes.without_diff.is_empty() {
                    let names: Vec<String> = changes.without_diff.iter().map(ToString::to_string).collect();
                    let names = crate::text::some_of(&names, 10);
                    self.state
                        .warnings
                        .push(format!("these changed too, but are too bulky or unreadable to have a diff: {names}"));
                }
                self.changes = Some(summarise(changes));
            }
            Err(error) => self.state.warnings.push(format!("what the run changed is unknown: {error}")),
        }
    }

    /// Saves the files that a call left. If the workspace cannot take them, the home folder does.
    pub fn keep_artifacts(&mut self, host: &Host) {
        let spec = &self.manifest.spec;
        if spec.placement != Placement::EmptyFolder {
            return;
        }
        // From our own cache, not from the record, which could name any folder.
        let folder = crate::workspace::Scratch::plan(host, &spec.id).call_dir();
        let kept = artifacts::list(&folder).and_then(|files| {
            let keep_under = |root: &Path| -> io::Result<Artifacts> {
                let destination = Store::artifacts_dir(root, &spec.id)?;
                artifacts::keep(&folder, &files, &destination)?;
                let first_files =
                    files.iter().take(LISTED_FILES).map(|file| file.to_string_lossy().into_owned()).collect();
                Ok(Artifacts { folder: destination, first_files, file_count: files.len() })
            };
            (!files.is_empty()).then(|| keep_under(&spec.source.root).or_else(|_| keep_under(&host.home))).transpose()
        });
        match kept {
            Ok(artifacts) => self.artifacts = artifacts,
            Err(error) => self.state.warnings.push(format!("the files that the call left could not be kept: {error}")),
        }
    }

    pub fn verdict(&self, schema: Option<&Schema>) -> Verdict {
        let changed_files = self.changes.as_ref().map(|changes| changes.file_count);
        Evidence { spec: &self.manifest.spec, schema, transcript: self.transcript, end: &self.end, changed_files }
            .verdict()
    }

    /// Writes the outcome. The state comes last, so that whoever sees it ended finds the answer and the report.
    pub fn seal(mut self, verdict: Verdict) -> Finished {
        let spec = &self.manifest.spec;
        let relocate = |text: &str| lasting_paths(text, spec, self.artifacts.as_ref());
        let answer = relocate(&verdict.answer);
        let report = verdict.report.as_ref().map(|(_, report)| relocate(report));
        let stderr = self.transcript.stderr_tail();
        let stderr_tail =
            stderr.rmatch_indices('\n').nth(STDERR_TAIL_LINES - 1).map_or(&*stderr, |(end, _)| &stderr[end + 1..]);
        self.state.activity.clone_from(&self.transcript.story.activity);
        self.state.warnings.extend(verdict.warnings);
        self.state.phase = Phase::Ended(Box::new(Outcome {
            finished_at: jiff::Timestamp::now(),
            stderr_tail: verdict.failure.is_some().then(|| stderr_tail.to_owned()),
            failure: verdict.failure,
            child_exit_code: if let End::Exited(exit) = &self.end { exit.code } else { None },
            delivery: verdict.delivery,
            quality: verdict.quality,
            report_source: verdict.report.map(|(source, _)| source),
            changes: self.changes,
            artifacts: self.artifacts,
        }));
        if spec.recorded {
            let texts = [(Part::Answer, Some(&answer)), (Part::Report, report.as_ref())];
            let written = texts
                .into_iter()
                .try_for_each(|(part, text)| text.map_or(Ok(()), |text| self.record.write_text(part, text)));
            if let Err(error) = written.and(self.record.write_state(&self.state)) {
                self.state.warnings.push(format!("the run's record is incomplete: {error}"));
            }
        }
        Finished { run: Run { manifest: self.manifest.clone(), state: Some(self.state) }, answer }
    }
}

/// Points paths in a throwaway folder at where those files really are.
fn lasting_paths(text: &str, spec: &Spec, artifacts: Option<&Artifacts>) -> String {
    match (&spec.placement, artifacts) {
        (Placement::Copy, _) => reroot(text, &spec.workspace, &spec.source.root),
        (Placement::EmptyFolder, Some(artifacts)) => reroot(text, &spec.workspace, &artifacts.folder),
        _ => text.to_owned(),
    }
}

fn summarise(changes: Changes) -> ChangeSummary {
    let lines = || changes.deltas.iter().filter_map(|delta| delta.lines);
    ChangeSummary {
        file_count: changes.file_count(),
        insertions: lines().map(|(added, _)| added).sum(),
        deletions: lines().map(|(_, removed)| removed).sum(),
        first_files: changes.deltas.iter().take(LISTED_FILES).cloned().collect(),
        base_commit: changes.base_commit,
        head_commit: changes.head_commit,
    }
}
