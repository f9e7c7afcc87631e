//! The instruction files of the package that the user is in. A harness starts at the root, and reads only those there.

use std::io::Read;

use crate::model::Source;
use crate::prelude::*;

const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
/// In all. A file that does not fit is only named.
const MOST_BYTES: usize = 32 << 10;

/// A note for each file in the folders down to the one that the user asked from.
pub fn of_subfolder(source: &Source) -> Vec<String> {
    let mut folders: Vec<&Path> = source.started_in.ancestors().filter(|folder| folder.file_name().is_some()).collect();
    folders.reverse();
    let (mut notes, mut seen, mut room) = (Vec::new(), BTreeSet::new(), MOST_BYTES);
    for path in folders.into_iter().flat_map(|folder| NAMES.map(|name| folder.join(name))) {
        let Some(text) = read(source, &path).filter(|text| !text.is_empty() && seen.insert(text.clone())) else {
            continue;
        };
        match room.checked_sub(text.len()) {
            Some(left) => {
                room = left;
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
