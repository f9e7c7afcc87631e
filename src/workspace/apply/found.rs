//! The user's files, as a plan found them.

use std::time::SystemTime;

use super::merge::is_forbidden;
use crate::files::Stamp;
use crate::git::{self, Files};
use crate::model::{Blob, Delta, RepoPath, path_of};
use crate::prelude::*;
use crate::workspace::Bench;
use crate::workspace::paths::{case_twins, is_spelled_so, stamp_within};

/// How much is read in search of a file that the user has moved.
const MOST_CANDIDATE_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub struct Found {
    pub stamps: BTreeMap<RepoPath, Stamp>,
    pub files: Files,
    /// These are byte for byte, and the others as git would commit them.
    pub exact: BTreeSet<RepoPath>,
}

impl Found {
    /// Notes which of `paths` are files, without reading them.
    pub fn look(&mut self, bench: &Bench, paths: BTreeSet<&RepoPath>) {
        let (root, spellings) = (&bench.repo.root, Vec::from_iter(paths.iter().map(|path| path.0.as_slice())));
        let twins = case_twins(&spellings, paths.iter().copied());
        let is_meant = |path: &&RepoPath| !is_forbidden(path) && (!twins.contains(path) || is_spelled_so(root, path));
        let stamp = |path: &RepoPath| Some((path.clone(), stamp_within(root, path).filter(Stamp::is_content)?));
        self.stamps.extend(paths.iter().copied().filter(is_meant).filter_map(stamp));
    }

    /// Each path comes with a version of its file, as a hint to its mode and line ends.
    pub fn read<'a>(
        &mut self,
        bench: &Bench,
        paths: impl Iterator<Item = (&'a RepoPath, Option<&'a Blob>)>,
    ) -> git::Result<()> {
        let present: BTreeMap<_, _> = paths.filter(|(path, _)| self.stamps.contains_key(*path)).collect();
        let files: Vec<_> = present.into_iter().map(|(path, known)| (path.0.as_slice(), known)).collect();
        self.files.extend(
            bench.store.hash_files(&bench.repo, &files)?.into_iter().map(|(path, blob)| (RepoPath(path), blob)),
        );
        Ok(())
    }

    pub fn read_exactly(&mut self, bench: &Bench, paths: BTreeSet<RepoPath>) -> git::Result<()> {
        let present: Vec<&RepoPath> = paths.iter().filter(|path| self.stamps.contains_key(*path)).collect();
        let blobs = bench.store.hash_exactly(&bench.repo, &bench.repo.root, &present)?;
        self.files.extend(present.into_iter().cloned().zip(blobs));
        self.exact.extend(paths);
        Ok(())
    }

    /// Where the files that `deltas` edit, and that are gone, have been moved to since `commit` and that `moment`.
    pub fn follow_renames(
        &mut self,
        bench: &Bench,
        deltas: &[Delta],
        commit: Option<&str>,
        moment: SystemTime,
    ) -> git::Result<BTreeMap<RepoPath, RepoPath>> {
        let Bench { repo, store, .. } = bench;
        let edits = deltas.iter().filter(|delta| {
            delta.renamed_from.is_none() && delta.after.is_some() && !self.files.contains_key(&delta.path)
        });
        let gone: Vec<_> = edits.filter_map(|delta| Some((delta.path.0.as_slice(), delta.before.as_ref()?))).collect();
        if gone.is_empty() {
            return Ok(BTreeMap::new());
        }
        // Moving a folder leaves the times of the files in it as they were.
        let has_moved = |path: &RepoPath| {
            let stamps =
                path.folders().chain([path.0.as_slice()]).filter_map(|step| Stamp::at(&repo.root.join(path_of(step))));
            stamps.into_iter().any(|stamp| stamp.changed_after(moment))
        };
        let own: BTreeSet<&RepoPath> = deltas.iter().map(|delta| &delta.path).collect();
        let (new, mut candidates) = (repo.new_since(commit)?, Self::default());
        candidates.look(bench, new.iter().filter(|path| !own.contains(path) && has_moved(path)).collect());
        let (mut by_size, mut bytes) = (Vec::from_iter(candidates.stamps.clone()), 0);
        by_size.sort_by_key(|(_, stamp)| stamp.size);
        by_size.retain(|(_, stamp)| {
            bytes += stamp.size;
            bytes <= MOST_CANDIDATE_BYTES
        });
        candidates.read(bench, by_size.iter().map(|(path, _)| (path, None)))?;

        let mut new_names = BTreeMap::new();
        for delta in store.compare(repo, gone, candidates.files.iter().map(|(path, blob)| (path.0.as_slice(), blob)))? {
            if let Delta { path, renamed_from: Some(old), after: Some(blob), .. } = delta {
                self.stamps.extend(candidates.stamps.remove_entry(&path));
                self.files.insert(path.clone(), blob);
                new_names.insert(old, path);
            }
        }
        Ok(new_names)
    }
}
