//! YAML with every scalar kept as it was written.
//!
//! Helm's reading would turn the country `NO` into `false`, and the version `1.10` into `1.1`.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use windlass_template::yaml::{self, Event, Events};

use super::Remark;

/// The most keys and values in a document, aliases included.
const MOST_NODES: usize = 500_000;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) file: Rc<str>,
    pub(super) line: usize,
    pub(super) content: Content,
    /// What is never read is reported.
    pub(super) is_read: Cell<bool>,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    Null,
    Text(String),
    List(Vec<Node>),
    /// In the order of the file, with each key once.
    Map(Vec<(String, Node)>),
}

impl Node {
    /// The documents of a file that are not empty, with their aliases and merge keys resolved.
    pub(super) fn documents(file: &str, text: &str) -> Result<Vec<Self>, Remark> {
        refuse_merge_tags(file, text)?;
        let documents = Self::documents_with(file, text, MOST_NODES, |_| ())?;
        Ok(documents.into_iter().map(|(node, ())| node).collect())
    }

    /// The same, each with what `typed` makes of it as Helm and Kubernetes read it.
    pub(super) fn documents_with<T>(
        file: &str,
        text: &str,
        most_nodes: usize,
        typed: impl Fn(&yaml::Tree) -> T,
    ) -> Result<Vec<(Self, T)>, Remark> {
        let mut nodes = Vec::new();
        for (lines_before, text) in yaml::documents(text).map_err(|error| Remark::yaml(file, &error))? {
            let malformed = |error: yaml::Error| {
                let hint = pasting_mistake(text, error.line()).map(|hint| format!("\nhint: {hint}"));
                let message = format!("{}{}", error.problem(), hint.unwrap_or_default());
                Remark { message, ..Remark::yaml(file, &error.below(lines_before)) }
            };
            // This bounds depth and aliases, and checks what `Reader` takes for granted.
            let tree = yaml::parse(text).map_err(malformed)?;
            if tree.size().nodes > most_nodes {
                return Err(Remark::about(file, format!("it has more than {most_nodes} keys and values")));
            }
            let events = Events::new(text).map_err(malformed)?;
            let mut reader = Reader { events, file: file.into(), lines_before, anchors: HashMap::new() };
            let node = reader.next()?.filter(|node| !matches!(node.content, Content::Null));
            nodes.extend(node.map(|node| (node, typed(&tree))));
        }
        Ok(nodes)
    }

    /// Other content, from the same place in the file.
    pub(super) fn with(&self, content: Content) -> Self {
        Self { file: Rc::clone(&self.file), line: self.line, content, is_read: Cell::new(false) }
    }

    pub(super) fn remark(&self, message: impl Into<String>) -> Remark {
        Remark { line: Some(self.line), ..Remark::about(&self.file, message) }
    }

