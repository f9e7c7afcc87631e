//! Which of an agent's new files it made from the user's.

use crate::model::{Blob, Delta, RepoPath};
use crate::prelude::*;

/// For each file that the agent made by renaming another, the old name. A copy of a file of the user's has its own.
pub type Origins = BTreeMap<RepoPath, RepoPath>;

/// Within the repository at `prefix`, and by paths from its top.
pub fn origins(deltas: &[Delta], copies: &BTreeSet<RepoPath>, prefix: &[u8]) -> Origins {
    let renamed = deltas.iter().filter_map(|delta| Some((&delta.path, delta.renamed_from.as_ref()?)));
    let pairs = renamed.chain(copies.iter().map(|copy| (copy, copy)));
    pairs.filter_map(|(path, origin)| inside(prefix, path).zip(inside(prefix, origin))).collect()
}

/// The new files among `deltas` that have the very content of one of `originals`.
pub fn copies_among<'a>(deltas: &[Delta], originals: impl Iterator<Item = &'a Blob>) -> BTreeSet<RepoPath> {
    let contents: BTreeSet<&String> = originals.map(|blob| &blob.oid).collect();
    let is_copy = |delta: &&Delta| {
        delta.before.is_none()
            && delta.lines != Some((0, 0))
            && delta.after.as_ref().is_some_and(|blob| contents.contains(&blob.oid))
    };
    deltas.iter().filter(is_copy).map(|delta| delta.path.clone()).collect()
}

pub fn inside(prefix: &[u8], path: &RepoPath) -> Option<RepoPath> {
    Some(RepoPath(path.0.strip_prefix(prefix)?.to_vec()))
}
