//! How long to leave a server alone.

use std::time::Duration;

use jiff::Timestamp;

use crate::Wait;

const FIRST_BACKOFF: Duration = Duration::from_millis(125);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5 * 60);
/// A server's slip, such as milliseconds for seconds, must not stop a partition for good.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// The pause after `streak` earlier failures in a row.
pub(super) fn backoff(streak: u32) -> Duration {
    FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(streak)).min(LONGEST_BACKOFF)
}

/// What `Retry-After` asks for, unless it is junk. A date counts from the server's `Date`, since clocks differ.
pub(super) fn asked(retry_after: &str, date: Option<&str>, now: Timestamp) -> Option<Duration> {
    let retry_after = retry_after.trim();
    if let Some(seconds) = retry_after.parse::<f64>().ok().filter(|seconds| seconds.is_finite() && *seconds >= 0.0) {
        return Some(Duration::from_secs_f64(seconds.min(LONGEST_WAIT.as_secs_f64())));
    }
    let until = httpdate::parse_http_date(retry_after).ok()?;
    let server_now = date.and_then(|date| httpdate::parse_http_date(date).ok()).or(now.try_into().ok())?;
    Some(until.duration_since(server_now).unwrap_or_default().min(LONGEST_WAIT))
}

/// The wait that follows `last` when the server asks for another.
pub(super) fn next_wait(last: Option<Wait>, asked: Option<Duration>, now: Timestamp) -> Wait {
    let streak = last.map_or(0, |wait| wait.streak);
    let pause = asked.map_or(backoff(streak), |asked| asked.max(FIRST_BACKOFF));
    Wait { until: now.checked_add(pause).unwrap_or(Timestamp::MAX), streak: streak.saturating_add(1) }
}

/// How much of `wait` is still to come.
pub(super) fn remaining(wait: Option<Wait>, now: Timestamp) -> Duration {
    wait.and_then(|wait| wait.until.duration_since(now).try_into().ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_700_000_000, 0);

    #[test]
    fn backoff_doubles_up_to_its_cap() {
        let pauses = [0, 1, 5, 12, u32::MAX].map(|streak| backoff(streak).as_millis());
        assert_eq!(pauses, [125, 250, 4000, 300_000, 300_000]);
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_by_the_servers_clock() {
        let seconds = |text, date| asked(text, date, NOW).map(|pause| pause.as_secs());
        assert_eq!(seconds(" 120 ", None), Some(120));
        assert_eq!(seconds("Tue, 14 Nov 2023 22:14:20 GMT", None), Some(60));
        assert_eq!(seconds("Mon, 01 Jan 2001 00:01:30 GMT", Some("Mon, 01 Jan 2001 00:00:00 GMT")), Some(90));
        assert_eq!(seconds("Mon, 01 Jan 2001 00:01:30 GMT", None), Some(0));
        assert_eq!(seconds("99999999999999999999999", None), Some(LONGEST_WAIT.as_secs()));
        assert_eq!(["soon", "", "-5", "NaN", "inf"].map(|junk| seconds(junk, None)), [None; 5]);
    }
}
