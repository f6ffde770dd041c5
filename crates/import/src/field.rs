//! Reading a document in a way that leaves a trace, so that nothing can be dropped in silence.

use std::cell::RefCell;
use std::str::FromStr;

use super::Remark;
use super::node::{Content, Node};

const AFTER_SUBJECT: &str = ": ";

/// The warnings of one import.
#[derive(Default)]
pub(super) struct Warnings(RefCell<Vec<Remark>>);

impl Warnings {
    pub(super) fn add(&self, warning: Remark) {
        self.0.borrow_mut().push(warning);
    }

    /// In the order of the files.
    pub(super) fn into_sorted(self) -> Vec<Remark> {
        let mut all = self.0.into_inner();
        all.sort();
        all.dedup();
        all
    }
}

/// A node that has been read, and the path to it.
#[derive(Clone)]
pub(super) struct Field<'a> {
    pub(super) node: &'a Node,
    path: String,
    warnings: &'a Warnings,
}

impl<'a> Field<'a> {
    pub(super) fn root(node: &'a Node, warnings: &'a Warnings) -> Self {
        node.is_read.set(true);
        Self { node, path: String::new(), warnings }
    }

    /// The same node as the start of paths, which follow the name of its `subject`.
    pub(super) fn about(&self, subject: &str) -> Self {
        Self { path: format!("{subject}{AFTER_SUBJECT}"), ..self.clone() }
    }

    fn below(&self, step: &str, node: &'a Node) -> Self {
        node.is_read.set(true);
        let is_first = self.path.is_empty() || self.path.ends_with(AFTER_SUBJECT);
        let dot = if is_first || step.starts_with('[') { "" } else { "." };
        Self { node, path: format!("{}{dot}{step:.80}", self.path), warnings: self.warnings }
    }

    /// The value of a key, unless it is absent or null. The key then counts as read, so a call whose result is
    /// dropped leaves the key out with no warning.
    pub(super) fn get(&self, key: &str) -> Option<Self> {
        Some(self.below(key, self.node.get(key)?)).filter(|field| !field.is_null())
    }

    /// The value at the end of a series of keys.
    pub(super) fn at(&self, keys: &[&str]) -> Option<Self> {
        keys.iter().try_fold(self.clone(), |field, key| field.mapping().ok()?.get(key))
    }

    /// The value of a key, as `read` makes it out.
    pub(super) fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&Self) -> Result<T, Remark>,
    ) -> Result<Option<T>, Remark> {
        self.get(key).as_ref().map(read).transpose()
    }

    pub(super) fn require(&self, key: &str) -> Result<Self, Remark> {
        self.mapping()?.get(key).ok_or_else(|| self.remark(format!("{key} is missing")))
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.node.content, Content::Null)
    }

    pub(super) fn is_mapping(&self) -> bool {
        matches!(self.node.content, Content::Map(_))
    }

    pub(super) fn mapping(&self) -> Result<&Self, Remark> {
        if self.is_mapping() || self.is_null() { Ok(self) } else { Err(self.remark("expected a mapping")) }
    }

    pub(super) fn entries(&self) -> Result<Vec<(&'a str, Self)>, Remark> {
        self.mapping()?;
        Ok(self.node.entries().iter().map(|(key, value)| (key.as_str(), self.below(key, value))).collect())
    }

    /// The entries of the mapping under a key, if there is one.
    pub(super) fn entries_of(&self, key: &str) -> Result<Vec<(&'a str, Self)>, Remark> {
        self.read(key, Self::entries).map(Option::unwrap_or_default)
    }

    /// The items of a list. A single value will do for a list of one.
    pub(super) fn items(&self) -> Vec<Self> {
        match &self.node.content {
            Content::Null => Vec::new(),
            Content::List(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| self.below(&format!("[{index}]"), item))
                .collect(),
            Content::Text(_) | Content::Map(_) => vec![self.clone()],
        }
    }

    /// The items of the list under a key, if there is one.
    pub(super) fn items_of(&self, key: &str) -> Vec<Self> {
        self.get(key).as_ref().map(Self::items).unwrap_or_default()
    }

    pub(super) fn text(&self) -> Result<&'a str, Remark> {
        match &self.node.content {
            Content::Text(text) => Ok(text),
            Content::Null => Ok(""),
            Content::List(_) | Content::Map(_) => Err(self.remark("expected a single value")),
        }
    }

    pub(super) fn number<T: FromStr>(&self) -> Result<T, Remark> {
        self.text()?.trim().parse().map_err(|_| self.remark("expected a number that is within range"))
    }

    pub(super) fn switch(&self) -> Result<bool, Remark> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => Ok(true),
            "false" | "no" | "n" | "off" => Ok(false),
            _ => Err(self.remark("expected true or false")),
        }
    }

    pub(super) fn is_on(&self, key: &str) -> Result<bool, Remark> {
        self.read(key, Self::switch).map(Option::unwrap_or_default)
    }

    pub(super) fn remark(&self, message: impl Into<String>) -> Remark {
        Remark { path: self.path.trim_end_matches(AFTER_SUBJECT).to_owned(), ..self.node.remark(message) }
    }

    pub(super) fn warn(&self, message: impl Into<String>) {
        self.warnings.add(self.remark(message));
    }

    /// Says that this is not carried over, and why.
    pub(super) fn leave_out(&self, why: impl std::fmt::Display) {
        self.warn(format!("not carried over: {why}"));
        self.pass_over();
    }

    /// For what means nothing in a cluster, or has been reported as a whole.
    pub(super) fn pass_over(&self) {
        self.children().iter().for_each(|(_, child)| child.pass_over());
    }

    /// Reports every key below this that nothing has read, with the `advice` for it if there is any.
    pub(super) fn report_unread(&self, advice: fn(&str) -> Option<&'static str>) {
        let was_read: Vec<_> = match &self.node.content {
            Content::Map(entries) => entries.iter().map(|(_, value)| value.is_read.get()).collect(),
            Content::List(items) => items.iter().map(|item| item.is_read.get()).collect(),
            Content::Null | Content::Text(_) => return,
        };
        for ((key, child), was_read) in self.children().into_iter().zip(was_read) {
            match advice(key) {
                _ if was_read => child.report_unread(advice),
                Some(advice) => child.leave_out(advice),
                None => child.warn("not carried over"),
            }
        }
    }

    fn children(&self) -> Vec<(&'a str, Self)> {
        match self.node.content {
            Content::List(_) => self.items().into_iter().map(|item| ("", item)).collect(),
            _ => self.entries().unwrap_or_default(),
        }
    }
}
