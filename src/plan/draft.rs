//! A validator for a schema of whichever draft.

use jsonschema::{Draft, PatternOptions, PatternSyntax, Validator};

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

/// A schema that names no draft of these is read as the newest in which it is valid.
pub fn validator(schema: &Value) -> Result<Validator, String> {
    let mut schema = schema.clone();
    let address = schema.as_object_mut().and_then(|keywords| keywords.remove("$schema")).unwrap_or_default();
    let address = address.as_str().unwrap_or_default();
    if address.contains("draft-03") {
        return Err("it is of draft 3, and the oldest that can be checked is draft 4".to_owned());
    }
    let named = DRAFTS.iter().find(|(mark, _)| address.contains(mark));
    let mut first_problem = None;
    for (_, draft) in named.map_or(&DRAFTS[..], std::slice::from_ref) {
        // pydantic passes on Python's and Rust's patterns, such as `(?i)`, as they are.
        for syntax in [PatternSyntax::Ecma262, PatternSyntax::Engine] {
            let patterns = PatternOptions::fancy_regex().syntax(syntax);
            match jsonschema::options().with_draft(*draft).with_pattern_options(patterns).build(&schema) {
                Ok(validator) => return Ok(validator),
                Err(cause) => first_problem.get_or_insert(format!(
                    "at #{}: {}",
                    cause.instance_path(),
                    gist(&cause.to_string(), 300)
                )),
            };
        }
        // An older draft would pass over what it does not know, and so hide a mistake there.
        if uses_new_keywords(&schema) {
            break;
        }
    }
    Err(first_problem.unwrap_or_default())
}

fn uses_new_keywords(schema: &Value) -> bool {
    let text = schema.to_string();
    ["\"prefixItems\":", "\"$dynamicRef\":"].iter().any(|keyword| text.contains(keyword))
}
