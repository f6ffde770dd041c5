//! Go's layouts, which show a format by how it would write `Mon Jan 2 15:04:05 MST 2006`.

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Piece {
    Literal(u8),
    Number(Field, Padding),
    MonthName {
        short: bool,
    },
    Weekday {
        short: bool,
    },
    /// `AM` and `PM`, in this case.
    Meridiem([&'static str; 2]),
    Abbreviation,
    /// How many of hours, minutes and seconds, and whether UTC is written `Z`.
    Offset {
        parts: usize,
        colons: bool,
        zulu: bool,
    },
    /// A fraction of a second. If the layout writes it with nines, trailing zeros are dropped.
    Fraction {
        separator: u8,
        digits: usize,
        trimmed: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Year,
    YearOfCentury,
    Month,
    Day,
    DayOfYear,
    Hour,
    Hour12,
    Minute,
    Second,
}

impl Field {
    pub(super) fn width(self) -> usize {
        match self {
            Self::Year => 4,
            Self::DayOfYear => 3,
            _ => 2,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Padding {
    None,
    Spaces,
    Zeros,
}

pub(super) fn pieces(mut layout: &[u8]) -> impl Iterator<Item = Piece> + Clone {
    std::iter::from_fn(move || {
        let (piece, length) = first_piece(layout)?;
        layout = &layout[length..];
        Some(piece)
    })
}

fn first_piece(layout: &[u8]) -> Option<(Piece, usize)> {
    let starts = |text: &str| layout.starts_with(text.as_bytes());
    let is_word = |text: &str| starts(text) && !layout.get(text.len()).is_some_and(u8::is_ascii_lowercase);
    let numbered = |digit: u8| {
        [Field::Month, Field::Day, Field::Hour12, Field::Minute, Field::Second, Field::YearOfCentury]
            [usize::from(digit - b'1')]
    };
    Some(match *layout {
        [] => return None,
        [b'J', ..] if starts("January") => (Piece::MonthName { short: false }, 7),
        [b'J', ..] if is_word("Jan") => (Piece::MonthName { short: true }, 3),
        [b'M', ..] if starts("Monday") => (Piece::Weekday { short: false }, 6),
        [b'M', ..] if is_word("Mon") => (Piece::Weekday { short: true }, 3),
        [b'M', b'S', b'T', ..] => (Piece::Abbreviation, 3),
        [b'P', b'M', ..] => (Piece::Meridiem(["AM", "PM"]), 2),
        [b'p', b'm', ..] => (Piece::Meridiem(["am", "pm"]), 2),
        [b'0', digit @ b'1'..=b'6', ..] => (Piece::Number(numbered(digit), Padding::Zeros), 2),
        [b'0', b'0', b'2', ..] => (Piece::Number(Field::DayOfYear, Padding::Zeros), 3),
        [b'1', b'5', ..] => (Piece::Number(Field::Hour, Padding::Zeros), 2),
        [b'2', ..] if starts("2006") => (Piece::Number(Field::Year, Padding::Zeros), 4),
        [digit @ b'1'..=b'5', ..] => (Piece::Number(numbered(digit), Padding::None), 1),
        [b'_', b'2', ..] if !starts("_2006") => (Piece::Number(Field::Day, Padding::Spaces), 2),
        [b'_', b'_', b'2', ..] => (Piece::Number(Field::DayOfYear, Padding::Spaces), 3),
        [sign @ (b'-' | b'Z'), b'0', b'7', ..] => {
            let forms = [("070000", 3), ("07:00:00", 3), ("0700", 2), ("07:00", 2)];
            let (form, parts) = forms
                .into_iter()
                .find(|(form, _)| layout[1..].starts_with(form.as_bytes()))
                .unwrap_or(("07", 1));
            (Piece::Offset { parts, colons: form.contains(':'), zulu: sign == b'Z' }, 1 + form.len())
        }
        [separator @ (b'.' | b','), digit @ (b'0' | b'9'), ..] => {
            let digits = layout[1..].iter().take_while(|&&byte| byte == digit).count();
            if layout.get(1 + digits).is_some_and(u8::is_ascii_digit) {
                (Piece::Literal(separator), 1)
            } else {
                (Piece::Fraction { separator, digits, trimmed: digit == b'9' }, 1 + digits)
            }
        }
        [byte, ..] => (Piece::Literal(byte), 1),
    })
}
