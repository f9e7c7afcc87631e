//! Logs are the bulk of a record, so they age out. The answer, the report and the changes stay.

use jiff::SignedDuration;

use super::{Chain, Part, Record, Run, Store, mirror};
use crate::files::{entries, remove, replace_whole};
use crate::lock;
use crate::model::{ChainState, Retention};
use crate::prelude::*;

/// Before the id of a chain's first run, in the name of its record, while the chain is being removed.
const DOOMED: &str = ".doomed-";
const MARK: &str = "logs-checked";
const CHECK_INTERVAL: Duration = Duration::from_secs(60 * 60);

/// The moment that many days ago.
pub fn days_ago(days: u32) -> Timestamp {
    Timestamp::now().checked_sub(SignedDuration::from_hours(i64::from(days) * 24)).unwrap_or(Timestamp::UNIX_EPOCH)
}

impl Store {
    /// For a launch, which must stay quick however many records there are: it looks at most once an hour.
    pub fn expire_logs_if_due(&self, retention: Retention) {
        let mark = self.folder.join(MARK);
        let since_check =
            mark.metadata().and_then(|mark| mark.modified()).ok().and_then(|checked| checked.elapsed().ok());
        let is_due = retention.raw_log_days == 0 || since_check.is_none_or(|since| since >= CHECK_INTERVAL);
        if retention.enabled && is_due && self.folder.exists() && replace_whole(&mark, b"").is_ok() {
            self.expiring_logs(retention).for_each(|run| run.expire_logs());
        }
    }

    /// The runs whose logs are too old to keep.
    pub fn expiring_logs(&self, retention: Retention) -> impl Iterator<Item = Run> {
        let cutoff = days_ago(retention.raw_log_days);
        let ids = self.ids_in("runs").unwrap_or_default().into_iter();
        ids.filter(move |id| retention.enabled && id.is_before(cutoff) && self.record(id).has(Part::Stdout))
            .filter_map(|id| self.load(&id))
            .filter(move |run| run.outcome().is_some_and(|outcome| outcome.finished_at <= cutoff))
    }

    /// Removes a chain's records. One rename takes it out of use, and [`Store::finish_discards`] can do the rest.
    pub fn discard_chain(&self, chain: &Chain) -> io::Result<()> {
        for run in &chain.runs {
            mirror::discard(&run.spec().checkout.root, "runs", run.id().as_str());
        }
        let first = chain.first().record.folder();
        let doomed = first.with_file_name(format!("{DOOMED}{}", chain.first().id()));
        fs::rename(first, &doomed)?;
        self.finish_discard(&doomed)
    }

    pub fn finish_discards(&self) -> io::Result<()> {
        let mut doomed =
            entries(&self.folder.join("runs")).filter(|entry| entry.file_name().to_string_lossy().starts_with(DOOMED));
        doomed.try_for_each(|entry| self.finish_discard(&entry.path()))
    }

    fn finish_discard(&self, doomed: &Path) -> io::Result<()> {
        let state = fs::read(doomed.join(Part::Chain.name())).ok().and_then(|state| json::from_slice(&state).ok());
        let ChainState { resumes, .. } = state.unwrap_or_default();
        resumes.iter().try_for_each(|id| remove(&self.record(id).folder()))?;
        remove(doomed)
    }

    /// For a project that is gone. Only its aliases stay, as empty files, in case it has merely moved.
    pub fn forget_if_empty(&self) -> Result<()> {
        for section in ["runs", "workflows", "artifacts", super::review::SECTION] {
            if self.names_in(section)?.iter().any(|name| !name.starts_with('.')) {
                return Ok(());
            }
        }
        let forget = || {
            entries(&self.folder.join("aliases")).try_for_each(|claim| File::create(claim.path()).map(drop))?;
            ["keys", "ledger"].iter().try_for_each(|section| remove(&self.folder.join(section)))
        };
        forget().map_err(|cause| self.unusable(cause))
    }

    /// The folders of runs that were killed before they had a manifest.
    pub fn incomplete_records(&self) -> Result<Vec<Record>> {
        let mut incomplete = Vec::new();
        for record in self.ids_in("runs")?.iter().map(|id| self.record(id)) {
            // The prompt is written under the lock, so with it there, a free lock is not one about to be taken.
            let is_held = || lock::is_held(record.open(Part::Lock)).map_err(|cause| self.unusable(cause));
            if !record.has(Part::Manifest) && record.has(Part::Prompt) && !is_held()? && !record.has(Part::Manifest) {
                incomplete.push(record);
            }
        }
        Ok(incomplete)
    }
}

impl Run {
    pub fn expire_logs(&self) {
        // Marked first, or their absence would read as tampering.
        if self.record.write_text(Part::LogsExpired, "").is_ok() {
            for dir in [self.mirror(), self.record.dir()].iter().flatten() {
                Part::LOGS.iter().for_each(|log| dir.remove(log.name()));
            }
        }
    }
}
