//! Sets of characters.

use regex_syntax::hir::{self, ClassUnicode, ClassUnicodeRange, HirKind};

#[derive(Debug)]
pub(super) struct Class {
    /// A bit for each ASCII character.
    ascii: u128,
    set: ClassUnicode,
}

impl Class {
    pub(super) fn new(set: ClassUnicode) -> Self {
        let ascii = set.iter().flat_map(|range| u32::from(range.start())..=u32::from(range.end()).min(127));
        Self { ascii: ascii.fold(0, |bits, code| bits | 1 << code), set }
    }

    #[inline]
    pub(super) fn contains(&self, c: char) -> bool {
        if c.is_ascii() {
            return self.ascii >> u32::from(c) & 1 == 1;
        }
        let ranges = self.set.ranges();
        ranges.get(ranges.partition_point(|range| range.end() < c)).is_some_and(|range| range.start() <= c)
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(self.set.ranges())
    }
}

pub(super) fn range(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

/// `[:name:]`, or the letter of `\d`, `\s` or `\w`. None of them goes beyond ASCII.
pub(super) fn ascii(name: &str) -> Option<ClassUnicode> {
    let bounds: &[u8] = match name {
        "alnum" => b"09AZaz",
        "alpha" => b"AZaz",
        "ascii" => b"\0\x7f",
        "blank" => b"\t\t  ",
        "cntrl" => b"\0\x1f\x7f\x7f",
        "digit" | "d" => b"09",
        "graph" => b"!~",
        "lower" => b"az",
        "print" => b" ~",
        "punct" => b"!/:@[`{~",
        "s" => b"\t\n\x0c\r  ",
        "space" => b"\t\r  ",
        "upper" => b"AZ",
        "word" | "w" => b"09AZ__az",
        "xdigit" => b"09AFaf",
        _ => return None,
    };
    Some(ClassUnicode::new(
        bounds.chunks(2).map(|pair| ClassUnicodeRange::new(pair[0].into(), pair[1].into())),
    ))
}

/// `\p{name}`: a general category or a script.
pub(super) fn unicode(name: &str) -> Option<ClassUnicode> {
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || " _-".contains(c)) {
        return None;
    }
    let parsed = ["gc", "sc"]
        .iter()
        .find_map(|property| regex_syntax::parse(&format!(r"\p{{{property}={name}}}")).ok())?;
    match parsed.into_kind() {
        HirKind::Class(hir::Class::Unicode(set)) => Some(set),
        HirKind::Literal(hir::Literal(only)) => {
            str::from_utf8(&only).ok()?.chars().next().map(|c| range(c, c))
        }
        _ => None,
    }
}
