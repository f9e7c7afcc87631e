//! Which run a command means when it names none.

use super::{Filter, Project, Selection};
use crate::git::Repo;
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

    fn fits(self, run: &Run) -> bool {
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
            Self::ToApply { .. } | Self::ToUndo => is_work && run.changes().is_some_and(|it| it.file_count > 0),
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
            Self::ToApply { .. } => "none that has ended has changed anything",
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
        let mut fitting = self.store.runs()?.flatten().map(recover).filter(|run| is_own(run) && wanted.fits(run));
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
            runs = self.outstanding(runs, wanted);
        }
        match &runs[..] {
            [] => Err(err!(MissingHandle, "no run is named, and {}", wanted.lack())
                .hint("`delegate runs` lists the runs here.")),
            [run] => Ok(run.clone().into()),
            several => {
                let aliases =
                    Vec::from_iter(several.iter().map(|run| run.spec().name.as_deref().unwrap_or(run.handle())));
                Err(err!(AmbiguousHandle, "no run is named, and it could be any of {}", some_of(&aliases, 8))
                    .hint("Name one. `delegate runs` shows their tasks.")
                    .detail("candidates", aliases))
            }
        }
    }

    /// One run for each chain that the command has yet to be done for. If there is none, it is the latest again.
    fn outstanding(&self, mut runs: Vec<Run>, wanted: Wanted) -> Vec<Run> {
        let mut seen = BTreeSet::new();
        runs.retain(|run| seen.insert(run.spec().first_run().clone()));
        if !matches!(wanted, Wanted::ToApply { .. } | Wanted::ToUndo) {
            return runs;
        }
        let status = self.source.repo.as_ref().and_then(|dirs| Repo::from(dirs).status().ok());
        let uncommitted: Option<BTreeSet<RepoPath>> = status
            .map(|status| status.changed.into_iter().map(|it| it.path).chain(status.untracked).map(RepoPath).collect());
        let is_uncommitted = |run: &Run| {
            let mut files = run.changes().into_iter().flat_map(|changes| &changes.first_files);
            uncommitted.as_ref().is_none_or(|uncommitted| files.any(|delta| uncommitted.contains(&delta.path)))
        };
        let is_here = |chain: &Chain| match chain.writes().unwrap_or_default().last() {
            Some(write) => write.action == crate::model::Action::Apply,
            None => chain.state.is_applied || chain.first().spec().placement == Placement::InPlace,
        };
        let mut chains = Vec::from_iter(
            runs.into_iter().filter_map(|run| Some((self.store.chain(run.spec().first_run()).ok()?, run))),
        );
        chains.retain(|(chain, _)| wanted != Wanted::ToUndo || is_here(chain));
        let is_outstanding = |(chain, run): &&(Chain, Run)| {
            let is_here_uncommitted = || is_here(chain) && chain.state.commit.is_none() && is_uncommitted(run);
            let is_pending = !chain.state.is_applied && run.worktree_presence() == Some(Presence::Present);
            match wanted {
                Wanted::ToApply { commits } => is_pending || (commits && is_here_uncommitted()),
                _ => is_here_uncommitted(),
            }
        };
        let outstanding = Vec::from_iter(chains.iter().filter(is_outstanding).map(|(_, run)| run.clone()));
        if outstanding.is_empty() { chains.into_iter().take(1).map(|(_, run)| run).collect() } else { outstanding }
    }

    /// The live runs that this command's own user, or agent, started, oldest first.
    pub fn own_live_runs(&self) -> Result<Vec<Resolved>> {
        let filter = Filter { selection: Selection::Running, engine: None, group: None, limit: usize::MAX };
        let asker = self.parent.as_ref().map(|parent| &parent.spec.id);
        let is_own = |run: &Run| asker.is_none() || run.spec().nesting.parent.as_ref() == asker;
        Ok(self.list(&filter)?.runs.into_iter().rev().filter(is_own).map(Resolved::from).collect())
    }
}
