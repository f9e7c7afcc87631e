//! `--wait-for-reset`: sleeping between two attempts, until a usage limit is over.

use jiff::SignedDuration;

use super::control::Stop;
use super::seal::Conclusion;
use super::supervisor::Supervisor;
use super::verdict::End;
use crate::model::{Failure, FailureKind};
use crate::prelude::*;
use crate::text::local_time;

/// The clock is read this often, since a timer stands still while the machine is suspended.
const LOOK_INTERVAL: Duration = Duration::from_secs(10);

/// The waits that a run has had.
#[derive(Default)]
pub struct Waits {
    total: Duration,
    /// Since the model last replied.
    in_a_row: u32,
}

impl Waits {
    pub fn has_waited(&self) -> bool {
        !self.total.is_zero()
    }

    /// A vendor's time can be early, or rounded down. So each wait that did not help makes the shortest one longer.
    fn length(&self, resets_at: Timestamp, now: Timestamp) -> Duration {
        let shortest = Duration::from_secs(4_u64.saturating_pow(self.in_a_row));
        Duration::try_from(resets_at.duration_since(now)).unwrap_or_default().max(shortest)
    }
}

impl Supervisor<'_> {
    /// Whether the attempt hit a limit, and that has now been waited out. A stop meanwhile is the attempt's own.
    pub async fn wait_for_reset(&mut self, conclusion: &mut Conclusion) -> bool {
        let Some(most) = self.plan.request.options.wait_for_reset.and_then(|wait| wait.most()) else { return false };
        let failure = conclusion.evidence(self.plan, &self.recorder).failure();
        let Some(failure) = failure.filter(|failure| failure.kind == FailureKind::UsageLimit) else { return false };
        let engine = &self.launch().engine.name;
        if self.recorder.transcript.model_replied {
            self.waits.in_a_row = 0;
        }
        let length = match self.length_of_wait(&failure, most) {
            Ok(length) => length,
            Err(reason) => {
                self.recorder.state.warnings.push(format!("the run did not wait for {engine}'s limit, as {reason}"));
                return false;
            }
        };
        let until = Timestamp::now().saturating_add(length).unwrap_or(Timestamp::MAX);
        self.recorder.note_pause(format!("waiting until {} for {engine}'s usage limit to reset", local_time(until)));
        self.waits = Waits { total: self.waits.total + length, in_a_row: self.waits.in_a_row + 1 };
        let stop = self.sleep_until(until).await;
        if let End::Exited(exit) = &mut conclusion.end {
            exit.stop = stop.or(exit.stop);
        }
        stop.is_none()
    }

    /// Or why there is to be none.
    fn length_of_wait(&self, failure: &Failure, most: Duration) -> Result<Duration, &'static str> {
        let length = self.waits.length(failure.resets_at().ok_or("no time of reset was given")?, Timestamp::now());
        if length > most.saturating_sub(self.waits.total) {
            Err("that would take longer than --wait-for-reset allows")
        } else if self.stops.time_left().is_some_and(|left| length >= left) {
            Err("the run's time would be up first")
        } else {
            Ok(length)
        }
    }

    async fn sleep_until(&mut self, until: Timestamp) -> Option<Stop> {
        loop {
            let left = until.duration_since(Timestamp::now());
            if left <= SignedDuration::ZERO {
                return None;
            }
            if let Ok(stop) = tokio::time::timeout(left.unsigned_abs().min(LOOK_INTERVAL), self.stops.next()).await {
                return Some(stop);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_that_does_not_come_is_asked_for_ever_more_seldom() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let length = |in_a_row, reset| Waits { in_a_row, ..Waits::default() }.length(at(reset), at(1000)).as_secs();
        assert_eq!([length(0, 1500), length(0, 900), length(1, 900), length(3, 1010)], [500, 1, 4, 64]);
        assert_eq!(length(u32::MAX, 900), u64::MAX);
    }
}
