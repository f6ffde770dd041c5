//! Reading a time by a layout.

use super::layout::{self, Field, MONTHS, Padding, Piece, WEEKDAYS};
use super::{DAY, Time, Zone, midnight};
use crate::go::strings::{take_prefix, take_while};

#[derive(Default)]
struct TimeReader<'a> {
    rest: &'a [u8],
    year: i64,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    hour: i64,
    minute: i64,
    second: i64,
    nanos: i32,
    afternoon: Option<bool>,
    utc: bool,
    offset: Option<i32>,
    abbreviation: String,
}

impl Time {
    /// What the layout does not mention is zero, or the first month or day.
    pub(crate) fn parse(layout: &[u8], text: &[u8]) -> Option<Self> {
        let mut reader = TimeReader { rest: text, ..TimeReader::default() };
        let mut pieces = layout::pieces(layout);
        while let Some(piece) = pieces.next() {
            if piece == Piece::Literal(b' ') {
                // A run of spaces in the layout matches any run of spaces, or the end of the text.
                if take_while(&mut reader.rest, |byte| byte == b' ').is_empty() && !reader.rest.is_empty() {
                    return None;
                }
                while pieces.clone().next() == Some(piece) {
                    pieces.next();
                }
                continue;
            }
            reader.piece(piece)?;
            // Seconds may have a fraction that the layout does not show.
            let next_field = || pieces.clone().find(|piece| !matches!(piece, Piece::Literal(_)));
            if matches!(piece, Piece::Number(Field::Second, _))
                && !matches!(next_field(), Some(Piece::Fraction { .. }))
            {
                reader.optional_fraction();
            }
        }
        reader.finish()
    }
}

