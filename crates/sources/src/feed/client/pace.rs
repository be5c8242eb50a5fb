//! How long to leave a server alone.

use std::time::Duration;

use jiff::Timestamp;
use ureq::http::HeaderMap;

use crate::{Wait, feed::headers::raw};

const FIRST_BACKOFF: Duration = Duration::from_millis(125);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5 * 60);
/// A server's slip, such as milliseconds for seconds, must not stop a partition for good.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// A reset above the first is a time in seconds since 1970, and above the second in milliseconds.
const EPOCH_SECONDS: f64 = 1e9;
const EPOCH_MILLIS: f64 = 1e12;
const RATE_LIMIT_PREFIXES: [&str; 3] = ["x-ratelimit", "ratelimit", "x-rate-limit"];

/// The pause after `streak` earlier failures in a row. It has no jitter, which the scheduler adds between runs.
pub fn pause_after(streak: u32) -> Duration {
    truemark_core::backoff(FIRST_BACKOFF, LONGEST_BACKOFF, streak, 0.5)
}

/// The wait that follows `last` when the server asks for another.
pub fn next_wait(last: Option<Wait>, asked: Option<Duration>, now: Timestamp) -> Wait {
    let streak = last.map_or(0, |wait| wait.streak);
    let pause = asked.map_or(pause_after(streak), |asked| asked.max(FIRST_BACKOFF));
    let until = now.checked_add(pause).unwrap_or(Timestamp::MAX);
    match last {
        // Requests that were under way together are refused together, which is one refusal and not a streak.
        Some(last) if last.until > now => {
            Wait { until: if asked.is_some() { until.max(last.until) } else { last.until }, streak }
        }
        _ => Wait { until, streak: streak.saturating_add(1) },
    }
}

/// How much of `wait` is still to come.
pub fn remaining(wait: Option<Wait>, now: Timestamp) -> Duration {
    wait.and_then(|wait| wait.until.duration_since(now).try_into().ok()).unwrap_or_default()
}

/// The server's clock when it answered. Times that it names count from there, since clocks differ.
pub fn server_time(headers: &HeaderMap, now: Timestamp) -> Timestamp {
    raw(headers, "date").and_then(|date| parse_date(&date)).unwrap_or(now)
}

/// What the headers of one answer say about further requests.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    /// Whether `Retry-After` is there, or the quota is used up.
    pub must_wait: bool,
    /// For how long, unless the server does not say or says junk.
    pub pause: Option<Duration>,
    /// The requests that are left until the quota is reset.
    pub quota: Option<usize>,
    /// Kinto's `Backoff`: how long to leave out requests that are not needed.
    pub backoff: Option<Duration>,
}

impl Limits {
    pub fn of(headers: &HeaderMap, now: Timestamp) -> Self {
        let now = server_time(headers, now);
        let quota = rate_limit(headers, "remaining", "r").and_then(|quota| quota.parse().ok());
        let reset = rate_limit(headers, "reset", "t").filter(|_| quota == Some(0));
        let retry_after = raw(headers, "retry-after");
        Self {
            must_wait: retry_after.is_some() || quota == Some(0),
            pause: retry_after.and_then(|text| pause(&text, now)).or_else(|| pause_until_reset(&reset?, now)),
            quota,
            backoff: raw(headers, "backoff").and_then(|text| pause(&text, now)),
        }
    }
}

/// One fact of a rate limit: a header of its own, or a parameter of the IETF's `RateLimit` in either of its drafts.
fn rate_limit(headers: &HeaderMap, name: &str, short_name: &str) -> Option<String> {
    RATE_LIMIT_PREFIXES.iter().find_map(|prefix| raw(headers, &format!("{prefix}-{name}"))).or_else(|| {
        let combined = raw(headers, "ratelimit")?;
        let mut pairs = combined.split([',', ';']).filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(key, _)| [name, short_name].contains(key)).map(|(_, value)| value.to_owned())
    })
}

/// Seconds, or a date.
fn pause(text: &str, now: Timestamp) -> Option<Duration> {
    let until_date = || Some(parse_date(text)?.duration_since(now).as_secs_f64());
    text.parse().ok().filter(|seconds: &f64| seconds.is_finite() && *seconds >= 0.0).or_else(until_date).map(capped)
}

fn pause_until_reset(text: &str, now: Timestamp) -> Option<Duration> {
    let since_1970 = now.as_duration().as_secs_f64();
    match text.parse::<f64>() {
        Ok(millis) if millis > EPOCH_MILLIS => Some(capped(millis / 1000.0 - since_1970)),
        Ok(seconds) if seconds > EPOCH_SECONDS => Some(capped(seconds - since_1970)),
        _ => pause(text, now),
    }
}

fn capped(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.clamp(0.0, LONGEST_WAIT.as_secs_f64()))
}

fn parse_date(text: &str) -> Option<Timestamp> {
    httpdate::parse_http_date(text).ok().and_then(|date| date.try_into().ok()).or_else(|| text.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_700_000_000, 0);

    fn seconds(headers: &[(&str, &str)]) -> Option<u64> {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        Limits::of(&headers.collect(), NOW).pause.map(|pause| pause.as_secs())
    }

    #[test]
    fn backoff_doubles_up_to_its_cap() {
        let pauses = [0, 1, 5, 12, u32::MAX].map(|streak| pause_after(streak).as_millis());
        assert_eq!(pauses, [125, 250, 4000, 300_000, 300_000]);
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_by_the_servers_clock() {
        let asked = |text| seconds(&[("retry-after", text)]);
        assert_eq!(asked(" 120 "), Some(120));
        assert_eq!(asked("Tue, 14 Nov 2023 22:14:20 GMT"), Some(60));
        let (date, later) = ("Mon, 01 Jan 2001 00:00:00 GMT", "Mon, 01 Jan 2001 00:01:30 GMT");
        assert_eq!(seconds(&[("retry-after", later), ("date", date)]), Some(90));
        assert_eq!(asked(later), Some(0));
        assert_eq!(asked("99999999999999999999999"), Some(LONGEST_WAIT.as_secs()));
        assert_eq!(["soon", "", "-5", "NaN", "inf"].map(asked), [None; 5]);
    }

    #[test]
    fn a_quota_that_is_used_up_is_a_pause_until_its_reset() {
        for reset in ["60", "1700000060", "1700000060000", "2023-11-14T22:14:20Z"] {
            assert_eq!(seconds(&[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", reset)]), Some(60), "{reset}");
            assert_eq!(seconds(&[("x-ratelimit-remaining", "1"), ("x-ratelimit-reset", reset)]), None);
        }
        assert_eq!(seconds(&[("ratelimit", "\"hourly\";r=0;t=60")]), Some(60));
        assert_eq!(seconds(&[("ratelimit", "limit=9, remaining=0, reset=60")]), Some(60));
    }
}
