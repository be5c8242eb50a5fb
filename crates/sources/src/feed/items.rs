//! What the items of a page say about nodes.

use percent_encoding::utf8_percent_encode;

use super::{
    RECORDS, RESERVED,
    answer::{Answer, Key},
    json::{Json, Pointer},
    profile::{Changes, Detail, Op, Snapshot},
};
use crate::SourceError;

pub(super) struct Item<'a> {
    pub path: String,
    pub action: Action<'a>,
}

pub(super) enum Action<'a> {
    Store(Json<'a>),
    Remove,
    /// The record is at this URL.
    LookUp(String),
}

/// The node of the record with this id, which is one path component whatever the id holds.
pub(super) fn path_of(id: Json<'_>) -> Option<String> {
    let id = id.text()?;
    let mut path = String::with_capacity(RECORDS.len() + id.len() + "/.json".len());
    path.extend([RECORDS, "/"].into_iter().chain(utf8_percent_encode(&id, RESERVED)).chain([".json"]));
    Some(path)
}

pub(super) fn of_snapshot<'a>(page: &'a Answer<'_>, profile: &Snapshot) -> Result<Vec<Item<'a>>, SourceError> {
    let items = page.read(("snapshot.list", &profile.list), "an array", Json::items)?.into_iter().map(|item| {
        let path = path_in(page, item, ("snapshot.id", &profile.id))?;
        let action = if is_deleted(item, profile.deleted.as_ref()) {
            Action::Remove
        } else {
            store(page, item, ("snapshot.record", &profile.record))?
        };
        Ok(Item { path, action })
    });
    items.collect()
}

/// All of a page's changes, so that one that cannot be understood stops the page before any is applied.
pub(super) fn of_changes<'a>(
    page: &'a Answer<'_>,
    profile: &Changes,
    detail: Option<&Detail>,
) -> Result<Vec<Item<'a>>, SourceError> {
    let mut items = Vec::new();
    let known_ops = format!("one of {:?}", profile.ops.keys().collect::<Vec<_>>());
    for change in page.read(("changes.list", &profile.list), "an array", Json::items)? {
        let op = match &profile.op {
            _ if is_deleted(change, profile.deleted.as_ref()) => Op::Remove,
            Some(op) => {
                page.read_in(change, ("changes.op", op), &known_ops, |op| profile.ops.get(&*op.text()?).copied())?
            }
            None => Op::Store,
        };
        let has = |pointer: &Pointer| change.at(pointer).is_some_and(|value| !value.is_null());
        let action = match (op, detail.map(|detail| &detail.url).filter(|url| has(url))) {
            (Op::Remove, _) => Action::Remove,
            (Op::Release, None) if !has(&profile.record) => continue,
            (Op::Release, Some(url)) if !has(&profile.record) => {
                Action::LookUp(page.read_in(change, ("detail.url", url), "a URL", Json::text)?.into_owned())
            }
            (Op::Store | Op::Release, _) => store(page, change, ("changes.record", &profile.record))?,
        };
        items.push(Item { path: path_in(page, change, ("changes.id", &profile.id))?, action });
    }
    Ok(items)
}

fn path_in(page: &Answer<'_>, item: Json<'_>, id: (Key, &Pointer)) -> Result<String, SourceError> {
    page.read_in(item, id, "an id, which is a string or an integer,", path_of)
}

fn store<'a>(page: &Answer<'_>, item: Json<'a>, record: (Key, &Pointer)) -> Result<Action<'a>, SourceError> {
    page.read_in(item, record, "a record", |record| (!record.is_null()).then_some(Action::Store(record)))
}

fn is_deleted(item: Json<'_>, flag: Option<&Pointer>) -> bool {
    flag.and_then(|flag| item.at(flag)).is_some_and(|flag| flag.as_served() == "true")
}
