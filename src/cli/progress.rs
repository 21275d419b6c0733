//! Reports the progress of a long job on standard error. A short job prints nothing.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

pub(super) struct Progress {
    ticks: u32,
    next_report: Instant,
    /// On a terminal one line is rewritten. Anywhere else a new line is printed now and then.
    on_terminal: bool,
    shown: bool,
}

impl Progress {
    pub(super) fn new() -> Self {
        let next_report = Instant::now() + Duration::from_secs(1);
        Self { ticks: 0, next_report, on_terminal: io::stderr().is_terminal(), shown: false }
    }

    /// This is cheap enough to call for every record.
    pub(super) fn tick(&mut self, state: impl FnOnce() -> String) {
        self.ticks = self.ticks.wrapping_add(1);
        if !self.ticks.is_multiple_of(64) || Instant::now() < self.next_report {
            return;
        }
        let (pause, start, end) = if self.on_terminal { (200, "\r", "\x1b[K") } else { (2_000, "", "\n") };
        let _ = write!(io::stderr(), "{start}{}{end}", state());
        (self.next_report, self.shown) = (Instant::now() + Duration::from_millis(pause), true);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.shown && self.on_terminal {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
