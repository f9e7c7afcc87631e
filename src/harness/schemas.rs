//! A schema in the form that a harness's own flag takes.
//!
//! A flag that is given a keyword it does not know fails the run. So only known keywords pass, those that constrain
//! nothing are dropped, and a schema with any other gets `None`, and goes into the prompt. The answer is checked
//! against the original either way.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::JsonObject;
use crate::numbers::{exceeds_javascript, has_quoted_long};
use crate::prelude::*;
use crate::text::is_plain;

/// Well within the limit on one argument, and OpenAI's on a schema's text.
const MOST_BYTES: usize = 100_000;
const STRICT_DEPTH: usize = 10;
const STRICT_ENUM_VALUES: usize = 250;
const STRICT_FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    /// What drafts 7 and 2020-12 agree on: claude checks a schema as the one, and its API as the other.
    ToolInput,
    /// OpenAI's strict mode.
    Strict,
}

/// As the input of a tool, which must be a plain object with plain names.
pub fn as_tool_input(schema: &Value) -> Option<Value> {
    let mut names = schema["properties"].as_object().into_iter().flat_map(JsonObject::keys);
    let has_plain_names = names.all(|name| (1..=64).contains(&name.len()) && is_plain(name, "_.-"));
    Dialect::ToolInput.root(schema).filter(|_| has_plain_names)
}

/// For OpenAI's strict mode, which has no optional or unlisted properties.
pub fn as_strict(schema: &Value) -> Option<Value> {
    Dialect::Strict.root(schema)
}

impl Dialect {
    fn root(self, schema: &Value) -> Option<Value> {
        let is_combined =
            ["anyOf", "oneOf", "allOf", "not", "enum", "$ref"].iter().any(|key| schema.get(key).is_some());
        if schema["type"] != "object" || is_combined {
            return None;
        }
        let mut references = Vec::new();
        let reduced = self.reduce(schema, 0, &mut references)?;
        let resolves = |reference: &&str| {
            let is_definition =
                matches!(reference.split('/').collect::<Vec<_>>()[..], ["#"] | ["#", "$defs" | "definitions", _]);
            let target = reference.strip_prefix('#').and_then(|pointer| reduced.pointer(pointer));
            target.is_some() && is_plain(reference, "#/$_.-") && (is_definition || self == Self::ToolInput)
        };
        let text = reduced.to_string();
        (references.iter().all(resolves) && text.len() <= MOST_BYTES && !has_quoted_long(&text)).then_some(reduced)
    }

    fn reduce<'a>(self, schema: &'a Value, depth: usize, references: &mut Vec<&'a str>) -> Option<Value> {
        let is_strict = self == Self::Strict;
        if schema.is_boolean() && !is_strict {
            return Some(schema.clone());
        }
        references.extend(schema["$ref"].as_str());
        let mut inner = |schema: &'a Value| self.reduce(schema, depth + 1, references);
        let mut reduced = JsonObject::new();
        for (keyword, value) in schema.as_object()? {
            let kept = match keyword.as_str() {
                "properties" | "$defs" | "definitions" => {
                    let named = value.as_object()?.iter().map(|(name, schema)| Some((name.clone(), inner(schema)?)));
                    named.collect::<Option<_>>()?
                }
                "anyOf" | "oneOf" | "allOf" => value.as_array()?.iter().map(&mut inner).collect::<Option<_>>()?,
                "additionalProperties" if *value == false => value.clone(),
                "items" => inner(value)?,
                "additionalProperties" | "propertyNames" | "not" if !is_strict => inner(value)?,
                "uniqueItems" | "minProperties" | "maxProperties" | "default" | "examples" if !is_strict => {
                    value.clone()
                }
                "type" | "required" | "title" | "description" | "$ref" | "minimum" | "maximum" | "multipleOf"
                | "minLength" | "maxLength" | "minItems" | "maxItems" => value.clone(),
                "exclusiveMinimum" | "exclusiveMaximum" if value.is_number() && !exceeds_javascript(value) => {
                    value.clone()
                }
                "enum" | "const" if *value != json!([]) && !exceeds_javascript(value) => value.clone(),
                "pattern" if is_portable(value.as_str()?) => value.clone(),
                "format" if !is_strict || STRICT_FORMATS.contains(&value.as_str()?) => value.clone(),
                keyword if constrains(keyword) => return None,
                _ => continue,
            };
            reduced.insert(keyword.clone(), kept);
        }
        if is_strict { make_strict(reduced).filter(|_| depth <= STRICT_DEPTH) } else { Some(reduced.into()) }
    }
}

/// Of the keywords that [`Dialect::reduce`] may not pass, those that a model would miss.
fn constrains(keyword: &str) -> bool {
    const KEYWORDS: &str = "additionalItems additionalProperties const contains dependencies dependentRequired \
        dependentSchemas enum exclusiveMaximum exclusiveMinimum format if maxProperties minProperties not nullable pattern \
        patternProperties prefixItems propertyNames unevaluatedItems unevaluatedProperties uniqueItems $dynamicRef \
        $recursiveRef";
    KEYWORDS.split_whitespace().any(|known| known == keyword)
}

