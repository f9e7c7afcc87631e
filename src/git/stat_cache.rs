//! What an index says each file looked like when git wrote it.
//!
//! Git has no command that sets this without reading the file again, and git2 would drop the index's cached trees. So
//! the few fields are read and changed in place, in an index of version 2 or 3 as `gitformat-index(5)` describes it.

use std::ops::Range;

use rustix::fs::Stat;
use sha1::{Digest, Sha1};
use sha2::Sha256;

use crate::files::Stamp;
use crate::prelude::*;

const HEADER_BYTES: usize = 12;
/// Ten numbers of 32 bits start an entry. These are their places.
const STAT_BYTES: usize = 40;
const CTIME: usize = 0;
const MTIME: usize = 2;
const DEVICE: usize = 4;
const INODE: usize = 5;
const OWNER: usize = 7;
const GROUP: usize = 8;
const SIZE: usize = 9;
/// In an entry's flags: more flags follow, such as that of a file outside a sparse checkout.
const EXTENDED: u8 = 0x40;
const SHA1_BYTES: usize = 20;

pub struct StatCache {
    bytes: Vec<u8>,
    hash_bytes: usize,
    /// Where each entry starts, and where its path is.
    entries: Vec<(usize, Range<usize>)>,
    /// When the index was written.
    pub written: (i64, u32),
}

#[derive(Clone, Copy)]
pub struct CachedFile<'a> {
    pub path: &'a [u8],
    /// Its place in the index.
    pub number: usize,
    stat: &'a [u8],
}

impl StatCache {
    /// `commit` is any id from the same repository, and tells the kind of hash.
    pub fn read(index: &Path, commit: &str) -> Option<Self> {
        let (written, bytes, hash_bytes) = (Stamp::at(index)?.mtime, fs::read(index).ok()?, commit.len() / 2);
        let [b'D', b'I', b'R', b'C', 0, 0, 0, 2 | 3, count @ ..] = *bytes.first_chunk::<HEADER_BYTES>()? else {
            return None;
        };
        let (mut entries, mut start) = (Vec::new(), HEADER_BYTES);
        for _ in 0..u32::from_be_bytes(count) {
            let flags = start + STAT_BYTES + hash_bytes;
            let is_extended = bytes.get(flags)? & EXTENDED != 0;
            let path = flags + if is_extended { 4 } else { 2 };
            let end = path + memchr::memchr(0, bytes.get(path..)?)?;
            entries.push((start, path..end));
            start += (end + 1 - start).next_multiple_of(8);
        }
        (start + hash_bytes <= bytes.len()).then_some(Self { bytes, hash_bytes, entries, written })
    }

    /// In the order of their paths.
    pub fn files(&self) -> impl ExactSizeIterator<Item = CachedFile<'_>> {
        (0..self.entries.len()).map(|number| self.file(number))
    }

    pub fn file(&self, number: usize) -> CachedFile<'_> {
        let (start, path) = self.entries[number].clone();
        CachedFile { path: &self.bytes[path], number, stat: &self.bytes[start..start + STAT_BYTES] }
    }

    /// Git will take these files, each given by its number, to have the content that the index names.
    pub fn save_with(mut self, stats: impl Iterator<Item = (usize, Stat)>, index: &Path) -> io::Result<()> {
        for (number, stat) in stats {
            let fields = self.bytes[self.entries[number].0..].as_chunks_mut().0;
            let others = [(DEVICE, stat.st_dev as u32), (OWNER, stat.st_uid), (GROUP, stat.st_gid)];
            for (place, value) in fields_of(&Stamp::of(&stat)).into_iter().chain(others) {
                fields[place] = value.to_be_bytes();
            }
        }
        let end = self.bytes.len() - self.hash_bytes;
        let (content, checksum) = self.bytes.split_at_mut(end);
        match self.hash_bytes {
            SHA1_BYTES => checksum.copy_from_slice(&Sha1::digest(content)),
            _ => checksum.copy_from_slice(&Sha256::digest(content)),
        }
        let draft = index.with_added_extension("new");
        fs::write(&draft, &self.bytes).and_then(|()| fs::rename(&draft, index))
    }
}

impl CachedFile<'_> {
    /// To the nanosecond, where git goes by whole seconds.
    pub fn looks_like(&self, stamp: &Stamp) -> bool {
        fields_of(stamp).iter().all(|&(place, value)| self.field(place) == value)
    }

    pub fn is_same_file(&self, stamp: &Stamp) -> bool {
        (self.field(INODE), self.field(SIZE)) == (stamp.inode as u32, stamp.size as u32)
    }

    pub fn modified_second(&self) -> i64 {
        self.field(MTIME).into()
    }

    fn field(&self, place: usize) -> u32 {
        u32::from_be_bytes(self.stat.as_chunks().0[place])
    }
}

/// Git keeps the low 32 bits of each.
fn fields_of(&Stamp { size, inode, mtime, ctime, .. }: &Stamp) -> [(usize, u32); 6] {
    [
        (CTIME, ctime.0 as u32),
        (CTIME + 1, ctime.1),
        (MTIME, mtime.0 as u32),
        (MTIME + 1, mtime.1),
        (INODE, inode as u32),
        (SIZE, size as u32),
    ]
}
