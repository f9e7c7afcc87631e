//! Typed config: the user's files, laid over the defaults.

mod check;
mod defaults;
pub mod edit;
mod engine;
mod files;
mod keys;
mod policy;
mod profiles;
mod sandbox;
pub mod schema;
mod settings;

#[cfg(test)]
pub use self::check::COMMAND_NAMES;

use serde_json::Map;

pub use self::defaults::{Defaults, PROJECT_FILE, ReviewDefaults};
pub use self::engine::{Engine, ModelAlias};
pub use self::files::{EXAMPLE, OVERLAY_PROFILES, overlay_path, require_overlay, user_path};
pub use self::settings::{Capability, Settings};
use crate::harness::{self, Adapter, SettingsError};
use crate::host::Host;
use crate::input;
use crate::prelude::*;
use crate::text::{gist, nearest};

pub struct Config {
    pub settings: Settings,
    /// The topmost file that was applied.
    pub source: Option<PathBuf>,
    pub warnings: Vec<String>,
    /// Those of the warnings that are about a key that nothing knows.
    pub unknown_keys: Vec<String>,
    /// Lowest first.
    layers: Vec<(PathBuf, Value)>,
    merged: Value,
}

impl Config {
    pub fn load(host: &Host) -> Result<Self> {
        Self::from_files(files::layers(host)?)
    }

    pub fn from_files(paths: Vec<PathBuf>) -> Result<Self> {
        Self::from_layers(paths.into_iter().map(|path| read_layer(&path).map(|layer| (path, layer))))
    }

    fn from_layers(read: impl Iterator<Item = Result<(PathBuf, Value)>>) -> Result<Self> {
        let mut merged = Value::Object(Map::new());
        let (mut warnings, mut unknown_keys, mut layers) = (Vec::new(), Vec::new(), Vec::new());
        for layer in read {
            let (path, layer) = layer?;
            merge(&mut merged, layer.clone());
            // What lies below has passed, so a complaint is about this file. It may leave a required key to those.
            let understood = understood(&merged, &path)?;
            check::shapes(&layer, &understood, "", &path)?;
            let (unknown, unsupported) = keys::strays(&layer, &understood, &path);
            warnings.extend(unknown.iter().cloned().chain(unsupported));
            unknown_keys.extend(unknown);
            layers.push((path, layer));
        }
        let source = layers.last().map(|(path, _)| path.clone());
        let path = source.clone().unwrap_or_default();
        let settings: Settings =
            serde_path_to_error::deserialize(&merged).map_err(|cause| invalid(&path, None, &cause))?;
        let mut config = Self { settings, source, warnings, unknown_keys, layers, merged };
        check::references(&config)?;
        let misspelt = check::misspelt_engines(&config);
        config.warnings.extend(misspelt.iter().cloned());
        config.unknown_keys.extend(misspelt);
        Ok(config)
    }

    pub fn defaults(&self) -> Result<Defaults> {
        Defaults::read(&self.settings.work, &self.settings.review, self.source.as_deref().unwrap_or(Path::new("")))
    }

    pub fn source_name(&self) -> String {
        self.source.as_ref().map_or_else(|| "embedded-default".to_owned(), |path| path.display().to_string())
    }

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.layers.iter().map(|(path, _)| path)
    }

    /// Every key, with the value in force.
    pub fn effective(&self) -> Result<Value> {
        understood(&self.merged, self.source.as_deref().unwrap_or(Path::new("")))
    }

    /// The topmost file that sets a key.
    pub fn origin(&self, key: &[&str]) -> Option<&Path> {
        let sets = |layer: &Value| key.iter().try_fold(layer, |value, name| value.get(name)).is_some();
        self.layers.iter().rev().find(|(_, layer)| sets(layer)).map(|(path, _)| path.as_path())
    }

    pub fn engine(&self, adapter: &Adapter) -> Result<Engine> {
        let path = self.source.as_deref().unwrap_or(Path::new(""));
        Ok(read_engine(adapter, &self.merged, path)?.0)
    }

    /// The built-in engines, the presets, and then the user's own.
    pub fn engine_names(&self) -> Vec<&str> {
        let shipped = harness::shipped().map(|adapter| adapter.name);
        let own = &self.settings.engines;
        shipped.filter(|name| !own.contains_key(*name)).chain(own.keys().map(String::as_str)).collect()
    }

    /// `code` is for a name that no engine has.
    pub fn adapter(&self, name: &str, code: Code) -> Result<&'static Adapter> {
        let own = self.settings.engines.get(name).map(|engine| engine.adapter(name));
        own.or_else(|| harness::shipped().find(|adapter| adapter.name == name)).ok_or_else(|| {
            let meant = nearest(name, self.engine_names()).map(|meant| format!("Did you mean {meant}?"));
            let hint = meant.unwrap_or_else(|| format!("The engines are: {}.", self.engine_names().join(", ")));
            Error::new(code, format!("no engine is named {:?}", gist(name, 80))).hint(hint)
        })
    }
}

/// Refuses a name that no engine has. The config is read only if it is not a built-in one.
pub fn check_engine_name(name: &str, code: Code) -> Result<()> {
    harness::find(name).map_or_else(|| Config::load(&Host::current()?)?.adapter(name, code).map(drop), |_| Ok(()))
}

fn read_engine(adapter: &Adapter, config: &Value, path: &Path) -> Result<(Engine, Value)> {
    let key = adapter.section();
    let section = key.split('.').try_fold(config, |section, name| section.get(name));
    Engine::read(adapter, section.unwrap_or(&Value::Object(Map::new())))
        .map_err(|cause| invalid(path, Some(&key), &cause))
}

fn read_layer(path: &Path) -> Result<Value> {
    let text = input::CONFIG.read(path)?;
    let mut layer =
        if text.trim().is_empty() { Value::Object(Map::new()) } else { input::CONFIG.parse_json(&text, path)? };
    crate::numbers::make_whole(&mut layer);
    if !layer.is_object() {
        return Err(err!(InvalidConfig, "{} must hold one JSON object", path.display())
            .hint("Start from the file that `delegate config init` writes."));
    }
    Ok(layer)
}

/// The config as our types read it and write it back. A key that does not survive the trip is unknown.
fn understood(layer: &Value, path: &Path) -> Result<Value> {
    let settings: Settings = serde_path_to_error::deserialize(layer).map_err(|cause| invalid(path, None, &cause))?;
    check::values(&settings, path)?;
    let mut understood = serde_json::json!(settings);
    for (name, engine) in &settings.engines {
        understood["engines"][name] = read_engine(engine.adapter(name), layer, path)?.1;
    }
    for adapter in harness::shipped() {
        understood[adapter.name] = read_engine(adapter, layer, path)?.1;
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
        assert_eq!(json::from_str::<Value>(EXAMPLE).unwrap(), defaults);
    }
}
