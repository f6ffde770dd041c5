//! A document in memory: one flat list of nodes, and one string that holds all their text.

use std::borrow::Cow;

use super::resolve::Scalar;
use crate::json::number;
use crate::{Map, Value};

#[derive(Clone, Copy, Debug)]
pub(super) enum Content {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Float(f64),
    Text {
        start: usize,
        end: usize,
    },
    /// The key `<<`.
    Merge,
    /// A collection's children follow it, up to the slot `end`.
    List {
        end: usize,
    },
    Map {
        end: usize,
    },
    Alias {
        target: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub content: Content,
    pub line: usize,
}

/// One YAML document that Helm would accept: aliases resolve, keys are scalars, numbers are finite.
#[derive(Clone, Debug, Default)]
pub struct Tree {
    pub(super) slots: Vec<Slot>,
    pub(super) text: String,
    pub(super) size: Size,
}

/// How large something is once its aliases are expanded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    /// Keys and values.
    pub nodes: usize,
    /// The text of its scalars.
    pub bytes: usize,
}

impl Tree {
    /// The top node, which is null in an empty document.
    pub fn root(&self) -> Node<'_> {
        self.node(0)
    }

    /// How large the document is once its aliases are expanded.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The node in a slot, or the one that it is an alias of.
    pub(super) fn node(&self, index: usize) -> Node<'_> {
        match self.content(index) {
            Content::Alias { target } => Node { tree: self, index: target },
            _ => Node { tree: self, index },
        }
    }

    fn content(&self, index: usize) -> Content {
        self.slots.get(index).map_or(Content::Null, |slot| slot.content)
    }
}

/// A node of a [`Tree`], with aliases and merge keys resolved.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    tree: &'a Tree,
    index: usize,
}

/// What a [`Node`] is.
pub enum Shape<'a> {
    /// A single value.
    Scalar(Scalar<'a>),
    /// A sequence, with its items.
    List(Items<'a>),
    /// A mapping, with its entries. A key can come twice; the later entry counts.
    Map(Entries<'a>),
}

impl<'a> Node<'a> {
    /// The line that the node starts on, from 1.
    pub fn line(self) -> usize {
        self.tree.slots.get(self.index).map_or(0, |slot| slot.line) + 1
    }

    /// The node's value or children.
    #[inline]
    pub fn shape(self) -> Shape<'a> {
        let children = |end| Items { tree: self.tree, next: self.index + 1, end };
        Shape::Scalar(match self.tree.content(self.index) {
            Content::List { end } => return Shape::List(children(end)),
            Content::Map { end } => return Shape::Map(Entries { own: children(end), postponed: Vec::new() }),
            Content::Null | Content::Alias { .. } => Scalar::Null,
            Content::Bool(truth) => Scalar::Bool(truth),
            Content::Int(number) => Scalar::Int(number),
            Content::Uint(number) => Scalar::Uint(number),
            Content::Float(number) => Scalar::Float(number),
            Content::Text { start, end } => Scalar::Text(Cow::Borrowed(&self.tree.text[start..end])),
            Content::Merge => Scalar::Text(Cow::Borrowed("<<")),
        })
    }

    /// Whether the node is null.
    pub fn is_null(self) -> bool {
        matches!(self.tree.content(self.index), Content::Null)
    }

    /// The value under `key`, if this is a mapping that has it.
    pub fn get(self, key: &str) -> Option<Self> {
        let Shape::Map(entries) = self.shape() else { return None };
        entries.filter(|(name, _)| name == key).last().map(|(_, value)| value)
    }

    /// The node's type in JSON's words: `object`, `array`, `string`, `number`, `bool` or `null`.
    pub fn type_name(self) -> &'static str {
        match self.shape() {
            Shape::Map(_) => "object",
            Shape::List(_) => "array",
            Shape::Scalar(Scalar::Null) => "null",
            Shape::Scalar(Scalar::Bool(_)) => "bool",
            Shape::Scalar(Scalar::Text(_)) => "string",
            Shape::Scalar(_) => "number",
        }
    }

    /// The node as `kubectl` would send it: whole numbers are integers however they were written.
    pub fn to_json(self) -> serde_json::Value {
        match self.shape() {
            Shape::Map(entries) => entries.map(|(key, value)| (key, value.to_json())).collect(),
            Shape::List(items) => items.map(Self::to_json).collect(),
            Shape::Scalar(Scalar::Null) => serde_json::Value::Null,
            Shape::Scalar(Scalar::Bool(truth)) => truth.into(),
            Shape::Scalar(Scalar::Int(whole)) => whole.into(),
            Shape::Scalar(Scalar::Uint(whole)) => whole.into(),
            Shape::Scalar(Scalar::Float(float)) => {
                number::whole(float).map_or_else(|| float.into(), Into::into)
            }
            Shape::Scalar(Scalar::Text(text)) => text.into(),
        }
    }

    /// The node as a template sees it: every number is a float.
    #[expect(clippy::cast_precision_loss, reason = "Helm loses the same digits")]
    pub fn to_value(self) -> Value {
        match self.shape() {
            Shape::Map(entries) => {
                let map = Map::new();
                for (key, value) in entries {
                    map.insert(&*key, value.to_value());
                }
                map.into()
            }
            Shape::List(items) => Value::List(items.map(Self::to_value).collect()),
            Shape::Scalar(Scalar::Null) => Value::Nil,
            Shape::Scalar(Scalar::Bool(truth)) => truth.into(),
            Shape::Scalar(Scalar::Int(whole)) => Value::Float(whole as f64),
            Shape::Scalar(Scalar::Uint(whole)) => Value::Float(whole as f64),
            Shape::Scalar(Scalar::Float(float)) => float.into(),
            Shape::Scalar(Scalar::Text(text)) => Value::from(&*text),
        }
    }

    fn key(self) -> Cow<'a, str> {
        let Shape::Scalar(scalar) = self.shape() else { return Cow::default() };
        let is_float = matches!(scalar, Scalar::Float(_));
        let text = scalar.into_text().unwrap_or_default();
        match &*text {
            "+Inf" if is_float => ".inf".into(),
            "-Inf" if is_float => "-.inf".into(),
            "NaN" if is_float => ".nan".into(),
            _ => text,
        }
    }
}

