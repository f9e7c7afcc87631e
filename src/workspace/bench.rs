//! Where a command works with recorded content: a checkout, and an object store that goes with the command.

use super::scratch::{self, ScratchGuard};
use super::survey::repo_of;
use crate::git::{self, ObjectStore, Repo};
use crate::host::Host;
use crate::model::{Blob, Delta, Source};
use crate::prelude::*;
use crate::sandbox::Rules;

pub struct Bench {
    pub(super) repo: Repo,
    pub(super) store: ObjectStore,
    _dir: ScratchGuard,
}

impl Bench {
    pub fn open(source: &Source, rules: Option<Rules>, host: &Host) -> git::Result<Self> {
        let dir = scratch::for_command(host)?;
        let repo = repo_of(source, &dir.root.join("lent.git"))?.confined(rules).writing_to(&dir.root);
        Ok(Self { repo, store: ObjectStore::open(&dir.root)?, _dir: dir })
    }

    pub fn load(&self, pack: &Path) -> git::Result<()> {
        self.store.add_pack(&self.repo, pack)
    }

    /// Saves both sides of every delta, and waits until they are on disk.
    pub fn save(&self, deltas: &[Delta], pack: File) -> git::Result<()> {
        self.store.write_pack(&self.repo, deltas, &[], pack.try_clone()?)?;
        Ok(pack.sync_data()?)
    }

    /// Whether `file` has the whole change from `before` to `after`, whatever else it has.
    pub(super) fn has_change(
        &self,
        file: Option<&Blob>,
        before: Option<&Blob>,
        after: Option<&Blob>,
    ) -> git::Result<bool> {
        let (Some(file), Some(after)) = (file, after) else { return Ok(file == after) };
        if file.mode != after.mode && before.is_none_or(|before| before.mode != after.mode) {
            return Ok(false);
        }
        if file.oid == after.oid {
            return Ok(true);
        }
        let merged = self.store.merge(&self.repo, [Some(file), before, Some(after)], "")?;
        Ok(merged.is_some_and(|merged| !merged.has_markers && merged.oid == file.oid))
    }
}
