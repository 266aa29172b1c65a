//! A keyed shift of dates. Days trade places within short spans, so different real dates stay different.

use datax_record::DateTime;
use jiff::civil::{Date, date};

use crate::digits;
use crate::key::Key;

/// No day moves across one of these, so every date type that holds it holds the result too. The first and
/// last days of TIMESTAMP are not whole, and stay.
const BOUNDS: [Date; 8] = [
    date(1, 1, 1),
    date(1000, 1, 1),
    date(1970, 1, 1),
    date(1970, 1, 2),
    date(2038, 1, 19),
    date(2038, 1, 20),
    date(2106, 2, 7),
    date(2106, 2, 8),
];

/// Moves the date by 1 to `days` days, and keeps the time of day. A date in the year 0 stays.
pub fn shifted(key: &Key, at: DateTime, days: u16) -> DateTime {
    let shift = || {
        // A day that the calendar lacks, such as 1990-00-00, counts as the nearest one.
        let month = Date::new(at.year.try_into().ok()?, at.month.clamp(1, 12) as i8, 1).ok()?;
        let number =
            day_number(month)? + u128::from(at.day.clamp(1, month.days_in_month() as u8)) - 1;
        let bounds = || BOUNDS.into_iter().filter_map(day_number);
        let first = bounds().rfind(|&bound| bound <= number)?;
        let last =
            bounds().find(|&bound| bound > number).or(day_number(Date::MAX).map(|day| day + 1))?;
        let span = u128::from(days) + 1;
        let start = number - (number - first) % span;
        let moved = digits::next(key, number, start..last.min(start + span));
        let moved = BOUNDS[0].checked_add(jiff::Span::new().try_days(moved as i64).ok()?).ok()?;
        let DateTime { year, month, day, .. } = DateTime::from_civil(moved.into())?;
        Some(DateTime { year, month, day, ..at })
    };
    shift().unwrap_or(at)
}

fn day_number(day: Date) -> Option<u128> {
    (day - BOUNDS[0]).get_days().try_into().ok()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use jiff::ToSpan;

    use super::*;

    #[test]
    fn days_stay_near_distinct_and_in_their_types() {
        for first in [date(1969, 10, 1), date(2037, 10, 1), date(9999, 6, 15)] {
            let mut seen = HashSet::new();
            for day in first.series(1.day()).take(200) {
                let at = DateTime::from_civil(day.at(23, 59, 59, 0)).unwrap();
                let moved = shifted(&Key::new("k"), at, 30).to_civil().unwrap();
                let distance = (moved.date() - day).get_days().abs();
                assert!(distance <= 30 && (distance > 0 || BOUNDS.contains(&day)), "{day}");
                assert!(seen.insert(moved) && moved.hour() == 23);
                assert!(BOUNDS.iter().all(|&bound| (day < bound) == (moved.date() < bound)));
            }
        }
        assert!(shifted(&Key::new("k"), DateTime::default(), 30).is_zero());
    }
}
