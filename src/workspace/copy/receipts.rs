//! Which files of a kept copy can be trusted.
//!
//! Each copied file leaves a receipt: a hash of its path and of how it looked on both sides. A file is
//! left in place only if it gives the same receipt now, so lost or damaged receipts only cost time.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::inventory::{File, Folder};
use crate::files::{Stamp, remove};
use crate::prelude::*;

const NAME: &str = "receipts";

#[derive(Clone, Copy)]
pub struct Receipt {
    hash: u64,
    copied_at: (i64, u32),
}

impl Receipt {
    pub fn new(folder: &[u8], file: &File, copy: &Stamp) -> Self {
        Self::of((folder, file.name, file.origin, file.inert, words(&file.stamp)), copy)
    }

    /// For a file that is in no inventory.
    pub fn for_copy(path: &Path, original: &Stamp, copy: &Stamp) -> Self {
        Self::of((path.as_os_str(), words(original)), copy)
    }

    /// Says that a folder holds no name but the wanted ones. Adding a name would change its ctime.
    pub fn for_listing(path: &[u8], folder: &Folder, copy: &Stamp) -> Self {
        let names: Vec<&[u8]> = folder.files.iter().map(|file| file.name).collect();
        Self::of((path, names, &folder.subfolders), copy)
    }

    fn of(wanted: impl Hash, copy: &Stamp) -> Self {
        Self { hash: BuildHasherDefault::<DefaultHasher>::new().hash_one((wanted, words(copy))), copied_at: copy.ctime }
    }
}

/// A stamp in one piece, which hashes several times faster than field by field.
fn words(stamp: &Stamp) -> [u64; 6] {
    let Stamp { mode, size, inode, mtime, ctime } = *stamp;
    let nanoseconds = u64::from(mtime.1) << 32 | u64::from(ctime.1);
    [mode.into(), size, inode, mtime.0.cast_unsigned(), ctime.0.cast_unsigned(), nanoseconds]
}

/// The receipts' hashes.
#[derive(Default)]
pub struct Receipts(HashSet<u64>);

impl Receipts {
    pub fn read(slot: &Path) -> Self {
        let bytes = fs::read(slot.join(NAME)).unwrap_or_default();
        Self(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    pub fn has(&self, receipt: Receipt) -> bool {
        self.0.contains(&receipt.hash)
    }

    pub fn write(slot: &Path, receipts: &[Receipt]) -> io::Result<()> {
        let path = slot.join(NAME);
        remove(&path)?;
        let mut file = fs::File::create(&path)?;
        // The child could rewrite a file within the tick in which it was copied, and leave its ctime as it is.
        let now = Stamp::of(&rustix::fs::fstat(&file)?).ctime;
        let settled = receipts.iter().filter(|receipt| receipt.copied_at < now);
        io::Write::write_all(&mut file, &settled.flat_map(|receipt| receipt.hash.to_le_bytes()).collect::<Vec<u8>>())
    }
}
