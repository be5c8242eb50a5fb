//! When the next run is due. Randomness is passed in, as a number from 0 to 1.

use std::time::Duration;

use truemark_core::State;

const SHORTEST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// The first polls after a start are spread over this long, or over the interval if that is shorter.
const FIRST_POLLS_WITHIN: Duration = Duration::from_secs(30);
/// One crash or two may be chance. From the third in a row, runs pause.
const CRASHES_BEFORE_PAUSE: u32 = 3;

/// How the reconciler's runs of one partition have gone.
#[derive(Clone, Copy, Default)]
pub(super) struct Streak {
    pub has_run: bool,
    pub failures: u32,
}

fn backoff(start: Duration, doublings: u32) -> Duration {
    start.saturating_mul(1 << doublings.min(20)).min(LONGEST_BACKOFF.max(start))
}

pub(super) fn crash_pause(crashes: u32) -> Option<Duration> {
    crashes.checked_sub(CRASHES_BEFORE_PAUSE).map(|doublings| backoff(SHORTEST_BACKOFF, doublings))
}

/// How long until the reconciler runs the partition, if it is to.
pub(super) fn next_run(state: &State, streak: Streak, random: f64) -> Option<Duration> {
    let jittered = |delay: Duration| delay.mul_f64(0.9 + 0.2 * random);
    if state.owes_reimport() {
        let retries = streak.failures.checked_sub(1);
        return Some(retries.map_or(Duration::ZERO, |retries| jittered(backoff(SHORTEST_BACKOFF, retries))));
    }
    let every = state.settings.as_ref()?.every?;
    Some(if streak.has_run {
        jittered(backoff(every, streak.failures))
    } else {
        every.min(FIRST_POLLS_WITHIN).mul_f64(random)
    })
}
