//! Texts, cut into pieces that are the same however they are formatted.

use std::hash::{DefaultHasher, Hash, Hasher};

/// What formatters add and take away, besides white space.
const PUNCTUATION: &[u8] = br#"()[]{},;:.'"`\"#;
const TOKENS_IN_PHRASE: usize = 4;

#[derive(Clone, Copy)]
pub enum Grain {
    /// This finds the shortest edits.
    Line,
    /// Each token with those that follow it. This finds lines that were wrapped, joined or partly changed.
    Phrase,
}

/// A hash, with the weight in its low bits, which halves the memory of a search.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Piece(u64);

/// Sorted, and with repeats.
#[derive(Default)]
pub struct Pieces(Vec<Piece>);

impl Grain {
    pub const ALL: [Self; 2] = [Self::Line, Self::Phrase];

    /// In the order of the text. Their weights add up to about its letters and digits.
    pub fn cut(self, text: &[u8]) -> Vec<Piece> {
        let lines = text.split(|&byte| byte == b'\n').map(without_patch_sign).filter(|line| !is_import(line));
        match self {
            Self::Line => {
                let pieces =
                    lines.map(|line| Vec::from_iter(tokens_of(line))).map(|tokens| Piece::new(&tokens, &tokens));
                pieces.filter(|piece| piece.weight() > 0).collect()
            }
            Self::Phrase => {
                let tokens = Vec::from_iter(lines.flat_map(tokens_of));
                tokens.windows(TOKENS_IN_PHRASE).map(|phrase| Piece::new(phrase, &phrase[..1])).collect()
            }
        }
    }
}

fn without_patch_sign(line: &[u8]) -> &[u8] {
    line.strip_prefix(b"+").or(line.strip_prefix(b"-")).unwrap_or(line)
}

/// Files that have nothing else in common have these, in the same order.
fn is_import(line: &[u8]) -> bool {
    let line = line.trim_ascii();
    let has = |part: &str| memchr::memmem::find(line, part.as_bytes()).is_some();
    match line.split(u8::is_ascii_whitespace).next().unwrap_or_default() {
        b"import" | b"#include" => true,
        b"use" | b"using" => line.ends_with(b";"),
        b"from" => has(" import "),
        b"var" | b"let" | b"const" => has("= require("),
        _ => false,
    }
}

/// Words, and each sign of an operator.
fn tokens_of(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let tokens = line.chunk_by(|one, next| is_in_word(one) && is_in_word(next));
    tokens.filter(|token| !token[0].is_ascii_whitespace() && !PUNCTUATION.contains(&token[0]))
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

impl Piece {
    fn new(tokens: &[&[u8]], weighed: &[&[u8]]) -> Self {
        let mut hasher = DefaultHasher::new();
        tokens.hash(&mut hasher);
        let weight: usize = weighed.iter().filter(|token| is_in_word(&token[0])).map(|word| word.len()).sum();
        Self(hasher.finish() << u16::BITS | weight.min(u16::MAX.into()) as u64)
    }

    fn weight(self) -> usize {
        usize::from(self.0 as u16)
    }
}

/// How many letters and digits they stand for.
pub fn weight(pieces: impl IntoIterator<Item = Piece>) -> usize {
    pieces.into_iter().map(Piece::weight).sum()
}

impl From<Vec<Piece>> for Pieces {
    fn from(mut pieces: Vec<Piece>) -> Self {
        pieces.sort_unstable();
        Self(pieces)
    }
}

impl Pieces {
    pub fn has(&self, piece: Piece) -> bool {
        self.0.binary_search(&piece).is_ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = Piece> {
        self.0.iter().copied()
    }

    /// Those that it has more often than `other` does, each once.
    pub fn beyond(&self, other: &Self) -> Self {
        let has_more = |same: &&[Piece]| {
            let first = other.0.partition_point(|piece| *piece < same[0]);
            other.0.get(first + same.len() - 1) != Some(&same[0])
        };
        Self(self.0.chunk_by(Piece::eq).filter(has_more).map(|same| same[0]).collect())
    }
}
