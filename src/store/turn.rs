//! Whose turn it is to change a checkout's files. With two at once, each would be credited with the other's edits.

use std::io::Write;
use std::os::unix::fs::FileExt;

use super::{Run, Store};
use crate::lock;
use crate::model::RunId;
use crate::prelude::*;
use crate::text::sha256_hex;

/// Once taken, it lasts until it is dropped.
pub struct Turn {
    /// Has the id of the run that took it last.
    file: File,
}

impl Store {
    /// What an agent starts works during that agent's turn, so such commands, with their `parent`, wait only for each other.
    pub fn turn_in(&self, checkout: &Path, parent: Option<&RunId>) -> io::Result<Turn> {
        let name = sha256_hex(format!("{}\0{}", checkout.display(), parent.map_or("", RunId::as_str)).as_bytes());
        Ok(Turn { file: self.section("turns")?.append_to(&name[..16])? })
    }
}

impl Turn {
    pub fn try_take(&self) -> io::Result<bool> {
        lock::try_acquire(&self.file)
    }

    pub fn take(self, store: &Store) -> io::Result<Self> {
        let holder = format!("{} to finish in this checkout", self.holder(store));
        Ok(Self { file: lock::acquire(self.file, holder)? })
    }

    pub fn sign(&mut self, run: &RunId) -> io::Result<()> {
        self.file.set_len(0)?;
        self.file.write_all(run.as_str().as_bytes())
    }

    pub fn last_run(&self, store: &Store) -> Option<Run> {
        let mut id = [0; 64];
        let length = self.file.read_at(&mut id, 0).ok()?;
        store.load(&std::str::from_utf8(&id[..length]).ok()?.parse().ok()?)
    }

    pub fn holder(&self, store: &Store) -> String {
        self.last_run(store).filter(|run| run.is_live).as_ref().map_or("another command", Run::alias).to_owned()
    }
}
