//! Everything outside the request that a plan depends on.

use std::collections::BTreeMap;

use super::{Mode, Request, validate};
use crate::config::{self, Config, Engine};
use crate::error::{Code, Result};
use crate::harness::Adapter;
use crate::host::Host;
use crate::workspace::Source;

pub struct Context {
    pub adapter: &'static Adapter,
    pub config: Config,
    pub source: Source,
    /// With the profile's variables set.
    pub host: Host,
    pub profile: Option<config::Profile>,
    pub(super) engine: Engine,
    pub(super) warnings: Vec<String>,
}

impl Context {
    pub fn gather(request: &Request) -> Result<Self> {
        let host = Host::current()?;
        config::require_overlay(&host)?;
        let config = Config::load(&host)?;
        let adapter = config.adapter(&request.engine, Code::InvalidEngine)?;
        validate::check(request, adapter)?;
        let engine = config.engine(adapter)?;
        let source = Source::locate(request.cwd.as_deref())?;
        if request.mode != Mode::Call {
            Source::refuse_windows_git(&host)?;
        }
        let mut warnings = config.warnings.clone();
        warnings.extend(unapplied_config(&source, &host, &config));
        let profile = config.settings.profiles.select(request.auth_profile.as_deref(), &host, &mut warnings)?;
        profile.as_ref().map_or(Ok(()), |profile| engine.harness.check_profile(profile))?;
        let host = host.with_variables(profile.as_ref().map_or(&BTreeMap::new(), |profile| &profile.env));
        Ok(Self { adapter, config, source, host, profile, engine, warnings })
    }
}

fn unapplied_config(source: &Source, host: &Host, config: &Config) -> Option<String> {
    let path = source.root.join(crate::store::FOLDER).join("config.json").canonicalize().ok()?;
    let is_applied = [Some(&config::user_path(host)), config.source.as_ref()]
        .into_iter()
        .flatten()
        .any(|applied| applied.canonicalize().is_ok_and(|applied| applied == path));
    (!is_applied).then(|| {
        format!(
            "{} is not applied, as a repository may not configure delegate; to trust it, name it in DELEGATE_CONFIG",
            path.display()
        )
    })
}
