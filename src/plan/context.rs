//! Everything outside the request that a plan depends on.

use super::{Parent, Request, validate};
use crate::config::{self, Config, Engine};
use crate::harness::Adapter;
use crate::host::Host;
use crate::model::{MIRROR_FOLDER, Mode, Profile, Source};
use crate::prelude::*;
use crate::store::Store;
use crate::workspace;

pub struct PlanContext {
    pub adapter: &'static Adapter,
    pub config: Config,
    pub source: Source,
    /// With the profile's variables set.
    pub host: Host,
    pub profile: Option<Profile>,
    /// The run that this process is inside.
    pub parent: Option<Parent>,
    pub(super) engine: Engine,
    pub(super) warnings: Vec<String>,
}

impl PlanContext {
    pub fn gather(request: &Request) -> Result<Self> {
        let host = Host::current()?;
        config::require_overlay(&host)?;
        let config = Config::load(&host)?;
        let adapter = config.adapter(&request.engine, Code::InvalidEngine)?;
        validate::check(request, adapter)?;
        let engine = config.engine(adapter)?;
        let source = workspace::locate(request.options.cwd.as_deref())?;
        if request.mode != Mode::Call {
            workspace::refuse_windows_git(&host)?;
        }
        let mut warnings = config.warnings.clone();
        warnings.extend(unapplied_config(&source, &host, &config));
        let profile = config.settings.profiles.select(request.options.auth_profile.as_deref(), &host, &mut warnings)?;
        profile.as_ref().map_or(Ok(()), |profile| engine.harness.check_profile(profile))?;
        let host = host.with_variables(profile.as_ref().map_or(&BTreeMap::new(), |profile| &profile.env));
        Ok(Self { adapter, config, source, host, profile, parent: Parent::find()?, engine, warnings })
    }

    /// A nested run is recorded with its root.
    pub fn store(&self) -> Result<Store> {
        match self.parent.as_ref().and_then(|parent| parent.store.clone()) {
            Some(store) => Ok(store),
            None => Store::find(&self.host, &self.source),
        }
    }
}

fn unapplied_config(source: &Source, host: &Host, config: &Config) -> Option<String> {
    let path = source.root.join(MIRROR_FOLDER).join("config.json").canonicalize().ok()?;
    let is_it = |applied: &PathBuf| applied.canonicalize().is_ok_and(|applied| applied == path);
    let is_applied = is_it(&config::user_path(host)) || config.source.as_ref().is_some_and(is_it);
    let problem = "is not applied, as a repository may not configure delegate; to trust it, name it in DELEGATE_CONFIG";
    (!is_applied).then(|| format!("{} {problem}", path.display()))
}
