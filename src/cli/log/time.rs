//! Parses the times that users type for `--since`, `--until` and `--before`.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

const TIME_HELP: &str = "write a time with its zone (2026-03-25T17:00:00Z), a date in UTC (2026-03-25), \
    or a span (2h ago, 30 days)";

#[derive(clap::Args, Default)]
pub(super) struct TimeRange {
    /// From this time on: RFC 3339, a date in UTC, or a span such as "2h ago"
    #[arg(long, value_name = "TIME", value_parser = parse_start)]
    since: Option<Timestamp>,
    /// Before this time, or up to the end of this date
    #[arg(long, value_name = "TIME", value_parser = parse_end)]
    until: Option<Timestamp>,
}

impl TimeRange {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        if let Some((since, until)) = self.since.zip(self.until) {
            anyhow::ensure!(since < until, "--since ({since:.0}) is not before --until ({until:.0})");
        }
        Ok(())
    }

    pub(super) fn contains(&self, at: Timestamp) -> bool {
        self.since.is_none_or(|since| since <= at) && self.until.is_none_or(|until| at < until)
    }
}

/// A date means the start of that day.
pub(super) fn parse_start(text: &str) -> Result<Timestamp, &'static str> {
    parse_time(text.trim(), Timestamp::now(), Some).ok_or(TIME_HELP)
}

fn parse_end(text: &str) -> Result<Timestamp, &'static str> {
    parse_time(text.trim(), Timestamp::now(), |date| date.tomorrow().ok()).ok_or(TIME_HELP)
}

fn parse_time(text: &str, now: Timestamp, adjust_date: fn(Date) -> Option<Date>) -> Option<Timestamp> {
    if let Ok(exact) = text.parse() {
        return Some(exact);
    }
    // `Date` also parses a time of day without a zone, and ignores it, so the text is compared.
    let zoned = match text.parse::<Date>() {
        Ok(date) if date.to_string() == text => adjust_date(date)?.to_zoned_datetime(TimeZone::UTC),
        _ => {
            now.to_zoned_datetime(TimeZone::UTC).checked_sub(text.to_lowercase().parse::<Span>().ok()?.abs())
        }
    };
    Some(zoned.ok()?.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_has_one_reading_or_none() {
        let now = "2026-03-25T12:00:00Z".parse().unwrap();
        let read = |text| parse_time(text, now, Some).map(|at| at.to_string());
        for text in ["2026-03-25T10:00:00Z", "2026-03-25 11:00:00+01:00", "2h", "2h ago", "2 Hours Ago"] {
            assert_eq!(read(text).as_deref(), Some("2026-03-25T10:00:00Z"), "{text}");
        }
        assert_eq!(read("2026-03-01").as_deref(), Some("2026-03-01T00:00:00Z"));
        assert_eq!(read("1 month ago").as_deref(), Some("2026-02-25T12:00:00Z"));
        assert_eq!(parse_end("2026-03-31").unwrap().to_string(), "2026-04-01T00:00:00Z");
        for text in ["", "2", "03/04/2026", "26-03-25", "2026-03-25T10:00:00", "2026-02-30"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
