//! Tells edits by hand in dependency folders from what package managers do there. Neither lands, but only an install
//! can be had again from the files that do.
//!
//! An installer replaces a package's whole folder, and then writes its own record. So this goes by times alone.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{AtFlags, Dir, FileType};

use super::{Baseline, Capture};
use crate::files::{Stamp, entries};
use crate::model::{RepoPath, path_of};
use crate::prelude::*;
use crate::threads::in_parallel;
use crate::workspace::copy::open_folder;
use crate::workspace::generated::{Generated, kind_of};
use crate::workspace::reroute::python;

/// What npm, pnpm, yarn, go and composer write once they have installed, from the top of the folder.
const INSTALL_RECORDS: [&str; 6] = [
    ".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", "modules.txt",
    "composer/installed.json",
];
/// The only hidden folders that have packages, and not the state of some tool.
const STORES: [&[u8]; 2] = [b".pnpm", b".store"];

type Time = (i64, u32);

impl Baseline {
    /// The files in ignored dependency folders that somebody has edited since the baseline.
    pub fn edited_dependencies(&self, capture: &Capture) -> Vec<RepoPath> {
        let (root, Some(seen)) = (&self.repo.root, self.at_start.seen) else { return Vec::new() };
        let ignored: BTreeSet<RepoPath> = capture.ignored().chain(self.scope.excluded.iter().cloned()).collect();
        let (mut kinds, mut tops) = (HashMap::new(), BTreeSet::new());
        for path in &ignored {
            let mut steps = path
                .folders()
                .chain([path.0.as_slice()])
                .map(|step| (step, *kinds.entry(step).or_insert_with(|| kind_of(&root.join(path_of(step))))));
            if let Some((top, Some(Generated::Dependencies))) = steps.find(|(_, kind)| kind.is_some()) {
                tops.insert(root.join(path_of(top)));
            }
        }
        let edited = tops.iter().flat_map(|top| edits_in(top, seen));
        let edited =
            edited.filter_map(|file| Some(RepoPath(file.strip_prefix(root).ok()?.as_os_str().as_bytes().into())));
        // Part of such a folder may be tracked.
        let is_ignored = |path: &RepoPath| ignored.contains(path) || path.folders().any(|up| ignored.contains(up));
        Vec::from_iter(edited.filter(is_ignored).collect::<BTreeSet<_>>())
    }
}

fn edits_in(top: &Path, seen: SystemTime) -> Vec<PathBuf> {
    let since = seen.duration_since(UNIX_EPOCH).unwrap_or_default();
    let since = (i64::try_from(since.as_secs()).unwrap_or(i64::MAX), since.subsec_nanos());
    let name = top.file_name().unwrap_or_default().as_bytes();
    if python::is_venv(top) || top.join("conda-meta").is_dir() {
        let sites = python::sites_in(top).filter(|site| site.parent().is_some_and(|version| !version.is_symlink()));
        return sites.flat_map(|site| edits_in_site(&site, since)).collect();
    }
    if name.starts_with(b".") || name.ends_with(b".egg-info") || name == b"elm-stuff" {
        return Vec::new();
    }
    let installed = INSTALL_RECORDS.iter().filter_map(|name| written_since(&top.join(name), since)).max();
    let mut edits = Scan { since, installed }.folder(top, true).edits;
    let is_bookkeeping = |folder: &Path| {
        folder == top || folder == top.join("composer") || folder.ends_with("node_modules") || folder.ends_with(".pnpm")
    };
    edits.retain(|(file, _)| !file.parent().is_some_and(is_bookkeeping));
    edits.into_iter().map(|(file, _)| file).collect()
}

/// Python's packages share folders, but each has a list of its files.
fn edits_in_site(site: &Path, since: Time) -> Vec<PathBuf> {
    let mut listed = HashMap::new();
    for record in entries(site).map(|package| package.path().join("RECORD")) {
        if let Some(written) = written_since(&record, since) {
            let lines = fs::read_to_string(record).unwrap_or_default();
            let files = lines.lines().filter_map(|line| line.rsplitn(3, ',').nth(2));
            listed.extend(files.map(|file| (site.join(file.trim_matches('"')), written)));
        }
    }
    let by_conda = site.ancestors().nth(3).and_then(|top| written_since(&top.join("conda-meta/history"), since));
    let installed = listed.values().copied().chain(by_conda).max();
    let is_edit = |(file, written): &(PathBuf, Time)| {
        Some(*written) > listed.get(file).copied().max(by_conda)
            && !file.file_name().and_then(|name| name.to_str()).is_some_and(python::is_pointer)
    };
    Scan { since, installed }.folder(site, true).edits.into_iter().filter(is_edit).map(|(file, _)| file).collect()
}

fn written_since(file: &Path, since: Time) -> Option<Time> {
    Stamp::at(file).map(|stamp| stamp.ctime).filter(|written| *written > since)
}

struct Scan {
    since: Time,
    /// When the latest install since then ended.
    installed: Option<Time>,
}

#[derive(Default)]
struct Findings {
    has_old_file: bool,
    /// Each with when it was written.
    edits: Vec<(PathBuf, Time)>,
}

impl Scan {
    /// `may_be_new` is whether the folder above has gained or lost an entry.
    fn folder(&self, path: &Path, may_be_new: bool) -> Findings {
        let (mut found, mut folders) = (Findings::default(), Vec::new());
        let Ok(dir) = open_folder(path) else { return found };
        let has_new_entries = rustix::fs::fstat(&dir).is_ok_and(|stat| Stamp::of(&stat).ctime > self.since);
        for entry in Dir::read_from(&dir).into_iter().flatten().map_while(|entry| entry.ok()) {
            let name = entry.file_name().to_bytes();
            if is_passed_over(name) {
                continue;
            }
            let Ok(stamp) = rustix::fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW).map(|stat| Stamp::of(&stat))
            else {
                continue;
            };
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
        let inner =
            in_parallel(folders.into_iter(), |folder| io::Result::Ok((self.folder(&folder, has_new_entries), folder)));
        for (inner, folder) in inner.unwrap_or_default() {
            found.has_old_file |= inner.has_old_file;
            // A package's `build` is what `npm rebuild` made, unless it came with the package.
            if !inner.edits.is_empty() && (inner.has_old_file || kind_of(&folder) != Some(Generated::Output)) {
                found.edits.extend(inner.edits);
            }
        }
        if may_be_new && has_new_entries && !found.has_old_file {
            found.edits.retain(|(_, written)| self.installed.is_some_and(|installed| *written > installed));
        }
        found
    }
}

fn is_passed_over(name: &[u8]) -> bool {
    (name.starts_with(b".") && !STORES.contains(&name))
        || name == b"__pycache__"
        || name.ends_with(b".dist-info")
        || name.ends_with(b".egg-info")
        // pnpm's hard links to the project's own sources.
        || memchr::memmem::find(name, b"file+").is_some()
}
