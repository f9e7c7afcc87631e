//! Where the user keeps roles.

use super::front_matter::Document;
use super::{SKILL_FILE, name_on_disk};
use crate::files::entries;
use crate::host::{Host, resolve_existing};
use crate::input;
use crate::prelude::*;
use crate::text::{gist, nearest};

/// Links are followed, so this is what ends a loop of them.
const DEEPEST_FOLDER: usize = 4;

fn own_folder(host: &Host) -> PathBuf {
    host.home.join(".delegate/roles")
}

/// Our own come first. One of claude's agents goes by the name in its front matter, as it does there.
pub fn all(host: &Host) -> BTreeMap<String, Result<PathBuf>> {
    let (mut roles, agents) = (BTreeMap::new(), claudes(host));
    for (name, path) in own(host) {
        roles.entry(name).or_insert(Ok(path));
    }
    for (name, path) in &agents {
        let namesakes = agents.iter().filter(|(other, _)| other == name);
        roles.entry(name.clone()).or_insert_with(|| alone(name, path, namesakes));
    }
    roles
}

/// To pick one of two files might be to pick the one without limits. A link to the same file is no rival.
fn alone<'a>(name: &str, path: &Path, mut namesakes: impl Iterator<Item = &'a (String, PathBuf)>) -> Result<PathBuf> {
    let Some((_, rival)) = namesakes.find(|(_, other)| resolve_existing(other) != resolve_existing(path)) else {
        return Ok(path.to_owned());
    };
    Err(err!(InvalidRole, "both {} and {} are named {:?}", path.display(), rival.display(), gist(name, 80))
        .hint("Rename one, or give --role a path."))
}

pub fn find(name: &str, host: &Host) -> Result<PathBuf> {
    if let Some((_, path)) = own(host).into_iter().find(|(own, _)| own == name) {
        return Ok(path);
    }
    let mut roles = all(host);
    let by_file_name = || {
        let files: Vec<_> = claudes(host).into_iter().filter(|(_, path)| name_on_disk(path) == name).collect();
        files.first().map(|(_, path)| alone(name, path, files.iter()))
    };
    roles.remove(name).or_else(by_file_name).unwrap_or_else(|| {
        let hint = match nearest(name, roles.keys().map(String::as_str)) {
            Some(meant) => format!("Did you mean {meant}?"),
            None => {
                let path = own_folder(host).join(name).join(SKILL_FILE);
                format!("Write {}, or give a path with a slash in it.", path.display())
            }
        };
        Err(err!(UnknownRole, "no role is named {:?}", gist(name, 80)).hint(hint))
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
