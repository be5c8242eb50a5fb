//! Asking for all that changed after a checkpoint or a time.

use std::{collections::HashSet, num::NonZeroUsize};

use jiff::Timestamp;

use super::{
    answer::Answer,
    halt::Halt,
    headers,
    json::Json,
    paging::Pager,
    prefetch::{Turn, read_pages},
    profile::Field,
    reader::Entries,
    records::{Known, Records},
    request::Request,
};
use crate::{Entry, SourceError};

/// How often changes by time are read before it is left to the next run to confirm them.
const READS: usize = 3;

/// A copy of the feed that changes are applied to.
pub(super) trait Target: Known {
    /// Applies one page, after which a read can start from `checkpoint`.
    fn apply(&mut self, entries: Entries, checkpoint: &str) -> Result<(), Halt>;
}

/// What one pass over the changes came to.
#[derive(Default)]
pub(super) struct Polled {
    /// Where the next one starts.
    pub checkpoint: String,
    pub found_any: bool,
    /// The `ETag` of the answer, if that was one page with nothing new and with room for more.
    pub idle_tag: Option<String>,
    pages: usize,
    asked_at: Timestamp,
    may_have_shifted: bool,
    /// For changes by time, each path that was listed.
    paths: HashSet<String>,
}

/// Applies the changes after `checkpoint` to `target`. An answer with `idle_tag` is known to have nothing new.
pub(super) fn poll(
    changes: &Records<'_>,
    checkpoint: &str,
    idle_tag: Option<String>,
    target: &mut dyn Target,
) -> Result<Polled, Halt> {
    let mut earlier = read(changes, checkpoint, idle_tag, target)?;
    if !changes.list.is_by_time() {
        return Ok(earlier);
    }
    // The time stays while it gives nothing new, so that the run appends nothing. Only an overlap of several pages
    // is worth leaving behind.
    let overlap_end =
        checkpoint.parse::<Timestamp>().ok().and_then(|time| time.checked_add(changes.list.overlap()).ok());
    if !earlier.found_any && (earlier.pages == 1 || overlap_end > Some(earlier.asked_at)) {
        return Ok(earlier);
    }
    for _ in 1..READS {
        // A read missed nothing if all that it listed is still there, since only a removal moves a record out of sight.
        let later = earlier.may_have_shifted.then(|| read(changes, checkpoint, None, target)).transpose()?;
        let found_any = earlier.found_any || later.as_ref().is_some_and(|later| later.found_any);
        match later {
            Some(later) if !earlier.paths.is_subset(&later.paths) => earlier = Polled { found_any, ..later },
            _ => return Ok(Polled { checkpoint: earlier.asked_at.to_string(), found_any, ..earlier }),
        }
    }
    Ok(earlier)
}

/// Reads all pages once. For changes by time, the checkpoint stays as it is.
fn read(
    changes: &Records<'_>,
    checkpoint: &str,
    idle_tag: Option<String>,
    target: &mut dyn Target,
) -> Result<Polled, Halt> {
    let (reader, list) = (changes.reader, changes.list);
    let start = reader.routes.changes(list, checkpoint)?;
    let start = Request { known_tag: idle_tag.filter(|_| start.body.is_none()), ..start };
    let mut walk = Walk { changes, pager: Pager::new(list), checkpoint: checkpoint.into(), pages: 0 };
    let mut polled = Polled { checkpoint: checkpoint.into(), ..Polled::default() };
    let store = |page: Answer, checkpoint: String| {
        if polled.pages == 0 {
            (polled.asked_at, polled.idle_tag) = (page.asked_at, headers::raw(&page.headers, "etag"));
        }
        polled.pages += 1;
        if page.is_unchanged {
            return Ok(());
        }
        // A new record can land behind a full page, which then stays the same, and so does its `ETag`.
        if polled.idle_tag.is_some() && page.items(list)?.len() >= list.full_page.map_or(1, NonZeroUsize::get) {
            polled.idle_tag = None;
        }
        let mut entries = changes.of(&page, target)?;
        if list.is_by_time() {
            polled.paths.extend(entries.iter().map(|(path, _)| path.clone()));
            entries = only_news(entries, target)?;
        }
        polled.found_any |= if list.is_by_time() { !entries.is_empty() } else { !page.is_empty(list) };
        polled.checkpoint = checkpoint;
        target.apply(entries, &polled.checkpoint)
    };
    read_pages(reader.client, start, |asked, page| walk.turn(asked, page), store)?;
    polled.idle_tag.take_if(|_| polled.found_any || polled.pages > 1);
    Ok(Polled { may_have_shifted: walk.pager.may_have_shifted, ..polled })
}

