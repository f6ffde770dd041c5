//! Runs a program by backtracking. No fork is tried twice at one position, which keeps a search linear.

use std::ops::Range;

use super::compile::Instruction;
use super::{Anchor, Regex};
use crate::error::UnlocatedError;
use crate::go::unicode;
use crate::limits::Budget;

/// The successive matches of a pattern in a text.
pub(crate) struct Search<'a> {
    captures: Captures<'a>,
    budget: &'a Budget,
    /// Where the next search starts.
    from: usize,
    previous_end: Option<usize>,
    /// A bit for each fork at each position since `from`.
    tried: Vec<u64>,
    pending: Vec<Pending>,
}

/// What to do when the current path fails.
enum Pending {
    Resume { step: usize, at: usize },
    Restore { slot: usize, to: usize },
}

/// A match and its groups.
pub(crate) struct Captures<'a> {
    regex: &'a Regex,
    text: &'a [u8],
    slots: Vec<usize>,
}

const UNSET: usize = usize::MAX;

impl Captures<'_> {
    pub(crate) fn range(&self) -> Range<usize> {
        self.slots[0]..self.slots[1]
    }

    /// The text of the group with this number or name, or nothing if none took part.
    pub(crate) fn group(&self, name: &[u8]) -> &[u8] {
        let text =
            |number: usize| self.slots.chunks(2).nth(number).and_then(|ends| self.text.get(ends[0]..ends[1]));
        let number = str::from_utf8(name)
            .ok()
            .filter(|name| *name == "0" || !name.starts_with('0'))
            .and_then(|name| name.parse().ok());
        let named = || {
            self.regex
                .names
                .iter()
                .enumerate()
                .filter(|(_, own)| own.as_bytes() == name)
                .find_map(|(number, _)| text(number))
        };
        number.map_or_else(named, text).unwrap_or_default()
    }
}

impl Regex {
    pub(crate) fn search<'a>(&'a self, text: &'a [u8], budget: &'a Budget) -> Search<'a> {
        let captures = Captures { regex: self, text, slots: vec![UNSET; 2 * self.names.len()] };
        Search { captures, budget, from: 0, previous_end: None, tried: Vec::new(), pending: Vec::new() }
    }
}

impl<'a> Search<'a> {
    /// As in Go, an empty match right after another match does not count.
    pub(crate) fn next_match(&mut self) -> Result<Option<&Captures<'a>>, UnlocatedError> {
        while self.from <= self.captures.text.len() && self.leftmost()? {
            let found = self.captures.range();
            self.from = if found.is_empty() { self.after_char(found.end) } else { found.end };
            if self.previous_end.replace(found.end) != Some(found.end) {
                return Ok(Some(&self.captures));
            }
        }
        Ok(None)
    }

    fn after_char(&self, at: usize) -> usize {
        at + unicode::decode(&self.captures.text[at..]).map_or(1, |(_, width)| width)
    }

    fn leftmost(&mut self) -> Result<bool, UnlocatedError> {
        self.budget.spend(self.captures.slots.len())?;
        self.captures.slots.fill(UNSET);
        self.tried.clear();
        self.pending.clear();
        let anchored = matches!(self.captures.regex.program[0], Instruction::Anchor(Anchor::TextStart));
        let mut start = self.from;
        while start <= if anchored { 0 } else { self.captures.text.len() } {
            if let Some(end) = self.match_at(start)? {
                self.captures.slots[..2].copy_from_slice(&[start, end]);
                return Ok(true);
            }
            start = self.after_char(start);
        }
        Ok(false)
    }

    /// Where the preferred match from `at` ends.
    fn match_at(&mut self, mut at: usize) -> Result<Option<usize>, UnlocatedError> {
        let Captures { regex, text, .. } = self.captures;
        let mut step = 0;
        loop {
            self.budget.spend(1)?;
            let mut consume = |accept: &dyn Fn(char) -> bool| {
                unicode::decode(&text[at..])
                    .filter(|(c, _)| accept(*c))
                    .map(|(_, width)| at += width)
                    .is_some()
            };
            let next = match regex.program[step] {
                Instruction::Char(wanted) => consume(&|c| c == wanted).then_some(step + 1),
                Instruction::Class(class) => {
                    consume(&|c| regex.classes[class].contains(c)).then_some(step + 1)
                }
                Instruction::Anchor(anchor) => anchor.holds(text, at).then_some(step + 1),
                Instruction::Save(slot) => {
                    let to = std::mem::replace(&mut self.captures.slots[slot], at);
                    self.defer(Pending::Restore { slot, to })?;
                    Some(step + 1)
                }
                Instruction::Jump(target) => Some(target),
                Instruction::Fork { number, .. } if !self.first_try(number, at)? => None,
                Instruction::Fork { first, second, .. } => {
                    self.defer(Pending::Resume { step: second, at })?;
                    Some(first)
                }
                Instruction::Match => return Ok(Some(at)),
            };
            let Some(place) = next.map(|step| (step, at)).or_else(|| self.backtrack()) else {
                return Ok(None);
            };
            (step, at) = place;
        }
    }

    fn defer(&mut self, pending: Pending) -> Result<(), UnlocatedError> {
        if self.pending.len() == self.pending.capacity() {
            self.budget.reserve(2 * size_of_val(&*self.pending))?;
        }
        self.pending.push(pending);
        Ok(())
    }

    fn backtrack(&mut self) -> Option<(usize, usize)> {
        loop {
            match self.pending.pop()? {
                Pending::Resume { step, at } => return Some((step, at)),
                Pending::Restore { slot, to } => self.captures.slots[slot] = to,
            }
        }
    }

    fn first_try(&mut self, fork: usize, at: usize) -> Result<bool, UnlocatedError> {
        let bit = (at - self.from) * self.captures.regex.forks + fork;
        let word = bit / 64;
        let mask = 1 << (bit % 64);
        if word >= self.tried.len() {
            self.budget.reserve(2 * word * size_of::<u64>())?;
            self.budget.charge((word - self.tried.len()) / 2);
            self.tried.resize(word + 1, 0);
        }
        let first = self.tried[word] & mask == 0;
        self.tried[word] |= mask;
        Ok(first)
    }
}

impl Anchor {
    fn holds(self, text: &[u8], at: usize) -> bool {
        let before = text[..at].last();
        let after = text.get(at);
        let is_word =
            |byte: Option<&u8>| byte.is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        match self {
            Self::TextStart => before.is_none(),
            Self::TextEnd => after.is_none(),
            Self::LineStart => before.is_none_or(|&byte| byte == b'\n'),
            Self::LineEnd => after.is_none_or(|&byte| byte == b'\n'),
            Self::WordBoundary => is_word(before) != is_word(after),
            Self::NotWordBoundary => is_word(before) == is_word(after),
        }
    }
}
