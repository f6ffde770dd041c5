//! Go's string and character literals, written and read.

use super::unicode;

const NAMED_ESCAPES: [(char, u8); 8] = [
    ('\x07', b'a'),
    ('\x08', b'b'),
    ('\x0c', b'f'),
    ('\n', b'n'),
    ('\r', b'r'),
    ('\t', b't'),
    ('\x0b', b'v'),
    ('\\', b'\\'),
];

/// `text` as `%q` prints it, for use in a message.
pub(crate) fn quoted(text: &[u8]) -> String {
    let mut out = Vec::new();
    write_quoted(&mut out, text, b'"', false);
    String::from_utf8_lossy(&out).into_owned()
}

pub(crate) fn write_quoted(out: &mut Vec<u8>, mut text: &[u8], quote: u8, ascii_only: bool) {
    out.reserve(text.len() + 2);
    out.push(quote);
    loop {
        let plain = |byte| matches!(byte, b' '..=b'~') && byte != quote && byte != b'\\';
        out.extend_from_slice(super::strings::take_while(&mut text, plain));
        let Some((c, width)) = unicode::decode(text) else { break };
        if text[0] == quote {
            out.extend([b'\\', quote]);
        } else if let Some((_, name)) = NAMED_ESCAPES.iter().find(|(escaped, _)| *escaped == c) {
            out.extend([b'\\', *name]);
        } else if width == 1 {
            out.extend(format!("\\x{:02x}", text[0]).bytes());
        } else if !ascii_only && unicode::is_printable(c) {
            out.extend_from_slice(&text[..width]);
        } else if c <= '\u{ffff}' {
            out.extend(format!("\\u{:04x}", u32::from(c)).bytes());
        } else {
            out.extend(format!("\\U{:08x}", u32::from(c)).bytes());
        }
        text = &text[width..];
    }
    out.push(quote);
}

/// Whether `text` reads the same between backquotes.
pub(crate) fn can_backquote(text: &[u8]) -> bool {
    let awkward = |c: char| c == '`' || c == '\u{feff}' || c.is_ascii_control() && c != '\t';
    str::from_utf8(text).is_ok_and(|text| !text.contains(awkward))
}

/// What one character or escape in a literal stands for.
enum Unit {
    Byte(u8),
    Char(char),
}

/// The value of what stands between double quotes.
pub(crate) fn unquote(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(text.len());
    while !text.is_empty() {
        match take_unit(&mut text, b'"')? {
            Unit::Byte(byte) => out.push(byte),
            Unit::Char(c) => unicode::push(&mut out, c),
        }
    }
    Some(out)
}

/// The value of what stands between single quotes.
pub(crate) fn unquote_char(mut text: &[u8]) -> Option<char> {
    let unit = take_unit(&mut text, b'\'')?;
    text.is_empty().then_some(match unit {
        Unit::Byte(byte) => byte.into(),
        Unit::Char(c) => c,
    })
}

fn take_unit(text: &mut &[u8], quote: u8) -> Option<Unit> {
    fn take_number(text: &mut &[u8], digits: usize, radix: u32) -> Option<u32> {
        let digits = text.split_off(..digits)?;
        digits.iter().try_fold(0, |total, &digit| Some(total * radix + char::from(digit).to_digit(radix)?))
    }

    let (c, width) = unicode::decode(text)?;
    *text = &text[width..];
    if c != '\\' {
        return Some(Unit::Char(c));
    }
    if text.first()?.is_ascii_digit() {
        return Some(Unit::Byte(take_number(text, 3, 8)?.try_into().ok()?));
    }
    Some(match *text.split_off_first()? {
        b'x' => Unit::Byte(take_number(text, 2, 16)?.try_into().ok()?),
        b'u' => Unit::Char(char::from_u32(take_number(text, 4, 16)?)?),
        b'U' => Unit::Char(char::from_u32(take_number(text, 8, 16)?)?),
        escape if escape == quote => Unit::Byte(quote),
        escape => Unit::Char(NAMED_ESCAPES.iter().find(|(_, name)| *name == escape)?.0),
    })
}
