//! Sizes, durations and points in history, as people type them.

use std::time::Duration;

use bytesize::ByteSize;
use jiff::{Timestamp, civil, tz::Offset};

use crate::{Error, Point, Result};

/// A number of bytes, such as `4096`, `10 MB` or `1.5GiB`. `KB` is 1000 bytes, and `KiB` is 1024.
pub fn size(text: &str) -> Result<u64> {
    let invalid = |cause: &str| Error::invalid(format!("`{text}` is not a size: {cause}"));
    if text.contains(',') {
        return Err(invalid("a comma could mark decimals or thousands; write it like `1.5MB` or `1500`"));
    }
    let parsed = text.trim().replace('_', "").parse::<ByteSize>();
    parsed.map(|size| size.0).map_err(|_| invalid("write it like `4096`, `10MB` or `256MiB`"))
}

/// A length of time, such as `30s`, `5 minutes` or `1h30m`.
pub fn duration(text: &str) -> Result<Duration> {
    let invalid = |cause: &str| Error::invalid(format!("`{text}` is not a duration: {cause}"));
    if text.split(|letter: char| !letter.is_alphabetic()).any(|unit| unit == "M") {
        return Err(invalid("`M` could be minutes or months; write `min` or `months`"));
    }
    humantime::parse_duration(text.trim().to_lowercase().as_str())
        .map_err(|_| invalid("write a number and a unit, like `30s`, `5min`, `1h30m` or `7d`"))
}

/// An event's number, an RFC 3339 time, or a date, which stands for the end of that day in UTC.
pub fn point(text: &str) -> Result<Point> {
    let invalid = |cause: &str| Error::invalid(format!("`{text}` is not a point in history: {cause}"));
    let typed = text.trim();
    if let Ok(seq) = typed.parse() {
        return Ok(Point::Seq(seq));
    }
    let zoned = typed.strip_suffix("UTC").or(typed.strip_suffix("utc")).map(|time| format!("{}Z", time.trim_end()));
    if let Ok(time) = zoned.as_deref().unwrap_or(typed).parse::<Timestamp>() {
        return Ok(Point::Time(time));
    }
    if typed.contains(':') {
        return Err(invalid(
            "a time needs a date and an offset, like `2026-09-07T10:15:00Z` or `2026-09-07 12:15+02:00`",
        ));
    }
    let date = date(typed).map_err(invalid)?;
    let end_of_day = Offset::UTC.to_timestamp(date.to_datetime(civil::Time::MAX));
    Ok(Point::Time(end_of_day.unwrap_or(Timestamp::MAX)))
}

/// A date whose year comes first, or whose month is a word.
fn date(text: &str) -> Result<civil::Date, &'static str> {
    let fields: Vec<_> = text.split(['-', '/', '.', ' ', ',']).filter(|field| !field.is_empty()).collect();
    let is_year = |field: &str| field.len() == 4 && field.parse::<u16>().is_ok();
    let formats: &[&str] = match fields[..] {
        [year, _, _] if is_year(year) => &["%Y %m %d", "%Y %b %d", "%Y %B %d"],
        [_, _, year] if is_year(year) => &["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"],
        _ => &[],
    };
    let parsed = formats.iter().find_map(|format| civil::Date::strptime(format, fields.join(" ")).ok());
    parsed.ok_or(match fields[..] {
        [first, _, _] if !is_year(first) => {
            "day and month could be either way round; put the year first, like `2026-09-07`"
        }
        _ => "give an event's number, a date like `2026-09-07`, or a time like `2026-09-07T10:15:00Z`",
    })
}
