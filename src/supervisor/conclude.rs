//! The last steps of every run, however it ended: keep what it made, and write its outcome.

use std::io;
use std::path::Path;

use super::commits;
use super::link::Finished;
use super::outcome::{CommitCount, End, Evidence};
use super::shell::Ran;
use super::tail::last_lines;
use super::transcript::Transcript;
use crate::git;
use crate::host::Host;
use crate::plan::{Placement, Schema, Spec};
use crate::store::{
    Artifacts, ChainState, ChangeSummary, Commits, Manifest, Outcome, Part, Phase, Record, Run, State, Store,
};
use crate::text::{reroot, some_of};
use crate::workspace::changes::{Baseline, Changes};
use crate::workspace::worktree::Dirt;
use crate::workspace::{Scratch, artifacts};

const LISTED_FILES: usize = 50;
const STDERR_TAIL_LINES: usize = 20;

/// What is known of a run whose harness is gone.
pub struct Conclusion {
    end: End,
    changes: Option<ChangeSummary>,
    commits: Option<Commits>,
    pub verify: Option<Ran>,
    artifacts: Option<Artifacts>,
    warnings: Vec<String>,
}

/// A workspace as the agent left it and, for a worktree, as the check then left it.
#[derive(Default)]
pub struct Left {
    changes: Option<Changes>,
    by_agent: Option<Dirt>,
    by_check: Option<Dirt>,
}

/// If this cannot be read, nothing is noted as safe to remove, which is the safe side.
fn dirt_of(spec: &Spec) -> Option<Dirt> {
    spec.worktree().and_then(|_| Dirt::of(&spec.workspace).ok())
}

impl Left {
    pub fn with_check(self, spec: &Spec) -> Self {
        Self { by_check: dirt_of(spec), ..self }
    }
}

impl Conclusion {
    pub fn new(end: End) -> Self {
        Self { end, changes: None, commits: None, verify: None, artifacts: None, warnings: Vec::new() }
    }

    /// Records what a work run changed and committed.
    pub fn capture(&mut self, record: &Record, spec: &Spec, baseline: Option<&Baseline>) -> Left {
        let save = |baseline: &Baseline| -> git::Result<Changes> {
            let changes = baseline.capture()?;
            if !changes.deltas.is_empty() {
                baseline.write_pack(&changes, record.create(Part::Pack)?)?;
            }
            Ok(record.write_json(Part::Changes, &changes).map(|()| changes)?)
        };
        let captured = baseline.map(save).transpose();
        let _ = crate::workspace::remove(&record.path(Part::Baseline));
        let changes =
            captured.inspect_err(|error| self.warnings.push(format!("what the run changed is unknown: {error}")));
        let Some(changes) = changes.ok().flatten() else { return Left::default() };
        if !changes.without_diff.is_empty() {
            let names: Vec<String> = changes.without_diff.iter().map(ToString::to_string).collect();
            self.warnings.push(format!(
                "these changed too, but have no diff, being too bulky, unreadable or refused by git: {}",
                some_of(&names, 10)
            ));
        }
        if let Some(baseline) = baseline.filter(|_| spec.worktree().is_some() && changes.file_count() == 0) {
            let names: Vec<String> = baseline.ignored_since().iter().flatten().map(ToString::to_string).collect();
            self.warnings.extend((!names.is_empty()).then(|| {
                format!("only ignored files were written, which go when the worktree does: {}", some_of(&names, 10))
            }));
        }
        let by_agent = dirt_of(spec);
        let is_dirty = by_agent.as_ref().is_none_or(|dirt| !dirt.files.is_empty());
        let commits = commits::made_by(spec, &changes, is_dirty);
        self.commits =
            commits.inspect_err(|error| self.warnings.push(format!("what the run committed is unknown: {error}"))).ok();
        self.changes = Some(ChangeSummary::new(
            &changes.deltas,
            changes.without_diff.len(),
            changes.base_commit.clone(),
            changes.head_commit.clone(),
        ));
        Left { changes: Some(changes), by_agent, by_check: None }
    }

