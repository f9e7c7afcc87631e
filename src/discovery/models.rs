//! Each harness's own list of models, cached for as long as its version stays the same.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Installation;
use crate::harness::ModelInfo;
use crate::host::Host;
use crate::text::sha256_hex;
use crate::workspace::{Stamp, create_private_dir};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalogue {
    pub version: String,
    pub listed_at: Timestamp,
    pub models: Vec<ModelInfo>,
    /// Of the executable, for those who cannot wait for it to say its version.
    stamp: Option<Stamp>,
}

pub fn cache_dir(host: &Host) -> PathBuf {
    host.cache.join("models")
}

impl Installation<'_> {
    /// Another account may have other models.
    fn cache_file(&self) -> PathBuf {
        let whose = sha256_hex(format!("{:?} {:?} {:?}", self.program.path, self.leading, self.profile).as_bytes());
        cache_dir(self.host).join(format!("{}-{}.json", self.adapter.name, &whose[..12]))
    }

    fn stamp(&self) -> Option<Stamp> {
        Stamp::at(&self.program.path.as_ref()?.canonicalize().ok()?)
    }

    fn stored(&self) -> Option<Catalogue> {
        serde_json::from_slice(&std::fs::read(self.cache_file()).ok()?).ok()
    }

    /// The cached list, if the executable is untouched since. This starts nothing.
    pub fn remembered_models(&self) -> Option<Catalogue> {
        self.stored().filter(|catalogue| catalogue.stamp == self.stamp())
    }

    /// The cached list, if the harness says that it still has that version. A launcher script does not show an upgrade.
    pub fn cached_models(&self) -> Option<Catalogue> {
        self.stored().filter(|catalogue| self.version().is_ok_and(|version| version == catalogue.version))
    }

    /// Asks the harness. If that fails, the cache stays as it was, and nothing that it printed is passed on.
    pub fn list_models(&self) -> Result<Catalogue, String> {
        let listing = self.adapter.facts.listing.as_ref().ok_or("it has no way to list its models")?;
        let version = self.version()?;
        let said = self.ask(listing.args, listing.stdin)?;
        let command = format!("{} {}", self.program.name, listing.args.join(" "));
        let models = said
            .succeeded
            .then(|| (listing.parse)(&said.stdout))
            .flatten()
            .ok_or_else(|| format!("`{command}` gave no list; it may need a login"))?;
        let catalogue = Catalogue { version, listed_at: Timestamp::now(), models, stamp: self.stamp() };
        let save = || {
            let folder = cache_dir(self.host);
            create_private_dir(&folder)?;
            let draft = tempfile::NamedTempFile::new_in(folder)?;
            std::fs::write(&draft, serde_json::to_vec(&catalogue)?)?;
            std::io::Result::Ok(draft.persist(self.cache_file())?)
        };
        // Failing to remember only costs time.
        let _ = save();
        Ok(catalogue)
    }
}
