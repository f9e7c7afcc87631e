//! Decides, path by path, what an apply would do.

use std::os::unix::ffi::OsStrExt;

use super::ConflictKind;
use crate::files::Stamp;
use crate::git;
use crate::model::{AppliedFile, Blob, Delta, History, MIRROR_FOLDER, RepoPath, path_of};
use crate::prelude::*;
use crate::workspace::changeset::{Changeset, Sides};
use crate::workspace::paths::stamp_within;

pub struct Merge<'a> {
    /// The new content of each file that changes. `None` deletes it.
    pub edits: BTreeMap<RepoPath, Option<Blob>>,
    /// Those that are in `edits` too get conflict markers. The others are left as the user has them.
    pub conflicts: BTreeMap<RepoPath, ConflictKind>,
    /// The history as it will be once the edits are written.
    pub history: History,
    pub(super) changeset: &'a Changeset,
    /// The user's files as they were when read.
    pub(super) found: BTreeMap<RepoPath, (Stamp, Blob)>,
    /// Selected or not.
    all: Vec<Delta>,
    name: &'a str,
}

/// What becomes of one file.
enum Merged {
    Clean(Option<Blob>),
    Marked(Blob),
    Unmergeable(ConflictKind),
}

impl<'a> Merge<'a> {
    /// Takes the changes whose paths `selected` accepts. `name` labels the agent's side of a conflict.
    pub fn plan(
        changeset: &'a Changeset,
        history: &History,
        selected: impl Fn(&RepoPath) -> bool,
        name: &'a str,
    ) -> git::Result<Self> {
        let (edits, conflicts, found) = Default::default();
        let mut merge =
            Self { edits, conflicts, history: history.clone(), changeset, found, all: changeset.deltas()?, name };
        let mut deltas = merge.all.clone();
        // A later run may have taken back what an earlier one did, after that was applied.
        let taken_back =
            changeset.files.iter().filter(|(path, sides)| sides.before == sides.after && history.contains_key(*path));
        for (path, Sides { before, after }) in taken_back.map(|(path, sides)| (path.clone(), sides.clone())) {
            deltas.push(Delta { path, renamed_from: None, before, after, lines: None });
        }
        deltas.retain(|delta| selected(&delta.path) || selected(delta.old_path()));
        // The paths come from a record, which is only a file.
        let forbidden = changeset.files.keys().filter(|path| selected(path) && is_forbidden(path));
        merge.conflicts.extend(forbidden.map(|path| (path.clone(), ConflictKind::Forbidden)));
        deltas.retain(|delta| !is_forbidden(&delta.path) && !is_forbidden(delta.old_path()));

        merge.read_user_files(&deltas)?;
        for delta in &deltas {
            merge.take(delta)?;
        }
        merge.drop_blocked_edits(&deltas, history);
        Ok(merge)
    }

