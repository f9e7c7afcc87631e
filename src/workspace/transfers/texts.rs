//! Reads files a batch at a time, so that a search of any size needs little memory.

use std::ops::Range;

use crate::git::{self, ObjectStore, Repo};
use crate::model::Blob;
use crate::prelude::*;

/// Our git takes a larger file for binary too.
const BATCH_BYTES: u64 = 16 << 20;

/// Two versions of a file, which are read together.
pub type Pair<'a> = [Option<&'a Blob>; 2];

pub struct Reader<'a> {
    repo: &'a Repo,
    store: &'a ObjectStore,
    /// Of the blobs that fit in a batch.
    sizes: BTreeMap<&'a str, u64>,
}

/// By their ids.
pub struct Texts(BTreeMap<String, Vec<u8>>);

impl<'a> Reader<'a> {
    pub fn new(repo: &'a Repo, store: &'a ObjectStore, pairs: &[Pair<'a>]) -> git::Result<Self> {
        let mut sizes = store.sizes_of(repo, &Vec::from_iter(pairs.iter().flatten().flatten().copied()))?;
        sizes.retain(|_, size| *size <= BATCH_BYTES);
        Ok(Self { repo, store, sizes })
    }

    fn sized(&self, pairs: &[Pair]) -> Vec<(&'a str, u64)> {
        let known = pairs.iter().flatten().flatten().filter_map(|blob| self.sizes.get_key_value(blob.oid.as_str()));
        known.map(|(oid, size)| (*oid, *size)).collect()
    }

    /// Places in `pairs`.
    pub fn batches(&self, pairs: &[Pair]) -> Vec<Range<usize>> {
        let (mut batches, mut start, mut bytes) = (Vec::new(), 0, 0);
        for (place, pair) in pairs.iter().enumerate() {
            bytes += self.sized(&[*pair]).iter().map(|(_, size)| size).sum::<u64>();
            if bytes >= BATCH_BYTES || place + 1 == pairs.len() {
                batches.push(start..place + 1);
                (start, bytes) = (place + 1, 0);
            }
        }
        batches
    }

    pub fn read(&self, pairs: &[Pair]) -> git::Result<Texts> {
        self.store.texts_of(self.repo, &self.sized(pairs)).map(Texts)
    }
}

impl Texts {
    /// No blob reads as empty. `None` for one that is binary, or too large.
    pub fn of(&self, blob: Option<&Blob>) -> Option<&[u8]> {
        blob.map_or(Some(&[]), |blob| self.0.get(&blob.oid).map(Vec::as_slice))
    }
}
