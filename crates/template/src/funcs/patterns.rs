//! Regular expressions.

use std::ops::Range;
use std::rc::Rc;

use super::{CallResult, Function};
use crate::exec::RenderState;
use crate::go::{strings, unicode};
use crate::regex::{Captures, Regex};
use crate::{ErrorKind, List, Str, types};

/// How many compiled patterns a render keeps.
const MAX_CACHED: usize = 256;

pub(super) static FUNCTIONS: &[Function] = &[
    function!("regexMatch", |state: &RenderState, pattern: &Str, text: &Str| match compile(state, pattern) {
        Err(error) if error.kind() != ErrorKind::Limit => false,
        regex => first_match(state, &*regex?, text)?.is_some(),
    }),
    function!("mustRegexMatch", |state: &RenderState, pattern: &Str, text: &Str| {
        first_match(state, &*compile(state, pattern)?, text)?.is_some()
    }),
    function!("regexFind" | "mustRegexFind", |state: &RenderState, pattern: &Str, text: &Str| {
        &text[first_match(state, &*compile(state, pattern)?, text)?.unwrap_or_default()]
    }),
    function!(
        "regexFindAll" | "mustRegexFindAll",
        |state: &RenderState, pattern: &Str, text: &Str, limit: i64| {
            let found = matches(state, pattern, text, limit)?;
            strings_or_nil(found.into_iter().map(|range| &text[range]).collect())
        }
    ),
    function!("regexSplit" | "mustRegexSplit", |state: &RenderState,
                                                pattern: &Str,
                                                text: &Str,
                                                limit: i64| {
        split(state, pattern, text, limit)?
    }),
    function!(
        "regexReplaceAll" | "mustRegexReplaceAll",
        |state: &RenderState, pattern: &Str, text: &Str, new: &Str| {
            replace(state, pattern, text, |out, captures| expand(state, out, new, captures))?
        }
    ),
    function!(
        "regexReplaceAllLiteral" | "mustRegexReplaceAllLiteral",
        |state: &RenderState, pattern: &Str, text: &Str, new: &Str| {
            replace(state, pattern, text, |out, _| {
                out.extend_from_slice(new);
                Ok(())
            })?
        }
    ),
    function!("regexQuoteMeta", |text: &Str| {
        let escape = |byte: &u8| br"\.+*?()|[]{}^$".contains(byte).then_some(b'\\');
        text.iter().flat_map(|byte| escape(byte).into_iter().chain([*byte])).collect::<Vec<u8>>()
    }),
];

fn compile(state: &RenderState<'_>, pattern: &Str) -> CallResult<Rc<Regex>> {
    let mut cache = state.regexes.borrow_mut();
    if let Some(regex) = cache.get(pattern) {
        return Ok(Rc::clone(regex));
    }
    if cache.len() == MAX_CACHED {
        cache.clear();
    }
    let regex = Rc::new(Regex::compile(pattern, &state.budget)?);
    cache.insert(pattern.clone(), Rc::clone(&regex));
    Ok(regex)
}

fn first_match(state: &RenderState<'_>, regex: &Regex, text: &[u8]) -> CallResult<Option<Range<usize>>> {
    Ok(regex.search(text, &state.budget).next_match()?.map(Captures::range))
}

/// Up to `limit` matches, or all of them if it is negative.
fn matches(state: &RenderState<'_>, pattern: &Str, text: &[u8], limit: i64) -> CallResult<Vec<Range<usize>>> {
    let regex = compile(state, pattern)?;
    let mut search = regex.search(text, &state.budget);
    let mut found = Vec::new();
    let most = usize::try_from(limit).unwrap_or(usize::MAX);
    while found.len() < most
        && let Some(captures) = search.next_match()?
    {
        found.push(captures.range());
        state.budget.reserve_items(2 * found.len())?;
    }
    Ok(found)
}

fn strings_or_nil(pieces: Vec<&[u8]>) -> List {
    if pieces.is_empty() { List::nil(&types::STRING_LIST) } else { List::strings(pieces) }
}

fn split(state: &RenderState<'_>, pattern: &Str, text: &[u8], limit: i64) -> CallResult<List> {
    let separators = matches(state, pattern, text, limit)?;
    if limit == 0 {
        return Ok(List::nil(&types::STRING_LIST));
    }
    let mut pieces = Vec::new();
    let mut last = 0..0;
    let most = usize::try_from(limit).unwrap_or(usize::MAX);
    for separator in separators {
        if pieces.len() + 1 == most {
            break;
        }
        if separator.end > 0 {
            pieces.push(&text[last.end..separator.start]);
        }
        last = separator;
    }
    if last.start < text.len() || text.is_empty() && !pattern.is_empty() {
        pieces.push(&text[last.end..]);
    }
    Ok(List::strings(pieces))
}

fn replace(
    state: &RenderState<'_>,
    pattern: &Str,
    text: &[u8],
    write: impl Fn(&mut Vec<u8>, &Captures<'_>) -> CallResult<()>,
) -> CallResult<Str> {
    let regex = compile(state, pattern)?;
    let mut search = regex.search(text, &state.budget);
    state.build(|out| {
        let mut copied = 0;
        while let Some(captures) = search.next_match()? {
            out.extend_from_slice(&text[copied..captures.range().start]);
            copied = captures.range().end;
            write(out, captures)?;
            state.budget.check_text(out.len())?;
        }
        out.extend_from_slice(&text[copied..]);
        Ok(())
    })
}

/// Writes a replacement, in which `$1`, `$name` and `${name}` stand for groups and `$$` for a dollar.
fn expand(
    state: &RenderState<'_>,
    out: &mut Vec<u8>,
    mut template: &[u8],
    captures: &Captures<'_>,
) -> CallResult<()> {
    while let Some((before, after)) = strings::cut(template, b'$') {
        out.extend_from_slice(before);
        template = after;
        if let Some((name, rest)) = group_name(after) {
            out.extend_from_slice(captures.group(name));
            template = rest;
        } else {
            out.push(b'$');
            strings::take_prefix(&mut template, b"$");
        }
        state.budget.spend(1 + (after.len() - template.len()) / 4)?;
        state.budget.check_text(out.len())?;
    }
    out.extend_from_slice(template);
    Ok(())
}

fn group_name(mut text: &[u8]) -> Option<(&[u8], &[u8])> {
    let braced = strings::take_prefix(&mut text, b"{");
    let length =
        unicode::spelled(text).take_while(|(c, _)| unicode::is_word(*c)).map(|(_, bytes)| bytes.len()).sum();
    let (name, mut rest) = text.split_at(length);
    (length > 0 && (!braced || strings::take_prefix(&mut rest, b"}"))).then_some((name, rest))
}
