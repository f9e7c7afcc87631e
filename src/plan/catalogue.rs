//! The models that a harness last listed. Discovery asks for them and saves them; planning only reads them.

use super::Program;
use crate::files::Stamp;
use crate::harness::{Adapter, ModelInfo};
use crate::host::Host;
use crate::prelude::*;
use crate::text::sha256_hex;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalogue {
    pub version: String,
    pub listed_at: Timestamp,
    pub models: Vec<ModelInfo>,
    /// Of the executable, for those who cannot wait for it to say its version.
    pub stamp: Option<Stamp>,
}

pub fn cache_dir(host: &Host) -> PathBuf {
    host.cache.join("models")
}

/// Where one program's catalogue is kept.
pub struct Cache<'a> {
    pub file: PathBuf,
    executable: Option<&'a Path>,
}

impl<'a> Cache<'a> {
    /// Another account may have other models.
    pub fn of(adapter: &Adapter, program: &'a Program, leading: &[String], profile: Option<&str>, host: &Host) -> Self {
        let whose = sha256_hex(format!("{:?} {leading:?} {profile:?}", program.path).as_bytes());
        let file = cache_dir(host).join(format!("{}-{}.json", adapter.name, &whose[..12]));
        Self { file, executable: program.path.as_deref() }
    }

    pub fn stamp(&self) -> Option<Stamp> {
        Stamp::at(&self.executable?.canonicalize().ok()?)
    }

    pub fn stored(&self) -> Option<Catalogue> {
        json::from_slice(&std::fs::read(&self.file).ok()?).ok()
    }

    /// The stored list, if the executable is untouched since.
    pub fn remembered(&self) -> Option<Catalogue> {
        self.stored().filter(|catalogue| catalogue.stamp == self.stamp())
    }
}
