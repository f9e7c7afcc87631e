//! The supervisor's side of `steer`. A message is either put before the model, or named in the run's warnings.

use super::recorder::Recorder;
use crate::model::{Event, Steer, SteerMethod, Steered};
use crate::plan::brief;

/// A message that has been read from the inbox. What became of it is at the same place in the run's state.
pub struct Received {
    pub steer: Steer,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// It is owed a turn.
    Held,
    /// The harness has it, and has not yet said that the model does. Were it to exit now, it would be owed a turn.
    Offered,
    /// It came out of the queue as the turn was being stopped, so the session has it, and no model may have.
    InSession,
    /// In the prompt of this turn, so the model has it as soon as that replies.
    InPrompt,
    Done,
}

impl Recorder<'_> {
    /// Gives the numbers of the new messages.
    pub fn read_inbox(&mut self) -> std::ops::Range<usize> {
        let first = self.steers.len();
        for steer in self.run.record.steers().into_iter().skip(first) {
            self.emit([Event::Steer { text: steer.text.clone() }]);
            self.steers.push(Received { steer, place: Place::Held });
            self.state.steers.push(Steered::default());
        }
        first..self.steers.len()
    }

    pub fn has_steer_in(&self, places: &[Place]) -> bool {
        self.steers.iter().any(|received| places.contains(&received.place))
    }

    /// Whether a message has yet to be put in any prompt, or before the model.
    pub fn owes_a_turn(&mut self) -> bool {
        self.read_inbox();
        self.has_steer_in(&[Place::Held, Place::Offered, Place::InSession])
    }

    /// What goes after the task in the prompt of a new turn. An agent with no session must be told all again.
    pub fn steers_for_prompt(&mut self, has_session: bool, otherwise: SteerMethod) -> String {
        self.read_inbox();
        let mut text = String::new();
        for (received, steered) in self.steers.iter_mut().zip(&mut self.state.steers) {
            if !(has_session && (steered.delivered || received.place == Place::InSession)) {
                text += &format!("\n\n{}", brief::steer(&received.steer.text));
            }
            if !steered.delivered {
                received.place = Place::InPrompt;
            }
            if !steered.delivered && steered.method != SteerMethod::NextTurn {
                steered.method = otherwise;
            }
        }
        text
    }

    /// Notes the messages that the model has by now. Says whether there are new ones.
    pub fn note_deliveries(&mut self) -> bool {
        let has_spent = self.transcript.activity.usage.since(self.state.already_counted).tokens() > Some(0);
        let has_replied = self.transcript.model_replied && !self.reader.decoder.may_have_printed_its_error();
        let (taken, mut is_news) = (std::mem::take(&mut self.transcript.steers_taken), false);
        for (number, (received, steered)) in self.steers.iter_mut().zip(&mut self.state.steers).enumerate() {
            if received.place == Place::Offered && self.transcript.interrupted && taken.contains(&number) {
                received.place = Place::InSession;
            }
            let has_arrived = match received.place {
                Place::Offered => taken.contains(&number),
                Place::InPrompt => has_replied || has_spent,
                Place::Held | Place::InSession | Place::Done => false,
            };
            if has_arrived {
                (received.place, steered.delivered, is_news) = (Place::Done, true, true);
            }
        }
        is_news
    }

    /// False if a message has just come. If the inbox cannot be closed, its senders see that the run has ended.
    pub fn close_inbox(&mut self) -> bool {
        let is_closed = !self.run.spec().recorded || self.run.record.close_inbox(self.steers.len()).unwrap_or(true);
        self.read_inbox();
        is_closed
    }
}
