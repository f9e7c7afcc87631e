//! Lets a reviewer build and test: the copy gets symlinks to the dependencies that git ignores. The sandbox keeps those
//! read-only, so nothing needs copying.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use crate::files::entries;
use crate::git::Repo;
use crate::model::path_of;
use crate::prelude::*;
use crate::workspace::generated::{Generated, is_generated_module, kind_of};
use crate::workspace::survey::Surveyed;

/// These hold the user's variables or logins too.
const PRIVATE: [&str; 3] = [".direnv", ".bundle", ".terraform"];
/// What bundlers and compilers keep in `node_modules`, and must be able to make anew.
const CACHES: [&str; 4] = [".cache", ".vite", ".vite-temp", ".tmp"];

/// Gives what the links lead to.
pub fn link(surveyed: &Surveyed, source: &Path, copy_root: &Path) -> io::Result<Vec<PathBuf>> {
    let (from, to) = (&surveyed.repo.root, copy_root.join(path_of(&surveyed.prefix)));
    let is_real_folder = |path: &Path| to.join(path).symlink_metadata().is_ok_and(|found| found.is_dir());
    // Git lists the files of a folder that ignores all of itself, as a venv does. Ours is the first that the copy lacks.
    let outermost =
        |path: &'_ Vec<u8>| path_of(path).ancestors().take_while(|up| !is_real_folder(up)).last().map(Path::to_owned);
    let ignored =
        surveyed.status.ignored.iter().filter(|path| !path.ends_with(b"__pycache__") && !path.ends_with(b".o"));
    let mut wanted = BTreeSet::from_iter(ignored.filter_map(outermost));
    wanted.retain(|path| {
        let is_needed = is_generated_module(&from.join(path))
            || kind_of(&from.join(path)) == Some(Generated::Dependencies)
            || path.parent().is_some_and(|folder| folder.ends_with(".yarn"));
        is_needed && !PRIVATE.iter().any(|name| path.ends_with(name)) && to.join(path).symlink_metadata().is_err()
    });
    for path in &wanted {
        if path.ends_with("node_modules") && from.join(path).is_dir() {
            link_packages(&from.join(path), &to.join(path), source, copy_root)?;
        } else {
            symlink(from.join(path), to.join(path))?;
        }
    }
    if let Some(copy) = Repo::at(&to).filter(|_| !wanted.is_empty()) {
        // A rule such as `.venv/` does not match a symlink.
        let mut rules = File::options().create(true).append(true).open(copy.common_dir.join("info/exclude"))?;
        wanted.iter().try_for_each(|path| rules.write_all(&[b"\n/", path.as_os_str().as_bytes()].concat()))?;
    }
    Ok(wanted.iter().map(|path| from.join(path)).collect())
}

/// One link for each package, so that those of the project's own workspace lead into the copy.
fn link_packages(from: &Path, to: &Path, source: &Path, copy_root: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in entries(from).filter(|entry| !CACHES.iter().any(|name| entry.file_name() == *name)) {
        let (name, place) = (entry.file_name(), to.join(entry.file_name()));
        match fs::read_link(entry.path()) {
            Ok(target) => {
                let stays = |real: PathBuf| real.starts_with(source);
                match target.strip_prefix(source) {
                    Ok(inside) => symlink(copy_root.join(inside), place)?,
                    Err(_) if target.is_relative() && stays(crate::host::normalise(&from.join(&target))) => {
                        symlink(target, place)?
                    }
                    Err(_) => symlink(entry.path(), place)?,
                }
            }
            Err(_) if (name == ".bin" || name.as_bytes().starts_with(b"@")) && entry.path().is_dir() => {
                link_packages(&entry.path(), &place, source, copy_root)?
            }
            Err(_) => symlink(entry.path(), place)?,
        }
    }
    Ok(())
}
