//! Requests that the run depends on: retried for a few seconds, and never sent before the server allows.

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::Mutex;
use url::Url;

use super::{
    Halt,
    answer::Answer,
    http::{Http, Setback},
    pace,
    profile::{Method, Query},
};
use crate::{Fetch, SourceError, Wait};

const RETRIES: u32 = 3;
/// How often a pause looks for a shutdown.
const NAP: Duration = Duration::from_millis(50);

pub(super) struct Client<'a> {
    pub http: Http<'a>,
    fetch: &'a Fetch<'a>,
    wait: Mutex<Option<Wait>>,
}

impl<'a> Client<'a> {
    pub(super) fn new(http: Http<'a>, fetch: &'a Fetch<'a>) -> Self {
        Self { http, fetch, wait: Mutex::new(fetch.wait) }
    }

    /// The URL of `path` below the source, whose own query it keeps.
    pub(super) fn route(&self, path: &str, query: &Query, filters: &BTreeMap<String, String>) -> Url {
        let mut url = self.http.base.clone();
        if !path.is_empty() {
            url.set_path(&format!("{}/{}", self.http.base.path().trim_end_matches('/'), path.trim_start_matches('/')));
        }
        for (name, value) in query.iter().map(|(name, value)| (name, &value.0)).chain(filters) {
            url.query_pairs_mut().append_pair(name, value);
        }
        url
    }

    pub(super) fn get(&self, url: &Url) -> Result<Answer<'a>, Halt> {
        self.ask(Method::Get, url)
    }

    pub(super) fn ask(&self, method: Method, url: &Url) -> Result<Answer<'a>, Halt> {
        let mut patience = Duration::from_secs(self.http.requests.patience_seconds.into());
        let (mut trouble, mut backoff) = (None, Duration::ZERO);
        for attempt in 0..=RETRIES {
            let pause = self.remaining_wait().max(backoff);
            let Some(left) = patience.checked_sub(pause) else { break };
            patience = left;
            self.sleep(pause)?;
            (trouble, backoff) = match self.http.ask(method, url) {
                Ok(answer) => return Ok(answer),
                Err(Setback::Final(error)) => return Err(error.into()),
                Err(Setback::Missing(what)) => {
                    return Err(SourceError::missing(format!("{what}; check the source's URL and `--profile`")).into());
                }
                Err(Setback::Conflict(what)) => return Err(Halt::Moved(what)),
                Err(Setback::Passing(what)) => (Some(what), pace::backoff(attempt)),
                Err(Setback::Busy(what, asked)) => {
                    self.note_wait(asked)?;
                    (Some(what), Duration::ZERO)
                }
            };
        }
        Err(self.give_up(trouble).into())
    }

    pub(super) fn remaining_wait(&self) -> Duration {
        pace::remaining(*self.wait.lock(), Timestamp::now())
    }

    fn note_wait(&self, asked: Option<Duration>) -> Result<(), SourceError> {
        let mut wait = self.wait.lock();
        let next = pace::next_wait(*wait, asked, Timestamp::now());
        self.fetch.intake.note_wait(*wait.insert(next))
    }

    fn sleep(&self, pause: Duration) -> Result<(), SourceError> {
        let end = Instant::now() + pause;
        while let Some(left) = end.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()) {
            self.fetch.context.check_cancelled()?;
            thread::sleep(left.min(NAP));
        }
        self.fetch.context.check_cancelled()
    }

    fn give_up(&self, trouble: Option<String>) -> SourceError {
        let what = trouble.unwrap_or("the server asked for a pause".into());
        let when = match self.wait.lock().filter(|wait| wait.until > Timestamp::now()) {
            // Rounded up, so that whoever comes back at that time is not early.
            Some(wait) => format!("after {:.0}", wait.until.checked_add(Duration::from_secs(1)).unwrap_or(wait.until)),
            None => "later".into(),
        };
        SourceError::unavailable(format!("{what}; try again {when}"))
    }
}
