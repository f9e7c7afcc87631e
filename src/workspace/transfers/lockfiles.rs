//! A package manager writes the user's uncommitted dependencies into the lockfile, which shares no passage with their edit.

use super::texts::Texts;
use crate::model::{Delta, RepoPath};
use crate::prelude::*;

const MANIFESTS: [&str; 8] =
    ["package.json", "Cargo.toml", "pyproject.toml", "Pipfile", "go.mod", "Gemfile", "composer.json", "mix.exs"];

/// Those of `written` that are lockfiles for `manifest`, and have gained a name that only the user's `text` of it has.
pub fn with_names_from<'a>(
    manifest: &RepoPath,
    text: &[u8],
    public: &[u8],
    written: &[&'a Delta],
    texts: &Texts,
) -> Vec<&'a Delta> {
    if !MANIFESTS.iter().any(|name| manifest.as_ref().ends_with(name)) {
        return Vec::new();
    }
    let private = &names_in(text) - &names_in(public);
    let has_gained_one = |delta: &&Delta| {
        let [before, after] =
            [&delta.before, &delta.after].map(|side| names_in(texts.of(side.as_ref()).unwrap_or_default()));
        after.difference(&before).any(|name| private.contains(name))
    };
    // A workspace has one lockfile, above all its packages.
    let is_for_it = |delta: &&Delta| {
        delta.path.is_lockfile() && delta.path.as_ref().parent().is_some_and(|it| manifest.as_ref().starts_with(it))
    };
    written.iter().copied().filter(is_for_it).filter(has_gained_one).collect()
}

fn names_in(text: &[u8]) -> BTreeSet<&[u8]> {
    let words = text.split(|byte| !byte.is_ascii_alphanumeric() && !b"-_".contains(byte));
    words.filter(|word| word.len() > 2 && word[0].is_ascii_alphabetic()).collect()
}
