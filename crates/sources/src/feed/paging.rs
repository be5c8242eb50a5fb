//! Deciding from one page what the next request is, and making sure that paging ends where the list does.

use std::collections::HashSet;

use truemark_core::Hash;

use super::{
    answer::Answer,
    client::Client,
    halt::Halt,
    profile::{Field, List, Next},
    request::Request,
    signs::sign_of_more,
};
use crate::SourceError;

const PAGES: usize = 1_000_000;
const EMPTY_PAGES_IN_A_ROW: usize = 10_000;

/// One pass over the pages of a list.
pub(super) struct Pager<'a> {
    list: &'a List,
    /// A digest of each position that the pass has been at.
    seen: HashSet<Hash>,
    empty_pages: usize,
    items: u64,
    /// At most how many pages follow, if the server tells.
    pub pages_left: Option<u64>,
    /// Whether pages were asked for by their place in the list, so that a removal can move a record out of sight.
    pub may_have_shifted: bool,
}

impl<'a> Pager<'a> {
    pub(super) fn new(list: &'a List) -> Self {
        Self { list, seen: HashSet::new(), empty_pages: 0, items: 0, pages_left: None, may_have_shifted: false }
    }

    /// The request that follows `asked` by the list's `next`, unless `page` is the last.
    pub(super) fn next(
        &mut self,
        client: &Client<'_>,
        asked: &Request,
        page: &Answer,
    ) -> Result<Option<Request>, Halt> {
        let list = self.list;
        let is_counted = list.total.is_some() || matches!(list.next, Some(Next::Offset));
        let items = if is_counted { page.items(list)?.len() as u64 } else { 0 };
        self.items += items;
        let total = list.total.as_ref().filter(|_| !page.ends_without_list(list));
        let total = total.map(|total| page.page_field(list, "total", total).count()).transpose()?;
        self.pages_left = total.map(|total| total.saturating_sub(self.items).div_ceil(items.max(1)));

        let next = match (&list.next, self.says_more(page)?) {
            (None, _) | (_, Some(false)) => None,
            (Some(Next::Field(field)), more) => self.linked(client, asked, page, field, more.is_some())?,
            (Some(_), more) if page.is_empty(list) || (more.is_none() && self.pages_left == Some(0)) => None,
            (Some(numbered), _) => {
                let parameter = list.parameter.as_deref().unwrap_or_default();
                let step = if matches!(numbered, Next::Offset) { items } else { 1 };
                Some(asked.with(parameter, asked.number(parameter).unwrap_or(0).saturating_add(step).into()))
            }
        };
        match (&next, total) {
            (Some(next), _) => self.step(asked, page, next)?,
            (None, Some(total)) if self.items < total => {
                return Err(Halt::Moved(format!("the server counts {total} records and listed {}", self.items)));
            }
            (None, _) => {}
        }
        Ok(next)
    }

    /// Whether `page` says that others follow, apart from what its `next` says.
    pub(super) fn says_more(&self, page: &Answer) -> Result<Option<bool>, SourceError> {
        if page.ends_without_list(self.list) {
            return self.check_no_other_sign(page, "list").map(|()| Some(false));
        }
        let Some(more) = &self.list.more else { return Ok(None) };
        let more = page.page_field(self.list, "more", more);
        let follows = more.more(&self.list.end)?;
        if more.is_absent() {
            self.check_no_other_sign(page, "more")?;
        }
        Ok(Some(follows))
    }

    /// Notes that `page`, the answer to `asked`, leads on to `next`.
    pub(super) fn step(&mut self, asked: &Request, page: &Answer, next: &Request) -> Result<(), SourceError> {
        let list = self.list;
        let is_by_item = matches!(list.next, None | Some(Next::Field(Field::Last(_))));
        let counts = || next.changed_since(asked).iter().any(|(_, value)| value.parse::<u64>().is_ok());
        self.may_have_shifted |= list.shifts || (!is_by_item && counts());
        self.empty_pages = if page.is_empty(list) { self.empty_pages + 1 } else { 0 };

        let digest = |request: &Request| Hash::of(format!("{:?}", request.parameters()).as_bytes());
        let (position, repetition) = match (&list.next, page.body.at(&list.list)) {
            // Our own numbers never repeat, so it is the answers that show a server which ignores them.
            (Some(Next::Offset | Next::Page), Some(items)) => {
                (Hash::of(items.as_served().as_bytes()), "a page repeats")
            }
            _ => {
                self.seen.insert(digest(asked));
                (digest(next), "a cursor repeats")
            }
        };
        let fault = if !self.seen.insert(position) {
            repetition.into()
        } else if self.empty_pages > EMPTY_PAGES_IN_A_ROW {
            format!("more than {EMPTY_PAGES_IN_A_ROW} pages in a row are empty")
        } else if self.seen.len() > PAGES {
            format!("there are more than {PAGES} pages")
        } else {
            return Ok(());
        };
        Err(SourceError::invalid(format!(
            "the paging of {} does not end: {fault}; check that the profile's `parameter` is the one that the server reads",
            page.request
        )))
    }

    /// The request for the cursor or URL at `field`, which must be there if `is_promised`.
    fn linked(
        &self,
        client: &Client<'_>,
        asked: &Request,
        page: &Answer,
        field: &Field,
        is_promised: bool,
    ) -> Result<Option<Request>, SourceError> {
        let next = page.page_field(self.list, "next", field);
        if !is_promised && next.is_end(&self.list.end) {
            return if next.is_absent() { self.check_no_other_sign(page, "next").map(|()| None) } else { Ok(None) };
        }
        let text =
            next.text().map_err(|_| next.misfit("the next page, or after the last null or what `end` allows,"))?;
        Ok(Some(match &self.list.parameter {
            Some(parameter) => asked.with(parameter, next.to_json()?),
            None => asked.linked(client.link(&page.url, &text)?),
        }))
    }

    /// A key that names the wrong place finds nothing on any page, which must not pass for the end of the list.
    fn check_no_other_sign(&self, page: &Answer, name: &'static str) -> Result<(), SourceError> {
        let key = self.list.key(name);
        match sign_of_more(page, self.list).filter(|_| !page.is_empty(self.list)) {
            Some(place) => Err(SourceError::invalid(format!(
                "the answer to {} has nothing where the profile's `{key}` looks, but `{}` says that there are \
                 more pages; check `--profile`",
                page.request,
                page.secrets.redact(&place).escape_debug()
            ))),
            None => Ok(()),
        }
    }
}
