//! Finds the user's uncommitted work where an agent has moved or copied it into another file.
//!
//! Lines that it only repeats are its own, as when it follows the user's plan or example. They are the user's if they have
//! left the user's file, or are nearly all of it.

use std::collections::{HashMap, HashSet};

use crate::git::{self, Files, ObjectStore, Repo};
use crate::model::{Blob, Delta, RepoPath};
use crate::prelude::*;

/// Of all the texts together. The smallest are read first.
const MOST_BYTES: u64 = 16 << 20;
/// A line that more files have gained says nothing of where it came from. This also keeps the search linear.
const MOST_FILES_WITH_LINE: usize = 20;
/// With fewer letters and digits, lines may be alike by chance. `git blame -C` takes the same number.
const TELLING_PASSAGE: usize = 40;
/// The same for a whole file.
const TELLING_FILE: usize = 20;

/// Without its indentation.
type Line<'a> = &'a [u8];
type Lines<'a> = HashSet<Line<'a>>;

pub struct Search<'a> {
    /// The files as the user had them.
    pub originals: &'a Files,
    /// Their committed versions.
    pub public: &'a Files,
    /// What the agent made of the files that it found.
    pub written: &'a [Delta],
    /// What a file has now, which is nothing if it is gone. `None` if that is as it was.
    pub text_now: &'a dyn Fn(&RepoPath) -> git::Result<Option<Vec<u8>>>,
}

pub struct Transfer<'a> {
    pub from: &'a RepoPath,
    pub to: &'a Delta,
    /// It is a new file with nothing of the agent's.
    pub is_exact_copy: bool,
}

/// A file that the agent wrote.
struct Target<'a> {
    delta: &'a Delta,
    /// The weight of its new lines, if it has lost none.
    only_added: Option<usize>,
}

impl<'a> Search<'a> {
    pub fn run(&self, repo: &Repo, store: &ObjectStore) -> git::Result<Vec<Transfer<'a>>> {
        let is_private = |(path, blob): &(&RepoPath, &Blob)| {
            blob.is_file() && self.public.get(*path).is_none_or(|public| public.oid != blob.oid)
        };
        let originals = Vec::from_iter(self.originals.iter().filter(is_private));
        let written = Vec::from_iter(self.written.iter().filter(|it| it.after.as_ref().is_some_and(Blob::is_file)));
        // With one file, or none, there is nowhere for anything to go.
        if !written.iter().any(|delta| originals.iter().any(|(path, _)| *path != delta.old_path())) {
            return Ok(Vec::new());
        }
        let users = originals.iter().flat_map(|(path, blob)| [Some(*blob), self.public.get(*path)]);
        let agents = written.iter().flat_map(|delta| [delta.before.as_ref(), delta.after.as_ref()]);
        let texts = store.texts_within(repo, users.chain(agents).flatten(), MOST_BYTES)?;
        let text = |blob: Option<&Blob>| blob.map_or(Some(&[][..]), |blob| texts.get(&blob.oid).map(Vec::as_slice));

        let has_content = |blob| text(Some(blob)).is_none_or(|text| !text.trim_ascii().is_empty());
        let by_content = originals.iter().filter(|(_, blob)| has_content(blob)).map(|(path, blob)| (&blob.oid, *path));
        let by_content: BTreeMap<_, _> = by_content.collect();
        let (mut found, mut targets, mut gained_by) = (Vec::new(), Vec::new(), HashMap::<Line, Vec<usize>>::new());
        for delta in written {
            let original =
                delta.after.as_ref().filter(|_| delta.before.is_none()).and_then(|it| by_content.get(&it.oid));
            if let Some(from) = original {
                found.push(Transfer { from, to: delta, is_exact_copy: true });
            } else if let Some((before, after)) = text(delta.before.as_ref()).zip(text(delta.after.as_ref())) {
                let (lost, gained) = lost_and_gained(before, after);
                gained.iter().for_each(|line| gained_by.entry(line).or_default().push(targets.len()));
                targets.push(Target { delta, only_added: lost.is_empty().then(|| weight(gained)) });
            }
        }
        let files_among =
            |numbers: &[usize]| BTreeSet::from_iter(numbers.iter().map(|it| &targets[*it].delta.path)).len();
        let common = gained_by.extract_if(|_, numbers| files_among(numbers) > MOST_FILES_WITH_LINE);
        let common: Lines = common.map(|(line, _)| line).collect();

