//! What is in a working tree, and how it differs from HEAD.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use super::command::Git;
use super::{Repo, Result, fields};
use crate::model::{Blob, MIRROR_FOLDER, RepoPath, path_of};

/// `git status`, with paths as bytes.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// `None` before the first commit.
    pub head: Option<String>,
    pub changed: Vec<Change>,
    pub untracked: Vec<Vec<u8>>,
    /// Untracked folders that are repositories themselves.
    pub nested: Vec<Vec<u8>>,
    /// Only from a [`Repo::listing_ignored`]. An ignored folder stands for its files.
    pub ignored: Vec<Vec<u8>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub path: Vec<u8>,
    /// Git's letter for the index against HEAD, or `.` if they agree.
    pub staged: u8,
    /// The same for the working file against the index.
    pub unstaged: u8,
}

impl Status {
    /// The tracked files that differ from the index.
    pub fn modified(&self) -> impl Iterator<Item = &[u8]> {
        self.changed.iter().filter(|change| change.unstaged != b'.').map(|change| change.path.as_slice())
    }
}

/// The index's entries, kept as git printed them to save an allocation for each.
#[derive(Default)]
pub struct TrackedFiles(Vec<u8>);

#[derive(Clone, Copy)]
pub struct Tracked<'a> {
    pub path: &'a [u8],
    /// `TAG MODE OID STAGE`.
    head: &'a [u8],
}

impl Tracked<'_> {
    pub fn is_submodule(&self) -> bool {
        self.head.get(2..8) == Some(b"160000")
    }

    /// Marked assume-unchanged or skip-worktree: `git status` does not look at the file.
    pub fn is_unwatched(&self) -> bool {
        self.head.first().is_some_and(|tag| tag.is_ascii_lowercase() || *tag == b'S')
    }

    /// Marked skip-worktree, so that its absence is no deletion.
    pub fn may_be_absent(&self) -> bool {
        matches!(self.head.first(), Some(b'S' | b's'))
    }

    pub fn is_assumed_unchanged(&self) -> bool {
        self.head.first().is_some_and(u8::is_ascii_lowercase)
    }

    pub fn is_in_conflict(&self) -> bool {
        self.head.last() != Some(&b'0')
    }

    pub fn blob(&self) -> Option<Blob> {
        Blob::parse(self.head.get(2..self.head.len().checked_sub(2)?)?)
    }
}

impl TrackedFiles {
    pub(super) fn list(git: Git) -> Result<Self> {
        git.args(["-z", "-v", "--stage"]).run().map(Self)
    }

    /// Each path once, in index order.
    pub fn iter(&self) -> impl Iterator<Item = Tracked<'_>> {
        let mut previous: &[u8] = &[];
        fields(&self.0).filter_map(move |entry| {
            let tab = memchr::memchr(b'\t', entry)?;
            let (head, path) = (&entry[..tab], &entry[tab + 1..]);
            // A path in conflict has an entry for each side.
            (std::mem::replace(&mut previous, path) != path).then_some(Tracked { path, head })
        })
    }
}

impl Repo {
    pub fn tracked_files(&self) -> Result<TrackedFiles> {
        TrackedFiles::list(self.git(&["ls-files"]))
    }

    /// The untracked files, ignored or not, that match the patterns in `list`. A repository has a trailing slash.
    pub fn untracked_matching(&self, list: &Path) -> Result<Vec<Vec<u8>>> {
        let output = self.git(&["ls-files", "-z", "--others", "--ignored", "--exclude-from"]).args([list]).run()?;
        Ok(fields(&output).map(<[u8]>::to_vec).collect())
    }

    /// The files that are here and not in `commit`, other than the ignored ones.
    pub fn new_since(&self, commit: Option<&str>) -> Result<Vec<RepoPath>> {
        let mut output = self.git(&["ls-files", "-z", "--others", "--exclude-standard"]).run()?;
        if let Some(commit) = commit.map_or(Ok(None), |commit| self.commit_named(commit))? {
            output.extend(
                self.git(&["diff-index", "--cached", "-z", "--name-only", "--diff-filter=A", &commit, "--"]).run()?,
            );
        }
        Ok(fields(&output).map(|path| RepoPath(path.to_vec())).collect())
    }

