//! A validator for a schema of whichever draft, as generators really write it.

use std::sync::LazyLock;

use jsonschema::{Draft, PatternOptions, PatternSyntax, Validator};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use regex::{Captures, Regex};

use super::long_numbers::LongNumbers;
use crate::model::JsonObject;
use crate::prelude::*;
use crate::text::gist;

/// Newest first, each with what its address has in it. People write that with either scheme, and with or without `#`.
const DRAFTS: [(&str, Draft); 5] = [
    ("2020-12", Draft::Draft202012),
    ("2019-09", Draft::Draft201909),
    ("draft-07", Draft::Draft7),
    ("draft-06", Draft::Draft6),
    ("draft-04", Draft::Draft4),
];

/// It takes values in which `long` has put its stand-ins.
pub fn validator(schema: &Value, long: &LongNumbers) -> Result<Validator, String> {
    let address = schema["$schema"].as_str().unwrap_or_default();
    let build = |draft| build(schema, draft, long);
    if let Some((_, draft)) = DRAFTS.into_iter().find(|(mark, _)| address.contains(mark)) {
        return build(draft);
    }
    // A list in `items`, as pydantic 1 writes a tuple, is valid only up to 2019-09.
    build(Draft::Draft202012).or_else(|problem| build(Draft::Draft201909).map_err(|_| problem))
}

/// No validator or harness takes draft 3, so this puts such a schema in the words of draft 4.
pub fn upgrade_draft_3(schema: &mut Value) {
    if !schema["$schema"].as_str().is_some_and(|address| address.contains("draft-03")) {
        return;
    }
    // A property's own `required` is a switch, which its parent must read before it can become a list.
    const NEEDED: &str = "required properties";
    each_schema(schema, &|keywords| {
        let properties = keywords.get("properties").and_then(Value::as_object).into_iter().flatten();
        let needed: Vec<String> =
            properties.filter(|(_, property)| property["required"] == true).map(|(name, _)| name.clone()).collect();
        keywords.extend((!needed.is_empty()).then(|| (NEEDED.to_owned(), needed.into())));
    });
    each_schema(schema, &|keywords| {
        keywords.retain(|keyword, value| keyword != "required" || !value.is_boolean());
        for (old, new) in [(NEEDED, "required"), ("divisibleBy", "multipleOf")] {
            if let Some(value) = keywords.remove(old) {
                keywords.insert(new.to_owned(), value);
            }
        }
        let dependencies = keywords
            .get_mut("dependencies")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|named| named.values_mut());
        dependencies.filter(|needs| needs.is_string()).for_each(|needs| *needs = json!([needs]));
        let mut all = keywords.remove("extends").map(as_list).unwrap_or_default();
        all.extend(keywords.remove("disallow").map(|types| json!({"not": any_of(types)})));
        if keywords.get("type").is_some_and(|types| !types.is_string() || types == "any") {
            all.extend(keywords.remove("type").map(any_of));
        }
        keywords.extend((!all.is_empty()).then(|| ("allOf".to_owned(), all.into())));
    });
    schema["$schema"] = json!("http://json-schema.org/draft-04/schema#");
}

/// In draft 3, a type may be `any`, or a whole schema.
fn any_of(types: Value) -> Value {
    let as_schema = |kind: Value| match kind.as_str() {
        Some("any") => json!({}),
        Some(name) => json!({"type": name}),
        None => kind,
    };
    json!({"anyOf": as_list(types).into_iter().map(as_schema).collect::<Vec<_>>()})
}

fn as_list(value: Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items,
        one => vec![one],
    }
}

fn build(schema: &Value, draft: Draft, long: &LongNumbers) -> Result<Validator, String> {
    let with = |syntax, mends_patterns| {
        let mut schema = long.replaced_in(schema);
        each_schema(&mut schema, &|keywords| {
            keywords.remove("$schema");
            if let Some(Value::String(pattern)) = keywords.get_mut("pattern").filter(|_| mends_patterns) {
                *pattern = with_plain_classes(pattern);
            }
            if draft != Draft::Draft4 {
                mend_bounds(keywords);
            }
            mend_reference(keywords);
            mend_nullable(keywords);
        });
        let patterns = PatternOptions::fancy_regex().syntax(syntax);
        let built =
            long.dividing(jsonschema::options()).with_draft(draft).with_pattern_options(patterns).build(&schema);
        built.map_err(|cause| {
            format!("at #{}: {}", cause.instance_path(), gist(&long.restored_in(&cause.to_string()), 300))
        })
    };
    // zod and pydantic pass on a pattern as it is, in the syntax of JavaScript, Python or Rust.
    with(PatternSyntax::Ecma262, false).or_else(|problem| {
        with(PatternSyntax::Ecma262, true).or_else(|_| with(PatternSyntax::Engine, false)).map_err(|_| problem)
    })
}

/// Inner schemas first.
fn each_schema(schema: &mut Value, change: &dyn Fn(&mut JsonObject)) {
    let keywords = match schema {
        Value::Array(schemas) => return schemas.iter_mut().for_each(|schema| each_schema(schema, change)),
        Value::Object(keywords) => keywords,
        _ => return,
    };
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            ("const" | "enum" | "default" | "examples" | "dependentRequired", _) => {}
            (
                "properties" | "patternProperties" | "$defs" | "definitions" | "dependencies" | "dependentSchemas",
                Value::Object(named),
            ) => named.values_mut().for_each(|schema| each_schema(schema, change)),
            (_, inner) => each_schema(inner, change),
        }
    }
    change(keywords);
}

