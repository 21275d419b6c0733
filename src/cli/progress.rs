//! Tells the user on standard error how far a long job has come. A short one says nothing.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

pub(super) struct Progress {
    ticks: u32,
    next: Instant,
    /// A terminal gets one line, rewritten; a log gets a line now and then.
    on_terminal: bool,
    shown: bool,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self {
            ticks: 0,
            next: Instant::now() + Duration::from_secs(1),
            on_terminal: io::stderr().is_terminal(),
            shown: false,
        }
    }

    /// Cheap enough to call for every record.
    pub(super) fn tick(&mut self, state: impl FnOnce() -> String) {
        self.ticks = self.ticks.wrapping_add(1);
        if !self.ticks.is_multiple_of(64) || Instant::now() < self.next {
            return;
        }
        let (pause, start, end) = if self.on_terminal { (200, "\r", "\x1b[K") } else { (2_000, "", "\n") };
        let _ = write!(io::stderr(), "{start}{}{end}", state());
        (self.next, self.shown) = (Instant::now() + Duration::from_millis(pause), true);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown && self.on_terminal {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
