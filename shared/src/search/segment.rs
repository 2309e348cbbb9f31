//! An immutable part of an index, laid out so that a search reads a few small items of it.
//!
//! Its postings are newest first, in pages. Its terms are spread over buckets, each term with the slots, in that
//! order, of the postings that have it.

use std::{collections::HashMap, fmt::Write as _};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Index, Note, Posting};
use crate::{
    Result,
    ids::{self, Uuid},
    store::{Address, Items, Key, Partition, Store, Write, contended},
};

/// Both make items of about 4 KB, which is one unit to read.
const POSTINGS_PER_PAGE: usize = 80;
const WEIGHT_PER_BUCKET: usize = 512;

/// Terms, each with the gaps between its slots: `;term:gap,gap`. As text, one term is found without parsing the rest.
#[derive(Serialize, Deserialize)]
struct Bucket(String);

impl Bucket {
    /// From pairs of term and slot.
    fn new(mut pairs: Vec<(u32, usize)>) -> Self {
        pairs.sort_unstable();
        let (mut text, mut last) = (String::new(), None);
        for (term, slot) in pairs {
            let _ = match last.replace((term, slot)) {
                Some((same, before)) if same == term => write!(text, ",{}", slot - before),
                _ => write!(text, ";{term}:{slot}"),
            };
        }
        Self(text)
    }

    fn slots_of(&self, term: u32) -> Option<impl Iterator<Item = usize>> {
        self.0.split_once(&format!(";{term}:"))?.1.split(';').next().map(slots)
    }

    fn terms(&self) -> impl Iterator<Item = (u32, impl Iterator<Item = usize>)> {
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
#[derive(Serialize, Deserialize)]
struct Page(String);

impl Page {
    const WIDTH: usize = 16 + 32;

    fn new(notes: &[Note]) -> Self {
        Self(notes.iter().map(|Note { posting: Posting(at, id), .. }| format!("{at:016x}{}", id.simple())).collect())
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

fn required<T: DeserializeOwned>(items: &Items, key: Key<T>) -> Result<T> {
    Ok(items.get(key)?.ok_or_else(contended)?.data)
}

impl Segment {
    fn key<T>(self, index: Index, sort: String) -> Key<T> {
        Partition::new(format!("{}#{}", index.name("segment"), self.id)).key(sort)
    }

    /// The time of each page's first posting.
    fn page_times(self, index: Index) -> Key<Vec<i64>> {
        self.key(index, "times".into())
    }

    fn page(self, index: Index, number: usize) -> Key<Page> {
        self.key(index, format!("page#{number}"))
    }

    fn bucket(self, index: Index, number: usize) -> Key<Bucket> {
        self.key(index, format!("terms#{number}"))
    }

    fn pages(self) -> usize {
        self.postings.div_ceil(POSTINGS_PER_PAGE)
    }

    fn buckets(self) -> usize {
        self.weight.div_ceil(WEIGHT_PER_BUCKET)
    }

    fn bucket_of(self, term: u32) -> usize {
        term as usize % self.buckets()
    }

    pub fn addresses(self, index: Index) -> Vec<Address> {
        let pages = (0..self.pages()).map(|number| self.page(index, number).address);
        let buckets = (0..self.buckets()).map(|number| self.bucket(index, number).address);
        pages.chain(buckets).chain([self.page_times(index).address]).collect()
    }

    /// A segment of these notes, and its items. Of two notes of one thing, the later in the list counts.
    pub fn build(index: Index, notes: Vec<Note>) -> (Segment, Vec<Write>) {
        let latest: HashMap<_, _> = notes.into_iter().map(|note| (note.posting.1, note)).collect();
        let mut notes = Vec::from_iter(latest.into_values());
        notes.sort_unstable_by_key(|note| std::cmp::Reverse(note.posting));
        let time = |note: Option<&Note>| note.map_or(0, |note| note.posting.0);
        let (newest, oldest) = (time(notes.first()), time(notes.last()));
        let segment = Segment { id: ids::random(), postings: notes.len(), weight: weight(&notes), newest, oldest };

        let mut pairs = vec![Vec::new(); segment.buckets()];
        for (slot, note) in notes.iter().enumerate() {
            note.terms.iter().for_each(|term| pairs[segment.bucket_of(*term)].push((*term, slot)));
        }
        let bucket = |(number, pairs)| Write::overwrite(segment.bucket(index, number), &Bucket::new(pairs));
        let pages = || notes.chunks(POSTINGS_PER_PAGE);
        let page = |(number, notes): (usize, &[Note])| Write::overwrite(segment.page(index, number), &Page::new(notes));
        let times = Write::overwrite(segment.page_times(index), &pages().map(|page| time(page.first())).collect());
        let buckets = pairs.into_iter().enumerate().map(bucket);
        (segment, buckets.chain(pages().enumerate().map(page)).chain([times]).collect())
    }

    /// The notes that it was built of.
    pub async fn notes(self, store: &Store, index: Index) -> Result<Vec<Note>> {
        let (items, mut notes) = (store.get_all(self.addresses(index)).await?, Vec::new());
        for number in 0..self.pages() {
            let page = required(&items, self.page(index, number))?;
            notes.extend((0..).map_while(|place| page.get(place)).map(|posting| Note { posting, terms: Vec::new() }));
        }
        for number in 0..self.buckets() {
            for (term, slots) in required(&items, self.bucket(index, number))?.terms() {
                slots.for_each(|slot| notes[slot].terms.push(term));
            }
        }
        Ok(notes)
    }

    /// What [`Self::look_up`] needs to have been read.
    pub fn needs(self, index: Index, terms: &[u32]) -> Vec<Address> {
        let buckets = terms.iter().map(|term| self.bucket(index, self.bucket_of(*term)).address);
        buckets.chain([self.page_times(index).address]).collect()
    }

    /// The pages with matches from slot `from` on, until they hold `enough`. So a common term's slots are parsed only as
    /// far as they are needed.
    pub fn look_up(
        self,
        index: Index,
        terms: &[u32],
        items: &Items,
        Reading { from, enough }: Reading,
    ) -> Result<(Vec<Slots>, Option<Rest>)> {
        let buckets = terms
            .iter()
            .map(|term| required(items, self.bucket(index, self.bucket_of(*term))))
            .collect::<Result<Vec<_>>>()?;
        let lists = buckets.iter().zip(terms).map(|(bucket, term)| bucket.slots_of(*term).map(Iterator::peekable));
        let Some(mut lists) = lists.collect::<Option<Vec<_>>>() else { return Ok((Vec::new(), None)) };
        let times = required(items, self.page_times(index))?;
        let (mut pages, mut found, mut slot) = (Vec::<Slots>::new(), 0, from);
        'slots: loop {
            for list in &mut lists {
                while list.next_if(|next| *next < slot).is_some() {}
                match list.peek() {
                    None => return Ok((pages, None)),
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
                    return Ok((
                        pages,
                        Some((Self { newest: times[page], ..self }, Reading { from: slot, enough: enough * 8 })),
                    ));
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
    pub fn page_of(self, index: Index, slots: &Slots) -> Address {
        self.page(index, slots.page).address
    }

    pub fn postings(self, index: Index, slots: &Slots, items: &Items) -> Result<Vec<Posting>> {
        let page = required(items, self.page(index, slots.page))?;
        Ok(slots.places.iter().filter_map(|place| page.get(*place)).collect())
    }
}
