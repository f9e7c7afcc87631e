//! The decoder for a harness that has no event stream.

use super::Decoder;
use super::decoder::Decoded;
use crate::model::Event;

/// It prints its answer and nothing else: no events, usage or session id.
#[derive(Default)]
pub(super) struct PlainText;

impl Decoder for PlainText {
    fn line(&mut self, line: &str) -> Decoded {
        Ok(vec![Event::TextDelta { text: format!("{line}\n") }])
    }

    fn announces_end(&self) -> bool {
        false
    }
}