/// pydantic names a generic model `Page[int]`, and refers to it without the escapes that an address needs.
fn mend_reference(keywords: &mut JsonObject) {
    const UNSAFE: &AsciiSet =
        &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'[').add(b']').add(b'{').add(b'}').add(b'|').add(b'^');
    if let Some(Value::String(reference)) = keywords.get_mut("$ref")
        && reference.starts_with('#')
    {
        *reference = utf8_percent_encode(reference, UNSAFE).to_string();
    }
}

/// OpenAPI 3.0 has no type for null.
fn mend_nullable(keywords: &mut JsonObject) {
    if keywords.remove("nullable") != Some(Value::Bool(true)) {
        return;
    }
    if let Some(Value::Array(choices)) = keywords.get_mut("enum")
        && !choices.contains(&Value::Null)
    {
        choices.push(Value::Null);
    }
    match keywords.get_mut("type") {
        Some(kind) if kind.is_string() && *kind != "null" => *kind = json!([kind, "null"]),
        Some(_) => {}
        None => {
            let choices = json!([{"type": "null"}, std::mem::take(keywords)]);
            keywords.insert("anyOf".to_owned(), choices);
        }
    }
}

/// Draft 4 makes a bound exclusive by a switch beside it, and zod-to-json-schema does so in later drafts too.
fn mend_bounds(keywords: &mut JsonObject) {
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        if keywords.get(exclusive).is_some_and(Value::is_boolean)
            && keywords.remove(exclusive) == Some(Value::Bool(true))
            && let Some(number) = keywords.remove(bound)
        {
            keywords.insert(exclusive.to_owned(), number);
        }
    }
}

/// JavaScript takes `[\w-.]` and `[^]`, which zod passes on, and which no strict engine does.
fn with_plain_classes(pattern: &str) -> String {
    static LOOSE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\\[dDwWsS])-|(\[\^\])|\\.").expect("a valid pattern"));
    let plain = |found: &Captures| match (found.get(1), found.get(2)) {
        (Some(set), _) => format!(r"{}\x2D", set.as_str()),
        (_, Some(_)) => r"[\s\S]".to_owned(),
        _ => found[0].to_owned(),
    };
    LOOSE.replace_all(pattern, plain).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draft_3_means_what_it_did() {
        let mut schema = json!({
        "$schema": "http://json-schema.org/draft-03/schema#",
        "extends": {"properties": {"id": {"type": "any", "disallow": "null", "required": true}}},
        "properties": {"box": {"required": true, "properties": {"n": {"type": ["string", {"divisibleBy": 2}], "required": true}}}},
        "dependencies": {"a": "b"},
        });
        upgrade_draft_3(&mut schema);
        let validator = validator(&schema, &LongNumbers::default()).unwrap();
        assert!(validator.is_valid(&json!({"id": 1, "box": {"n": 4}})));
        for wrong in [
            json!({"box": {"n": 4}}),
            json!({"id": null, "box": {"n": 4}}),
            json!({"id": 1}),
            json!({"id": 1, "box": {}}),
            json!({"id": 1, "box": {"n": 3}}),
            json!({"id": 1, "box": {"n": 4}, "a": 1}),
        ] {
            assert!(!validator.is_valid(&wrong), "{wrong}");
        }
    }

    #[test]
    fn every_draft_and_dialect_tells_right_from_wrong() {
        let above_zero = |address: &str| json!({"$schema": address, "minimum": 0, "exclusiveMinimum": true});
        let tuple = |address: &str| json!({"$schema": address, "items": [{"type": "integer"}]});
        let generic = |to: &str| json!({"$ref": to, "$defs": {"A[int, é]": {"type": "integer"}}});
        let date = |draft: &str| json!({"$schema": draft, "type": "string", "format": "date-time"});
        for (schema, right, wrong) in [
            (generic("#/$defs/A[int, é]"), json!(1), json!("a")),
            (generic("#/$defs/A%5Bint,%20%C3%A9%5D"), json!(1), json!("a")),
            (date("draft-04"), json!("2026-01-05T10:15:00Z"), json!("soon")),
            (date("draft-07"), json!("2026-01-05T10:15:00Z"), json!("soon")),
            (date("2019-09"), json!("soon"), json!(1)),
            (date(""), json!("soon"), json!(1)),
            (above_zero("http://json-schema.org/draft-04/schema#"), json!(1), json!(0)),
            (above_zero("https://json-schema.org/draft/2019-09/schema#"), json!(1), json!(0)),
            (above_zero("http://json-schema.org/schema#"), json!(1), json!(0)),
            (tuple("http://json-schema.org/draft-06/schema"), json!([1, "a"]), json!(["a"])),
            (tuple("https://json-schema.org/draft-07/schema"), json!([1, "a"]), json!(["a"])),
            (json!({"items": [{"type": "integer"}]}), json!([1, "a"]), json!(["a"])),
            (json!({"prefixItems": [{"type": "integer"}], "items": false}), json!([1]), json!([1, 2])),
            (json!({"type": "string", "enum": ["a"], "nullable": true}), json!(null), json!("b")),
            (json!({"allOf": [{"type": "string"}], "nullable": true}), json!(null), json!(1)),
            (json!({"properties": {"$schema": {"type": "string"}}}), json!({"$schema": "a"}), json!({"$schema": 1})),
            (json!({"pattern": r"^[\w-.]+\d-[^]$"}), json!("a-.1-\n"), json!("a/1-b")),
            (json!({"pattern": r"(?i)^(?P<word>abc)\z"}), json!("ABC"), json!("abcd")),
        ] {
            let validator = validator(&schema, &LongNumbers::default()).unwrap();
            assert_eq!((validator.is_valid(&right), validator.is_valid(&wrong)), (true, false), "{schema}");
        }
    }
}
