//! After an attempt: whether the run is over, or has another turn. The result lists each attempt.

use super::control::Stop;
use super::seal::Conclusion;
use super::supervisor::{Supervisor, publish};
use super::turn::Turn;
use super::verdict::End;
use super::verdict::not_started;
use super::watch::Exit;
use crate::model::{Check, EngineSpec, Failure, FailureKind, Fault, Session};
use crate::plan::{Launch, Prompt, Spent, Trigger, brief, session_of};
use crate::prelude::*;

impl<'a> Supervisor<'a> {
    /// Whether the answer missed its schema, and will be asked for again.
    pub fn will_correct(&self, failure: Option<&Failure>) -> bool {
        self.corrections_left > 0 && failure.is_some_and(|failure| failure.kind == FailureKind::Schema)
    }

    /// Tells later launches of `auto` whether the account is spent.
    pub fn note_account(&self, conclusion: &Conclusion) {
        let engine = &self.launch().engine;
        match conclusion.evidence(self.plan, &self.recorder).failure() {
            Some(failure) if failure.kind == FailureKind::UsageLimit => {
                Spent::note(engine, failure.resets_at(), &self.host)
            }
            _ if self.recorder.transcript.model_replied => Spent::forget(engine, &self.host),
            _ => {}
        }
    }

    /// Whether the agent gets another turn for a message. After a failure of its harness, that would only fail again.
    pub fn goes_on_for_steer(&mut self, conclusion: &Conclusion) -> bool {
        let is_steered = matches!(conclusion.end, End::Exited(Exit { stop: Some(Stop::Steered), .. }));
        let can_go_on = is_steered || conclusion.evidence(self.plan, &self.recorder).turn_ended();
        let is_free =
            !self.plan.spec.is_check_only && self.stops.given().is_none() && self.recorder.meter.refusal.is_none();
        can_go_on && is_free && self.recorder.owes_a_turn()
    }

    /// The turn that takes a steer to the agent. The attempt before it has then been filed.
    pub fn steered_turn(&mut self, conclusion: &Conclusion, turn: &Turn) -> Turn {
        let (transcript, session) = (&self.recorder.transcript, self.session_after(turn));
        if transcript.model_replied {
            self.last_words = Some(transcript.text());
        }
        let prompt = match &session {
            _ if !transcript.model_replied && (session.is_some() || turn.session.is_none()) => turn.prompt.clone(),
            Some(_) => self.follow_up(brief::AFTER_STEER.to_owned()),
            None => self.framed(self.begun(self.whole_task(), conclusion)),
        };
        let check = conclusion.check.as_ref().map(|ran| ran.check.clone());
        self.recorder.next_attempt(None, check, self.recorder.run.engine().clone());
        // The agent's next answer may well leave the files alone, and a failed check must still go back to it.
        self.last_checked = None;
        Turn { prompt, session }
    }

