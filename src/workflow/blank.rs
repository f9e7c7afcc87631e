//! A dry run's answer: the emptiest value of a schema's shape, so that the script can index into it.

use percent_encoding::percent_decode_str;

use crate::prelude::*;

/// Definitions that refer to each other unfold factorially, so references are followed less deeply until it fits.
const DEPTHS: [usize; 6] = [32, 8, 4, 3, 2, 1];
const MOST_BYTES: usize = 200_000;
/// Roughly what a value takes, besides its name.
const VALUE_BYTES: usize = 8;

pub fn blank(schema: &Value) -> Value {
    let within = |depth, room| Builder { root: schema, depth, room }.value(schema, &[]);
    // With no reference followed, it is no larger than the schema.
    let fitting = DEPTHS.into_iter().find_map(|depth| within(depth, MOST_BYTES));
    fitting.or_else(|| within(0, usize::MAX)).unwrap_or_default()
}

struct Builder<'a> {
    root: &'a Value,
    depth: usize,
    room: usize,
}

impl Builder<'_> {
    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.room.checked_sub(bytes).map(|left| self.room = left)
    }

    /// `None` if there is no room. `inside` are the references that led here, so that a cycle comes to an end.
    fn value(&mut self, schema: &Value, inside: &[&str]) -> Option<Value> {
        self.spend(VALUE_BYTES)?;
        if let Some(reference) = schema["$ref"].as_str() {
            let pointer = percent_decode_str(reference.trim_start_matches('#')).decode_utf8_lossy();
            let is_followed = inside.len() < self.depth && !inside.contains(&reference);
            let target = self.root.pointer(&pointer).filter(|_| is_followed);
            return target.map_or(Some(Value::Null), |target| self.value(target, &[inside, &[reference]].concat()));
        }
        let first_choice = ["anyOf", "oneOf", "allOf"].iter().find_map(|keyword| schema[keyword].get(0));
        if let Some(choice) = first_choice.filter(|_| schema.get("type").is_none()) {
            return self.value(choice, inside);
        }
        if let Some(value) = schema.get("const").or(schema["enum"].get(0)) {
            return self.spend(value.to_string().len()).map(|()| value.clone());
        }
        Some(match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("string") => json!(""),
            Some("integer" | "number") => json!(0),
            Some("boolean") => json!(false),
            Some("array") => json!([]),
            Some("null") => Value::Null,
            _ => {
                let field = |(name, property): (&String, &Value)| {
                    self.spend(name.len())?;
                    Some((name.clone(), self.value(property, inside)?))
                };
                schema["properties"].as_object().into_iter().flatten().map(field).collect::<Option<_>>()?
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn definitions_that_all_refer_to_each_other_give_a_small_answer() {
        let names = || (0..20).map(|number| format!("d{number}"));
        let mut properties: Value =
            names().map(|name| (name.clone(), json!({"$ref": format!("#/$defs/{name}")}))).collect();
        properties["title"] = json!({"type": "string"});
        let definitions: Value = names().map(|name| (name, json!({"properties": properties}))).collect();
        let answer = blank(&json!({"$ref": "#/$defs/d0", "$defs": definitions}));
        assert!(answer.to_string().len() < 2 * MOST_BYTES);
        assert_eq!([&answer["title"], &answer["d19"]["title"]], ["", ""]);
    }
}
