//! Go's `strings` package, over bytes.

use memchr::memmem;

use super::unicode;

pub(crate) fn contains(text: &[u8], needle: &[u8]) -> bool {
    memmem::find(text, needle).is_some()
}

/// The text before and after the first `separator`.
pub(crate) fn cut(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(separator, text).map(|at| (&text[..at], &text[at + 1..]))
}

/// Takes the longest prefix of accepted bytes.
pub(crate) fn take_while<'a>(text: &mut &'a [u8], accept: impl Fn(u8) -> bool) -> &'a [u8] {
    let (run, rest) = text.split_at(text.iter().position(|&byte| !accept(byte)).unwrap_or(text.len()));
    *text = rest;
    run
}

/// Takes `prefix` if the text starts with it.
pub(crate) fn take_prefix(text: &mut &[u8], prefix: &[u8]) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

pub(crate) fn trim_space(text: &[u8]) -> &[u8] {
    trim(text, char::is_whitespace)
}

/// Removes unwanted characters from both ends.
pub(crate) fn trim(mut text: &[u8], unwanted: impl Fn(char) -> bool) -> &[u8] {
    while let Some((_, width)) = unicode::decode(text).filter(|(c, _)| unwanted(*c)) {
        text = &text[width..];
    }
    while let Some((_, width)) = last_char(text).filter(|(c, _)| unwanted(*c)) {
        text = &text[..text.len() - width];
    }
    text
}

fn last_char(text: &[u8]) -> Option<(char, usize)> {
    let last = *text.last()?;
    if last.is_ascii() {
        return Some((last.into(), 1));
    }
    unicode::spelled(&text[text.len().saturating_sub(4)..]).last().map(|(c, bytes)| (c, bytes.len()))
}

/// At most `limit` pieces, the last of which holds the remainder. An empty separator splits into characters.
pub(crate) fn split<'a>(
    text: &'a [u8],
    separator: &'a [u8],
    mut limit: usize,
) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        limit = limit.checked_sub(1)?;
        let text = rest.take()?;
        let end = match separator {
            [] => Some(unicode::decode(text)?.1),
            [byte] => memchr::memchr(*byte, text),
            _ => memmem::find(text, separator),
        };
        let Some(end) = end.filter(|_| limit > 0) else { return Some(text) };
        rest = Some(&text[end + separator.len()..]);
        Some(&text[..end])
    })
}

/// How many times `replace` would replace.
pub(crate) fn count(text: &[u8], needle: &[u8]) -> usize {
    let pieces = split(text, needle, usize::MAX).count();
    if needle.is_empty() { pieces + 1 } else { pieces - 1 }
}

/// Replaces every `old`. An empty one is found before each character and at the end.
pub(crate) fn replace(text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    for (index, piece) in split(text, old, usize::MAX).enumerate() {
        if index > 0 || old.is_empty() {
            out.extend_from_slice(new);
        }
        out.extend_from_slice(piece);
    }
    if old.is_empty() {
        out.extend_from_slice(new);
    }
    out
}

/// Replaces each character, and so each invalid byte by U+FFFD.
pub(crate) fn map(text: &[u8], convert: impl FnMut(char) -> char) -> String {
    unicode::chars(text).map(convert).collect()
}