    /// Those of `paths` that have a filter other than LFS, which keeps all of a file and is never merged.
    pub fn filtered<'a>(&self, paths: impl IntoIterator<Item = &'a RepoPath>) -> Result<BTreeSet<RepoPath>> {
        let paths: Vec<&[u8]> = paths.into_iter().map(|path| path.0.as_slice()).collect();
        if paths.is_empty() {
            return Ok(BTreeSet::new());
        }
        let output = self.git(&["check-attr", "-z", "--stdin", "filter"]).input_fields(paths).run()?;
        let fields: Vec<&[u8]> = fields(&output).collect();
        let has_filter = |[_, _, name]: &&[&[u8]; 3]| !matches!(*name, b"unspecified" | b"unset" | b"set" | b"lfs");
        Ok(fields.as_chunks().0.iter().filter(has_filter).map(|[path, ..]| RepoPath(path.to_vec())).collect())
    }

    /// A submodule counts as changed only if its commit did; look inside it for the rest.
    pub fn status(&self) -> Result<Status> {
        let ignored = if self.lists_ignored { "--ignored=matching" } else { "--ignored=no" };
        let output = self
            .git(&["status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"])
            .args(["--untracked-files=all", "--ignore-submodules=dirty", ignored, "--"])
            // With no path at all, it would look at every one.
            .args(
                self.status_paths
                    .iter()
                    .flat_map(|paths| paths.iter().map(AsRef::as_ref).chain([Path::new(MIRROR_FOLDER)])),
            )
            .run()?;
        let mut status = Status::default();
        for record in fields(&output) {
            let change = |fields_before_path: usize| {
                let path =
                    record.splitn(fields_before_path + 1, |&byte| byte == b' ').nth(fields_before_path)?.to_vec();
                Some(Change { path, staged: *record.get(2)?, unstaged: *record.get(3)? })
            };
            match record {
                [b'1', ..] => status.changed.extend(change(8)),
                [b'u', ..] => status.changed.extend(change(10)),
                [b'?', b' ', folder @ .., b'/'] => status.nested.push(folder.to_vec()),
                [b'?', b' ', path @ ..] => status.untracked.push(path.to_vec()),
                [b'!', b' ', path @ ..] => status.ignored.push(path.strip_suffix(b"/").unwrap_or(path).to_vec()),
                _ => {
                    if let Some(oid) = record.strip_prefix(b"# branch.oid ").filter(|oid| *oid != b"(initial)") {
                        status.head = Some(String::from_utf8_lossy(oid).into_owned());
                    }
                }
            }
        }
        Ok(status)
    }

    /// The tracked files against HEAD, staged or not, for reading. Paths are shown under `prefix`.
    pub fn uncommitted_patch(&self, status: &Status, prefix: &Path, limit: u64) -> Result<Vec<u8>> {
        let Some(head) = status.head.as_deref().filter(|_| !status.changed.is_empty()) else { return Ok(Vec::new()) };
        let side = |flag: &str| {
            let mut option = OsString::from(flag);
            option.push(prefix.join(""));
            option
        };
        // Naming the files saves git a second look at all the others. With many, matching them costs more.
        let named = if status.changed.len() <= 100 { status.changed.as_slice() } else { &[] };
        // Unlike `git diff`, this never refreshes the index.
        self.git(&["diff-index", "--patch", "--find-renames", "--no-ext-diff", "--no-textconv"])
            .args([side("--src-prefix=a/"), side("--dst-prefix=b/")])
            .args(["--ignore-submodules=dirty", head, "--"])
            .args(named.iter().map(|change| path_of(&change.path)))
            .run_up_to(limit)
    }
}
