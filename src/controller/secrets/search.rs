//! Searches text for many patterns at once. Unlike an automaton, the set takes a new pattern without being built again,
//! and needs little more memory than the patterns themselves.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::ops::Range;

/// A pattern of at least this many bytes is found anywhere. A shorter one is found only as a whole word.
pub(super) const MIN_SECRET_LENGTH: usize = 8;
/// A longer pattern is stored in pieces of this size, which bounds the work at each position of a text.
const MAX_PIECE_LENGTH: usize = 63;
const FILTER_BITS: u32 = 16;

#[derive(Default)]
pub(super) struct PatternSet {
    pieces: HashSet<Box<[u8]>>,
    /// For the first bytes of each long piece, a bit for each length of the pieces that start so.
    lengths_by_prefix: HashMap<[u8; MIN_SECRET_LENGTH], u64>,
    /// A bit for the hash of each prefix, which rules out most positions without a lookup.
    prefix_filter: Vec<u64>,
    /// A bit for each length of the short patterns.
    short_lengths: u64,
    /// The hashes of the secrets whose forms have been added.
    added: HashSet<u64>,
}

impl PatternSet {
    /// Returns false if this secret is empty or was marked before, so that its forms need not be computed again.
    pub(super) fn mark_as_added(&mut self, secret: &str) -> bool {
        let hash = self.added.hasher().hash_one(secret);
        !secret.is_empty() && self.added.insert(hash)
    }

    pub(super) fn add(&mut self, pattern: &str) {
        let bytes = pattern.as_bytes();
        if bytes.len() < MIN_SECRET_LENGTH {
            self.short_lengths |= 1 << bytes.len();
            self.pieces.insert(bytes.into());
            return;
        }
        self.prefix_filter.resize(1 << (FILTER_BITS - 6), 0);
        let last = &bytes[bytes.len().saturating_sub(MAX_PIECE_LENGTH)..];
        for piece in bytes.chunks_exact(MAX_PIECE_LENGTH).chain([last]) {
            let Some(prefix) = piece.first_chunk() else { continue };
            let (word, bit) = filter_position(*prefix);
            self.prefix_filter[word] |= bit;
            *self.lengths_by_prefix.entry(*prefix).or_default() |= 1 << piece.len();
            self.pieces.insert(piece.into());
        }
    }

    /// The byte ranges where a pattern occurs. They may overlap.
    pub(super) fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for start in (0..text.len()).take_while(|_| !self.pieces.is_empty()) {
            let rest = &text.as_bytes()[start..];
            let mut lengths = rest.first_chunk().map_or(0, |prefix| self.long_lengths(*prefix));
            if self.short_lengths != 0 && is_word_boundary(text, start) {
                lengths |= self.short_lengths;
            }
            while lengths > 1 {
                let length = lengths.ilog2() as usize;
                lengths ^= 1 << length;
                let is_match = rest.get(..length).is_some_and(|piece| self.pieces.contains(piece));
                if is_match && (length >= MIN_SECRET_LENGTH || is_word_boundary(text, start + length)) {
                    found.push(text.floor_char_boundary(start)..text.ceil_char_boundary(start + length));
                    break;
                }
            }
        }
        found
    }

    fn long_lengths(&self, prefix: [u8; MIN_SECRET_LENGTH]) -> u64 {
        let (word, bit) = filter_position(prefix);
        let may_be_known = self.prefix_filter.get(word).is_some_and(|bits| bits & bit != 0);
        may_be_known.then(|| self.lengths_by_prefix.get(&prefix).copied()).flatten().unwrap_or(0)
    }
}

/// The index of a word in the filter, and a bit in that word.
fn filter_position(prefix: [u8; MIN_SECRET_LENGTH]) -> (usize, u64) {
    let hash = u64::from_le_bytes(prefix).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - FILTER_BITS);
    ((hash >> 6) as usize, 1 << (hash & 63))
}

/// Whether no word continues across this position. The letter of an escape such as `\n` is not part of a word.
fn is_word_boundary(text: &str, position: usize) -> bool {
    let Some((before, after)) = text.split_at_checked(position) else { return false };
    let is_after_escape = [r"\n", r"\r", r"\t"].iter().any(|escape| before.ends_with(escape));
    is_after_escape || !before.ends_with(char::is_alphanumeric) || !after.starts_with(char::is_alphanumeric)
}
