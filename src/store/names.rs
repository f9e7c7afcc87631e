//! The handles that users choose with `--name`, and the branches that are called after them.

use std::io::ErrorKind;

use super::{Durability, Run, Store};
use crate::model::Spec;
use crate::prelude::*;
use crate::text::is_plain;

/// Each file has the id of the first run of the chain that was last given its name.
const NAMES: &str = "names";
/// Each file is empty, and is never removed: an old record must not take a later run's branch for its own.
const BRANCHES: &str = "branches";

impl Store {
    /// The latest run of the chain with this name.
    pub(super) fn run_named(&self, name: &str) -> Option<Run> {
        let file = is_plain(name, "-_").then(|| self.folder.join(NAMES).join(name))?;
        self.chain(&fs::read_to_string(file).ok()?.parse().ok()?).ok()?.runs.pop()
    }

    pub fn has_had_branch(&self, name: &str) -> bool {
        self.folder.join(BRANCHES).join(name).exists()
    }

    /// Gives `name` to the chain of a run that is about to be recorded. Keep the lock until it is.
    pub fn claim_name(&self, name: &str, spec: &Spec) -> Result<File> {
        let names = self.section(NAMES).map_err(|cause| self.unusable(cause))?;
        let lock = names.lock(".lock", "another launch with a name").map_err(|cause| self.unusable(cause))?;
        let in_use =
            |what: &str| err!(NameInUse, "{what} has the name {name}").hint("Choose another, or wait for that run.");
        if let Some(holder) = self.run_named(name).filter(|run| run.is_live) {
            return Err(in_use(&format!("{}, which is still running,", holder.alias())));
        }
        // The user may be about to apply, or approve, what the name stands for now.
        if spec.nesting.parent.is_some() && names.has(name) {
            return Err(err!(NameInUse, "an earlier run has the name {name}").hint("Choose another."));
        }
        let branch = spec.worktree().filter(|_| spec.resumes.is_none()).and_then(|it| it.branch_name.as_ref());
        match branch.map(|branch| self.section(BRANCHES)?.create_file(branch)).transpose() {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(in_use("another launch")),
            claimed => claimed.map_err(|cause| self.unusable(cause))?,
        };
        let written = names.replace(name, spec.first_run().as_str().as_bytes(), Durability::Cached);
        written.map(|()| lock).map_err(|cause| self.unusable(cause))
    }
}

impl Run {
    /// Its name, if that still stands for this very run, and otherwise its alias.
    pub fn label(&self) -> &str {
        let is_mine = |name: &&str| self.record.store.run_named(name).is_some_and(|run| run.id() == self.id());
        self.spec().name.as_deref().filter(is_mine).unwrap_or(self.handle())
    }
}
