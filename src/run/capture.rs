//! What a work run left: its changes and its commits, written to its record.

use std::time::SystemTime;

use super::commits::commits_so_far;
use super::verdict::failure;
use crate::config::PROJECT_FILE;
use crate::files::{Stamp, file_time};
use crate::git::{self, Repo};
use crate::host::Host;
use crate::model::{ChangeSummary, Changes, Commits, Failure, FailureKind, GitDirs, Mode, RepoPath, Source, Spec};
use crate::prelude::*;
use crate::sandbox::Rules;
use crate::store::{Part, Run};
use crate::text::some_of;
use crate::workspace::changes::{Baseline, Capture, Extent};
use crate::workspace::changeset::Changeset;
use crate::workspace::worktree::Uncommitted;
use crate::workspace::{self, Workbench};

pub const UNSAVED: &str = "what the run changed could not be saved";

/// Whatever could not be read is `None`, and has a warning or a failure.
#[derive(Default)]
pub struct Work {
    /// Against the run's baseline.
    pub changes: Option<Changes>,
    /// These two are of the whole chain.
    pub summary: Option<ChangeSummary>,
    pub commits: Option<Commits>,
    /// How many files this run changed itself.
    pub changed_files: Option<usize>,
    /// Somebody has changed files since the run ended.
    pub is_overtaken: bool,
    /// Not all of it could be kept.
    pub failure: Option<Failure>,
    pub warnings: Vec<String>,
    /// Found before a check, since what that writes there is not the agent's.
    pub edited_dependencies: Vec<RepoPath>,
    /// A worktree's uncommitted files. Without them, nothing is noted as safe to remove, which is the safe side.
    uncommitted: Option<Uncommitted>,
    byproducts: Vec<RepoPath>,
    discarded: Vec<RepoPath>,
}

/// The run's source, with git confined there by `rules`.
pub fn source_repo(spec: &Spec, rules: Option<Rules>) -> Option<Repo> {
    Some(Repo::from(spec.source.repo.as_ref()?).confined(rules))
}

/// The folder that the agent works in.
pub fn workspace_of(spec: &Spec, rules: Option<Rules>) -> git::Result<Source> {
    let Some(source) = source_repo(spec, rules).filter(|_| spec.worktree().is_some()) else {
        return Ok(spec.source.clone());
    };
    source.reconnect(&spec.workspace)?;
    let workspace = workspace::locate(Some(&spec.workspace)).map_err(io::Error::other)?;
    // A copy of a project has records of format 1 that name the original's worktrees.
    let is_linked =
        |GitDirs { root, common_dir, .. }: &GitDirs| *root == spec.workspace && *common_dir == source.common_dir;
    if workspace.repo.as_ref().is_some_and(is_linked) {
        return Ok(workspace);
    }
    Err(io::Error::other(format!("{} is not a worktree of this repository", spec.workspace.display())).into())
}

impl Work {
    /// Also writes the changes to the record. `ended` is for a run that has been over since then.
    pub fn capture(run: &Run, baseline: &mut Baseline, rules: Option<Rules>, ended: Option<SystemTime>) -> Self {
        let (mut work, follows_check) = (Self::default(), baseline.is_checking());
        // Whatever lies untracked, and however long that takes, the tracked files are safe first.
        let mut captured = work.save(run, baseline, Extent::Quick, ended);
        if captured.as_ref().is_ok_and(|capture| capture.is_partial) {
            captured = work.save(run, baseline, Extent::Whole, ended);
        }
        if let Some(capture) = captured.as_ref().ok().filter(|_| !follows_check && ended.is_none()) {
            match baseline.unstash(&capture.changes) {
                Ok(files) if files.is_empty() => {}
                Ok(files) => {
                    work.warn_of(
                        files,
                        "the agent left your uncommitted changes in a stash, and they were put back, in",
                    );
                    captured = work.save(run, baseline, Extent::Whole, ended);
                }
                Err(cause) => captured = Err(cause),
            }
        }
        let capture = captured.map_err(|cause| work.fail(run, &cause)).ok();
        // A capture that failed leaves the one before it.
        work.changes = capture.as_ref().map(|capture| capture.changes.clone()).or_else(|| Some(run.captured()?.0));
        if let Some(capture) = capture {
            // In place they stay where they are, so only a check's verdict is worth a look at every file.
            if !follows_check && (run.spec().worktree().is_some() || run.spec().verify.is_some()) {
                work.edited_dependencies = baseline.edited_dependencies(&capture);
            }
            work.take_note_of(run, baseline, capture);
        }
        work.describe_chain(run, baseline, rules);
        if !follows_check {
            work.name_edited_dependencies();
        }
        work
    }

