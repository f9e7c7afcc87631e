//! The rules by which what a file has gained came from one of the user's. All numbers are of letters and digits.

use super::boilerplate::without_snippets;
use super::pieces::{Grain, Piece, Pieces, weight};
use super::{Fate, Texts, Transfer, Way};
use crate::model::{Delta, RepoPath};
use crate::prelude::*;

/// A shorter passage may have left one file and come to another by chance. `git blame -C` takes the same number.
const TELLING_PASSAGE: usize = 40;
/// The same, where the passage is most of the user's work.
const TELLING_WHOLE: usize = 20;
/// With this much of the committed text around it, an edit was copied along and not made again.
const TELLING_CONTEXT: usize = 80;
/// A passage of the user's that is as long as this is theirs wherever it stands. It is about five lines of code.
const LONG_PASSAGE: usize = 160;

/// What the agent's files have gained.
pub struct Gains<'a> {
    pub grain: Grain,
    targets: Vec<Target<'a>>,
    /// The files that patches among them are of, under each name that a prefix such as `b/` leaves, with the patch's place.
    patched: BTreeSet<(Vec<u8>, usize)>,
    /// Sorted, each with the place of its target.
    pieces: Vec<(Piece, usize)>,
}

struct Target<'a> {
    delta: &'a Delta,
    /// The weight of what it has gained, if it has lost nothing.
    only_added: Option<usize>,
}

pub struct UsersFile<'a, 't> {
    pub path: &'a RepoPath,
    pub text: &'t [u8],
    /// Its committed version. `None` if it is untracked.
    pub public: Option<&'t [u8]>,
    pub fate: Fate,
}

/// A file of the user's, in pieces.
pub struct Original {
    /// Each once, in the order of the file.
    pieces: Vec<Piece>,
    /// Those of its committed version. The rest are private.
    public: Pieces,
    /// Those that it no longer has.
    gone: Pieces,
    weight: usize,
    private_gone: usize,
    /// [`TELLING_WHOLE`], or nothing where only what is particular to the file is left of it.
    least_telling: usize,
}

/// Of some pieces of an original.
#[derive(Clone, Copy)]
struct Weights {
    all: usize,
    private: usize,
}

impl<'a> Gains<'a> {
    pub fn of(written: &[&'a Delta], texts: &Texts, grain: Grain) -> Self {
        let (mut targets, mut pieces, mut patched) = (Vec::new(), Vec::new(), BTreeSet::new());
        for &delta in written {
            let Some(sides) = texts.of(delta.before.as_ref()).zip(texts.of(delta.after.as_ref())) else { continue };
            let [before, after] = <[_; 2]>::from(sides).map(|text| Pieces::from(grain.cut(text)));
            let gained = after.beyond(&before);
            pieces.extend(gained.iter().map(|piece| (piece, targets.len())));
            let only_added = before.beyond(&after).iter().next().is_none().then(|| weight(gained.iter()));
            patched.extend(files_in_patch(sides.1).map(|name| (name.to_vec(), targets.len())));
            targets.push(Target { delta, only_added });
        }
        pieces.sort_unstable();
        Self { grain, targets, patched, pieces }
    }

    fn targets_with(&self, piece: Piece) -> impl Iterator<Item = usize> {
        let first = self.pieces.partition_point(|(other, _)| *other < piece);
        self.pieces[first..].iter().take_while(move |(other, _)| *other == piece).map(|(_, target)| *target)
    }

    fn have(&self, piece: Piece) -> bool {
        self.targets_with(piece).next().is_some()
    }

    pub fn have_any_of(&self, text: &[u8]) -> bool {
        self.grain.cut(text).into_iter().any(|piece| self.have(piece))
    }

    pub fn transfers(&self, from: &'a RepoPath, original: &Original) -> Vec<Transfer<'a>> {
        let in_any = Vec::from_iter((0..original.pieces.len()).filter(|place| self.have(original.pieces[*place])));
        let patches = self.patched.range((from.0.clone(), 0)..=(from.0.clone(), usize::MAX));
        let patches = Vec::from_iter(patches.map(|(_, target)| *target));
        // Common pieces have many targets. What is not found in all of those together is in none of them.
        if original.how_it_came(&in_any, |_| true).is_none() && patches.is_empty() {
            return Vec::new();
        }
        let mut shared = BTreeMap::<usize, Vec<usize>>::new();
        for place in in_any {
            self.targets_with(original.pieces[place]).for_each(|target| shared.entry(target).or_default().push(place));
        }
        let transfer = |(number, places): (usize, Vec<usize>)| {
            let target = Some(&self.targets[number]).filter(|it| it.delta.old_path() != from)?;
            let is_telling =
                |weight| weight >= original.least_telling || target.only_added.is_some_and(|added| 2 * weight >= added);
            let as_patch = || (patches.contains(&number) && original.weigh(&places).is_some()).then_some(Way::Copy);
            Some(Transfer { from, to: target.delta, way: original.how_it_came(&places, is_telling).or_else(as_patch)? })
        };
        shared.into_iter().filter_map(transfer).collect()
    }
}

fn files_in_patch(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let headers = text.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"+++ "));
    let names = headers.filter_map(|header| header.trim_ascii_end().split(|&byte| byte == b'\t').next());
    names.flat_map(|name| [Some(name), name.splitn(2, |&byte| byte == b'/').nth(1)]).flatten()
}

