//! The JSON Schema that an answer must meet.

use serde::de::IgnoredAny;
use serde_json::Map;

use super::draft;
use super::long_numbers::LongNumbers;
use crate::input;
use crate::model::SchemaSource;
use crate::numbers::{quote_long, unquote_long};
use crate::prelude::*;
use crate::text::gist;

/// Each bracket in an answer may be tried as the start of its JSON, so this bounds the work.
const MOST_FALSE_STARTS: usize = 200;

/// Its integers past 64 bits are as [`quote_long`] leaves them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Schema(pub Value);

impl Schema {
    pub(super) fn read(source: &SchemaSource) -> Result<Self> {
        let (schema, name) = match source {
            SchemaSource::File(path) => {
                (input::OUTPUT_SCHEMA.read_with_schema_at(path, &[])?, path.display().to_string())
            }
            SchemaSource::Inline(schema) => (Value::Object(schema.clone()), "the output schema".to_owned()),
        };
        let mut schema = if schema == true { json!({}) } else { schema };
        draft::upgrade_draft_3(&mut schema);
        let problem = match schema.is_object().then(|| draft::validator(&schema, &LongNumbers::among([&schema]))) {
            Some(Ok(_)) => return Ok(Self(schema)),
            Some(Err(problem)) => problem,
            None => "it is not an object".to_owned(),
        };
        Err(err!(InvalidOutputSchema, "{name} is not a usable JSON Schema: {problem}")
            .hint("Correct it. A $ref can point only inside the same file."))
    }

    pub(super) fn inline(&self) -> SchemaSource {
        SchemaSource::Inline(self.0.as_object().cloned().unwrap_or_else(Map::new))
    }

    /// For a harness that has no flag for it.
    pub(super) fn instructions(&self) -> String {
        let schema = self.0.to_string();
        format!(
            "Make your last message one JSON value and nothing else. It must meet this JSON Schema:\n{}",
            unquote_long(&schema)
        )
    }

    /// The JSON in `answer` that meets the schema, or what is wrong. Models wrap it in prose and fences, so the last
    /// whole value that meets the schema is taken. Even a harness with a flag for schemas may not check the reply.
    pub fn extract<'a>(&self, answer: &'a str) -> Result<&'a str, String> {
        let parsed = |text: &'a str| json::from_str::<Value>(&quote_long(text)).ok().map(|value| (text, value));
        let candidates: Vec<(&str, Value)> = candidates(answer).into_iter().filter_map(parsed).collect();
        let long = LongNumbers::among(candidates.iter().map(|(_, value)| value).chain([&self.0]));
        let validator = draft::validator(&self.0, &long)?;
        if let Some((text, _)) = candidates.iter().rfind(|(_, value)| validator.is_valid(&long.replaced_in(value))) {
            return Ok(text);
        }
        let (_, likeliest) = candidates.iter().max_by_key(|(text, _)| text.len()).ok_or("it has no JSON in it")?;
        let describe = |miss: jsonschema::ValidationError| {
            format!("at #{}: {}", miss.instance_path(), gist(&long.restored_in(&miss.to_string()), 200))
        };
        Err(validator.iter_errors(&long.replaced_in(likeliest)).take(5).map(describe).collect::<Vec<_>>().join("; "))
    }
}

/// The JSON values in the answer, the likeliest to be meant last.
fn candidates(answer: &str) -> Vec<&str> {
    let is_json = |text: &&str| json::from_str::<IgnoredAny>(text).is_ok();
    if is_json(&answer) {
        return vec![answer.trim()];
    }
    let offset = |text: &&str| text.as_ptr().addr() - answer.as_ptr().addr();
    let stands_alone = |text: &&str| {
        let before = answer[..offset(text)].trim_end_matches(' ');
        let after = answer[offset(text) + text.len()..].trim_start_matches([' ', '\r']);
        (before.is_empty() || before.ends_with('\n')) && (after.is_empty() || after.starts_with('\n'))
    };
    let (mut set_apart, mut inline): (Vec<&str>, Vec<&str>) = outermost(answer).into_iter().partition(stands_alone);
    let blocks = answer.split("```").skip(1).step_by(2).map(|block| block.trim_start_matches("json").trim());
    set_apart.extend(blocks.filter(is_json));
    set_apart.sort_by_key(offset);
    // A footnote such as [1], a checkbox or an empty block of code is JSON too, and must not stand in for an answer.
    let ends_the_answer = |text: &&str| {
        answer[..offset(text)].trim_end().ends_with(':') && answer[offset(text) + text.len()..].trim().is_empty()
    };
    inline.retain(|text| text.contains(['"', ',']) || ends_the_answer(text));
    inline.retain(|text| set_apart.is_empty() || text.starts_with('{'));
    [inline, set_apart].concat()
}

