//! JSON to values.

use super::{Error, valid_utf8};
use crate::yaml::MAX_DEPTH;
use crate::{Map, Str, Value};

/// Reads one JSON value. Every number becomes a float.
pub fn from_slice(bytes: &[u8]) -> Result<Value, Error> {
    let mut reader = JsonReader { rest: bytes, overflow: None };
    let value = reader.value(0)?;
    if reader.peek().is_some() {
        return Err(reader.unexpected("after top-level value"));
    }
    reader.overflow.map_or(Ok(value), Err)
}

struct JsonReader<'a> {
    rest: &'a [u8],
    /// Go checks the syntax of the whole text before the range of any number.
    overflow: Option<Error>,
}

impl JsonReader<'_> {
    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\r' | b'\n', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }

    fn eat_token(&mut self, byte: u8) -> bool {
        self.peek() == Some(byte) && self.eat(byte)
    }

    fn unexpected(&self, context: &str) -> Error {
        if self.rest.is_empty() {
            Error("unexpected end of JSON input".to_owned())
        } else {
            self.invalid(context)
        }
    }

    /// Within a number or a word, Go takes the end of the input for a space.
    fn invalid(&self, context: &str) -> Error {
        let shown = match self.rest.first().copied().unwrap_or(b' ') {
            b'"' => "\"".to_owned(),
            byte @ 7..=13 => format!("\\{}", char::from(b"abtnvfr"[usize::from(byte) - 7])),
            byte @ ..0x80 => byte.escape_ascii().to_string(),
            byte @ (0x80..=0xA0 | 0xAD) => format!("\\u{byte:04x}"),
            byte => char::from(byte).to_string(),
        };
        Error(format!("invalid character '{shown}' {context}"))
    }

    fn value(&mut self, depth: usize) -> Result<Value, Error> {
        match self.peek() {
            Some(b'{' | b'[') if depth == MAX_DEPTH => Err(self.invalid("exceeded max depth")),
            Some(b'{') => self.object(depth + 1),
            Some(b'[') => self.array(depth + 1),
            Some(b'"') => self.string().map(Value::String),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b't') => self.word("true", Value::Bool(true)),
            Some(b'f') => self.word("false", Value::Bool(false)),
            Some(b'n') => self.word("null", Value::Nil),
            _ => Err(self.unexpected("looking for beginning of value")),
        }
    }

    fn object(&mut self, depth: usize) -> Result<Value, Error> {
        let map = Map::new();
        self.members(b'}', "after object key:value pair", |reader| {
            if reader.peek() != Some(b'"') {
                return Err(reader.unexpected("looking for beginning of object key string"));
            }
            let key = reader.string()?;
            if !reader.eat_token(b':') {
                return Err(reader.unexpected("after object key"));
            }
            map.insert(key, reader.value(depth)?);
            Ok(())
        })?;
        Ok(map.into())
    }

    fn array(&mut self, depth: usize) -> Result<Value, Error> {
        let mut items = Vec::new();
        self.members(b']', "after array element", |reader| reader.value(depth).map(|item| items.push(item)))?;
        Ok(items.into())
    }

    fn members(
        &mut self,
        closer: u8,
        context: &str,
        mut member: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.rest = &self.rest[1..];
        if self.eat_token(closer) {
            return Ok(());
        }
        loop {
            member(self)?;
            if !self.eat_token(b',') {
                return if self.eat_token(closer) { Ok(()) } else { Err(self.unexpected(context)) };
            }
        }
    }

    fn word(&mut self, word: &str, value: Value) -> Result<Value, Error> {
        match word.bytes().find(|&letter| !self.eat(letter)) {
            Some(letter) => {
                Err(self.invalid(&format!("in literal {word} (expecting '{}')", char::from(letter))))
            }
            None => Ok(value),
        }
    }

    fn digits(&mut self, context: &str) -> Result<(), Error> {
        let count = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.rest = &self.rest[count..];
        if count == 0 { Err(self.invalid(context)) } else { Ok(()) }
    }

    fn number(&mut self) -> Result<Value, Error> {
        let start = self.rest;
        self.eat(b'-');
        if !self.eat(b'0') {
            self.digits("in numeric literal")?;
        }
        if self.eat(b'.') {
            self.digits("after decimal point in numeric literal")?;
        }
        if self.eat(b'e') || self.eat(b'E') {
            let _signed = self.eat(b'+') || self.eat(b'-');
            self.digits("in exponent of numeric literal")?;
        }
        let text = valid_utf8(&start[..start.len() - self.rest.len()]);
        let float = text.parse().unwrap_or(f64::INFINITY);
        if float.is_infinite() && self.overflow.is_none() {
            self.overflow =
                Some(Error(format!("json: cannot unmarshal number {text} into Go value of type float64")));
        }
        Ok(Value::Float(float))
    }

    fn string(&mut self) -> Result<Str, Error> {
        self.rest = &self.rest[1..];
        let mut built = String::new();
        loop {
            let length = self.rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count();
            let piece = valid_utf8(&self.rest[..length]);
            self.rest = &self.rest[length..];
            if self.eat(b'"') {
                return Ok(if built.is_empty() { Str::from(&*piece) } else { Str::from(built + &piece) });
            }
            if !self.eat(b'\\') {
                return Err(self.unexpected("in string literal"));
            }
            built.push_str(&piece);
            built.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Result<char, Error> {
        let character = match self.rest.first() {
            Some(&literal @ (b'"' | b'\\' | b'/')) => char::from(literal),
            Some(b'b') => '\x08',
            Some(b'f') => '\x0C',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'u') => return self.unicode_escape(),
            _ => return Err(self.invalid("in string escape code")),
        };
        self.rest = &self.rest[1..];
        Ok(character)
    }

    /// Reads `uXXXX`, and its other half if it is a surrogate. One without the other is U+FFFD.
    fn unicode_escape(&mut self) -> Result<char, Error> {
        let first = self.code_unit()?;
        let mut ahead = JsonReader { rest: self.rest, overflow: None };
        if (0xD800..0xDC00).contains(&first)
            && ahead.rest.starts_with(b"\\u")
            && ahead.eat(b'\\')
            && let Ok(second @ 0xDC00..0xE000) = ahead.code_unit()
        {
            self.rest = ahead.rest;
            let code = 0x1_0000 + ((first - 0xD800) << 10) + (second - 0xDC00);
            return Ok(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        Ok(char::from_u32(first).unwrap_or(char::REPLACEMENT_CHARACTER))
    }

    fn code_unit(&mut self) -> Result<u32, Error> {
        self.eat(b'u');
        (0..4).try_fold(0, |unit, _| {
            let digit = self.rest.first().and_then(|&byte| char::from(byte).to_digit(16));
            let digit = digit.ok_or_else(|| self.invalid("in \\u hexadecimal character escape"))?;
            self.rest = &self.rest[1..];
            Ok(unit << 4 | digit)
        })
    }
}
