//! Virtual environments and editable installs, read from their files. No Python is started.

use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use regex::Regex;

use super::OWN_FOLDER;
use crate::env_vars::{PATH, PYTHONUSERBASE, UV_PROJECT_ENVIRONMENT, UV_PYTHON, VIRTUAL_ENV};
use crate::files::entries;
use crate::host::{Host, resolve_existing};
use crate::prelude::*;
use crate::text::sha256_hex;

/// In the home folder: where pipx and uv keep a venv for each tool.
const TOOL_FOLDERS: [&str; 3] = [".local/share/pipx/venvs", ".local/pipx/venvs", ".local/share/uv/tools"];
const VENV_MARK: &str = "pyvenv.cfg";

pub fn is_venv(folder: &Path) -> bool {
    folder.join(VENV_MARK).is_file()
}

/// The venv that `file` marks, if it is such a file.
pub fn venv_marked_by(file: &Path) -> Option<&Path> {
    file.parent().filter(|_| file.ends_with(VENV_MARK))
}

/// The venvs that `python`, pip or uv would use, with symlinks resolved.
pub fn active_venvs(host: &Host) -> BTreeSet<PathBuf> {
    let named = [VIRTUAL_ENV, UV_PROJECT_ENVIRONMENT].into_iter().filter_map(|name| host.var(name)).map(PathBuf::from);
    let first_on_path = pythons(host).next().and_then(|python| prefix_of(&python));
    let for_uv = host
        .var(UV_PYTHON)
        .map(Path::new)
        .into_iter()
        .flat_map(|python| [Some(python.to_owned()), prefix_of(python)])
        .flatten();
    let venvs = named.chain(first_on_path).chain(for_uv).filter(|venv| venv.is_absolute() && is_venv(venv));
    venvs.map(|venv| resolve_existing(&venv)).collect()
}

/// Where in a worktree the copy of a venv from outside the source is.
pub fn place_of_copy(venv: &Path) -> PathBuf {
    Path::new(OWN_FOLDER).join(format!("venv-{}", &sha256_hex(venv.as_os_str().as_bytes())[..8]))
}

/// The installation that a venv was made from.
pub fn base_of(venv: &Path) -> Option<PathBuf> {
    let settings = fs::read_to_string(venv.join(VENV_MARK)).ok()?;
    let home = settings.lines().find_map(|line| line.strip_prefix("home")?.trim_start().strip_prefix('='))?;
    Path::new(home.trim()).parent().map(Path::to_owned)
}

/// A folder or a module that Python imports from where it lies.
pub struct Editable {
    pub path: PathBuf,
    /// The entry of PYTHONPATH that would find it, unless it is imported under another name.
    pub search_folder: Option<PathBuf>,
}

/// Where a venv or an installation may have packages.
pub fn sites_in(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let versions = entries(&prefix.join("lib")).filter(|entry| entry.file_name().as_bytes().starts_with(b"py"));
    versions.flat_map(|version| ["site-packages", "dist-packages"].map(|name| version.path().join(name)))
}

/// Those of a venv or an installation.
pub fn editables_in(prefix: &Path) -> Vec<Editable> {
    let files = sites_in(prefix)
        .flat_map(|site| entries(&site))
        .filter(|file| file.file_name().to_str().is_some_and(is_pointer));
    let files: BTreeSet<PathBuf> = files.map(|file| file.path()).filter(|file| file.is_file()).collect();
    files.iter().flat_map(|file| named_in(file)).collect()
}

/// Those that any Python on PATH, a tool installed for this user, or a program that `script` names may import.
pub fn editables_within_reach(host: &Host, script: &str) -> Vec<Editable> {
    let mut prefixes = active_venvs(host);
    prefixes.extend(TOOL_FOLDERS.iter().flat_map(|folder| entries(&host.home.join(folder))).map(|tool| tool.path()));
    for word in script.split(|c: char| c.is_whitespace() || ";&|()'\"=".contains(c)).filter(|word| !word.is_empty()) {
        let program = if word.contains('/') { Some(host.expand_home(word)) } else { host.find_program(word) };
        let spellings = program
            .filter(|program| program.is_absolute())
            .into_iter()
            .flat_map(|program| [resolve_existing(&program), program]);
        prefixes.extend(spellings.filter_map(|program| prefix_of(&program)).filter(|prefix| is_venv(prefix)));
    }
    for python in pythons(host) {
        let Some(prefix) = prefix_of(&python) else { continue };
        // The stand-ins of pyenv, asdf and mise choose a version only when they run.
        for versions in ["versions", "installs/python"].iter().filter(|_| python.starts_with(prefix.join("shims"))) {
            prefixes.extend(entries(&prefix.join(versions)).map(|version| version.path()));
        }
        prefixes.extend(prefix_of(&resolve_existing(&python)));
        // Where Debian's pip installs to.
        prefixes.extend([prefix.join("local"), prefix]);
    }
    prefixes.insert(host.dir(PYTHONUSERBASE, ".local"));
    prefixes.extend(entries(&host.home.join("Library/Python")).map(|version| version.path()));
    prefixes.iter().flat_map(|prefix| editables_in(prefix)).collect()
}

/// Whether a file of this name in `site-packages` can lead imports elsewhere.
pub fn is_pointer(name: &str) -> bool {
    let is_finder = name.starts_with('_') && name.contains("editable") && name.ends_with(".py");
    is_finder || name.ends_with(".pth") || name.ends_with(".egg-link")
}

fn named_in(file: &Path) -> Vec<Editable> {
    /// A path in quotes, perhaps after the name that it is imported by.
    static MAPPING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?:['"]([0-9A-Za-z_]+)['"][:,] *)?['"](/[^'"\n]+)['"]"#).expect("it is valid"));
    let text = fs::read_to_string(file).unwrap_or_default();
    if file.extension().is_none_or(|extension| extension != "py") {
        let folders = text.lines().filter(|line| line.starts_with('/')).map(|line| PathBuf::from(line.trim_end()));
        return folders.map(|path| Editable { search_folder: Some(path.clone()), path }).collect();
    }
    let editable = |mapping: regex::Captures| {
        let path = Path::new(mapping[2].trim_end_matches("/__init__.py"));
        let has_own_name = mapping.get(1).zip(path.file_stem()).is_some_and(|(name, stem)| name.as_str() == stem);
        Editable { search_folder: path.parent().filter(|_| has_own_name).map(Path::to_owned), path: path.to_owned() }
    };
    MAPPING.captures_iter(&text).map(editable).collect()
}

pub fn is_in_venv(python: &Path) -> bool {
    prefix_of(python).is_some_and(|prefix| is_venv(&prefix))
}

/// Those on PATH, in its order.
pub fn pythons(host: &Host) -> impl Iterator<Item = PathBuf> {
    let folders = std::env::split_paths(host.var(PATH).unwrap_or_default()).filter(|folder| folder.is_absolute());
    folders.filter_map(|folder| ["python3", "python"].iter().map(|name| folder.join(name)).find(|path| path.is_file()))
}

fn prefix_of(python: &Path) -> Option<PathBuf> {
    python.ancestors().nth(2).map(Path::to_owned)
}
