//! Tells edits by hand in dependency folders from what package managers do there. Neither lands, but only an install
//! can be had again from the files that do.
//!
//! An installer replaces a package's whole folder, and then writes its own record. So this goes by times, and reads no file
//! of a package.

use std::collections::HashMap;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::time::UNIX_EPOCH;

use rustix::fs::{AtFlags, Dir, FileType};

use super::compare::ignored_in;
use super::{Baseline, Capture};
use crate::files::{Stamp, entries, read_plain};
use crate::model::{RepoPath, path_of};
use crate::prelude::*;
use crate::threads::in_parallel;
use crate::workspace::copy::open_folder;
use crate::workspace::generated::{Generated, kind_of};
use crate::workspace::reroute::python;
use crate::workspace::survey::Surveyed;

/// What npm, pnpm, yarn, go, composer and CocoaPods write once they have installed, from the top of the folder.
const INSTALL_RECORDS: [&str; 7] = [
    ".package-lock.json", ".modules.yaml", YARN_RECORD, ".yarn-state.yml", "modules.txt", "composer/installed.json",
    "Manifest.lock",
];
/// Of yarn 1, which brings a package up to date file by file.
const YARN_RECORD: &str = ".yarn-integrity";
/// Beside the baseline.
const LISTING: &str = "dependencies.json";
/// The only hidden folders that have packages, and not the state of some tool.
const STORES: [&[u8]; 2] = [b".pnpm", b".store"];

type Time = (i64, u32);

/// The names in each dependency folder. Only this can tell later that one is gone.
type Listing = BTreeMap<RepoPath, Names>;

/// Joined by slashes, which takes a fraction of the memory of a list.
#[derive(Serialize, Deserialize)]
struct Names(RepoPath);

impl Names {
    fn of(names: &[Vec<u8>]) -> Self {
        Self(RepoPath(names.join(&b'/')))
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.0.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
    }
}

impl Baseline {
    /// Without this, no deletion is found. `repos` is the survey that the baseline was taken from.
    pub(super) fn list_dependencies(&self, repos: &[Surveyed]) -> io::Result<()> {
        let root = &self.repo.root;
        let folders = self.tops_among(&self.ignored_in(repos)).into_iter().flat_map(|top| scanned_in(&top));
        let listed = folders.flat_map(|folder| list(&folder));
        let listing: Listing = listed.filter_map(|(folder, names)| Some((within(root, &folder)?, names))).collect();
        if listing.is_empty() {
            Ok(())
        } else {
            fs::write(self.store.folder().join(LISTING), serde_json::to_vec(&listing)?)
        }
    }

    /// The files in ignored dependency folders that somebody has edited or deleted since the baseline.
    pub fn edited_dependencies(&self, capture: &Capture) -> Vec<RepoPath> {
        let (root, Some(seen)) = (&self.repo.root, self.at_start.seen) else { return Vec::new() };
        let since = seen.duration_since(UNIX_EPOCH).unwrap_or_default();
        let since = (i64::try_from(since.as_secs()).unwrap_or(i64::MAX), since.subsec_nanos());
        let saved = fs::read(self.store.folder().join(LISTING)).unwrap_or_default();
        let listing: Listing = json::from_slice(&saved).unwrap_or_default();
        let scan = Scan { root, listing: &listing, since, installed: None, tidied: None, restored: None };

        let ignored = self.ignored_in(&capture.repos);
        let edited = self.tops_among(&ignored).into_iter().flat_map(|top| scan.edits_in(&top));
        // Part of such a folder may be tracked.
        let is_ignored = |path: &RepoPath| ignored.contains(path) || path.folders().any(|up| ignored.contains(up));
        let mut edited: BTreeSet<RepoPath> = edited.filter_map(|file| within(root, &file)).filter(is_ignored).collect();
        let outermost =
            listing.keys().filter(|path| !path.folders().next_back().is_some_and(|up| listing.contains_key(up)));
        let is_deleted =
            |path: &&RepoPath| !root.join(path).exists() && scan.last_install_near(&root.join(path)).is_none();
        edited.extend(outermost.filter(is_deleted).cloned());
        Vec::from_iter(edited)
    }

