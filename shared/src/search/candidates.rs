//! The things that have all of a query's terms, newest first. It reads only as much of the index as it has to.

use super::{
    Index, NOTES_PER_FILING, Posting,
    filing::FileNotes,
    parts::Parts,
    segment::{Catalogue, Reading, Segment, Slots},
};
use crate::{Commit, Ctx, Result, ids::Uuid, store::Store};

/// How many leads the first round of reads follows. Each round doubles it.
const FIRST_WIDTH: usize = 2;
const WIDEST: usize = 64;

enum Lead {
    Found(Posting),
    Page(Segment, Slots),
    Segment(Segment, Reading),
}

impl Lead {
    /// The newest posting that it can lead to, and the time of the oldest.
    fn span(&self) -> (Posting, i64) {
        match self {
            Lead::Found(posting) => (*posting, posting.0),
            Lead::Page(_, Slots { newest, oldest, .. }) | Lead::Segment(Segment { newest, oldest, .. }, _) => {
                (Posting(*newest, Uuid::max()), *oldest)
            }
        }
    }
}

pub struct Candidates {
    index: Index,
    terms: Vec<u32>,
    /// The newest is last.
    leads: Vec<Lead>,
    reached: Option<Posting>,
    width: usize,
}

impl Candidates {
    pub async fn open(ctx: &Ctx, index: Index, terms: Vec<u32>, reached: Option<Posting>) -> Result<Self> {
        // Notes before the catalogue: a note is deleted only once the catalogue has its segment.
        let notes = ctx.store.all(&index.notes()).await?;
        let catalogue = ctx.store.get(Catalogue::key(index)).await?.map(|row| row.data).unwrap_or_default();
        if notes.len() > 2 * NOTES_PER_FILING as usize {
            let mut commit = Commit::default();
            commit.nudge::<FileNotes>(index.workspace);
            commit.apply(ctx).await?;
        }
        let matching = notes.iter().filter(|note| terms.iter().all(|term| note.terms.binary_search(term).is_ok()));
        let mut leads = Vec::from_iter(matching.map(|note| Lead::Found(note.posting)));
        let segments = catalogue.segments.into_iter().filter(|segment| !segment.lacks_any(&terms));
        leads.extend(segments.map(|segment| Lead::Segment(segment, Reading::FIRST)));
        let mut candidates = Self { index, terms, leads: Vec::new(), reached, width: FIRST_WIDTH };
        candidates.add(leads);
        Ok(candidates)
    }

    fn add(&mut self, leads: Vec<Lead>) {
        let is_ahead = |lead: &Lead| self.reached.is_none_or(|reached| lead.span().1 <= reached.0);
        self.leads.extend(leads.into_iter().filter(is_ahead));
        self.leads.sort_by_key(|lead| lead.span().0);
    }

    /// Up to `count` more, and none at the end.
    pub async fn next(&mut self, store: &Store, count: usize) -> Result<Vec<Posting>> {
        let mut found = Vec::new();
        while found.len() < count {
            match self.leads.last() {
                None => break,
                Some(&Lead::Found(posting)) => {
                    self.leads.pop();
                    // An edited thing can be in several segments, always with the same posting.
                    if self.reached.is_none_or(|reached| posting < reached) {
                        self.reached = Some(posting);
                        found.push(posting);
                    }
                }
                Some(_) => self.follow(store).await?,
            }
        }
        Ok(found)
    }

    /// Follows the newest leads one step, in one round.
    async fn follow(&mut self, store: &Store) -> Result<()> {
        let (mut followed, mut wanted, mut leads) = (Vec::new(), Vec::new(), Vec::new());
        while followed.len() < self.width
            && let Some(lead) = self.leads.pop()
        {
            match &lead {
                Lead::Found(_) => {
                    leads.push(lead);
                    continue;
                }
                Lead::Page(segment, slots) => wanted.push(segment.page_of(slots)),
                Lead::Segment(segment, _) => wanted.extend(segment.needs(&self.terms)),
            }
            followed.push(lead);
        }
        let parts = Parts::fetch(store, self.index, wanted).await?;
        for lead in followed {
            match lead {
                Lead::Found(_) => {}
                Lead::Page(segment, slots) => {
                    leads.extend(segment.postings(&slots, &parts).into_iter().map(Lead::Found));
                }
                Lead::Segment(segment, reading) => {
                    let (pages, rest) = segment.look_up(&self.terms, &parts, reading);
                    leads.extend(rest.map(|(segment, reading)| Lead::Segment(segment, reading)));
                    leads.extend(pages.into_iter().map(|slots| Lead::Page(segment, slots)));
                }
            }
        }
        self.width = WIDEST.min(2 * self.width);
        self.add(leads);
        Ok(())
    }
}
