//! Each harness's own list of models, cached for as long as its version stays the same.

use jiff::Timestamp;

use super::Installation;
use crate::files::replace_whole;
use crate::plan::catalogue::{Cache, Catalogue};

impl Installation<'_> {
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
        let models = said
            .succeeded
            .then(|| (listing.parse)(&said.stdout))
            .flatten()
            .ok_or_else(|| format!("`{command}` gave no list; it may need a login"))?;
        let cache = self.cache();
        let catalogue = Catalogue { version, listed_at: Timestamp::now(), models, stamp: cache.stamp() };
        let save = || replace_whole(&cache.file, &serde_json::to_vec(&catalogue)?);
        // Failing to remember only costs time.
        let _ = save();
        Ok(catalogue)
    }
}