/// The items of a sequence.
#[derive(Clone)]
pub struct Items<'a> {
    tree: &'a Tree,
    next: usize,
    end: usize,
}

impl<'a> Iterator for Items<'a> {
    type Item = Node<'a>;

    #[inline]
    fn next(&mut self) -> Option<Node<'a>> {
        let index = Some(self.next).filter(|&index| index < self.end)?;
        self.next = match self.tree.content(index) {
            Content::List { end } | Content::Map { end } => end,
            _ => index + 1,
        };
        Some(self.tree.node(index))
    }
}

/// The entries of a mapping, with those of a `<<` in its place.
#[derive(Clone)]
pub struct Entries<'a> {
    own: Items<'a>,
    /// What comes after `own`, last first.
    postponed: Vec<Items<'a>>,
}

impl<'a> Iterator for Entries<'a> {
    type Item = (Cow<'a, str>, Node<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.next_nodes().map(|(key, value)| (key.key(), value))
    }
}

impl<'a> Entries<'a> {
    /// The entries, each with the line of its key.
    pub fn with_lines(mut self) -> impl Iterator<Item = (usize, Cow<'a, str>, Node<'a>)> {
        std::iter::from_fn(move || self.next_nodes().map(|(key, value)| (key.line(), key.key(), value)))
    }

    #[inline]
    fn next_nodes(&mut self) -> Option<(Node<'a>, Node<'a>)> {
        loop {
            let merges = matches!(self.own.tree.content(self.own.next), Content::Merge);
            let (Some(key), Some(value)) = (self.own.next(), self.own.next()) else {
                self.own = self.postponed.pop()?;
                continue;
            };
            if !merges {
                return Some((key, value));
            }
            // Of several merged mappings the first wins, so it has to come last.
            let sources = if let Shape::List(items) = value.shape() { items.collect() } else { vec![value] };
            self.postponed.push(self.own.clone());
            self.postponed.extend(sources.into_iter().filter_map(|source| match source.shape() {
                Shape::Map(entries) => Some(entries.own),
                _ => None,
            }));
            self.own = self.postponed.pop()?;
        }
    }
}
