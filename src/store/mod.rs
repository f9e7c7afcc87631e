//! `.delegate/`: the records of a workspace's runs.
//!
//! There is no index and no global lock. Each run has a folder that only its supervisor writes, and an
//! alias is claimed by creating a file, so launches cannot collide and one damaged record hides no other.

mod budget;
mod chain;
mod dir;
mod handle;
mod id;
mod jsonl;
mod keys;
pub mod ledger;
mod record;
mod release;
mod retention;
mod run;

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

pub use self::budget::spend_budget;
pub use self::chain::{Chain, ChainState};
pub use self::dir::{Dir, Durability};
pub use self::handle::{Eligible, Resolution, Resolved};
pub use self::id::RunId;
pub use self::jsonl::append_line;
pub use self::keys::{Key, KeyClaim};
pub use self::record::{Part, Record, SEALED, Supervision, Unreadable, seal_warning};
pub use self::release::Release;
pub use self::retention::days_ago;
pub use self::run::*;
use crate::error::{Code, Error, Result};
use crate::plan::{Request, Spec};

pub const FOLDER: &str = ".delegate";
const IGNORE_ALL: &[u8] = b"*\n";

pub struct Store {
    /// The workspace.
    root: PathBuf,
    /// `None` if nothing was ever recorded there.
    dir: Option<Dir>,
}

/// A readable run, with its folder.
pub struct Stored {
    pub record: Record,
    pub run: Run,
}

impl Stored {
    /// As it now stands. A record that an agent deleted is followed to the one written in its place.
    pub fn reread(self) -> Self {
        match self.record.read() {
            Ok(run) => Self { run, ..self },
            Err(_) => Store::open(&self.run.spec().store_root)
                .ok()
                .and_then(|store| store.load(self.run.id()))
                .unwrap_or(self),
        }
    }
}

impl Store {
    /// For reading. Creates nothing.
    pub fn open(root: &Path) -> Result<Self> {
        match Dir::open(root).and_then(|parent| parent.child(FOLDER)) {
            Ok(dir) => Ok(Self { root: root.to_owned(), dir: Some(dir) }),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self { root: root.to_owned(), dir: None }),
            Err(error) => Err(unusable(root, &error)),
        }
    }

    /// Creates the record of a new run under `root`, supervised by the caller.
    pub fn register(root: &Path, spec: &Spec, request: &Request) -> Result<(Stored, Supervision)> {
        let register = || {
            let manifest = Manifest {
                format_version: FORMAT_VERSION,
                started_at: jiff::Timestamp::now(),
                alias: claim_alias(&section(root, "aliases")?, spec)?,
                spec: spec.clone(),
            };
            create_record(root, manifest, request)
        };
        register().map_err(|error| unusable(root, &error))
    }

    /// Creates again a record that was deleted while its run went on.
    pub fn restore(root: &Path, manifest: &Manifest, request: &Request) -> io::Result<(Stored, Supervision)> {
        // If another run has taken the alias meanwhile, this one is still found by its id.
        let _ = write_claim(&section(root, "aliases")?, &manifest.alias, &manifest.spec.id);
        create_record(root, manifest.clone(), request)
    }

    /// A new private folder for the files that a call left.
    pub fn artifacts_dir(root: &Path, id: &RunId) -> io::Result<PathBuf> {
        // The Python tool keeps its calls' files here too, and those are not ours to clean away.
        section(root, "calls")?.lock(id.as_str())?;
        Ok(section(root, "artifacts")?.ensure_child(id.as_str())?.path().to_owned())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A folder of the store, if it exists.
    pub fn existing_section(&self, name: &str) -> Option<Dir> {
        self.dir.as_ref()?.child(name).ok()
    }

    pub fn load(&self, id: &RunId) -> Option<Stored> {
        let record = self.record(id).ok()?;
        Some(Stored { run: record.read().ok()?, record })
    }

    pub fn record(&self, id: &RunId) -> io::Result<Record> {
        let runs = self.dir.as_ref().ok_or(ErrorKind::NotFound)?.child("runs")?;
        Ok(Record { dir: runs.child(id.as_str())?, id: id.clone() })
    }

    /// Every run, newest first, read only as far as the caller goes. An unreadable one gives a warning instead.
    pub fn runs(&self) -> Result<impl Iterator<Item = Result<Stored, String>>> {
        let names = match self.dir.as_ref().map(|dir| dir.child("runs").and_then(|runs| runs.names())) {
            Some(Err(error)) if error.kind() != ErrorKind::NotFound => return Err(unusable(&self.root, &error)),
            names => names.and_then(Result::ok).unwrap_or_default(),
        };
        let mut ids: std::collections::BinaryHeap<RunId> =
            names.into_iter().filter_map(|name| name.try_into().ok()).collect();
        let seconds = std::iter::from_fn(move || {
            let mut second = vec![ids.pop()?];
            while ids.peek().is_some_and(|id| id.second() == second[0].second()) {
                second.extend(ids.pop());
            }
            Some(second)
        });
        Ok(seconds.flat_map(|second| {
            let read = |id: &RunId| self.record(id).map_err(|cause| Unreadable::Damaged(cause.to_string()))?.read();
            let mut runs: Vec<(RunId, Result<Run, Unreadable>)> =
                second.into_iter().map(|id| (id.clone(), read(&id))).collect();
            runs.sort_by_key(|(_, run)| std::cmp::Reverse(run.as_ref().ok().map(|run| run.manifest.started_at)));
            // Opened again one at a time, as a busy second can have more runs than we may have descriptors.
            runs.into_iter().filter_map(|(id, run)| match run {
                Ok(run) => self.record(&id).ok().map(|record| Ok(Stored { record, run })),
                Err(Unreadable::Unfinished | Unreadable::Foreign) => None,
                Err(problem) => Some(Err(format!("the record of {id} was skipped: {problem}"))),
            })
        }))
    }
}

