//! Which run a command means when it names none.

use super::{Filter, Project, Selection};
use crate::git::Repo;
use crate::model::Action;
use crate::model::{Mode, Placement, Presence, RepoPath, Status};
use crate::prelude::*;
use crate::run::recover;
use crate::store::{Chain, Resolved, Run};
use crate::text::some_of;

/// What a command can act on.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Any,
    Live,
    Waiting,
    Ended,
    /// A work run that has ended.
    Work,
    Workspace,
    Worktree,
    /// Work that is not yet in this checkout or, for a commit, not yet in one.
    ToApply {
        commits: bool,
    },
    ToUndo,
    ToRemove,
}

impl Wanted {
    /// A command that changes files, or grants something, does not guess among several.
    fn must_be_alone(self) -> bool {
        matches!(self, Self::Waiting | Self::ToApply { .. } | Self::ToUndo | Self::ToRemove)
    }

    pub fn fits(self, run: &Run) -> bool {
        let (spec, has_worktree) = (run.spec(), || run.worktree_presence() == Some(Presence::Present));
        let is_work = spec.mode == Mode::Work && !run.is_live && !spec.is_check_only && run.has_started();
        match self {
            Self::Any => true,
            Self::Live => run.is_live,
            Self::Waiting => run.is_live && run.status() == Status::Waiting,
            Self::Ended => !run.is_live,
            Self::Work => is_work,
            Self::Workspace => has_worktree() || spec.placement == Placement::InPlace,
            Self::Worktree | Self::ToRemove => has_worktree(),
            // One that has nothing to apply yet must still be seen, so as not to be passed over.
            Self::ToApply { .. } => is_work || (run.is_live && spec.mode == Mode::Work),
            Self::ToUndo => is_work && has_changes(run),
        }
    }

    fn lack(self) -> &'static str {
        match self {
            Self::Any => "there is none yet",
            Self::Live => "none is running",
            Self::Waiting => "none is waiting for approval",
            Self::Ended => "none has ended",
            Self::Work => "no work run has ended",
            Self::Workspace | Self::Worktree | Self::ToRemove => "none has a worktree",
            Self::ToApply { .. } => "none has work that is waiting to be applied",
            Self::ToUndo => "none has its work in this checkout",
        }
    }
}

impl Project {
    /// The latest of those that this command's own user, or agent, started. This checkout's come first.
    pub fn implied(&self, wanted: Wanted) -> Result<Resolved> {
        let asker = self.parent.as_ref().map(|parent| &parent.spec.id);
        // The user approves what agents start.
        let is_own = |run: &Run| wanted == Wanted::Waiting || run.spec().nesting.parent.as_ref() == asker;
        let mut fitting = self
            .store
            .runs()?
            .flatten()
            .map(recover)
            .filter(|run| is_own(run) && wanted.fits(run) && self.may_show(run));
        let mut elsewhere = Vec::new();
        let latest = fitting.find(|run| {
            let is_local = self.store.is_local(run);
            elsewhere.extend((!is_local && (elsewhere.is_empty() || wanted.must_be_alone())).then(|| run.clone()));
            is_local
        });
        let mut runs = match latest {
            Some(latest) if wanted.must_be_alone() => {
                [latest].into_iter().chain(fitting.filter(|run| self.store.is_local(run))).collect()
            }
            Some(latest) => vec![latest],
            None => elsewhere,
        };
        if wanted.must_be_alone() {
            let mut seen = BTreeSet::new();
            runs.retain(|run| seen.insert(run.spec().first_run().clone()));
        }
        let runs = match wanted {
            Wanted::ToApply { commits } => self.to_apply(runs, commits)?,
            Wanted::ToUndo => self.to_undo(runs),
            _ => runs,
        };
        match &runs[..] {
            [] => Err(err!(MissingHandle, "no run is named, and {}", wanted.lack())
                .hint("`delegate runs` lists the runs here.")),
            [run] => Ok(run.clone().into()),
            several => {
                let aliases = Vec::from_iter(several.iter().map(|run| run.label()));
                Err(err!(AmbiguousHandle, "no run is named, and it could be any of {}", some_of(&aliases, 8))
                    .hint("Name one. `delegate runs` shows their tasks.")
                    .detail("candidates", aliases))
            }
        }
    }

