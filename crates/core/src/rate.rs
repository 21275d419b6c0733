//! Holds one task to `limits.calls_per_second`.

use jiff::{SignedDuration, Timestamp};

const SECOND: SignedDuration = SignedDuration::from_secs(1);

/// Allows a burst of one second's calls, and then the steady rate.
#[derive(Default)]
pub struct RateLimiter {
    last_call: Timestamp,
    /// How long it takes, from `last_call` on, until the calls so far have been paid for.
    debt: SignedDuration,
}

impl RateLimiter {
    /// Whether one more call may be made now. A clock that is set back neither adds to the debt nor pays it.
    pub fn allows_call(&mut self, per_second: u32, now: Timestamp) -> bool {
        let elapsed = now.duration_since(self.last_call).max(SignedDuration::ZERO);
        self.debt = self.debt.saturating_sub(elapsed).max(SignedDuration::ZERO);
        self.last_call = now;
        let with_this_call = self.debt + SECOND / per_second.cast_signed().max(1);
        if with_this_call <= SECOND {
            self.debt = with_this_call;
        }
        with_this_call <= SECOND
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_the_steady_rate() {
        let mut limiter = RateLimiter::default();
        let mut taken = |at_ms| {
            (0..10).filter(|_| limiter.allows_call(4, Timestamp::from_millisecond(at_ms).unwrap())).count()
        };
        assert_eq!([taken(0), taken(249), taken(250), taken(60_000)], [4, 0, 1, 4]);
        assert_eq!([taken(1_000), taken(1_250)], [0, 1], "the clock was set back");
    }
}
