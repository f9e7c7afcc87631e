//! JSON Schemas for the config, input JSON and events, made from the types that read or write them.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};

use super::engine::Shared;
use super::{Settings, merge};
use crate::harness::{self, CustomEngine};
use crate::model::{Options, Task, TimedEvent};
use crate::prelude::*;

fn generator() -> SchemaGenerator {
    SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator()
}

pub fn config() -> Value {
    let mut schema = generator().into_root_schema_for::<Settings>().to_value();
    let with_shared = |own: schemars::Schema| {
        let mut section = generator().subschema_for::<Shared>().to_value();
        merge(&mut section, own.to_value());
        section
    };
    for adapter in harness::shipped() {
        if let Ok(configured) = (adapter.configure)(&json!({})) {
            schema["properties"][adapter.name] = with_shared((configured.schema)(&mut generator()));
        }
    }
    schema["properties"]["engines"]["additionalProperties"] = with_shared(generator().subschema_for::<CustomEngine>());
    schema["title"] = "delegate config".into();
    schema["properties"]["$schema"] = json!({"type": "string"});
    tidy(&mut schema);
    schema
}

/// Each key that has a value of its own, with dots.
pub fn keys() -> Vec<String> {
    fn under(prefix: &str, schema: &Value) -> Vec<String> {
        let keys_of = |(name, inner): (&String, &Value)| match under(&format!("{prefix}{name}."), inner) {
            keys if keys.is_empty() => vec![format!("{prefix}{name}")],
            keys => keys,
        };
        schema["properties"].as_object().into_iter().flatten().flat_map(keys_of).collect()
    }
    under("", &config())
}

pub fn input() -> Value {
    let mut schema = with_options::<Task>();
    schema["properties"]["$schema"] = json!({"type": "string"});
    schema["title"] = "delegate input JSON".into();
    schema
}

/// The keys of `T`, and every launch option.
pub fn with_options<T: JsonSchema>() -> Value {
    let mut schema = generator().into_root_schema_for::<Options>().to_value();
    merge(&mut schema, generator().into_root_schema_for::<T>().to_value());
    tidy(&mut schema);
    schema
}

/// Left open, unlike what we read: a later release may add keys.
pub fn events() -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<TimedEvent>().to_value();
    schema["title"] = "a line of delegate logs --json".into();
    schema
}

/// Unknown keys are mistakes, and `config.example.json` is where the defaults are.
fn tidy(schema: &mut Value) {
    match schema {
        Value::Array(choices) => choices.iter_mut().for_each(tidy),
        Value::Object(keywords) => {
            keywords.retain(|keyword, _| !["default", "format"].contains(&keyword.as_str()));
            if keywords.contains_key("properties") {
                keywords.entry("additionalProperties").or_insert(false.into());
            }
            for (keyword, value) in keywords {
                match value.as_object_mut().filter(|_| keyword == "properties") {
                    Some(properties) => properties.values_mut().for_each(tidy),
                    None => tidy(value),
                }
            }
        }
        _ => {}
    }
}
