//! What can be wrong between keys that are each valid alone.

use serde_json::Value;

use super::{
    tables::{CHECKPOINT, List, Method, Profile, Side},
    values::{Field, Next},
};
use crate::http::{CONNECTIONS, is_loopback};

/// The first contradiction in `profile`.
pub fn contradiction(profile: &Profile) -> Option<String> {
    let changes = profile.changes.as_ref();
    of_snapshot(&profile.snapshot)
        .or_else(|| of_changes(changes?, profile))
        .or_else(|| of_list(&profile.snapshot))
        .or_else(|| of_list(changes?))
        .or_else(|| of_other_tables(profile))
}

fn first<const N: usize>(faults: [(bool, &str); N]) -> Option<String> {
    faults.into_iter().find_map(|(applies, fault)| applies.then(|| fault.into()))
}

fn of_list(list: &List) -> Option<String> {
    let (table, parameter) = (list.table, list.parameter.as_deref().unwrap_or_default());
    let body = list.body.clone().map(Value::Object).unwrap_or_default();
    let is_in_body = parameter.starts_with('/');
    let has_place =
        parameter.rsplit_once('/').and_then(|(parent, _)| body.pointer(parent)).is_some_and(Value::is_object);
    let has_first_number = match list.query.get(parameter) {
        Some(value) => value.0.parse::<u64>().is_ok(),
        None => is_in_body && body.pointer(parameter).is_some_and(Value::is_u64),
    };
    first([
        (
            list.op.is_some() == list.ops.is_empty(),
            &format!("`{table}.op` and `{table}.ops` go together; give both or neither"),
        ),
        (is_in_body && !has_place, &format!("`{table}.parameter` is a pointer, so it must lead into `{table}.body`")),
        (
            // Some APIs count from 0 and some from 1, and a wrong guess would leave a page out.
            matches!(list.next, Some(Next::Offset | Next::Page)) && !has_first_number,
            &format!("numbered pages need a `{table}.parameter`, and its first value in `query` or `body`"),
        ),
        (
            list.not_deleted.is_some() && list.deleted.is_empty(),
            &format!("`{table}.not_deleted` needs a `{table}.deleted`"),
        ),
    ])
}

fn of_snapshot(snapshot: &List) -> Option<String> {
    let has_keys_of_changes = snapshot.reports_every_removal.is_some()
        || snapshot.full_read_seconds.is_some()
        || snapshot.overlap_seconds.is_some()
        || snapshot.full_page.is_some()
        || snapshot.newest_first
        || !snapshot.expired.is_empty();
    first([
        (snapshot.next.is_none(), "`[snapshot]` is missing field `next`"),
        (
            has_keys_of_changes,
            "`reports_every_removal`, `full_read_seconds`, `overlap_seconds`, `full_page`, `newest_first` and \
             `expired` belong in `[changes]`",
        ),
        (
            snapshot.is_by_time() || snapshot.mentions(CHECKPOINT),
            "`{since}` and `{checkpoint}` have a value only in `[changes]`",
        ),
    ])
}

fn of_changes(changes: &List, profile: &Profile) -> Option<String> {
    let is_by_time = changes.is_by_time();
    let starts = usize::from(profile.snapshot.checkpoint.is_some()) + usize::from(profile.checkpoint.is_some());
    first([
        (
            !changes.last_page.is_empty() || changes.checkpoint_page.is_some() || !changes.window_filters.is_empty(),
            "`last_page`, `checkpoint_page` and `window_filters` belong in `[snapshot]`",
        ),
        (changes.more.is_none() && changes.next.is_none(), "`[changes]` is missing field `more` or `next`"),
        (changes.reports_every_removal.is_none(), "`[changes]` is missing field `reports_every_removal`"),
        (
            changes.leaves_removals_out() && profile.count.is_none() && changes.full_read_seconds.is_none(),
            "`changes.reports_every_removal = false` needs a `[count]` to compare with, or `full_read_seconds`",
        ),
        (
            !is_by_time && changes.checkpoint.is_none(),
            "`[changes]` is missing field `checkpoint`, or `{since}` in its `query` or `body`",
        ),
        (
            !is_by_time && starts != 1,
            "`[changes]` needs either a `snapshot.checkpoint` or a `[checkpoint]` to start from",
        ),
        (
            is_by_time && (changes.checkpoint.is_some() || changes.mentions(CHECKPOINT) || starts > 0),
            "changes that are asked for with `{since}` have no checkpoint; give one or the other",
        ),
        (is_by_time && changes.next.is_none(), "changes that are asked for with `{since}` need a `changes.next`"),
        (!is_by_time && changes.overlap_seconds.is_some(), "`changes.overlap_seconds` needs `{since}` in the request"),
        (
            changes.newest_first && changes.next.is_some() && !is_by_time,
            "`changes.newest_first` turns each page round, so the pages must follow from the checkpoint, without `next`",
        ),
    ])
}

fn of_other_tables(profile: &Profile) -> Option<String> {
    let is_head_for_body = profile.count.as_ref().is_some_and(|count| {
        let mut fields = count.checkpoint.iter().chain([&count.field]);
        count.method == Method::Head && fields.any(|field| !matches!(field, Field::Header(_)))
    });
    let is_taken = |side: &Side| {
        side.node.is_within(List::FOLDER)
            || profile.sides.iter().filter(|other| other.node.is_within(&side.node)).count() > 1
    };
    let token_url = profile.oauth.as_ref().map(|oauth| oauth.url.url());
    first([
        (is_head_for_body, "the answer to HEAD has no body, so `count.field` must be `header:Name`"),
        (profile.sides.iter().any(is_taken), "each `side.node` needs a path of its own, outside `records/`"),
        (
            !(1..=CONNECTIONS).contains(&profile.requests.concurrency),
            &format!("`requests.concurrency` must be from 1 to {CONNECTIONS}"),
        ),
        (
            token_url.is_some_and(|url| url.scheme() != "https" && !is_loopback(url)),
            "`oauth.url` is sent a secret, so it must start with https://",
        ),
    ])
}
