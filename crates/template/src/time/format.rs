//! Writing a time by a layout.

use std::borrow::Cow;

use super::layout::{self, Field, MONTHS, Padding, Piece, WEEKDAYS};
use super::{CivilTime, Time};

impl Time {
    pub(crate) fn format(&self, layout: &[u8]) -> Vec<u8> {
        let civil_time = self.civil_time();
        let mut out = Vec::with_capacity(layout.len());
        for piece in layout::pieces(layout) {
            match piece {
                Piece::Literal(byte) => out.push(byte),
                _ => out.extend_from_slice(civil_time.spell(piece).as_bytes()),
            }
        }
        out
    }
}

impl CivilTime {
    pub(super) fn number(&self, field: Field) -> i64 {
        let civil = self.civil;
        match field {
            Field::Year => self.year,
            Field::YearOfCentury => self.year.max(0) % 100,
            Field::Month => civil.month().into(),
            Field::Day => civil.day().into(),
            Field::DayOfYear => civil.day_of_year().into(),
            Field::Hour => civil.hour().into(),
            Field::Hour12 => ((civil.hour() + 11) % 12 + 1).into(),
            Field::Minute => civil.minute().into(),
            Field::Second => civil.second().into(),
        }
    }

    /// From 0 for Sunday.
    pub(super) fn weekday(&self) -> u8 {
        self.civil.weekday().to_sunday_zero_offset().unsigned_abs()
    }

    fn spell(&self, piece: Piece) -> Cow<'_, str> {
        let name = |name: &'static str, short| Cow::from(if short { &name[..3] } else { name });
        match piece {
            Piece::Literal(_) => "".into(),
            Piece::Number(field, padding) => {
                let number = self.number(field);
                let width = field.width();
                match padding {
                    Padding::None => number.to_string().into(),
                    Padding::Spaces => format!("{number:width$}").into(),
                    Padding::Zeros => format!("{number:00$}", width + usize::from(number < 0)).into(),
                }
            }
            Piece::MonthName { short } => {
                name(MONTHS[usize::from(self.civil.month().unsigned_abs()) - 1], short)
            }
            Piece::Weekday { short } => name(WEEKDAYS[usize::from(self.weekday())], short),
            Piece::Meridiem(names) => names[usize::from(self.civil.hour() >= 12)].into(),
            Piece::Abbreviation if self.abbreviation.is_empty() => self.offset(2, false).into(),
            Piece::Abbreviation => self.abbreviation.as_str().into(),
            Piece::Offset { zulu: true, .. } if self.offset == 0 => "Z".into(),
            Piece::Offset { parts, colons, .. } => self.offset(parts, colons).into(),
            Piece::Fraction { separator, digits, trimmed } => {
                let mut text = format!("{}{:09}", char::from(separator), self.civil.subsec_nanosecond());
                text.truncate(1 + digits);
                if trimmed {
                    text.truncate(text.trim_end_matches(['0', '.', ',']).len());
                }
                text.into()
            }
        }
    }

    fn offset(&self, parts: usize, colons: bool) -> String {
        let seconds = self.offset.abs();
        let numbers = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(|number| format!("{number:02}"));
        format!(
            "{}{}",
            if self.offset <= -60 { '-' } else { '+' },
            numbers[..parts].join(if colons { ":" } else { "" })
        )
    }
}
