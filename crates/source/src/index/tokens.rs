//! An index as a stream of tokens, and the tokenizer for YAML.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::Read;
use std::ops::Range;

use windlass_template::yaml::{Event, Events, MAX_DEPTH, RawScalar};

use super::builder::over_limit;
use crate::error::{FetchError, FetchErrorKind};

/// How many bytes anchors may hold and aliases may repeat, in all.
const ALIAS_BUDGET: usize = 64 << 20;

/// In a map, keys and values alternate.
#[derive(Clone, Copy)]
pub(super) enum Token<'a> {
    Map,
    List,
    End,
    Scalar(RawScalar<'a>),
}

pub(super) trait Tokens {
    /// The next token. It is an error if there is none.
    fn next(&mut self) -> Result<Token<'_>, FetchError>;
}

pub(super) fn invalid(problem: impl Display) -> FetchError {
    FetchError::new(FetchErrorKind::InvalidIndex, format!("it is not a chart index: {problem}"))
}

pub(super) fn scalar(text: &str, plain: bool) -> Token<'_> {
    Token::Scalar(RawScalar { text, plain, tag: None, anchor: None })
}

/// YAML with its aliases expanded. Only anchored nodes are remembered.
pub(super) struct Yaml<'a> {
    events: Events<'a>,
    depth: usize,
    /// The tokens of every anchored node.
    recorded: Vec<RecordedToken>,
    /// The range of each anchored node in `recorded`.
    anchors: HashMap<String, Range<usize>>,
    /// The anchored nodes that have begun and not ended: the name, the start in `recorded`, and the depth.
    open: Vec<(String, usize, usize)>,
    /// The part of `recorded` that the current alias has yet to repeat.
    replaying: Range<usize>,
    /// How much of [`ALIAS_BUDGET`] is used.
    spent: usize,
}

enum RecordedToken {
    Structural(Token<'static>),
    Scalar { text: Box<str>, plain: bool },
}

impl<'a> Yaml<'a> {
    pub(super) fn new(reader: impl Read + 'a) -> Self {
        Self {
            events: Events::from_reader(reader),
            depth: 0,
            recorded: Vec::new(),
            anchors: HashMap::new(),
            open: Vec::new(),
            replaying: 0..0,
            spent: 0,
        }
    }

    /// Moves past the start of the document.
    pub(super) fn start(mut self) -> Result<Self, FetchError> {
        match self.events.next_event().map_err(invalid)? {
            Some(_) => Ok(self),
            None => Err(invalid("it is empty")),
        }
    }
}

impl Tokens for Yaml<'_> {
    fn next(&mut self) -> Result<Token<'_>, FetchError> {
        // A token from the parser, with its anchor. If there is none, an alias is repeating recorded tokens.
        let mut parsed = None;
        if self.replaying.is_empty() {
            parsed = match self.events.next_event().map_err(invalid)? {
                Some(Event::MappingStart { anchor }) => Some((Token::Map, anchor)),
                Some(Event::SequenceStart { anchor }) => Some((Token::List, anchor)),
                Some(Event::MappingEnd | Event::SequenceEnd) => Some((Token::End, None)),
                Some(Event::Scalar(scalar)) => Some((Token::Scalar(scalar), scalar.anchor)),
                Some(Event::Alias(name)) => {
                    let node = self.anchors.get(name).ok_or_else(|| invalid("an alias has no anchor"))?;
                    self.replaying = node.clone();
                    None
                }
                Some(Event::DocumentStart | Event::DocumentEnd) | None => {
                    return Err(invalid("it ends early"));
                }
            };
        }
        let (token, anchor) = parsed.unwrap_or_else(|| {
            self.replaying.start += 1;
            (self.recorded[self.replaying.start - 1].token(), None)
        });
        if let Some(name) = anchor {
            self.spent += name.len() + size_of::<(String, Range<usize>)>();
            self.open.push((name.to_owned(), self.recorded.len(), self.depth));
        }
        match token {
            Token::Map | Token::List if self.depth == MAX_DEPTH => {
                return Err(invalid("it is nested too deeply"));
            }
            Token::Map | Token::List => self.depth += 1,
            Token::End => self.depth -= 1,
            Token::Scalar(_) => {}
        }
        if let Some((token, _)) = parsed.filter(|_| self.open.is_empty()) {
            return Ok(token);
        }

        // The token is being repeated for an alias, or recorded for an anchor, or both.
        let text = if let Token::Scalar(scalar) = token { scalar.text } else { "" };
        self.spent += size_of::<RecordedToken>() + text.len();
        if self.spent > ALIAS_BUDGET {
            return Err(over_limit(&format!("more than {} MiB of anchors and aliases", ALIAS_BUDGET >> 20)));
        }
        if self.open.is_empty() {
            return Ok(self.recorded[self.replaying.start - 1].token());
        }
        let copy = RecordedToken::of(token);
        self.recorded.push(copy);
        if let Some((name, start, _)) = self.open.pop_if(|(.., depth)| *depth == self.depth) {
            self.anchors.insert(name, start..self.recorded.len());
        }
        Ok(self.recorded[self.recorded.len() - 1].token())
    }
}

impl RecordedToken {
    fn of(token: Token<'_>) -> Self {
        match token {
            Token::Map => Self::Structural(Token::Map),
            Token::List => Self::Structural(Token::List),
            Token::End => Self::Structural(Token::End),
            Token::Scalar(RawScalar { text, plain, tag, .. }) => {
                Self::Scalar { text: text.into(), plain: plain && tag.is_none() }
            }
        }
    }

    fn token(&self) -> Token<'_> {
        match self {
            Self::Structural(token) => *token,
            Self::Scalar { text, plain } => scalar(text, *plain),
        }
    }
}
