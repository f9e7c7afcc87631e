//! What a worktree holds that no commit does.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::FileType;

use crate::git::{self, Repo, Status};
use crate::model::RepoPath;
use crate::prelude::*;
use crate::text::{sha256_hex, sha256_of};
use crate::workspace::artifacts;
use crate::workspace::paths::stamp_within;
use crate::workspace::survey::{Surveyed, status_without, survey};

/// The uncommitted files and the checked-out commits of a worktree and of every repository inside it.
pub struct Uncommitted {
    pub files: BTreeMap<RepoPath, UncommittedFile>,
    /// The top one first.
    pub repos: Vec<InnerRepo>,
}

pub struct UncommittedFile {
    /// As in `git status --short`.
    pub code: String,
    pub(super) digest: String,
}

pub struct InnerRepo {
    pub folder: RepoPath,
    pub repo: Repo,
    pub head: Option<String>,
    /// What its refs point at, if its history is kept in the worktree and would go with it.
    pub own_tips: Option<Vec<String>>,
}

/// Files that `git status` does not cover, with their letters.
type Unseen = Vec<(Vec<u8>, [u8; 2])>;

impl Uncommitted {
    /// `worktree` is one of `source`, and git is confined in it as it is there.
    pub fn of(source: &Repo, worktree: &Path) -> git::Result<Self> {
        let top = source.related(worktree).ok_or_else(|| io::Error::other("it is no longer a git worktree"))?;
        let mut uncommitted = Self { files: BTreeMap::new(), repos: Vec::new() };
        // A listing does this for every worktree, and for most of them one git command tells all.
        let status = top.has_plain_index().then(|| status_without(&top, &[])).transpose()?;
        if let Some(status) = status.filter(|status| status.nested.is_empty()) {
            uncommitted.add(&top, RepoPath(Vec::new()), &top, &status, Vec::new())?;
            return Ok(uncommitted);
        }
        for surveyed in survey(&top, &[])? {
            let Surveyed { prefix, repo, tracked, status } = &surveyed;
            let mut unseen: Vec<_> = surveyed.unwatched().map(|path| (path.to_vec(), *b".M")).collect();
            // Git does not look into the folder of a submodule that is not checked out.
            for path in tracked.iter().filter(|file| file.is_submodule()).map(|file| RepoPath(file.path.to_vec())) {
                let folder = repo.root.join(&path);
                if stamp_within(&repo.root, &path).is_some() && Repo::at(&folder).is_none() {
                    let from_repo = |file: &PathBuf| [&path.0, &b"/"[..], file.as_os_str().as_bytes()].concat();
                    unseen.extend(artifacts::list(&folder)?.iter().map(|file| (from_repo(file), *b"??")));
                }
            }
            uncommitted.add(&top, RepoPath(prefix.clone()), repo, status, unseen)?;
        }
        Ok(uncommitted)
    }

    fn add(&mut self, top: &Repo, folder: RepoPath, repo: &Repo, status: &Status, unseen: Unseen) -> git::Result<()> {
        let changed = status.changed.iter().map(|change| (change.path.clone(), [change.staged, change.unstaged]));
        let untracked = status.untracked.iter().map(|path| (path.clone(), *b"??"));
        for (path, letters) in unseen.into_iter().chain(changed).chain(untracked) {
            let path = RepoPath([folder.0.clone(), path].concat());
            let code = String::from_utf8_lossy(&letters).replace('.', " ");
            let Some(content) = digest(&top.root, &path)? else { continue };
            let digest = if is_half_staged(&code) { format!("{code} {content}") } else { content };
            self.files.insert(path, UncommittedFile { code, digest });
        }
        let goes_with_it =
            repo.root != top.root && [&top.root, &top.git_dir].iter().any(|gone| repo.common_dir.starts_with(gone));
        let own_tips = goes_with_it.then(|| repo.tips()).transpose()?;
        self.repos.push(InnerRepo { folder, repo: repo.clone(), head: status.head.clone(), own_tips });
        Ok(())
    }

    /// The files that differ from how they were in `earlier`.
    pub(super) fn since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (RepoPath, String)> + 'a {
        let is_new = |(path, file): &(&RepoPath, &UncommittedFile)| {
            earlier.files.get(*path).is_none_or(|old| old.digest != file.digest)
        };
        self.files.iter().filter(is_new).map(|(path, file)| (path.clone(), file.digest.clone()))
    }
}

/// Whether the index has a version that neither HEAD nor the file does.
pub fn is_half_staged(code: &str) -> bool {
    !code.contains([' ', '?'])
}

/// `None` for a folder: a submodule, which is looked at by itself, or a file's successor, whose files are.
fn digest(root: &Path, path: &RepoPath) -> io::Result<Option<String>> {
    let Some(stamp) = stamp_within(root, path) else { return Ok(Some("absent".to_owned())) };
    Ok(match stamp.kind() {
        FileType::Directory => None,
        FileType::Symlink => {
            Some(format!("link {}", sha256_hex(fs::read_link(root.join(path))?.as_os_str().as_bytes())))
        }
        FileType::RegularFile => match File::open(root.join(path)).and_then(sha256_of) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Some(format!("{stamp:?}")),
            content => Some(format!("{:o} {}", stamp.mode & 0o100, content?)),
        },
        _ => Some("special".to_owned()),
    })
}
