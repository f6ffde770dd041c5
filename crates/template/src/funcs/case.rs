//! Upper and lower case, and the ways of joining words into a name.

use super::Function;
use crate::Str;
use crate::go::{strings, unicode};

pub(super) static FUNCTIONS: &[Function] = &[
    function!("upper", |text: &Str| {
        if text.is_ascii() {
            text.to_ascii_uppercase()
        } else {
            strings::map(text, unicode::to_upper).into_bytes()
        }
    }),
    function!("lower", |text: &Str| {
        if text.is_ascii() {
            text.to_ascii_lowercase()
        } else {
            strings::map(text, unicode::to_lower).into_bytes()
        }
    }),
    function!("title", |text: &Str| title(text)),
    function!("untitle", |text: &Str| {
        map_with_previous(text, |previous, c| if previous.is_whitespace() { unicode::to_lower(c) } else { c })
    }),
    function!("swapcase", |text: &Str| map_with_previous(text, swap_case)),
    function!("camelcase", |text: &Str| pascal_case(text)),
    function!("snakecase", |text: &Str| connect_words(text, '_')),
    function!("kebabcase", |text: &Str| connect_words(text, '-')),
];

/// Converts each character, given the character before it. The first character is taken to follow a space.
fn map_with_previous(text: &[u8], convert: impl Fn(char, char) -> char) -> String {
    let mut previous = ' ';
    strings::map(text, |c| convert(std::mem::replace(&mut previous, c), c))
}

fn title(text: &[u8]) -> String {
    let separates =
        |c: char| if c.is_ascii() { !c.is_ascii_alphanumeric() && c != '_' } else { c.is_whitespace() };
    map_with_previous(text, |previous, c| if separates(previous) { unicode::to_title(c) } else { c })
}

fn swap_case(previous: char, c: char) -> char {
    match c {
        _ if unicode::is_upper(c) || unicode::is_title(c) => unicode::to_lower(c),
        _ if !unicode::is_lower(c) => c,
        _ if previous.is_whitespace() => unicode::to_title(c),
        _ => unicode::to_upper(c),
    }
}

fn is_connector(c: char) -> bool {
    c == '-' || c == '_' || c.is_whitespace()
}

/// Drops the connector before each word but the first, and capitalises the word. Capitals that it starts with
/// are lowered after the first.
fn pascal_case(text: &[u8]) -> String {
    let mut out = String::with_capacity(text.len());
    let mut seen_word = false;
    let mut in_word = false;
    let mut in_capitals = false;
    for c in unicode::chars(text) {
        if is_connector(c) {
            out.push(c);
            in_word = false;
        } else if in_word {
            in_capitals &= unicode::is_upper(c);
            out.push(if in_capitals { unicode::to_lower(c) } else { c });
        } else {
            if seen_word {
                out.pop();
            }
            (seen_word, in_word, in_capitals) = (true, true, unicode::is_upper(c));
            out.push(unicode::to_upper(c));
        }
    }
    // Sprig doubles the last character of a text that has only connectors.
    out.extend(out.chars().next_back().filter(|_| !seen_word));
    out
}

/// What a word starts with.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Connector,
    Punctuation,
    Capital,
    Letter,
    Number,
    Other,
}

impl Class {
    fn of(c: char) -> Self {
        let is_ideograph =
            matches!(c, '\u{3400}'..='\u{4d85}' | '\u{4e00}'..='\u{9fcc}' | '\u{20000}'..='\u{2b81d}');
        match c {
            _ if is_connector(c) => Self::Connector,
            _ if unicode::is_punctuation(c) => Self::Punctuation,
            _ if unicode::is_upper(c) => Self::Capital,
            _ if unicode::is_letter(c) && !is_ideograph => Self::Letter,
            _ if unicode::is_number(c) => Self::Number,
            _ => Self::Other,
        }
    }

    fn separates(self) -> bool {
        matches!(self, Self::Connector | Self::Punctuation)
    }
}

fn words(mut text: &str) -> impl Iterator<Item = (Class, &str)> {
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let class = Class::of(first);
        let end_of = |from: usize, accept: &dyn Fn(char) -> bool| {
            text[from..].find(|c| !accept(c)).map_or(text.len(), |length| from + length)
        };
        let mut end = match class {
            Class::Punctuation => end_of(0, &unicode::is_punctuation),
            _ => end_of(0, &|c| Class::of(c) == class),
        };
        if class == Class::Capital && text[end..].starts_with(|c| Class::of(c) == Class::Letter) {
            // The last capital belongs with the small letters after it, as in `HTTPServer`.
            end = match text[..end].char_indices().next_back() {
                Some((last, _)) if last > 0 => last,
                _ => end_of(end, &|c| Class::of(c) == Class::Letter),
            };
        }
        let (word, rest) = text.split_at(end);
        text = rest;
        Some((class, word))
    })
}

/// A number goes with the small letters after it (`http_2xx`), and otherwise with the word before (`bld4_floor`).
fn connect_words(text: &[u8], connector: char) -> String {
    let text = crate::json::valid_utf8(text);
    let mut words = words(&text).peekable();
    let mut out = String::with_capacity(text.len());
    let mut previous = Class::Connector;
    let mut after_number = false;
    while let Some((class, word)) = words.next() {
        let starts_anew = match class {
            _ if class.separates() || previous.separates() => false,
            Class::Letter | Class::Number if after_number => false,
            Class::Number => words.peek().is_some_and(|(next, _)| *next == Class::Letter),
            _ => true,
        };
        if starts_anew {
            out.push(connector);
        }
        out.extend(word.chars().map(|c| match class {
            Class::Connector => connector,
            Class::Capital if unicode::is_upper(c) => unicode::to_lower(c),
            _ => c,
        }));
        after_number = class == Class::Number || after_number && class == Class::Letter;
        previous = class;
    }
    out
}
