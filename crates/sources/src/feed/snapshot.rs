//! A whole, coherent copy of the feed. No reader sees any of it until the listing is committed.

use truemark_core::limits;
use url::Url;

use super::{
    Entries, Halt,
    answer::Answer,
    cursor,
    detail::Details,
    items,
    paging::{Trail, read_ahead},
    profile::{Changes, CheckpointPage, Field},
    reader::{Position, Reader},
};
use crate::{Entry, Listing, SourceError};

/// Reads that a moving feed may spoil before the run gives up.
const ATTEMPTS: usize = 5;
/// Probes in a row that may find changes.
const PROBES: usize = 25;

/// Takes a snapshot. It is checked by a probe of `changes`, or without them by reading it again.
pub(super) fn take(reader: &Reader<'_>, changes: Option<&Changes>) -> Result<Listing, SourceError> {
    let mut last_read = None;
    let mut last_cause = String::new();
    for _ in 0..ATTEMPTS {
        let attempt = match changes {
            Some(changes) => probed(reader, changes),
            None => repeated(reader, &mut last_read),
        };
        match attempt {
            Ok(listing) => return Ok(listing),
            Err(Halt::Failed(error)) => return Err(error),
            Err(Halt::Moved(cause)) => last_cause = cause,
        }
    }
    Err(SourceError::unavailable(format!(
        "no coherent snapshot in {ATTEMPTS} attempts, the last because {last_cause}; try again later"
    )))
}

fn probed(reader: &Reader<'_>, changes: &Changes) -> Result<Listing, Halt> {
    let (Staged { generation, mut records }, checkpoint) = read(reader, reader.profile.snapshot.checkpoint.as_ref())?;
    let mut position = Position { generation, checkpoint };
    let details = Details::after([].into_iter());
    for _ in 0..PROBES {
        // These come before the probe, which then vouches for them too.
        let sides = reader.sides(position.generation.as_deref())?;
        let count = reader.count(changes)?;
        if reader.drain(changes, &mut position, &details, |entries, _| stage(&mut records, entries))? {
            continue;
        }
        settle(&mut records);
        if let Some(count) = count.filter(|count| *count != records.len() as u64) {
            return Err(Halt::Moved(format!("the server counts {count} records and listed {}", records.len())));
        }
        records.extend(sides);
        return Ok(cursor::stamp(Listing::full(records), reader, &position, count));
    }
    Err(SourceError::unavailable(format!(
        "no coherent snapshot, because each of {PROBES} probes found new changes; try again when the feed is quieter"
    ))
    .into())
}

fn repeated(reader: &Reader<'_>, last_read: &mut Option<Staged>) -> Result<Listing, Halt> {
    let read_settled = || {
        read(reader, None).map(|(mut staged, _)| {
            settle(&mut staged.records);
            staged
        })
    };
    let earlier = last_read.take().map_or_else(read_settled, Ok)?;
    let sides = reader.sides(earlier.generation.as_deref())?;
    let mut staged = read_settled()?;
    if staged != earlier {
        *last_read = Some(staged);
        return Err(Halt::Moved("two full reads in a row differ".into()));
    }
    staged.records.extend(sides);
    Ok(Listing { revision: staged.generation, certified: true, ..Listing::full(staged.records) })
}

/// One read of all pages.
#[derive(PartialEq)]
struct Staged {
    generation: Option<String>,
    records: Entries,
}

/// Pages through the feed once. The text is the value of `checkpoint`, and empty without one.
fn read(reader: &Reader<'_>, checkpoint: Option<&Field>) -> Result<(Staged, String), Halt> {
    let profile = &reader.profile.snapshot;
    let generation = reader.current_generation()?;
    let start = reader.filtered(&profile.path, &profile.query);
    let (mut trail, mut found_checkpoint) = (Trail::starting_at(start.as_str()), String::new());
    let fetch = |url: Url| {
        let page = reader.client.get(&url)?;
        reader.check_generation(&page, generation.as_deref())?;
        let next = next_page(reader, &page, &start)?;
        match &next {
            Some(next) => trail.step(&page, page.is_empty_at(&profile.list), next.as_str())?,
            None => check_last_page(reader, &page)?,
        }
        let has_checkpoint = match profile.checkpoint_page {
            CheckpointPage::First => url == start,
            CheckpointPage::Last => next.is_none(),
        };
        if let Some(field) = checkpoint.filter(|_| has_checkpoint) {
            found_checkpoint = page.page_field("snapshot.checkpoint", field, Some(&profile.list)).text()?;
        }
        Ok((page, next))
    };
    let (mut records, details) = (Entries::new(), Details::after([].into_iter()));
    read_ahead(start.clone(), fetch, |page| {
        let items = items::of_snapshot(&page, profile)?;
        Ok(stage(&mut records, reader.entries(&page, items, generation.as_deref(), &details)?)?)
    })?;
    Ok((Staged { generation, records }, found_checkpoint))
}

fn next_page(reader: &Reader<'_>, page: &Answer<'_>, start: &Url) -> Result<Option<Url>, SourceError> {
    let profile = &reader.profile.snapshot;
    let field = |key, field| page.page_field(key, field, Some(&profile.list));
    let next = match &profile.more {
        Some(more) if !field("snapshot.more", more).more()? => None,
        Some(_) => Some(field("snapshot.next", &profile.next).text()?),
        None => field("snapshot.next", &profile.next).text_or_end()?,
    };
    let url_of = |next: String| match &profile.parameter {
        Some(parameter) => Ok(start.clone().query_pairs_mut().append_pair(parameter, &next).finish().clone()),
        None => reader.client.http.link(&page.url, &next),
    };
    next.map(url_of).transpose()
}

fn check_last_page(reader: &Reader<'_>, page: &Answer<'_>) -> Result<(), SourceError> {
    reader.profile.snapshot.last_page.iter().try_for_each(|(pointer, expected)| {
        page.read(("snapshot.last_page", pointer), &format!("a complete snapshot to end with {expected}"), |found| {
            serde_json::from_str(found.as_served()).ok().filter(|found: &serde_json::Value| found == expected).map(drop)
        })
    })
}

fn stage(records: &mut Entries, page: Entries) -> Result<(), SourceError> {
    records.extend(page);
    if records.len() > limits::NODES {
        let limit = limits::NODES;
        return Err(SourceError::invalid(format!(
            "the feed lists more than {limit} records; narrow it with `--filter`"
        )));
    }
    Ok(())
}

/// Leaves each record's last entry, in path order, and none of a record that was removed.
fn settle(records: &mut Entries) {
    records.sort_by(|(a, _), (b, _)| a.cmp(b));
    records.dedup_by(|later, kept| {
        let repeats = later.0 == kept.0;
        if repeats {
            std::mem::swap(later, kept);
        }
        repeats
    });
    records.retain(|(_, entry)| *entry != Entry::Removed);
}
