//! Characters as Go sees them: Unicode 15, one-to-one case mappings, and invalid bytes read as U+FFFD.

use unicode_general_category::{GeneralCategory as Category, get_general_category as category};

/// The first character and its width in bytes. An invalid byte is a U+FFFD of width one.
#[inline]
pub(crate) fn decode(bytes: &[u8]) -> Option<(char, usize)> {
    let first = *bytes.first()?;
    if first.is_ascii() {
        return Some((first.into(), 1));
    }
    let valid = bytes[..bytes.len().min(4)].utf8_chunks().next()?.valid();
    Some(valid.chars().next().map_or((char::REPLACEMENT_CHARACTER, 1), |c| (c, c.len_utf8())))
}

/// Each character with the bytes that spell it.
pub(crate) fn spelled(mut bytes: &[u8]) -> impl Iterator<Item = (char, &[u8])> {
    std::iter::from_fn(move || {
        let (c, width) = decode(bytes)?;
        Some((c, bytes.split_off(..width)?))
    })
}

pub(crate) fn chars(bytes: &[u8]) -> impl Iterator<Item = char> {
    spelled(bytes).map(|(c, _)| c)
}

pub(crate) fn push(out: &mut Vec<u8>, c: char) {
    out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
}

pub(crate) fn is_upper(c: char) -> bool {
    category(c) == Category::UppercaseLetter
}

pub(crate) fn is_lower(c: char) -> bool {
    category(c) == Category::LowercaseLetter
}

pub(crate) fn is_title(c: char) -> bool {
    category(c) == Category::TitlecaseLetter
}

pub(crate) fn is_letter(c: char) -> bool {
    is_lower(c)
        || matches!(
            category(c),
            Category::UppercaseLetter
                | Category::TitlecaseLetter
                | Category::ModifierLetter
                | Category::OtherLetter
        )
}

/// A letter, a decimal digit or an underscore.
pub(crate) fn is_word(c: char) -> bool {
    c == '_' || is_letter(c) || category(c) == Category::DecimalNumber
}

pub(crate) fn is_number(c: char) -> bool {
    matches!(category(c), Category::DecimalNumber | Category::LetterNumber | Category::OtherNumber)
}

pub(crate) fn is_punctuation(c: char) -> bool {
    matches!(
        category(c),
        Category::ConnectorPunctuation
            | Category::DashPunctuation
            | Category::OpenPunctuation
            | Category::ClosePunctuation
            | Category::InitialPunctuation
            | Category::FinalPunctuation
            | Category::OtherPunctuation
    )
}

/// Go's `unicode.IsPrint`: a letter, mark, number, punctuation or symbol, or the ASCII space.
pub fn is_printable(c: char) -> bool {
    if c.is_ascii() {
        return c == ' ' || c.is_ascii_graphic();
    }
    !matches!(
        category(c),
        Category::Control
            | Category::Format
            | Category::PrivateUse
            | Category::Unassigned
            | Category::SpaceSeparator
            | Category::LineSeparator
            | Category::ParagraphSeparator
    )
}

pub(crate) fn to_upper(c: char) -> char {
    // Greek letters with an iota subscript have a one-to-one capital beside their two-letter one.
    let shifted = |by: u32| char::from_u32(u32::from(c) + by).unwrap_or(c);
    match c {
        '\u{1f80}'..='\u{1f87}' | '\u{1f90}'..='\u{1f97}' | '\u{1fa0}'..='\u{1fa7}' => shifted(8),
        '\u{1fb3}' | '\u{1fc3}' | '\u{1ff3}' => shifted(9),
        _ => one_to_one(c, c.to_uppercase()),
    }
}

pub(crate) fn to_lower(c: char) -> char {
    if c == 'İ' { 'i' } else { one_to_one(c, c.to_lowercase()) }
}

pub(crate) fn to_title(c: char) -> char {
    match c {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals but does not start words with them.
        '\u{10d0}'..='\u{10ff}' => c,
        _ => to_upper(c),
    }
}

/// Rust's mapping, where it is a single character and Go's older Unicode knows both ends.
fn one_to_one(c: char, mut mapped: impl Iterator<Item = char>) -> char {
    let known = |c| category(c) != Category::Unassigned;
    match (mapped.next(), mapped.next()) {
        (Some(only), None) if known(c) && known(only) => only,
        _ => c,
    }
}
