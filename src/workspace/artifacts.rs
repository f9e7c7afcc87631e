//! Files that a call leaves in its folder, which would otherwise be removed with it.

use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::fs::Access;

use crate::files::create_private_dir;
use crate::prelude::*;

/// The files and symlinks under `folder`, relative to it. Empty folders are no work, and codex leaves some.
pub fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    // A child can replace its folder with a symlink to anywhere.
    if !fs::symlink_metadata(folder).is_ok_and(|metadata| metadata.is_dir()) {
        return Ok(files);
    }
    while let Some(relative) = pending.pop() {
        if rustix::fs::access(folder.join(&relative), Access::READ_OK | Access::EXEC_OK).is_err() {
            fs::set_permissions(folder.join(&relative), fs::Permissions::from_mode(0o700))?;
        }
        for entry in fs::read_dir(folder.join(&relative))? {
            let entry = entry?;
            let (kind, path) = (entry.file_type()?, relative.join(entry.file_name()));
            if kind.is_dir() {
                pending.push(path);
            } else if kind.is_file() || kind.is_symlink() {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Copies `files` from `folder` into `destination`, for the owner's eyes only.
pub fn keep(folder: &Path, files: &[PathBuf], destination: &Path) -> io::Result<()> {
    for file in files {
        let (from, to) = (folder.join(file), destination.join(file));
        to.parent().map_or(Ok(()), create_private_dir)?;
        let metadata = fs::symlink_metadata(&from)?;
        if metadata.is_symlink() {
            symlink(fs::read_link(&from)?, &to)?;
        } else {
            let private = fs::Permissions::from_mode(metadata.permissions().mode() & 0o100 | 0o600);
            if rustix::fs::access(&from, Access::READ_OK).is_err() {
                fs::set_permissions(&from, private.clone())?;
            }
            fs::copy(&from, &to)?;
            fs::set_permissions(&to, private)?;
        }
    }
    Ok(())
}