    /// The work that is waiting or, if there is none, the latest again. `runs` has one of each chain, newest first.
    fn to_apply(&self, runs: Vec<Run>, commits: bool) -> Result<Vec<Run>> {
        let (chains, is_uncommitted) = (self.with_chains(runs), self.uncommitted());
        let has_worktree = |run: &Run| run.worktree_presence() == Some(Presence::Present);
        let is_waiting = |(chain, run): &&(Chain, Run)| {
            let is_pending = !chain.state.is_applied && chain.state.branch_tip.is_none() && has_worktree(run);
            has_changes(run) && (is_pending || (commits && is_uncommitted(chain, run)))
        };
        let mut chosen = Vec::from_iter(chains.iter().filter(is_waiting));
        // Not work that was discarded with its worktree.
        let can_repeat = |(chain, run): &&(Chain, Run)| {
            has_changes(run) && self.store.is_local(run) && (has_worktree(run) || has_been_here(chain))
        };
        if chosen.is_empty() {
            chosen.extend(chains.first().filter(can_repeat));
        }
        let must_be_named = |problem: String, run: &Run| {
            Err(err!(AmbiguousHandle, "no run is named, and {problem}")
                .hint(format!("If you mean it: {}", run.command("apply"))))
        };
        match (chains.first(), &chosen[..]) {
            (Some((_, latest)), [] | [_]) if latest.is_live => {
                Err(err!(RunActive, "no run is named, and the latest, {}, is still running", latest.label())
                    .hint(latest.command("wait")))
            }
            (Some((_, latest)), [(_, older)]) if !has_changes(latest) => {
                must_be_named(format!("the latest changed nothing, though {} did", older.label()), older)
            }
            (_, [(chain, run)]) if commits && chain.last().status() != Status::Succeeded => {
                must_be_named(format!("{} did not succeed, so its work is not committed unasked", run.label()), run)
            }
            _ => Ok(chosen.into_iter().map(|(_, run)| run.clone()).collect()),
        }
    }

    /// What is here and uncommitted or, if nothing is, the latest that has been here. So a repeat goes no further back.
    fn to_undo(&self, runs: Vec<Run>) -> Vec<Run> {
        let (mut chains, is_uncommitted) = (self.with_chains(runs), self.uncommitted());
        chains.retain(|(chain, _)| has_been_here(chain));
        let open =
            Vec::from_iter(chains.iter().filter(|(chain, run)| is_uncommitted(chain, run)).map(|(_, run)| run.clone()));
        if open.is_empty() { chains.into_iter().take(1).map(|(_, run)| run).collect() } else { open }
    }

    fn with_chains(&self, runs: Vec<Run>) -> Vec<(Chain, Run)> {
        runs.into_iter().filter_map(|run| Some((self.store.chain(run.spec().first_run()).ok()?, run))).collect()
    }

    /// Tells whether a run's work is in the working files, and in no commit yet.
    fn uncommitted(&self) -> impl Fn(&Chain, &Run) -> bool {
        let repo = self.source.repo.as_ref().map(Repo::from);
        let status = repo.as_ref().and_then(|repo| repo.status().ok());
        let dirty: Option<BTreeSet<RepoPath>> = status
            .map(|status| status.changed.into_iter().map(|it| it.path).chain(status.untracked).map(RepoPath).collect());
        move |chain, run| {
            let is_undone =
                chain.writes().unwrap_or_default().last().is_some_and(|write| write.action != Action::Apply);
            let mut files = run.changes().into_iter().flat_map(|changes| &changes.first_files).map(|delta| &delta.path);
            // After a commit of a file, what is uncommitted in it is a later edit.
            let is_dirty = |(repo, dirty): (&Repo, &BTreeSet<RepoPath>)| {
                let paths = Vec::from_iter(files.by_ref().filter(|path| dirty.contains(*path)));
                !paths.is_empty() && !repo.has_commit_since(run.last_activity(), &paths)
            };
            has_been_here(chain)
                && !is_undone
                && chain.state.commit.is_none()
                && repo.as_ref().zip(dirty.as_ref()).is_none_or(is_dirty)
        }
    }

    /// The detached runs that began after `oldest`, and have ended badly.
    pub fn failed_since(&self, oldest: &Run) -> Result<Vec<Run>> {
        let later = self.store.runs()?.flatten().take_while(|run| run.id() != oldest.id());
        Ok(later.filter(|run| run.spec().detached && run.failure().is_some() && self.may_show(run)).collect())
    }

    /// The live runs that this command's own user, or agent, started, oldest first.
    pub fn own_live_runs(&self) -> Result<Vec<Resolved>> {
        let filter = Filter { selection: Selection::Running, engine: None, group: None, limit: usize::MAX };
        let asker = self.parent.as_ref().map(|parent| &parent.spec.id);
        let is_own = |run: &Run| asker.is_none() || run.spec().nesting.parent.as_ref() == asker;
        Ok(self.list(&filter)?.runs.into_iter().rev().filter(is_own).map(Resolved::from).collect())
    }
}

fn has_changes(run: &Run) -> bool {
    run.changes().is_some_and(|changes| changes.file_count > 0)
}

fn has_been_here(chain: &Chain) -> bool {
    chain.state.is_applied
        || chain.first().spec().placement == Placement::InPlace
        || chain.writes().is_ok_and(|writes| !writes.is_empty())
}
