//! Abbreviating and wrapping. As in Sprig, these count bytes, not characters.

use super::{CallResult, Function};
use crate::Str;
use crate::exec::RenderState;
use crate::go::strings;

const ELLIPSIS: &[u8] = b"...";

pub(super) static FUNCTIONS: &[Function] = &[
    function!("abbrev", |width: i64, text: &Str| abbreviate(text, 0, width)),
    function!("abbrevboth", |offset: i64, width: i64, text: &Str| abbreviate(text, offset, width)),
    function!("initials", |text: &Str| {
        text.split(|&byte| is_space(byte))
            .filter_map(|word| word.first().copied().map(char::from))
            .collect::<String>()
    }),
    function!("nospace", |text: &Str| without_spaces(text)),
    function!("wrap", |state: &RenderState, width: i64, text: &Str| wrap(state, text, width, b"\n", false)?),
    function!("wrapWith", |state: &RenderState, width: i64, newline: &Str, text: &Str| {
        wrap(state, text, width, if newline.is_empty() { b"\n" } else { newline }, true)?
    }),
];

/// Sprig reads each byte as a Latin-1 character here, which garbles UTF-8.
fn is_space(byte: u8) -> bool {
    char::from(byte).is_whitespace()
}

fn without_spaces(text: &Str) -> Str {
    if !text.iter().copied().any(is_space) {
        return text.clone();
    }
    text.iter().copied().filter(|&byte| !is_space(byte)).map(char::from).collect::<String>().into()
}

/// At most `width` bytes that show what is at `offset`, with dots for what is left out on either side.
fn abbreviate(text: &[u8], offset: i64, width: i64) -> Vec<u8> {
    let narrowest = if offset > 0 { 7 } else { 4 };
    let Some(width) = usize::try_from(width).ok().filter(|width| (narrowest..text.len()).contains(width))
    else {
        return text.into();
    };
    let room = width - ELLIPSIS.len();
    match usize::try_from(offset).unwrap_or(0).min(text.len() - room) {
        ..=4 => [&text[..room], ELLIPSIS].concat(),
        start if start + room < text.len() => {
            [ELLIPSIS, &text[start..start + room - ELLIPSIS.len()], ELLIPSIS].concat()
        }
        start => [ELLIPSIS, &text[start..]].concat(),
    }
}

fn wrap(
    state: &RenderState<'_>,
    mut text: &[u8],
    width: i64,
    newline: &[u8],
    breaks_words: bool,
) -> CallResult<Str> {
    let width = usize::try_from(width).unwrap_or(0).max(1);
    state.build(|out| {
        while text.len() > width {
            if strings::take_prefix(&mut text, b" ") {
                continue;
            }
            let (line, rest) = match memchr::memrchr(b' ', &text[..=width]) {
                Some(space) => (&text[..space], &text[space + 1..]),
                None if breaks_words => text.split_at(width),
                None if let Some(parts) = strings::cut(text, b' ') => parts,
                None => break,
            };
            out.extend_from_slice(line);
            out.extend_from_slice(newline);
            state.budget.check_text(out.len())?;
            state.budget.spend(1)?;
            text = rest;
        }
        out.extend_from_slice(text);
        Ok(())
    })
}
