//! A nested run that has something from `limits.gated` starts only once the user approves it.

use super::Finished;
use super::control::{Heard, Stop, send_control};
use super::notify::notify;
use super::supervisor::Supervisor;
use super::verdict::{failure, stopped};
use crate::model::ledger::Decision;
use crate::model::{Control, Failure, FailureKind, Phase};
use crate::prelude::*;
use crate::store::Run;

/// For a run that has no deadline.
const LONGEST_WAIT_SECONDS: u64 = 3600;

impl Supervisor<'_> {
    pub async fn pass_gate(&mut self) -> Result<(), Failure> {
        let (spec, store, alias) = (&self.plan.spec, &self.plan.store, self.recorder.run.alias().to_owned());
        if spec.gates.is_empty() {
            self.recorder.announce(None);
            return Ok(());
        }
        let gates = spec.gates.join(", ");
        self.stops.restart_timer(spec.nesting.limit(spec.timeout).or(Some(LONGEST_WAIT_SECONDS)));
        self.recorder.state.phase = Phase::Waiting;
        self.recorder.note_pause(format!("{alias} waits for the user's approval of: {gates}"));
        let run = Run { state: Some(self.recorder.state.clone()), ..self.recorder.run.clone() };
        notify(self.plan.notify.as_ref(), || Finished { run, answer: String::new() });
        // `ps` shows it in any case.
        let _ = store.load(&spec.nesting.root).map(|root| send_control(&root, &Control::Awaits { alias }));
        let refused = |kind, error: Error| Err(failure(kind, error.hint("Do this task yourself.")));
        let (decision, result): (fn(_) -> _, _) = loop {
            match self.stops.hear().await {
                Heard::Message(Control::Approve) => break (Decision::Approval, Ok(())),
                Heard::Message(Control::Deny) => {
                    let error = err!(ApprovalDenied, "the user denied this run: {gates}");
                    break (Decision::Denial, refused(FailureKind::Denied, error));
                }
                Heard::Message(_) => {}
                Heard::Stop(Stop::TimedOut) => {
                    let error = err!(ApprovalExpired, "nobody approved this run before its deadline: {gates}");
                    break (Decision::Expiry, refused(FailureKind::Timeout, error));
                }
                Heard::Stop(stop) => break (Decision::Expiry, Err(stopped(stop, spec, "the wait"))),
            }
        };
        // An approval that left no trace must start nothing.
        let noted = store.note_gate(&self.recorder.run.manifest, &self.plan.asked, decision);
        result?;
        noted.map_err(|cause| failure(FailureKind::Denied, store.unusable(cause)))?;
        self.stops.restart_timer(spec.nesting.limit(spec.timeout));
        self.recorder.state.phase = Phase::Preparing;
        self.recorder.note_step("approved".to_owned());
        Ok(())
    }
}
