//! The audit page's files. They hold no data, so they need no token: the page asks for it.

use std::sync::Arc;

use axum::{
    Router,
    extract::OriginalUri,
    http::{HeaderName, header},
    response::IntoResponse,
    routing::get,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::App;

macro_rules! embed {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const SCRIPTS: &[(&str, &str)] = embed![
    "api.js",
    "changes.js",
    "content.js",
    "dialog.js",
    "dom.js",
    "edit.js",
    "editor.js",
    "files.js",
    "fleet.js",
    "followers.js",
    "format.js",
    "hands.js",
    "live.js",
    "main.js",
    "node.js",
    "overview.js",
    "pagers.js",
    "partition.js",
    "patch.js",
    "points.js",
    "resolve.js",
    "route.js",
    "runs.js",
    "session.js",
    "sign-in.js",
    "timeline.js",
    "widgets.js",
    "words.js"
];
const FILES: [(&str, &[(&str, &str)]); 3] = [
    ("text/javascript; charset=utf-8", SCRIPTS),
    ("text/css; charset=utf-8", embed!["base.css", "text.css", "views.css"]),
    ("image/svg+xml", embed!["icon.svg"]),
];
/// With trusted types required and no policy allowed, the browser refuses to turn any string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";
/// What is in a URL's segment is encoded already, so `%` stays.
const UNSAFE_IN_MARKUP: &AsciiSet = &NON_ALPHANUMERIC.remove(b'%').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub fn router() -> Router<Arc<App>> {
    let mut router = Router::new().route("/", get(index));
    for (kind, files) in FILES {
        for (name, text) in files {
            router = router.route(&format!("/assets/{name}"), get(async move || (headers(kind), *text)));
        }
    }
    router
}

/// Under a prefix the page's URL has no final slash, so its links start with the prefix's last segment.
async fn index(OriginalUri(uri): OriginalUri) -> impl IntoResponse {
    let root = match uri.path().rsplit('/').next().unwrap_or_default() {
        "" => ".".into(),
        segment => format!("./{}", utf8_percent_encode(segment, UNSAFE_IN_MARKUP)),
    };
    (headers("text/html; charset=utf-8"), include_str!("../page/index.html").replace("{root}", &root))
}

fn headers(kind: &'static str) -> [(HeaderName, &'static str); 5] {
    [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ]
}
