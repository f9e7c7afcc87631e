//! A run and the runs that resume it. They share a workspace, so what concerns that is kept once, in the first record.

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};

use super::{Durability, Part, Record, Run, RunId, Store, Stored};
use crate::error::{Code, Context, Error, Result};
use crate::workspace::apply::History;
use crate::workspace::worktree::{self, Presence};

/// `chain.json`. Only the supervisor of a live run, or else the holder of the chain's lock, writes it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChainState {
    /// Oldest first.
    pub resumes: Vec<RunId>,
    pub applied: History,
    /// Every change so far has been applied.
    pub is_applied: bool,
    pub worktree: worktree::Provenance,
}

impl ChainState {
    pub fn read(first: &Record) -> io::Result<Self> {
        match first.read_json(Part::Chain) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            read => read,
        }
    }

    pub fn write(&self, first: &Record) -> io::Result<()> {
        first.dir.replace(Part::Chain.name(), &serde_json::to_vec(self)?, Durability::Synced)
    }
}

pub struct Chain {
    /// Oldest first, and never empty.
    pub runs: Vec<Stored>,
    pub state: ChainState,
    _lock: Option<File>,
}

impl Chain {
    pub fn first(&self) -> &Stored {
        &self.runs[0]
    }

    pub fn last(&self) -> &Run {
        &self.runs[self.runs.len() - 1].run
    }

    pub fn live_run(&self) -> Option<&Run> {
        self.runs.iter().find(|stored| stored.record.is_supervised()).map(|stored| &stored.run)
    }

    /// Whether a worktree holds, or held, changes that have not reached the user's tree by `apply`.
    pub fn has_unapplied_changes(&self) -> bool {
        let changed = |stored: &Stored| match stored.run.outcome() {
            Some(outcome) => outcome.changes.as_ref().is_some_and(|changes| changes.file_count > 0),
            None => true,
        };
        self.first().run.spec().worktree().is_some() && !self.state.is_applied && self.runs.iter().any(changed)
    }

    pub fn save(&self) -> Result<()> {
        self.state.write(&self.first().record).context(
            Code::InvalidRunRegistry,
            format!("cannot update the record of {}", self.first().run.manifest.alias),
        )
    }
}

impl Store {
    pub fn chain(&self, first: &RunId) -> Result<Chain> {
        let damaged = |id: &RunId| {
            Error::new(Code::InvalidRunRegistry, format!("the record of {id} is missing or damaged"))
                .hint("Any worktree of that run is untouched; `git worktree list` shows where it is.")
        };
        let start = self.load(first).ok_or_else(|| damaged(first))?;
        let state = ChainState::read(&start.record).map_err(|_| damaged(first))?;
        let resumes = state.resumes.iter().map(|id| self.load(id).ok_or_else(|| damaged(id)));
        Ok(Chain { runs: [Ok(start)].into_iter().chain(resumes).collect::<Result<_>>()?, state, _lock: None })
    }

    /// The chain, for changing it or its workspace. None of its runs is live, and none can start while this lives.
    pub fn lock_chain(&self, first: &RunId) -> Result<Chain> {
        let lock = self.record(first).and_then(|record| record.dir.lock(Part::ChainLock.name()));
        let lock = lock.context(Code::InvalidRunRegistry, format!("cannot lock the record of {first}"))?;
        let chain = self.chain(first)?;
        // A supervisor lets go a moment after it has written its outcome.
        for stored in chain.runs.iter().filter(|stored| stored.run.outcome().is_some()) {
            stored.record.end_of_supervision().block();
        }
        match chain.live_run() {
            Some(live) => Err(Error::new(Code::RunActive, format!("{} is still running", live.manifest.alias))
                .hint(live.command("wait"))
                .hint(live.command("cancel"))),
            None => {
                // A killed resume may have left a draft here, outside its own record.
                if chain.first().run.outcome().is_some() {
                    chain.first().record.remove_drafts();
                }
                // Read again, in case a run ended between the two looks.
                Ok(Chain { _lock: Some(lock), ..self.chain(first)? })
            }
        }
    }
}

impl Run {
    /// For a run in a worktree.
    pub fn worktree_presence(&self) -> Option<Presence> {
        let spec = self.spec();
        let recorded = || {
            let first = Store::open(&spec.store_root).ok()?.record(spec.first_run()).ok()?;
            Some(ChainState::read(&first).ok()?.worktree.presence)
        };
        spec.worktree().map(|_| Presence::at(&spec.workspace, || recorded().unwrap_or_default()))
    }
}
