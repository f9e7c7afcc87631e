//! One run's folder.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Release;
use super::RunId;
use super::dir::{Dir, Durability};
use super::run::{FORMAT_VERSION, Manifest, Phase, Run, State};

use crate::text::sha256_of;

/// The files of a record.
#[derive(Debug, Clone, Copy)]
pub enum Part {
    Manifest,
    State,
    /// Locked by the supervisor for as long as it lives.
    Lock,
    /// Locked by the command that closes a lost run.
    RecoveryLock,
    Stdout,
    Stderr,
    Answer,
    Report,
    Changes,
    /// Both sides of every changed file.
    Pack,
    Prompt,
    /// The request, less its prompt.
    Request,
    /// Marks that the raw logs were removed for their age.
    LogsExpired,
    /// In a chain's first record.
    Chain,
    ChainLock,
    /// A folder, while a worktree's run goes on.
    Baseline,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Manifest => "manifest.json",
            Self::State => "state.json",
            Self::Lock => "lock",
            Self::RecoveryLock => "recovery.lock",
            Self::Stdout => "stdout.log",
            Self::Stderr => "stderr.log",
            Self::Answer => "answer.txt",
            Self::Report => "completion-report.md",
            Self::Changes => "changes.json",
            Self::Pack => "changes.pack",
            Self::Prompt => "prompt.txt",
            Self::Request => "request.json",
            Self::LogsExpired => "logs-expired",
            Self::Chain => "chain.json",
            Self::ChainLock => "chain.lock",
            Self::Baseline => "baseline",
        }
    }
}

/// What a finished run's outcome has digests of.
pub const SEALED: [Part; 7] =
    [Part::Prompt, Part::Answer, Part::Report, Part::Stdout, Part::Stderr, Part::Changes, Part::Pack];

pub fn seal_warning(altered: &[&str]) -> Option<String> {
    (!altered.is_empty())
        .then(|| format!("digest mismatch: {} changed after the run ended, so do not trust it", altered.join(", ")))
}

/// Why a folder under `runs/` gives no run.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is still being created")]
    Unfinished,
    #[error("the Python delegate wrote it, and only that tool reads it")]
    Foreign,
    #[error("it has format version {0}, so it needs a newer delegate")]
    Newer(u32),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

#[derive(Clone)]
pub struct Record {
    pub(super) dir: Dir,
    pub id: RunId,
}