/// One schema, whose inner ones are strict already.
fn make_strict(mut schema: JsonObject) -> Option<Value> {
    // A tagged union is written as `oneOf`, and a described reference as `allOf` of one. `anyOf` can stand for both.
    let is_described = schema.len() > 1;
    let reference = is_described.then(|| schema.remove("$ref")).flatten().map(|target| json!([{"$ref": target}]));
    let all_of = schema.remove("allOf");
    if all_of.as_ref().is_some_and(|parts| parts.get(1).is_some()) {
        return None;
    }
    for choices in [schema.remove("oneOf"), all_of, reference].into_iter().flatten() {
        if schema.insert("anyOf".to_owned(), choices).is_some() {
            return None;
        }
    }

    let mut schema = Value::Object(schema);
    let is =
        |kind: &str| schema["type"] == kind || schema["type"].as_array().is_some_and(|all| all.contains(&kind.into()));
    let (is_object, is_array) = (is("object"), is("array"));
    let has = |keyword: &str| schema.get(keyword).is_some();
    let literals: Vec<&Value> = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const")).collect();
    let needs_escapes =
        |literal: &&Value| literal.is_object() || literal.is_array() || literal.to_string().contains('\\');
    let has_one_form = ["type", "anyOf", "$ref"].into_iter().filter(|keyword| has(keyword)).count() == 1;
    if !has_one_form
        || (is_array && !has("items"))
        || literals.len() > STRICT_ENUM_VALUES
        || literals.iter().any(needs_escapes)
    {
        return None;
    }
    if is_object {
        let names: BTreeSet<&str> = schema["properties"].as_object()?.keys().map(String::as_str).collect();
        let required: BTreeSet<&str> = schema["required"].as_array()?.iter().filter_map(Value::as_str).collect();
        // Forbidding unlisted properties narrows a schema, which is harmless unless it lists none.
        if names != required || names.is_empty() {
            return None;
        }
        schema["additionalProperties"] = false.into();
    }
    Some(schema)
}

/// Whether a pattern keeps to the syntax that every engine reads alike, JavaScript's strict one included.
fn is_portable(pattern: &str) -> bool {
    static PORTABLE: LazyLock<Regex> = LazyLock::new(|| {
        let (escape, set) = (r"\\[nrt^$\\.*+?()\[\]{}|/]", r"\\[dDwWsS]");
        let member = format!(r"(?:[^\\\[\]-]|\\-|{escape})");
        let class = format!(r"\[\^?-?(?:{set}|{member}(?:-{member})?)+-?\]");
        let repeat = r"(?:[*+?]|\{[0-9]+(?:,[0-9]*)?\})\??";
        let atom = format!(r"[^\\^$|*+?(\[\]{{}}]|{escape}|{set}|{class}");
        Regex::new(&format!(r"^(?:[$|^]|\((?:\?:)?|(?:{atom})(?:{repeat})?)*$")).expect("a valid pattern")
    });
    PORTABLE.is_match(pattern)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(property: &Value) -> Value {
        json!({"type": "object", "properties": {"v": property}, "required": ["v"], "$defs": {"n": {"type": "null"}}})
    }

    #[test]
    fn what_constrains_nothing_is_dropped_but_a_property_of_that_name_stays() {
        let mut schema = json!({"type": "object", "properties": {"$id": {"type": "null", "x-order": 1}}});
        schema = json!({"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "properties": {"v": schema}});
        let inner = json!({"type": "object", "properties": {"$id": {"type": "null"}}});
        assert_eq!(as_tool_input(&schema), Some(json!({"type": "object", "properties": {"v": inner}})));
    }

    #[test]
    fn unions_and_described_references_take_their_strict_form() {
        let reference = json!({"$ref": "#/$defs/n"});
        for (given, strict) in [
            (json!({"oneOf": [reference], "discriminator": {"propertyName": "k"}}), json!({"anyOf": [reference]})),
            (json!({"$ref": "#/$defs/n", "title": "N"}), json!({"anyOf": [reference], "title": "N"})),
            (json!({"allOf": [reference], "default": null}), json!({"anyOf": [reference]})),
        ] {
            assert_eq!(as_strict(&holding(&given)).unwrap()["properties"]["v"], strict);
        }
    }

    #[test]
    fn what_a_flag_would_refuse_or_lose_is_left_to_the_prompt() {
        for (property, fits_tool, fits_strict) in [
            (json!({"type": "string", "pattern": r"^(?:[A-Z\d_-]{2,3}|x\.y)+$", "format": "uuid"}), true, true),
            (json!({}), true, false),
            (json!({"type": "array"}), true, false),
            (json!({"type": "object", "properties": {}, "required": []}), true, false),
            (json!({"type": "object", "additionalProperties": {"type": "string"}}), true, false),
            (json!({"type": "string", "format": "uri"}), true, false),
            (json!({"type": "string", "enum": ["a\nb"]}), true, false),
            (json!({"$ref": "#/properties"}), true, false),
            (json!({"$ref": "#anchor"}), false, false),
            (json!({"type": "array", "prefixItems": [{"type": "null"}]}), false, false),
            (json!({"type": "array", "items": [{"type": "null"}]}), false, false),
            (json!({"type": "number", "minimum": 0, "exclusiveMinimum": true}), false, false),
            (json!({"type": "integer", "const": 9_007_199_254_740_993_u64}), false, false),
            (json!({"type": "integer", "exclusiveMinimum": 9_007_199_254_740_992_u64}), false, false),
            (json!({"type": "string", "description": "x".repeat(MOST_BYTES)}), false, false),
        ] {
            let schema = holding(&property);
            let fits = (as_tool_input(&schema).is_some(), as_strict(&schema).is_some());
            assert_eq!(fits, (fits_tool, fits_strict), "{property}");
        }
        for pattern in [r"a\-b", r"[\w-.]", "(?i)a", "(?P<n>a)", "(?!a)", "a{", r"a\Z", "a++", "[[:alpha:]]"] {
            assert!(!is_portable(pattern), "{pattern}");
        }
        assert_eq!(as_tool_input(&json!({"type": "object", "anyOf": [{"required": ["a"]}]})), None);
        assert_eq!(as_tool_input(&json!({"type": "object", "properties": {"first name": {}}})), None);
    }
}
