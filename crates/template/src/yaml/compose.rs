//! Events to a [`Tree`], with the checks that Go makes on the way from YAML to JSON.

use std::collections::HashMap;

use super::error::{Error, Mark, Stage};
use super::events::{Event, Events, RawScalar};
use super::resolve::Scalar;
use super::tree::{Content, Shape, Size, Slot, Tree};
use super::{MAX_DEPTH, MAX_NODES};
use crate::json;

/// The most text that a document's aliases may stand for.
const MAX_ALIASED_BYTES: usize = 64 << 20;

/// A collection whose end has not come yet.
struct Open {
    slot: usize,
    at: Mark,
    is_map: bool,
    children: usize,
    /// Whether the entry being read has the key `<<`.
    merging: bool,
    height: usize,
    is_anchored: bool,
    before: Size,
}

#[derive(Default)]
struct Composer {
    tree: Tree,
    open: Vec<Open>,
    anchors: HashMap<String, usize>,
    /// The size and height of each anchored node that is complete, by slot.
    anchored: HashMap<usize, (Size, usize)>,
    aliased: Size,
    /// Go parses a whole document before it looks at any value, so these errors wait for syntax errors.
    postponed: Option<Error>,
}

/// Reads the next document. `expected_bytes` sizes the first allocation.
pub(super) fn document(events: &mut Events, expected_bytes: usize) -> Result<Option<Tree>, Error> {
    let tree = Tree {
        slots: Vec::with_capacity(expected_bytes / 32),
        text: String::with_capacity(expected_bytes / 2),
        size: Size::default(),
    };
    let mut composer = Composer { tree, ..Composer::default() };
    while let Some((event, at)) = events.next_with_mark()? {
        if composer.tree.size.nodes > MAX_NODES {
            return Err(Error::new(
                Stage::Decode,
                at,
                format!("the document has more than the limit of {MAX_NODES} values"),
            ));
        }
        match event {
            Event::DocumentStart => {}
            Event::DocumentEnd => return composer.postponed.map_or(Ok(Some(composer.tree)), Err),
            Event::Scalar(scalar) => composer.scalar(&scalar, at),
            Event::Alias(name) => composer.alias(name, at)?,
            Event::MappingStart { anchor } => composer.open(true, anchor, at)?,
            Event::SequenceStart { anchor } => composer.open(false, anchor, at)?,
            Event::MappingEnd | Event::SequenceEnd => composer.close(),
        }
    }
    Ok(None)
}

impl Composer {
    #[inline]
    fn push(&mut self, content: Content, anchor: Option<&str>, at: Mark) -> usize {
        let slot = self.tree.slots.len();
        self.tree.slots.push(Slot { content, line: at.line });
        self.tree.size.nodes += 1;
        if let Some(name) = anchor {
            self.anchors.insert(name.to_owned(), slot);
        }
        slot
    }

    #[inline]
    fn scalar(&mut self, raw: &RawScalar, at: Mark) {
        let value = raw.resolve().unwrap_or_else(|problem| {
            self.postpone(
                Error::new(Stage::Decode, at, "the value does not fit its tag").in_go_words(problem),
            );
            Scalar::Null
        });
        let content = match value {
            _ if raw.is_merge_key() => Content::Merge,
            Scalar::Null => Content::Null,
            Scalar::Bool(truth) => Content::Bool(truth),
            Scalar::Int(number) => Content::Int(number),
            Scalar::Uint(number) => Content::Uint(number),
            Scalar::Float(number) => Content::Float(number),
            Scalar::Text(text) => {
                let start = self.tree.text.len();
                self.tree.text.push_str(&text);
                Content::Text { start, end: self.tree.text.len() }
            }
        };
        self.tree.size.bytes += raw.text.len();
        let slot = self.push(content, raw.anchor, at);
        if raw.anchor.is_some() {
            self.anchored.insert(slot, (Size { nodes: 1, bytes: raw.text.len() }, 0));
        }
        self.place(slot, 0, at);
    }

    fn alias(&mut self, name: &str, at: Mark) -> Result<(), Error> {
        let refusal = |problem| Error::new(Stage::Decode, at, problem);
        let Some(&target) = self.anchors.get(name) else {
            let error = refusal("unknown anchor referenced (quote a value that starts with `*`)");
            return Err(error.in_go_words(format!("unknown anchor '{name}' referenced")));
        };
        let Some(&(size, height)) = self.anchored.get(&target) else {
            let error = refusal("an anchor's value contains itself");
            self.postpone(error.in_go_words(format!("anchor '{name}' value contains itself")));
            let slot = self.push(Content::Null, None, at);
            self.place(slot, 0, at);
            return Ok(());
        };
        for sum in [&mut self.tree.size, &mut self.aliased] {
            sum.nodes += size.nodes;
            sum.bytes += size.bytes;
        }
        if self.is_excessively_aliased() {
            return Err(refusal("document contains excessive aliasing"));
        }
        self.check_depth(height, at)?;
        let slot = self.push(Content::Alias { target }, None, at);
        self.place(slot, height, at);
        Ok(())
    }

