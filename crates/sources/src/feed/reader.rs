//! The reads that snapshots and runs of changes are both made of.

use std::collections::BTreeMap;

use rayon::prelude::*;
use truemark_core::Kind;
use url::Url;

use super::{
    Entries, Halt,
    answer::Answer,
    client::Client,
    detail::Details,
    items::{self, Action, Item},
    paging::{Trail, read_ahead},
    profile::{Changes, Profile, Query},
};
use crate::{Entry, Fetch, SourceError};

/// A page is shared out between threads in runs of this many records.
const RECORDS_PER_TASK: usize = 64;

/// One run's view of the feed.
pub(super) struct Reader<'a> {
    pub fetch: &'a Fetch<'a>,
    pub profile: &'a Profile,
    pub client: Client<'a>,
}

/// Where a copy stands in the feed.
pub(super) struct Position {
    pub generation: Option<String>,
    pub checkpoint: String,
}

impl Reader<'_> {
    /// The URL of a resource that the partition's filters apply to.
    pub(super) fn filtered(&self, path: &str, query: &Query) -> Url {
        self.client.route(path, query, &self.fetch.context.settings.filters)
    }

    pub(super) fn current_generation(&self) -> Result<Option<String>, Halt> {
        let Some(generation) = &self.profile.generation else { return Ok(None) };
        let health = self.client.get(&self.client.route(&generation.path, &Query::new(), &BTreeMap::new()))?;
        Ok(self.generation_of(&health)?)
    }

    /// Redacted, since it becomes the revision.
    fn generation_of(&self, answer: &Answer<'_>) -> Result<Option<String>, SourceError> {
        let Some(generation) = &self.profile.generation else { return Ok(None) };
        Ok(Some(self.client.http.secret.redact(&answer.field("generation.field", &generation.field).text()?)))
    }

    pub(super) fn check_generation(&self, answer: &Answer<'_>, expected: Option<&str>) -> Result<(), Halt> {
        let found = self.generation_of(answer)?;
        if found.as_deref() == expected {
            return Ok(());
        }
        let [found, expected] = [found.as_deref(), expected].map(|it| self.client.http.secret.quote(it.unwrap_or("")));
        Err(Halt::Moved(format!("{} is of generation {found}, not {expected}", answer.request)))
    }

    /// Stores a node's bytes, unless the include and exclude rules leave it out.
    pub(super) fn take(&self, path: &str, json: &str) -> Result<Entry, SourceError> {
        if !self.fetch.context.filter.admits(path) {
            return Ok(Entry::Ignored("excluded".into()));
        }
        self.fetch.take(Kind::File, json.as_bytes())
    }

    /// The entries for the items of `page`, in its order.
    pub(super) fn entries(
        &self,
        page: &Answer<'_>,
        items: Vec<Item<'_>>,
        generation: Option<&str>,
        details: &Details,
    ) -> Result<Entries, SourceError> {
        let entry = |Item { path, action }| {
            let entry = match action {
                Action::Store(record) => self.take(&path, record.as_served())?,
                Action::Remove => Entry::Removed,
                Action::LookUp(link) => details.look_up(self, generation, &path, (&page.url, &link))?,
            };
            Ok((path, entry))
        };
        // Details are asked for in order and one at a time, and a wait for the network must not hold up the pool.
        if items.iter().any(|item| matches!(item.action, Action::LookUp(_))) {
            items.into_iter().map(entry).collect()
        } else {
            items.into_par_iter().with_min_len(RECORDS_PER_TASK).map(entry).collect()
        }
    }

    /// The summary, the taxonomy and whatever else the profile keeps beside the records.
    pub(super) fn sides(&self, generation: Option<&str>) -> Result<Entries, Halt> {
        let wanted = self.profile.sides.iter().filter(|side| self.fetch.context.filter.admits(&side.node));
        let entries = wanted.map(|side| {
            let answer = self.client.get(&self.client.route(&side.path, &side.query, &BTreeMap::new()))?;
            self.check_generation(&answer, generation)?;
            let data = answer.read(("side.data", &side.data), "a value", Some)?;
            Ok((side.node.to_string(), self.take(&side.node, data.as_served())?))
        });
        entries.collect()
    }

    /// How many records the server has, if its changes do not report every removal.
    pub(super) fn count(&self, changes: &Changes) -> Result<Option<u64>, Halt> {
        let Some(count) = self.profile.count.as_ref().filter(|_| !changes.reports_every_removal) else {
            return Ok(None);
        };
        let answer = self.client.ask(count.method, &self.filtered(&count.path, &count.query))?;
        Ok(Some(answer.field("count.field", &count.field).count()?))
    }

    /// Moves `position` past all changes, and hands each page to `apply` with the position after it.
    /// Says whether there were any.
    pub(super) fn drain(
        &self,
        changes: &Changes,
        position: &mut Position,
        details: &Details,
        mut apply: impl FnMut(Entries, &Position) -> Result<(), SourceError>,
    ) -> Result<bool, Halt> {
        let (generation, start) = (position.generation.clone(), position.checkpoint.clone());
        let mut trail = Trail::starting_at(&start);
        let mut found_any = false;
        let fetch = |checkpoint: String| {
            let mut url = self.filtered(&changes.path, &changes.query);
            url.query_pairs_mut().append_pair(&changes.parameter, &checkpoint);
            let page = self.client.get(&url)?;
            self.check_generation(&page, generation.as_deref())?;
            let field = |key, field| page.page_field(key, field, Some(&changes.list));
            let (more, is_empty) = (field("changes.more", &changes.more).more()?, page.is_empty_at(&changes.list));
            // The old checkpoint is as good as a new one here, and keeping it lets the run append nothing.
            if is_empty && !more {
                return Ok(((page, checkpoint), None));
            }
            let continuation = field("changes.checkpoint", &changes.checkpoint).text()?;
            trail.step(&page, is_empty, &continuation)?;
            Ok(((page, continuation.clone()), more.then_some(continuation)))
        };
        read_ahead(start, fetch, |(page, continuation)| {
            let items = items::of_changes(&page, changes, self.profile.detail.as_ref())?;
            found_any |= !page.is_empty_at(&changes.list);
            let entries = self.entries(&page, items, generation.as_deref(), details)?;
            position.checkpoint = continuation;
            Ok(apply(entries, position)?)
        })?;
        Ok(found_any)
    }
}
