//! Following the feed from a checkpoint, one commit a page.

use std::collections::{BTreeMap, HashMap};

use truemark_core::GapKind;

use super::{
    Entries, Halt,
    cursor::{self, Cursor},
    detail::{Details, Retry},
    profile::Changes,
    reader::{Position, Reader},
};
use crate::{Entry, Fetch, Listing, Previous, SourceError};

/// A write between the count and the changes makes the two differ too, so they are compared this many times.
const COUNTS: usize = 4;

/// Commits each page of changes, and returns what goes with the marker.
pub(super) fn follow(
    reader: &Reader<'_>,
    changes: &Changes,
    previous: Previous<'_>,
    cursor: &str,
) -> Result<Listing, Halt> {
    let cursor = Cursor::decode(cursor).filter(|cursor| cursor.profile == reader.profile.digest);
    let cursor = cursor.ok_or(Halt::Moved("the profile has changed".into()))?;
    let mut pending = pending_details(previous).ok_or(Halt::Moved("a detail cannot be asked for again".into()))?;
    let details = Details::after(pending.values());
    let mut position = Position { generation: previous.revision.map(Into::into), checkpoint: cursor.checkpoint };
    let mut tally = cursor.records.map(|records| Tally::new(records, previous));

    for round in 1..=COUNTS {
        let count = reader.count(changes)?;
        let found_any = reader.drain(changes, &mut position, &details, |entries, position| {
            if entries.is_empty() {
                return Ok(());
            }
            for (path, entry) in &entries {
                pending.remove(path.as_str());
                tally.as_mut().map_or(Ok(()), |tally| tally.note(path, entry, reader.fetch))?;
            }
            let records = tally.as_ref().map(|tally| tally.records);
            reader.fetch.intake.commit_page(cursor::stamp(Listing::changes(entries), reader, position, records))
        })?;
        match count.zip(tally.as_ref()).filter(|(count, tally)| *count != tally.records) {
            None => break,
            Some(_) if found_any && round < COUNTS => {}
            Some((count, Tally { records, .. })) => {
                return Err(Halt::Moved(format!(
                    "the server counts {count} records, and its changes add up to {records}"
                )));
            }
        }
    }

    let generation = position.generation.as_deref();
    let mut entries = Entries::new();
    for (path, retry) in pending {
        entries.push((path.to_owned(), details.ask_again(reader, generation, path, &retry)?));
    }
    for (path, entry) in reader.sides(generation)? {
        if reader.fetch.intake.shipped(&path)?.map(Entry::Node).as_ref() != Some(&entry) {
            entries.push((path, entry));
        }
    }
    Ok(cursor::stamp(Listing::changes(entries), reader, &position, tally.map(|tally| tally.records)))
}

/// The details that earlier runs could not get, if each left a way to ask again.
fn pending_details(previous: Previous<'_>) -> Option<BTreeMap<&str, Retry>> {
    let unreadable = previous.gaps.iter().filter(|gap| gap.kind == GapKind::Unreadable);
    unreadable.map(|gap| Some((gap.path.as_str(), Retry::decode(gap.retry.as_deref()?)?))).collect()
}

/// How many records the server has, going by its changes.
///
/// It is never too low: every record that the server has was listed. So it equals the server's own count only if no
/// removal went unreported.
struct Tally {
    records: u64,
    /// Whether a record exists, where the manifest does not tell.
    exists: HashMap<String, bool>,
}

impl Tally {
    fn new(records: u64, previous: Previous<'_>) -> Self {
        Self { records, exists: previous.gaps.iter().map(|gap| (gap.path.clone(), true)).collect() }
    }

    /// Nothing is kept of an excluded record, so it counts as new. If it is not, that costs a snapshot.
    fn note(&mut self, path: &str, entry: &Entry, fetch: &Fetch<'_>) -> Result<(), SourceError> {
        let exists = *entry != Entry::Removed;
        let existed = match self.exists.insert(path.to_owned(), exists) {
            Some(existed) => existed,
            None => fetch.intake.shipped(path)?.is_some(),
        };
        self.records = (self.records + u64::from(exists)).saturating_sub(u64::from(existed));
        Ok(())
    }
}
