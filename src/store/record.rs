//! One run's folder.

use std::fs::{File, TryLockError};
use std::io;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::RunId;
use super::dir::{Dir, Durability};
use super::run::{FORMAT_VERSION, Manifest, Phase, Run, State};

/// The files of a record.
#[derive(Debug, Clone, Copy)]
pub enum Part {
    Manifest,
    State,
    /// Locked by the supervisor for as long as it lives.
    Lock,
    Stdout,
    Stderr,
    Answer,
    Report,
    Changes,
    Patch,
    Pack,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Manifest => "manifest.json",
            Self::State => "state.json",
            Self::Lock => "lock",
            Self::Stdout => "stdout.log",
            Self::Stderr => "stderr.log",
            Self::Answer => "answer.txt",
            Self::Report => "completion-report.md",
            Self::Changes => "changes.json",
            Self::Patch => "changes.patch",
            Self::Pack => "changes.pack",
        }
    }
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
        match serde_json::from_slice::<Versioned>(&bytes).map_err(|cause| damaged(&cause))?.format_version {
            None => return Err(Unreadable::Foreign),
            Some(version) if version > FORMAT_VERSION => return Err(Unreadable::Newer(version)),
            Some(_) => {}
        }
        let manifest: Manifest = serde_json::from_slice(&bytes).map_err(|cause| damaged(&cause))?;
        if manifest.spec.id != self.id {
            return Err(damaged(&"it describes another run"));
        }
        Ok(Run { manifest, state: self.read_json(Part::State).ok() })
    }

    pub fn read_json<T: DeserializeOwned>(&self, part: Part) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.dir.read(part.name())?)?)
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

    /// Takes the supervisor's place, once nobody else has it.
    pub fn supervise(&self) -> io::Result<Supervision> {
        let lock = self.dir.create_file(Part::Lock.name()).or_else(|_| self.dir.open_for_writing(Part::Lock.name()))?;
        lock.lock()?;
        Ok(Supervision(lock))
    }

    /// The lock is liveness: the kernel lets go of it however its holder ends, and no pid can be mistaken.
    pub fn is_supervised(&self) -> bool {
        self.open(Part::Lock).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// A function that blocks, without polling, until the supervisor is gone.
    pub fn end_of_supervision(&self) -> impl FnOnce() + Send + 'static {
        let lock = self.open(Part::Lock);
        move || drop(lock.and_then(|lock| lock.lock_shared()))
    }
}
