//! Aliases. Each is a file that holds its run's id. None is ever removed, so none is used twice.

use std::io::{ErrorKind, Write};

use super::{Store, mirror};
use crate::model::RunId;
use crate::prelude::*;
use crate::text::is_plain;

impl Store {
    pub(super) fn claim_alias(&self, engine: &str, id: &RunId) -> io::Result<String> {
        let ours = self.section("aliases")?;
        // The Python tool claims its aliases in `.delegate/` in the same way, which keeps ours apart from its.
        let mirrored = self.identity.as_ref().and_then(|_| mirror::create(&self.checkout.root, &["aliases"]).ok());
        let is_taken =
            |claim: &io::Result<File>| claim.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists);
        let mut number = self.aliases_claimed(engine);
        loop {
            number += 1;
            let alias = format!("{engine}-{number}");
            let claim = ours.create_file(&alias);
            if is_taken(&claim) {
                continue;
            }
            match mirrored.as_ref().map(|mirrored| mirrored.create_file(&alias)) {
                Some(copy) if is_taken(&copy) => continue,
                Some(Ok(mut copy)) => _ = writeln!(copy, "{id}"),
                _ => {}
            }
            claim?.write_all(format!("{id}\n").as_bytes())?;
            return Ok(alias);
        }
    }

    /// The claims have no gaps, so the last is found by bisection.
    pub(super) fn aliases_claimed(&self, engine: &str) -> u64 {
        let is_taken = |number: u64| self.claim_path(&format!("{engine}-{number}")).is_some_and(|claim| claim.exists());
        let (mut taken, mut free) = (0, 1);
        while free < 1 << 40 && is_taken(free) {
            (taken, free) = (free, free * 2);
        }
        while free - taken > 1 {
            let middle = taken.midpoint(free);
            *(if is_taken(middle) { &mut taken } else { &mut free }) = middle;
        }
        taken
    }

    /// There is more than one only if several checkouts each had this alias in format 1.
    pub fn runs_with_alias(&self, alias: &str) -> Vec<RunId> {
        let claim = self.claim_path(alias).and_then(|claim| fs::read_to_string(claim).ok()).unwrap_or_default();
        claim.lines().filter_map(|id| id.parse().ok()).collect()
    }

    /// `None` for text that is not safe as a file's name.
    fn claim_path(&self, alias: &str) -> Option<PathBuf> {
        let is_valid = is_plain(alias, "-_");
        is_valid.then(|| self.folder.join("aliases").join(alias))
    }
}
