//! The names that `--model` takes, and the efforts that go with each.

use serde::Serialize;

use super::Installation;
use crate::config::{Config, Engine};
use crate::harness::{Efforts, Feature};

/// A name that `--model` takes or, with no model, an engine's own default.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Alias {
    pub alias: String,
    pub provider: &'static str,
    command: String,
    pub available: bool,
    pub safe_supported: bool,
    work_supported: bool,
    pub default_model: Option<String>,
    pub reasoning_efforts: Option<Vec<String>>,
}

pub fn aliases(installation: &Installation, engine: &Engine, config: &Config) -> Vec<Alias> {
    let (name, catalogue) = (installation.adapter.name, installation.remembered_models());
    let entry = |alias: &str, model: Option<&str>, option: String| {
        let listed =
            catalogue.iter().flat_map(|catalogue| &catalogue.models).find(|listed| Some(listed.id.as_str()) == model);
        let declared = model.and_then(|model| config.settings.reasoning.capabilities.get(name)?.get(model));
        Alias {
            alias: alias.to_owned(),
            provider: name,
            command: format!("delegate {name} MODE{option}"),
            available: installation.is_present(),
            safe_supported: installation.adapter.supports(Feature::SafeMode),
            work_supported: true,
            default_model: model.map(str::to_owned),
            reasoning_efforts: match installation.adapter.efforts {
                // Whatever the model could do, the harness has no way to be told.
                Efforts::Unsupported => Some(Vec::new()),
                _ => declared
                    .map(|declared| declared.supported.clone())
                    .or_else(|| listed?.reasoning_efforts.clone())
                    .or_else(|| levels(installation)),
            },
        }
    };
    let named = engine.shared.models.iter().map(|(alias, model)| {
        entry(alias, Some(model.model()), format!(" --model {}", crate::text::shell_word(alias)))
    });
    [entry(name, engine.shared.default_model.as_deref(), String::new())].into_iter().chain(named).collect()
}

/// The efforts that the harness takes, whatever the model.
pub fn levels(installation: &Installation) -> Option<Vec<String>> {
    match installation.adapter.efforts {
        Efforts::Unsupported => Some(Vec::new()),
        Efforts::Levels(levels, _) => Some(levels.iter().map(|&level| level.to_owned()).collect()),
        Efforts::PerModel(_) | Efforts::ByModel => None,
    }
}