    fn ignored_in(&self, repos: &[Surveyed]) -> BTreeSet<RepoPath> {
        ignored_in(repos).chain(self.scope.excluded.iter().cloned()).collect()
    }

    /// The outermost dependency folders.
    fn tops_among(&self, ignored: &BTreeSet<RepoPath>) -> BTreeSet<PathBuf> {
        let (root, mut kinds, mut tops) = (&self.repo.root, HashMap::new(), BTreeSet::new());
        for path in ignored {
            let mut steps = path
                .folders()
                .chain([path.0.as_slice()])
                .map(|step| (step, *kinds.entry(step).or_insert_with(|| kind_of(&root.join(path_of(step))))));
            if let Some((top, Some(Generated::Dependencies))) = steps.find(|(_, kind)| kind.is_some()) {
                tops.insert(root.join(path_of(top)));
            }
        }
        tops
    }
}

fn within(root: &Path, path: &Path) -> Option<RepoPath> {
    Some(RepoPath(path.strip_prefix(root).ok()?.as_os_str().as_bytes().into()))
}

fn is_python(top: &Path) -> bool {
    python::is_venv(top) || top.join("conda-meta").is_dir()
}

/// The folders of `top` that have its packages.
fn scanned_in(top: &Path) -> Vec<PathBuf> {
    if is_python(top) {
        return python::sites_in(top).filter(|site| site.parent().is_some_and(|it| !it.is_symlink())).collect();
    }
    let name = top.file_name().unwrap_or_default().as_bytes();
    let is_tools_own = name.starts_with(b".") || name.ends_with(b".egg-info") || name == b"elm-stuff";
    Vec::from_iter((!is_tools_own).then(|| top.to_owned()))
}

/// `folder` and all in it, each with its names. No file is looked at.
fn list(folder: &Path) -> Vec<(PathBuf, Names)> {
    if !Stamp::at(folder).is_some_and(|stamp| stamp.kind().is_dir()) {
        return Vec::new();
    }
    let (mut names, mut folders) = (Vec::new(), Vec::new());
    for entry in entries(folder) {
        let name = entry.file_name().into_vec();
        if !is_passed_over(&name) && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            folders.push(entry.path());
        }
        names.push(name);
    }
    let inner = in_parallel(folders.into_iter(), |folder| io::Result::Ok(list(&folder))).unwrap_or_default();
    inner.into_iter().flatten().chain([(folder.to_owned(), Names::of(&names))]).collect()
}

fn written_since(file: &Path, since: Time) -> Option<Time> {
    Stamp::at(file).map(|stamp| stamp.ctime).filter(|written| *written > since)
}

#[derive(Clone, Copy)]
struct Scan<'a> {
    root: &'a Path,
    listing: &'a Listing,
    since: Time,
    /// When the latest install since then ended.
    installed: Option<Time>,
    /// The same for any that may have removed a package, such as a workspace's.
    tidied: Option<Time>,
    /// And for one that brings back every file that it needs.
    restored: Option<Time>,
}

#[derive(Default)]
struct Findings {
    has_old_file: bool,
    /// Each with when it was written or deleted.
    edits: Vec<(PathBuf, Time)>,
}