/// Drops the entries that the overlap repeats.
fn only_news(entries: Entries, known: &dyn Known) -> Result<Entries, SourceError> {
    let (mut news, mut changed) = (Entries::new(), HashSet::new());
    for (path, entry) in entries {
        if changed.contains(&path) || known.entry(&path)?.unwrap_or(Entry::Removed) != entry {
            changed.insert(path.clone());
            news.push((path, entry));
        }
    }
    Ok(news)
}

/// Finds, for each page of changes, the next request and the checkpoint that is safe once the page is applied.
struct Walk<'a> {
    changes: &'a Records<'a>,
    pager: Pager<'a>,
    checkpoint: String,
    pages: usize,
}

impl Walk<'_> {
    fn turn(&mut self, asked: &Request, page: &Answer) -> Result<Turn<String>, Halt> {
        let (reader, list) = (self.changes.reader, self.changes.list);
        if page.is_unchanged {
            return Ok(Turn { note: self.checkpoint.clone(), next: None, pages_left: None });
        }
        reader.check_generation(page, self.changes.generation)?;
        self.pages += 1;
        let mut next = list.next.as_ref().map(|_| self.pager.next(reader.client, asked, page)).transpose()?.flatten();
        let has_more = next.is_some() || (list.next.is_none() && self.pager.says_more(page)? == Some(true));

        let checkpoint = match (&list.checkpoint, &next) {
            (None, _) => None,
            (Some(Field::Last(pointer)), _) if has_more => {
                let items = page.items(list)?;
                let before_tie = last_before_tie(items.iter().filter_map(|item| item.at(pointer)));
                if before_tie.is_none() && next.is_none() && !items.is_empty() {
                    return Err(Halt::Moved("more changes share one checkpoint than a page holds".into()));
                }
                before_tie
            }
            (Some(_), Some(next)) => {
                (list.has_url_for_checkpoint() && list.parameter.is_none()).then(|| next.url.to_string())
            }
            // The old checkpoint is as good as a new one here, and keeping it lets the run append nothing.
            (Some(_), None) if !has_more && page.is_empty(list) && self.is_as_good_as_new() => None,
            (Some(field), None) => {
                Some(reader.checkpoint(list, page, page.page_field(list, "checkpoint", field).text()?)?)
            }
        };
        self.checkpoint = checkpoint.unwrap_or(std::mem::take(&mut self.checkpoint));
        if has_more && next.is_none() {
            let continuation = next.insert(reader.routes.changes(list, &self.checkpoint)?);
            self.pager.step(asked, page, continuation)?;
        }
        Ok(Turn { note: self.checkpoint.clone(), next, pages_left: self.pager.pages_left })
    }

    /// Whether an empty last page has no better checkpoint to give than the one that is held.
    fn is_as_good_as_new(&self) -> bool {
        let list = self.changes.list;
        self.pages == 1 || list.next.is_none() || matches!(list.checkpoint, Some(Field::Last(_)))
    }
}

/// The last value that differs from the very last. The next page may have more items with that one, as when records
/// share a timestamp, and a read that started after it would miss them.
fn last_before_tie<'a>(mut values: impl DoubleEndedIterator<Item = Json<'a>>) -> Option<String> {
    let last = values.next_back()?;
    Some(values.rfind(|value| value.as_served() != last.as_served())?.text()?.into_owned())
}
