//! Regular expressions in Go's dialect of RE2.
//!
//! The engine is our own because every step of a search must count against a render's limits, Go reads
//! bytes that are not UTF-8 as characters, and charts use many patterns once each, so that compiling must be cheap.

mod class;
mod compile;
mod parse;
mod search;

pub(crate) use search::Captures;

use crate::error::UnlocatedError;
use crate::limits::Budget;
use crate::value::memory::CountedBytes;
use crate::{Error, Limits};

/// A compiled pattern.
#[derive(Debug)]
pub struct Regex {
    program: Vec<compile::Instruction>,
    /// How many of the instructions are forks.
    forks: usize,
    classes: Vec<class::Class>,
    /// The name of each group, or nothing. Group 0 is the whole match.
    names: Vec<String>,
    _counted: CountedBytes,
}

impl Regex {
    /// Compiles a pattern as Go's `regexp.Compile` does.
    pub fn new(pattern: &str) -> Result<Self, Error> {
        Self::new_within(pattern, &Budget::new(Limits::default()))
    }

    /// As [`Regex::new`], under limits that other work shares.
    pub fn new_within(pattern: &str, budget: &Budget) -> Result<Self, Error> {
        Self::compile(pattern.as_bytes(), budget).map_err(UnlocatedError::without_location)
    }

    /// Whether the pattern matches anywhere in `text`. It fails only past the default [`Limits`].
    pub fn is_match(&self, text: &str) -> Result<bool, Error> {
        self.is_match_within(text, &Budget::new(Limits::default()))
    }

    /// As [`Regex::is_match`], under limits that other work shares.
    pub fn is_match_within(&self, text: &str, budget: &Budget) -> Result<bool, Error> {
        Ok(self
            .search(text.as_bytes(), budget)
            .next_match()
            .map_err(UnlocatedError::without_location)?
            .is_some())
    }

    pub(crate) fn compile(pattern: &[u8], budget: &Budget) -> Result<Self, UnlocatedError> {
        let parse::ParsedPattern { root, classes, names } = parse::parse(pattern, budget)?;
        let (program, forks) = compile::compile(&root, budget)?;
        let bytes = size_of_val(&*program) + classes.iter().map(class::Class::bytes).sum::<usize>();
        Ok(Self { program, forks, classes, names, _counted: CountedBytes::new(bytes) })
    }
}

/// A condition on the place between two characters.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Anchor {
    TextStart,
    TextEnd,
    LineStart,
    LineEnd,
    WordBoundary,
    NotWordBoundary,
}
