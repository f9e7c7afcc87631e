//! From a harness's stdout, in pieces of any size, to events that are fit to keep.

use std::collections::VecDeque;

use super::Decoder;
use super::decoder::PlainText;
use super::lines::Lines;
use crate::model::{Event, ToolCall, ToolResult};
use crate::redact::Redactor;

const OUTPUT_TAIL_BYTES: usize = 2000;
const MOST_OPEN_CALLS: usize = 256;

pub struct EventReader {
    pub decoder: Box<dyn Decoder>,
    lines: Lines,
    redactor: Redactor,
    /// The tool calls that have no result yet, oldest first.
    open_calls: VecDeque<ToolCall>,
    calls_made: u64,
}

impl EventReader {
    pub fn new(engine: &str) -> Self {
        // A record can outlive the config that defined its engine. Such an engine has events only in a dialogue.
        Self::with(super::find(engine).map_or_else(super::decoder::<PlainText>, |adapter| (adapter.decoder)()))
    }

    pub fn with(decoder: Box<dyn Decoder>) -> Self {
        let redactor = Redactor::new(true);
        Self { decoder, lines: Lines::default(), redactor, open_calls: VecDeque::new(), calls_made: 0 }
    }

    pub fn read(&mut self, bytes: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        self.lines.push(bytes, |line| events.extend(self.decoder.decode(line)));
        self.complete(events)
    }

    /// Call at the end of the stream.
    pub fn finish(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        self.lines.finish(|line| events.extend(self.decoder.decode(line)));
        self.complete(events)
    }

    /// Joins the pieces of a message, and fills in what the harness left out of its tool events.
    fn complete(&mut self, mut events: Vec<Event>) -> Vec<Event> {
        events.dedup_by(|later, earlier| {
            let (Event::TextDelta { text: more }, Event::TextDelta { text }) = (later, earlier) else { return false };
            text.push_str(more);
            true
        });
        for event in &mut events {
            match event {
                Event::ToolCall(call) => self.open(call),
                Event::ToolResult(result) => self.close(result),
                _ => {}
            }
        }
        events
    }

    fn open(&mut self, call: &mut ToolCall) {
        self.calls_made += 1;
        if call.id.is_empty() {
            call.id = format!("call-{}", self.calls_made);
        }
        if self.open_calls.len() == MOST_OPEN_CALLS {
            self.open_calls.pop_front();
        }
        self.open_calls.push_back(call.clone());
    }

    fn close(&mut self, result: &mut ToolResult) {
        let place = self.open_calls.iter().rposition(|call| result.id.is_empty() || call.id == result.id);
        if let Some(call) = place.and_then(|place| self.open_calls.remove(place)) {
            result.id = call.id;
            if result.tool.is_empty() {
                result.tool = call.tool;
            }
        }
        result.output = self.redactor.tail(&result.output, OUTPUT_TAIL_BYTES);
    }
}
