//! One run's folder.

use std::fmt::Display;

use serde::de::DeserializeOwned;

use super::Store;
use super::dir::{Dir, Durability};
use super::run::Run;
use crate::lock;
use crate::model::{FORMAT_VERSION, Manifest, Phase, RunId, State};
use crate::prelude::*;
use crate::text::sha256_of;

/// The files of a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Manifest,
    State,
    /// Locked by the supervisor for as long as it lives.
    Lock,
    /// Locked by the command that closes a lost run.
    RecoveryLock,
    Stdout,
    Stderr,
    Events,
    /// The supervisor's own stderr.
    SupervisorLog,
    Answer,
    Report,
    Changes,
    /// Both sides of every changed file.
    Pack,
    Prompt,
    /// The request, less its prompt.
    Request,
    /// The inbox: `steer` adds to it while the run lives.
    Steers,
    /// Marks that the raw logs were removed for their age.
    LogsExpired,
    /// In a chain's first record.
    Chain,
    ChainLock,
    Writes,
    /// A reviewer's answer, with what its repros did.
    Findings,
    /// In the first record of a fan-out.
    Pick,
    /// Locked for as long as the winner is being chosen.
    PickLock,
    /// A folder, for as long as the workspace may be captured again.
    Baseline,
}

impl Part {
    /// The bulk of a record, which ages out.
    pub const LOGS: [Self; 3] = [Self::Events, Self::Stderr, Self::Stdout];

    pub fn name(self) -> &'static str {
        match self {
            Self::Manifest => "manifest.json",
            Self::State => "state.json",
            Self::Lock => "lock",
            Self::RecoveryLock => "recovery.lock",
            Self::Stdout => "stdout.log",
            Self::Stderr => "stderr.log",
            Self::Events => "events.jsonl",
            Self::SupervisorLog => "supervisor.log",
            Self::Answer => "answer.txt",
            Self::Report => "completion-report.md",
            Self::Changes => "changes.json",
            Self::Pack => "changes.pack",
            Self::Prompt => "prompt.txt",
            Self::Request => "request.json",
            Self::Steers => "steers.jsonl",
            Self::LogsExpired => "logs-expired",
            Self::Chain => "chain.json",
            Self::ChainLock => "chain.lock",
            Self::Writes => "writes.json",
            Self::Findings => "findings.json",
            Self::Pick => "pick.json",
            Self::PickLock => "pick.lock",
            Self::Baseline => "baseline",
        }
    }
}

/// What a finished run's outcome has digests of.
pub const SEALED: [Part; 8] =
    [Part::Events, Part::Prompt, Part::Answer, Part::Report, Part::Stdout, Part::Stderr, Part::Changes, Part::Pack];

pub fn seal_warning(altered: &[&str]) -> Option<String> {
    (!altered.is_empty())
        .then(|| format!("digest mismatch: {} changed after the run ended, so do not trust it", altered.join(", ")))
}

/// Why a folder under `runs/` gives no run.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    /// Or still being created.
    #[error("it does not exist")]
    Absent,
    #[error("cannot tell whether it is still running: {0}")]
    Lock(#[source] io::Error),
    #[error("it has format version {0}, so it needs a newer delegate")]
    Newer(u32),
    #[error("it is damaged: {0}")]
    Damaged(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    pub store: Store,
    pub id: RunId,
}

impl Record {
    pub fn folder(&self) -> PathBuf {
        self.store.folder.join("runs").join(self.id.as_str())
    }

    pub fn path(&self, part: Part) -> PathBuf {
        self.folder().join(part.name())
    }

    pub fn dir(&self) -> io::Result<Dir> {
        Dir::open(&self.folder())
    }

    pub fn has(&self, part: Part) -> bool {
        self.path(part).exists()
    }

    /// The run as last written, with its paths where its project now is.
    pub fn read(&self) -> Result<Run, Unreadable> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Versioned {
            format_version: u32,
        }

        let manifest = self.read_json::<Manifest>(Part::Manifest);
        let version = match &manifest {
            Ok(manifest) => manifest.format_version,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Unreadable::Absent),
            Err(_) => self.read_json::<Versioned>(Part::Manifest).map_or(FORMAT_VERSION, |found| found.format_version),
        };
        if version > FORMAT_VERSION {
            return Err(Unreadable::Newer(version));
        }
        let mut manifest = manifest.map_err(|cause| Unreadable::Damaged(format!("manifest.json: {cause}")))?;
        if manifest.spec.id != self.id {
            return Err(Unreadable::Damaged("manifest.json describes another run".to_owned()));
        }
        let workspace = manifest.spec.workspace.clone();
        // Format 1 does not say which checkout it is, and is read only while it is live, where it is.
        if version > 1 {
            manifest.spec.follow_move(&self.store.checkout);
        }
        let has_moved = manifest.spec.workspace != workspace;
        let mut run =
            Run { record: self.clone(), manifest, state: self.read_json(Part::State).ok(), is_live: false, has_moved };
        run.is_live = run.outcome().is_none() && lock::is_held(self.open(Part::Lock)).map_err(Unreadable::Lock)?;
        Ok(run)
    }

    pub fn unreadable(&self, name: impl Display, problem: Unreadable) -> Error {
        Error::caused(Code::InvalidRunRegistry, format!("cannot read the record of {name}"), problem)
            .hint(format!("Its files are in {}.", self.folder().display()))
    }

    pub fn read_json<T: DeserializeOwned>(&self, part: Part) -> io::Result<T> {
        Ok(json::from_slice(&self.dir()?.read(part.name())?)?)
    }

    pub fn read_text(&self, part: Part) -> Option<String> {
        Some(String::from_utf8_lossy(&self.dir().ok()?.read(part.name()).ok()?).into_owned())
    }

    pub fn open(&self, part: Part) -> io::Result<File> {
        self.dir()?.open_file(part.name())
    }

    pub fn create(&self, part: Part) -> io::Result<File> {
        let dir = self.dir()?;
        dir.remove(part.name());
        dir.create_file(part.name())
    }

    pub fn append_to(&self, part: Part) -> io::Result<File> {
        self.dir()?.append_to(part.name())
    }

    pub fn write_text(&self, part: Part, text: &str) -> io::Result<()> {
        self.dir()?.replace(part.name(), text.as_bytes(), Durability::Cached)
    }

    pub fn write_json(&self, part: Part, value: &impl Serialize) -> io::Result<()> {
        self.dir()?.replace(part.name(), &serde_json::to_vec(value)?, Durability::Cached)
    }

    pub fn write_state(&self, state: &State) -> io::Result<()> {
        let durability = if matches!(state.phase, Phase::Ended(_)) { Durability::Synced } else { Durability::Cached };
        self.dir()?.replace(Part::State.name(), &serde_json::to_vec(state)?, durability)
    }

    /// The digests that seal a finished run.
    pub fn digests(&self) -> BTreeMap<String, String> {
        let digest = |part: Part| Some((part.name().to_owned(), self.open(part).and_then(sha256_of).ok()?));
        SEALED.into_iter().filter_map(digest).collect()
    }

    /// A new private folder in the record.
    pub fn new_folder(&self, name: &str) -> io::Result<PathBuf> {
        let dir = self.dir()?;
        let mut names = (1..).map(|number| if number == 1 { name.to_owned() } else { format!("{name}-{number}") });
        Ok(dir.create_child(&names.find(|name| !dir.has(name)).unwrap_or_default())?.path().to_owned())
    }
}
