//! Brings format 1, which kept everything in each checkout's `.delegate/`, into the store.
//!
//! It only ever copies, so the originals stay as the mirror, and a format-1 process that is still at work is not
//! disturbed: its folder is linked into the store until it has ended, and copied then. Each folder appears by one
//! rename, and each step can be repeated, so a migration that is killed is finished by the next command.

mod records;

use std::collections::HashSet;
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::symlink;

use rustix::fs::{CWD, MetadataExt, RenameFlags};

pub use self::records::ensure_event_log;
use crate::files::{create_private_dir, remove, replace_whole};
use crate::git::Repo;
use crate::model::ledger::Entry;
use crate::model::{Checkout, RunId, Spec};
use crate::prelude::*;
use crate::store::{Dir, LEDGER_FILE, Part, Run, Store, append_line, key_file, mirror, read_lines};
use crate::text::sha256_hex;
use crate::workspace::{self, artifacts};
use crate::{lock, log};

const SECTION: &str = "migration";
/// Marks that every checkout has been migrated. From then on, each is looked at when it is used.
const ALL_CHECKOUTS: &str = "all-checkouts";

/// How far a checkout's `.delegate/` has been read. Format 1 adds a line to the ledger with each run, so unless
/// that file has grown by such a line, there is nothing new.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Bookmark {
    ledger_inode: u64,
    ledger_bytes: u64,
    /// Nothing was left for later.
    is_complete: bool,
}

/// Call before a store is used.
pub fn bring_up_to_date(store: &Store) -> Result<()> {
    let Checkout { root, project_root, .. } = &store.checkout;
    let mut roots = BTreeSet::from([root.clone(), project_root.clone()]);
    let is_first_look = !store.folder().join(SECTION).join(ALL_CHECKOUTS).exists();
    if is_first_look {
        roots.extend(Repo::at(root).iter().flat_map(Repo::registrations).map(|linked| linked.worktree));
    }
    let mut is_complete = true;
    for root in roots {
        let Ok(old) = mirror::open(&root, &[]) else { continue };
        let checkout = Checkout::of(&workspace::locate(Some(&root))?);
        if checkout.project_root == *project_root {
            is_complete &= Migration { store, old, checkout }.run().map_err(|cause| {
                let attempt = format!("cannot copy the records of {} to {}", root.display(), store.folder().display());
                Error::caused(Code::InvalidRunRegistry, attempt, cause)
                    .hint("They are untouched. Correct that, and try again.")
            })?;
        }
    }
    // A command that cannot write to the store, as in a sandbox, only leaves the next one a little more to do.
    let _ = store.note_place();
    if is_first_look && is_complete && store.folder().exists() {
        let _ = store.section(SECTION).and_then(|marks| marks.append_to(ALL_CHECKOUTS));
    }
    Ok(())
}

struct Migration<'a> {
    store: &'a Store,
    /// The checkout's `.delegate/`.
    old: Dir,
    checkout: Checkout,
}

