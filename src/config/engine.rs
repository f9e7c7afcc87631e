//! An engine's section: the keys that all engines share, and the adapter's own.

use schemars::JsonSchema;
use serde_json::Map;

use crate::harness::{Adapter, Harness, SettingsError};
use crate::prelude::*;

pub struct Engine {
    pub shared: Shared,
    pub harness: Box<dyn Harness>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Shared {
    pub binary: String,
    pub default_model: Option<String>,
    pub default_reasoning_effort: Option<String>,
    pub models: BTreeMap<String, ModelAlias>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a model name, or an object with `model` and `variant` or `thinking`")]
pub enum ModelAlias {
    Model(String),
    WithEffort { model: String, variant: Option<String>, thinking: Option<String> },
}

impl ModelAlias {
    pub fn model(&self) -> &str {
        let (Self::Model(model) | Self::WithEffort { model, .. }) = self;
        model
    }

    pub fn effort(&self) -> Option<&str> {
        match self {
            Self::Model(_) => None,
            Self::WithEffort { variant, thinking, .. } => variant.as_deref().or(thinking.as_deref()),
        }
    }
}

impl Engine {
    /// The engine as its section sets it up, and every key of its section with the value in force.
    pub(super) fn read(adapter: &Adapter, section: &Value) -> Result<(Self, Value), SettingsError> {
        // A struct would also take a list, as its fields in order.
        let _: Map<String, Value> = serde_path_to_error::deserialize(section)?;
        let mut shared: Shared = serde_path_to_error::deserialize(section)?;
        if shared.binary.is_empty() {
            shared.binary = adapter.binary.to_owned();
        }
        let configured = (adapter.configure)(section)?;
        let mut understood = serde_json::json!(shared);
        super::merge(&mut understood, configured.settings);
        Ok((Self { shared, harness: configured.harness }, understood))
    }
}
