//! Tokenizes an index in JSON. The YAML parser cannot do this, because Helm's YAML refuses `\/`, surrogate pairs and
//! some characters that JSON allows.

use std::io::{BufRead, Read};

use windlass_template::yaml::MAX_DEPTH;

use super::tokens::{Token, Tokens, invalid, scalar};
use crate::error::FetchError;

const MAX_SCALAR: u64 = 16 << 20;

pub(super) struct Json<R> {
    reader: R,
    /// The bracket that each open collection must end with.
    closers: Vec<u8>,
    raw: Vec<u8>,
    unescaped: String,
}

impl<R: BufRead> Json<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { reader, closers: Vec::new(), raw: Vec::new(), unescaped: String::new() }
    }

    fn peek(&mut self) -> Result<u8, FetchError> {
        self.reader.fill_buf().map_err(invalid)?.first().copied().ok_or_else(|| invalid("it ends early"))
    }

    fn string(&mut self) -> Result<&str, FetchError> {
        let mut rest = self.reader.by_ref().take(MAX_SCALAR);
        loop {
            let read = rest.read_until(b'"', &mut self.raw).map_err(invalid)?;
            let before = self.raw.strip_suffix(b"\"").filter(|_| read > 0);
            let before = before.ok_or_else(|| invalid("a string does not end"))?;
            if before.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0 {
                break;
            }
        }
        let malformed = || invalid("a string is not valid JSON");
        if self.raw.contains(&b'\\') {
            self.unescaped = serde_json::from_slice(&self.raw).map_err(|_| malformed())?;
            return Ok(&self.unescaped);
        }
        str::from_utf8(&self.raw[1..self.raw.len() - 1]).map_err(|_| malformed())
    }

    /// A number, `true`, `false` or `null`.
    fn literal(&mut self) -> Result<&str, FetchError> {
        while let byte @ (b'a'..=b'z' | b'0'..=b'9' | b'E' | b'+' | b'-' | b'.') = self.peek()?
            && self.raw.len() < 1024
        {
            self.raw.push(byte);
            self.reader.consume(1);
        }
        let valid = serde_json::from_slice::<serde::de::IgnoredAny>(&self.raw).is_ok();
        str::from_utf8(&self.raw).ok().filter(|_| valid).ok_or_else(|| invalid("it is not valid JSON"))
    }
}

impl<R: BufRead> Tokens for Json<R> {
    fn next(&mut self) -> Result<Token<'_>, FetchError> {
        loop {
            let byte = self.peek()?;
            self.reader.consume(1);
            return match byte {
                b' ' | b'\t' | b'\r' | b'\n' | b',' | b':' => continue,
                b'{' | b'[' if self.closers.len() == MAX_DEPTH => Err(invalid("it is nested too deeply")),
                b'{' | b'[' => {
                    self.closers.push(if byte == b'{' { b'}' } else { b']' });
                    Ok(if byte == b'{' { Token::Map } else { Token::List })
                }
                b'}' | b']' if self.closers.pop() == Some(byte) => Ok(Token::End),
                _ => {
                    self.raw.clear();
                    self.raw.push(byte);
                    if byte == b'"' {
                        Ok(scalar(self.string()?, false))
                    } else {
                        Ok(scalar(self.literal()?, true))
                    }
                }
            };
        }
    }
}
