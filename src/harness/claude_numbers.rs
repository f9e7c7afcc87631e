//! claude reads a structured answer as JavaScript does, which rounds an integer past 2^53. Only the pieces that the
//! model streamed still have its digits.

use super::WHOLE_LINE_BYTES;
use super::prelude::*;
use crate::numbers;

#[derive(Default)]
pub struct StreamedAnswer {
    /// The input of the last call to `StructuredOutput`.
    json: String,
    is_arriving: bool,
}

#[derive(Deserialize)]
struct Line {
    event: Piece,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Piece {
    ContentBlockStart { content_block: Started },
    ContentBlockDelta { delta: Delta },
}

#[derive(Deserialize)]
struct Started {
    name: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    partial_json: String,
}

impl StreamedAnswer {
    /// Takes in a `stream_event`, none of which is an event of ours.
    pub fn gather(&mut self, line: &str) -> Vec<Event> {
        match json::from_str(line).map(|Line { event }| event) {
            Ok(Piece::ContentBlockStart { content_block }) => {
                self.is_arriving = content_block.name.as_deref() == Some("StructuredOutput");
                if self.is_arriving {
                    self.json.clear();
                }
            }
            Ok(Piece::ContentBlockDelta { delta }) if self.is_arriving && self.json.len() < WHOLE_LINE_BYTES => {
                self.json += &delta.partial_json;
            }
            _ => {}
        }
        Vec::new()
    }

    /// Puts the model's own text in place of an answer that differs from it only by rounding.
    pub fn restore(&self, mut events: Vec<Event>) -> Vec<Event> {
        let Ok(streamed) = json::from_str::<Value>(&self.json) else { return events };
        for event in &mut events {
            if let Event::Text { text } = event
                && numbers::exceeds_javascript(&streamed)
                && json::from_str(text).is_ok_and(|rounded| is_alike(&streamed, &rounded))
            {
                text.clone_from(&self.json);
            }
        }
        events
    }
}

fn is_alike(exact: &Value, rounded: &Value) -> bool {
    match (exact, rounded) {
        (Value::Array(exact), Value::Array(rounded)) => {
            exact.len() == rounded.len() && exact.iter().zip(rounded).all(|(exact, rounded)| is_alike(exact, rounded))
        }
        (Value::Object(exact), Value::Object(rounded)) => {
            exact.keys().eq(rounded.keys()) && exact.iter().all(|(key, exact)| is_alike(exact, &rounded[key]))
        }
        _ => match (exact.as_f64(), rounded.as_f64()) {
            // Two parsers may differ in the last place.
            (Some(exact), Some(rounded)) => (exact - rounded).abs() <= exact.abs() * 4.0 * f64::EPSILON,
            _ => exact == rounded,
        },
    }
}
