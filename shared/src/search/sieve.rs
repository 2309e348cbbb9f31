//! A Bloom filter of a segment's terms, so that a search looks only into the segments that may have its words.
//!
//! It is stored, so its layout is fixed here: six bits in each character, and terms are hashes already.

/// Twelve bits for each term, which with four probes lets about one absent term in 150 through.
const CHARACTERS_PER_TERM: usize = 2;
/// So that it fits one item. More terms only let more through.
const MAX_CHARACTERS: usize = 200_000;
const PROBES: u64 = 4;
const BLANK: u8 = b'0';

fn places(term: u32, characters: usize) -> impl Iterator<Item = (usize, u8)> {
    let step = u64::from(term).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    let bits = (0..PROBES).map(move |probe| (u64::from(term) + probe * step) % (6 * characters as u64));
    bits.map(|bit| (bit as usize / 6, 1 << (bit % 6)))
}

pub fn of(terms: &[u32]) -> String {
    let mut bits = vec![0; (CHARACTERS_PER_TERM * terms.len()).clamp(1, MAX_CHARACTERS)];
    let length = bits.len();
    terms.iter().flat_map(|term| places(*term, length)).for_each(|(place, bit)| bits[place] |= bit);
    bits.into_iter().map(|six| char::from(BLANK + six)).collect()
}

/// An empty sieve is one that is not known, and rules nothing out.
pub fn rules_out(sieve: &str, term: u32) -> bool {
    !sieve.is_empty() && places(term, sieve.len()).any(|(place, bit)| (sieve.as_bytes()[place] - BLANK) & bit == 0)
}
