//! The faults that a first user met in the page. Each test also runs on a feed, so upstream has only what a feed can
//! have: JSON at `records/ID.json`. And each ends by withholding its partition, to look at its views once more.

mod deciding;
mod docs;
mod live;
mod reading;
