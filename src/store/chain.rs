//! A run and the runs that resume it. They share a workspace, so what concerns that is kept once, in the first record.

use super::{Durability, Part, Record, Run, Store, Unreadable};
use crate::model::{ChainState, Presence, RunId, WriteNote};
use crate::prelude::*;

pub struct Chain {
    /// Oldest first, and never empty.
    pub runs: Vec<Run>,
    pub state: ChainState,
    _lock: Option<File>,
}

impl Chain {
    pub fn first(&self) -> &Run {
        &self.runs[0]
    }

    pub fn last(&self) -> &Run {
        &self.runs[self.runs.len() - 1]
    }

    /// Its latest run that had an agent, by which messages name its work.
    pub fn author(&self) -> &Run {
        self.runs.iter().rev().find(|run| !run.spec().is_check_only).unwrap_or(self.first())
    }

    pub fn live_run(&self) -> Option<&Run> {
        self.runs.iter().find(|run| run.is_live)
    }

    pub fn require_ended(&self) -> Result<()> {
        let Some(live) = self.live_run() else { return Ok(()) };
        let error = err!(RunActive, "{} is still running", live.alias());
        Err(error.hint(live.command("wait")).hint(live.command("cancel")))
    }

    /// Whether its worktree is still there.
    pub fn presence(&self) -> Presence {
        Presence::at(&self.first().spec().workspace, || self.state.worktree.presence)
    }

    /// Whether its worktree is gone, with nothing of its removal left to do.
    pub fn is_removed(&self) -> bool {
        self.presence() == Presence::Removed && !self.state.worktree.is_being_removed
    }

    /// Whether any of its runs changed a file, or still may.
    pub fn has_changes(&self) -> bool {
        self.runs
            .iter()
            .any(|run| run.outcome().is_none() || run.changes().is_some_and(|changes| changes.file_count > 0))
    }

    /// The record that has its latest baseline.
    pub fn baseline_holder(&self) -> Option<&Run> {
        self.runs.iter().rev().find(|run| run.record.has(Part::Baseline))
    }

    /// What applies and undos have done with its changes, oldest first.
    pub fn writes(&self) -> io::Result<Vec<WriteNote>> {
        match self.first().record.read_json(Part::Writes) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            read => read,
        }
    }

    /// Whether `apply` or `undo` has ever had a hand in it. If that cannot be read, it may have.
    pub fn was_ever_applied(&self) -> bool {
        self.state.is_applied || self.writes().map_or(true, |writes| !writes.is_empty())
    }

    pub fn save_writes(&self, writes: &[WriteNote]) -> io::Result<()> {
        self.first().record.dir()?.replace(Part::Writes.name(), &serde_json::to_vec(writes)?, Durability::Synced)
    }

    /// Both sides of the files of one of its writes.
    pub fn pack_of_write(&self, index: usize) -> PathBuf {
        self.first().record.folder().join(format!("write-{index}.pack"))
    }

    pub fn save(&self) -> Result<()> {
        let Record { store, id } = &self.first().record;
        store.save_chain_state(id, &self.state).map_err(|cause| store.unusable(cause))
    }
}

impl Store {
    pub fn chain_state(&self, first: &RunId) -> io::Result<ChainState> {
        match self.record(first).read_json(Part::Chain) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(ChainState::default()),
            read => read,
        }
    }

    pub fn save_chain_state(&self, first: &RunId, state: &ChainState) -> io::Result<()> {
        self.record(first).dir()?.replace(Part::Chain.name(), &serde_json::to_vec(state)?, Durability::Synced)
    }

    pub fn chain(&self, first: &RunId) -> Result<Chain> {
        let hint = "Any worktree of that run is untouched; `git worktree list` shows where it is.";
        let damaged = |id: &RunId, problem: Unreadable| self.record(id).unreadable(id, problem).hint(hint);
        let state = self.chain_state(first).map_err(|cause| damaged(first, Unreadable::Damaged(cause.to_string())))?;
        let ids = [first].into_iter().chain(&state.resumes);
        let runs = ids.map(|id| self.record(id).read().map_err(|problem| damaged(id, problem)));
        Ok(Chain { runs: runs.collect::<Result<_>>()?, state, _lock: None })
    }

    /// The chain, for changing it or its workspace. None of its runs is live, and none can start while this lives.
    pub fn lock_chain(&self, first: &RunId) -> Result<Chain> {
        let alias = self.chain(first)?.first().alias().to_owned();
        let dir = self.record(first).dir().map_err(|cause| self.unusable(cause))?;
        let lock = dir.lock(Part::ChainLock.name(), format!("another command that is working on {alias}"));
        let lock = lock.map_err(|cause| self.unusable(cause))?;
        self.chain(first)?.require_ended()?;
        // A killed resume may have left a draft here, outside its own record.
        dir.remove_drafts();
        // Read again, as a run writes the chain's state before its own outcome.
        Ok(Chain { _lock: Some(lock), ..self.chain(first)? })
    }
}