    pub fn name_edited_dependencies(&mut self) {
        if let Some(summary) = &mut self.summary {
            let first = self.edited_dependencies.iter().take(ChangeSummary::LISTED_FILES);
            summary.edited_dependencies = first.cloned().collect();
        }
        self.warn_of(self.edited_dependencies.clone(), "these edits to dependencies are no part of the change");
    }

    /// Only these can tell what is written next from what was there.
    pub fn whole_changes(&self) -> Option<&Changes> {
        self.changes.as_ref().filter(|_| self.failure.is_none())
    }

    pub fn fail(&mut self, run: &Run, cause: &dyn std::fmt::Display) {
        let error = err!(CaptureFailed, "{UNSAVED}: {cause}").hint(format!(
            "The files are untouched in {}. Once that is mended, this saves them: {}",
            run.spec().workspace.display(),
            run.command("diff")
        ));
        self.failure = Some(failure(FailureKind::NotKept, error));
    }

    fn save(
        &mut self,
        run: &Run,
        baseline: &mut Baseline,
        extent: Extent,
        ended: Option<SystemTime>,
    ) -> git::Result<Capture> {
        let mut capture = baseline.capture(extent, ended)?;
        capture.changes.measured_from = baseline.owner();
        capture.changes.begun_without_edit = baseline.begun_without_edit(&capture.changes)?;
        if !capture.changes.deltas.is_empty() {
            baseline.write_pack(&capture.changes, &run.record.path(Part::Pack))?;
        }
        run.record.write_json(Part::Changes, &capture.changes)?;
        let separation = baseline.separate_commits(&mut capture)?;
        if capture.changes.own_commit.is_some() || !separation.left_out.files.is_empty() {
            run.record.write_json(Part::Changes, &capture.changes)?;
        }
        self.warn_of(separation.left_out.files, "your uncommitted changes were taken out of the agent's commits, in");
        self.warn_of(
            separation.left_out.inseparable,
            "the agent's edits are uncommitted too, being bound up with yours, in",
        );
        self.warn_of(separation.out_of_reach, "the commits that had your uncommitted changes are still on");
        Ok(capture)
    }

    fn warn_of(&mut self, paths: impl IntoIterator<Item = impl ToString>, what: &str) {
        self.warnings.extend(warning_of(paths, what));
    }

    fn take_note_of(&mut self, run: &Run, baseline: &Baseline, capture: Capture) {
        let Changes { without_diff, ignored, .. } = &capture.changes;
        let is_project_file = |path: &&RepoPath| path.as_ref() == Path::new(PROJECT_FILE);
        let changed = capture.changes.paths().find(is_project_file);
        self.warn_of(changed, "the agent changed what later runs are set up and checked with");
        let later = BTreeSet::from_iter(&capture.changed_later);
        self.warn_of(
            without_diff.iter().filter(|path| !later.contains(path)).cloned(),
            "these changed too, but have no diff, being too bulky, unreadable or refused by git",
        );
        self.is_overtaken = !capture.changed_later.is_empty();
        if run.spec().worktree().is_none() {
            return self.warn_of(
                capture.changed_later,
                "what the run did to these is unknown, as they changed after it had ended",
            );
        }
        if let Some(operation) = Repo::at(&run.spec().workspace).and_then(|repo| repo.unfinished_operation()) {
            self.warnings
                .push(format!("the agent left a {operation} unfinished, so its files may have conflict markers"));
        }
        self.warn_of(capture.unmerged(), "the agent left a conflict unresolved, in");
        self.warn_of(
            capture.changes.begun_without_edit.keys(),
            "the agent stashed your changes and edited the same lines, so `apply` will have a conflict, in",
        );
        self.discarded = baseline.discarded(&capture.changes).unwrap_or_default();
        self.warn_of(self.discarded.clone(), ChangeSummary::DISCARDED);
        self.warn_of(ignored.clone(), "git ignores these, which are part of the change");
        self.warn_of(
            baseline.edited_exclusions(),
            "these were only lent to the worktree, so their edits are no part of the change",
        );
        if capture.changes.file_count() == 0 && run.spec().verify.is_none() {
            self.warn_of(
                baseline.ignored_since(&capture),
                "only what looks like build output was written, which goes when the worktree does",
            );
        }
        let unlisted = ignored.iter().chain(without_diff).cloned().collect();
        self.uncommitted = capture.uncommitted().ok().and_then(|listed| listed.with_unlisted(&unlisted).ok());
        self.byproducts = capture.byproducts;
    }

