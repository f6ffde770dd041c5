//! Lexers for the rarer tokens: anchors, tags and directives.

use super::cursor::Cursor;
use super::error::Error;

/// A tag such as `!!str`: the handle is `!!` and the suffix `str`. A verbatim tag has no handle.
pub(super) struct Tag {
    pub handle: String,
    pub suffix: String,
}

pub(super) enum Directive {
    Version { supported: bool },
    Tag { handle: String, prefix: String },
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// Reads the name after `&` or `*`.
pub(super) fn anchor(cursor: &mut Cursor) -> Result<String, Error> {
    cursor.advance(1);
    let name = cursor.take_while(is_word);
    if name.is_empty() || !(cursor.is_gap(0) || b"?:,]}%@`".contains(&cursor.byte(0))) {
        return Err(cursor.error("did not find expected alphabetic or numeric character"));
    }
    Ok(name.to_owned())
}

pub(super) fn tag(cursor: &mut Cursor) -> Result<Tag, Error> {
    let (handle, suffix) = if cursor.byte(1) == b'<' {
        cursor.advance(2);
        let uri = required_uri(cursor)?;
        if !cursor.eat(b'>') {
            return Err(cursor.error("did not find the expected '>'"));
        }
        ("", uri)
    } else {
        let handle = handle(cursor);
        if handle.len() > 1 && handle.ends_with('!') {
            (handle, required_uri(cursor)?)
        } else {
            let local = handle[1..].to_owned() + &uri(cursor)?;
            if local.is_empty() { ("", "!".to_owned()) } else { ("!", local) }
        }
    };
    expect_gap(cursor)?;
    Ok(Tag { handle: handle.to_owned(), suffix })
}

pub(super) fn directive(cursor: &mut Cursor) -> Result<Directive, Error> {
    cursor.advance(1);
    let name = cursor.take_while(is_word);
    if name.is_empty() {
        return Err(cursor.error("could not find expected directive name"));
    }
    if !cursor.is_gap(0) {
        return Err(cursor.error("found unexpected non-alphabetical character"));
    }
    cursor.skip_blanks();
    let directive = match name {
        "YAML" => {
            let major = version_number(cursor)?;
            if !cursor.eat(b'.') {
                return Err(cursor.error("did not find expected digit or '.' character"));
            }
            Directive::Version { supported: (major, version_number(cursor)?) == (1, 1) }
        }
        "TAG" => {
            let handle = if cursor.byte(0) == b'!' { handle(cursor) } else { "" };
            if !handle.ends_with('!') {
                return Err(cursor.error("did not find expected '!'"));
            }
            if cursor.take_while(|byte| matches!(byte, b' ' | b'\t')).is_empty() {
                return Err(cursor.error("did not find expected whitespace"));
            }
            let prefix = required_uri(cursor)?;
            expect_gap(cursor)?;
            Directive::Tag { handle: handle.to_owned(), prefix }
        }
        _ => return Err(cursor.error("found unknown directive name")),
    };
    cursor.finish_line()?;
    Ok(directive)
}

fn version_number(cursor: &mut Cursor) -> Result<u8, Error> {
    let digits = cursor.take_while(|byte| byte.is_ascii_digit());
    if digits.len() > 2 {
        return Err(cursor.error("found extremely long version number"));
    }
    digits.parse().map_err(|_| cursor.error("did not find expected version number"))
}

fn handle<'a>(cursor: &mut Cursor<'a>) -> &'a str {
    let start = cursor.at.offset;
    cursor.advance(1);
    cursor.take_while(is_word);
    cursor.eat(b'!');
    cursor.since(start)
}

fn uri(cursor: &mut Cursor) -> Result<String, Error> {
    let mut bytes = Vec::new();
    loop {
        bytes.extend(
            cursor.take_while(|byte| is_word(byte) || b";/?:@&=+$,.!~*'()[]".contains(&byte)).bytes(),
        );
        if cursor.byte(0) != b'%' {
            return String::from_utf8(bytes)
                .map_err(|_| cursor.error("found an incorrect leading UTF-8 octet"));
        }
        let mut octet = [0];
        hex::decode_to_slice([cursor.byte(1), cursor.byte(2)], &mut octet)
            .map_err(|_| cursor.error("did not find URI escaped octet"))?;
        bytes.extend(octet);
        cursor.advance(3);
    }
}

fn required_uri(cursor: &mut Cursor) -> Result<String, Error> {
    let uri = uri(cursor)?;
    if uri.is_empty() { Err(cursor.error("did not find expected tag URI")) } else { Ok(uri) }
}

fn expect_gap(cursor: &Cursor) -> Result<(), Error> {
    if cursor.is_gap(0) {
        Ok(())
    } else {
        Err(cursor.error("did not find expected whitespace or line break"))
    }
}
