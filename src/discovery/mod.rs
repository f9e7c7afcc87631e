//! What the installed harnesses say of themselves. It advises, and never blocks a launch.

mod aliases;
pub mod health;

pub use self::aliases::{Alias, aliases, levels};
use crate::config::{Config, Engine};
use crate::files::replace_whole;
use crate::harness::Adapter;
use crate::host::Host;
use crate::plan::Program;
use crate::plan::catalogue::{Cache, Catalogue};
use crate::prelude::*;
use crate::probe::{self, Response};
use crate::text::gist;

/// Several harnesses starting at once on a small machine can take this long.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// The config and the machine, as a launch under one profile would see them.
pub struct Machine {
    pub config: Config,
    pub host: Host,
    pub profile: Option<String>,
    pub warnings: Vec<String>,
    /// For each question to a harness.
    pub patience: Duration,
}

impl Machine {
    pub fn gather(auth_profile: Option<&str>) -> Result<Self> {
        let host = Host::current()?;
        let config = Config::load(&host)?;
        let mut warnings = config.warnings.clone();
        let profile = config.settings.profiles.select(auth_profile, &host, &mut warnings)?;
        let (profile, env) = profile.map(|profile| (profile.name, profile.env)).unzip();
        Ok(Self { config, host: host.with_variables(&env.unwrap_or_default()), profile, warnings, patience: PATIENCE })
    }

    /// The named engine, or else all.
    pub fn engines(&self, name: Option<&str>) -> Result<Vec<(Installation<'_>, Engine)>> {
        let look_up = |name: &str| {
            let adapter = self.config.adapter(name, Code::InvalidEngine)?;
            let engine = self.config.engine(adapter)?;
            let (program, leading) = Program::find(adapter, &engine, &self.host, false);
            let (host, profile, patience) = (&self.host, self.profile.as_deref(), self.patience);
            Ok((Installation { adapter, program, leading, host, profile, patience }, engine))
        };
        name.map_or_else(|| self.config.engine_names(), |name| vec![name]).into_iter().map(look_up).collect()
    }
}

/// An engine's program, which may not be there.
pub struct Installation<'a> {
    pub adapter: &'static Adapter,
    pub program: Program,
    pub leading: Vec<String>,
    pub host: &'a Host,
    pub profile: Option<&'a str>,
    pub patience: Duration,
}

impl Installation<'_> {
    pub fn is_present(&self) -> bool {
        self.program.path.is_some()
    }

    fn ask(&self, args: &[&str], stdin: &str) -> Result<Response, String> {
        let program = self.program.path.as_ref().ok_or_else(|| format!("{} is not installed", self.program.name))?;
        let args: Vec<&str> = self.leading.iter().map(String::as_str).chain(args.iter().copied()).collect();
        probe::ask(self.host, program, &args, stdin, self.patience)
    }

    /// The first word of `--version` that reads as one.
    pub fn version(&self) -> Result<String, String> {
        let said = self.ask(&["--version"], "");
        if let Some(path) = &self.program.path {
            let version = said.as_ref().ok().filter(|said| said.succeeded).map_or("", |said| &said.stdout);
            probe::note_version(self.host, path, &self.leading, version);
        }
        let Response { succeeded, stdout, stderr } = said?;
        if !succeeded {
            let said = gist(if stderr.trim().is_empty() { &stdout } else { &stderr }, 200);
            return Err(format!("--version failed{}{said}", if said.is_empty() { "" } else { ": " }));
        }
        if let Some(mistake) = self.program.mistake(self.adapter, &stdout) {
            return Err(mistake);
        }
        let mut words = stdout.split([' ', '\n', '/', '(', ')']).map(|word| word.trim().trim_start_matches('v'));
        let version = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.'));
        Ok(gist(version.unwrap_or(&stdout).trim_end_matches('.'), 40))
    }

    fn cache(&self) -> Cache<'_> {
        Cache::of(self.adapter, &self.program, &self.leading, self.profile, self.host)
    }

    /// The cached list, if the executable is untouched since. This starts nothing.
    pub fn remembered_models(&self) -> Option<Catalogue> {
        self.cache().remembered()
    }

    /// The cached list, if the harness says that it still has that version. A launcher script does not show an upgrade.
    pub fn cached_models(&self) -> Option<Catalogue> {
        self.cache().stored().filter(|catalogue| self.version().is_ok_and(|version| version == catalogue.version))
    }

    /// Asks the harness. If that fails, the cache stays as it was, and nothing that it printed is passed on.
    pub fn list_models(&self) -> Result<Catalogue, String> {
        let listing = self.adapter.facts.listing.as_ref().ok_or("it has no way to list its models")?;
        let version = self.version()?;
        let said = self.ask(listing.args, listing.stdin)?;
        let command = format!("{} {}", self.program.name, listing.args.join(" "));
        let models = if said.succeeded { (listing.parse)(&said.stdout) } else { None };
        let models = models.ok_or_else(|| format!("`{command}` gave no list; it may need a login"))?;
        let cache = self.cache();
        let catalogue = Catalogue { version, listed_at: Timestamp::now(), models, stamp: cache.stamp() };
        let save = || replace_whole(&cache.file, &serde_json::to_vec(&catalogue)?);
        // Failing to remember only costs time.
        let _ = save();
        Ok(catalogue)
    }
}