impl Original {
    /// `boilerplate` is left out of an untracked file. In a tracked one, it is as public as the committed version.
    pub fn new(file: &UsersFile, grain: Grain, boilerplate: Option<&Pieces>) -> Self {
        let (mut pieces, mut least_telling) = (grain.cut(file.text), TELLING_WHOLE);
        let mut public = grain.cut(file.public.unwrap_or_default());
        match (boilerplate, file.public) {
            (Some(common), None) => {
                (pieces, least_telling) = (grain.cut(&without_snippets(file.path, file.text)), 0);
                pieces.retain(|piece| !common.has(*piece));
            }
            (Some(common), Some(_)) => public.extend(pieces.iter().filter(|piece| common.has(**piece))),
            (None, _) => {}
        }
        let gone = match &file.fate {
            Fate::Text(now) => Pieces::from(pieces.clone()).beyond(&grain.cut(now).into()),
            Fate::Untouched => Pieces::default(),
        };
        let (public, mut seen) = (Pieces::from(public), BTreeSet::new());
        pieces.retain(|piece| seen.insert(*piece));
        let private_gone = weight(gone.iter().filter(|piece| !public.has(*piece)));
        Self { pieces, public, gone, weight: weight(seen), private_gone, least_telling }
    }

    /// `places` are those of its pieces that a file has gained. `is_telling` says whether so little can count there.
    fn how_it_came(&self, places: &[usize], is_telling: impl Fn(usize) -> bool) -> Option<Way> {
        let is_move =
            |Weights { all, private }| all >= TELLING_PASSAGE || (2 * private >= self.private_gone && is_telling(all));
        let moved = Vec::from_iter(places.iter().copied().filter(|place| self.gone.has(self.pieces[*place])));
        if self.private_passages(&moved).any(is_move) {
            return Some(Way::Move);
        }
        let is_most_of_it = |Weights { all, .. }| 5 * all >= 4 * self.weight && is_telling(all);
        let is_copied_passage = |Weights { all, private }| {
            private >= LONG_PASSAGE || (private >= TELLING_WHOLE && all - private >= TELLING_CONTEXT)
        };
        (self.weigh(places).is_some_and(is_most_of_it) || self.private_passages(places).any(is_copied_passage))
            .then_some(Way::Copy)
    }

    fn private_passages(&self, places: &[usize]) -> impl Iterator<Item = Weights> {
        places.chunk_by(|one, next| one + 1 == *next).filter_map(|passage| self.weigh(passage))
    }

    /// `None` if they have nothing private.
    fn weigh(&self, places: &[usize]) -> Option<Weights> {
        let pieces = || places.iter().map(|place| self.pieces[*place]);
        let private = weight(pieces().filter(|piece| !self.public.has(*piece)));
        (private > 0).then(|| Weights { all: weight(pieces()), private })
    }
}