        let renamed = self.written.iter().filter_map(|delta| Some((delta.renamed_from.as_ref()?, &delta.path)));
        let new_names: BTreeMap<_, _> = renamed.collect();
        for (from, blob) in originals {
            let Some(whole) = text(Some(blob)) else { continue };
            let lines = Vec::from_iter(lines_of(whole).filter(|line| !common.contains(line)));
            let mut shared = BTreeMap::<usize, Vec<usize>>::new();
            for (place, line) in lines.iter().enumerate() {
                let others =
                    gained_by.get(line).into_iter().flatten().filter(|it| targets[**it].delta.old_path() != from);
                others.for_each(|number| shared.entry(*number).or_default().push(place));
            }
            if shared.is_empty() {
                continue;
            }
            let now = (self.text_now)(new_names.get(from).unwrap_or(&from))?;
            let original = Original::new(lines, whole, text(self.public.get(from)), now.as_deref());
            for (number, places) in shared {
                let target = &targets[number];
                if original.is_copied(&places, target) || original.is_moved(&places) {
                    found.push(Transfer { from, to: target.delta, is_exact_copy: false });
                }
            }
        }
        Ok(found)
    }
}

/// A file of the user's. Its methods take the places of those of its lines that one other file has gained.
struct Original<'a> {
    lines: Vec<Line<'a>>,
    weight: usize,
    /// Those that are not committed.
    private: Lines<'a>,
    /// Those that it no longer has.
    gone: Lines<'a>,
    weight_gone: usize,
}

impl<'a> Original<'a> {
    fn new(lines: Vec<Line<'a>>, whole: &'a [u8], public: Option<&'a [u8]>, now: Option<&'a [u8]>) -> Self {
        let lacking_in = |other: &'a [u8]| lost_and_gained(whole, other).0;
        let (private, gone) = (lacking_in(public.unwrap_or_default()), now.map(lacking_in).unwrap_or_default());
        Self { weight: weight(lines.iter().copied()), weight_gone: weight(gone.iter().copied()), lines, private, gone }
    }

    /// `None` if they have nothing private.
    fn weight_at(&self, places: &[usize]) -> Option<usize> {
        let lines = || places.iter().map(|place| self.lines[*place]);
        lines().any(|line| self.private.contains(line)).then(|| weight(lines()))
    }

    fn is_copied(&self, places: &[usize], target: &Target) -> bool {
        self.weight_at(places).is_some_and(|shared| {
            let is_telling = shared >= TELLING_FILE || target.only_added.is_some_and(|added| 2 * shared >= added);
            is_telling && 5 * shared >= 4 * self.weight
        })
    }

    fn is_moved(&self, places: &[usize]) -> bool {
        let moved = Vec::from_iter(places.iter().copied().filter(|place| self.gone.contains(self.lines[*place])));
        let mut passages = moved.chunk_by(|one, next| one + 1 == *next).filter_map(|passage| self.weight_at(passage));
        passages.any(|passage| passage >= TELLING_PASSAGE || 2 * passage >= self.weight_gone)
    }
}

/// Only those that have a letter or a digit.
fn lines_of(text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| line.iter().any(is_telling))
}

fn is_telling(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

/// The letters and digits in the distinct ones.
fn weight<'a>(lines: impl IntoIterator<Item = Line<'a>>) -> usize {
    Lines::from_iter(lines).into_iter().flatten().filter(|byte| is_telling(byte)).count()
}

/// The lines that `old` has more often, and those that `new` has.
fn lost_and_gained<'a>(old: &'a [u8], new: &'a [u8]) -> (Lines<'a>, Lines<'a>) {
    let mut balance = HashMap::<Line, isize>::new();
    for (text, step) in [(old, -1), (new, 1)] {
        lines_of(text).for_each(|line| *balance.entry(line).or_default() += step);
    }
    let with =
        |sign: isize| balance.iter().filter(|(_, count)| count.signum() == sign).map(|(line, _)| *line).collect();
    (with(-1), with(1))
}
