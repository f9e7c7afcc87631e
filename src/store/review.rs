//! One review's folder. Its runs have records of their own.

use super::{Dir, Durability, Run, Store, append_line, read_lines};
use crate::files::{create_whole, remove};
use crate::lock;
use crate::model::RunId;
use crate::model::review::{Report, ReviewPlan};
use crate::prelude::*;
use crate::text::sha256_hex;

/// How the alias of a review starts. Alone, it stands for the latest.
pub const REVIEW_WORD: &str = "review";
pub(super) const SECTION: &str = "reviews";
const PLAN: &str = "review.json";
const REPORT: &str = "report.json";
const RUNS: &str = "runs.jsonl";
const LOCK: &str = "lock";
const CANCELLED: &str = "cancelled";

#[derive(Debug, Clone)]
pub struct ReviewRecord {
    pub store: Store,
    pub id: RunId,
}

impl Store {
    pub fn review(&self, id: &RunId) -> ReviewRecord {
        ReviewRecord { store: self.clone(), id: id.clone() }
    }

    /// Newest first.
    pub fn reviews(&self) -> impl Iterator<Item = ReviewRecord> {
        let aliases = (1..=self.aliases_claimed(REVIEW_WORD)).rev().map(|number| format!("{REVIEW_WORD}-{number}"));
        aliases.filter_map(|alias| self.review_named(&alias))
    }

    /// Also those that were killed before they had an alias.
    pub fn reviews_before(&self, time: Timestamp) -> Result<Vec<ReviewRecord>> {
        Ok(self.ids_in(SECTION)?.iter().filter(|id| id.is_before(time)).map(|id| self.review(id)).collect())
    }

    pub fn review_named(&self, alias: &str) -> Option<ReviewRecord> {
        self.runs_with_alias(alias).iter().map(|id| self.review(id)).find(|record| record.folder().exists())
    }

    /// The review that this key has started, if its record is still there.
    pub fn review_with_key(&self, key: &str) -> Option<ReviewRecord> {
        let id = fs::read_to_string(self.review_key(key)).ok()?.parse().ok()?;
        Some(self.review(&id)).filter(|record| record.folder().exists())
    }

    fn review_key(&self, key: &str) -> PathBuf {
        self.folder.join("keys").join(format!("{REVIEW_WORD}-{}", sha256_hex(key.as_bytes())))
    }
}

impl ReviewRecord {
    pub fn folder(&self) -> PathBuf {
        self.store.folder.join(SECTION).join(self.id.as_str())
    }

    fn dir(&self) -> io::Result<Dir> {
        Dir::open(&self.folder())
    }

    /// Gives its alias, and the lock that shows it to be going on.
    pub fn create(&self) -> io::Result<(String, File)> {
        let lock = self.store.section(SECTION)?.create_child(self.id.as_str())?.lock(LOCK, "a new review")?;
        Ok((self.store.claim_alias(REVIEW_WORD, &self.id)?, lock))
    }

    /// False if another review has the key.
    pub fn claim_key(&self, key: &str) -> io::Result<bool> {
        let file = self.store.review_key(key);
        if file.exists() && self.store.review_with_key(key).is_none() {
            remove(&file)?;
        }
        create_whole(&file, self.id.as_str().as_bytes())
    }

    pub fn lock_file(&self) -> io::Result<File> {
        self.dir()?.open_file(LOCK)
    }

    pub fn is_live(&self) -> io::Result<bool> {
        lock::is_held(self.lock_file())
    }

    pub fn plan(&self) -> io::Result<ReviewPlan> {
        Ok(json::from_slice(&self.dir()?.read(PLAN)?)?)
    }

    pub fn write_plan(&self, plan: &ReviewPlan) -> io::Result<()> {
        self.dir()?.replace(PLAN, &serde_json::to_vec(plan)?, Durability::Cached)
    }

    pub fn report(&self) -> Option<Report> {
        json::from_slice(&self.dir().ok()?.read(REPORT).ok()?).ok()
    }

    pub fn write_report(&self, report: &Report) -> io::Result<()> {
        self.dir()?.replace(REPORT, &serde_json::to_vec(report)?, Durability::Cached)
    }

    pub fn note_run(&self, id: &RunId) -> io::Result<()> {
        append_line(&mut self.dir()?.append_to(RUNS)?, id)
    }

    /// In the order in which they started.
    pub fn runs(&self) -> Vec<Run> {
        let ids = self.dir().and_then(|dir| dir.open_file(RUNS)).into_iter().flat_map(read_lines::<RunId>);
        ids.filter_map(|id| self.store.load(&id)).collect()
    }

    /// It then starts no further run.
    pub fn mark_cancelled(&self) -> io::Result<()> {
        self.dir()?.append_to(CANCELLED).map(drop)
    }

    pub fn is_cancelled(&self) -> bool {
        self.folder().join(CANCELLED).exists()
    }
}
