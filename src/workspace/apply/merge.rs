//! The three-way merge of deltas into a set of files. It reads and writes no working file.

use super::ConflictKind;
use crate::git::{self, Edits, Files};
use crate::model::{Blob, Delta, MIRROR_FOLDER, RepoPath};
use crate::prelude::*;
use crate::workspace::Bench;

pub struct Merge<'a> {
    pub edits: Edits,
    pub conflicts: BTreeMap<RepoPath, ConflictKind>,
    /// The conflicts that have markers, or get them. The others are left as the user has them.
    pub marked: BTreeSet<RepoPath>,
    /// The old name of each file that the edits move.
    pub(super) old_names: BTreeMap<RepoPath, RepoPath>,
    pub(super) bench: &'a Bench,
    pub(super) ours: Files,
    name: &'a str,
}

/// What becomes of one file.
enum Merged {
    Clean(Option<Blob>),
    Marked(Blob),
    Unmergeable(ConflictKind),
}

impl<'a> Merge<'a> {
    /// `name` labels the other side of a conflict.
    pub fn onto(ours: Files, bench: &'a Bench, name: &'a str) -> Self {
        let (edits, conflicts, marked, old_names) = Default::default();
        Self { edits, conflicts, marked, old_names, bench, ours, name }
    }

    /// With the edits so far.
    pub fn current(&self, path: &RepoPath) -> Option<Blob> {
        self.edits.get(path).map_or_else(|| self.ours.get(path).cloned(), Clone::clone)
    }

    fn set(&mut self, path: &RepoPath, content: Option<Blob>) {
        if content.as_ref() == self.ours.get(path) {
            self.edits.remove(path);
        } else {
            self.edits.insert(path.clone(), content);
        }
    }

    pub fn take(&mut self, delta: &Delta) -> git::Result<()> {
        let (path, at_path) = (&delta.path, self.current(&delta.path));
        // If a renamed file is still under its old name, that is the one with the user's edits.
        let moves_from = delta.renamed_from.as_ref().filter(|old| self.current(old).is_some());
        let ours = self.current(moves_from.unwrap_or(path));
        let merged = match ours {
            _ if is_forbidden(path) || is_forbidden(delta.old_path()) => Merged::Unmergeable(ConflictKind::Forbidden),
            // A file whose content did not change is still wanted under its new name.
            None if delta.renamed_from.is_some() => Merged::Unmergeable(ConflictKind::DeletedByYou),
            _ => self.three_way(ours.as_ref(), delta.before.as_ref(), delta.after.as_ref())?,
        };
        let (result, is_marked) = match merged {
            Merged::Clean(result) => (result, false),
            Merged::Marked(blob) => (Some(blob), true),
            Merged::Unmergeable(kind) => {
                self.conflicts.insert(path.clone(), kind);
                return Ok(());
            }
        };
        if let Some(old) = moves_from {
            if at_path.is_some() && at_path != result {
                self.conflicts.insert(path.clone(), ConflictKind::InTheWay);
                return Ok(());
            }
            self.set(old, None);
            self.old_names.insert(path.clone(), old.clone());
        }
        if is_marked {
            self.conflicts.insert(
                path.clone(),
                if delta.before.is_some() { ConflictKind::Content } else { ConflictKind::InTheWay },
            );
            self.marked.insert(path.clone());
        }
        self.set(path, result);
        Ok(())
    }

    /// Gives up the edit that writes `path`.
    pub(super) fn block(&mut self, path: &RepoPath) {
        for path in [Some(path.clone()), self.old_names.remove(path)].into_iter().flatten() {
            self.edits.remove(&path);
            self.marked.remove(&path);
        }
        self.conflicts.insert(path.clone(), ConflictKind::InTheWay);
    }

    pub fn written(&self) -> impl Iterator<Item = (&RepoPath, &Blob)> {
        self.edits.iter().filter_map(|(path, blob)| Some((path, blob.as_ref()?)))
    }

    pub fn deleted(&self) -> impl Iterator<Item = &RepoPath> {
        self.edits.iter().filter(|(_, blob)| blob.is_none()).map(|(path, _)| path)
    }

    fn three_way(&self, ours: Option<&Blob>, base: Option<&Blob>, theirs: Option<&Blob>) -> git::Result<Merged> {
        if let Some(result) = pick(ours, base, theirs) {
            return Ok(Merged::Clean(result.cloned()));
        }
        let (ours, theirs) = match (ours, theirs) {
            (None, _) => return Ok(Merged::Unmergeable(ConflictKind::DeletedByYou)),
            (_, None) => return Ok(Merged::Unmergeable(ConflictKind::DeletedByAgent)),
            (Some(ours), Some(theirs)) => (ours, theirs),
        };
        let not_text = Merged::Unmergeable(if base.is_some() { ConflictKind::NotText } else { ConflictKind::InTheWay });
        if !ours.is_file() || !theirs.is_file() {
            return Ok(not_text);
        }
        let mode = pick(Some(ours.mode), base.map(|base| base.mode), Some(theirs.mode)).flatten().unwrap_or(ours.mode);
        if let Some(Some(oid)) = pick(Some(&ours.oid), base.map(|base| &base.oid), Some(&theirs.oid)) {
            return Ok(Merged::Clean(Some(Blob { mode, oid: oid.clone() })));
        }
        Ok(match self.bench.store.merge(&self.bench.repo, [Some(ours), base, Some(theirs)], self.name)? {
            // With no base, even an empty file of the user's is in the way, unless it has all of the other.
            Some(merged) if merged.has_markers || (base.is_none() && merged.oid != ours.oid) => {
                Merged::Marked(Blob { mode, oid: merged.oid })
            }
            Some(merged) => Merged::Clean(Some(Blob { mode, oid: merged.oid })),
            None => not_text,
        })
    }
}

/// The result of a three-way merge in which at most one side changed, or both changed alike.
pub(super) fn pick<T: PartialEq>(ours: T, base: T, theirs: T) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}

/// The paths come from a record, which is only a file.
pub(super) fn is_forbidden(path: &RepoPath) -> bool {
    let reserved = ["", ".", "..", ".git", MIRROR_FOLDER];
    path.0
        .split(|&byte| byte == b'/')
        .any(|name| reserved.iter().any(|reserved| name.eq_ignore_ascii_case(reserved.as_bytes())))
}
