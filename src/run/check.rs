//! The steps after a turn: capturing the work, and the user's check of it.

use std::panic::resume_unwind;

use rustix::process::Signal;

use super::capture::Work;
use super::control::{Stop, Stops};
use super::seal::Conclusion;
use super::shell::{self, Purpose};
use super::supervisor::Supervisor;
use super::tampering;
use crate::model::FailureKind;
use crate::prelude::*;
use crate::process::Descendants;

const READING_PATIENCE: Duration = Duration::from_secs(20);
const KILL_INTERVAL: Duration = Duration::from_millis(500);

impl Supervisor<'_> {
    pub async fn capture(&mut self, conclusion: &mut Conclusion) {
        let Some(mut baseline) = self.baseline.take() else { return };
        let (run, rules) = (self.recorder.run.clone(), self.rules_after_agent());
        baseline.confine(rules.clone());
        self.recorder.show_life();
        let capture = move || (Work::capture(&run, &mut baseline, rules, None), Some(baseline));
        (conclusion.work, self.baseline) = read_work(&mut self.stops, capture).await;
        // One that was too slow is tried again only by a command that needs it.
        if let Some(failure) = &mut conclusion.work.failure
            && let Some(stop) = self.stops.pending().await
        {
            failure.kind = if stop == Stop::TimedOut { FailureKind::Timeout } else { FailureKind::Cancelled };
        }
    }

    /// Runs `--verify`, if the agent finished its turn and is not about to be asked for another answer. The work is
    /// then captured again, so that what was checked is what lands.
    pub async fn check(&mut self, conclusion: &mut Conclusion) {
        let Some(command) = &self.plan.spec.verify else { return };
        let evidence = conclusion.evidence(self.plan, &self.recorder);
        if !evidence.turn_ended() || self.will_correct(evidence.failure().as_ref()) {
            return;
        }
        let before = std::mem::take(&mut conclusion.work);
        let mut warnings = Vec::new();
        if let Some((baseline, changes)) = self.baseline.as_mut().zip(before.changes.as_ref()) {
            warnings = tampering::warnings(command, &self.plan.spec.source.started_in, changes, baseline);
            // Unsaved, it still holds for as long as we live.
            let _ = baseline.begin_check(changes);
            conclusion.is_as_last_checked =
                self.last_checked.as_ref().is_some_and(|checked| changes.count_since(checked) == 0);
        }
        conclusion.check = Some(shell::run(self, command, Purpose::Verify).await);
        self.capture(conclusion).await;
        self.last_checked.clone_from(&conclusion.work.changes);
        let new = before.warnings.into_iter().filter(|warning| !conclusion.work.warnings.contains(warning));
        warnings.extend(new);
        conclusion.work.warnings.extend(warnings);
    }
}

/// Reads what an agent left, even after a stop. But git can hang in a filter, so a stop then sets it a limit.
async fn read_work<T: Send + 'static>(stops: &mut Stops, read: impl FnOnce() -> T + Send + 'static) -> T {
    let end_git = async {
        stops.next().await;
        tokio::time::sleep(READING_PATIENCE).await;
        let mut descendants = Descendants::new();
        descendants.spares_detached = true;
        loop {
            descendants.signal(Signal::KILL);
            tokio::time::sleep(KILL_INTERVAL).await;
        }
    };
    tokio::select! {
        read = tokio::task::spawn_blocking(read) => read.unwrap_or_else(|crash| resume_unwind(crash.into_panic())),
        never = end_git => never,
    }
}
