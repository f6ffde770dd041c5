//! Reads nodes as Go fills a struct from YAML: names match in any case, null is the zero value, and
//! a number or a boolean will do for a string.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::error::{Error, Mark, Stage};
use super::resolve::Scalar;
use super::tree::{Node, Shape, Size, Tree};

static EMPTY: Tree = Tree { slots: Vec::new(), text: String::new(), size: Size { nodes: 0, bytes: 0 } };

impl<'a> Node<'a> {
    /// The field `name` of a mapping. It is null if it is absent, or if this node is null.
    pub fn field(self, name: &str) -> Result<Self, Error> {
        let spellings = self.entries()?.filter(|(key, _)| key.eq_ignore_ascii_case(name));
        // Go sorts the keys and assigns each in turn.
        Ok(spellings.max_by(|a, b| a.0.cmp(&b.0)).map_or(EMPTY.root(), |(_, value)| value))
    }

    /// The entries of a mapping, or none for null.
    pub fn entries(self) -> Result<impl Iterator<Item = (Cow<'a, str>, Self)>, Error> {
        match self.shape() {
            Shape::Map(entries) => Ok(Some(entries).into_iter().flatten()),
            Shape::Scalar(Scalar::Null) => Ok(None.into_iter().flatten()),
            _ => Err(self.mismatch("a mapping")),
        }
    }

    /// The items of a sequence, or none for null.
    pub fn items(self) -> Result<impl Iterator<Item = Self>, Error> {
        match self.shape() {
            Shape::List(items) => Ok(Some(items).into_iter().flatten()),
            Shape::Scalar(Scalar::Null) => Ok(None.into_iter().flatten()),
            _ => Err(self.mismatch("a list")),
        }
    }

    /// A scalar's text, which is empty for null.
    pub fn text(self) -> Result<Cow<'a, str>, Error> {
        match self.shape() {
            Shape::Scalar(scalar) => Ok(scalar.into_text().unwrap_or_default()),
            _ => Err(self.mismatch("a string")),
        }
    }

    /// A mapping of strings.
    pub fn text_map(self) -> Result<BTreeMap<Cow<'a, str>, Cow<'a, str>>, Error> {
        let entries: BTreeMap<_, _> = self.entries()?.collect();
        entries.into_iter().map(|(key, value)| Ok((key, value.text()?))).collect()
    }

    /// A boolean, which is false for null.
    pub fn boolean(self) -> Result<bool, Error> {
        match self.shape() {
            Shape::Scalar(Scalar::Bool(truth)) => Ok(truth),
            Shape::Scalar(Scalar::Null) => Ok(false),
            _ => Err(self.mismatch("true or false")),
        }
    }

    /// An error about this node.
    pub fn error(self, problem: impl Into<String>) -> Error {
        Error::new(Stage::Convert, Mark { line: self.line() - 1, column: 0 }, problem.into())
    }

    fn mismatch(self, expected: &str) -> Error {
        let found = match self.shape() {
            Shape::Map(_) => "a mapping",
            Shape::List(_) => "a list",
            Shape::Scalar(Scalar::Text(_)) => "a string",
            Shape::Scalar(Scalar::Bool(_)) => "a boolean",
            Shape::Scalar(Scalar::Null) => "null",
            Shape::Scalar(_) => "a number",
        };
        self.error(format!("expected {expected}, found {found}"))
    }
}
