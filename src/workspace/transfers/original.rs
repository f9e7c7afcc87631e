//! The rules by which what a file has gained came from one of the user's. All numbers are of letters and digits.

use super::pieces::{Grain, Piece, Pieces, weight};
use super::{Now, Texts, Transfer, Way};
use crate::model::{Delta, RepoPath};
use crate::prelude::*;

/// A shorter passage may have left one file and come to another by chance. `git blame -C` takes the same number.
const TELLING_PASSAGE: usize = 40;
/// The same, where the passage is most of the user's work.
pub const TELLING_WHOLE: usize = 20;
/// With this much of the committed text around it, an edit was copied along and not made again.
const TELLING_CONTEXT: usize = 80;

/// What the agent's files have gained.
pub struct Gains<'a> {
    pub grain: Grain,
    targets: Vec<Target<'a>>,
    /// Sorted, each with the place of its target.
    pieces: Vec<(Piece, usize)>,
}

struct Target<'a> {
    delta: &'a Delta,
    /// The weight of what it has gained, if it has lost nothing.
    only_added: Option<usize>,
    /// If it is a patch, the lines that name its files.
    patch_headers: Vec<Vec<u8>>,
}

/// A file of the user's.
pub struct Original {
    /// Each once, in the order of the file.
    pieces: Vec<Piece>,
    /// Those of its committed version. The rest are private.
    public: Pieces,
    /// Those that it no longer has.
    gone: Pieces,
    weight: usize,
    private_gone: usize,
}

/// Of some pieces of an original.
#[derive(Clone, Copy)]
struct Weights {
    all: usize,
    private: usize,
}

impl<'a> Gains<'a> {
    pub fn of(written: &[&'a Delta], texts: &Texts, grain: Grain) -> Self {
        let (mut targets, mut pieces) = (Vec::new(), Vec::new());
        for &delta in written {
            let Some(sides) = texts.of(delta.before.as_ref()).zip(texts.of(delta.after.as_ref())) else { continue };
            let [before, after] = <[_; 2]>::from(sides).map(|text| Pieces::from(grain.cut(text)));
            let gained = after.beyond(&before);
            pieces.extend(gained.iter().map(|piece| (piece, targets.len())));
            let only_added = before.beyond(&after).iter().next().is_none().then(|| weight(gained.iter()));
            let headers = sides.1.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"+++ "));
            targets.push(Target { delta, only_added, patch_headers: headers.map(Vec::from).collect() });
        }
        pieces.sort_unstable();
        Self { grain, targets, pieces }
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

    /// `least` is [`TELLING_WHOLE`], unless chance has been ruled out.
    pub fn transfers(&self, from: &'a RepoPath, original: &Original, least: usize) -> Vec<Transfer<'a>> {
        let in_any = Vec::from_iter((0..original.pieces.len()).filter(|place| self.have(original.pieces[*place])));
        // Common pieces have many targets. What is not found in all of those together is in none of them.
        if original.way_to(&in_any, |_| true).is_none() && !self.targets.iter().any(|target| target.patches(from)) {
            return Vec::new();
        }
        let mut shared = BTreeMap::<usize, Vec<usize>>::new();
        for place in in_any {
            self.targets_with(original.pieces[place]).for_each(|target| shared.entry(target).or_default().push(place));
        }
        let transfer = |(target, places): (usize, Vec<usize>)| {
            let target = Some(&self.targets[target]).filter(|it| it.delta.old_path() != from)?;
            let is_telling = |weight| weight >= least || target.only_added.is_some_and(|added| 2 * weight >= added);
            let as_patch = || (target.patches(from) && original.weigh(&places).is_some()).then_some(Way::Copy);
            Some(Transfer { from, to: target.delta, way: original.way_to(&places, is_telling).or_else(as_patch)? })
        };
        shared.into_iter().filter_map(transfer).collect()
    }
}

impl Target<'_> {
    fn patches(&self, path: &RepoPath) -> bool {
        self.patch_headers.iter().any(|header| memchr::memmem::find(header, &path.0).is_some())
    }
}

impl Original {
    pub fn new(grain: Grain, text: &[u8], public: &[u8], now: &Now, except: &Pieces) -> Self {
        let mut pieces = grain.cut(text);
        pieces.retain(|piece| !except.has(*piece));
        let gone = match now {
            Now::Text(now) => Pieces::from(pieces.clone()).beyond(&grain.cut(now).into()),
            Now::Untouched => Pieces::default(),
        };
        let mut seen = BTreeSet::new();
        pieces.retain(|piece| seen.insert(*piece));
        let public = Pieces::from(grain.cut(public));
        let private_gone = weight(gone.iter().filter(|piece| !public.has(*piece)));
        Self { pieces, public, gone, weight: weight(seen), private_gone }
    }

    /// `places` are those of its pieces that a file has gained. `is_telling` says whether so little can count there.
    fn way_to(&self, places: &[usize], is_telling: impl Fn(usize) -> bool) -> Option<Way> {
        let is_move =
            |Weights { all, private }| all >= TELLING_PASSAGE || (2 * private >= self.private_gone && is_telling(all));
        let moved = Vec::from_iter(places.iter().copied().filter(|place| self.gone.has(self.pieces[*place])));
        if self.private_passages(&moved).any(is_move) {
            return Some(Way::Move);
        }
        let is_most_of_it = |Weights { all, .. }| 5 * all >= 4 * self.weight && is_telling(all);
        let has_context = |Weights { all, private }| all - private >= TELLING_CONTEXT;
        (self.weigh(places).is_some_and(is_most_of_it) || self.private_passages(places).any(has_context))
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