impl Scan<'_> {
    fn edits_in(&self, top: &Path) -> Vec<PathBuf> {
        if is_python(top) {
            return scanned_in(top).iter().flat_map(|site| self.edits_in_site(site)).collect();
        }
        let installed = INSTALL_RECORDS.iter().filter_map(|name| written_since(&top.join(name), self.since)).max();
        let (tidied, restored) = (self.last_install_near(top), written_since(&top.join(YARN_RECORD), self.since));
        let scan = Self { installed, tidied, restored, ..*self };
        let edits = scanned_in(top).into_iter().flat_map(|top| scan.folder(&top, true).edits).map(|(file, _)| file);
        // An installer writes files of its own among the packages.
        let is_bookkeeping = |file: &Path| {
            file.parent().is_some_and(|folder| folder == top || folder == top.join("composer") || has_packages(folder))
        };
        edits.filter(|file| !is_bookkeeping(file) || !file.exists()).collect()
    }

    /// Python's packages share folders, but each has a list of its files.
    fn edits_in_site(&self, site: &Path) -> Vec<PathBuf> {
        let records =
            Vec::from_iter(entries(site).map(|package| package.path().join("RECORD")).filter(|it| it.exists()));
        let files_in = |record: &Path| {
            let lines = read_plain(record).unwrap_or_default();
            let files = lines.lines().filter_map(|line| line.rsplitn(3, ',').nth(2));
            Vec::from_iter(files.map(|file| site.join(file.trim_matches('"'))))
        };
        let mut listed = HashMap::new();
        for (record, written) in records.iter().filter_map(|record| Some((record, written_since(record, self.since)?)))
        {
            listed.extend(files_in(record).into_iter().map(|file| (file, written)));
        }
        let by_conda =
            site.ancestors().nth(3).and_then(|top| written_since(&top.join("conda-meta/history"), self.since));
        let installed = listed.values().copied().chain(by_conda).max();
        let (mut edits, mut gone): (Vec<_>, Vec<_>) =
            Self { installed, ..*self }.folder(site, true).edits.into_iter().partition(|(file, _)| file.exists());
        edits.retain(|(file, written)| file.is_file() && Some(*written) > listed.get(file).copied().max(by_conda));

        // An uninstall takes the package's list too, so what one still has was deleted by hand.
        let is_uninstalled = |name: &[u8]| name.ends_with(b"-info") && !site.join(path_of(name)).exists();
        if !gone.is_empty() && (installed.is_some() || self.names_at_first(site).any(is_uninstalled)) {
            let wanted = BTreeSet::from_iter(records.iter().flat_map(|record| files_in(record)));
            gone.retain(|(path, _)| wanted.range(path.clone()..).next().is_some_and(|file| file.starts_with(path)));
        }
        let is_missing = |file: &PathBuf| {
            !file.exists() && kind_of(file).is_none() && !gone.iter().any(|(folder, _)| file.starts_with(folder))
        };
        let missing = Vec::from_iter(listed.into_keys().filter(is_missing));
        let found = edits.into_iter().chain(gone).map(|(file, _)| file).chain(missing);
        found.filter(|file| !file.file_name().and_then(|name| name.to_str()).is_some_and(python::is_pointer)).collect()
    }

    /// By the records and lockfiles in `folder` and above it.
    fn last_install_near(&self, folder: &Path) -> Option<Time> {
        let above = || folder.ancestors().skip(1).take_while(|up| up.starts_with(self.root));
        let is_lockfile = |entry: &fs::DirEntry| {
            entry.file_name().to_string_lossy().split(['.', '-']).any(|word| matches!(word, "lock" | "lockb" | "sum"))
        };
        let lockfiles = above().flat_map(entries).filter(is_lockfile).map(|entry| entry.path());
        let tops = above().map(|up| up.join("node_modules")).chain([folder.to_owned()]);
        let records = tops.flat_map(|top| INSTALL_RECORDS.map(|name| top.join(name)));
        records.chain(lockfiles).filter_map(|file| written_since(&file, self.since)).max()
    }

    fn names_at_first(&self, folder: &Path) -> impl Iterator<Item = &[u8]> {
        let names = within(self.root, folder).and_then(|folder| self.listing.get(&folder));
        names.into_iter().flat_map(Names::iter)
    }

    /// What has been deleted by hand from a folder that changed at `changed`. Its entries last did so at `newest`.
    fn deleted_from(&self, folder: &Path, changed: Time, newest: Time, has_files: bool) -> Vec<PathBuf> {
        // Nothing that is there explains the last change, so that was a deletion.
        let came_after = |install: Option<Time>| Some(changed) > install && newest < changed;
        let is_by_hand = |path: &PathBuf| {
            let may_be_package = !has_files || has_packages(folder) || has_packages(path) || kind_of(folder).is_some();
            let install = if may_be_package { self.tidied } else { self.restored };
            path.symlink_metadata().is_err()
                && kind_of(path) != Some(Generated::Output)
                && (install.is_none() || came_after(install))
        };
        let mut names = self.names_at_first(folder).filter(|name| !is_passed_over(name)).peekable();
        let is_unlisted = names.peek().is_none();
        let mut deleted = Vec::from_iter(names.map(|name| folder.join(path_of(name))).filter(is_by_hand));
        // Of a package that was installed meanwhile, only the folder can be named.
        deleted
            .extend((is_unlisted && self.installed.is_some() && came_after(self.installed)).then(|| folder.to_owned()));
        deleted
    }

    /// `may_be_new` is whether the folder above has gained or lost an entry.
    fn folder(&self, path: &Path, may_be_new: bool) -> Findings {
        let (mut found, mut folders) = (Findings::default(), Vec::new());
        let Ok(dir) = open_folder(path) else { return found };
        let own = rustix::fs::fstat(&dir).map(|stat| Stamp::of(&stat)).unwrap_or_default();
        let (has_new_entries, mut newest, mut has_files) = (own.ctime > self.since, Time::default(), false);
        for entry in Dir::read_from(&dir).into_iter().flatten().map_while(|entry| entry.ok()) {
            let name = entry.file_name().to_bytes();
            if matches!(name, b"." | b"..") || (is_passed_over(name) && !has_new_entries) {
                continue;
            }
            let Ok(stamp) = rustix::fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW).map(|stat| Stamp::of(&stat))
            else {
                continue;
            };
            newest = newest.max(stamp.ctime);
            if is_passed_over(name) {
                continue;
            }
            has_files |= stamp.kind() == FileType::RegularFile;
            match stamp.kind() {
                FileType::Directory => folders.push(path.join(path_of(name))),
                FileType::RegularFile if stamp.ctime <= self.since => found.has_old_file = true,
                // A new mode or another hard link moves only the ctime.
                FileType::RegularFile if stamp.mtime > self.since => {
                    found.edits.push((path.join(path_of(name)), stamp.mtime));
                }
                _ => {}
            }
        }
        found.edits.retain(|(file, _)| kind_of(file).is_none());
        if has_new_entries {
            found.edits.extend(
                self.deleted_from(path, own.mtime, newest, has_files).into_iter().map(|gone| (gone, own.mtime)),
            );
        }
        let inner =
            in_parallel(folders.into_iter(), |folder| io::Result::Ok((self.folder(&folder, has_new_entries), folder)));
        for (inner, folder) in inner.unwrap_or_default() {
            found.has_old_file |= inner.has_old_file;
            // A package's `build` is what `npm rebuild` made, unless it came with the package.
            if !inner.edits.is_empty() && (inner.has_old_file || kind_of(&folder) != Some(Generated::Output)) {
                found.edits.extend(inner.edits);
            }
        }
        // A package that was installed afresh has files, and none of them is old.
        if may_be_new && has_new_entries && !found.has_old_file && (has_files || self.tidied.is_some()) {
            found.edits.retain(|(_, written)| self.installed.is_some_and(|installed| *written > installed));
        }
        found
    }
}

fn has_packages(folder: &Path) -> bool {
    folder.ends_with("node_modules") || folder.ends_with(".pnpm")
}

fn is_passed_over(name: &[u8]) -> bool {
    (name.starts_with(b".") && !STORES.contains(&name))
        || name == b"__pycache__"
        || name.ends_with(b".dist-info")
        || name.ends_with(b".egg-info")
        // pnpm's hard links to the project's own sources.
        || memchr::memmem::find(name, b"file+").is_some()
}
