//! Which store is a project's.
//!
//! Nothing may be written to a repository to mark it, and its path can change or pass to another. So a store is named
//! after the inode and birth time of the project's git directory, or of the plain folder, which a move keeps. Where
//! those change too, as on a move to another disk, a hint in the mirror leads to the store, and a link is left to it.

use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::time::UNIX_EPOCH;

use rustix::fs::MetadataExt;

use super::{Dir, Durability, Store, mirror};
use crate::files::entries;
use crate::host::Host;
use crate::model::{Checkout, Source};
use crate::prelude::*;
use crate::text::sha256_hex;

const FILE: &str = "project.json";
/// An empty file, as old as the first `clean` that found the project gone.
const MISSED: &str = "missed";
pub(super) const HINT: &str = "store-name";

/// `project.json`: where the project was last seen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Identity {
    root: PathBuf,
    /// What the fingerprint is of.
    folder: PathBuf,
    fingerprint: String,
}

impl Identity {
    fn read(store: &Path) -> Option<Self> {
        json::from_slice(&fs::read(store.join(FILE)).ok()?).ok()
    }

    fn is_gone(&self) -> bool {
        match fingerprint(&self.folder) {
            Ok(found) => found != self.fingerprint,
            Err(error) => matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        }
    }
}

fn fingerprint(folder: &Path) -> io::Result<String> {
    let found = fs::metadata(folder)?;
    let born = found.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
    // Inodes are reused, so with no birth time the path is the better guide.
    let marks = match born.filter(|born| !born.is_zero()) {
        Some(born) => format!("{} {}", found.ino(), born.as_nanos()),
        None => folder.display().to_string(),
    };
    Ok(sha256_hex(marks.as_bytes())[..16].to_owned())
}

impl Store {
    /// Changes nothing.
    pub fn find(host: &Host, source: &Source) -> Result<Self> {
        let marked = source.repo.as_ref().map_or(&source.root, |repo| &repo.common_dir);
        // The folder may have had runs before `git init`, or from it.
        let as_plain_folder = || Some(host.stores.join(fingerprint(&source.root).ok()?)).filter(|store| store.exists());
        let fingerprint = fingerprint(marked).context(Code::InvalidCwd, format!("cannot read {}", marked.display()))?;
        let own = host.stores.join(&fingerprint);
        let hinted = || {
            let hint = mirror::open(&source.root, &[]).ok()?.read(HINT).ok()?;
            let name = str::from_utf8(&hint).ok().filter(|name| name.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
            // A copy of a project has the hint too, and is another project.
            Some(host.stores.join(name)).filter(|store| Identity::read(store).is_some_and(|last| last.is_gone()))
        };
        let named = if own.exists() { own } else { as_plain_folder().or_else(hinted).unwrap_or(own) };
        let folder = fs::read_link(&named).map(|name| host.stores.join(name)).unwrap_or(named);
        let identity = Identity { root: source.project_root().to_owned(), folder: marked.clone(), fingerprint };
        Ok(Self { folder, checkout: Checkout::of(source), identity: Some(identity) })
    }

    /// Notes where the project now is, if it has a store.
    pub fn note_place(&self) -> io::Result<()> {
        let Some(identity) = &self.identity else { return Ok(()) };
        let _ = fs::remove_file(self.folder.join(MISSED));
        let last = Identity::read(&self.folder);
        if !self.folder.exists() || last.as_ref() == Some(identity) {
            return Ok(());
        }
        // A copy followed its hint here while we seemed to be gone. It is another project, and loses its link.
        if let Some(copy) = last.filter(|last| last.root != identity.root && !last.is_gone())
            && self.folder.ends_with(&identity.fingerprint)
        {
            let _ = fs::remove_file(self.folder.with_file_name(copy.fingerprint));
        }
        match symlink(self.folder.file_name().unwrap_or_default(), self.folder.with_file_name(&identity.fingerprint)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => Dir::open(&self.folder)?.replace(FILE, &serde_json::to_vec(identity)?, Durability::Cached),
        }
    }

    /// How long the project has been known to be gone. With `note`, that time starts now if it has not yet.
    pub fn missed_for(&self, note: bool) -> Duration {
        let mark = self.folder.join(MISSED);
        let _ = note.then(|| File::create_new(&mark));
        mark.metadata().and_then(|mark| mark.modified()).ok().and_then(|since| since.elapsed().ok()).unwrap_or_default()
    }

    /// Every project's, as seen from where that last was.
    pub fn all(host: &Host) -> impl Iterator<Item = Self> {
        entries(&host.stores).filter(|entry| !entry.path().is_symlink()).filter_map(|entry| {
            let last = Identity::read(&entry.path())?;
            let checkout = Checkout { root: last.root.clone(), name: String::new(), project_root: last.root.clone() };
            Some(Self { folder: entry.path(), checkout, identity: Some(last) })
        })
    }

    /// The stores of projects that are no longer where they were last seen.
    pub fn of_missing_projects(host: &Host) -> impl Iterator<Item = Self> {
        Self::all(host).filter(|store| store.identity.as_ref().is_some_and(Identity::is_gone))
    }
}