    fn root(&self) -> &'a Path {
        &self.changeset.repo.root
    }

    fn read_user_files(&mut self, deltas: &[Delta]) -> git::Result<()> {
        let paths = deltas.iter().flat_map(|delta| {
            [(delta.old_path(), delta.before.as_ref()), (&delta.path, delta.before.as_ref().or(delta.after.as_ref()))]
        });
        let stamp_of = |path| stamp_within(self.root(), path).filter(Stamp::is_content);
        let present: BTreeMap<_, _> =
            paths.filter_map(|(path, known)| Some((path, (stamp_of(path)?, known)))).collect();
        let files: Vec<_> = present.iter().map(|(path, (_, known))| (path.0.as_slice(), *known)).collect();
        for (path, blob) in self.changeset.store.hash_files(&self.changeset.repo, &files)? {
            let path = RepoPath(path);
            self.found.extend(present.get(&path).map(|(stamp, _)| (path.clone(), (*stamp, blob))));
        }
        Ok(())
    }

    fn ours(&self, path: &RepoPath) -> Option<Blob> {
        self.found.get(path).map(|(_, blob)| blob.clone())
    }

    /// What an earlier apply did to `path`, unless the user has undone it.
    fn standing(&self, path: &RepoPath) -> Option<&AppliedFile> {
        self.history.get(path).filter(|applied| applied.found != self.ours(path))
    }

    fn take(&mut self, delta: &Delta) -> git::Result<()> {
        let (path, theirs) = (&delta.path, delta.after.as_ref());
        // If a renamed file is still under its old name, that is the one with the user's edits.
        let moves_from = delta.renamed_from.as_ref().filter(|old| {
            let was_moved = self.standing(path).is_some() && self.standing(old).is_some_and(|old| old.theirs.is_none());
            self.found.contains_key(*old) && !was_moved
        });
        let ours = self.ours(moves_from.unwrap_or(path));
        let earlier = self.standing(moves_from.unwrap_or(path)).or_else(|| self.standing(delta.old_path())).cloned();
        let resolution = match &earlier {
            // The user has an earlier version of the agent's, so only what came since is new.
            Some(earlier) if earlier.theirs.as_ref() != theirs => {
                self.three_way(ours.as_ref(), earlier.theirs.as_ref(), theirs)?
            }
            // A file whose content did not change is still wanted under its new name.
            None if delta.renamed_from.is_some() && ours.is_none() => Merged::Unmergeable(ConflictKind::DeletedByYou),
            _ => match self.three_way(ours.as_ref(), delta.before.as_ref(), theirs)? {
                // It went in before, and the user has worked on it since.
                Merged::Marked(_) | Merged::Unmergeable(_) if earlier.is_some() => return Ok(()),
                resolution => resolution,
            },
        };
        let result = match resolution {
            Merged::Clean(result) => result,
            Merged::Marked(blob) => {
                let kind = if delta.before.is_some() { ConflictKind::Content } else { ConflictKind::InTheWay };
                self.conflicts.insert(path.clone(), kind);
                Some(blob)
            }
            Merged::Unmergeable(clash) => {
                self.conflicts.insert(path.clone(), clash);
                return Ok(());
            }
        };
        let at_path = self.ours(path);
        if let Some(old) = moves_from {
            if at_path.is_some() && at_path != result {
                self.conflicts.insert(path.clone(), ConflictKind::InTheWay);
                return Ok(());
            }
            self.edits.insert(old.clone(), None);
            self.history.insert(old.clone(), AppliedFile { found: ours, theirs: None });
        }
        if let Some(applied) = delta.renamed_from.as_ref().and_then(|old| self.history.get_mut(old)) {
            applied.theirs = None;
        }
        let unchanged = self.history.get(path).filter(|_| result == at_path);
        let found = unchanged.map_or(at_path.clone(), |applied| applied.found.clone());
        self.history.insert(path.clone(), AppliedFile { found, theirs: theirs.cloned() });
        if result != at_path {
            self.edits.insert(path.clone(), result);
        }
        Ok(())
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
        if ours.is_symlink() || theirs.is_symlink() {
            return Ok(not_text);
        }
        let mode = pick(Some(ours.mode), base.map(|base| base.mode), Some(theirs.mode)).flatten().unwrap_or(ours.mode);
        if let Some(Some(oid)) = pick(Some(&ours.oid), base.map(|base| &base.oid), Some(&theirs.oid)) {
            return Ok(Merged::Clean(Some(Blob { mode, oid: oid.clone() })));
        }
        Ok(match self.changeset.store.merge(&self.changeset.repo, [Some(ours), base, Some(theirs)], self.name)? {
            // With no base, even an empty file of the user's is a file in the way.
            Some(merged) if merged.has_markers || base.is_none() => Merged::Marked(Blob { mode, oid: merged.oid }),
            Some(merged) => Merged::Clean(Some(Blob { mode, oid: merged.oid })),
            None => not_text,
        })
    }

    /// A new file needs real folders above it, and nothing in its place that this apply does not itself delete.
    fn drop_blocked_edits(&mut self, deltas: &[Delta], earlier: &History) {
        let deleted: BTreeSet<&[u8]> =
            self.edits.iter().filter(|(_, edit)| edit.is_none()).map(|(path, _)| path.0.as_slice()).collect();
        let is_blocked = |path: &RepoPath| {
            for folder in path.folders() {
                match self.root().join(path_of(folder)).symlink_metadata() {
                    Ok(found) if found.is_dir() => {}
                    Ok(_) => return !deleted.contains(folder),
                    Err(_) => return false,
                }
            }
            !self.found.contains_key(path) && !is_emptied(self.root(), &path.0, &deleted)
        };
        let written = deltas.iter().filter(|delta| matches!(self.edits.get(&delta.path), Some(Some(_))));
        let blocked: Vec<&Delta> = written.filter(|delta| is_blocked(&delta.path)).collect();
        for delta in blocked {
            for path in [&delta.path, delta.old_path()] {
                self.edits.remove(path);
                self.history.remove(path);
                self.history.extend(earlier.get(path).map(|applied| (path.clone(), applied.clone())));
            }
            self.conflicts.insert(delta.path.clone(), ConflictKind::InTheWay);
        }
    }

    /// Whether all of the agent's work will then be in the checkout, by this apply or an earlier one.
    pub fn is_complete(&self) -> bool {
        let is_current = |(path, applied): (&RepoPath, &AppliedFile)| {
            self.changeset.files.get(path).is_none_or(|sides| sides.after == applied.theirs)
        };
        self.all.iter().all(|delta| self.history.contains_key(&delta.path)) && self.history.iter().all(is_current)
    }
}

/// The result of a three-way merge in which at most one side changed, or both changed alike.
fn pick<T: PartialEq>(ours: T, base: T, theirs: T) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}

/// Whether nothing will be at `path` once the `deleted` files, and the folders that they leave empty, are gone.
fn is_emptied(root: &Path, path: &[u8], deleted: &BTreeSet<&[u8]>) -> bool {
    let on_disk = root.join(path_of(path));
    match on_disk.symlink_metadata() {
        Err(_) => true,
        Ok(found) if found.is_dir() => std::fs::read_dir(on_disk).is_ok_and(|mut entries| {
            entries.all(|entry| {
                entry.is_ok_and(|entry| is_emptied(root, &[path, b"/", entry.file_name().as_bytes()].concat(), deleted))
            })
        }),
        Ok(_) => deleted.contains(path),
    }
}

fn is_forbidden(path: &RepoPath) -> bool {
    let reserved = ["", ".", "..", ".git", MIRROR_FOLDER];
    path.0
        .split(|&byte| byte == b'/')
        .any(|name| reserved.iter().any(|reserved| name.eq_ignore_ascii_case(reserved.as_bytes())))
}
