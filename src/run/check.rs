//! The steps after a turn: capturing the work, and the user's check of it.

use rustix::process::Signal;

use super::capture::Work;
use super::control::{Stop, Stops};
use super::seal::Conclusion;
use super::shell::{self, Purpose};
use super::supervisor::Supervisor;
use super::tampering;
use crate::files::replace_whole;
use crate::model::{Delta, FailureKind, RepoPath};
use crate::prelude::*;
use crate::process::Descendants;
use crate::text::some_of;
use crate::threads::blocking;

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
        if self.goes_on_for_steer(conclusion) {
            return;
        }
        let evidence = conclusion.evidence(self.plan, &self.recorder);
        if !evidence.turn_ended() || self.will_correct(evidence.failure().as_ref()) {
            return;
        }
        let before = std::mem::take(&mut conclusion.work);
        let mut warnings = Vec::new();
        if let Some((baseline, changes)) = self.baseline.as_mut().zip(before.whole_changes()) {
            warnings = tampering::warnings(command, &self.plan.spec, changes, baseline);
            let uncleared = baseline.begin_check(changes).err();
            warnings.extend(uncleared.map(|cause| format!("the check saw files that an earlier one left: {cause}")));
            conclusion.is_as_last_checked =
                self.last_checked.as_ref().is_some_and(|checked| changes.count_since(checked) == 0);
        }
        conclusion.check = Some(shell::run(self, command, Purpose::Verify).await);
        let unreturned = self.baseline.as_mut().and_then(|baseline| baseline.put_back_leftovers().err());
        warnings
            .extend(unreturned.map(|cause| format!("files that an earlier check left could not be put back: {cause}")));
        self.capture(conclusion).await;
        conclusion.work.edited_dependencies.clone_from(&before.edited_dependencies);
        conclusion.work.name_edited_dependencies();
        self.last_checked.clone_from(&conclusion.work.changes);
        warnings.extend(self.save_what_was_reverted(&before, &conclusion.work));
        let new = before.warnings.into_iter().filter(|warning| !conclusion.work.warnings.contains(warning));
        warnings.extend(new);
        conclusion.work.warnings.extend(warnings);
    }

    /// A check such as `git clean` may take the agent's edits away. This keeps those as a patch, and gives the warning.
    fn save_what_was_reverted(&self, before: &Work, after: &Work) -> Option<String> {
        let left: BTreeSet<&RepoPath> = after.whole_changes()?.paths().collect();
        let reverted: Vec<&Delta> =
            before.whole_changes()?.deltas.iter().filter(|delta| !left.contains(&delta.path)).collect();
        if reverted.is_empty() {
            return None;
        }
        let file = self
            .recorder
            .run
            .record
            .folder()
            .join(format!("reverted-{}.patch", self.recorder.state.attempts.len() + 1));
        let saved = self.baseline.as_ref()?.patch(&reverted).and_then(|patch| Ok(replace_whole(&file, &patch)?));
        let place = saved
            .map_or_else(|cause| format!("could not be saved ({cause})"), |()| format!("are in {}", file.display()));
        Some(format!(
            "the check took away the agent's edits to {}, which {place}",
            some_of(&Vec::from_iter(reverted.iter().map(|delta| &delta.path)), 10)
        ))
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
        read = blocking(read) => read,
        never = end_git => never,
    }
}
