//! The patch that reviewers read, in parts that each fit a turn.

use std::fmt::Write;

use crate::git::{self, ObjectStore, Repo};
use crate::model::review::Omission;
use crate::model::{Blob, Delta, RepoPath};
use crate::prelude::*;
use crate::text::abridge;

/// With the rest of the prompt, it must stay under the 128 KiB of an argument, as which some harnesses take that.
const PART_BYTES: usize = 64 << 10;
const MOST_PARTS: usize = 64;
const LINE_BYTES: usize = 4 << 10;
const LARGEST_FILE: u64 = 4 << 20;
const FILES_AT_ONCE: usize = 128;
const UNREADABLE: &str = "cannot read the changed files";

#[rustfmt::skip]
const GENERATED_ENDINGS: &[&str] =
    &[".min.js", ".min.css", ".js.map", ".css.map", ".pb.go", ".pb.cc", ".pb.h", "_pb2.py", "_pb2.pyi", "_pb2_grpc.py"];

#[derive(Default)]
pub struct Patch {
    pub parts: Vec<String>,
    pub omitted: Vec<(RepoPath, Omission)>,
}

impl Patch {
    /// A change cannot have an existing file passed over, as only `base` can mark that as generated.
    pub fn of(repo: &Repo, objects: &ObjectStore, base: &str, deltas: &[&Delta]) -> Result<Self> {
        if deltas.is_empty() {
            return Ok(Self::default());
        }
        let marked = objects.marked_generated(repo, base, &Vec::from_iter(deltas.iter().map(|delta| &delta.path)));
        let marked = marked.context(Code::ReviewFailed, UNREADABLE)?;
        let mut patch = Self { parts: vec![String::new()], omitted: Vec::new() };
        for some in deltas.chunks(FILES_AT_ONCE) {
            patch.add_files(repo, objects, some, &marked).context(Code::ReviewFailed, UNREADABLE)?;
            if patch.parts.len() > MOST_PARTS {
                let size = PART_BYTES >> 10;
                return Err(err!(ReviewTooLarge, "the patch needs more than {MOST_PARTS} turns of {size} KiB")
                    .hint("Name some paths after --, or a nearer --base."));
            }
        }
        Ok(patch)
    }

    fn add_files(
        &mut self,
        repo: &Repo,
        objects: &ObjectStore,
        deltas: &[&Delta],
        marked: &BTreeSet<RepoPath>,
    ) -> git::Result<()> {
        let sides = deltas.iter().flat_map(|delta| [&delta.before, &delta.after]);
        let mut oids = Vec::from_iter(sides.map(|side| side.as_ref().map_or("", |blob| blob.oid.as_str())));
        let (sizes, mut omissions) = (objects.sizes(repo, &oids)?, Vec::new());
        for ((delta, oids), sizes) in deltas.iter().zip(oids.chunks_mut(2)).zip(sizes.chunks(2)) {
            let is_large = sizes.iter().any(|&size| size > LARGEST_FILE);
            let omission = by_name(&delta.path)
                .or(marked.contains(&delta.path).then_some(Omission::Generated))
                .or(is_large.then_some(Omission::TooLarge));
            omission.inspect(|_| oids.fill(""));
            omissions.push(omission);
        }
        let contents = objects.blobs(repo, &oids)?;
        for ((delta, sides), omission) in deltas.iter().zip(contents.chunks(2)).zip(omissions) {
            let texts = [(&delta.before, &sides[0]), (&delta.after, &sides[1])].map(|(blob, content)| match blob {
                Some(blob) if blob.is_gitlink() => Some(format!("Subproject commit {}\n", blob.oid).into_bytes()),
                Some(_) => content.clone(),
                None => Some(Vec::new()),
            });
            match (omission, texts) {
                (Some(omission), _) => self.omitted.push((delta.path.clone(), omission)),
                (None, [Some(old), Some(new)]) => match by_content(delta, &old, &new) {
                    Some(omission) => self.omitted.push((delta.path.clone(), omission)),
                    None => self.add(&header(delta), &git::hunks(&old, &new)?),
                },
                (None, _) => self.omitted.push((delta.path.clone(), Omission::Unreadable)),
            }
        }
        Ok(())
    }

    /// A file is split only if it fits no part by itself.
    fn add(&mut self, header: &str, hunks: &str) {
        let mut part = self.parts.pop().unwrap_or_default();
        if !part.is_empty() && part.len() + header.len() + hunks.len() > PART_BYTES {
            self.parts.push(std::mem::take(&mut part));
        }
        part += header;
        for line in hunks.lines().map(|line| abridge(line, LINE_BYTES)) {
            if part.len() + line.len() > PART_BYTES {
                self.parts.push(std::mem::replace(&mut part, format!("{header}[continued from the part before]\n")));
            }
            let _ = writeln!(part, "{line}");
        }
        self.parts.push(part);
    }
}

fn header(delta: &Delta) -> String {
    let name = |side: &str, path: &RepoPath| format!("{side}/{}", path.text().replace(char::is_control, "?"));
    let (old, new) = (name("a", delta.old_path()), name("b", &delta.path));
    let mode = |blob: &Option<Blob>| blob.as_ref().map(|blob| blob.mode);
    let rest = match (mode(&delta.before), mode(&delta.after)) {
        (None, Some(mode)) => format!("new file mode {mode:o}\n--- /dev/null\n+++ {new}"),
        (Some(mode), None) => format!("deleted file mode {mode:o}\n--- {old}\n+++ /dev/null"),
        (Some(from), Some(to)) if from != to => format!("old mode {from:o}\nnew mode {to:o}\n--- {old}\n+++ {new}"),
        _ => format!("--- {old}\n+++ {new}"),
    };
    format!("diff --git {old} {new}\n{rest}\n")
}

fn by_name(path: &RepoPath) -> Option<Omission> {
    let name = path.as_ref().file_name()?.to_str()?;
    if path.is_lockfile() {
        return Some(Omission::LockFile);
    }
    GENERATED_ENDINGS.iter().any(|ending| name.ends_with(ending)).then_some(Omission::Generated)
}

fn by_content(delta: &Delta, old: &[u8], new: &[u8]) -> Option<Omission> {
    // A NUL in a comment must not take a file of text out of the patch.
    if (delta.before.is_none() || old.contains(&0)) && (delta.after.is_none() || new.contains(&0)) {
        return Some(Omission::Binary);
    }
    let says_so = |content: &[u8]| {
        let start = String::from_utf8_lossy(&content[..content.len().min(512)]).to_lowercase();
        let is_mark =
            |line: &str| line.contains("@generated") || (line.contains("generated") && line.contains("do not edit"));
        start.lines().take(5).any(is_mark)
    };
    let is_generated = (delta.before.is_none() || says_so(old)) && (delta.after.is_none() || says_so(new));
    is_generated.then_some(Omission::Generated)
}
