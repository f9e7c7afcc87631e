//! What a work run's agent left: its changes and commits, and then the user's check of them.

use std::panic::resume_unwind;

use rustix::process::Signal;

use super::control::Stops;
use super::seal::Conclusion;
use super::shell::{self, Purpose};
use super::supervisor::Supervisor;
use crate::git::{self, Repo};
use crate::model::{BranchStanding, Changes, Commit, Commits, Mode, RepoPath, Spec, Worktree};
use crate::prelude::*;
use crate::process::Descendants;
use crate::sandbox::Rules;
use crate::store::{Part, Run};
use crate::text::some_of;
use crate::workspace::changes::Baseline;
use crate::workspace::worktree::Uncommitted;

pub const CHANGES_UNKNOWN: &str = "what the run changed is unknown";
const READING_PATIENCE: Duration = Duration::from_secs(20);
const KILL_INTERVAL: Duration = Duration::from_millis(100);

/// Whatever could not be read is `None`, and has a warning.
#[derive(Default)]
pub struct Work {
    pub changes: Option<Changes>,
    pub commits: Option<Commits>,
    /// A worktree's uncommitted files. Without them, nothing is noted as safe to remove, which is the safe side.
    after_agent: Option<Uncommitted>,
    after_check: Option<Uncommitted>,
    pub warnings: Vec<String>,
}

fn uncommitted_in(spec: &Spec, source: Option<&Repo>) -> Option<Uncommitted> {
    Uncommitted::of(source.filter(|_| spec.worktree().is_some())?, &spec.workspace).ok()
}

/// The run's source, with git confined there by `rules`.
pub fn source_repo(spec: &Spec, rules: Option<Rules>) -> Option<Repo> {
    Some(Repo::from(spec.source.repo.as_ref()?).confined(rules))
}

impl Work {
    /// Also writes the changes to the record.
    pub fn capture(run: &Run, baseline: &Baseline, source: Option<&Repo>) -> Self {
        let (Run { record, .. }, spec, mut work) = (run, run.spec(), Self::default());
        let save = || -> git::Result<Changes> {
            let changes = baseline.capture()?;
            if !changes.deltas.is_empty() {
                baseline.write_pack(&changes, record.create(Part::Pack)?)?;
            }
            Ok(record.write_json(Part::Changes, &changes).map(|()| changes)?)
        };
        let changes = match save() {
            Ok(changes) => changes,
            Err(error) => return Self { warnings: vec![format!("{CHANGES_UNKNOWN}: {error}")], ..work },
        };
        let mut warn_of = |paths: &[RepoPath], what: &str| {
            work.warnings.extend((!paths.is_empty()).then(|| format!("{what}: {}", some_of(paths, 10))));
        };
        let why = "being too bulky, unreadable or refused by git";
        warn_of(&changes.without_diff, &format!("these changed too, but have no diff, {why}"));
        if spec.worktree().is_some() && changes.file_count() == 0 {
            let ignored = baseline.ignored_since().unwrap_or_default();
            warn_of(&ignored, "only ignored files were written, which go when the worktree does");
        }
        work.after_agent = uncommitted_in(spec, source);
        let is_dirty = work.after_agent.as_ref().is_none_or(|uncommitted| !uncommitted.files.is_empty());
        match commits_made(spec, source, &changes, is_dirty) {
            Ok(commits) => work.commits = Some(commits),
            Err(error) => work.warnings.push(format!("what the run committed is unknown: {error}")),
        }
        Self { changes: Some(changes), ..work }
    }

    /// Tells the chain that there is more to apply, and which of a worktree's files are now accounted for.
    pub fn note_in_chain(&self, run: &Run) -> io::Result<()> {
        let (store, spec) = (&run.record.store, run.spec());
        if spec.mode != Mode::Work || (spec.worktree().is_none() && spec.resumes.is_none()) {
            return Ok(());
        }
        let mut chain = store.chain_state(spec.first_run())?;
        chain.is_applied &= self.changes.as_ref().is_some_and(|changes| changes.file_count() == 0);
        if let Some((changes, after_agent)) = self.changes.as_ref().zip(self.after_agent.as_ref()) {
            chain.worktree.note_run(changes, after_agent);
            if let Some(after_check) = &self.after_check {
                chain.worktree.note_check(after_agent, after_check);
            }
        }
        store.save_chain_state(spec.first_run(), &chain)
    }
}

