//! Why a YAML text was refused, in our words and in Go's.

use std::borrow::Cow;
use std::fmt;

/// A place in the text. Both parts count from zero, and the column counts bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Mark {
    pub line: usize,
    pub column: usize,
}

/// The stage of reading that failed. Go finishes each stage before the next, so an earlier stage's error wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Read,
    /// Go reports the line that its scanner had reached, which can be past the error.
    Scan {
        reached: usize,
    },
    Parse,
    Decode,
    Convert,
}

/// A YAML text that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    stage: Stage,
    at: Mark,
    problem: Cow<'static, str>,
    /// Go's message, if it quotes the text. The text may be secret.
    go_problem: Option<String>,
}

impl Error {
    #[cold]
    pub(super) fn new(stage: Stage, at: Mark, problem: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Details { stage, at, problem: problem.into(), go_problem: None }))
    }

    pub(super) fn in_go_words(mut self, problem: String) -> Self {
        self.0.go_problem = Some(problem);
        self
    }

    pub(super) fn stage(&self) -> Stage {
        self.0.stage
    }

    /// The line of the error, from 1.
    pub fn line(&self) -> usize {
        self.0.at.line + 1
    }

    /// The byte of that line at which the error was found, from 1.
    pub fn column(&self) -> usize {
        self.0.at.column + 1
    }

    /// The same error, for a text that has `lines` more lines before it.
    #[must_use]
    pub fn below(mut self, lines: usize) -> Self {
        self.0.at.line += lines;
        self
    }

    /// What is wrong, without the place. It quotes nothing from the text.
    pub fn problem(&self) -> &str {
        &self.0.problem
    }

    /// The text that `fromYaml` hands to a template, Go's off-by-one line numbers included.
    pub fn go_message(&self) -> String {
        let Details { stage, at, problem, go_problem } = &*self.0;
        let problem = go_problem.as_deref().unwrap_or(problem);
        let place = match *stage {
            Stage::Convert => String::new(),
            Stage::Scan { reached } if reached > 0 => format!("yaml: line {}: ", reached + 1),
            Stage::Parse if at.line > 0 => format!("yaml: line {}: ", at.line),
            _ => "yaml: ".to_owned(),
        };
        format!("error converting YAML to JSON: {place}{problem}")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line(), self.problem())
    }
}

impl std::error::Error for Error {}
