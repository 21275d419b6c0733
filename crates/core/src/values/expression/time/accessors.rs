//! The functions such as `getHours`, which read one part of a timestamp or a duration.

use cel::common::types::CelInt;
use cel::common::value::{CowVal, Val};
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};

use super::text::offset_seconds;
use super::{Duration, HOUR, MILLISECOND, MINUTE, SECOND, Timestamp};
use crate::values::expression::runtime::{Failure, Outcome, text};
use crate::work::{Price, WorkBudget};

/// Finding a time zone and its offset. Each of the 600 or so is also parsed, once in the life of the process.
const ZONE_PRICE: Price = Price::new(1_500, 10, 0);
/// The calendar repeats itself every 400 years, and so do the days of the week.
const SECONDS_IN_400_YEARS: i64 = 146_097 * 86_400;

pub(super) struct Accessor {
    pub(super) name: &'static str,
    of_timestamp: fn(LocalTime) -> i64,
    of_duration: Option<fn(i64) -> i64>,
}

pub(super) static ACCESSORS: [Accessor; 10] = [
    accessor("getFullYear", |it| i64::from(it.clock.year()) + it.skipped_years, None),
    accessor("getMonth", |it| i64::from(it.clock.month()) - 1, None),
    accessor("getDate", |it| it.clock.day().into(), None),
    accessor("getDayOfMonth", |it| i64::from(it.clock.day()) - 1, None),
    accessor("getDayOfWeek", |it| it.clock.weekday().to_sunday_zero_offset().into(), None),
    accessor("getDayOfYear", |it| i64::from(it.clock.day_of_year()) - 1, None),
    accessor("getHours", |it| it.clock.hour().into(), Some(|length| length / HOUR)),
    accessor("getMinutes", |it| it.clock.minute().into(), Some(|length| length / MINUTE)),
    accessor("getSeconds", |it| it.clock.second().into(), Some(|length| length / SECOND)),
    // Unlike the three above, this gives a part of a duration and not the whole, as CEL specifies.
    accessor(
        "getMilliseconds",
        |it| it.clock.millisecond().into(),
        Some(|length| length % SECOND / MILLISECOND),
    ),
];

const fn accessor(
    name: &'static str,
    of_timestamp: fn(LocalTime) -> i64,
    of_duration: Option<fn(i64) -> i64>,
) -> Accessor {
    Accessor { name, of_timestamp, of_duration }
}

impl Accessor {
    pub(super) fn read<'b, 'v>(
        &self,
        value: &dyn Val,
        zone: Option<&CowVal>,
        work: &WorkBudget,
    ) -> Outcome<'b, 'v> {
        let part = match (value.downcast_ref::<Duration>(), zone) {
            (Some(duration), None) => self.of_duration.ok_or(Failure)?(duration.0),
            _ => {
                let time = value.downcast_ref::<Timestamp>().ok_or(Failure)?;
                let zone = match zone {
                    Some(name) => {
                        let name = text(&**name)?;
                        work.spend_on_text(name, ZONE_PRICE)?;
                        time_zone(name).ok_or(Failure)?
                    }
                    None => TimeZone::UTC,
                };
                (self.of_timestamp)(LocalTime::of(*time, &zone).ok_or(Failure)?)
            }
        };
        Ok(CowVal::owned(CelInt::from(part)))
    }
}

/// Reads a fixed offset or an IANA name. The names are compiled in, so every machine gives the same result.
pub(super) fn time_zone(name: &str) -> Option<TimeZone> {
    match offset_seconds(name) {
        Some(seconds) => Offset::from_seconds(seconds).ok().map(TimeZone::fixed),
        None => TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown()),
    }
}

struct LocalTime {
    clock: DateTime,
    /// How many years `clock` is behind the true date, because `jiff` stops short of CEL's last timestamp.
    skipped_years: i64,
}

impl LocalTime {
    fn of(time: Timestamp, zone: &TimeZone) -> Option<Self> {
        let cycles = i64::from(time.seconds() > jiff::Timestamp::MAX.as_second());
        let seconds = time.seconds() - cycles * SECONDS_IN_400_YEARS;
        // An offset changes only on a whole second, so the rest of the time is put back afterwards.
        let clock = zone.to_datetime(jiff::Timestamp::from_second(seconds).ok()?);
        let clock = clock.with().subsec_nanosecond(time.nanoseconds_past_second() as i32).build().ok()?;
        Some(Self { clock, skipped_years: 400 * cycles })
    }
}
