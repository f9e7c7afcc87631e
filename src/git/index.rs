//! The few ways in which we change a repository's own index.

use super::command::Git;
use super::{Edits, Files, Repo, Result};
use crate::model::{Blob, RepoPath};
use crate::prelude::*;

/// `git` makes a command that works on the index that is meant.
pub(super) fn edit_index(git: impl Fn(&[&str]) -> Git, edits: &Edits) -> Result<()> {
    let deleted: Vec<&[u8]> =
        edits.iter().filter(|(_, blob)| blob.is_none()).map(|(path, _)| path.0.as_slice()).collect();
    if !deleted.is_empty() {
        git(&["update-index", "--force-remove", "-z", "--stdin"]).input_fields(deleted).run()?;
    }
    let entry = |(path, blob): (&RepoPath, &Option<Blob>)| {
        blob.as_ref().map(|blob| [format!("{:o} {}\t", blob.mode, blob.oid).as_bytes(), &path.0].concat())
    };
    git(&["update-index", "-z", "--index-info"]).input_fields(edits.iter().filter_map(entry)).run().map(drop)
}

impl Repo {
    pub fn staged_files(&self) -> Result<Files> {
        Ok(self.tracked_files()?.iter().filter_map(|file| Some((RepoPath(file.path.to_vec()), file.blob()?))).collect())
    }

    /// Puts these in the index, and touches no working file.
    pub fn stage(&self, edits: &Edits) -> Result<()> {
        if !edits.is_empty() {
            edit_index(|args| self.git(args), edits)?;
            // Without this, git would read each of them on every status.
            self.git(&["update-index", "-q", "--unmerged", "--refresh"]).run_accepting(0..=1)?;
        }
        Ok(())
    }

    /// Copies the index, if there is one. Git compares its mtime with its entries', so that is kept.
    pub(super) fn copy_index(&self, to: &Path) -> io::Result<()> {
        let mut index = match File::open(self.git_dir.join("index")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => opened?,
        };
        let mut copy = File::create(to)?;
        io::copy(&mut index, &mut copy)?;
        copy.set_modified(index.metadata()?.modified()?)
    }

    /// Detaches HEAD at `commit`, and moves the index along with what is staged. It touches no working file.
    pub fn move_head(&self, from: Option<&str>, commit: &str) -> Result<()> {
        self.git(&["read-tree", "-i", "-m"]).args(from).args([commit]).run()?;
        self.git(&["update-ref", "--no-deref", "-m", "delegate", "HEAD", commit]).run()?;
        self.git(&["update-index", "-q", "--refresh"]).run_accepting(0..=1).map(drop)
    }

    /// The merge, rebase or the like that has been begun and not ended.
    pub fn unfinished_operation(&self) -> Option<&'static str> {
        let signs = [
            ("MERGE_HEAD", "merge"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("REVERT_HEAD", "revert"),
            ("rebase-merge", "rebase"),
            ("rebase-apply", "rebase"),
        ];
        signs.into_iter().find(|(sign, _)| self.git_dir.join(sign).exists()).map(|(_, operation)| operation)
    }
}