    fn describe_chain(&mut self, run: &Run, baseline: &Baseline, rules: Option<Rules>) {
        let (Some(changes), spec) = (&self.changes, run.spec()) else { return };
        let chain = spec.resumes.as_ref().and_then(|resumes| run.record.store.chain(&resumes.first).ok());
        let earlier: Vec<&Run> =
            chain.iter().flat_map(|chain| &chain.runs).take_while(|other| other.id() != run.id()).collect();
        let mut captures: Vec<_> = earlier.iter().filter_map(|run| run.captured()).collect();
        let previous =
            captures.last().map(|(previous, _)| previous).filter(|previous| previous.shares_baseline(changes));
        self.changed_files = Some(previous.map_or(changes.file_count(), |previous| changes.count_since(previous)));

        // In place, this run's baseline has the edits of those before it.
        if let Some(run) = earlier.last().filter(|_| previous.is_none()) {
            let ended = file_time(run.last_activity());
            let stays = |path: &&RepoPath| {
                let file = spec.workspace.join(path);
                // One that was deleted stays so for as long as its package is there.
                Stamp::at(&file).map_or(file.parent().is_some_and(Path::exists), |now| !now.changed_after(ended))
            };
            let edited = run.changes().into_iter().flat_map(|summary| &summary.edited_dependencies);
            self.edited_dependencies.extend(edited.filter(stays).cloned());
        }

        if spec.worktree().is_none() {
            // To a resume, the chain's earlier work looks like the user's.
            let own = BTreeSet::from_iter(captures.iter().flat_map(|(earlier, _)| earlier.paths()));
            let users =
                |files: git::Result<BTreeSet<RepoPath>>| files.into_iter().flatten().filter(|path| !own.contains(path));
            self.warnings.extend(warning_of(
                users(baseline.committed_in_place(changes)),
                "the agent committed your uncommitted changes too, in",
            ));
            let what = format!(
                "the agent stashed or discarded your uncommitted changes, which `{}` brings back, in",
                run.command("undo")
            );
            self.warnings.extend(warning_of(users(baseline.reverted_in_place(changes)), &what));
        }

        let mut summary = ChangeSummary::of(changes);
        if captures.iter().any(|(earlier, _)| !earlier.shares_baseline(changes)) {
            captures.push((changes.clone(), run.record.path(Part::Pack)));
            let bench = Host::current()
                .map_err(|cause| io::Error::other(cause).into())
                .and_then(|host| Workbench::open(&spec.source, rules.clone(), &host));
            match bench.and_then(|bench| Changeset::assemble(bench, captures)?.whole()) {
                Ok(whole) => summary = ChangeSummary::of(&whole),
                Err(cause) => self.warnings.push(format!("the summary is of this run alone: {cause}")),
            }
        }
        let discarded = self.discarded.iter().take(ChangeSummary::LISTED_FILES).cloned().collect();
        self.summary = Some(ChangeSummary { is_partial: self.failure.is_some(), discarded, ..summary });

        let is_dirty = self.uncommitted.as_ref().is_none_or(|uncommitted| !uncommitted.files.is_empty());
        match commits_so_far(
            spec,
            rules,
            &earlier,
            baseline.head_before_run(),
            changes.head_commit.as_deref(),
            is_dirty,
        ) {
            Ok(commits) => self.commits = Some(commits),
            Err(error) => self.warnings.push(format!("what the run committed is unknown: {error}")),
        }
    }

    /// Tells the chain that there is more to apply, and which of a worktree's files are now accounted for.
    pub fn note_in_chain(&self, run: &Run) -> io::Result<()> {
        let (store, spec) = (&run.record.store, run.spec());
        if spec.mode != Mode::Work || (spec.worktree().is_none() && spec.resumes.is_none()) {
            return Ok(());
        }
        let mut chain = store.chain_state(spec.first_run())?;
        if self.changed_files != Some(0) {
            (chain.is_applied, chain.commit) = (false, None);
        }
        if let Some(changes) = &self.changes {
            chain.worktree.unlisted.extend(changes.ignored.iter().chain(&changes.without_diff).cloned());
            self.uncommitted.iter().for_each(|after| chain.worktree.note_run(changes, &self.byproducts, after));
        }
        store.save_chain_state(spec.first_run(), &chain)
    }
}

/// A warning, if there are any `paths`.
fn warning_of(paths: impl IntoIterator<Item = impl ToString>, what: &str) -> Option<String> {
    let paths = Vec::from_iter(paths);
    (!paths.is_empty()).then(|| format!("{what}: {}", some_of(&paths, 10)))
}
