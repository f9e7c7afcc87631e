//! Typed config: the user's files, laid over the defaults.

mod engine;
mod files;
mod keys;
mod policy;
mod profiles;
mod settings;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

pub use self::engine::{Engine, ModelAlias};
pub use self::files::{EXAMPLE, OVERLAY_PROFILES, overlay_path, require_overlay, user_path};
pub use self::policy::{Bypass, Policy};
pub use self::profiles::Profile;
pub use self::settings::{Capability, SafeCopy, Settings};
use crate::error::{Code, Error, Result};
use crate::harness::{self, Adapter, SettingsError};
use crate::host::Host;
use crate::input;

pub struct Config {
    pub settings: Settings,
    /// The topmost file that was applied.
    pub source: Option<PathBuf>,
    pub warnings: Vec<String>,
    merged: Value,
}

impl Config {
    pub fn load(host: &Host) -> Result<Self> {
        let mut merged = Value::Object(Map::new());
        let mut warnings = Vec::new();
        let mut paths = files::layers(host)?;
        for path in &paths {
            let layer = read_layer(path)?;
            // Each file is checked alone, so that a complaint can name it.
            warnings.extend(keys::unknown(&layer, &understood(&layer, path)?, path));
            merge(&mut merged, layer);
        }
        let source = paths.pop();
        let path = source.clone().unwrap_or_else(|| user_path(host));
        let settings: Settings =
            serde_path_to_error::deserialize(&merged).map_err(|cause| invalid(&path, None, &cause))?;
        settings.profiles.check_default(&path)?;
        Ok(Self { settings, source, warnings, merged })
    }

    pub fn engine(&self, adapter: &Adapter) -> Result<Engine> {
        let path = self.source.as_deref().unwrap_or(Path::new(""));
        Ok(Engine::read(adapter, &self.merged).map_err(|cause| invalid(path, Some(adapter.name), &cause))?.0)
    }
}

fn read_layer(path: &Path) -> Result<Value> {
    let text = input::CONFIG.read(path)?;
    let layer =
        if text.trim().is_empty() { Value::Object(Map::new()) } else { input::CONFIG.parse_json(&text, path)? };
    if !layer.is_object() {
        return Err(Error::new(Code::InvalidConfig, format!("{} must hold one JSON object", path.display()))
            .hint("Start from the file that `delegate config init` writes."));
    }
    Ok(layer)
}

/// The layer as our types read it and write it back. A key that does not survive the trip is unknown.
fn understood(layer: &Value, path: &Path) -> Result<Value> {
    let settings: Settings = serde_path_to_error::deserialize(layer).map_err(|cause| invalid(path, None, &cause))?;
    settings.policy.check(path)?;
    settings.profiles.check_variables(path)?;
    let mut understood = serde_json::json!(settings);
    for adapter in harness::ADAPTERS {
        understood[adapter.name] =
            Engine::read(adapter, layer).map_err(|cause| invalid(path, Some(adapter.name), &cause))?.1;
    }
    Ok(understood)
}

fn invalid(path: &Path, engine: Option<&str>, cause: &SettingsError) -> Error {
    let mut segments: Vec<String> = engine.map(str::to_owned).into_iter().collect();
    segments.extend(cause.path().iter().map(ToString::to_string));
    invalid_key(path, &segments.join("."), cause.inner())
}

fn invalid_key(path: &Path, key: &str, problem: impl std::fmt::Display) -> Error {
    let section = key.split('.').next().unwrap_or(key);
    Error::new(Code::invalid_config_section(section), format!("{}: {key}: {problem}", path.display()))
        .hint(format!("Correct {key} in that file, or remove it to get the default."))
}

/// Objects merge key by key. Anything else replaces what was there.
fn merge(base: &mut Value, layer: Value) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            for (key, value) in layer {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, layer) => *base = layer,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_is_every_key_at_its_default() {
        let defaults = understood(&serde_json::json!({}), Path::new("")).unwrap();
        assert_eq!(serde_json::from_str::<Value>(EXAMPLE).unwrap(), defaults);
    }
}
