//! `If-Match` and `If-None-Match`, as RFC 9110 has them. A hash without its quotes is understood too.

use axum::http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{IF_MATCH, IF_NONE_MATCH},
};
use truemark::{Expect, Hash};

pub fn etag(hash: Hash) -> HeaderValue {
    let mut tag = [b'"'; 66];
    hex::encode_to_slice(hash.0, &mut tag[1..65]).expect("a hash has 64 digits");
    HeaderValue::from_bytes(&tag).expect("digits and quotes are valid in a header")
}

/// Whether the header names `current`, if it was sent.
fn names(headers: &HeaderMap, header: HeaderName, current: Option<Hash>) -> Option<bool> {
    let takes_weak = header == IF_NONE_MATCH;
    let is_current = |tag: &str| {
        let tag = tag.strip_prefix("W/").filter(|_| takes_weak).unwrap_or(tag);
        current.is_some() && (tag == "*" || tag.trim_matches('"').parse().ok() == current)
    };
    let lists = headers.get_all(header).into_iter().map(|list| list.to_str().unwrap_or_default());
    lists.map(|list| list.split(',').map(str::trim).any(is_current)).reduce(|a, b| a || b)
}

pub fn if_match_holds(headers: &HeaderMap, current: Option<Hash>) -> bool {
    names(headers, IF_MATCH, current).unwrap_or(true)
}

pub fn if_none_match_holds(headers: &HeaderMap, current: Option<Hash>) -> bool {
    !names(headers, IF_NONE_MATCH, current).unwrap_or(false)
}

pub fn are_present(headers: &HeaderMap) -> bool {
    headers.contains_key(IF_MATCH) || headers.contains_key(IF_NONE_MATCH)
}

/// What must still be there when the write commits, if the conditions hold for `current`.
pub fn expectation(headers: &HeaderMap, current: Option<Hash>) -> Option<Expect> {
    let takes_any_version = headers.get(IF_MATCH).is_some_and(|tag| tag == "*") && !headers.contains_key(IF_NONE_MATCH);
    let expect = if takes_any_version { Expect::Present } else { Expect::exactly(current) };
    (if_match_holds(headers, current) && if_none_match_holds(headers, current)).then_some(expect)
}
