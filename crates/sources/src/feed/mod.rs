//! A paged HTTP feed: one [`snapshot`], then its [`changes`] for as long as the server can continue.
//!
//! | Modules | Job |
//! |---|---|
//! | [`profile`], [`routes`], [`request`] | Where the API keeps things, and the requests for them. |
//! | [`client`], [`secret`], [`cache`] | Sending a request: credentials, rate limits and retries. |
//! | [`answer`], [`headers`], [`json`], [`items`], [`merge`] | Reading what arrived, with no I/O. |
//! | [`paging`], [`prefetch`], [`records`], [`detail`], [`reader`] | Reading a list to its end, and storing its records. |
//! | [`poll`], [`changes`], [`staging`], [`snapshot`], [`cursor`], [`source`] | Making a listing that can be trusted. |
//! | [`mod@probe`] | Helping a person to write a profile. |

mod answer;
mod cache;
mod changes;
mod client;
mod cursor;
mod detail;
mod halt;
mod headers;
mod items;
mod json;
mod merge;
mod paging;
mod poll;
mod prefetch;
mod probe;
mod profile;
mod reader;
mod records;
mod request;
mod routes;
mod secret;
mod signs;
mod snapshot;
mod source;
mod staging;

pub use self::probe::{Finding, Probe, probe};
pub(crate) use self::source::Feed;
