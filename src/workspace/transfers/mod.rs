//! Finds the user's uncommitted work where an agent has moved or copied it into another file.
//!
//! What it only repeats is its own, as when it follows the user's plan or makes their edit in other files too.
//! [`original`] has the rules that tell the two apart.

mod boilerplate;
mod lockfiles;
mod original;
mod pieces;
mod texts;

use self::boilerplate::Boilerplate;
use self::original::{Gains, Original, UsersFile};
use self::pieces::{Grain, Pieces};
use self::texts::{Reader, Texts};
use crate::git::{self, Files, ObjectStore, Repo};
use crate::model::{Blob, Delta, RepoPath};
use crate::prelude::*;

pub struct Search<'a> {
    /// The files as the user had them.
    pub originals: &'a Files,
    /// Their committed versions.
    pub public: &'a Files,
    /// The commit that the agent began at.
    pub base: Option<&'a str>,
    /// What the agent made of the files that it found.
    pub written: &'a [Delta],
    pub fate: &'a dyn Fn(&RepoPath) -> git::Result<Fate>,
}

/// What has become of an original.
pub enum Fate {
    Untouched,
    /// Empty for one that is gone, or no longer text.
    Text(Vec<u8>),
}

pub struct Transfer<'a> {
    pub from: &'a RepoPath,
    pub to: &'a Delta,
    pub way: Way,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Copy,
    Move,
}

/// One batch of the agent's files.
struct Targets<'a, 'b> {
    written: &'b [&'a Delta],
    texts: Texts,
    gains: [Gains<'a>; 2],
}

impl<'a> Search<'a> {
    /// It may give a pair of files more than once.
    pub fn run(&self, repo: &Repo, store: &ObjectStore) -> git::Result<Vec<Transfer<'a>>> {
        let is_private = |(path, blob): &(&RepoPath, &Blob)| {
            blob.is_file() && self.public.get(*path).is_none_or(|public| public.oid != blob.oid)
        };
        let originals = Vec::from_iter(self.originals.iter().filter(is_private));
        let written = Vec::from_iter(self.written.iter().filter(|it| it.after.as_ref().is_some_and(Blob::is_file)));
        if !written.iter().any(|delta| originals.iter().any(|(path, _)| *path != delta.old_path())) {
            return Ok(Vec::new());
        }
        let users = Vec::from_iter(originals.iter().map(|(path, blob)| [Some(*blob), self.public.get(*path)]));
        let agents = Vec::from_iter(written.iter().map(|delta| [delta.before.as_ref(), delta.after.as_ref()]));
        let reader = Reader::new(repo, store, &[&users[..], &agents].concat())?;
        let renamed = self.written.iter().filter_map(|delta| Some((delta.renamed_from.as_ref()?, &delta.path)));
        let (new_names, mut boilerplate, mut found) =
            (BTreeMap::from_iter(renamed), Boilerplate::new(repo, store, self.base), Vec::new());
        for batch in reader.batches(&agents) {
            let (written, texts) = (&written[batch.clone()], reader.read(&agents[batch])?);
            let targets = Targets { written, gains: Grain::ALL.map(|grain| Gains::of(written, &texts, grain)), texts };
            for batch in reader.batches(&users) {
                let (originals, texts) = (&originals[batch.clone()], reader.read(&users[batch])?);
                found.extend(self.compare(originals, &texts, &targets, &new_names, &mut boilerplate)?);
            }
        }
        Ok(found)
    }

    fn compare(
        &self,
        originals: &[(&'a RepoPath, &Blob)],
        texts: &Texts,
        targets: &Targets<'a, '_>,
        new_names: &BTreeMap<&RepoPath, &RepoPath>,
        boilerplate: &mut Boilerplate,
    ) -> git::Result<Vec<Transfer<'a>>> {
        let mut found = exact_copies(originals, targets.written, texts);
        found.retain(|copy| !boilerplate.has_file(&self.originals[copy.from]));
        for &(path, blob) in originals {
            let Some(text) = texts.of(Some(blob)) else { continue };
            let public = self.public.get(path).map(|public| texts.of(Some(public)).unwrap_or_default());
            let locked =
                lockfiles::with_names_from(path, text, public.unwrap_or_default(), targets.written, &targets.texts);
            found.extend(locked.into_iter().map(|to| Transfer { from: path, to, way: Way::Copy }));
            if targets.gains.iter().any(|gains| gains.have_any_of(text)) {
                let fate = (self.fate)(new_names.get(path).unwrap_or(&path))?;
                found.extend(transfers_of(&UsersFile { path, text, public, fate }, &targets.gains, boilerplate)?);
            }
        }
        found.retain(|transfer| !boilerplate.is_customary(transfer, texts.of(self.originals.get(transfer.from))));
        Ok(found)
    }
}

/// Boilerplate is costly to read, so it serves only to clear what a first look has found.
fn transfers_of<'a>(
    file: &UsersFile<'a, '_>,
    gains: &[Gains<'a>],
    boilerplate: &mut Boilerplate,
) -> git::Result<Vec<Transfer<'a>>> {
    let look = |boilerplate: Option<&Pieces>| {
        Vec::from_iter(
            gains.iter().flat_map(|gains| gains.transfers(file.path, &Original::new(file, gains.grain, boilerplate))),
        )
    };
    let mut found = look(None);
    // The edit of a tracked file is the user's wherever it is moved, however common its words.
    let is_certain = |transfer: &Transfer| file.public.is_some() && transfer.way == Way::Move;
    if !found.iter().all(is_certain) {
        let second = look(Some(boilerplate.of_files_like(file.path)?));
        let confirmed = BTreeSet::from_iter(second.iter().map(|transfer| &transfer.to.path));
        found.retain(|transfer| is_certain(transfer) || confirmed.contains(&transfer.to.path));
    }
    Ok(found)
}

fn exact_copies<'a>(originals: &[(&'a RepoPath, &Blob)], written: &[&'a Delta], texts: &Texts) -> Vec<Transfer<'a>> {
    let has_content = |blob| texts.of(Some(blob)).is_none_or(|text| !text.trim_ascii().is_empty());
    let by_content = originals.iter().filter(|(_, blob)| has_content(blob)).map(|(path, blob)| (&blob.oid, *path));
    let by_content = BTreeMap::from_iter(by_content);
    let copy = |&to: &&'a Delta| {
        let after = to.after.as_ref()?;
        // A text that was there may only have got the same edit as its twin, so its pieces decide.
        let is_new = to.before.as_ref().is_none_or(|before| before.oid != after.oid && texts.of(Some(after)).is_none());
        Some(Transfer { from: by_content.get(&after.oid).filter(|_| is_new)?, to, way: Way::Copy })
    };
    written.iter().filter_map(copy).collect()
}
