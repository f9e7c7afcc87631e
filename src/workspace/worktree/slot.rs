//! What is kept so that a worktree's files can serve another run. The agent's own index and `.git` play no part.

use super::scrub::{FolderLook, scrub};
use crate::files::{Stamp, create_private_dir, remove, replace_whole};
use crate::git::StatCache;
use crate::model::RepoPath;
use crate::prelude::*;
use crate::text::sha256_hex;
use crate::workspace::paths::stamp_within;

const NOTES: &str = "notes.json";
const SCRUBBED: &str = "scrubbed";

pub struct Slot {
    pub folder: PathBuf,
}

/// How a worktree was when it was new.
#[derive(Serialize, Deserialize)]
pub struct Notes {
    pub commit: String,
    /// A digest of all else that decided how the files were checked out.
    pub settings: String,
    pub folders: FolderLook,
    pub dependencies: Vec<RepoPath>,
}

/// A slot's files, with nothing left among them that is not as it was checked out.
pub struct Scrubbed {
    pub notes: Notes,
    pub index: StatCache,
    /// For each entry of the index, whether its file is still there.
    pub present: Vec<bool>,
}

impl Slot {
    /// The worktree's folder, once it has been removed.
    pub fn files(&self) -> PathBuf {
        self.folder.join("files")
    }

    /// A copy of the index as the checkout left it.
    pub fn index(&self) -> PathBuf {
        self.folder.join("index")
    }

    /// What scrubbing took out, and has not deleted.
    pub fn waste(&self) -> PathBuf {
        self.folder.join("waste")
    }

    /// Where dependency folders wait until they are brought up to date.
    pub fn shelf(&self) -> PathBuf {
        self.folder.join("shelf")
    }

    pub fn shelved(&self, path: &RepoPath) -> PathBuf {
        self.shelf().join(sha256_hex(&path.0))
    }

    /// The notes are written last.
    pub fn is_complete(&self) -> bool {
        self.folder.join(NOTES).exists()
    }

    /// How long ago its worktree was made.
    pub fn age(&self) -> Option<Duration> {
        fs::metadata(self.folder.join(NOTES)).ok()?.modified().ok()?.elapsed().ok()
    }

    pub fn complete(&self, notes: &Notes) -> io::Result<()> {
        replace_whole(&self.folder.join(NOTES), &serde_json::to_vec(notes)?)
    }

    /// For a slot that is about to describe another worktree.
    pub fn reopen(&self) -> io::Result<()> {
        [NOTES, SCRUBBED].iter().try_for_each(|name| remove(&self.folder.join(name)))
    }

    /// Only a hint. A run scrubs its spare again, as anything may have happened to it since.
    pub fn is_scrubbed(&self) -> bool {
        self.folder.join(SCRUBBED).exists()
    }

    pub fn scrub(&self) -> io::Result<Scrubbed> {
        let notes: Notes = json::from_slice(&fs::read(self.folder.join(NOTES))?)?;
        let index = StatCache::read(&self.index(), &notes.commit).ok_or(io::ErrorKind::InvalidData)?;
        let is_folder = |stamp: Option<Stamp>| stamp.is_some_and(|stamp| stamp.kind().is_dir());
        if !is_folder(Stamp::at(&self.files())) {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        [self.waste(), self.shelf()].iter().try_for_each(|folder| create_private_dir(folder))?;
        for path in notes.dependencies.iter().filter(|path| is_folder(stamp_within(&self.files(), path))) {
            // One that cannot be moved is scrubbed away.
            let _ = fs::rename(self.files().join(path), self.shelved(path));
        }
        let present = scrub(&self.files(), &index, notes.folders, &self.waste())?;
        File::create(self.folder.join(SCRUBBED))?;
        Ok(Scrubbed { notes, index, present })
    }
}