impl Supervisor<'_> {
    pub async fn capture(&mut self, conclusion: &mut Conclusion) {
        let Some(mut baseline) = self.baseline.take() else { return };
        baseline.confine(self.rules_after_agent());
        let (run, source) = (self.recorder.run.clone(), source_repo(&self.plan.spec, self.rules_after_agent()));
        let capture = move || (Work::capture(&run, &baseline, source.as_ref()), Some(baseline));
        (conclusion.work, self.baseline) = read_work(&mut self.stops, capture).await;
    }

    /// Runs `--verify`, if the agent finished its turn and is not about to be asked for another answer.
    pub async fn check(&mut self, conclusion: &mut Conclusion) {
        let Some(command) = &self.plan.spec.verify else { return };
        let evidence = conclusion.evidence(self.plan, &self.recorder);
        if !evidence.turn_ended() || self.will_correct(evidence.failure().as_ref()) {
            return;
        }
        conclusion.check = Some(shell::run(self, command, Purpose::Verify).await);
        let (spec, source) = (self.plan.spec.clone(), source_repo(&self.plan.spec, self.rules_after_agent()));
        conclusion.work.after_check = read_work(&mut self.stops, move || uncommitted_in(&spec, source.as_ref())).await;
    }
}

/// Reads what an agent left, even after a stop. But git can hang in a filter, so a stop then sets it a limit.
async fn read_work<T: Send + 'static>(stops: &mut Stops, read: impl FnOnce() -> T + Send + 'static) -> T {
    let end_git = async {
        stops.next().await;
        tokio::time::sleep(READING_PATIENCE).await;
        let mut descendants = Descendants::new();
        descendants.spares_detached = true;
        loop {
            descendants.signal(Signal::KILL);
            tokio::time::sleep(KILL_INTERVAL).await;
        }
    };
    tokio::select! {
        read = tokio::task::spawn_blocking(read) => read.unwrap_or_else(|crash| resume_unwind(crash.into_panic())),
        never = end_git => never,
    }
}

const LISTED_COMMITS: usize = 20;

/// `is_dirty` is whether a worktree has uncommitted files.
fn commits_made(spec: &Spec, source: Option<&Repo>, changes: &Changes, is_dirty: bool) -> git::Result<Commits> {
    let (base, head) = (changes.base_commit.as_deref(), changes.head_commit.as_deref());
    match (source, spec.worktree()) {
        (Some(repo), Some(worktree)) => {
            commits_on_branch(repo, worktree, base.unwrap_or(&worktree.base_commit), head, is_dirty)
        }
        (Some(repo), None) if head.is_some() => Ok(listed(repo.commits_since(base, head.as_slice())?, None)),
        _ => Ok(listed(Vec::new(), None)),
    }
}

/// The commits since `since` on a worktree's branch and at its `head`, which the agent may have detached.
pub fn commits_on_branch(
    source: &Repo,
    worktree: &Worktree,
    since: &str,
    head: Option<&str>,
    is_dirty: bool,
) -> git::Result<Commits> {
    let tip = source.branch_tip(&worktree.branch())?;
    let tips: Vec<&str> = head.into_iter().chain(tip.as_deref()).collect();
    let (head, source_head) = (tips.first().copied().unwrap_or(since), source.commit_named("HEAD")?);
    let from_base = source.divergence(head, &worktree.base_commit)?;
    let from_source = source.divergence(head, source_head.as_deref().unwrap_or(head))?;
    let standing = BranchStanding { head: head.to_owned(), from_base, from_source, source_head, is_dirty };
    Ok(listed(source.commits_since(Some(since), &tips)?, Some(standing)))
}

fn listed(mut commits: Vec<Commit>, branch: Option<BranchStanding>) -> Commits {
    let count = commits.len();
    commits.truncate(LISTED_COMMITS);
    Commits { count, latest: commits, branch }
}
