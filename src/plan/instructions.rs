//! The project's instruction files, where a harness would not read them itself.

use std::collections::VecDeque;
use std::io::Read;

use crate::model::Source;
use crate::prelude::*;

const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
/// In all. A file that does not fit is only named.
const MOST_BYTES: usize = 32 << 10;

/// A note for each file at the root, for a harness that is kept from the project's settings.
pub fn of_root(source: &Source) -> Vec<String> {
    notes_for(source, NAMES.iter().chain(&[".claude/CLAUDE.md"]).map(PathBuf::from).collect())
}

/// The same for the folders down to the one that the user asked from. A harness starts at the root.
pub fn of_subfolder(source: &Source) -> Vec<String> {
    let folders = Vec::from_iter(source.started_in.ancestors().filter(|folder| folder.file_name().is_some()));
    notes_for(source, folders.iter().rev().flat_map(|folder| NAMES.map(|name| folder.join(name))).collect())
}

fn notes_for(source: &Source, mut pending: VecDeque<PathBuf>) -> Vec<String> {
    let (mut notes, mut seen, mut room) = (Vec::new(), BTreeSet::new(), MOST_BYTES);
    while let Some(path) = pending.pop_front() {
        let Some(text) = read(source, &path).filter(|text| !text.is_empty() && seen.insert(text.clone())) else {
            continue;
        };
        match room.checked_sub(text.len()) {
            Some(left) => {
                room = left;
                // As claude does, for `@docs/style.md`.
                let imports = text.split_whitespace().filter_map(|word| word.strip_prefix('@'));
                pending.extend(imports.filter(|name| name.ends_with(".md")).map(|name| path.with_file_name(name)));
                notes.push(format!("Follow the instructions in {path:?}, which are:\n\n{text}\n"));
            }
            None => notes.push(format!("Read and follow the instructions in {path:?}.")),
        }
    }
    notes
}

fn read(source: &Source, path: &Path) -> Option<String> {
    // A repository's symlink must not bring some other file of the user's into the prompt.
    let real = source.root.join(path).canonicalize().ok()?;
    let is_markdown = real.extension().is_some_and(|extension| extension == "md");
    let mut bytes = Vec::new();
    if real.starts_with(&source.root) && is_markdown && real.is_file() {
        File::open(real).ok()?.take(4 * MOST_BYTES as u64).read_to_end(&mut bytes).ok()?;
    }
    Some(
        encoding_rs::UTF_8
            .decode(&bytes)
            .0
            .replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
            .trim()
            .to_owned(),
    )
}
