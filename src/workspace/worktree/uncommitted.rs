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
#[derive(Default)]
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

        // A listing does this for every worktree, and for most of them one git command tells all.
        let status = top.has_plain_index().then(|| status_without(&top, &[])).transpose()?;
        if let Some(status) = status.filter(|status| status.nested.is_empty()) {
            let mut uncommitted = Self::default();
            uncommitted.add(&top, RepoPath(Vec::new()), &top, &status, Vec::new())?;
            return Ok(uncommitted);
        }
        Self::in_survey(&survey(&top, &[])?)
    }

    pub(in crate::workspace) fn in_survey(repos: &[Surveyed]) -> git::Result<Self> {
        let mut uncommitted = Self::default();
        for surveyed in repos {
            let Surveyed { prefix, repo, tracked, status } = surveyed;
            let mut unseen: Vec<_> = surveyed.unwatched().map(|path| (path.to_vec(), *b".M")).collect();
            // Git does not look into the folder of a submodule that is not checked out.
            for path in tracked.iter().filter(|file| file.is_submodule()).map(|file| RepoPath(file.path.to_vec())) {
                let folder = repo.root.join(&path);
                if stamp_within(&repo.root, &path).is_some() && Repo::at(&folder).is_none() {
                    let from_repo = |file: &PathBuf| [&path.0, &b"/"[..], file.as_os_str().as_bytes()].concat();
                    unseen.extend(artifacts::list(&folder)?.iter().map(|file| (from_repo(file), *b"??")));
                }
            }
            uncommitted.add(&repos[0].repo, RepoPath(prefix.clone()), repo, status, unseen)?;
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

    /// Adds those of these files and folders that are there, as ignored ones.
    pub fn with_unlisted(mut self, paths: &BTreeSet<RepoPath>) -> io::Result<Self> {
        let Some(InnerRepo { repo, .. }) = self.repos.first() else { return Ok(self) };
        for path in paths {
            if !self.files.contains_key(path) && stamp_within(&repo.root, path).is_some() {
                let digest = digest(&repo.root, path)?.unwrap_or_else(|| "folder".to_owned());
                self.files.insert(path.clone(), UncommittedFile { code: "!!".to_owned(), digest });
            }
        }
        Ok(self)
    }
}

/// Whether the index has a version that neither HEAD nor the file does.
pub fn is_half_staged(code: &str) -> bool {
    !code.contains([' ', '?', '!'])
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
