//! Talking to a live run: messages for its agent, and the user's word at its gate.

use std::time::Instant;

use super::Project;
use crate::model::{Control, Phase, Status, Steer, SteerMethod, Steered};
use crate::plan::clean_prompt;
use crate::prelude::*;
use crate::run::{recover, send_control};
use crate::sandbox::enclosure;
use crate::store::{Resolved, Run};

const MESSAGE_BYTES: usize = 64 << 10;
const MOST_MESSAGES: usize = 100;
const LOOK_INTERVAL: Duration = Duration::from_millis(10);
/// An agent takes a message between two steps, and its command may take minutes.
const STEP_PATIENCE: Duration = Duration::from_secs(1);
/// For a harness to stop, start again and be answered.
const RESTART_PATIENCE: Duration = Duration::from_secs(15);
const GATE_PATIENCE: Duration = Duration::from_secs(30);

/// A message, as far as it has got.
pub struct Sent {
    pub run: Run,
    pub steered: Steered,
}

impl Project {
    /// Returns when the model has the message, or that would take long. The run keeps it either way.
    pub fn steer(&self, resolved: &Resolved, message: &str, now: bool) -> Result<Sent> {
        self.refuse_strangers(std::slice::from_ref(resolved), "steer")?;
        let (run, text) = (&resolved.run, clean_prompt(message)?);
        if text.len() > MESSAGE_BYTES || run.record.steers().len() >= MOST_MESSAGES {
            return Err(err!(PromptTooLarge, "a run takes at most {MOST_MESSAGES} messages, of 64 KiB each")
                .hint("Put the bulk in a file that the message names, or cancel the run and resume it."));
        }
        if run.spec().is_check_only || run.manifest.format_version == 1 {
            return Err(
                err!(SteerFailed, "{} has no agent that can take a message", run.alias()).hint(run.command("wait"))
            );
        }
        let added = if run.is_live { run.record.add_steer(&Steer { text, now }) } else { Ok(None) };
        let too_late = || {
            err!(RunAlreadyTerminal, "{} has ended, so its agent did not get the message", run.alias())
                .hint(format!("To go on with it: {} MESSAGE", run.command("resume")))
        };
        let number = added.map_err(|cause| self.store.unusable(cause))?.ok_or_else(too_late)?;
        // A supervisor that does not hear this reads its inbox when the turn is over.
        let _ = send_control(run, &Control::Steer);
        let steered =
            |run: &Run| run.state.as_ref().and_then(|state| state.steers.get(number)).copied().unwrap_or_default();
        let run = look_until(run, |run, waited| match steered(run) {
            Steered { delivered: true, .. } => true,
            Steered { method: SteerMethod::InTurn | SteerMethod::NextTurn, .. } => waited > STEP_PATIENCE,
            Steered { method: SteerMethod::Session | SteerMethod::Brief, .. } => waited > RESTART_PATIENCE,
        })?;
        match steered(&run) {
            Steered { delivered: false, .. } if !run.is_live => {
                Err(err!(SteerFailed, "{} ended before its model got the message: {}", run.alias(), run.status())
                    .hint(format!("This passes it on: {}", run.command("resume"))))
            }
            steered => Ok(Sent { run, steered }),
        }
    }

    /// Lets a waiting run start, or fails it. Gives it as it then stands.
    pub fn open_gate(&self, run: &Run, is_approved: bool) -> Result<Run> {
        self.refuse_agents()?;
        if run.status() != Status::Waiting {
            return Err(err!(NotWaiting, "{} is not waiting for approval: {}", run.alias(), run.status())
                .hint("`delegate ps` shows the runs that are."));
        }
        let unheard = |cause: &dyn std::fmt::Display| {
            err!(NotWaiting, "{} did not hear that: {cause}", run.alias()).hint(run.command("snapshot"))
        };
        send_control(run, &if is_approved { Control::Approve } else { Control::Deny })
            .map_err(|cause| unheard(&cause))?;
        let is_waiting = |run: &Run| matches!(run.state.as_ref().map(|state| &state.phase), Some(Phase::Waiting));
        let run = look_until(run, |run, waited| !is_waiting(run) || waited > GATE_PATIENCE)?;
        match run.failure().map(|failure| &failure.error) {
            _ if is_waiting(&run) => Err(unheard(&"its supervisor does not answer")),
            Some(error) if is_approved && matches!(error.code, Code::ApprovalDenied | Code::ApprovalExpired) => {
                Err(unheard(error))
            }
            None if !is_approved => Err(unheard(&"it had just been approved")),
            _ => Ok(run),
        }
    }

    fn refuse_agents(&self) -> Result<()> {
        if self.parent.is_some() || enclosure().is_some() {
            return Err(err!(EscalationRefused, "only the user can approve or deny a run, and not from inside one")
                .hint("Wait for their decision, or do the task yourself."));
        }
        Ok(())
    }
}

/// Reads the run again until it has ended, or `is_enough` for it and the time so far.
fn look_until(run: &Run, is_enough: impl Fn(&Run, Duration) -> bool) -> Result<Run> {
    let began = Instant::now();
    loop {
        std::thread::sleep(LOOK_INTERVAL);
        let run = recover(run.record.read().map_err(|problem| run.record.unreadable(run.alias(), problem))?);
        if !run.is_live || is_enough(&run, began.elapsed()) {
            return Ok(run);
        }
    }
}
