//! Which executable a harness is.

use crate::config::Engine;
use crate::harness::Adapter;
use crate::host::Host;
use crate::prelude::*;
use crate::probe;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Program {
    /// As the config gives it, or the harness's other name if only that is installed.
    pub name: String,
    pub config_key: String,
    /// `None` if it is not installed, which only a dry run accepts.
    pub path: Option<PathBuf>,
    /// Says which other program has that name.
    pub mistaken: Option<String>,
}

impl Program {
    /// Also gives the words that the config puts before the adapter's. This starts nothing.
    pub fn find(adapter: &Adapter, engine: &Engine, host: &Host, read_only: bool) -> (Self, Vec<String>) {
        let (key, mut words) =
            engine.harness.command_prefix(read_only).unwrap_or_else(|| ("binary", vec![engine.shared.binary.clone()]));
        let given = if words.is_empty() { String::new() } else { words.remove(0) };
        let names =
            if adapter.is_named(&given) { [Some(adapter.binary), adapter.shared_name] } else { [Some(&*given), None] };
        let locate = |name| Some((name, host.find_program(name).filter(|path| path.to_str().is_some())?));
        let (found, path) = names.into_iter().flatten().find_map(locate).unzip();

        let (name, config_key) = (found.unwrap_or(&given).to_owned(), format!("{}.{key}", adapter.section()));
        (Self { name, config_key, path, mistaken: None }, words)
    }

    /// Without its path if it turns out to be another program, which must not be sent the prompt.
    pub fn confirmed(self, adapter: &Adapter, leading: &[String], host: &Host) -> Self {
        let Some(path) = &self.path else { return self };
        // A bad answer is never taken from memory, since a shim stays the same when what is behind it is mended.
        let is_in_doubt = match probe::known_version(host, path, leading) {
            Some(version) => self.mistake(adapter, &version).is_some(),
            None => adapter.shared_name == Some(&self.name),
        };
        match is_in_doubt.then(|| self.mistake(adapter, &probe::version(host, path, leading))).flatten() {
            Some(mistake) => Self { path: None, mistaken: Some(mistake), ..self },
            None => self,
        }
    }

    /// What is wrong, if `version` is that of another program. One that the user chose may be a fork, by any name.
    pub fn mistake(&self, adapter: &Adapter, version: &str) -> Option<String> {
        let other = adapter.other_product_in(version)?;
        let is_a_harness = crate::harness::ADAPTERS.iter().any(|known| known.other_product_in(other).is_none());
        let path = self.path.as_ref().filter(|_| adapter.is_named(&self.name) || is_a_harness)?;
        Some(format!("{} is not {}: it calls itself {other:?}", path.display(), adapter.title))
    }
}
