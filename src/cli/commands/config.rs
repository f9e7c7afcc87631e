//! `config set`, `get` and `unset`, `config init`, `config schema` and `config sync-profiles`.

use super::help::Document;
use crate::cli::prelude::*;
use crate::config::{self, EXAMPLE, OVERLAY_PROFILES};
use crate::env_vars::DELEGATE_CONFIG;
use crate::files::create_whole;

#[derive(Debug, Subcommand)]
pub enum ConfigAction {
    /// Set one key of your config
    Set {
        /// With dots, such as work.isolation
        key: String,
        /// Text, JSON, or a list with commas
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Print the value in force of one key
    Get {
        /// With dots, such as work.isolation
        key: String,
    },
    /// Take one key out of your config
    Unset {
        /// With dots, such as work.isolation
        key: String,
    },
    /// Write ~/.delegate/config.json, with every key at its default
    Init {
        /// Replace an existing file, keeping it as a backup
        #[arg(long)]
        force: bool,
    },
    /// Fail on a syntax error, a wrong type or an unknown key
    Check {
        /// Check this file, instead of those in force
        file: Option<PathBuf>,
    },
    /// Print every setting in force, and where it came from
    Show,
    /// Print the JSON Schema of the config
    Schema {
        /// That of input JSON instead
        #[arg(long)]
        input: bool,
        /// That of a line of `logs --json` instead
        #[arg(long, conflicts_with = "input")]
        events: bool,
    },
    /// Write the missing overlay files for AI_PROFILE=work and AI_PROFILE=personal
    SyncProfiles,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    action: &'static str,
    path: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    force: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backup: Option<PathBuf>,
    profile_configs: Overlays,
}

#[derive(Default, Serialize)]
struct Overlays {
    created: Vec<PathBuf>,
    existing: Vec<PathBuf>,
}

pub fn run(app: &App, action: &ConfigAction) -> Result<Reply> {
    let host = Host::current()?;
    let path = host.var(DELEGATE_CONFIG).map_or_else(|| config::user_path(&host), |named| host.expand_home(named));
    let written = match *action {
        ConfigAction::Check { ref file } => return super::config_report::check(app, file.as_deref()),
        ConfigAction::Get { ref key } => return super::config_report::get(app, key),
        ConfigAction::Set { ref key, ref value } => {
            let lower = Vec::from_iter(Some(config::user_path(&host)).filter(|user| *user != path && user.exists()));
            let value = Some(config::edit::set(&path, &lower, key, value)?);
            return Ok(app.presenter.reply(&Edited { key, value, changed: true, path }));
        }
        ConfigAction::Unset { ref key } => {
            return Ok(app.presenter.reply(&Edited {
                key,
                value: None,
                changed: config::edit::unset(&path, key)?,
                path,
            }));
        }
        ConfigAction::Show => return super::config_report::show(app),
        ConfigAction::Schema { input, events } => {
            let schema = match (input, events) {
                (true, _) => config::schema::input(),
                (_, true) => config::schema::events(),
                _ => config::schema::config(),
            };
            return Ok(app.presenter.reply(&Document { text: format!("{schema:#}") }));
        }
        ConfigAction::Init { force } => {
            let backup = init(&path, force)?;
            Written { action: "init", path, force: Some(force), backup, profile_configs: Overlays::default() }
        }
        ConfigAction::SyncProfiles if !path.exists() => {
            return Err(
                err!(ConfigNotFound, "{} does not exist", path.display()).hint("Run `delegate config init` first.")
            );
        }
        ConfigAction::SyncProfiles => {
            Written { action: "sync-profiles", path, force: None, backup: None, profile_configs: sync_overlays(&host)? }
        }
    };
    Ok(app.presenter.reply(&written))
}

/// Returns where the file that it replaced now is.
fn init(path: &Path, force: bool) -> Result<Option<PathBuf>> {
    crate::input::refuse_windows_path(path)?;
    let cannot_write = format!("cannot write {}", path.display());
    let backup = (force && path.is_file())
        .then(|| (1..).map(|number| path.with_added_extension(format!("{number}.bak"))).find(|name| !name.exists()))
        .flatten();
    if let Some(backup) = &backup {
        fs::rename(path, backup).context(Code::InvalidConfig, &cannot_write)?;
    }
    if create_whole(path, EXAMPLE.as_bytes()).context(Code::InvalidConfig, &cannot_write)? {
        return Ok(backup);
    }
    Err(err!(ConfigExists, "{} already exists", path.display())
        .hint("Edit it, or add --force to start again; the old file is kept."))
}

/// Each overlay makes its profile the default. What the base config says of that profile still applies.
fn sync_overlays(host: &Host) -> Result<Overlays> {
    let mut overlays = Overlays::default();
    for name in OVERLAY_PROFILES {
        let path = config::overlay_path(host, name);
        let content = format!("{:#}\n", json!({"profiles": {"default": name, "definitions": {name: {"env": {}}}}}));
        let created = create_whole(&path, content.as_bytes())
            .context(Code::InvalidConfig, format!("cannot write {}", path.display()))?;
        if created { &mut overlays.created } else { &mut overlays.existing }.push(path);
    }
    Ok(overlays)
}

impl View for Written {
    fn text(&self, page: &mut Page) {
        let wrote = self.force.map(|_| &self.path).into_iter().chain(&self.profile_configs.created);
        let kept = self.backup.iter().chain(&self.profile_configs.existing);
        for (verb, path) in wrote.map(|path| ("wrote", path)).chain(kept.map(|path| ("kept", path))) {
            page.block(&format!("{verb} {}", path.display()));
        }
    }
}

#[derive(Serialize)]
struct Edited<'a> {
    key: &'a str,
    value: Option<Value>,
    changed: bool,
    path: PathBuf,
}

impl View for Edited<'_> {
    fn text(&self, page: &mut Page) {
        let (key, path) = (self.key, self.path.display());
        page.block(&match &self.value {
            Some(value) => format!("set {key} to {value} in {path}"),
            None if self.changed => format!("took {key} out of {path}"),
            None => format!("{path} does not set {key}"),
        });
    }
}
