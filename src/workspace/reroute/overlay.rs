//! A venv on top of a Python that is too large to copy, such as a conda environment or the system's. It sees all that is
//! installed there, and takes whatever the run installs.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use super::{OWN_FOLDER, Routes, python};
use crate::env_vars::{CONDA_DEFAULT_ENV, CONDA_PREFIX, PATH, PYTHONUSERBASE, VIRTUAL_ENV};
use crate::files::{entries, remove};
use crate::host::{Host, resolve_existing};
use crate::prelude::*;
use crate::sandbox::Enclosure;
use crate::text::{last_lines, shell_path};

/// Only Python knows what stands behind a shim, and how its vendor lays out a venv.
const MAKE: &str = "import site, sys, sysconfig, venv
venv.create(sys.argv[1], system_site_packages=True, symlinks=True)
print(sys.executable, sysconfig.get_path('scripts'), site.getuserbase(), sep='\\n')";
/// The scripts that installers write are a few lines long.
const LARGEST_SCRIPT: u64 = 16 << 10;
/// These take the prefix that they run in for the installation that they manage.
const MANAGERS: [&str; 2] = ["conda", "mamba"];

fn place_in(worktree: &Path) -> PathBuf {
    worktree.join(OWN_FOLDER).join("python")
}

/// Makes it, unless there is no Python, or the worktree has a copy of the one in use. An error is a warning.
pub fn create(source: &Path, worktree: &Path, routes: &Routes, host: &Host) -> Result<(), String> {
    let is_shared = |first: &PathBuf| !python::is_in_venv(first) && routes.path(first).is_none();
    let Some(first) = python::pythons(host).next().filter(is_shared) else { return Ok(()) };
    let overlay = place_in(worktree);
    fill(&overlay, &first, source, host).map_err(|cause| {
        let _ = remove(&overlay);
        format!("the worktree has no venv of its own, so pip would install into {}: {cause}", first.display())
    })
}

fn fill(overlay: &Path, first: &Path, source: &Path, host: &Host) -> io::Result<()> {
    if overlay.parent().is_some_and(Path::is_symlink) {
        return Err(io::Error::other(format!("{OWN_FOLDER} is a symlink")));
    }
    fs::create_dir_all(overlay)?;
    // A shim goes by the folder that it starts in. `-I` keeps that folder's modules out.
    let made = Enclosure::command(first, &[overlay])?
        .args(["-I", "-c", MAKE])
        .arg(overlay)
        .current_dir(source)
        .stdin(Stdio::null())
        .output()?;
    let printed = String::from_utf8_lossy(&made.stdout);
    let (true, [.., real, scripts, user_base]) =
        (made.status.success(), &*Vec::from_iter(printed.lines().map(Path::new)))
    else {
        return Err(io::Error::other(last_lines(String::from_utf8_lossy(&made.stderr).trim(), 1).to_owned()));
    };
    let folders =
        [Some(&*user_base.join("bin")), Some(*scripts), real.parent()].map(|folder| folder.map(Path::to_owned));
    let folders: BTreeSet<PathBuf> = folders.into_iter().flatten().collect();
    for script in folders.iter().flat_map(|folder| entries(folder)).filter(|file| is_run_by(&file.path(), real)) {
        let name = script.file_name().to_string_lossy().into_owned();
        let is_in_use = |found: PathBuf| {
            resolve_existing(&found) == resolve_existing(&script.path())
                || (found.parent() == first.parent() && first.parent() != real.parent())
        };
        if !MANAGERS.iter().any(|manager| name.starts_with(manager)) && host.find_program(&name).is_some_and(is_in_use)
        {
            wrap(&script.path(), overlay, &name)?;
        }
    }
    keep_user_packages(user_base, overlay)
}

/// Whether `file` is a script that names `python` as its interpreter.
fn is_run_by(file: &Path, python: &Path) -> bool {
    let mut start = Vec::new();
    if !file.metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST_SCRIPT)
        || File::open(file).and_then(|file| file.take(1024).read_to_end(&mut start)).is_err()
    {
        return false;
    }
    let start = String::from_utf8_lossy(&start);
    // The first is how pip starts an interpreter whose path is long or has a space.
    let line = start.strip_prefix("#!/bin/sh\n'''exec' ").or_else(|| start.strip_prefix("#!")).unwrap_or_default();
    let program = shlex::Shlex::new(line.lines().next().unwrap_or_default()).next();
    program.is_some_and(|program| {
        program.contains("/py") && resolve_existing(program.as_ref()) == resolve_existing(python)
    })
}

/// Has the overlay's Python run a script such as `pip` or `pytest`.
fn wrap(script: &Path, overlay: &Path, name: &str) -> io::Result<()> {
    let (python, wrapper) = (overlay.join("bin/python"), overlay.join("bin").join(name));
    if wrapper.symlink_metadata().is_ok() {
        return Ok(());
    }
    fs::write(&wrapper, format!("#!/bin/sh\nexec {} {} \"$@\"\n", shell_path(&python), shell_path(script)))?;
    fs::set_permissions(wrapper, fs::Permissions::from_mode(0o755))
}

/// The overlay takes `pip install --user` too. What the user has installed that way must still be found.
fn keep_user_packages(user_base: &Path, overlay: &Path) -> io::Result<()> {
    for site in python::sites_in(user_base).filter(|site| site.is_dir()) {
        let own = overlay.join(site.strip_prefix(user_base).map_err(io::Error::other)?);
        let line =
            format!("import site; site.ENABLE_USER_SITE and site.addsitedir({})\n", json!(site.to_string_lossy()));
        fs::create_dir_all(&own)?;
        // These are read in the order of their names.
        fs::write(own.join("zz-user.pth"), line)?;
    }
    Ok(())
}

/// That of `worktree`, if it has one and no venv has been activated since.
pub fn in_use(worktree: &Path, host: &Host) -> Option<PathBuf> {
    let is_displaced = || python::pythons(host).next().is_some_and(|first| python::is_in_venv(&first));
    Some(place_in(worktree)).filter(|overlay| python::is_venv(overlay) && !is_displaced())
}

pub fn variables(overlay: &Path, host: &Host) -> Vec<(String, String)> {
    let overlay = overlay.to_string_lossy().into_owned();
    let path = format!("{overlay}/bin:{}", host.var(PATH).unwrap_or_default());
    // uv and poetry would install into such an environment. With none, they keep venvs of their own.
    let is_in_conda = host.var(CONDA_PREFIX).is_some() && host.var(CONDA_DEFAULT_ENV) != Some("base");
    let active = (is_in_conda && host.var(VIRTUAL_ENV).is_none()).then(|| (VIRTUAL_ENV, overlay.clone()));
    let all = [(PATH, path), (PYTHONUSERBASE, overlay)].into_iter().chain(active);
    all.map(|(name, value)| (name.to_owned(), value)).collect()
}