impl Migration<'_> {
    /// Gives whether nothing is left for later.
    fn run(&self) -> io::Result<bool> {
        let name = format!("checkout-{}.json", &sha256_hex(self.checkout.name.as_bytes())[..12]);
        let path = self.store.folder().join(SECTION).join(name);
        let last: Bookmark = fs::read(&path).ok().and_then(|saved| json::from_slice(&saved).ok()).unwrap_or_default();
        let (mut next, entries) = self.read_ledger(&last)?;
        if !last.is_complete || !entries.is_empty() {
            next.is_complete = self.import(&entries)?;
        }
        if next != last && self.store.folder().exists() {
            // Without it, the next command only looks again.
            let _ = replace_whole(&path, &serde_json::to_vec(&next)?);
        }
        Ok(next.is_complete)
    }

    /// The format-1 entries that have come since `last`.
    fn read_ledger(&self, last: &Bookmark) -> io::Result<(Bookmark, Vec<Entry>)> {
        let Ok(mut ledger) = self.old.child("ledger").and_then(|folder| folder.open_file(LEDGER_FILE)) else {
            return Ok((Bookmark { is_complete: true, ..Bookmark::default() }, Vec::new()));
        };
        let found = ledger.metadata()?;
        let is_same_file = found.ino() == last.ledger_inode && found.len() >= last.ledger_bytes;
        let start = ledger.seek(SeekFrom::Start(if is_same_file { last.ledger_bytes } else { 0 }))?;
        let entries =
            read_lines(ledger.take(found.len() - start)).filter(|entry: &Entry| entry.format_version.is_none());
        Ok((Bookmark { ledger_inode: found.ino(), ledger_bytes: found.len(), is_complete: true }, entries.collect()))
    }

    fn import(&self, entries: &[Entry]) -> io::Result<bool> {
        let sections = ["runs", "workflows", "calls"];
        if entries.is_empty() && sections.iter().all(|section| self.waiting_in(section).is_empty()) {
            return Ok(true);
        }
        let _lock =
            self.store.section(SECTION)?.lock("lock", "another command that is migrating this project's records")?;
        tracing::info!(from = %self.old.path().display(), "migrating format 1");
        self.import_aliases()?;
        let mut is_complete = true;
        for section in sections {
            for name in self.waiting_in(section) {
                let imported = match section {
                    "runs" => self.import_run(&name),
                    "workflows" => self.import_workflow(&name),
                    _ => self.copy("artifacts", &name, |_| Ok(())).map(|()| true),
                };
                match imported {
                    Ok(is_copied) => is_complete &= is_copied,
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                        is_complete = false;
                        let old = self.old.path().display();
                        log::notice(&format!("{old}/{section}/{name} is not migrated: {error}"));
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        self.import_keys()?;
        self.import_ledger(entries)?;
        Ok(is_complete)
    }

    fn names_in(&self, section: &str) -> Vec<String> {
        let mut names = self.old.child(section).and_then(|section| section.names()).unwrap_or_default();
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        names
    }

    /// What format 1 wrote there, and the store has not taken. The Python tool's records are not ours to take.
    fn waiting_in(&self, section: &str) -> Vec<String> {
        let is_format_1 = |name: &str, file: &str| {
            let Ok(folder) = self.old.child(section).and_then(|section| section.child(name)) else { return false };
            match folder.read(file).map(|bytes| json::from_slice::<Value>(&bytes)) {
                Ok(Ok(head)) => head["formatVersion"] == 1,
                // A damaged one is taken as it is. No later format has this file there.
                Ok(Err(_)) => folder.has(Part::Request.name()),
                Err(_) => false,
            }
        };
        let mut names = self.names_in(section);
        names.retain(|name| {
            let kept_in = if section == "calls" { "artifacts" } else { section };
            let kept = self.store.folder().join(kept_in).join(name);
            if kept.exists() || self.taken_mark(kept_in, name).exists() {
                return kept.is_symlink();
            }
            match section {
                "runs" => name.parse::<RunId>().is_ok() && is_format_1(name, Part::Manifest.name()),
                "workflows" => is_format_1(name, "status.json"),
                _ => self.old.child(kept_in).and_then(|kept| kept.child(name)).is_ok(),
            }
        });
        names
    }

    /// It outlives the copy, so that what `clean` removed does not come back from a mirror that it could not.
    fn taken_mark(&self, section: &str, name: &str) -> PathBuf {
        self.store.folder().join(SECTION).join(format!("{section}-{name}"))
    }

    fn import_workflow(&self, name: &str) -> io::Result<bool> {
        let lock = self.old.child("workflows")?.child(name)?.open_file("workflow.lock");
        let is_live = lock::is_held(lock)?;
        if is_live {
            return self.link("workflows", name).map(|()| false);
        }
        self.copy("workflows", name, |_| Ok(())).map(|()| true)
    }

    /// For a folder that a format-1 process still writes to. The store's types read it as it is.
    fn link(&self, section: &str, name: &str) -> io::Result<()> {
        let link = self.store.section(section)?.path().join(name);
        if link.exists() {
            return Ok(());
        }
        remove(&link)?;
        symlink(self.old.path().join(section).join(name), link)
    }

    fn copy(&self, section: &str, name: &str, upgrade: impl FnOnce(&Dir) -> io::Result<()>) -> io::Result<()> {
        let (draft, kept) =
            (self.store.folder().join(SECTION).join("draft"), self.store.section(section)?.path().join(name));
        remove(&draft)?;
        copy_folder(&self.old.path().join(section).join(name), &draft)?;
        upgrade(&Dir::open(&draft)?)?;
        // A link is replaced in one step where the file system can, so that a reader never finds the run missing.
        if !kept.is_symlink() || rustix::fs::renameat_with(CWD, &draft, CWD, &kept, RenameFlags::EXCHANGE).is_err() {
            let _ = fs::remove_file(&kept);
            fs::rename(&draft, &kept)?;
        }
        File::create(self.taken_mark(section, name)).map(drop)
    }

    /// Each checkout had its own, so one alias may now be that of several runs.
    fn import_aliases(&self) -> io::Result<()> {
        let ours = self.store.section("aliases")?;
        for alias in self.names_in("aliases") {
            let Ok(claim) = self.old.child("aliases")?.read(&alias) else { continue };
            let mut file = ours.append_to(&alias)?;
            let Ok(id) = String::from_utf8_lossy(&claim).trim().parse::<RunId>() else { continue };
            if !self.store.runs_with_alias(&alias).contains(&id) {
                file.write_all(format!("{id}\n").as_bytes())?;
            }
        }
        Ok(())
    }

    /// A key's file had its run's id and a digest of the request, which the run's saved request now stands in for.
    fn import_keys(&self) -> io::Result<()> {
        for digest in self.names_in("keys") {
            let claim = self.old.child("keys")?.read(&digest).unwrap_or_default();
            let id = String::from_utf8_lossy(&claim).split(' ').next().and_then(|id| id.parse().ok());
            let Some(Run { manifest, .. }) = id.and_then(|id| self.store.load(&id)) else { continue };
            let spec = Spec { checkout: self.checkout.clone(), ..manifest.spec };
            let mut file =
                self.store.section("keys")?.lock(&key_file(&digest, &spec), "a launch with a migrated key")?;
            if file.metadata()?.len() == 0 {
                file.write_all(spec.id.as_str().as_bytes())?;
            }
        }
        Ok(())
    }

    fn import_ledger(&self, entries: &[Entry]) -> io::Result<()> {
        let mut ledger = self.store.lock_ledger()?;
        let known: HashSet<_> = self.store.ledger().into_iter().map(|entry| (entry.at, entry.prompt_digest)).collect();
        let mut missing = entries.iter().filter(|entry| !known.contains(&(entry.at, entry.prompt_digest.clone())));
        missing.try_for_each(|entry| append_line(&mut ledger, entry))
    }
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    create_private_dir(to)?;
    artifacts::keep(from, &artifacts::list(from)?, to)
}
