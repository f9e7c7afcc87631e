//! Raw logs are the bulk of a record, so they age out. The answer, the report and the changes stay.

use std::path::PathBuf;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Durability, Part, Record, RunId, Store};
use crate::config::Retention;

const MARK: &str = ".logs-checked";
const CHECK_INTERVAL: Duration = Duration::from_secs(60 * 60);

/// The moment that many days ago.
pub fn days_ago(days: u32) -> Timestamp {
    Timestamp::now().checked_sub(SignedDuration::from_hours(i64::from(days) * 24)).unwrap_or(Timestamp::UNIX_EPOCH)
}

impl Store {
    /// For a launch, which must stay quick however many records there are: it looks at most once an hour.
    pub fn expire_logs_if_due(&self, retention: Retention) {
        let Some(runs) = self.existing_section("runs").and(self.dir.as_ref()).filter(|_| retention.enabled) else {
            return;
        };
        let since_check = runs
            .open_file(MARK)
            .and_then(|mark| mark.metadata()?.modified())
            .ok()
            .and_then(|checked| checked.elapsed().ok());
        let is_due = retention.raw_log_days == 0 || since_check.is_none_or(|since| since >= CHECK_INTERVAL);
        if is_due && runs.replace(MARK, b"", Durability::Cached).is_ok() {
            self.expiring_logs(retention).for_each(|record| record.expire_logs());
        }
    }

    /// The records whose raw logs are too old to keep.
    pub fn expiring_logs(&self, retention: Retention) -> impl Iterator<Item = Record> {
        let cutoff = days_ago(retention.raw_log_days);
        let names = self
            .existing_section("runs")
            .filter(|_| retention.enabled)
            .and_then(|runs| runs.names().ok())
            .unwrap_or_default();
        let old =
            names.into_iter().filter_map(|name| RunId::try_from(name).ok()).filter(move |id| id.is_before(cutoff));
        let has_expired = move |record: &Record| {
            record.read().is_ok_and(|run| run.outcome().is_some_and(|outcome| outcome.finished_at <= cutoff))
        };
        old.filter_map(|id| self.record(&id).ok())
            .filter(|record| record.dir.has(Part::Stdout.name()))
            .filter(has_expired)
    }
}

impl Record {
    pub fn expire_logs(&self) {
        // Marked first, or their absence would read as tampering.
        if self.write_text(Part::LogsExpired, "").is_ok() {
            self.dir.remove(Part::Stderr.name());
            self.dir.remove(Part::Stdout.name());
        }
    }
}

impl Store {
    /// The folders of runs that were killed before they had a manifest. The Python tool's have no lock.
    pub fn stillborn(&self) -> impl Iterator<Item = Record> {
        let names = self.existing_section("runs").and_then(|runs| runs.names().ok()).unwrap_or_default();
        let records = names.into_iter().filter_map(|name| self.record(&name.try_into().ok()?).ok());
        // The prompt is written under the lock, so with it there, a free lock is not one about to be taken.
        records.filter(|record| {
            let has = |part: Part| record.dir.has(part.name());
            has(Part::Lock) && has(Part::Prompt) && !record.is_supervised() && !has(Part::Manifest)
        })
    }

    /// The folders in which we kept the files of calls.
    pub fn artifacts(&self) -> impl Iterator<Item = (RunId, PathBuf)> {
        let (ours, folders) = (self.existing_section("calls"), self.existing_section("artifacts"));
        let ids =
            ours.and_then(|ours| ours.names().ok()).into_iter().flatten().filter_map(|name| RunId::try_from(name).ok());
        ids.filter_map(move |id| Some((id.clone(), folders.as_ref()?.path().join(id.as_str()))))
    }

    pub fn forget_artifacts(&self, id: &RunId) {
        self.existing_section("calls").inspect(|ours| ours.remove(id.as_str()));
    }
}
