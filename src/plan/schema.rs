//! The JSON Schema that an answer must meet.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::SchemaSource;
use crate::error::{Code, Error, Result};
use crate::input;
use crate::text::gist;

/// Each bracket in an answer may be tried as the start of its JSON, so this bounds the work.
const MOST_FALSE_STARTS: usize = 200;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Schema(pub Value);

impl Schema {
    pub(super) fn read(source: &SchemaSource) -> Result<Self> {
        let (schema, name) = match source {
            SchemaSource::File(path) => (input::OUTPUT_SCHEMA.read_json(path)?, path.display().to_string()),
            SchemaSource::Inline(schema) => (Value::Object(schema.clone()), "the output schema".to_owned()),
        };
        let problem = match jsonschema::validator_for(&schema) {
            Ok(_) if schema.is_object() => return Ok(Self(schema)),
            Ok(_) => "it is not an object".to_owned(),
            Err(cause) => gist(&cause.to_string(), 300),
        };
        Err(Error::new(Code::InvalidOutputSchema, format!("{name} is not a usable JSON Schema: {problem}"))
            .hint("Correct it. A $ref can point only inside the same file."))
    }

    pub(super) fn inline(&self) -> SchemaSource {
        SchemaSource::Inline(self.0.as_object().cloned().unwrap_or_else(Map::new))
    }

    /// For a harness that has no flag for it.
    pub(super) fn instructions(&self) -> String {
        format!("Make your last message one JSON value and nothing else. It must meet this JSON Schema:\n{}", self.0)
    }

    /// The JSON in `answer` that meets the schema, or what is wrong. Models wrap it in prose and fences, so the last
    /// whole value that meets the schema is taken. Even a harness with a flag for schemas may not check the reply.
    pub fn extract<'a>(&self, answer: &'a str) -> Result<&'a str, String> {
        let validator = jsonschema::validator_for(&self.0).map_err(|cause| cause.to_string())?;
        let mut candidates = candidates(answer);
        let parsed = |text: &'a str| serde_json::from_str::<Value>(text).ok().map(|value| (text, value));
        if let Some((text, _)) =
            candidates.iter().rev().copied().filter_map(parsed).find(|(_, value)| validator.is_valid(value))
        {
            return Ok(text);
        }
        candidates.sort_by_key(|text| text.len());
        let (_, likeliest) = candidates.pop().and_then(parsed).ok_or("it has no JSON in it")?;
        let describe = |miss: jsonschema::ValidationError| {
            format!("at #{}: {}", miss.instance_path(), gist(&miss.to_string(), 200))
        };
        Err(validator.iter_errors(&likeliest).take(5).map(describe).collect::<Vec<_>>().join("; "))
    }
}

/// The answer if it is JSON. Otherwise its fenced blocks that are, or failing those its outermost objects and arrays.
fn candidates(answer: &str) -> Vec<&str> {
    let is_json = |text: &&str| serde_json::from_str::<IgnoredAny>(text).is_ok();
    if is_json(&answer) {
        return vec![answer.trim()];
    }
    let blocks = answer.split("```").skip(1).step_by(2).map(|block| block.trim_start_matches("json").trim());
    let fenced: Vec<&str> = blocks.filter(is_json).collect();
    if !fenced.is_empty() {
        return fenced;
    }
    let (mut found, mut rest, mut false_starts) = (Vec::new(), answer, 0);
    while let Some(start) = rest.find(['{', '[']).filter(|_| false_starts < MOST_FALSE_STARTS) {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<IgnoredAny>();
        match values.next() {
            Some(Ok(_)) => {
                let end = start + values.byte_offset();
                found.push(&rest[start..end]);
                rest = &rest[end..];
            }
            // A value that was cut off must not give one of its parts for the whole.
            Some(Err(cause)) if cause.is_eof() => break,
            _ => (rest, false_starts) = (&rest[start + 1..], false_starts + 1),
        }
    }
    // A footnote such as [1] is JSON too, but it does not stand on lines of its own.
    let stands_alone = |text: &&str| {
        let start = text.as_ptr().addr() - answer.as_ptr().addr();
        let (before, after) =
            (answer[..start].trim_end_matches(' '), answer[start + text.len()..].trim_start_matches([' ', '\r']));
        (before.is_empty() || before.ends_with('\n')) && (after.is_empty() || after.starts_with('\n'))
    };
    found.sort_by_key(stands_alone);
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_value_is_found_among_prose_and_decoys() {
        let numbers = Schema(json!({"type": "array", "items": {"type": "integer"}}));
        for answer in [
            "[2, 3]",
            "See [1] and {this}.\n```json\n[2, 3]\n```\nAlso [4].",
            "As in [a] and [1]:\n[2, 3]\nsee [4].",
            "Of {x [, I pick [2, 3].",
        ] {
            assert_eq!(numbers.extract(answer), Ok("[2, 3]"), "{answer}");
        }
    }

    #[test]
    fn a_part_of_a_wrong_or_unfinished_value_is_not_taken() {
        let schema = Schema(json!({"type": "object", "required": ["n"]}));
        assert_eq!(
            schema.extract(r#"Here: {"inner": {"n": 1}}"#),
            Err(r#"at #: "n" is a required property"#.to_owned())
        );
        assert_eq!(schema.extract(r#"{"items": [{"n": 1}, "#), Err("it has no JSON in it".to_owned()));
    }
}
