//! Parses a pattern's text into a tree.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use super::Anchor;
use super::class::{self, Class};
use crate::error::UnlocatedError;
use crate::limits::Budget;

/// Go's limits: the product of nested counts, and the depth of groups.
const MAX_REPEAT: usize = 1000;
const MAX_DEPTH: usize = 1000;
/// This limit is our own, and bounds the size of the tree.
const MAX_PATTERN: usize = 1 << 20;

type ParseResult<T> = Result<T, UnlocatedError>;

pub(super) enum Node {
    Char(char),
    /// A position in [`ParsedPattern::classes`].
    Class(usize),
    Anchor(Anchor),
    Group(usize, Box<Node>),
    Sequence(Vec<Node>),
    Choice(Vec<Node>),
    Repeat {
        node: Box<Node>,
        min: usize,
        max: Option<usize>,
        lazy: bool,
    },
}

pub(super) struct ParsedPattern {
    pub(super) root: Node,
    pub(super) classes: Vec<Class>,
    pub(super) names: Vec<String>,
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    multi_line: bool,
    dot_is_any: bool,
    lazy: bool,
}

/// A node, with the measures of it that Go limits.
struct MeasuredNode {
    node: Node,
    /// How often its innermost part is copied.
    copies: usize,
    height: usize,
}

impl From<Node> for MeasuredNode {
    fn from(node: Node) -> Self {
        Self { node, copies: 1, height: 1 }
    }
}

struct Parser<'a> {
    rest: &'a str,
    flags: Flags,
    classes: Vec<Class>,
    class_bytes: usize,
    names: Vec<String>,
    budget: &'a Budget,
}

pub(super) fn parse(pattern: &[u8], budget: &Budget) -> ParseResult<ParsedPattern> {
    let Ok(rest) = str::from_utf8(pattern) else { return refuse("invalid UTF-8") };
    if rest.len() > MAX_PATTERN {
        return refuse("expression too large");
    }
    budget.spend(4 * rest.len())?;
    let names = vec![String::new()];
    let mut parser =
        Parser { rest, flags: Flags::default(), classes: Vec::new(), class_bytes: 0, names, budget };
    let root = parser.choice()?.node;
    if !parser.rest.is_empty() {
        return refuse("unexpected )");
    }
    Ok(ParsedPattern { root, classes: parser.classes, names: parser.names })
}

fn refuse<T>(problem: &str) -> ParseResult<T> {
    Err(format!("error parsing regexp: {problem}").into())
}

/// Combines several items into one. A single item is returned as it is.
fn combine(mut items: Vec<MeasuredNode>, node: fn(Vec<Node>) -> Node) -> MeasuredNode {
    if items.len() == 1 {
        return items.remove(0);
    }
    let (copies, height) = items
        .iter()
        .fold((1, 0), |(copies, height), item| (item.copies.max(copies), item.height.max(height)));
    MeasuredNode { node: node(items.into_iter().map(|item| item.node).collect()), copies, height: height + 1 }
}

fn within_depth(item: MeasuredNode) -> ParseResult<MeasuredNode> {
    if item.height > MAX_DEPTH { refuse("expression nests too deeply") } else { Ok(item) }
}