/// The objects and arrays in `text`. One that is cut off or malformed must not give a part for the whole.
fn outermost(text: &str) -> Vec<&str> {
    let continues_a_value = |after: &str| match after.trim_start().strip_prefix(',') {
        Some(next) => next.trim_start().starts_with(['{', '[', '"', '}', ']']),
        None => after.trim_start().starts_with(['}', ']']),
    };
    let (mut found, mut rest, mut false_starts) = (Vec::new(), text, 0);
    while let Some(start) = rest.find(['{', '[']).filter(|_| false_starts < MOST_FALSE_STARTS) {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<IgnoredAny>();
        match values.next() {
            Some(Ok(_)) => {
                let (value, after) = rest[start..].split_at(values.byte_offset());
                found.extend((false_starts == 0 || !continues_a_value(after)).then_some(value));
                rest = after;
            }
            Some(Err(cause)) if cause.is_eof() => break,
            _ => (rest, false_starts) = (&rest[start + 1..], false_starts + 1),
        }
    }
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
            "Not this:\n```json\n{}\n```\nbut this:\n[2, 3]",
            "Of {x [, I pick [2, 3].",
        ] {
            assert_eq!(numbers.extract(answer), Ok("[2, 3]"), "{answer}");
        }
    }

    /// `#` stands for the first 30 digits of a number.
    fn with_long(schema: &str, answer: &str) -> Result<(), String> {
        let [schema, answer] = [schema, answer].map(|json| json.replace('#', "123456789012345678901234567890"));
        Schema(json::from_str(&quote_long(&schema)).unwrap()).extract(&answer).map(drop)
    }

    #[test]
    fn numbers_past_64_bits_are_compared_exactly() {
        let huge = "9".repeat(400);
        for (schema, right, wrong) in [
            (r#"{"minimum": #1}"#, "#1", "#0"),
            (r#"{"maximum": -#1}"#, "-#1", "-#0"),
            (r#"{"exclusiveMaximum": #1}"#, "#0", "#1"),
            (r#"{"$schema": "draft-04", "minimum": #1, "exclusiveMinimum": true}"#, "#2", "#1"),
            (r#"{"$schema": "draft-04", "type": "integer"}"#, "#2", "1.5"),
            (r#"{"maximum": 18446744073709551615}"#, "18446744073709551615", "18446744073709551616"),
            (r#"{"minimum": -9223372036854775808}"#, "-9223372036854775808", "-9223372036854775809"),
            (r#"{"maximum": 1e20}"#, "100000000000000000000", "100000000000000000001"),
            (r#"{"maximum": 9007199254740992}"#, "9007199254740992", "9007199254740993"),
            (r#"{"const": {"n": #1}}"#, r#"{"n": #1}"#, r#"{"n": #2}"#),
            (r#"{"enum": [#1, "a"]}"#, "#1", "-#1"),
            (r#"{"uniqueItems": true}"#, "[#1, #2]", "[#1, #1]"),
            (r#"{"multipleOf": 2}"#, "-#2", "#1"),
            (r#"{"multipleOf": #}"#, "#0", "#1"),
            (r#"{"items": {"multipleOf": 0.4}}"#, r#"[#2, 1.2, "a"]"#, "[#1]"),
            (r#"{"type": "integer", "maxLength": 1, "minimum": #}"#, &huge, r#""a""#),
            (r#"{"type": "string"}"#, r#""a""#, "#"),
        ] {
            assert_eq!((with_long(schema, right), with_long(schema, wrong).is_ok()), (Ok(()), false), "{schema}");
        }
        let miss = with_long(r#"{"maximum": -#1}"#, "#2").unwrap_err().replace("123456789012345678901234567890", "~");
        assert_eq!(miss, "at #: ~2 is greater than the maximum of -~1");
    }

    #[test]
    fn brackets_in_a_refusal_are_no_answer() {
        let anything = Schema(json!({}));
        for refusal in ["I could not read it.\n- [ ] retry", "I could not: fn main() {} fails", "I could not, see [1]."]
        {
            assert!(anything.extract(refusal).is_err(), "{refusal}");
        }
        assert_eq!(anything.extract("My findings: []"), Ok("[]"));
    }

    #[test]
    fn a_part_of_a_wrong_or_unfinished_value_is_not_taken() {
        let schema = Schema(json!({"type": "object", "required": ["n"]}));
        assert_eq!(
            schema.extract(r#"Here: {"inner": {"n": 1}}"#),
            Err(r#"at #: "n" is a required property"#.to_owned())
        );
        for broken in [r#"{"items": [{"n": 1}, "#, r#"{"inner": {"n": 1},}"#, r#"{a: {"n": 1}, "b": 2}"#] {
            assert_eq!(schema.extract(broken), Err("it has no JSON in it".to_owned()), "{broken}");
        }
        let numbers = Schema(json!({"type": "array", "items": {"type": "integer"}}));
        assert!(numbers.extract("[\"two\"]\nSee [1].").is_err());
    }
}
