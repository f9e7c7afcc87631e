//! A project's records, in a private folder of the user's home, which is out of reach of `git clean`.
//!
//! There is no index and no global lock. Each run has a folder that only its supervisor writes, and an alias is
//! claimed by creating a file, so launches cannot collide and one damaged record hides no other.

mod aliases;
mod budget;
mod chain;
mod checkout_lock;
mod dir;
mod figures;
mod handle;
mod identity;
mod inbox;
pub mod journal;
mod jsonl;
mod keys;
mod ledger;
pub mod mirror;
mod names;
mod record;
mod retention;
mod review;
mod run;
pub mod watchers;
pub mod workflow;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::ErrorKind;

pub use self::budget::{Spending, Tally, spend_budget};
pub use self::chain::Chain;
pub use self::checkout_lock::CheckoutLock;
pub use self::dir::{Dir, Durability};
pub use self::figures::Figures;
pub use self::handle::{Eligible, Resolution, Resolved};
use self::identity::Identity;
pub use self::jsonl::{append_line, read_lines};
pub use self::keys::{KeyClaim, key_file};
pub use self::ledger::LEDGER_FILE;
pub use self::record::{Part, Record, SEALED, Unreadable, seal_warning};
pub use self::retention::days_ago;
pub use self::review::{REVIEW_WORD, ReviewRecord};
pub use self::run::Run;
pub use self::workflow::{Workflow, WorkflowId, WorkflowLock, WorkflowSettings, WorkflowStatus};
use crate::files::create_private_dir;
use crate::model::{Checkout, EngineSpec, FORMAT_VERSION, Manifest, RunId, SavedRequest, Spec, State};
use crate::prelude::*;

/// A project's store, as seen from one of its checkouts. It is only paths, and its folder may not exist yet.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Store {
    folder: PathBuf,
    pub checkout: Checkout,
    /// `None` for a store that goes with its one run.
    identity: Option<Identity>,
}

impl Store {
    /// For a run that is not recorded. It gets the same record as any other, in its scratch folder.
    pub fn temporary(spec: &Spec) -> Self {
        Self { folder: spec.scratch.root.join("store"), checkout: spec.checkout.clone(), identity: None }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A folder of the store, created if need be.
    pub fn section(&self, name: &str) -> io::Result<Dir> {
        let path = self.folder.join(name);
        if !path.exists() {
            create_private_dir(&path)?;
            self.note_place()?;
        }
        Dir::open(&path)
    }

    /// The names in a folder of the store. One that was never created has none.
    pub fn names_in(&self, section: &str) -> Result<Vec<String>> {
        match Dir::open(&self.folder.join(section)).and_then(|section| section.names()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            names => names.map_err(|cause| self.unusable(cause)),
        }
    }

    pub fn ids_in(&self, section: &str) -> Result<Vec<RunId>> {
        Ok(self.names_in(section)?.into_iter().filter_map(|name| name.try_into().ok()).collect())
    }

    pub fn unusable(&self, cause: io::Error) -> Error {
        Error::caused(Code::InvalidRunRegistry, format!("cannot use {} for run records", self.folder.display()), cause)
            .hint("Free some space there, or set DELEGATE_STORE to a folder that you can write to.")
    }

    pub fn record(&self, id: &RunId) -> Record {
        Record { store: self.clone(), id: id.clone() }
    }

    pub fn load(&self, id: &RunId) -> Option<Run> {
        self.record(id).read().ok()
    }

    /// Creates the record of a new run. It counts as live until the file that comes with it is closed.
    pub fn register(
        &self,
        spec: &Spec,
        engine: &EngineSpec,
        request: &SavedRequest,
        prompt: &str,
    ) -> io::Result<(Run, File)> {
        let name = if spec.is_check_only { "verify" } else { &engine.name };
        let (alias, started_at) = (self.claim_alias(name, &spec.id)?, Timestamp::now());
        let manifest =
            Manifest { format_version: FORMAT_VERSION, alias, started_at, spec: spec.clone(), engine: engine.clone() };
        let lock = self.section("runs")?.create_child(spec.id.as_str())?.lock(Part::Lock.name(), "a new record")?;
        let (record, state) = (self.record(&spec.id), State::default());
        record.write_text(Part::Prompt, if spec.recorded { prompt } else { "" })?;
        record.write_json(Part::Request, request)?;
        for log in Part::LOGS {
            record.create(log)?;
        }
        record.write_state(&state)?;
        // Last, so that a reader who finds it also finds all the rest.
        record.write_json(Part::Manifest, &manifest)?;
        Ok((Run { record, manifest, state: Some(state), is_live: true, has_moved: false }, lock))
    }

    /// Every run, newest first, read only as far as the caller goes. An unreadable one gives a warning instead.
    pub fn runs(&self) -> Result<impl Iterator<Item = Result<Run, String>>> {
        Self::runs_of(std::slice::from_ref(self))
    }

    /// The same for several projects together.
    pub fn runs_of(stores: &[Self]) -> Result<impl Iterator<Item = Result<Run, String>>> {
        let mut ids = BinaryHeap::new();
        for (place, store) in stores.iter().enumerate() {
            ids.extend(store.ids_in("runs")?.into_iter().map(|id| (id, place)));
        }
        let read = |(id, place): (RunId, usize)| (stores[place].record(&id).read(), id);
        // Ids tell the time only to the second, so each second's runs are read together and then sorted.
        let next_second = move || {
            let mut runs = vec![read(ids.pop()?)];
            while let Some(next) = ids.peek_mut().filter(|next| next.0.second() == runs[0].1.second()).map(PeekMut::pop)
            {
                runs.push(read(next));
            }
            runs.sort_by_key(|(run, _)| Reverse(run.as_ref().ok().map(|run| run.manifest.started_at)));
            Some(runs)
        };
        Ok(std::iter::from_fn(next_second).flatten().filter_map(|(run, id)| match run {
            Err(Unreadable::Absent) => None,
            run => Some(run.map_err(|problem| format!("the record of {id} was skipped: {problem}"))),
        }))
    }

    /// Where the files that a call left are kept.
    pub fn artifacts_of(&self, id: &RunId) -> PathBuf {
        self.folder.join("artifacts").join(id.as_str())
    }
}
