//! Starts the runs of a fan-out or a workflow, each as soon as there is room for it.

use std::num::NonZeroU32;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::plan::Plan;
use crate::prelude::*;
use crate::run::Started;
use crate::store::Run;

pub struct Scheduler {
    everyone: Semaphore,
    engines: BTreeMap<String, Semaphore>,
}

/// A run's room. Keep it until the run has ended.
pub struct Slot<'a>(#[expect(dead_code, reason = "held for its permits")] Vec<SemaphorePermit<'a>>);

impl Scheduler {
    pub fn new(at_once: usize, engine_caps: &BTreeMap<String, NonZeroU32>) -> Self {
        let engines = engine_caps.iter().map(|(engine, cap)| (engine.clone(), Semaphore::new(cap.get() as usize)));
        Self { everyone: Semaphore::new(at_once), engines: engines.collect() }
    }

    /// Always in one order, so that no two runs can each hold what the other waits for.
    fn limits_on<'a>(&'a self, engines: &[&str]) -> Vec<&'a Semaphore> {
        let caps = self.engines.iter().filter(|(name, _)| engines.contains(&name.as_str()));
        caps.map(|(_, cap)| cap).chain([&self.everyone]).collect()
    }

    /// Waits for room on all the `engines` that the run may use, and then plans it, so that its time starts only now.
    /// `None` if the scheduler was closed first.
    pub async fn start(
        &self,
        engines: &[&str],
        plan: impl FnOnce() -> Result<Plan>,
    ) -> Result<Option<(Started, Slot<'_>)>> {
        let mut permits = Vec::new();
        for limit in self.limits_on(engines) {
            let Ok(permit) = limit.acquire().await else { return Ok(None) };
            permits.push(permit);
        }
        Ok(Some((Started::new(&plan()?).await?, Slot(permits))))
    }

    /// Counts a run that is going already, as far as there is room.
    pub fn adopt(&self, run: &Run) -> Slot<'_> {
        Slot(self.limits_on(&[&run.engine().name]).into_iter().filter_map(|limit| limit.try_acquire().ok()).collect())
    }

    /// No further run starts.
    pub fn close(&self) {
        self.engines.values().chain([&self.everyone]).for_each(Semaphore::close);
    }

    pub fn is_closed(&self) -> bool {
        self.everyone.is_closed()
    }
}
