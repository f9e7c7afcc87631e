//! What runs have used, across projects.

use clap::ValueEnum;
use jiff::tz::TimeZone;

use super::Project;
use crate::model::Usage;
use crate::prelude::*;
use crate::store::Figures;
use crate::threads::in_parallel;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    #[default]
    Engine,
    Model,
    Repo,
    Day,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Total {
    pub runs: u64,
    #[serde(flatten)]
    pub usage: Usage,
    pub runs_without_cost: u64,
    pub checks: u64,
    pub checks_passed: u64,
}

impl Total {
    fn add(&mut self, other: &Self) {
        self.usage = self.usage.plus(other.usage);
        self.runs += other.runs;
        self.runs_without_cost += other.runs_without_cost;
        self.checks += other.checks;
        self.checks_passed += other.checks_passed;
    }
}

impl Project {
    /// The total, and its parts by their keys. A run counts where it ended, and each attempt's usage where that was.
    pub fn spending(&self, since: Option<Timestamp>, by: Grouping) -> Result<(Total, BTreeMap<String, Total>)> {
        let (host, zone) = (&self.host, TimeZone::system());
        let of_stores = in_parallel(self.every_store()?.into_iter(), |store| {
            let (repo, mut rows) = (store.checkout.project_root.to_string_lossy(), BTreeMap::<String, Total>::new());
            for Figures { id, passed_check, attempts } in store.figures(host)? {
                if since.is_some_and(|since| id.time() < since) {
                    continue;
                }
                let has_cost = attempts.iter().any(|share| share.usage.cost_usd.is_some());
                for (place, share) in attempts.iter().enumerate() {
                    let key = match by {
                        Grouping::Engine => share.engine.clone(),
                        Grouping::Model => share.model.clone().unwrap_or_else(|| format!("{}'s default", share.engine)),
                        Grouping::Repo => repo.to_string(),
                        Grouping::Day => id.time().to_zoned_datetime(zone.clone()).date().to_string(),
                    };
                    let runs = u64::from(place + 1 == attempts.len());
                    rows.entry(key).or_default().add(&Total {
                        runs,
                        usage: share.usage,
                        runs_without_cost: runs * u64::from(!has_cost),
                        checks: runs * u64::from(passed_check.is_some()),
                        checks_passed: runs * u64::from(passed_check == Some(true)),
                    });
                }
            }
            Ok::<_, Error>(rows)
        })?;
        let (mut total, mut rows) = (Total::default(), BTreeMap::<String, Total>::new());
        for (key, part) in of_stores.into_iter().flatten() {
            total.add(&part);
            rows.entry(key).or_default().add(&part);
        }
        Ok((total, rows))
    }
}
