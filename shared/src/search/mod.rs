//! Full-text search: an inverted index in the table, for each workspace and each kind of thing.
//!
//! A write leaves a small *note* of its terms, which search reads too, so it is found at once. A job files notes
//! into immutable segments, and merges those. The index holds only hashes and ids, and only proposes candidates:
//! each is loaded, checked for access and matched against its current text, so a stale entry shows nothing.

mod candidates;
mod filing;
mod parts;
mod query;
mod segment;
mod sieve;
pub mod text;

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize};

pub use filing::{FileNotes, handler};
pub use query::{Query, QueryText};

use crate::{
    Commit, Ctx, Result,
    ids::{Byline, RoomId, Uuid, WorkspaceId},
    input,
    log::Head,
    store::{More, PAGE_BYTES, Partition, Write, retry},
};
use candidates::Candidates;

/// About how many notes gather before they are filed.
const NOTES_PER_FILING: u32 = 32;
/// A note with more terms than this is filed at once, since every search reads it until then.
const LARGE_NOTE: usize = 500;
/// After this many readable candidates, or this much of their text, a request answers with a cursor.
const EXAMINED_PER_REQUEST: usize = 2000;
const BYTES_PER_REQUEST: usize = 8 * PAGE_BYTES;

#[derive(Debug, Clone, Copy)]
pub enum Corpus {
    Messages,
    Docs,
    Tasks,
}

impl Corpus {
    const ALL: [Corpus; 3] = [Corpus::Messages, Corpus::Docs, Corpus::Tasks];

    pub fn of(self, workspace: WorkspaceId) -> Index {
        Index { workspace, corpus: self }
    }

    /// How many candidates are loaded at a time, at most.
    fn largest_batch(self) -> usize {
        match self {
            Corpus::Docs => 16,
            Corpus::Messages | Corpus::Tasks => 200,
        }
    }
}

/// A thing's place in the results, which are newest first. Edits do not move it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Posting(i64, Uuid);

impl Posting {
    /// Within one millisecond, entries of a log keep their order.
    fn new(id: Uuid, Head { seq, at }: Head) -> Self {
        Self(at.millis() * 1000 + (seq % 1000) as i64, id)
    }
}

/// Where a page of results ended.
#[derive(Clone, Copy)]
pub struct Cursor(Posting);
crate::schema!(for Cursor: {"type": "string", "description": "The `cursor` of the page before."});

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}_{}", self.0.0, self.0.1)
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(at, id): (&str, &str)| Some(Cursor(Posting(at.parse().ok()?, id.parse().ok()?)));
        text.trim().split_once('_').and_then(parse).ok_or("must be the cursor of an earlier page of this search")
    }
}

impl<'de> Deserialize<'de> for Cursor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        input::parsed(deserializer)
    }
}

/// The terms that a thing has now. It replaces every earlier note of the same thing.
#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    posting: Posting,
    /// In order, each once.
    terms: Vec<u32>,
}

impl Note {
    pub fn new(id: Uuid, made: Head, text: &str, room: Option<RoomId>, author: Byline) -> Self {
        let mut terms = text::terms(text::tokens(text));
        terms.extend(text::facets(room, Some(author)));
        terms.sort_unstable();
        terms.dedup();
        Self { posting: Posting::new(id, made), terms }
    }

    pub fn of_deleted(id: Uuid, made: Head) -> Self {
        Self { posting: Posting::new(id, made), terms: Vec::new() }
    }
}

/// A candidate that the caller may read, as it is now.
pub struct Loaded<T> {
    pub id: Uuid,
    pub text: String,
    pub thing: T,
}

pub struct Hit<T> {
    pub thing: T,
    /// Plain text, from around the first match.
    pub snippet: String,
}

#[derive(Clone, Copy)]
pub struct Index {
    workspace: WorkspaceId,
    corpus: Corpus,
}

impl Index {
    fn name(self, part: &str) -> String {
        let corpus = match self.corpus {
            Corpus::Messages => "messages",
            Corpus::Docs => "docs",
            Corpus::Tasks => "tasks",
        };
        format!("search-{part}#{}#{corpus}", self.workspace)
    }

    fn notes(self) -> Partition<Note> {
        Partition::new(self.name("notes"))
    }

    /// Adds the note to the commit that changes its thing.
    pub fn note(self, commit: &mut Commit, note: &Note) {
        commit.write(Write::overwrite(self.notes().key(note.posting.1), note));
        // By chance, because counting notes would take an item that every writer fights over.
        if note.terms.len() > LARGE_NOTE || fastrand::u32(..NOTES_PER_FILING) == 0 {
            commit.nudge::<FileNotes>(self.workspace);
        }
    }

    /// One page of matches. Of the ids that it is given, `load` returns in order those that the caller may read
    /// and that pass the query's filters. Neither the page nor its cursor depends on what it leaves out.
    pub async fn search<T, F>(
        self,
        ctx: &Ctx,
        query: &Query,
        (after, limit): (Option<Cursor>, usize),
        load: impl Fn(Vec<Uuid>) -> F,
    ) -> Result<(Vec<Hit<T>>, More)>
    where
        F: Future<Output = Result<Vec<Loaded<T>>>>,
    {
        // A merge can take a segment away from under its reader.
        retry(|| async {
            let mut candidates = Candidates::open(ctx, self, query.terms(), after.map(|cursor| cursor.0)).await?;
            let (mut hits, mut size, mut reached) = (Vec::new(), limit + 1, None);
            let (mut examined, mut examined_bytes, mut kept_bytes) = (0, 0, 0);
            loop {
                size = size.min(self.corpus.largest_batch());
                let batch = candidates.next(&ctx.store, size).await?;
                if batch.is_empty() {
                    return Ok((hits, None.into()));
                }
                for Loaded { id, text, thing } in load(batch.iter().map(|posting| posting.1).collect()).await? {
                    let found = query.snippet(&text);
                    let is_full = hits.len() == limit || kept_bytes >= PAGE_BYTES;
                    let is_spent = examined >= EXAMINED_PER_REQUEST || examined_bytes >= BYTES_PER_REQUEST;
                    if is_spent || (is_full && found.is_some()) {
                        return Ok((hits, reached.map(|posting| Cursor(posting).to_string()).into()));
                    }
                    (examined, examined_bytes) = (examined + 1, examined_bytes + text.len());
                    reached = batch.iter().find(|posting| posting.1 == id).copied();
                    if let Some(snippet) = found {
                        kept_bytes += text.len();
                        hits.push(Hit { thing, snippet });
                    }
                }
                size *= 2;
            }
        })
        .await
    }
}
