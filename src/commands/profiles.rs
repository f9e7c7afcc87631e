//! `profiles`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Session;
use crate::config::{self, Config};
use crate::error::Result;
use crate::host::Host;
use crate::output::{Page, Reply, View};
use crate::workspace::Source;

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

pub fn run(session: &Session) -> Result<Reply> {
    Source::locate(session.global.cwd.as_deref())?;
    let host = Host::current()?;
    let config = Config::load(&host)?;
    let (config_source, Config { settings, mut warnings, .. }) = (config.source_name(), config);
    warnings.extend(config::require_overlay(&host).err().map(|error| error.message));
    let selected = settings.profiles.select(session.global.auth_profile.as_deref(), &host, &mut warnings)?;
    let (profile, source, env) =
        selected.map(|profile| (Some(profile.name), Some(profile.source), profile.env)).unwrap_or_default();

    Ok(session.presenter.reply(&Profiles {
        profile,
        source,
        env_keys: env.keys().cloned().collect(),
        env,
        config_source,
        warnings,
    }))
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