    /// Tells the chain that there is more to apply, and which of a worktree's files are now accounted for.
    pub fn note_in_chain(&mut self, spec: &Spec, left: Left) {
        if spec.worktree().is_none() && spec.resumes.is_none() {
            return;
        }
        let update = || -> io::Result<()> {
            let first = Store::open(&spec.store_root).map_err(io::Error::other)?.record(spec.first_run())?;
            let mut chain = ChainState::read(&first)?;
            chain.is_applied &= left.changes.as_ref().is_some_and(|changes| changes.file_count() == 0);
            if let Some((changes, by_agent)) = left.changes.as_ref().zip(left.by_agent.as_ref()) {
                chain.worktree.note_run(changes, by_agent);
                left.by_check.iter().for_each(|by_check| chain.worktree.note_check(by_agent, by_check));
            }
            chain.write(&first)
        };
        self.warnings.extend(update().err().map(|error| format!("the run's record is incomplete: {error}")));
    }

    /// Saves the files that a call left. If the workspace cannot take them, the home folder does.
    pub fn keep_artifacts(&mut self, spec: &Spec, host: &Host) {
        if spec.placement != Placement::EmptyFolder {
            return;
        }
        // From our own cache, not from the record, which could name any folder.
        let folder = Scratch::plan(host, spec.first_run()).call_dir();
        let kept = artifacts::list(&folder).and_then(|files| {
            let keep_under = |root: &Path| -> io::Result<Artifacts> {
                let destination = Store::artifacts_dir(root, &spec.id)?;
                artifacts::keep(&folder, &files, &destination)?;
                let first_files =
                    files.iter().take(LISTED_FILES).map(|file| file.to_string_lossy().into_owned()).collect();
                Ok(Artifacts { folder: destination, first_files, file_count: files.len() })
            };
            (!files.is_empty()).then(|| keep_under(&spec.store_root).or_else(|_| keep_under(&host.home))).transpose()
        });
        match kept {
            Ok(artifacts) => self.artifacts = artifacts,
            Err(error) => self.warnings.push(format!("the files that the call left could not be kept: {error}")),
        }
    }

    pub fn evidence<'a>(
        &'a self,
        spec: &'a Spec,
        transcript: &'a Transcript,
        schema: Option<&'a Schema>,
    ) -> Evidence<'a> {
        Evidence {
            changed_files: self.changes.as_ref().map(|changes| changes.file_count),
            commit_count: self
                .commits
                .as_ref()
                .map_or(CommitCount::Unknown, |commits| CommitCount::Known(commits.count)),
            verify: self.verify.as_ref(),
            ..Evidence::of_turn(spec, transcript, &self.end, schema)
        }
    }

    /// Writes the outcome. The state comes last, so that whoever sees it ended finds the answer and the report.
    pub fn seal(
        self,
        record: &Record,
        manifest: &Manifest,
        transcript: &Transcript,
        mut state: State,
        schema: Option<&Schema>,
    ) -> Finished {
        let spec = &manifest.spec;
        let verdict = self.evidence(spec, transcript, schema).verdict(!state.attempts.is_empty());
        let relocate = |text: &str| lasting_paths(text, spec, self.artifacts.as_ref());
        let answer = relocate(&verdict.answer);
        let report = verdict.report.as_ref().map(|(_, report)| relocate(report));
        let texts =
            [(Part::Answer, Some(&answer)), (Part::Report, report.as_ref())].into_iter().filter(|_| spec.recorded);
        let mut written = texts
            .filter_map(|(part, text)| Some((part, text?)))
            .try_for_each(|(part, text)| record.write_text(part, text));

        let stderr = transcript.stderr_tail();
        let stderr_tail = last_lines(&stderr, STDERR_TAIL_LINES);
        state.set_activity(&transcript.story.activity);
        state.warnings.extend(self.warnings.into_iter().chain(verdict.warnings));
        state.phase = Phase::Ended(Box::new(Outcome {
            finished_at: jiff::Timestamp::now(),
            stderr_tail: verdict.failure.is_some().then(|| stderr_tail.to_owned()),
            failure: verdict.failure,
            child_exit_code: if let End::Exited(exit) = &self.end { exit.code } else { None },
            delivery: verdict.delivery,
            quality: verdict.quality,
            report_source: verdict.report.map(|(source, _)| source),
            changes: self.changes,
            commits: self.commits,
            verify: self.verify.map(|ran| ran.check),
            artifacts: self.artifacts,
            digests: if spec.recorded { record.digests() } else { Default::default() },
        }));
        if spec.recorded {
            written = written.and(record.write_state(&state));
        }
        state.warnings.extend(written.err().map(|error| format!("the run's record is incomplete: {error}")));
        Finished { run: Run { manifest: manifest.clone(), state: Some(state) }, answer }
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