    /// About how much memory a copy takes.
    pub(super) fn bytes(&self) -> usize {
        let content = match &self.content {
            Content::Null => 0,
            Content::Text(text) => text.len(),
            Content::List(items) => items.iter().map(Self::bytes).sum(),
            Content::Map(entries) => entries.iter().map(|(key, value)| key.len() + value.bytes()).sum(),
        };
        size_of::<Self>() + content
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    pub(super) fn entries(&self) -> &[(String, Self)] {
        if let Content::Map(entries) = &self.content { entries } else { &[] }
    }

    pub(super) fn entries_mut(&mut self) -> &mut [(String, Self)] {
        if let Content::Map(entries) = &mut self.content { entries } else { &mut [] }
    }

    /// The items of a list, or a single value in place of one.
    pub(super) fn one_or_more_mut(&mut self) -> &mut [Self] {
        match self.content {
            Content::Null => &mut [],
            Content::List(ref mut items) => items,
            _ => std::slice::from_mut(self),
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub(super) fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.entries_mut().iter_mut().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Self> {
        let Content::Map(entries) = &mut self.content else { return None };
        Some(entries.remove(entries.iter().position(|(name, _)| name == key)?).1)
    }

    /// Changes every value that is text. Keys stay.
    pub(super) fn rewrite(
        &mut self,
        change: &mut impl FnMut(&Self, &str) -> Result<String, Remark>,
    ) -> Result<(), Remark> {
        match &mut self.content {
            Content::List(items) => items.iter_mut().try_for_each(|item| item.rewrite(change)),
            Content::Map(entries) => entries.iter_mut().try_for_each(|(_, value)| value.rewrite(change)),
            Content::Null | Content::Text(_) => {
                if let Some(text) = self.text() {
                    self.content = Content::Text(change(self, text)?);
                }
                Ok(())
            }
        }
    }

    /// Lays a mapping over this one, with `combine` for the keys that both have. Anything else replaces it.
    pub(super) fn overlay(&mut self, over: Self, mut combine: impl FnMut(&str, &mut Self, Self)) {
        match (&mut self.content, over.content) {
            (Content::Map(entries), Content::Map(more)) => {
                let places: HashMap<_, _> =
                    entries.iter().map(|(key, _)| key.clone()).zip(0_usize..).collect();
                for (key, value) in more {
                    match places.get(&key) {
                        Some(&place) => combine(&key, &mut entries[place].1, value),
                        None => entries.push((key, value)),
                    }
                }
            }
            (_, content) => *self = Self { content, ..over },
        }
    }
}

/// What cannot be seen in an editor, up to the line at which the parser gave up.
fn pasting_mistake(text: &str, line: usize) -> Option<&'static str> {
    let mistake = |content: &str| match content.trim_start_matches(' ') {
        content if content.starts_with('\t') => Some("indent with spaces, not tabs"),
        content if content.starts_with("```") => Some("remove the Markdown fence"),
        content if content.contains('\u{a0}') => Some("replace the no-break spaces with plain ones"),
        _ => None,
    };
    text.lines().take(line).filter_map(mistake).last()
}

/// The parser drops the tags of collections, and without these two a merge would mean something else.
fn refuse_merge_tags(file: &str, text: &str) -> Result<(), Remark> {
    let is_tagged = |line: &str| {
        let value =
            line.split_once(": ").filter(|(key, _)| !key.contains('#')).map_or("", |(_, value)| value);
        matches!(value.split_whitespace().next(), Some("!reset" | "!override"))
    };
    let message = "!reset and !override are not supported\nhint: import what `docker compose config` prints";
    match text.lines().position(is_tagged) {
        Some(index) => Err(Remark { line: Some(index + 1), ..Remark::about(file, message) }),
        None => Ok(()),
    }
}

struct Reader<'a> {
    events: Events<'a>,
    file: Rc<str>,
    lines_before: usize,
    anchors: HashMap<String, Node>,
}

impl Reader<'_> {
    /// The next node, or none at the end of its collection.
    fn next(&mut self) -> Result<Option<Node>, Remark> {
        let event = self.events.next_event();
        let event = event.map_err(|error| Remark::yaml(&self.file, &error.below(self.lines_before)))?;
        let (anchor, mut content) = match event {
            Some(Event::DocumentStart) => return self.next(),
            None | Some(Event::DocumentEnd | Event::MappingEnd | Event::SequenceEnd) => return Ok(None),
            Some(Event::Alias(name)) => return Ok(self.anchors.get(name).cloned()),
            Some(Event::MappingStart { anchor }) => (anchor, Content::Map(Vec::new())),
            Some(Event::SequenceStart { anchor }) => (anchor, Content::List(Vec::new())),
            Some(Event::Scalar(scalar)) => match scalar.resolve() {
                Ok(yaml::Scalar::Null) => (scalar.anchor, Content::Null),
                _ => (scalar.anchor, Content::Text(scalar.text.to_owned())),
            },
        };
        let anchor = anchor.map(str::to_owned);
        let line = self.lines_before + self.events.line();
        match &mut content {
            Content::Map(entries) => *entries = self.entries()?,
            Content::List(items) => {
                while let Some(item) = self.next()? {
                    items.push(item);
                }
            }
            Content::Null | Content::Text(_) => {}
        }
        let node = Node { file: Rc::clone(&self.file), line, content, is_read: Cell::new(false) };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    /// A mapping's own keys win over merged ones wherever the `<<` stands, and an earlier source over a later.
    fn entries(&mut self) -> Result<Vec<(String, Node)>, Remark> {
        let mut entries = Vec::new();
        let mut merged = Vec::new();
        let mut seen = HashSet::new();
        while let Some(key) = self.next()? {
            let Some(mut value) = self.next()? else { break };
            match key.text().unwrap_or_default() {
                "<<" => merged.extend(value.one_or_more_mut().iter().flat_map(Node::entries).cloned()),
                name if seen.insert(name.to_owned()) => {
                    entries.push((name.to_owned(), Node { line: key.line, ..value }));
                }
                name => return Err(key.remark(format!("the key {name} is given twice"))),
            }
        }
        entries.extend(merged.into_iter().filter(|(name, _)| seen.insert(name.clone())));
        Ok(entries)
    }
}
