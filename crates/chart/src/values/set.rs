//! The language of `--set`: `image.tag=1.2,hosts[0]=a,ports={80,443}`.
//!
//! Errors name the key and never the value, which may be secret.

use serde::de::IgnoredAny;
use windlass_template::{Str, json};

use super::data::{self, Data, Table};

/// The highest index of a list, as in Helm.
const MAX_INDEX: usize = 65_536;
/// The most dots in a path, as in Helm, and the most indexes.
const MAX_NESTING: usize = 30;

/// How to read what follows the `=`.
#[derive(Clone, Copy)]
pub enum SetAs<'a> {
    /// `--set`: integers, booleans and `null` are recognised.
    Typed,
    /// `--set-string`.
    String,
    /// `--set-json`, which also takes a whole object to merge.
    Json,
    /// `--set-literal`: one string, in which no character is special.
    Literal,
    /// `--set-file`: the name of a file, which this function reads.
    File(&'a dyn Fn(&str) -> Result<Vec<u8>, String>),
}

enum SetSegment {
    Key(Str),
    Index(usize),
}

pub(super) fn apply(table: &mut Table, assignments: &str, how: SetAs<'_>) -> Result<(), String> {
    if matches!(how, SetAs::Json) && assignments.trim_start().starts_with('{') {
        if let Data::Table(object) = read_json(assignments)? {
            data::merge(table, object);
        }
        return Ok(());
    }
    let mut reader = SetParser { rest: assignments, literal: matches!(how, SetAs::Literal) };
    while !reader.rest.is_empty() {
        let start = reader.rest;
        let path = reader.path()?;
        let key = &start[..start.len() - reader.rest.len()];
        if !reader.eat('=') {
            return Err(format!("the key {key:?} has no value; write \\, for a comma within a value"));
        }
        // Helm stops early at an empty last value, and so drops the list items that it was adding.
        let adds_items = !reader.rest.is_empty()
            || matches!(how, SetAs::Json | SetAs::Literal)
            || matches!(path.last(), Some(SetSegment::Index(_)));
        let stored = reader.value(how).and_then(|value| assign(table, &path, value, adds_items));
        stored.map_err(|problem| format!("{key}: {problem}"))?;
    }
    Ok(())
}

pub(super) fn store(table: &mut Table, path: &str, value: Data) -> Result<(), String> {
    let mut reader = SetParser { rest: path, literal: false };
    let steps = reader.path()?;
    if !reader.rest.is_empty() {
        return Err(format!("{path}: a comma or an = within a key needs a backslash before it"));
    }
    assign(table, &steps, value, true).map_err(|problem| format!("{path}: {problem}"))
}

fn assign(table: &mut Table, path: &[SetSegment], value: Data, adds_items: bool) -> Result<(), String> {
    let [SetSegment::Key(key), rest @ ..] = path else { return Ok(()) };
    let slot = table.entry(key.clone()).or_insert_with(|| container_for(rest));
    descend(slot, rest, value, adds_items)
}

fn descend(slot: &mut Data, path: &[SetSegment], value: Data, adds_items: bool) -> Result<(), String> {
    match (path, slot) {
        ([], slot) => *slot = value,
        ([SetSegment::Key(_), ..], Data::Table(table)) => assign(table, path, value, adds_items)?,
        ([SetSegment::Index(index), rest @ ..], Data::List(items)) => {
            let length = items.len();
            items.resize(length.max(index + 1), Data::Null);
            let item = &mut items[*index];
            let is_replaced = match rest.first() {
                Some(SetSegment::Key(_)) => !matches!(item, Data::Table(_)),
                _ => *item == Data::Null,
            };
            if is_replaced {
                *item = container_for(rest);
            }
            descend(item, rest, value, adds_items)?;
            if !adds_items {
                match rest.first() {
                    _ if *index >= length => items.truncate(length),
                    Some(SetSegment::Index(_)) if is_replaced => *item = Data::Null,
                    _ => {}
                }
            }
        }
        ([SetSegment::Key(key), ..], _) => {
            return Err(format!("the value that should hold {key:?} is not a mapping"));
        }
        ([SetSegment::Index(index), ..], _) => {
            return Err(format!("the value that should hold [{index}] is not a list"));
        }
    }
    Ok(())
}

