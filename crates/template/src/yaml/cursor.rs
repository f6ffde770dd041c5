//! A position in the text, with the character classes that the lexers share.

use super::error::{Error, Mark, Stage};

#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub offset: usize,
    pub line: usize,
    /// Wraps below zero once a stream's window has moved past the start of the line.
    line_start: usize,
}

impl Position {
    pub(super) fn column(self) -> usize {
        self.offset.wrapping_sub(self.line_start)
    }

    pub(super) fn mark(self) -> Mark {
        Mark { line: self.line, column: self.column() }
    }

    /// The same place, once everything before it has been dropped.
    pub(super) fn rebased(self) -> Self {
        Self { offset: 0, line: self.line, line_start: self.line_start.wrapping_sub(self.offset) }
    }
}

pub(super) struct Cursor<'a> {
    pub text: &'a str,
    pub at: Position,
    /// Whether a line may end in something other than `\n`, which rules out the fast paths.
    pub odd_breaks: bool,
}

impl<'a> Cursor<'a> {
    /// The byte `ahead` bytes on. Zero, which checked text never holds, stands for the end.
    #[inline]
    pub(super) fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at.offset + ahead).copied().unwrap_or(0)
    }

    #[inline]
    pub(super) fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at.offset..]
    }

    #[inline]
    pub(super) fn advance(&mut self, bytes: usize) {
        self.at.offset += bytes;
    }

    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let found = self.byte(0) == byte;
        self.advance(usize::from(found));
        found
    }

    /// Moves past the ASCII characters that `wanted` accepts, and returns them.
    #[inline]
    pub(super) fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let start = self.at.offset;
        self.advance(self.rest().iter().take_while(|&&byte| wanted(byte)).count());
        self.since(start)
    }

    #[inline]
    pub(super) fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.at.offset]
    }

    /// Moves past spaces, eight at a time: indentation is much of a deep document.
    #[inline]
    pub(super) fn skip_spaces(&mut self) {
        while let Some(&word) = self.rest().first_chunk::<8>() {
            let spaces = (u64::from_le_bytes(word) ^ u64::from_le_bytes([b' '; 8])).trailing_zeros() / 8;
            self.advance(spaces as usize);
            if spaces < 8 {
                return;
            }
        }
        while self.eat(b' ') {}
    }

    pub(super) fn skip_blanks(&mut self) {
        while matches!(self.byte(0), b' ' | b'\t') {
            self.advance(1);
        }
    }

    /// The length of the line break `ahead` bytes on, or zero. YAML 1.1 also breaks at NEL, LS and PS.
    #[inline]
    pub(super) fn break_len(&self, ahead: usize) -> usize {
        match self.byte(ahead) {
            b'\n' => 1,
            _ if !self.odd_breaks => 0,
            first => match (first, self.byte(ahead + 1), self.byte(ahead + 2)) {
                (b'\r', b'\n', _) | (0xC2, 0x85, _) => 2,
                (b'\r', ..) => 1,
                (0xE2, 0x80, 0xA8 | 0xA9) => 3,
                _ => 0,
            },
        }
    }

    /// Moves past a line break, and returns what it stands for in a scalar.
    #[inline]
    pub(super) fn take_break(&mut self) -> Option<&'a str> {
        let start = self.at.offset;
        let length = self.break_len(0);
        if length == 0 {
            return None;
        }
        self.advance(length);
        self.at.line += 1;
        self.at.line_start = self.at.offset;
        Some(if length == 3 { self.since(start) } else { "\n" })
    }

    /// Whether white space or the end of the text comes `ahead` bytes on.
    #[inline]
    pub(super) fn is_gap(&self, ahead: usize) -> bool {
        matches!(self.byte(ahead), b' ' | b'\t' | 0) || self.break_len(ahead) > 0
    }

    pub(super) fn at_line_end(&self) -> bool {
        self.byte(0) == 0 || self.break_len(0) > 0
    }

    #[inline]
    pub(super) fn skip_to_line_end(&mut self) {
        if self.odd_breaks {
            while !self.at_line_end() {
                self.advance(1);
            }
        } else {
            self.advance(memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len()));
        }
    }

    /// Moves to the next line, where only a comment may be in the way.
    pub(super) fn finish_line(&mut self) -> Result<(), Error> {
        self.skip_blanks();
        if self.byte(0) == b'#' {
            self.skip_to_line_end();
        }
        if !self.at_line_end() {
            return Err(self.error("did not find expected comment or line break"));
        }
        self.take_break();
        Ok(())
    }

    /// Whether a line starts here with `---` or `...`.
    #[inline]
    pub(super) fn at_document_marker(&self) -> bool {
        self.at.column() == 0 && matches!(self.rest().first_chunk(), Some(b"---" | b"...")) && self.is_gap(3)
    }

    pub(super) fn error(&self, problem: &'static str) -> Error {
        self.error_at(self.at.mark(), problem)
    }

    pub(super) fn error_at(&self, at: Mark, problem: &'static str) -> Error {
        Error::new(Stage::Scan { reached: self.at.line }, at, problem)
    }
}