    fn whole_task(&self) -> &'a String {
        self.plan.task_with_brief.as_ref().unwrap_or(&self.plan.prompt.task)
    }

    /// `task`, for an agent that does not remember having begun it.
    fn begun(&self, task: &str, conclusion: &Conclusion) -> String {
        let changes = conclusion.work.changes.as_ref().map_or(&[][..], |changes| &changes.deltas);
        let last_answer = self.last_words.as_deref().unwrap_or_default();
        let earlier = brief::EarlierWork { failure: None, last_answer, changes };
        format!("{task}\n\nThis task has been begun. {}", earlier.describe())
    }

    /// The next turn, if there is to be one. The attempt that failed has then been filed.
    pub fn decide(&mut self, conclusion: &Conclusion, turn: &Turn, has_reset: bool) -> Result<Option<Turn>, Failure> {
        let Some(failure) = conclusion.evidence(self.plan, &self.recorder).failure() else { return Ok(None) };
        let (transcript, mut engine) = (&self.recorder.transcript, self.recorder.run.engine().clone());
        let whole_task = self.whole_task();
        if transcript.model_replied {
            self.last_words = Some(transcript.text());
        }
        // Only when the harness says so. If it merely does nothing, we cannot tell what became of the prompt.
        let session_is_gone = failure.kind == FailureKind::HarnessError
            && !transcript.model_replied
            && Fault::says_session_is_gone(&failure.error.message);

        let next = if self.recorder.meter.refusal.is_some() {
            return Ok(None);
        } else if has_reset {
            self.after_reset(turn, whole_task, &failure, conclusion)
        } else if self.will_correct(Some(&failure)) {
            self.corrections_left -= 1;
            self.correction(&failure, turn, whole_task)
        } else if let Some(check) = self.check_to_retry(conclusion, &failure) {
            self.retries_left -= 1;
            self.retry(check, turn, whole_task, conclusion)
        } else if session_is_gone
            && turn.session.is_some()
            && (engine.session.take().is_some() || self.waits.has_waited() || !self.recorder.steers.is_empty())
        {
            engine.warnings.push("the earlier session is gone, so this run starts from a brief".to_owned());
            Turn { prompt: self.framed(whole_task.clone()), session: None }
        } else if let Some(place) = self.launches.iter().skip(1).position(|launch| takes_over(launch, &failure)) {
            self.launches = &self.launches[place + 1..];
            let Launch { engine: successor, trigger, .. } = self.launch();
            if *trigger == Trigger::AnyFailure {
                self.stops.restart_timer(self.plan.spec.nesting.limit(self.plan.spec.timeout));
                (self.corrections_left, self.retries_left, self.last_checked) =
                    (self.plan.corrections, self.plan.spec.retries, None);
            }
            let new_warnings = successor.warnings.iter().filter(|new| !engine.warnings.contains(new));
            engine = EngineSpec {
                warnings: engine.warnings.iter().chain(new_warnings).cloned().collect(),
                ..successor.clone()
            };
            Turn { prompt: self.framed(self.hand_over(whole_task, &failure, conclusion)), session: None }
        } else {
            return Ok(None);
        };
        tracing::debug!(after = %failure.error.code, engine = engine.name, "another attempt");
        publish(self.plan, &engine)
            .context(Code::ChildLaunchFailed, "cannot update the run's scratch folder")
            .map_err(|error| not_started(FailureKind::HarnessError, error))?;
        self.recorder.next_attempt(Some(failure), conclusion.check.as_ref().map(|ran| ran.check.clone()), engine);
        Ok(Some(next))
    }

    /// The check, if it ran and failed, and the agent may yet get somewhere with it.
    fn check_to_retry<'c>(&self, conclusion: &'c Conclusion, failure: &Failure) -> Option<&'c Check> {
        let has_hope =
            self.retries_left > 0 && failure.error.code == Code::VerifyFailed && !conclusion.is_as_last_checked;
        conclusion.check.as_ref().map(|ran| &ran.check).filter(|check| has_hope && !check.could_not_start)
    }

    fn retry(&self, check: &Check, turn: &Turn, whole_task: &str, conclusion: &Conclusion) -> Turn {
        let Some(session) = self.session_after(turn) else {
            let task = format!("{}\n\n{}", self.begun(whole_task, conclusion), brief::retry(check));
            return Turn { prompt: self.framed(task), session: None };
        };
        Turn { prompt: self.follow_up(brief::retry(check)), session: Some(session) }
    }

    /// A prompt that the model never answered is sent again.
    fn after_reset(&self, turn: &Turn, whole_task: &str, failure: &Failure, conclusion: &Conclusion) -> Turn {
        let session = self.session_after(turn);
        let prompt = match &session {
            _ if !self.recorder.transcript.model_replied => turn.prompt.clone(),
            Some(_) => self.follow_up(brief::AFTER_RESET.to_owned()),
            None => self.framed(self.hand_over(whole_task, failure, conclusion)),
        };
        Turn { prompt, session }
    }

    /// For a session that has the role and the framing already.
    fn follow_up(&self, task: String) -> Prompt {
        Prompt { role: String::new(), before: String::new(), task, after: self.plan.prompt.after.clone() }
    }

    /// The session of the turn that is over, if the harness can continue it.
    fn session_after(&self, turn: &Turn) -> Option<Session> {
        let (activity, launch) = (&self.recorder.transcript.activity, self.launch());
        let id = activity.session_id.as_ref().or(turn.session.as_ref().map(|session| &session.id))?;
        // A turn that failed may have reported nothing, and the session's earlier usage still stands.
        let earlier = self.recorder.state.already_counted;
        session_of(
            id,
            activity.usage.since(earlier).plus(earlier),
            launch.resume_args.as_ref().map(|_| &launch.features)?,
        )
    }

    fn correction(&self, failure: &Failure, turn: &Turn, whole_task: &str) -> Turn {
        let (transcript, session) = (&self.recorder.transcript, self.session_after(turn));
        let forgotten = (self.plan.spec.read_only.then_some(whole_task), transcript.last_message());
        let task = brief::correction(&failure.error.message, session.is_none().then_some(forgotten));
        Turn { prompt: Prompt { role: String::new(), before: String::new(), task, after: String::new() }, session }
    }

    /// The task for another engine, with whatever the agents before it got done.
    fn hand_over(&self, task: &str, failure: &Failure, conclusion: &Conclusion) -> String {
        let changes = conclusion.work.changes.as_ref().map_or(&[][..], |changes| &changes.deltas);
        if self.last_words.is_none() && changes.is_empty() {
            return task.to_owned();
        }
        let last_answer = self.last_words.as_deref().unwrap_or_default();
        let earlier = brief::EarlierWork { failure: Some(&failure.error.message), last_answer, changes };
        format!("{task}\n\nAnother agent began this task. {}", earlier.describe())
    }
}

/// The one rule for fallbacks, whoever asked for them.
fn takes_over(launch: &Launch, failure: &Failure) -> bool {
    match launch.trigger {
        Trigger::First => false,
        Trigger::SpentAccount => matches!(failure.kind, FailureKind::Auth | FailureKind::UsageLimit),
        // Whoever cancels a run does not want the next engine to take it up.
        Trigger::AnyFailure => failure.error.code != Code::CancelledByUser,
    }
}
