//! Which symlinks may be carried into a copy.

use std::collections::VecDeque;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::FileType;

use super::inventory::{Inventory, join, split};
use crate::files::Stamp;
use crate::model::path_of;

pub const PLACEHOLDER: &str = "This was a symlink to something outside the copied files, so it was not carried over.\n";

/// The kernel's own limit, which ends a loop.
const MOST_HOPS: usize = 40;

/// Whether `link` leads, at every step, only through what the copy will hold. It is followed as the kernel
/// would follow it, since `..` after a symlink is not the folder that the text suggests.
pub fn stays_inside(root: &Path, link: &[u8], inventory: &Inventory) -> bool {
    let (folder, name) = split(link);
    let (mut at, mut steps) = (folder.to_vec(), VecDeque::from([name.to_vec()]));
    let mut hops = 0;
    while let Some(step) = steps.pop_front() {
        let next = match step.as_slice() {
            b"" | b"." => continue,
            b".." if at.is_empty() => return false,
            b".." => split(&at).0.to_vec(),
            name => join(&at, name),
        };
        match inventory.file(&next) {
            Some(file) if file.stamp.kind() == FileType::Symlink => {
                hops += 1;
                let target = std::fs::read_link(root.join(path_of(&next))).ok();
                let Some(target) = target.filter(|target| target.is_relative() && hops <= MOST_HOPS) else {
                    return false;
                };
                for part in target.as_os_str().as_bytes().rsplit(|&byte| byte == b'/') {
                    steps.push_front(part.to_vec());
                }
            }
            Some(_) => at = next,
            None if inventory.folders.contains_key(&next) => at = next,
            // A link that leads nowhere in the source leads nowhere in the copy. Anything else here is ignored.
            None => return Stamp::at(&root.join(path_of(&next))).is_none() && !steps.iter().any(|step| step == b".."),
        }
    }
    true
}