impl<'a> Parser<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn next_char(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }

    /// The text before `end`, which is skipped.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    fn choice(&mut self) -> ParseResult<MeasuredNode> {
        let mut alternatives = vec![self.sequence()?];
        while self.eat("|") {
            alternatives.push(self.sequence()?);
        }
        within_depth(combine(alternatives, Node::Choice))
    }

    fn sequence(&mut self) -> ParseResult<MeasuredNode> {
        let mut items = Vec::new();
        let mut just_repeated = false;
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            let bounds = self.repetition();
            match bounds {
                None => self.atom(&mut items)?,
                Some(_) if just_repeated => return refuse("invalid nested repetition operator"),
                Some((min, max)) => {
                    let Some(item) = items.pop() else {
                        return refuse("missing argument to repetition operator");
                    };
                    items.push(self.repeat(item, min, max)?);
                }
            }
            just_repeated = bounds.is_some();
        }
        Ok(combine(items, Node::Sequence))
    }

    /// Reads `*`, `+`, `?` or a count. A brace that starts no count is an ordinary character.
    fn repetition(&mut self) -> Option<(usize, Option<usize>)> {
        let (bounds, length) = match self.rest.as_bytes().first()? {
            b'*' => ((0, None), 1),
            b'+' => ((1, None), 1),
            b'?' => ((0, Some(1)), 1),
            b'{' => {
                let inside = &self.rest[1..];
                let end = inside
                    .find(|c: char| !c.is_ascii_digit() && c != ',')
                    .filter(|&end| inside[end..].starts_with('}'))?;
                let number = |digits: &str| {
                    let is_plain = digits == "0"
                        || digits.starts_with(|c| ('1'..='9').contains(&c)) && !digits.contains(',');
                    is_plain.then(|| digits.parse().unwrap_or(usize::MAX))
                };
                let (min, max) = inside[..end].split_once(',').unwrap_or((&inside[..end], &inside[..end]));
                ((number(min)?, if max.is_empty() { None } else { Some(number(max)?) }), end + 2)
            }
            _ => return None,
        };
        self.rest = &self.rest[length..];
        Some(bounds)
    }

    fn repeat(&mut self, item: MeasuredNode, min: usize, max: Option<usize>) -> ParseResult<MeasuredNode> {
        let copies = if max == Some(0) { 1 } else { item.copies.saturating_mul(max.unwrap_or(min).max(1)) };
        if copies > MAX_REPEAT || max.is_some_and(|max| max < min) {
            return refuse("invalid repeat count");
        }
        let node =
            Node::Repeat { node: Box::new(item.node), min, max, lazy: self.eat("?") != self.flags.lazy };
        within_depth(MeasuredNode { node, copies, height: item.height + 1 })
    }

    /// Reads an atom. It usually gives one item, but a flag gives none and `\Q` may give many.
    fn atom(&mut self, items: &mut Vec<MeasuredNode>) -> ParseResult<()> {
        let Flags { multi_line, dot_is_any, .. } = self.flags;
        let node = if self.eat("(") {
            items.extend(self.group()?);
            return Ok(());
        } else if self.eat(r"\Q") {
            for c in self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest)).chars() {
                items.push(self.literal(c)?.into());
            }
            return Ok(());
        } else if self.eat("[") {
            let set = self.bracketed()?;
            self.class(set)?
        } else if self.eat(".") {
            let mut set = if dot_is_any { ClassUnicode::empty() } else { class::range('\n', '\n') };
            set.negate();
            self.class(set)?
        } else if let Some(anchor) = self.anchor(multi_line) {
            Node::Anchor(anchor)
        } else if let Some(set) = self.class_escape()? {
            self.class(set)?
        } else {
            let c = self.character()?;
            self.literal(c)?
        };
        items.push(node.into());
        Ok(())
    }

    fn anchor(&mut self, multi_line: bool) -> Option<Anchor> {
        let anchors = [
            ("^", if multi_line { Anchor::LineStart } else { Anchor::TextStart }),
            ("$", if multi_line { Anchor::LineEnd } else { Anchor::TextEnd }),
            (r"\A", Anchor::TextStart),
            (r"\z", Anchor::TextEnd),
            (r"\b", Anchor::WordBoundary),
            (r"\B", Anchor::NotWordBoundary),
        ];
        anchors.into_iter().find_map(|(spelling, anchor)| self.eat(spelling).then_some(anchor))
    }

    /// Reads what follows `(`. Flags alone make no item.
    fn group(&mut self) -> ParseResult<Option<MeasuredNode>> {
        let outer = self.flags;
        let name = if self.eat("?P<") || self.eat("?<") {
            let is_name =
                |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let Some(name) = self.until(">").filter(is_name) else { return refuse("invalid named capture") };
            Some(name)
        } else if !self.eat("?") {
            Some("")
        } else if self.read_flags()? == ')' {
            return Ok(None);
        } else {
            None
        };
        let number = self.names.len();
        self.names.extend(name.map(String::from));
        let inner = self.budget.descend(|| self.choice())?;
        self.flags = outer;
        match name {
            _ if !self.eat(")") => refuse("missing closing )"),
            Some(_) => Ok(Some(MeasuredNode {
                node: Node::Group(number, Box::new(inner.node)),
                height: inner.height + 1,
                ..inner
            })),
            None => Ok(Some(inner)),
        }
    }

    /// Reads flags, and gives the `:` or `)` that ended them.
    fn read_flags(&mut self) -> ParseResult<char> {
        let mut on = true;
        loop {
            match self.next_char() {
                Some('i') => self.flags.ignore_case = on,
                Some('m') => self.flags.multi_line = on,
                Some('s') => self.flags.dot_is_any = on,
                Some('U') => self.flags.lazy = on,
                Some('-') if on && !self.rest.starts_with([':', ')']) => on = false,
                Some(end @ (':' | ')')) => return Ok(end),
                _ => return refuse("invalid or unsupported Perl syntax"),
            }
        }
    }

    fn literal(&mut self, c: char) -> ParseResult<Node> {
        if !self.flags.ignore_case {
            return Ok(Node::Char(c));
        }
        let set = self.finish_set(class::range(c, c), false)?;
        self.class(set)
    }

    fn class(&mut self, set: ClassUnicode) -> ParseResult<Node> {
        let class = Class::new(set);
        self.class_bytes += class.bytes();
        self.budget.reserve(self.class_bytes)?;
        self.classes.push(class);
        Ok(Node::Class(self.classes.len() - 1))
    }

    /// Adds the other cases if case is ignored, and only then negates.
    fn finish_set(&self, mut set: ClassUnicode, negated: bool) -> ParseResult<ClassUnicode> {
        self.budget.spend(set.ranges().len())?;
        if self.flags.ignore_case {
            self.budget.spend(set.iter().map(ClassUnicodeRange::len).sum())?;
            set.case_fold_simple();
        }
        if negated {
            set.negate();
        }
        Ok(set)
    }

    /// Reads what follows `[`.
    fn bracketed(&mut self) -> ParseResult<ClassUnicode> {
        let negated = self.eat("^");
        let mut named = ClassUnicode::empty();
        let mut ranges = Vec::new();
        loop {
            if let Some(set) = self.posix_class()?.map_or_else(|| self.class_escape(), |set| Ok(Some(set)))? {
                self.budget.spend(named.ranges().len())?;
                named.union(&set);
            } else {
                let first = self.character()?;
                let last =
                    if !self.rest.starts_with("-]") && self.eat("-") { self.character()? } else { first };
                if last < first {
                    return refuse("invalid character class range");
                }
                ranges.push(ClassUnicodeRange::new(first, last));
            }
            if self.eat("]") {
                break;
            }
        }
        named.union(&self.finish_set(ClassUnicode::new(ranges), false)?);
        if negated {
            named.negate();
        }
        Ok(named)
    }

    fn posix_class(&mut self) -> ParseResult<Option<ClassUnicode>> {
        let Some(inside) = self.rest.strip_prefix("[:") else { return Ok(None) };
        self.budget.spend(inside.len() / 16)?;
        let Some((name, rest)) = inside.split_once(":]") else { return Ok(None) };
        self.rest = rest;
        match Some(name.strip_prefix('^').unwrap_or(name))
            .filter(|name| name.len() > 1)
            .and_then(class::ascii)
        {
            Some(set) => self.finish_set(set, name.starts_with('^')).map(Some),
            None => refuse("invalid character class range"),
        }
    }

    /// Reads `\d`, `\pL` and the like.
    fn class_escape(&mut self) -> ParseResult<Option<ClassUnicode>> {
        let [b'\\', letter @ (b'd' | b'D' | b's' | b'S' | b'w' | b'W' | b'p' | b'P'), ..] =
            *self.rest.as_bytes()
        else {
            return Ok(None);
        };
        let mut negated = letter.is_ascii_uppercase();
        let mut name = self.rest[1..2].to_ascii_lowercase();
        self.rest = &self.rest[2..];
        let set = if name == "p" {
            self.budget.spend(1000)?;
            name = if self.eat("{") {
                self.until("}").unwrap_or_default().into()
            } else {
                self.next_char().into_iter().collect()
            };
            negated ^= name.starts_with('^');
            class::unicode(name.strip_prefix('^').unwrap_or(&name))
        } else {
            class::ascii(&name)
        };
        let Some(set) = set else { return refuse("invalid character class range") };
        self.finish_set(set, negated).map(Some)
    }

    /// Reads a character, or an escape that stands for one.
    fn character(&mut self) -> ParseResult<char> {
        match self.next_char() {
            None => refuse("missing closing ]"),
            Some('\\') if self.rest.is_empty() => refuse("trailing backslash at end of expression"),
            Some('\\') => self.escape().map_or_else(|| refuse("invalid escape sequence"), Ok),
            Some(c) => Ok(c),
        }
    }

    fn escape(&mut self) -> Option<char> {
        let octal_digits = self.rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        // A lone digit other than zero would be a back-reference.
        let (digits, radix) = if octal_digits > 1 || self.rest.starts_with('0') {
            (self.take(octal_digits)?, 8)
        } else if self.eat("x{") {
            (self.until("}")?, 16)
        } else if self.eat("x") {
            (self.take(2)?, 16)
        } else {
            return match self.next_char()? {
                'a' => Some('\x07'),
                'f' => Some('\x0c'),
                'n' => Some('\n'),
                'r' => Some('\r'),
                't' => Some('\t'),
                'v' => Some('\x0b'),
                c => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c),
            };
        };
        char::from_u32(u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?)
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }
}
