//! Guessing a profile from one answer.

use std::collections::HashSet;

use crate::feed::{
    answer::Answer,
    json::{Json, Pointer},
    profile::{Field, Key},
    signs::{Meaning, USUAL_NEXT, paging_keys},
};

const USUAL_IDS: [&str; 8] = ["/id", "/_id", "/uuid", "/sys/id", "/key", "/number", "/slug", "/name"];
const USUAL_OFFSETS: [&str; 3] = ["startAt", "offset", "skip"];
const USUAL_TOTALS: [&str; 7] = [
    "/total",
    "/total_count",
    "/totalCount",
    "/meta/total",
    "/meta/total_count",
    "header:X-Total-Count",
    "header:X-Total",
];
const ENDS_EMPTY: &str = "end = [\"empty\"]\n";

/// The text of a profile for the API that gave `answer`, if that is a known one or has a list of records.
pub fn draft(answer: &Answer, requests: &str) -> Option<String> {
    if let Some(name) = built_in(answer) {
        return Some(format!("# The built-in profile fits, so `--profile {name}` is enough.\nextends = \"{name}\"\n"));
    }
    let (list, items) = longest_list(answer.body.root(), String::new(), 2)?;
    let is_id = |place: &&str| {
        let pointer = Pointer::try_from((*place).to_owned()).unwrap_or_default();
        let ids: HashSet<_> = items.iter().filter_map(|item| item.at(&pointer)?.text()).collect();
        ids.len() == items.len()
    };
    let id = USUAL_IDS.into_iter().find(is_id).unwrap_or(USUAL_IDS[0]);
    let list = quoted(answer, &list);
    Some(format!(
        "# Each run reads the whole list. A `[changes]` table would let it ask only for what is new.\n\
         {requests}[snapshot]\nlist = {list}\nid = \"{id}\"\n{}",
        paging(answer, id)
    ))
}

fn built_in(answer: &Answer) -> Option<&'static str> {
    let has = |place| value(answer, place).is_some();
    let (path, is_array) = (answer.url.path().trim_end_matches('/'), answer.body.root().as_served().starts_with('['));
    let is_gitea = path.contains("/api/v1/repos/") && has("header:X-Total-Count");
    let known = [
        ("couchdb", has("/db_name") && has("/update_seq")),
        ("kinto", path.contains("/buckets/") && path.ends_with("/records") && has("/data")),
        ("graph", has("/@odata.deltaLink") || (has("/@odata.nextLink") && path.contains("delta"))),
        ("github", is_array && (has("header:X-GitHub-Request-Id") || is_gitea)),
    ];
    known.into_iter().find_map(|(name, fits)| fits.then_some(name))
}

/// The longest array of objects at most `depth` levels inside `value`, and its pointer.
fn longest_list(value: Json<'_>, pointer: String, depth: u8) -> Option<(String, Vec<Json<'_>>)> {
    if let Some(items) = value.items() {
        return items.iter().all(|item| item.is_object()).then_some((pointer, items));
    }
    let lists = value
        .members()
        .filter(|_| depth > 0)?
        .into_iter()
        .rev()
        .filter_map(|(key, member)| longest_list(member, Pointer::spell_child(&pointer, &key), depth - 1));
    lists.max_by_key(|(_, items)| items.len())
}

/// The keys that lead from page to page.
fn paging(answer: &Answer, id: &str) -> String {
    let has = |place: &str| value(answer, place).is_some();
    let keys = paging_keys(answer);
    let is_flag = |value: &Json<'_>| matches!(value.as_served(), "true" | "false");
    let more =
        keys.iter().find(|(place, meaning, value)| place == "/has_more" || *meaning == Meaning::More && is_flag(value));
    let more = more.map(|(place, ..)| format!("more = {}\n", quoted(answer, place))).unwrap_or_default();
    let is_cursor = |place: &str| value(answer, place).is_some_and(|next| !next.contains(['/', '?']) && next != "null");
    let next = |place: &str, parameter: Option<&str>, end: &str| {
        let parameter = parameter.map(|name| format!("parameter = \"{name}\" # a guess\n")).unwrap_or_default();
        format!("{more}next = {}\n{parameter}{end}", quoted(answer, place))
    };
    let is_scalar = |place: &str| value(answer, place).is_some_and(|next| !next.starts_with(['{', '[']));
    if let Some((place, parameter)) = USUAL_NEXT.into_iter().find(|(place, _)| is_scalar(place)) {
        let end = match place {
            "header:X-Next-Page" => ENDS_EMPTY,
            _ if place.starts_with('/') && more.is_empty() => {
                "# If the last page has no null there:\n# end = [\"absent\", \"empty\"]\n"
            }
            _ => "",
        };
        return next(place, parameter.or(is_cursor(place).then_some("cursor")), end);
    }
    for (place, meaning, _) in keys.iter().filter(|(place, _, value)| is_scalar(place) && !is_flag(value)) {
        if let Meaning::Next(parameter) = meaning {
            return next(place, is_cursor(place).then_some(parameter), ENDS_EMPTY);
        }
    }
    let total = USUAL_TOTALS.into_iter().find(|place| has(place));
    let total = total.map(|place| format!("total = \"{place}\"\n")).unwrap_or_default();
    let numbers = USUAL_OFFSETS.map(|name| (name, "offset")).into_iter().chain([("page", "page")]);
    let mut numbers =
        numbers.filter_map(|(name, kind)| Some((name, kind, value(answer, &format!("/{name}"))?.parse::<u64>().ok()?)));
    match numbers.next() {
        Some((name, kind, first)) => {
            format!("query = {{ {name} = {first} }}\n{more}next = \"{kind}\"\nparameter = \"{name}\"\n{total}")
        }
        None if !more.is_empty() => format!("{more}next = \"last:{id}\"\nparameter = \"starting_after\" # a guess\n"),
        None => format!(
            "# The answer shows no paging. If the API has any, say here how it works.\nnext = \"header:Link\"\n{total}"
        ),
    }
}

/// A pointer has the server's text, so it is written as a string that nothing can break out of.
fn quoted(answer: &Answer, place: &str) -> serde_json::Value {
    answer.secrets.redact(place).into()
}

fn value(answer: &Answer, place: &str) -> Option<String> {
    let field = Field::try_from(place.to_owned()).ok()?;
    answer.field(Key("snapshot", "next"), &field).as_served().map(Into::into)
}