pub fn unusable(root: &Path, cause: &io::Error) -> Error {
    Error::new(Code::InvalidRunRegistry, format!("cannot use {} for run records: {cause}", root.join(FOLDER).display()))
        .hint("It must be a real folder that you can write to. Move away whatever is there now.")
}

/// A folder of the store, created private and invisible to git.
pub fn section(root: &Path, name: &str) -> io::Result<Dir> {
    let top = Dir::open(root)?.ensure_child(FOLDER)?;
    let ignore = |dir: &Dir| {
        if dir.has(".gitignore") { Ok(()) } else { dir.replace(".gitignore", IGNORE_ALL, Durability::Cached) }
    };
    ignore(&top)?;
    let section = top.ensure_child(name)?;
    // The repository may have a `.gitignore` of its own there, which is not ours to change.
    if !top.read(".gitignore").is_ok_and(|rules| rules == IGNORE_ALL) {
        ignore(&section)?;
    }
    Ok(section)
}

/// The manifest comes last, so a reader that finds it also finds the request, the logs, the state and a held lock.
fn create_record(root: &Path, manifest: Manifest, request: &Request) -> io::Result<(Stored, Supervision)> {
    let id = manifest.spec.id.clone();
    let record = Record { dir: section(root, "runs")?.ensure_child(id.as_str())?, id };
    let supervision = record.supervise()?;
    if manifest.spec.recorded {
        record.write_text(Part::Prompt, &request.prompt)?;
        record.write_json(Part::Request, &Request { prompt: String::new(), ..request.clone() })?;
    }
    record.create(Part::Stdout)?;
    record.create(Part::Stderr)?;
    let state = State::default();
    record.write_state(&state)?;
    record.write_json(Part::Manifest, &manifest)?;
    Ok((Stored { record, run: Run { manifest, state: Some(state) } }, supervision))
}

/// Claims are never removed, so they have no gaps, and the last is found by bisection.
fn claims_made(aliases: &Dir, engine: &str) -> u64 {
    let is_taken = |number: u64| aliases.has(&format!("{engine}-{number}"));
    let (mut taken, mut free) = (0, 1);
    while free < 1 << 40 && is_taken(free) {
        (taken, free) = (free, free * 2);
    }
    while free - taken > 1 {
        let middle = taken.midpoint(free);
        *(if is_taken(middle) { &mut taken } else { &mut free }) = middle;
    }
    taken
}

/// The Python tool claims its aliases in the same way, which keeps ours apart from its.
fn claim_alias(aliases: &Dir, spec: &Spec) -> io::Result<String> {
    let alias = |number: u64| format!("{}-{number}", spec.engine);
    let mut free = claims_made(aliases, &spec.engine) + 1;
    loop {
        match write_claim(aliases, &alias(free), &spec.id) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => free += 1,
            claimed => return claimed.map(|()| alias(free)),
        }
    }
}

fn write_claim(aliases: &Dir, alias: &str, id: &RunId) -> io::Result<()> {
    aliases.create_file(alias)?.write_all(format!("{id}\n").as_bytes())
}
