//! The JSON Schema that an answer must meet.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Code, Error, Result};
use crate::input;
use crate::text::gist;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Schema(pub Value);

impl Schema {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let schema = input::OUTPUT_SCHEMA.read_json(path)?;
        let problem = match jsonschema::validator_for(&schema) {
            Ok(_) if schema.is_object() => return Ok(Self(schema)),
            Ok(_) => "it is not an object".to_owned(),
            Err(cause) => gist(&cause.to_string(), 300),
        };
        Err(Error::new(Code::InvalidOutputSchema, format!("{} is not a usable JSON Schema: {problem}", path.display()))
            .hint("Correct it. A $ref can point only inside the same file."))
    }

    /// Harnesses pass a schema on to the model, but do not all check the reply against it.
    pub fn check(&self, answer: &str) -> Result<(), String> {
        let value: Value = serde_json::from_str(answer).map_err(|cause| format!("it is not JSON: {cause}"))?;
        let validator = jsonschema::validator_for(&self.0).map_err(|cause| cause.to_string())?;
        let misses: Vec<String> = validator
            .iter_errors(&value)
            .take(5)
            .map(|miss| format!("at #{}: {}", miss.instance_path(), gist(&miss.to_string(), 200)))
            .collect();
        if misses.is_empty() { Ok(()) } else { Err(misses.join("; ")) }
    }
}
