//! An immutable part of an index, laid out so that a search reads a few small items of it.
//!
//! Its postings are newest first, in pages. Its terms are spread over buckets, each term with the slots, in that
//! order, of the postings that have it.

use std::{
    collections::{HashMap, HashSet},
    fmt::Write as _,
};

use serde::{Deserialize, Serialize};

use super::{
    Index, Note, Posting,
    parts::{self, Content, Name, Part, Parts},
    sieve,
};
use crate::{
    Result,
    ids::{self, Uuid},
    store::{Address, Key, Store, Write},
};

/// Both make items of about 4 KB, which is one unit to read.
const POSTINGS_PER_PAGE: usize = 80;
const WEIGHT_PER_BUCKET: usize = 512;

/// Terms, each with the gaps between its slots: `;term:gap,gap`. As text, one term is found without parsing the rest.
#[derive(Clone, Copy)]
struct Bucket<'a>(&'a str);

impl Bucket<'_> {
    /// From pairs of term and slot.
    fn write(mut pairs: Vec<(u32, usize)>) -> String {
        pairs.sort_unstable();
        let (mut text, mut last) = (String::new(), None);
        for (term, slot) in pairs {
            let _ = match last.replace((term, slot)) {
                Some((same, before)) if same == term => write!(text, ",{}", slot - before),
                _ => write!(text, ";{term}:{slot}"),
            };
        }
        text
    }

    fn slots_of(self, term: u32) -> Option<impl Iterator<Item = usize>> {
        let start = format!("{term}:");
        self.0.split(';').find_map(|list| list.strip_prefix(&start)).map(slots)
    }

    fn terms(self) -> impl Iterator<Item = (u32, impl Iterator<Item = usize>)> {
        let lists = self.0.split(';').filter_map(|list| list.split_once(':'));
        lists.filter_map(|(term, gaps)| Some((term.parse().ok()?, slots(gaps))))
    }
}

/// The segments of an index, in the order that they were made.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalogue {
    pub segments: Vec<Segment>,
    /// Segments that are merged away or not yet whole. The next filing deletes them.
    pub litter: Vec<Segment>,
}

impl Catalogue {
    pub fn key(index: Index) -> Key<Catalogue> {
        Key::alone(index.name("catalogue"))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Segment {
    id: Uuid,
    postings: usize,
    pub weight: usize,
    pub newest: i64,
    pub oldest: i64,
}

/// What a look has left of a segment, as one that begins later.
pub type Rest = (Segment, Reading);

/// How much of a segment's matches one look takes.
#[derive(Clone, Copy)]
pub struct Reading {
    from: usize,
    enough: usize,
}

impl Reading {
    pub const FIRST: Self = Self { from: 0, enough: 48 };
}

/// Postings as hexadecimal digits, each of one width, so that one is found without parsing the rest.
struct Page<'a>(&'a str);

impl Page<'_> {
    const WIDTH: usize = 16 + 32;

    fn write(notes: &[Note]) -> String {
        notes.iter().map(|Note { posting: Posting(at, id), .. }| format!("{at:016x}{}", id.simple())).collect()
    }

    fn get(&self, place: usize) -> Option<Posting> {
        let (at, id) = self.0.get(place * Self::WIDTH..(place + 1) * Self::WIDTH)?.split_at(16);
        Some(Posting(u64::from_str_radix(at, 16).ok()? as i64, id.parse().ok()?))
    }
}

/// The postings of one page that have all of a query's terms.
pub struct Slots {
    page: usize,
    places: Vec<usize>,
    pub newest: i64,
    pub oldest: i64,
}

/// How much of an index these notes take.
pub fn weight(notes: &[Note]) -> usize {
    notes.iter().map(|note| 1 + note.terms.len()).sum()
}

fn slots(gaps: &str) -> impl Iterator<Item = usize> {
    let number = |digits: &[u8]| digits.iter().fold(0, |number, digit| number * 10 + usize::from(digit & 0xf));
    gaps.as_bytes().split(|byte| *byte == b',').map(number).scan(0, |slot, gap| {
        *slot += gap;
        Some(*slot)
    })
}

impl Segment {
    fn pages(self) -> usize {
        self.postings.div_ceil(POSTINGS_PER_PAGE)
    }

    fn buckets(self) -> usize {
        self.weight.div_ceil(WEIGHT_PER_BUCKET)
    }

    fn bucket_of(self, term: u32) -> usize {
        term as usize % self.buckets()
    }

    fn pages_and_buckets(self) -> impl Iterator<Item = Name> {
        (0..self.pages()).map(Part::Page).chain((0..self.buckets()).map(Part::Bucket)).map(move |part| (self.id, part))
    }

    pub fn addresses(self, index: Index) -> Vec<Address> {
        let names = self.pages_and_buckets().chain([(self.id, Part::Times), (self.id, Part::Sieve)]);
        names.map(|name| parts::key(index, name).address).collect()
    }

