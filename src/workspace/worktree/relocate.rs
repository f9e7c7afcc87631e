//! Copies one ignored file or symlink into a worktree, such that it no longer leads to anything of the user's.

use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Component;

use crate::host::resolve_existing;
use crate::prelude::*;
use crate::text::shell_word;
use crate::workspace::reroute::{Routes, python};

/// Larger files are programs or data, and not the scripts and settings that installers write.
const LARGEST_TEXT: u64 = 8 << 20;
/// Older kernels cut a script's first line here.
const LONGEST_SHEBANG: usize = 127;
/// Where pip and uv put the address of an editable install.
const ADDRESS_FILE: &str = "direct_url.json";

/// What takes a symlink's place.
pub enum Link {
    To(PathBuf),
    /// A copy of this, which is what it leads to.
    CopyOf(PathBuf),
}

/// For the symlink `from`, which goes to `to`. It has `depth` folders above it that are copied along.
pub fn link(from: &Path, to: &Path, depth: usize, routes: &Routes) -> io::Result<Link> {
    let target = fs::read_link(from)?;
    if target.is_relative() && target.components().filter(|part| *part == Component::ParentDir).count() <= depth {
        return Ok(Link::To(target));
    }
    let target = from.with_file_name("").join(target);
    let real = resolve_existing(&target);
    Ok(match (routes.path(&target), fs::metadata(&real)) {
        // It leads to its own like in another checkout.
        (Some(rerouted), Ok(_)) if rerouted == to => Link::CopyOf(real),
        (Some(rerouted), _) => Link::To(rerouted),
        // A program, such as a virtual environment's Python, finds its libraries by where it really is.
        (None, Ok(found)) if found.is_file() && found.permissions().mode() & 0o111 == 0 => Link::CopyOf(real),
        (None, _) => Link::To(target),
    })
}

/// Whether installers write absolute paths into such a file.
pub fn names_paths(file: &Path) -> bool {
    let (Some(name), Some(folder)) = (file.file_name().and_then(|name| name.to_str()), file.parent()) else {
        return false;
    };
    let is_environment = |top: &Path| python::is_venv(top) || top.join("conda-meta").is_dir();
    python::is_pointer(name)
        || matches!(name, ADDRESS_FILE | "pyvenv.cfg" | ".modules.yaml")
        || name.starts_with(".pnpm-workspace-state")
        || file.ends_with(".bundle/config")
        || folder.ends_with(".bin")
        || (folder.ends_with("bin") && folder.parent().is_some_and(is_environment))
}

/// Copies a file, and reroutes the paths in it if it is text. Gives whether any was.
pub fn copy_rerouted(from: &Path, to: &Path, routes: &Routes) -> io::Result<bool> {
    let found = fs::metadata(from)?;
    let text = (found.len() <= LARGEST_TEXT).then(|| fs::read(from)).transpose()?;
    let rerouted = text.filter(|text| memchr::memchr(0, text).is_none()).and_then(|text| {
        let rerouted = if from.ends_with(ADDRESS_FILE) { routes.for_urls().text(&text) } else { routes.text(&text) };
        (rerouted != text).then(|| with_usable_shebang(&text, rerouted))
    });
    let Some(rerouted) = rerouted else { return fs::copy(from, to).map(|_| false) };
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(to)?;
    file.write_all(&rerouted)?;
    file.set_permissions(found.permissions()).map(|()| true)
}

/// A kernel starts no interpreter whose path is long or has a space. Like pip, we then have the shell start Python.
fn with_usable_shebang(original: &[u8], script: Vec<u8>) -> Vec<u8> {
    let first_line = |text: &[u8]| Some(str::from_utf8(&text[..memchr::memchr(b'\n', text)?]).ok()?.to_owned());
    let Some((old, new)) = first_line(original).zip(first_line(&script)) else { return script };
    let arguments = old.find(' ').map_or("", |space| &old[space..]);
    let is_python = |program: &&str| program.rsplit('/').next().is_some_and(|name| name.starts_with("py"));
    match new.strip_prefix("#!").and_then(|line| line.strip_suffix(arguments)).filter(is_python) {
        Some(python) if python.contains(' ') || new.len() > LONGEST_SHEBANG => {
            let start = format!("#!/bin/sh\n'''exec' {}{arguments} \"$0\" \"$@\"\n' '''", shell_word(python));
            [start.as_bytes(), &script[new.len()..]].concat()
        }
        _ => script,
    }
}
