//! From bytes to checked text: encodings, forbidden characters, and a sliding window over a stream.

use std::borrow::Cow;
use std::io::Read;

use super::error::{Error, Mark, Stage};

/// How much of a stream is read at a time.
const CHUNK: usize = 64 << 10;
/// The most of a stream that is held at once, which bounds the size of one scalar.
const MAX_WINDOW: usize = 64 << 20;

/// Turns a file's bytes into text: UTF-8, or UTF-16 after its byte order mark, which is dropped.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    match bytes {
        [0xFF, 0xFE, rest @ ..] => decode_utf16(rest, u16::from_le_bytes).map(Cow::Owned),
        [0xFE, 0xFF, rest @ ..] => decode_utf16(rest, u16::from_be_bytes).map(Cow::Owned),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => match str::from_utf8(rest) {
            Ok(text) => Ok(Cow::Borrowed(text)),
            Err(error) => Err(invalid_utf8(0, rest, error)),
        },
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        let Ok(character) = decoded else {
            return Err(error_after(0, text.as_bytes(), "invalid UTF-16 surrogate pair"));
        };
        text.push(character);
    }
    if odd.is_empty() {
        Ok(text)
    } else {
        Err(error_after(0, text.as_bytes(), "incomplete UTF-16 character"))
    }
}

fn invalid_utf8(first_line: usize, bytes: &[u8], error: std::str::Utf8Error) -> Error {
    let (before, rest) = bytes.split_at(error.valid_up_to());
    let problem = match (rest.first(), error.error_len()) {
        (Some(0x80..=0xBF | 0xF8..), _) => "invalid leading UTF-8 octet",
        (_, None) => "incomplete UTF-8 octet sequence",
        _ => "invalid trailing UTF-8 octet",
    };
    error_after(first_line, before, problem)
}

/// An error at the end of `before`, which starts on line `first_line`.
fn error_after(first_line: usize, before: &[u8], problem: impl Into<Cow<'static, str>>) -> Error {
    let line = first_line + memchr::memchr_iter(b'\n', before).count();
    let column = before.len() - memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
    Error::new(Stage::Read, Mark { line, column }, problem)
}

/// Refuses the characters that YAML forbids, and tells whether anything but `\n` ends a line.
fn inspect(first_line: usize, text: &str) -> Result<bool, Error> {
    const BLOCK: usize = 64;
    let bytes = text.as_bytes();
    let mut odd_breaks = false;
    for (index, block) in bytes.chunks(BLOCK).enumerate() {
        // Without an early exit this compiles to vector instructions.
        if block.iter().fold(true, |plain, &byte| plain & matches!(byte, b' '..=b'~' | b'\n')) {
            continue;
        }
        for at in index * BLOCK..index * BLOCK + block.len() {
            match bytes[at..] {
                [b'\r', ..] | [0xC2, 0x85, ..] | [0xE2, 0x80, 0xA8 | 0xA9, ..] => odd_breaks = true,
                [b'\t' | b'\n', ..] => {}
                [..b' ' | 0x7F, ..] | [0xC2, ..0xA0, ..] | [0xEF, 0xBF, 0xBE | 0xBF, ..] => {
                    return Err(error_after(first_line, &bytes[..at], "control characters are not allowed"));
                }
                _ => {}
            }
        }
    }
    Ok(odd_breaks)
}

/// The part of the input that is in memory: all of a string, or a window onto a stream.
pub(super) struct Input<'a> {
    pub text: Cow<'a, str>,
    /// Whether a line may end in something other than `\n`.
    pub odd_breaks: bool,
    stream: Option<Stream<'a>>,
}

struct Stream<'a> {
    reader: Box<dyn Read + 'a>,
    /// Bytes that were read but do not yet make a whole character.
    undecoded: Vec<u8>,
    lines: usize,
    started: bool,
}

impl<'a> Input<'a> {
    pub(super) fn whole(text: &'a str) -> Result<Self, Error> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        Ok(Self { odd_breaks: inspect(0, text)?, text: Cow::Borrowed(text), stream: None })
    }

    pub(super) fn stream(reader: impl Read + 'a) -> Self {
        let stream = Stream { reader: Box::new(reader), undecoded: Vec::new(), lines: 0, started: false };
        Self { text: Cow::Owned(String::new()), odd_breaks: false, stream: Some(stream) }
    }

    pub(super) fn has_more(&self) -> bool {
        self.stream.is_some()
    }

    /// Drops the first `consumed` bytes if that is worth the copy, and returns whether it did.
    pub(super) fn forget(&mut self, consumed: usize) -> bool {
        let worthwhile = self.has_more() && consumed >= CHUNK && consumed >= self.text.len() / 2;
        if worthwhile {
            self.text.to_mut().drain(..consumed);
        }
        worthwhile
    }

    /// Reads at least as much again as `pending`, so that rescanning a long token stays linear.
    #[cold]
    pub(super) fn grow(&mut self, pending: usize) -> Result<(), Error> {
        let Some(Stream { reader, undecoded, lines, started }) = &mut self.stream else { return Ok(()) };
        if self.text.len() > MAX_WINDOW {
            return Err(error_after(
                *lines,
                b"",
                format!("a single value is larger than {} MiB", MAX_WINDOW >> 20),
            ));
        }
        let wanted = pending.max(CHUNK);
        let read = reader.take(wanted as u64).read_to_end(undecoded);
        let ended = read.map_err(|error| error_after(*lines, b"", format!("cannot read: {error}")))? < wanted;
        if !std::mem::replace(started, true) && undecoded.starts_with(b"\xEF\xBB\xBF") {
            undecoded.drain(..3);
        }
        let text = match str::from_utf8(undecoded) {
            Ok(text) => text,
            Err(error) if ended || error.error_len().is_some() => {
                return Err(invalid_utf8(*lines, undecoded, error));
            }
            Err(_) => undecoded.utf8_chunks().next().map_or("", |chunk| chunk.valid()),
        };
        self.odd_breaks |= inspect(*lines, text)?;
        *lines += memchr::memchr_iter(b'\n', text.as_bytes()).count();
        self.text.to_mut().push_str(text);
        undecoded.drain(..text.len());
        if ended {
            self.stream = None;
        }
        Ok(())
    }
}
