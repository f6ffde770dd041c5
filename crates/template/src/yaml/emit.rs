//! Lays out YAML text: indentation, the choice of quotes, and folding at 80 columns.

use std::fmt::Write;

use super::resolve::{Scalar, is_timestamp, untagged};
use super::scalar::ESCAPES;
use crate::Str;

/// The longest key that is written without `?`.
const MAX_SIMPLE_KEY: usize = 128;

/// A node, ready to be written.
pub(super) enum Item {
    /// A number, boolean or null, already spelled out.
    Word(Str),
    /// Valid UTF-8.
    Text(Str),
    /// Base64, in lines.
    Binary(String),
    List(Vec<Item>),
    Map(Vec<(Str, Item)>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flavor {
    /// go-yaml 2, behind `toYaml`: lists are flush with their key and long lines fold.
    Classic,
    /// go-yaml 3, behind `toYamlPretty`: lists are indented and nothing folds.
    Pretty,
    /// `Classic` without folding, and with `<<` quoted, so that it reads back the same.
    Faithful,
}

/// The text of a whole document, which ends in a line break.
pub(super) fn document(root: &Item, flavor: Flavor) -> String {
    let mut emitter = Emitter { out: String::with_capacity(128), flavor, column: 0, only_indentation: true };
    match root {
        Item::List(_) | Item::Map(_) => emitter.node(root, 0),
        _ => emitter.node(root, 2),
    }
    emitter.start_line(0);
    emitter.out
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Plain,
    Single,
    Double,
    Literal,
}

struct Emitter {
    out: String,
    flavor: Flavor,
    column: usize,
    /// Whether this line holds only spaces and the indicators `-`, `?` and `:`, so that a block can start on it.
    only_indentation: bool,
}

impl Emitter {
    /// Writes a node whose continuation lines, or entries, are at `indent`.
    fn node(&mut self, item: &Item, indent: usize) {
        match item {
            Item::List(items) if !items.is_empty() => {
                for item in items {
                    self.indicator("-", indent);
                    self.node(item, indent + 2);
                }
            }
            Item::Map(entries) if !entries.is_empty() => {
                for (key, value) in entries {
                    self.entry(&key.to_string_lossy(), value, indent);
                }
            }
            _ => {
                if self.column > 0 {
                    self.write(" ");
                }
                match item {
                    Item::List(_) => self.write("[]"),
                    Item::Map(_) => self.write("{}"),
                    Item::Word(word) => self.write(&word.to_string_lossy()),
                    Item::Text(text) => self.scalar(&text.to_string_lossy(), Some(indent)),
                    Item::Binary(text) => {
                        self.write("!!binary ");
                        if text.contains('\n') { self.literal(text, indent) } else { self.write(text) }
                    }
                }
            }
        }
    }

    fn entry(&mut self, key: &str, value: &Item, indent: usize) {
        if key.len() > MAX_SIMPLE_KEY || key.contains(is_break) {
            self.indicator("? ", indent);
            self.scalar(key, Some(indent + 2));
            self.indicator(":", indent);
            return self.node(value, indent + 2);
        }
        self.start_line(indent);
        self.scalar(key, None);
        self.write(":");
        let is_flush = matches!(value, Item::List(_)) && self.flavor != Flavor::Pretty;
        self.node(value, if is_flush { indent } else { indent + 2 });
    }

    fn indicator(&mut self, indicator: &str, indent: usize) {
        self.start_line(indent);
        self.write(indicator);
        self.only_indentation = true;
    }

    fn start_line(&mut self, indent: usize) {
        if !self.only_indentation || self.column > indent {
            self.line_break('\n');
        }
        self.out.extend(std::iter::repeat_n(' ', indent - self.column));
        self.column = indent;
    }

    fn line_break(&mut self, line_break: char) {
        self.out.push(line_break);
        (self.column, self.only_indentation) = (0, true);
    }

    fn write(&mut self, text: &str) {
        self.out.push_str(text);
        self.column += if text.is_ascii() { text.len() } else { text.chars().count() };
        self.only_indentation = false;
    }

    fn write_char(&mut self, character: char) {
        self.out.push(character);
        (self.column, self.only_indentation) = (self.column + 1, false);
    }

    /// Writes a string. Without an `indent` it must stay on one line.
    fn scalar(&mut self, text: &str, indent: Option<usize>) {
        const WIDTH: usize = 80;
        let width = if indent.is_some() && self.flavor == Flavor::Classic { WIDTH } else { usize::MAX };
        let indent = indent.unwrap_or(0);
        match style(text, self.flavor) {
            Style::Plain if self.column + text.len() <= width => self.write(text),
            Style::Literal => self.literal(text, indent),
            style => self.flowing(text, style, indent, width),
        }
    }

    /// Writes a plain or quoted scalar, breaking the line at the first lone space past `width`.
    fn flowing(&mut self, text: &str, style: Style, indent: usize, width: usize) {
        let quote = match style {
            Style::Single => "'",
            Style::Double => "\"",
            _ => "",
        };
        // go-yaml looks for a byte order mark at the start only, and on finding one escapes everything.
        let escapes_all = text.starts_with('\u{feff}');
        self.write(quote);
        let mut previous = None;
        for (at, character) in text.char_indices() {
            let needs_escape =
                matches!(character, '"' | '\\') || !is_printable(character) || is_break(character);
            if style == Style::Double && (needs_escape || escapes_all) {
                self.escape(character);
            } else if character == ' ' {
                let next = text.as_bytes().get(at + 1);
                let may_fold = previous.is_some_and(|previous| previous != ' ')
                    && next.is_some_and(|&next| next != b' ' || style == Style::Double);
                if may_fold && self.column > width {
                    self.start_line(indent);
                    self.write(if next == Some(&b' ') { "\\" } else { "" });
                } else {
                    self.write_char(' ');
                }
            } else if is_break(character) {
                self.line_break(character);
            } else {
                if self.column == 0 && previous.is_some() {
                    self.start_line(indent);
                }
                if style == Style::Single && character == '\'' {
                    self.write_char('\'');
                }
                self.write_char(character);
            }
            previous = Some(character);
        }
        self.write(quote);
    }

    fn escape(&mut self, character: char) {
        let start = self.out.len();
        let code = u32::from(character);
        let letter =
            ESCAPES.iter().find(|&&(_, known)| known == character).map(|&(letter, _)| char::from(letter));
        // Writing to a string cannot fail.
        let _ = match letter.or(matches!(character, '"' | '\\').then_some(character)) {
            Some(letter) => write!(self.out, "\\{letter}"),
            None if code <= 0xFF => write!(self.out, "\\x{code:02X}"),
            None if code <= 0xFFFF => write!(self.out, "\\u{code:04X}"),
            None => write!(self.out, "\\U{code:08X}"),
        };
        self.column += self.out.len() - start;
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.write(if text.starts_with(|first| first == ' ' || is_break(first)) { "|2" } else { "|" });
        self.write(match text.strip_suffix(is_break) {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => "+",
            Some(_) => "",
        });
        self.line_break('\n');
        for line in text.split_inclusive(is_break) {
            let content = line.strip_suffix(is_break).unwrap_or(line);
            if !content.is_empty() {
                self.start_line(indent);
                self.write(content);
            }
            if let Some(line_break) = line[content.len()..].chars().next() {
                self.line_break(line_break);
            }
        }
    }
}

fn is_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Whether go-yaml considers a character printable. Tabs and everything past U+FFFF are not.
fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~' | '\n' | '\u{A0}'..='\u{FEFE}' | '\u{FF00}'..='\u{FFFD}')
}

fn style(text: &str, flavor: Flavor) -> Style {
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'/' | b'_');
    if text.starts_with(|first: char| first.is_ascii_alphanumeric()) && text.bytes().all(is_word) {
        return if reads_as_text(text) { Style::Plain } else { Style::Double };
    }
    let mut space_then_break = false;
    let mut break_then_space = false;
    let mut has_break = false;
    let mut previous = 'x';
    for character in text.chars() {
        let is_allowed_tab = character == '\t' && flavor == Flavor::Pretty && text.contains('\n');
        if !is_printable(character) && !is_allowed_tab {
            return Style::Double;
        }
        has_break |= is_break(character);
        space_then_break |= previous == ' ' && is_break(character);
        break_then_space |= is_break(previous) && character == ' ';
        previous = character;
    }
    if space_then_break {
        Style::Double
    } else if text.contains('\n') {
        if text.ends_with(' ') { Style::Double } else { Style::Literal }
    } else if break_then_space || !reads_as_text(text) || (flavor == Flavor::Faithful && text == "<<") {
        Style::Double
    } else if has_break || has_indicator(text) {
        Style::Single
    } else {
        Style::Plain
    }
}

/// Whether a reader, of YAML 1.1 or 1.2, would take the unquoted text for a string.
fn reads_as_text(text: &str) -> bool {
    matches!(untagged(text), Scalar::Text(_)) && !is_timestamp(text) && !is_sexagesimal(text)
}

/// Whether the text is a number in base 60, such as `1:30`.
fn is_sexagesimal(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !unsigned.starts_with(|first: char| first.is_ascii_digit()) {
        return false;
    }
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    whole.split_once(':').is_some_and(|(first, places)| {
        first.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit() || byte == b'_')
            && places
                .split(':')
                .all(|place| matches!(place.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']))
    })
}

/// Whether the unquoted text would lose a space or be read as syntax.
fn has_indicator(text: &str) -> bool {
    let starts_badly = match text.as_bytes() {
        [b'-' | b'?'] | [b'-' | b'?', b' ', ..] | [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
        bytes => bytes.first().is_some_and(|first| b" #,[]{}&*!|>'\"%@`".contains(first)),
    };
    starts_badly || text.ends_with([' ', ':']) || text.contains(": ") || text.contains(" #")
}
