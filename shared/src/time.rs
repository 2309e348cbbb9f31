//! Instants in UTC, to the millisecond.

use std::{
    fmt,
    ops::{Add, Range, Sub},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, input};

pub const DAY: Duration = Duration::from_secs(24 * 3600);

pub type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(i64);

impl Time {
    pub fn system() -> Self {
        Self(jiff::Timestamp::now().as_millisecond())
    }

    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds * 1000)
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    /// As HTTP headers write it.
    pub fn http_date(self) -> Option<String> {
        let instant = jiff::Timestamp::from_millisecond(self.0).ok()?;
        jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&instant).ok()
    }

    pub fn start_of_day(self) -> Time {
        Self(self.0 - self.0.rem_euclid(DAY.as_millis() as i64))
    }

    /// In UTC, as `2027-01-31`.
    pub fn date(self) -> String {
        format!("{:.10}", self.to_string())
    }

    pub fn start_of_month(self) -> Time {
        let day = jiff::Timestamp::from_millisecond(self.0)
            .map_or(1, |instant| jiff::tz::Offset::UTC.to_datetime(instant).day());
        self.start_of_day() - DAY * (day as u32 - 1)
    }

    /// The same day and time, or the month's last day where it has no such day.
    pub fn plus_months(self, months: u32) -> Time {
        let add = || {
            let utc = jiff::tz::Offset::UTC;
            let now = utc.to_datetime(jiff::Timestamp::from_millisecond(self.0)?);
            utc.to_timestamp(now.checked_add(jiff::Span::new().try_months(months)?)?)
        };
        add().map_or(self, |later| Self(later.as_millisecond()))
    }

    pub fn seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, span: Duration) -> Time {
        Time(self.0 + span.as_millis() as i64)
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, span: Duration) -> Time {
        Time(self.0 - span.as_millis() as i64)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let instant = jiff::Timestamp::from_millisecond(self.0).map_err(|_| fmt::Error)?;
        write!(f, "{instant:.3}")
    }
}

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        // An offset's `+` arrives as a space when it is pasted into a query string.
        let restored = || text.rsplit_once(' ').and_then(|(time, offset)| format!("{time}+{offset}").parse().ok());
        let instant: Option<jiff::Timestamp> = text.parse().ok().or_else(restored);
        instant
            .map(|instant| Time(instant.as_millisecond()))
            .ok_or("must be a time with its zone, such as 2027-01-31T09:30:00.000Z")
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        input::parsed(deserializer)
    }
}

crate::schema!(for Time: {"type": "string", "format": "date-time"});

/// A time, or a whole day in UTC, as one end of a period.
#[derive(Clone, Copy)]
pub struct Moment {
    start: Time,
    length: Duration,
}

impl Moment {
    pub fn start(self) -> Time {
        self.start
    }

    /// From the start of the one to the end of the other. An end that is not given is open.
    pub fn span(first: Option<Moment>, last: Option<Moment>) -> crate::Result<Range<Time>> {
        const YEAR_9000: Time = Time::from_seconds(221_845_392_000);
        let (start, end) =
            (first.map_or(Time(0), |first| first.start), last.map_or(YEAR_9000, |last| last.start + last.length));
        if first.is_some() && last.is_some() && end <= start {
            return Err(Error::invalid_field("endDate", "must not be before startDate"));
        }
        Ok(start.clamp(Time(0), YEAR_9000)..end.clamp(Time(0), YEAR_9000))
    }
}

impl From<Moment> for Time {
    fn from(moment: Moment) -> Time {
        moment.start
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let moment = |text: &str, length| text.parse().map(|start| Moment { start, length });
        let day = |_| moment(&format!("{}T00:00Z", text.trim().replace('/', "-")), DAY);
        let unknown = |_| "must be a date, such as 2027-01-31, or a time with its zone, such as 2027-01-31T09:30:00Z";
        moment(text, Duration::from_millis(1)).or_else(day).map_err(unknown)
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        input::parsed(deserializer)
    }
}

crate::schema!(for Moment: {"type": "string", "description": "A date in UTC, or a time with its zone."});
