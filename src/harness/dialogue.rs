//! Two-way sessions, in which we talk to a harness on its stdin for as long as its turn lasts.

use super::{Decoder, acp, claude_dialogue, droid_dialogue, pi_dialogue};
use crate::prelude::*;

/// How a harness is spoken to, with whatever its flags cannot say in that mode.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Protocol {
    Claude { is_metered: bool },
    Pi,
    Droid(droid_dialogue::Settings),
    Acp(acp::Settings),
}

/// What a turn starts from.
pub struct Opening<'a> {
    pub prompt: String,
    /// To continue.
    pub session: Option<&'a str>,
    pub workspace: &'a Path,
}

impl Protocol {
    /// The decoder has its first words in its outbox.
    pub fn open(&self, opening: Opening) -> Box<dyn Decoder> {
        match self {
            Self::Claude { is_metered } => Box::new(claude_dialogue::Client::new(&opening, *is_metered)),
            Self::Pi => Box::new(pi_dialogue::Client::new(&opening.prompt)),
            Self::Droid(settings) => Box::new(droid_dialogue::Client::new(settings.clone(), opening)),
            Self::Acp(settings) => Box::new(acp::Client::new(settings.clone(), opening)),
        }
    }
}

/// The half of a [`Decoder`] that talks back.
pub trait Dialogue {
    fn outbox(&mut self) -> &mut Outbox;

    /// Offers a message within the turn, and says whether it could. `SteerTaken` follows if the model gets it.
    fn steer(&mut self, _number: usize, _text: &str) -> bool {
        false
    }

    /// Asks the harness to end its turn.
    fn interrupt(&mut self);
}

/// What is still to be written to the harness.
#[derive(Default)]
pub struct Outbox {
    pub bytes: Vec<u8>,
    /// The harness has nothing left to do. Until then, most would take the end of their stdin as an order to quit.
    pub is_settled: bool,
}

impl Outbox {
    pub(super) fn send(&mut self, message: Value) {
        // Node's line reader would also split at these two.
        let line = message.to_string().replace('\u{2028}', r"\u2028").replace('\u{2029}', r"\u2029");
        self.bytes.extend(line.as_bytes());
        self.bytes.push(b'\n');
    }
}
