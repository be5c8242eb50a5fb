//! How an answer shows that more pages follow, whatever the profile says.

use super::{
    answer::Answer,
    json::{Json, Pointer},
    profile::{Field, Key, List},
};

/// How many objects deep inside the body a key is looked for.
const DEPTH: u8 = 2;

/// Where well-known APIs say what the next page is, each with the parameter for it unless it is a URL.
pub(super) const USUAL_NEXT: [(&str, Option<&str>); 13] = [
    ("header:Link", None),
    ("header:Next-Page", None),
    ("header:X-Next-Page", Some("page")),
    ("/@odata.nextLink", None),
    ("/nextPageUrl", None),
    ("/nextLink", None),
    ("/next", None),
    ("/links/next", None),
    ("/paging/next", None),
    ("/nextPageToken", Some("pageToken")),
    ("/next_page_token", Some("page_token")),
    ("/next_cursor", Some("cursor")),
    ("/nextCursor", Some("cursor")),
];

/// What a key says about the pages that follow.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    /// It is true while there are more.
    More,
    /// It is false while there are more.
    Last,
    /// It is the next page's URL, or else a value for this parameter.
    Next(&'static str),
}

/// The keys of the body that are named as paging keys are, each with its pointer. Records are not looked into.
pub(super) fn paging_keys(page: &Answer) -> Vec<(String, Meaning, Json<'_>)> {
    let (mut keys, mut objects) = (Vec::new(), vec![(String::new(), false, page.body.root())]);
    for _ in 0..=DEPTH {
        for (pointer, is_next, object) in std::mem::take(&mut objects) {
            for (key, value) in object.members().unwrap_or_default() {
                let name = key.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
                let place = Pointer::spell_child(&pointer, &key);
                if value.is_object() {
                    objects.push((place, name == "next" || name == "nextpage", value));
                } else {
                    // `next: { href }` says what `next_href` does.
                    let meaning = meaning_of(&if is_next { format!("next{name}") } else { name });
                    keys.extend(meaning.map(|meaning| (place, meaning, value)));
                }
            }
        }
    }
    keys
}

/// `name` has only lower-case letters and digits. A name such as `nextSyncToken` is for the next poll, and no sign.
fn meaning_of(name: &str) -> Option<Meaning> {
    Some(match name {
        "more" | "hasmore" | "hasmorepages" | "hasmoreresults" | "moreresults" | "hasnext" | "hasnextpage" => {
            Meaning::More
        }
        "islast" | "islastpage" => Meaning::Last,
        "continuationtoken" => Meaning::Next("continuationToken"),
        _ => Meaning::Next(match name.trim_start_matches("odata").strip_prefix("next")? {
            "page" | "pagenumber" => "page",
            "pagetoken" => "page_token",
            "token" => "next_token",
            "offset" => "offset",
            "after" => "after",
            "marker" => "marker",
            "" | "cursor" | "pagecursor" | "href" | "link" | "pagelink" | "uri" | "pageuri" | "url" | "pageurl"
            | "recordsurl" => "cursor",
            _ => return None,
        }),
    })
}

/// The header or key by which `page` says that more pages follow.
pub(super) fn sign_of_more(page: &Answer, list: &List) -> Option<String> {
    let points_on = |place: &&str| {
        let field = Field::try_from((*place).to_owned());
        field.is_ok_and(|field| page.field(Key(list.table, "next"), &field).more(&[]).unwrap_or(false))
    };
    if let Some(place) = USUAL_NEXT.iter().map(|(place, _)| *place).chain(["/has_more", "/hasMore"]).find(points_on) {
        return Some(place.into());
    }
    // The last page has a checkpoint too, and it is often named like a cursor.
    let is_checkpoint = |place: &str| list.checkpoint.as_ref().is_some_and(|field| field.to_string() == place);
    let says_more = |(place, meaning, value): &(String, Meaning, Json<'_>)| match (meaning, value.as_served()) {
        (Meaning::Last, served) => served == "false",
        (_, "true") => true,
        (Meaning::More, _) => false,
        (Meaning::Next(_), _) => {
            !is_checkpoint(place) && value.text().is_some_and(|text| !matches!(&*text, "" | "0" | "-1"))
        }
    };
    paging_keys(page).into_iter().find(says_more).map(|(place, ..)| place)
}
