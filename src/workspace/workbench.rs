//! Where a command works with recorded content: a checkout, and an object store that goes with the command.

use super::paths::stamp_within;
use super::scratch::{self, ScratchGuard};
use super::survey::repo_of;
use crate::git::{self, ObjectStore, Repo};
use crate::host::Host;
use crate::model::{Delta, RepoPath, Source};
use crate::prelude::*;
use crate::sandbox::Rules;

pub struct Workbench {
    pub(super) repo: Repo,
    pub(super) store: ObjectStore,
    _dir: ScratchGuard,
}

impl Workbench {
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

    /// These deltas, each to what the checkout now has, byte for byte.
    pub fn read_again(&self, deltas: &[Delta]) -> git::Result<Vec<Delta>> {
        let is_file = |path: &&RepoPath| stamp_within(&self.repo.root, path).is_some_and(|stamp| stamp.is_content());
        let present: Vec<&RepoPath> = deltas.iter().map(|delta| &delta.path).filter(is_file).collect();
        let found = BTreeMap::from_iter(
            present.iter().copied().zip(self.store.hash_exactly(&self.repo, &self.repo.root, &present)?),
        );
        Ok(deltas.iter().map(|delta| Delta { after: found.get(&delta.path).cloned(), ..delta.clone() }).collect())
    }
}
