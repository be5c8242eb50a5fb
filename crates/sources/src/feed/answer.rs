//! Reading an answer by the profile. Each misfit names the profile's key and shows what arrived.

use std::{borrow::Cow, fmt::Display};

use ureq::http::HeaderMap;
use url::Url;

use super::{
    json::{Document, Json, Pointer},
    profile::Field,
    secret::Secret,
};
use crate::SourceError;

/// A successful answer whose body is JSON.
pub(super) struct Answer<'a> {
    /// How messages name the request.
    pub request: String,
    /// Where it came from, after redirects.
    pub url: Url,
    headers: HeaderMap,
    body: Document,
    secret: &'a Secret,
}

/// The profile's name for a value, such as `changes.id`.
pub(super) type Key = &'static str;

impl<'a> Answer<'a> {
    pub(super) fn new(
        request: String,
        url: Url,
        headers: HeaderMap,
        body: Vec<u8>,
        secret: &'a Secret,
    ) -> Result<Self, SourceError> {
        let not_json = |cause: &dyn Display, text: &str| {
            let excerpt = secret.quote(text);
            let message = format!(
                "the answer to {request} is not JSON ({cause}): it is {excerpt}; check the source's URL and `--profile`"
            );
            SourceError { excerpt: Some(excerpt), ..SourceError::invalid(message) }
        };
        let text =
            String::from_utf8(body).map_err(|error| not_json(&error, &String::from_utf8_lossy(error.as_bytes())))?;
        let body = Document::parse(text).map_err(|(text, error)| {
            if error.is_eof() { not_json(&"it is cut off", &text) } else { not_json(&error, &text) }
        })?;
        Ok(Self { request, url, headers, body, secret })
    }

    /// The error for `found` where the profile's `key` expects something else. What is absent is shown by its `whole`.
    pub(super) fn misfit(
        &self,
        (key, place): (Key, &dyn Display),
        expected: &str,
        found: Option<&str>,
        whole: Json<'_>,
    ) -> SourceError {
        let excerpt = self.secret.quote(found.unwrap_or(whole.as_served()));
        let missing = if found.is_some() { "" } else { "missing from " };
        let message = format!(
            "the answer to {} does not fit the profile: `{key}` expects {expected} at `{place}`, but it is \
             {missing}{excerpt}; check `--profile`",
            self.request
        );
        SourceError { excerpt: Some(excerpt), ..SourceError::invalid(message) }
    }

    /// What `convert` makes of the value at `pointer` in the body.
    pub(super) fn read<'s, T>(
        &'s self,
        (key, pointer): (Key, &Pointer),
        expected: &str,
        convert: impl FnOnce(Json<'s>) -> Option<T>,
    ) -> Result<T, SourceError> {
        let found = self.body.at(pointer);
        found
            .and_then(convert)
            .ok_or_else(|| self.misfit((key, pointer), expected, found.map(Json::as_served), self.body.root()))
    }

    /// What `convert` makes of the value at `pointer` in one item of a list.
    pub(super) fn read_in<'s, T>(
        &self,
        item: Json<'s>,
        (key, pointer): (Key, &Pointer),
        expected: &str,
        convert: impl FnOnce(Json<'s>) -> Option<T>,
    ) -> Result<T, SourceError> {
        let found = item.at(pointer);
        found.and_then(convert).ok_or_else(|| self.misfit((key, pointer), expected, found.map(Json::as_served), item))
    }

    /// The value of `field`, for an answer that is no page of a list.
    pub(super) fn field<'s>(&'s self, key: Key, field: &'s Field) -> Value<'s> {
        self.page_field(key, field, None)
    }

    /// The value of `field`, for a page whose items are at `list`.
    pub(super) fn page_field<'s>(&'s self, key: Key, field: &'s Field, list: Option<&Pointer>) -> Value<'s> {
        let last_item = || self.body.at(list?)?.items()?.pop();
        let (found, whole) = match field {
            Field::Body(pointer) => (self.body.at(pointer).map(Found::Json), None),
            Field::Header(name) => (header(&self.headers, &name.0).map(Found::Header), None),
            Field::Last(pointer) => {
                let item = last_item();
                (item.and_then(|item| item.at(pointer)).map(Found::Json), item)
            }
        };
        Value { answer: self, key, field, found, whole: whole.unwrap_or(self.body.root()) }
    }

    /// Whether the list at `list` is there and has no items, without reading them.
    pub(super) fn is_empty_at(&self, list: &Pointer) -> bool {
        let inside = self.body.at(list).and_then(|list| list.as_served().strip_prefix('['));
        inside.is_some_and(|inside| inside.trim_ascii_start().starts_with(']'))
    }
}

/// What an answer has at one [`Field`].
pub(super) struct Value<'s> {
    answer: &'s Answer<'s>,
    key: Key,
    field: &'s Field,
    found: Option<Found<'s>>,
    whole: Json<'s>,
}

enum Found<'s> {
    Json(Json<'s>),
    Header(String),
}

impl Value<'_> {
    pub(super) fn text(&self) -> Result<String, SourceError> {
        let text = match &self.found {
            Some(Found::Json(json)) => json.text().map(Cow::into_owned),
            Some(Found::Header(text)) => Some(text.clone()),
            None => None,
        };
        text.filter(|text| !text.is_empty()).ok_or_else(|| self.misfit("a string or an integer"))
    }

    /// Nothing only for a null or an absent header. An absent key says nothing, so it is not the end.
    pub(super) fn text_or_end(&self) -> Result<Option<String>, SourceError> {
        match (&self.found, self.field) {
            (None, Field::Header(_)) => Ok(None),
            (Some(Found::Json(json)), _) if json.is_null() => Ok(None),
            _ => self.text().map(Some).map_err(|_| self.misfit("the next page, or null after the last,")),
        }
    }

    pub(super) fn count(&self) -> Result<u64, SourceError> {
        self.text().ok().and_then(|text| text.parse().ok()).ok_or_else(|| self.misfit("a count"))
    }

    /// Whether more pages follow: a boolean, a count of what is left, or a link that is there or not.
    pub(super) fn more(&self) -> Result<bool, SourceError> {
        match self.as_served() {
            Some("true") => Ok(true),
            Some("false" | "0") => Ok(false),
            _ => self.text_or_end().map(|next| next.is_some()).map_err(|_| self.misfit("true or false")),
        }
    }

    fn as_served(&self) -> Option<&str> {
        self.found.as_ref().map(|found| match found {
            Found::Json(json) => json.as_served(),
            Found::Header(text) => text.as_str(),
        })
    }

    fn misfit(&self, expected: &str) -> SourceError {
        self.answer.misfit((self.key, self.field), expected, self.as_served(), self.whole)
    }
}

/// A header's value. Of an `ETag` that is the part between the quotes, which a proxy leaves as it is.
pub(super) fn header(headers: &HeaderMap, name: &str) -> Option<String> {
    let value = String::from_utf8_lossy(headers.get(name)?.as_bytes());
    let is_tag = name.eq_ignore_ascii_case("etag");
    Some(if is_tag { value.trim_start_matches("W/").trim_matches('"') } else { value.trim() }.to_owned())
}
