//! The project's instructions as the base has them, so that a change cannot rewrite its reviewer's rules.
//!
//! They go into the prompt, and also replace the change's in the reviewer's copy, where a harness reads them by itself.

use crate::git::{self, Edits, NewCommit, ObjectStore, Repo};
use crate::host::normalise;
use crate::model::{Delta, RepoPath, path_of};
use crate::prelude::*;

/// Those that go into the prompt.
const PASTED: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
/// All the files and folders that some harness takes instructions from, in lower case.
#[rustfmt::skip]
const READ_BY_HARNESSES: &[&str] = &[
    "agents.md", "agent.md", "agents.override.md", "claude.md", "claude.local.md", "gemini.md", "grok.md", "kimi.md",
    "copilot-instructions.md", ".cursorrules", ".windsurfrules", ".clinerules", ".mcp.json", "opencode.json",
    "opencode.jsonc", ".agent", ".agents", ".claude", ".codex", ".cursor", ".factory", ".gemini", ".grok", ".kimi",
    ".kimi-code", ".omp", ".opencode", ".pi", ".windsurf", ".qwen", "qwen.md", ".kilo", ".kilocode", "kilo.json",
    "kilo.jsonc",
];
/// As claude has it, for `@docs/style.md`.
const IMPORT_DEPTH: usize = 5;
/// An import of any other file is code, which the reviewer must see as the change has it.
const PROSE: [&str; 4] = [".md", ".mdc", ".rst", ".txt"];

pub struct Instructions {
    /// Those of the root, and of the folders of the changed files.
    pub texts: Vec<(PathBuf, String)>,
    /// See [`crate::model::review::Snapshot::shown`].
    pub shown: String,
}

impl Instructions {
    /// `all` is the whole change, of which `selected` is to be reviewed.
    pub fn read(
        repo: &Repo,
        objects: &ObjectStore,
        [base, head]: [&str; 2],
        all: &[Delta],
        selected: &[&Delta],
    ) -> git::Result<Self> {
        let mut edits = Edits::new();
        let linked = link_targets(repo, objects, base)?;
        let is_read =
            |path: &RepoPath| has_known_name(path) || linked.iter().any(|target| path.as_ref().starts_with(target));
        edits.extend(all.iter().filter(|delta| is_read(&delta.path)).map(|delta| (delta.path.clone(), None)));
        let earlier = all.iter().filter(|delta| is_read(delta.old_path()) && delta.before.is_some());
        edits.extend(earlier.map(|delta| (delta.old_path().clone(), delta.before.clone())));

        let folders = BTreeSet::from_iter(selected.iter().flat_map(|delta| delta.path.as_ref().ancestors().skip(1)));
        let mut pending = Vec::from_iter(folders.iter().flat_map(|folder| PASTED.map(|name| folder.join(name))));
        let mut texts: Vec<(PathBuf, String)> = Vec::new();
        for _ in 0..IMPORT_DEPTH {
            let paths = Vec::from_iter(pending.iter().map(PathBuf::as_path));
            let versions = objects.files_in(repo, base, &paths)?.into_iter().zip(objects.files_in(repo, head, &paths)?);
            let mut imports = Vec::new();
            for (path, (old, new)) in paths.into_iter().zip(versions) {
                if old != new {
                    let blob = old.clone().map(|old| objects.store_file(repo, old)).transpose()?;
                    edits.insert(RepoPath(path.as_os_str().as_encoded_bytes().to_vec()), blob);
                }
                let text = encoding_rs::UTF_8.decode(&old.unwrap_or_default()).0.replace('\r', "").trim().to_owned();
                if !text.is_empty() && texts.iter().all(|(_, seen)| *seen != text) {
                    let names = text.split_whitespace().filter_map(|word| word.strip_prefix('@'));
                    let names = names
                        .map(|name| name.trim_end_matches(['.', ',', ';', ')']))
                        .filter(|name| PROSE.iter().any(|ending| name.ends_with(ending)));
                    imports.extend(names.map(|name| normalise(&path.with_file_name(name))));
                    texts.push((path.to_owned(), text));
                }
            }
            pending = imports;
        }
        if edits.is_empty() {
            return Ok(Self { texts, shown: head.to_owned() });
        }
        let tree = objects.tree_with(repo, Some(head), &edits)?;
        let commit = NewCommit::ours(Some(head), "Restore the instruction files of the base, for the review");
        Ok(Self { texts, shown: objects.commit(repo, &tree, &commit)? })
    }
}

fn has_known_name(path: &RepoPath) -> bool {
    path.text().to_lowercase().split('/').any(|name| READ_BY_HARNESSES.contains(&name))
}

/// The files and folders that instruction files in `commit` are symlinks to, whatever their names.
fn link_targets(repo: &Repo, objects: &ObjectStore, commit: &str) -> git::Result<Vec<PathBuf>> {
    let mut links = objects.files_of(repo, commit)?;
    links.retain(|path, blob| blob.is_symlink() && has_known_name(path));
    let targets = objects.blobs(repo, &Vec::from_iter(links.values().map(|blob| &blob.oid)))?;
    let targets = links
        .keys()
        .zip(targets)
        .filter_map(|(link, target)| Some(link.as_ref().with_file_name("").join(path_of(&target?))));
    // A link to the root would make every file an instruction.
    Ok(targets.map(|target| normalise(&target)).filter(|target| target.file_name().is_some()).collect())
}
