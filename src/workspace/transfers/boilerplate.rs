//! The parts of the user's files that are there for anyone to copy.

use std::borrow::Cow;
use std::ffi::OsString;

use super::Transfer;
use super::pieces::{Grain, Pieces, weight};
use crate::git::{self, Files, ObjectStore, Repo};
use crate::model::{Blob, RepoPath};
use crate::prelude::*;

/// How many committed files are read for one extension, and the size past which one is passed over.
const MOST_FILES: usize = 200;
const LARGEST_FILE: u64 = 32 << 10;
/// In letters and digits.
const SMALL_FILE: usize = 120;

/// What is committed elsewhere, such as a licence header. Most searches never ask, so it is read only then.
pub struct Boilerplate<'a> {
    repo: &'a Repo,
    store: &'a ObjectStore,
    base: Option<&'a str>,
    committed: Option<Committed>,
    by_extension: BTreeMap<Option<OsString>, Pieces>,
}

struct Committed {
    files: Files,
    ids: BTreeSet<String>,
    names: BTreeSet<OsString>,
}

impl<'a> Boilerplate<'a> {
    pub fn new(repo: &'a Repo, store: &'a ObjectStore, base: Option<&'a str>) -> Self {
        Self { repo, store, base, committed: None, by_extension: BTreeMap::new() }
    }

    fn committed(&mut self) -> &Committed {
        self.committed.get_or_insert_with(|| {
            // The base may be gone.
            let files = self.base.and_then(|base| self.store.files_of(self.repo, base).ok()).unwrap_or_default();
            let ids = files.values().map(|blob| blob.oid.clone()).collect();
            let names = files.keys().filter_map(|path| Some(path.as_ref().file_name()?.to_owned())).collect();
            Committed { files, ids, names }
        })
    }

    pub fn has_file(&mut self, blob: &Blob) -> bool {
        self.committed().ids.contains(&blob.oid)
    }

    /// Whether it is between two small files of a kind that the project has in other folders too, such as `__init__.py`.
    pub fn is_customary(&mut self, Transfer { from, to, .. }: &Transfer, text: Option<&[u8]>) -> bool {
        let is_small = || text.is_some_and(|text| weight(Grain::Line.cut(text)) < SMALL_FILE);
        let name = from.as_ref().file_name().filter(|name| to.path.as_ref().file_name() == Some(name) && is_small());
        name.is_some_and(|name| self.committed().names.contains(name) && !self.committed().files.contains_key(*from))
    }

    /// All that is in some files with the same extension: those nearest to the first such `path`.
    pub fn of_files_like(&mut self, path: &RepoPath) -> git::Result<&Pieces> {
        let (repo, store, extension) = (self.repo, self.store, path.as_ref().extension());
        let key = extension.map(OsString::from);
        if !self.by_extension.contains_key(&key) {
            let is_alike = |(other, _): &(&RepoPath, &Blob)| other.as_ref().extension() == extension;
            let files = &self.committed().files;
            let before = files.range::<RepoPath, _>(..path).rev().filter(is_alike).take(MOST_FILES / 2);
            let after = files.range::<RepoPath, _>(path..).filter(is_alike).take(MOST_FILES / 2);
            let sizes = store.sizes_of(repo, &Vec::from_iter(before.chain(after).map(|(_, blob)| blob)))?;
            let texts =
                store.texts_of(repo, &Vec::from_iter(sizes.into_iter().filter(|(_, size)| *size <= LARGEST_FILE)))?;
            let pieces = texts.values().flat_map(|text| Grain::ALL.map(|grain| grain.cut(text))).flatten();
            self.by_extension.insert(key.clone(), Vec::from_iter(pieces).into());
        }
        Ok(&self.by_extension[&key])
    }
}

/// The code blocks of a Markdown file, such as a plan, are meant to be put in other files.
pub fn without_snippets<'a>(path: &RepoPath, text: &'a [u8]) -> Cow<'a, [u8]> {
    if path.as_ref().extension().is_none_or(|extension| extension != "md") {
        return text.into();
    }
    let mut is_in_block = false;
    let is_prose = |line: &&[u8]| {
        let is_fence = line.trim_ascii_start().starts_with(b"```");
        is_in_block ^= is_fence;
        !is_in_block && !is_fence
    };
    text.split_inclusive(|&byte| byte == b'\n').filter(is_prose).flatten().copied().collect()
}
