//! Splits a rendered template, or the manifest of a release Secret, into documents.

use std::ops::Range;

use memchr::memmem;
use windlass_template::Dialect;

use crate::{Document, Error};

/// What precedes the name of each document's source in a manifest.
pub(crate) const HEADER: &str = "---\n# Source: ";

/// The ranges of the documents in a rendered template. Helm splits at any `---` that starts a line, even inside a
/// scalar, and drops the white space around it.
pub fn split(file: &str, dialect: Dialect) -> Vec<Range<usize>> {
    let after_separator = |at: usize| file.len() - file[at + 3..].trim_ascii_start().len();
    let mut start = file.len() - file.trim_start().len();
    if file[start..].starts_with("---") {
        start = after_separator(start);
    }
    let mut pieces = Vec::new();
    while let Some(newline) = memmem::find(&file.as_bytes()[start..], b"\n---") {
        pieces.push(start..start + file[start..start + newline].trim_ascii_end().len());
        start = after_separator(start + newline + 1);
    }
    pieces.push(start..file.len());
    pieces.retain_mut(|piece| {
        piece.start = piece.end - file[piece.clone()].trim_start().len();
        if dialect == Dialect::Helm3 {
            piece.end = piece.start + file[piece.clone()].trim_end().len();
        }
        piece.start < piece.end
    });
    pieces
}

pub(crate) fn parse(manifest: &str) -> Result<Vec<Document>, Error> {
    let headers = memmem::find_iter(manifest.as_bytes(), HEADER)
        .filter(|&at| at == 0 || manifest.as_bytes()[at - 1] == b'\n');
    let mut documents = Vec::new();
    let mut start = 0;
    for end in headers.chain([manifest.len()]) {
        let section = &manifest[start..end];
        start = end;
        let (source, text) = match section.strip_prefix(HEADER) {
            Some(rest) => rest.split_once('\n').unwrap_or((rest, "")),
            None => ("", section),
        };
        let text = text.strip_suffix('\n').unwrap_or(text);
        if text.contains("\n---") || source.is_empty() {
            // A post-renderer need not keep the source comments.
            for piece in split(text, Dialect::Helm4) {
                documents.push(Document::new(source, &text[piece])?);
            }
        } else {
            documents.push(Document::new(source, text)?);
        }
    }
    Ok(documents)
}