    /// A segment of these notes, and its items. Of two notes of one thing, the later in the list counts.
    pub fn build(index: Index, notes: Vec<Note>) -> (Segment, Vec<Write>) {
        let latest: HashMap<_, _> = notes.into_iter().map(|note| (note.posting.1, note)).collect();
        let mut notes = Vec::from_iter(latest.into_values());
        notes.sort_unstable_by_key(|note| std::cmp::Reverse(note.posting));
        let time = |note: Option<&Note>| note.map_or(0, |note| note.posting.0);
        let (newest, oldest) = (time(notes.first()), time(notes.last()));
        let (id, postings) = (ids::random(), notes.len());
        let segment = Segment { id, postings, weight: weight(&notes), newest, oldest };

        let mut pairs = vec![Vec::new(); segment.buckets()];
        for (slot, note) in notes.iter().enumerate() {
            note.terms.iter().for_each(|term| pairs[segment.bucket_of(*term)].push((*term, slot)));
        }
        let terms = Vec::from_iter(HashSet::<u32>::from_iter(pairs.iter().flatten().map(|(term, _)| *term)));
        let pages = || notes.chunks(POSTINGS_PER_PAGE);
        let texts = (0..).map(Part::Bucket).zip(pairs.into_iter().map(Bucket::write));
        let texts =
            texts.chain((0..).map(Part::Page).zip(pages().map(Page::write))).chain([(Part::Sieve, sieve::of(&terms))]);
        let times = (Part::Times, Content::Times(pages().map(|page| time(page.first())).collect()));
        let contents = texts.map(|(part, text)| (part, Content::Text(text))).chain([times]);
        (segment, contents.map(|(part, content)| Write::overwrite(parts::key(index, (id, part)), &content)).collect())
    }

    /// The notes that it was built of.
    pub async fn notes(self, store: &Store, index: Index) -> Result<Vec<Note>> {
        let (parts, mut notes) =
            (Parts::read(store, index, &Vec::from_iter(self.pages_and_buckets())).await?, Vec::new());
        for number in 0..self.pages() {
            let page = Page(parts.text((self.id, Part::Page(number))));
            notes.extend((0..).map_while(|place| page.get(place)).map(|posting| Note { posting, terms: Vec::new() }));
        }
        for number in 0..self.buckets() {
            for (term, slots) in Bucket(parts.text((self.id, Part::Bucket(number)))).terms() {
                slots.for_each(|slot| notes[slot].terms.push(term));
            }
        }
        Ok(notes)
    }

    /// Whether it is known, without a read, to lack one of the terms.
    pub fn lacks_any(self, terms: &[u32]) -> bool {
        let name = (self.id, Part::Sieve);
        let parts = Parts::at_hand(&[name]);
        terms.iter().any(|term| sieve::rules_out(parts.text(name), *term))
    }

    fn bucket_with(self, term: u32) -> Name {
        (self.id, Part::Bucket(self.bucket_of(term)))
    }

    /// What [`Self::look_up`] needs to have been read, and the sieve for the searches that follow.
    pub fn needs(self, terms: &[u32]) -> Vec<Name> {
        terms
            .iter()
            .map(|term| self.bucket_with(*term))
            .chain([(self.id, Part::Times), (self.id, Part::Sieve)])
            .collect()
    }

    /// The pages with matches from slot `from` on, until they hold `enough`. So a common term's slots are parsed only as
    /// far as they are needed.
    pub fn look_up(
        self,
        terms: &[u32],
        parts: &Parts,
        Reading { from, enough }: Reading,
    ) -> (Vec<Slots>, Option<Rest>) {
        let list = |term: &u32| Bucket(parts.text(self.bucket_with(*term))).slots_of(*term).map(Iterator::peekable);
        let Some(mut lists) = terms.iter().map(list).collect::<Option<Vec<_>>>() else { return (Vec::new(), None) };
        let times = parts.times(self.id);
        let (mut pages, mut found, mut slot) = (Vec::<Slots>::new(), 0, from);
        'slots: loop {
            for list in &mut lists {
                while list.next_if(|next| *next < slot).is_some() {}
                match list.peek() {
                    None => return (pages, None),
                    Some(next) if *next > slot => {
                        slot = *next;
                        continue 'slots;
                    }
                    Some(_) => {}
                }
            }
            let (page, place) = (slot / POSTINGS_PER_PAGE, slot % POSTINGS_PER_PAGE);
            match pages.last_mut().filter(|last| last.page == page) {
                Some(last) => last.places.push(place),
                None if found >= enough => {
                    let rest = Reading { from: slot, enough: enough * 8 };
                    return (pages, Some((Self { newest: times[page], ..self }, rest)));
                }
                None => {
                    let oldest = times.get(page + 1).copied().unwrap_or(self.oldest);
                    pages.push(Slots { page, places: vec![place], newest: times[page], oldest });
                }
            }
            (found, slot) = (found + 1, slot + 1);
        }
    }

    /// What [`Self::postings`] needs to have been read.
    pub fn page_of(self, slots: &Slots) -> Name {
        (self.id, Part::Page(slots.page))
    }

    pub fn postings(self, slots: &Slots, parts: &Parts) -> Vec<Posting> {
        let page = Page(parts.text(self.page_of(slots)));
        slots.places.iter().filter_map(|place| page.get(*place)).collect()
    }
}
