//! The changes of a chain of runs as one change, rebuilt from what their records hold.

use std::collections::BTreeMap;

use super::scratch::{self, ScratchGuard};
use super::survey::repo_of;
use crate::git::{self, ObjectStore, Repo};
use crate::host::Host;
use crate::model::{Blob, Changes, Delta, RepoPath, Source};
use crate::sandbox::Rules;

/// A file before the first run that touched it, and after the last.
#[derive(Clone)]
pub struct Sides {
    pub before: Option<Blob>,
    pub after: Option<Blob>,
}

/// A run's changes, with the pack of their content.
pub type Captured = (Changes, Vec<u8>);

pub struct Changeset {
    pub files: BTreeMap<RepoPath, Sides>,
    pub(super) repo: Repo,
    pub(super) store: ObjectStore,
    _dir: ScratchGuard,
}

impl Changeset {
    /// `runs` are oldest first.
    pub fn assemble(source: &Source, runs: Vec<Captured>, rules: Option<Rules>, host: &Host) -> git::Result<Self> {
        let dir = scratch::for_command(host)?;
        let repo = repo_of(source, &dir.root.join("lent.git"))?.confined(rules).writing_to(&dir.root);
        let store = ObjectStore::open(&dir.root)?;
        let mut files: BTreeMap<RepoPath, Sides> = BTreeMap::new();
        for (mut changes, pack) in runs.into_iter().filter(|(changes, _)| !changes.deltas.is_empty()) {
            store.add_pack(&repo, pack)?;
            for delta in &mut changes.deltas {
                let earlier = files.get(delta.old_path()).and_then(|sides| sides.after.as_ref());
                drop_others_edits(&repo, &store, earlier, delta)?;
                let first_seen = Sides { before: delta.before.clone(), after: None };
                files.entry(delta.old_path().clone()).or_insert(first_seen).after = None;
            }
            for delta in changes.deltas {
                files.entry(delta.path).or_insert(Sides { before: None, after: None }).after = delta.after;
            }
        }
        Ok(Self { files, repo, store, _dir: dir })
    }

    fn trees(&self) -> git::Result<[String; 2]> {
        let tree = |side: fn(&Sides) -> Option<&Blob>| {
            let files = self.files.iter().filter_map(|(path, sides)| Some((path.0.as_slice(), side(sides)?)));
            self.store.write_tree(&self.repo, files)
        };
        Ok([tree(|sides| sides.before.as_ref())?, tree(|sides| sides.after.as_ref())?])
    }

    pub fn deltas(&self) -> git::Result<Vec<Delta>> {
        self.store.deltas(&self.repo, &self.trees()?)
    }

    pub fn patch(&self) -> git::Result<Vec<u8>> {
        self.store.patch(&self.repo, &self.trees()?)
    }
}

/// Between two runs, a person or a check may have edited the file that the first left as `earlier`.
/// Their edits stay in only where the second run built on them.
fn drop_others_edits(repo: &Repo, store: &ObjectStore, earlier: Option<&Blob>, delta: &mut Delta) -> git::Result<()> {
    if let (Some(earlier), Some(before), Some(after)) = (earlier, &delta.before, &mut delta.after)
        && earlier.oid != before.oid
        && ![earlier, before, after].iter().any(|blob| blob.is_symlink())
        && let Some(merged) = store.merge(repo, [Some(earlier), Some(before), Some(after)], "")?
        && !merged.has_markers
    {
        after.oid = merged.oid;
    }
    Ok(())
}
