//! How far the mirrors and other subscribers of a partition have come.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The lags are stored as one small value. So a list has at most this many entries, and their texts this many bytes.
const LISTED: usize = 8;
const TEXT_BYTES: usize = 200;

/// What a subscriber says of itself. See [`Supervisor::note_subscriber`](crate::Supervisor::note_subscriber).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SubscriberState {
    /// Nothing is wrong, and it goes on following the partition.
    Following {
        /// The last event that it has dealt with, or 0 while it waits for the first content.
        seq: u64,
        /// What it does, in words. Every reader of the status sees them, so they must hold no secret.
        detail: Option<String>,
    },
    /// It has failed, for this reason.
    Behind(String),
    /// It no longer follows the partition, and owes nothing.
    Gone,
}

/// Something that follows a partition, such as a mirror, and is behind it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Lag {
    /// What it is, such as `mirror /srv/current`.
    pub subscriber: String,
    /// When it first failed.
    pub since: Timestamp,
    /// Why it last did.
    pub reason: String,
}

/// Something that follows a partition, and with which nothing is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Follower {
    /// What it is, such as `mirror /srv/current`.
    pub subscriber: String,
    /// What it does, such as which hooks it runs.
    pub detail: Option<String>,
    /// The last event that it has dealt with. It is up to date if that is the partition's last.
    pub seq: u64,
    /// When it first reported that event.
    pub since: Timestamp,
}

/// One subscriber's state, to be entered in the two lists. If a list grows too long, its oldest entry goes.
pub(crate) struct SubscriberNote {
    subscriber: String,
    state: SubscriberState,
    now: Timestamp,
}

impl SubscriberNote {
    pub fn new(subscriber: &str, state: SubscriberState, now: Timestamp) -> Self {
        // A path is told from others by its end.
        let start = subscriber.ceil_char_boundary(subscriber.len().saturating_sub(TEXT_BYTES));
        Self { subscriber: subscriber[start..].into(), state, now }
    }

    pub fn applied_to_lags(&self, lags: Option<&[Lag]>) -> Option<Vec<Lag>> {
        let is_it = |lag: &Lag| lag.subscriber == self.subscriber;
        let lags = with_entry(lags.unwrap_or_default(), is_it, |old| {
            let SubscriberState::Behind(reason) = &self.state else { return None };
            let since = old.map_or(self.now, |old| old.since);
            Some(Lag { subscriber: self.subscriber.clone(), since, reason: start_of(reason) })
        });
        Some(lags).filter(|lags| !lags.is_empty())
    }

    pub fn applied_to_followers(&self, followers: &[Follower]) -> Vec<Follower> {
        let is_it = |follower: &Follower| follower.subscriber == self.subscriber;
        with_entry(followers, is_it, |old| {
            let SubscriberState::Following { seq, detail } = &self.state else { return None };
            let since = old.filter(|old| old.seq == *seq).map_or(self.now, |old| old.since);
            let detail = detail.as_deref().map(start_of);
            Some(Follower { subscriber: self.subscriber.clone(), detail, seq: *seq, since })
        })
    }
}

fn start_of(text: &str) -> String {
    text[..text.floor_char_boundary(TEXT_BYTES)].into()
}

/// `list` with one entry added, replaced or removed. `entry` is given the old one.
fn with_entry<T: Clone>(list: &[T], is_it: impl Fn(&T) -> bool, entry: impl FnOnce(Option<&T>) -> Option<T>) -> Vec<T> {
    let (mut changed, index) = (list.to_vec(), list.iter().position(is_it));
    let place = index.map_or(list.len()..list.len(), |index| index..index + 1);
    changed.splice(place, entry(index.map(|index| &list[index])));
    changed.drain(..changed.len().saturating_sub(LISTED));
    changed
}
