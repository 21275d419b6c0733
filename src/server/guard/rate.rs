//! One task's `calls_per_second`.

use std::time::{Duration, Instant};

/// Allows a burst of one second's calls, and then the steady rate.
#[derive(Default)]
pub(super) struct Pace {
    /// When the calls taken so far will have been paid for.
    clear_at: Option<Instant>,
}

impl Pace {
    pub(super) fn take(&mut self, per_second: u32, now: Instant) -> bool {
        let second = Duration::from_secs(1);
        let clear_at = self.clear_at.map_or(now, |at| at.max(now)) + second / per_second.max(1);
        let allowed = clear_at <= now + second;
        if allowed {
            self.clear_at = Some(clear_at);
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_the_steady_rate() {
        let (mut pace, start) = (Pace::default(), Instant::now());
        let mut taken =
            |after_ms| (0..10).filter(|_| pace.take(4, start + Duration::from_millis(after_ms))).count();
        assert_eq!([taken(0), taken(249), taken(250), taken(60_000)], [4, 0, 1, 4]);
    }
}