impl TimeReader<'_> {
    fn piece(&mut self, piece: Piece) -> Option<()> {
        match piece {
            Piece::Literal(byte) => take_prefix(&mut self.rest, &[byte]).then_some(())?,
            Piece::Number(field, padding) => self.number(field, padding)?,
            Piece::MonthName { short } => self.month = Some(self.name(&MONTHS, short)?),
            Piece::Weekday { short } => self.name(&WEEKDAYS, short).map(drop)?,
            Piece::Meridiem(names) => {
                self.afternoon =
                    Some(names.iter().position(|name| take_prefix(&mut self.rest, name.as_bytes()))? == 1);
            }
            Piece::Abbreviation if take_prefix(&mut self.rest, b"UTC") => self.utc = true,
            Piece::Abbreviation => {
                self.abbreviation =
                    String::from_utf8_lossy(self.rest.split_off(..abbreviation_length(self.rest)?)?).into();
            }
            Piece::Offset { zulu: true, .. } if take_prefix(&mut self.rest, b"Z") => self.utc = true,
            Piece::Offset { parts, colons, .. } => self.offset = Some(self.read_offset(parts, colons)?),
            Piece::Fraction { trimmed: true, .. } => self.optional_fraction(),
            Piece::Fraction { digits, .. } => match self.rest.split_off(..=digits)? {
                [b'.' | b',', digits @ ..] if digits.iter().take(9).all(u8::is_ascii_digit) => {
                    self.nanos = nanos(digits);
                }
                _ => return None,
            },
        }
        Some(())
    }

    fn digits(&mut self, fewest: usize, most: usize) -> Option<i64> {
        let count = self.rest.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let digits = self.rest.split_off(..count).filter(|_| count >= fewest)?;
        Some(digits.iter().fold(0, |total, digit| total * 10 + i64::from(digit - b'0')))
    }

    fn number(&mut self, field: Field, padding: Padding) -> Option<()> {
        let width = field.width();
        if padding == Padding::Spaces {
            for _ in 1..width {
                take_prefix(&mut self.rest, b" ");
            }
        }
        let number =
            self.digits(if padding == Padding::Zeros && field != Field::Hour { width } else { 1 }, width)?;
        match (field, number) {
            (Field::Year, _) => self.year = number,
            (Field::YearOfCentury, _) => self.year = number + if number >= 69 { 1900 } else { 2000 },
            (Field::Month, 1..=12) => self.month = Some(number),
            (Field::Day, _) => self.day = Some(number),
            (Field::DayOfYear, _) => self.day_of_year = Some(number),
            (Field::Hour, ..24) | (Field::Hour12, ..=12) => self.hour = number,
            (Field::Minute, ..60) => self.minute = number,
            (Field::Second, ..60) => self.second = number,
            _ => return None,
        }
        Some(())
    }

    /// The number, from 1, of the name that follows in any case.
    fn name(&mut self, names: &[&str], short: bool) -> Option<i64> {
        (1..).zip(names).find_map(|(number, name)| {
            let name = &name.as_bytes()[..if short { 3 } else { name.len() }];
            let (found, rest) = self.rest.split_at_checked(name.len())?;
            found.eq_ignore_ascii_case(name).then(|| {
                self.rest = rest;
                number
            })
        })
    }

    fn read_offset(&mut self, parts: usize, colons: bool) -> Option<i32> {
        let sign = match self.rest.split_off_first()? {
            b'+' => 1,
            b'-' => -1,
            _ => return None,
        };
        let mut seconds = 0;
        for (unit, most) in [(3600, 24), (60, 60), (1, 60)].into_iter().take(parts) {
            if colons && unit < 3600 && !take_prefix(&mut self.rest, b":") {
                return None;
            }
            seconds += unit * self.digits(2, 2).filter(|&number| number <= most)?;
        }
        (sign * seconds).try_into().ok()
    }

    fn optional_fraction(&mut self) {
        if let [b'.' | b',', b'0'..=b'9', ..] = self.rest {
            self.rest = &self.rest[1..];
            self.nanos = nanos(take_while(&mut self.rest, |byte| byte.is_ascii_digit()));
        }
    }

    fn start_of_day(&self) -> Option<i64> {
        let month = self.month.unwrap_or(1);
        let day = self.day.unwrap_or(1);
        let start = self
            .day_of_year
            .map_or_else(|| midnight(self.year, month, day), |day| midnight(self.year, 1, day));
        let civil_time = Time::unix(start).civil_time();
        let agrees = |given: Option<i64>, field| given.is_none_or(|given| given == civil_time.number(field));
        (civil_time.year == self.year && agrees(self.month, Field::Month) && agrees(self.day, Field::Day))
            .then_some(start)
    }

    fn finish(self) -> Option<Time> {
        let hour = match self.afternoon {
            Some(true) if self.hour < 12 => self.hour + 12,
            Some(false) if self.hour == 12 => 0,
            _ => self.hour,
        };
        let local = self.start_of_day().filter(|_| self.rest.is_empty())?
            + hour * (DAY / 24)
            + self.minute * 60
            + self.second;
        let (shift, zone) = match self.offset {
            _ if self.utc => (0, Zone::utc()),
            None | Some(0) if self.abbreviation.is_empty() => (0, Zone::utc()),
            Some(offset) => (offset, Zone::Fixed(self.abbreviation, offset)),
            // An abbreviation alone never moves the instant, though `GMT+3` moves how it is shown.
            None => {
                let hours =
                    self.abbreviation.strip_prefix("GMT").and_then(|hours| hours.parse().ok()).unwrap_or(0);
                (0, Zone::Fixed(self.abbreviation, hours * 3600))
            }
        };
        Some(Time { seconds: local - i64::from(shift), nanos: self.nanos, zone })
    }
}

fn nanos(digits: &[u8]) -> i32 {
    digits.iter().chain(b"000000000").take(9).fold(0, |total, digit| total * 10 + i32::from(digit - b'0'))
}

/// Go guesses what is an abbreviation from its shape.
fn abbreviation_length(text: &[u8]) -> Option<usize> {
    let signed_hours = |text: &[u8]| {
        let [b'+' | b'-', rest @ ..] = text else { return None };
        let digits = take_while(&mut &*rest, |byte| byte.is_ascii_digit());
        str::from_utf8(digits).ok()?.parse::<u8>().ok().filter(|&hours| hours <= 23).map(|_| 1 + digits.len())
    };
    match (text, text.iter().take(6).take_while(|byte| byte.is_ascii_uppercase()).count()) {
        ([] | [_] | [_, _], _) => None,
        _ if [b"ChST", b"MeST"].iter().any(|name| text.starts_with(*name)) => Some(4),
        ([b'G', b'M', b'T', rest @ ..], _) => Some(3 + signed_hours(rest).unwrap_or(0)),
        (_, 3) => Some(3),
        (_, capitals @ (4 | 5)) if text[capitals - 1] == b'T' || text[..capitals] == *b"WITA" => {
            Some(capitals)
        }
        _ => signed_hours(text),
    }
}
