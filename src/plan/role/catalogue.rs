//! Where the user keeps roles.

use super::front_matter::Document;
use super::{SKILL_FILE, name_on_disk};
use crate::files::entries;
use crate::host::Host;
use crate::input;
use crate::prelude::*;
use crate::text::{gist, nearest};

/// Links are followed, so this is what ends a loop of them.
const DEEPEST_FOLDER: usize = 4;

fn own_folder(host: &Host) -> PathBuf {
    host.home.join(".delegate/roles")
}

/// Our own come first. One of claude's agents goes by the name in its front matter, as it does there.
pub fn all(host: &Host) -> BTreeMap<String, PathBuf> {
    let mut roles = BTreeMap::new();
    for (name, path) in own(host).into_iter().chain(claudes(host)) {
        roles.entry(name).or_insert(path);
    }
    roles
}

pub fn find(name: &str, host: &Host) -> Result<PathBuf> {
    if let Some((_, path)) = own(host).into_iter().find(|(own, _)| own == name) {
        return Ok(path);
    }
    let roles = all(host);
    let path = roles.get(name).or_else(|| roles.values().find(|path| name_on_disk(path) == name));
    path.cloned().ok_or_else(|| {
        let hint = match nearest(name, roles.keys().map(String::as_str)) {
            Some(meant) => format!("Did you mean {meant}?"),
            None => {
                let path = own_folder(host).join(name).join(SKILL_FILE);
                format!("Write {}, or give a path with a slash in it.", path.display())
            }
        };
        err!(UnknownRole, "no role is named {:?}", gist(name, 80)).hint(hint)
    })
}

fn own(host: &Host) -> Vec<(String, PathBuf)> {
    let file = |place: PathBuf| if place.is_dir() { place.join(SKILL_FILE) } else { place };
    let files = sorted(&own_folder(host)).into_iter().map(file).filter(|path| is_markdown(path));
    files.map(|path| (name_on_disk(&path), path)).collect()
}

fn claudes(host: &Host) -> Vec<(String, PathBuf)> {
    let named = |path: PathBuf| {
        let name = match input::ROLE.read(&path).and_then(|text| Document::parse(&text)) {
            // Such as a README.
            Ok(document) if document.entries.is_empty() => return None,
            Ok(document) => document.text("name"),
            // Using or listing it says what is wrong.
            Err(_) => None,
        };
        Some((name.unwrap_or_else(|| name_on_disk(&path)), path))
    };
    let folder = host.dir("CLAUDE_CONFIG_DIR", ".claude").join("agents");
    markdown_under(&folder, DEEPEST_FOLDER).into_iter().filter_map(named).collect()
}

/// A folder's own files come before those of its subfolders.
fn markdown_under(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let (mut files, others): (Vec<_>, Vec<_>) = sorted(folder).into_iter().partition(|path| is_markdown(path));
    let is_hidden = |path: &&PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    for subfolder in others.iter().filter(|path| depth > 0 && !is_hidden(path)) {
        files.extend(markdown_under(subfolder, depth - 1));
    }
    files
}

fn sorted(folder: &Path) -> BTreeSet<PathBuf> {
    entries(folder).map(|entry| entry.path()).collect()
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md") && path.is_file()
}
