//! `profiles`.

use crate::cli::prelude::*;
use crate::{config, workspace};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Profiles {
    profile: Option<String>,
    source: Option<String>,
    env_keys: Vec<String>,
    env: BTreeMap<String, String>,
    config_source: String,
    warnings: Vec<String>,
}

pub fn run(app: &App) -> Result<Reply> {
    workspace::locate(app.global.cwd.as_deref())?;
    let host = Host::current()?;
    let config = Config::load(&host)?;
    let (config_source, Config { settings, mut warnings, .. }) = (config.source_name(), config);
    warnings.extend(config::require_overlay(&host).err().map(|error| error.to_string()));
    let selected = settings.profiles.select(app.global.auth_profile.as_deref(), &host, &mut warnings)?;
    let (profile, source, env) =
        selected.map(|profile| (Some(profile.name), Some(profile.source), profile.env)).unwrap_or_default();

    let env_keys = env.keys().cloned().collect();
    Ok(app.presenter.reply(&Profiles { profile, source, env_keys, env, config_source, warnings }))
}

impl View for Profiles {
    fn text(&self, page: &mut Page) {
        match (&self.profile, &self.source) {
            (Some(name), Some(source)) => page.field("profile", name).field("chosen by", source),
            _ => page.field("profile", "none"),
        };
        for (name, value) in &self.env {
            page.field("sets", format!("{name}={value}"));
        }
        page.field("config", &self.config_source).warnings(&self.warnings);
    }
}
