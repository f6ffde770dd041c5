//! Splits a template into text and the tokens of its actions.

use super::{Parsed, Span, syntax_error};
use crate::go::{quote::quoted, unicode};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// A keyword or the name of a function.
    Word,
    Field,
    Variable,
    Dot,
    Number,
    Char,
    String,
    RawString,
    Declare,
    Assign,
    Pipe,
    Comma,
    Open,
    Close,
    /// `}}`.
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token {
    pub(super) kind: Kind,
    pub(super) span: Span,
    pub(super) after_space: bool,
}

/// What follows a stretch of text.
pub(super) enum Next {
    /// An action, opened here.
    Action(Span),
    Comment,
    EndOfFile,
}

#[derive(Clone, Copy)]
pub(super) struct Lexer<'s> {
    source: &'s [u8],
    at: usize,
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

/// Whether each byte is an ASCII letter, a digit or an underscore.
static IN_NAME: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0_u8;
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
        byte += 1;
    }
    table
};

impl<'s> Lexer<'s> {
    pub(super) fn new(source: &'s [u8]) -> Self {
        Self { source, at: 0 }
    }

    pub(super) fn text_of(&self, span: Span) -> &'s [u8] {
        &self.source[span.range()]
    }

    fn rest(&self) -> &'s [u8] {
        &self.source[self.at..]
    }

    fn since(&self, start: usize) -> Span {
        Span::new(start..self.at)
    }

    fn skip(&mut self, accept: impl Fn(u8) -> bool) {
        let mut at = self.at;
        while self.source.get(at).is_some_and(|&byte| accept(byte)) {
            at += 1;
        }
        self.at = at;
    }

    fn skip_one_of(&mut self, bytes: &[u8]) -> bool {
        let found = self.rest().first().is_some_and(|byte| bytes.contains(byte));
        self.at += usize::from(found);
        found
    }

    /// Reads text up to and including the next `{{`, or the whole comment that it opens.
    pub(super) fn text(&mut self) -> Parsed<(Span, Next)> {
        let start = self.at;
        let rest = self.rest();
        let opening = if rest.starts_with(b"{{") {
            Some(0)
        } else {
            memchr::memchr_iter(b'{', rest).find(|&at| rest.get(at + 1) == Some(&b'{'))
        };
        let Some(mut length) = opening else {
            self.at = self.source.len();
            return Ok((self.since(start), Next::EndOfFile));
        };
        self.at += length + 2;
        let opening = self.since(start + length);
        if matches!(self.rest(), [b'-', space, ..] if is_space(*space)) {
            self.at += 2;
            length -= rest[..length].iter().rev().take_while(|&&byte| is_space(byte)).count();
        }
        let text = Span::new(start..start + length);
        let Some(comment) = self.rest().strip_prefix(b"/*") else { return Ok((text, Next::Action(opening))) };
        let Some(end) = memchr::memchr_iter(b'*', comment).find(|&at| comment.get(at + 1) == Some(&b'/'))
        else {
            return syntax_error(opening, "unclosed comment");
        };
        self.at += end + 4;
        if self.closing().is_none() {
            return syntax_error(self.since(self.at - 2), "comment ends before closing delimiter");
        }
        Ok((text, Next::Comment))
    }

    /// Reads `}}`, or ` -}}` and the white space after it.
    fn closing(&mut self) -> Option<Span> {
        let (length, trims) = match self.rest() {
            [b'}', b'}', ..] => (2, false),
            [space, b'-', b'}', b'}', ..] if is_space(*space) => (4, true),
            _ => return None,
        };
        self.at += length;
        let span = self.since(self.at - 2);
        if trims {
            self.skip(is_space);
        }
        Some(span)
    }

    /// Reads the next token of an action.
    pub(super) fn token(&mut self) -> Parsed<Token> {
        let previous_end = self.at;
        self.skip(is_space);
        let start = self.at;
        let after_space = self.at > previous_end;
        let Some(&first) = self.source.get(start) else {
            return syntax_error(self.since(start), "unclosed action");
        };
        if first == b'}' || first == b'-' && after_space {
            // The space before a dash is a part of ` -}}`.
            self.at -= usize::from(first == b'-');
            if let Some(span) = self.closing() {
                return Ok(Token { kind: Kind::End, span, after_space });
            }
        }
        self.at = start + 1;
        let kind = match first {
            b'a'..=b'z' => self.name().map(|()| Kind::Word)?,
            b'|' => Kind::Pipe,
            b',' => Kind::Comma,
            b'(' => Kind::Open,
            b')' => Kind::Close,
            b'=' => Kind::Assign,
            b':' if self.skip_one_of(b"=") => Kind::Declare,
            b':' => return syntax_error(self.since(start), "expected :="),
            b'"' => self.quoted(start, "unterminated quoted string").map(|()| Kind::String)?,
            b'\'' => self.quoted(start, "unterminated character constant").map(|()| Kind::Char)?,
            b'`' => self.raw_string(start)?,
            b'$' => self.name().map(|()| Kind::Variable)?,
            b'.' if !self.rest().first().is_some_and(u8::is_ascii_digit) => {
                self.name()?;
                if self.at == start + 1 { Kind::Dot } else { Kind::Field }
            }
            b'.' | b'+' | b'-' | b'0'..=b'9' => self.number(start)?,
            _ => self.word(start)?,
        };
        Ok(Token { kind, span: self.since(start), after_space })
    }

    fn word(&mut self, start: usize) -> Parsed<Kind> {
        self.at = start;
        match unicode::decode(self.rest()) {
            Some((c, width)) if !c.is_ascii_alphabetic() && !unicode::is_word(c) => {
                syntax_error(Span::new(start..start + width), format!("unexpected {} in action", describe(c)))
            }
            _ => self.name().map(|()| Kind::Word),
        }
    }

    /// Reads letters, digits and underscores, up to something that may end a name.
    #[inline]
    fn name(&mut self) -> Parsed<()> {
        loop {
            self.skip(|byte| IN_NAME[usize::from(byte)]);
            match self.rest() {
                []
                | [b' ' | b'\t' | b'\r' | b'\n' | b'.' | b',' | b'|' | b':' | b'(' | b')', ..]
                | [b'}', b'}', ..] => return Ok(()),
                _ => self.letter_beyond_ascii()?,
            }
        }
    }

    #[cold]
    fn letter_beyond_ascii(&mut self) -> Parsed<()> {
        let start = self.at;
        let (c, width) = unicode::decode(self.rest()).unwrap_or_default();
        self.at += width;
        if unicode::is_word(c) {
            return Ok(());
        }
        let hint = if c == '-' { ": use `index` for a key with a hyphen" } else { "" };
        syntax_error(self.since(start), format!("bad character {}{hint}", describe(c)))
    }

    fn quoted(&mut self, start: usize, complaint: &str) -> Parsed<()> {
        let quote = self.source[start];
        loop {
            self.skip(|byte| byte != quote && byte != b'\\' && byte != b'\n');
            match self.rest() {
                [b'\\', escaped, ..] if *escaped != b'\n' => self.at += 2,
                _ if self.skip_one_of(&[quote]) => return Ok(()),
                _ => return syntax_error(self.since(start), complaint),
            }
        }
    }

    fn raw_string(&mut self, start: usize) -> Parsed<Kind> {
        let Some(length) = memchr::memchr(b'`', self.rest()) else {
            return syntax_error(self.since(start), "unterminated raw quoted string");
        };
        self.at += length + 1;
        Ok(Kind::RawString)
    }

    /// Finds where a number ends. Whether it is a valid one is decided when it is read.
    fn number(&mut self, start: usize) -> Parsed<Kind> {
        self.at = start;
        self.number_part();
        if matches!(self.rest(), [b'+' | b'-', ..]) {
            self.number_part();
        }
        if let Some((_, width)) = unicode::decode(self.rest()).filter(|(c, _)| unicode::is_word(*c)) {
            let span = Span::new(start..self.at + width);
            return syntax_error(span, format!("bad number syntax: {}", quoted(self.text_of(span))));
        }
        Ok(Kind::Number)
    }

    fn number_part(&mut self) {
        self.skip_one_of(b"+-");
        let (radix, exponent_markers): (u32, &[u8]) = match self.rest() {
            [b'0', b'x' | b'X', ..] => (16, b"pP"),
            [b'0', b'o' | b'O', ..] => (8, b""),
            [b'0', b'b' | b'B', ..] => (2, b""),
            _ => (10, b"eE"),
        };
        self.at += if radix == 10 { 0 } else { 2 };
        let digit = |radix| move |byte| byte == b'_' || char::from(byte).is_digit(radix);
        self.skip(digit(radix));
        if self.skip_one_of(b".") {
            self.skip(digit(radix));
        }
        if self.skip_one_of(exponent_markers) {
            self.skip_one_of(b"+-");
            self.skip(digit(10));
        }
        self.skip_one_of(b"i");
    }
}

fn describe(c: char) -> String {
    let code = format!("U+{:04X}", u32::from(c));
    if unicode::is_printable(c) { format!("{code} '{c}'") } else { code }
}