    /// go-yaml's rule: aliases may make 99% of a small document, sliding to 10% of a huge one.
    fn is_excessively_aliased(&self) -> bool {
        const SMALL: u64 = 400_000;
        const HUGE: u64 = 4_000_000;
        let total = self.tree.size.nodes as u64;
        let aliased = self.aliased.nodes as u64;
        let allowed_per_mille = 990 - 890 * (total.clamp(SMALL, HUGE) - SMALL) / (HUGE - SMALL);
        (total > 1000 && aliased * 1000 > total * allowed_per_mille) || self.aliased.bytes > MAX_ALIASED_BYTES
    }

    fn check_depth(&self, height: usize, at: Mark) -> Result<(), Error> {
        if self.open.len() + height > MAX_DEPTH {
            return Err(Error::new(Stage::Decode, at, format!("exceeded max depth of {MAX_DEPTH}")));
        }
        Ok(())
    }

    fn open(&mut self, is_map: bool, anchor: Option<&str>, at: Mark) -> Result<(), Error> {
        self.check_depth(1, at)?;
        let before = self.tree.size;
        let is_anchored = anchor.is_some();
        let slot = self.push(Content::Null, anchor, at);
        self.open.push(Open {
            slot,
            at,
            is_map,
            children: 0,
            merging: false,
            height: 1,
            is_anchored,
            before,
        });
        Ok(())
    }

    fn close(&mut self) {
        let Some(Open { slot, at, is_map, height, is_anchored, before, .. }) = self.open.pop() else {
            return;
        };
        let end = self.tree.slots.len();
        self.tree.slots[slot].content = if is_map { Content::Map { end } } else { Content::List { end } };
        if is_anchored {
            let size = Size {
                nodes: self.tree.size.nodes - before.nodes,
                bytes: self.tree.size.bytes - before.bytes,
            };
            self.anchored.insert(slot, (size, height));
        }
        self.place(slot, height, at);
    }

    /// Counts a finished node as its parent's next child, and checks that it may stand there.
    #[inline]
    fn place(&mut self, slot: usize, height: usize, at: Mark) {
        let content = self.tree.slots[slot].content;
        let mut is_key = false;
        let mut is_merged = false;
        if let Some(parent) = self.open.last_mut() {
            is_key = parent.is_map && parent.children.is_multiple_of(2);
            is_merged = std::mem::replace(&mut parent.merging, is_key && matches!(content, Content::Merge));
            parent.children += 1;
            parent.height = parent.height.max(height + 1);
        }
        if is_merged {
            self.check_merge(slot, at);
        } else if !matches!(content, Content::Text { .. }) {
            self.check_json(slot, is_key, at);
        }
    }

    fn check_merge(&mut self, slot: usize, at: Mark) {
        let is_alias = matches!(self.tree.slots[slot].content, Content::Alias { .. });
        let is_valid = match self.tree.node(slot).shape() {
            Shape::Map(_) => true,
            Shape::List(mut items) => !is_alias && items.all(|item| matches!(item.shape(), Shape::Map(_))),
            Shape::Scalar(_) => false,
        };
        if !is_valid {
            self.postpone(Error::new(
                Stage::Decode,
                at,
                "map merge requires map or sequence of maps as the value",
            ));
        }
    }

    fn check_json(&mut self, slot: usize, is_key: bool, at: Mark) {
        let (step, problem) = match self.tree.node(slot).shape() {
            Shape::Map(_) | Shape::List(_) if is_key => (
                Stage::Decode,
                "invalid map key: a key must be a scalar (quote a value that starts with `{{`)".into(),
            ),
            Shape::Scalar(Scalar::Null) if is_key => (Stage::Convert, "unsupported map key: null".into()),
            Shape::Scalar(Scalar::Uint(_)) if is_key => {
                (Stage::Convert, "unsupported map key: the number is too large".into())
            }
            Shape::Scalar(Scalar::Float(float)) if !is_key && !float.is_finite() => {
                (Stage::Convert, json::Error::unsupported(float).to_string())
            }
            _ => return,
        };
        self.postpone(Error::new(step, at, problem));
    }

    #[cold]
    fn postpone(&mut self, error: Error) {
        if self.postponed.as_ref().is_none_or(|earlier| error.stage() < earlier.stage()) {
            self.postponed = Some(error);
        }
    }
}