/// While this lives, the run counts as supervised.
pub struct Supervision(#[expect(dead_code, reason = "held for its lock")] File);

impl Record {
    pub fn path(&self, part: Part) -> PathBuf {
        self.dir.path().join(part.name())
    }

    /// The run as last written. `supervisor::inspect` also notices that its supervisor has died.
    pub fn read(&self) -> Result<Run, Unreadable> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Versioned {
            format_version: Option<u32>,
        }
        let damaged =
            |cause: &dyn std::fmt::Display| Unreadable::Damaged(format!("{}: {cause}", Part::Manifest.name()));
        let bytes = self.dir.read(Part::Manifest.name()).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Unreadable::Unfinished,
            _ => damaged(&cause),
        })?;
        let manifest = serde_json::from_slice::<Manifest>(&bytes);
        let version = match &manifest {
            Ok(manifest) => Some(manifest.format_version),
            Err(_) => serde_json::from_slice::<Versioned>(&bytes).map_err(|cause| damaged(&cause))?.format_version,
        };
        match version {
            None => return Err(Unreadable::Foreign),
            Some(version) if version > FORMAT_VERSION => return Err(Unreadable::Newer(version)),
            Some(_) => {}
        }
        let manifest = manifest.map_err(|cause| damaged(&cause))?;
        if manifest.spec.id != self.id {
            return Err(damaged(&"it describes another run"));
        }
        Ok(Run { manifest, state: self.read_json(Part::State).ok() })
    }

    pub fn read_json<T: DeserializeOwned>(&self, part: Part) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.dir.read(part.name())?)?)
    }

    pub fn read_bytes(&self, part: Part) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut self.open(part)?, &mut bytes).map(|_| bytes)
    }

    pub fn read_text(&self, part: Part) -> Option<String> {
        self.dir.read(part.name()).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn open(&self, part: Part) -> io::Result<File> {
        self.dir.open_file(part.name())
    }

    pub fn create(&self, part: Part) -> io::Result<File> {
        self.dir.remove(part.name());
        self.dir.create_file(part.name())
    }

    pub fn append_to(&self, part: Part) -> io::Result<File> {
        self.dir.append_to(part.name())
    }

    pub fn write_text(&self, part: Part, text: &str) -> io::Result<()> {
        self.dir.replace(part.name(), text.as_bytes(), Durability::Cached)
    }

    pub fn write_json(&self, part: Part, value: &impl Serialize) -> io::Result<()> {
        self.dir.replace(part.name(), &serde_json::to_vec(value)?, Durability::Cached)
    }

    pub fn write_state(&self, state: &State) -> io::Result<()> {
        let durability = if matches!(state.phase, Phase::Ended(_)) { Durability::Synced } else { Durability::Cached };
        self.dir.replace(Part::State.name(), &serde_json::to_vec(state)?, durability)
    }

    /// Whether the folder is still in its place. An agent's `git clean -x` takes it away.
    pub fn exists(&self) -> bool {
        self.dir.has(Part::Manifest.name()) && self.path(Part::Manifest).exists()
    }

    pub(super) fn supervise(&self) -> io::Result<Supervision> {
        self.dir.lock(Part::Lock.name()).map(Supervision)
    }

    /// Takes over from a dead supervisor. The lock is not the supervisor's, so that other readers wait for the
    /// outcome and do not take the run for live.
    pub fn take_over(&self) -> io::Result<File> {
        self.dir.lock(Part::RecoveryLock.name())
    }

    /// Removes the files that a killed writer was halfway through. Nobody else may be writing.
    pub fn remove_drafts(&self) {
        self.dir.remove_drafts();
    }

    /// The digests that seal a finished run.
    pub fn digests(&self) -> BTreeMap<String, String> {
        let digest = |part: Part| Some((part.name().to_owned(), self.open(part).and_then(sha256_of).ok()?));
        SEALED.into_iter().filter_map(digest).collect()
    }

    /// Which of these files are no longer as the run left them.
    pub fn altered(&self, run: &Run, parts: &[Part]) -> Vec<&'static str> {
        let is_altered = |part: &&Part| {
            let has_expired = matches!(part, Part::Stdout | Part::Stderr) && self.logs_expired();
            let sealed = run.outcome().and_then(|outcome| outcome.digests.get(part.name())).filter(|_| !has_expired);
            sealed.is_some_and(|sealed| self.open(**part).and_then(sha256_of).ok().as_ref() != Some(sealed))
        };
        parts.iter().filter(is_altered).map(|part| part.name()).collect()
    }

    pub fn logs_expired(&self) -> bool {
        self.dir.has(Part::LogsExpired.name())
    }

    /// A new private folder in the record.
    pub fn new_folder(&self, name: &str) -> io::Result<PathBuf> {
        let fresh = (1..)
            .map(|number| if number == 1 { name.to_owned() } else { format!("{name}-{number}") })
            .find(|name| !self.dir.has(name));
        Ok(self.dir.create_child(&fresh.unwrap_or_default())?.path().to_owned())
    }

    pub fn folder(&self) -> &std::path::Path {
        self.dir.path()
    }

    /// The lock is liveness: the kernel lets go of it however its holder ends, and no pid can be mistaken.
    pub fn is_supervised(&self) -> bool {
        self.open(Part::Lock).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn end_of_supervision(&self) -> Release {
        Release::of(self.open(Part::Lock))
    }
}