fn container_for(path: &[SetSegment]) -> Data {
    if let Some(SetSegment::Index(_)) = path.first() {
        Data::List(Vec::new())
    } else {
        Data::Table(Table::new())
    }
}

struct SetParser<'a> {
    rest: &'a str,
    /// Whether commas and backslashes are ordinary characters.
    literal: bool,
}

impl SetParser<'_> {
    fn eat(&mut self, wanted: char) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    /// The text before the next of `stops`, without its escapes.
    fn until(&mut self, stops: &[char]) -> String {
        let mut text = String::new();
        let mut rest = self.rest.chars();
        while let Some(c) = rest.next().filter(|&c| !stops.contains(&c) || (self.literal && c == ',')) {
            text.extend(if c == '\\' && !self.literal { rest.next() } else { Some(c) });
            self.rest = rest.as_str();
        }
        text
    }

    fn path(&mut self) -> Result<Vec<SetSegment>, String> {
        let mut steps = Vec::new();
        let mut indexes = 0;
        loop {
            let key = self.until(&['=', '[', ',', '.']);
            if key.is_empty() {
                return Err("a key is empty".into());
            }
            steps.push(SetSegment::Key(key.as_str().into()));
            while self.eat('[') {
                let index =
                    self.until(&[']']).parse().ok().filter(|&index| index <= MAX_INDEX && self.eat(']'));
                let malformed = || format!("{key:?} needs an index from [0] to [{MAX_INDEX}]");
                steps.push(SetSegment::Index(index.ok_or_else(malformed)?));
                indexes += 1;
            }
            let index = |step: &SetSegment| if let SetSegment::Index(index) = step { *index } else { 0 };
            if steps.iter().map(index).sum::<usize>() > MAX_INDEX {
                return Err(format!("the indexes of a path add up to more than the limit of {MAX_INDEX}"));
            }
            if indexes.max(steps.len() - indexes - 1) > MAX_NESTING {
                return Err(format!("the path to {key:?} nests deeper than the limit of {MAX_NESTING}"));
            }
            if !self.eat('.') {
                return Ok(steps);
            }
        }
    }

    fn value(&mut self, how: SetAs<'_>) -> Result<Data, String> {
        let value = match how {
            SetAs::Json => self.json()?,
            _ if self.literal || self.rest.is_empty() => Data::String(std::mem::take(&mut self.rest).into()),
            _ if self.eat('{') => self.list(how)?,
            _ => scalar(&self.until(&[',']), how)?,
        };
        self.eat(',');
        Ok(value)
    }

    fn list(&mut self, how: SetAs<'_>) -> Result<Data, String> {
        let mut items = Vec::new();
        loop {
            let text = self.until(&[',', '}']);
            if self.rest.is_empty() {
                return Err("the list does not end with }".into());
            }
            items.push(scalar(&text, how)?);
            if self.eat('}') {
                return Ok(Data::List(items));
            }
            self.eat(',');
        }
    }

    fn json(&mut self) -> Result<Data, String> {
        self.rest = self.rest.trim_start();
        if self.rest.is_empty() || self.rest.starts_with(',') {
            return Ok(Data::Null);
        }
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter::<IgnoredAny>();
        let length = if let Some(Ok(_)) = values.next() { values.byte_offset() } else { self.rest.len() };
        let (text, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        read_json(text)
    }
}

fn read_json(text: &str) -> Result<Data, String> {
    let value = json::from_slice(text.as_bytes()).map_err(|error| format!("invalid JSON: {error}"))?;
    Ok(Data::from_value(&value))
}

fn scalar(text: &str, how: SetAs<'_>) -> Result<Data, String> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    Ok(match (how, text.parse()) {
        (SetAs::File(read), _) => Data::String(read(text)?.into()),
        (SetAs::Typed, _) if is("true") || is("false") => Data::Bool(is("true")),
        (SetAs::Typed, _) if is("null") => Data::Null,
        (SetAs::Typed, Ok(number)) if text == "0" || !text.starts_with('0') => Data::Integer(number),
        _ => Data::String(text.into()),
    })
}
