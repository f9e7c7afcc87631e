//! The uncommitted changes as a file, for a reviewer that has no shell to run `git diff` in.

use rustix::fs::{Access, FileType, access};
use rustix::io::Errno;

use super::inventory::Inventory;
use crate::files::{Stamp, remove};
use crate::git::{self, Change, GitError, Repo, Status};
use crate::model::{MIRROR_FOLDER, RepoPath, path_of};
use crate::prelude::*;
use crate::workspace::survey::Surveyed;

/// Far more than a model can read. The files themselves are in the copy.
pub const PATCH_BYTES: usize = 8 << 20;
const NEW_FILE_BYTES: u64 = 256 << 10;
const NEW_FILES: usize = 1000;

#[derive(Debug, Default)]
pub struct ChangeListing {
    /// Each with a word for how it changed.
    pub changed: Vec<(&'static str, RepoPath)>,
    pub withheld: Vec<RepoPath>,
    /// Relative to the copy. `None` if there is nothing to show.
    pub patch: Option<PathBuf>,
}

impl ChangeListing {
    pub(super) fn write(
        source: &Path,
        copy_root: &Path,
        repos: &[Surveyed],
        inventory: &Inventory,
        tracked_patch: &[u8],
    ) -> io::Result<Self> {
        let mut review = Self { withheld: inventory.withheld.clone(), ..Self::default() };
        let mut new_files = Vec::new();
        // In a plain folder every file is untracked, and none is a change.
        for surveyed in repos.iter().filter(|surveyed| !surveyed.repo.is_lent()) {
            let full = |path: &[u8]| RepoPath(surveyed.full_path(path));
            for change in &surveyed.status.changed {
                let word = match (change.staged, change.unstaged) {
                    _ if is_conflict(change) => "in conflict",
                    (b'D', _) | (_, b'D') => "deleted",
                    (b'A', _) | (_, b'A') => "new",
                    _ => "modified",
                };
                review.changed.push((word, full(&change.path)));
                // With no commit to compare with, git's patch is empty.
                new_files.extend(surveyed.status.head.is_none().then(|| full(&change.path)));
            }
            review.changed.extend(surveyed.status.untracked.iter().map(|path| ("new", full(path))));
            review.changed.extend(surveyed.status.nested.iter().map(|path| ("untracked repository", full(path))));
            new_files.extend(surveyed.status.untracked.iter().map(|path| full(path)));
        }

        let mut patch = tracked_patch.to_vec();
        for path in new_files.iter().filter(|path| inventory.file(&path.0).is_some()).take(NEW_FILES) {
            append_whole_file(&mut patch, source, path, "new file");
        }
        // Last, as a reader that takes only the start of the file should get the changes.
        for path in &review.withheld {
            append_whole_file(&mut patch, source, path, "withheld from the copy; this is its whole content");
        }
        if patch.len() >= PATCH_BYTES || new_files.len() > NEW_FILES {
            patch.extend(b"\n[The patch is cut short here. Read the remaining files in the copy.]\n");
        }
        if patch.is_empty() && !review.changed.is_empty() {
            patch.extend(b"[No file differs from its last commit.]\n");
        }
        if !patch.is_empty() {
            // Inside the workspace, since some harnesses read nowhere else, but where git will not list it.
            let folder = if repos[0].repo.is_lent() { MIRROR_FOLDER } else { ".git" };
            let path = Path::new(folder).join("uncommitted.patch");
            fs::create_dir_all(copy_root.join(folder))?;
            remove(&copy_root.join(&path))?;
            fs::write(copy_root.join(&path), patch)?;
            review.patch = Some(path);
        }
        Ok(review)
    }
}

pub fn is_conflict(change: &Change) -> bool {
    matches!((change.staged, change.unstaged), (b'U', _) | (_, b'U') | (b'A', b'A') | (b'D', b'D'))
}

/// One repository's changes to tracked files. The copy is of use without them, so git's refusal is only noted.
pub fn tracked_patch(repo: &Repo, status: &Status, prefix: &[u8], room: usize) -> git::Result<Vec<u8>> {
    // Git gives up on the whole patch at the first file that it cannot open.
    let is_readable =
        |change: &&Change| access(repo.root.join(path_of(&change.path)), Access::READ_OK) != Err(Errno::ACCESS);
    let changed = status.changed.iter().filter(is_readable).cloned().collect();
    let readable = Status { head: status.head.clone(), changed, ..Status::default() };
    match repo.uncommitted_patch(&readable, path_of(prefix), room as u64) {
        Err(error @ GitError::Failed { .. }) => Ok(format!("[Some changes are missing here: {error}]\n").into_bytes()),
        other => other,
    }
}

fn append_whole_file(patch: &mut Vec<u8>, source: &Path, path: &RepoPath, label: &str) {
    let on_disk = source.join(path);
    let in_real_folder =
        || on_disk.parent().is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real == folder));
    let Some(stamp) =
        Stamp::at(&on_disk).filter(|stamp| stamp.is_content() && patch.len() < PATCH_BYTES && in_real_folder())
    else {
        return;
    };
    let name = path.text().escape_debug().to_string();
    patch.extend(format!("diff --git a/{name} b/{name}\n{label}\n").as_bytes());
    let content = match stamp.kind() {
        FileType::Symlink => Err(format!("A symlink to {:?}", fs::read_link(&on_disk).unwrap_or_default())),
        _ if stamp.size > NEW_FILE_BYTES => Err(format!("A file of {} bytes, too large to show", stamp.size)),
        _ => fs::read(&on_disk).map_err(|error| format!("Cannot be read: {error}")),
    };
    match content {
        Ok(content) if content.contains(&0) => patch.extend(b"A binary file\n"),
        Ok(content) => {
            let lines: Vec<&[u8]> = content.split_inclusive(|&byte| byte == b'\n').collect();
            patch.extend(format!("--- /dev/null\n+++ b/{name}\n@@ -0,0 +1,{} @@\n", lines.len()).as_bytes());
            for line in lines {
                patch.extend([b"+", line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat());
            }
        }
        Err(note) => patch.extend(format!("{note}\n").as_bytes()),
    }
}
