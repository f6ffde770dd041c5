//! What is wrong, and where.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::hash::Hash;

/// One thing that is wrong with a group. It quotes names, and never a variable's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The field, such as `spec.services[1].dependsOn[0].name`.
    pub path: String,
    /// What is wrong with it.
    pub message: String,
}

/// All that is wrong with a group, a line for each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub(super) fn at(&mut self, path: &str) -> At<'_> {
        At { problems: self, path: path.to_owned() }
    }

    pub(super) fn or<T>(self, sound: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(sound) } else { Err(self) }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Problem { path, message }) in self.0.iter().enumerate() {
            write!(f, "{}{path}: {message}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

impl std::error::Error for Problems {}

/// A place in the resource, at which problems can be noted.
pub(super) struct At<'a> {
    problems: &'a mut Problems,
    path: String,
}

impl At<'_> {
    pub(super) fn field(&mut self, name: &str) -> At<'_> {
        At { path: format!("{}.{name}", self.path), problems: self.problems }
    }

    pub(super) fn item(&mut self, list: &str, index: usize) -> At<'_> {
        self.field(&format!("{list}[{index}]"))
    }

    pub(super) fn refuse(&mut self, message: impl Into<String>) {
        self.problems.0.push(Problem { path: self.path.clone(), message: message.into() });
    }

    pub(super) fn require(&mut self, holds: bool, otherwise: impl FnOnce() -> String) {
        if !holds {
            self.refuse(otherwise());
        }
    }

    /// Refuses more than one of some fields, which are given with whether they are set.
    pub(super) fn at_most_one(&mut self, fields: &[(&str, bool)]) {
        let given: Vec<_> = fields.iter().filter(|(_, is_set)| *is_set).map(|(name, _)| *name).collect();
        self.require(given.len() <= 1, || format!("give only one of {}", given.join(" and ")));
    }
}

/// The values that have been met, each with its first place.
pub(super) struct Seen<T>(HashMap<T, String>);

impl<T> Default for Seen<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Eq + Hash + fmt::Debug> Seen<T> {
    pub(super) fn once(&mut self, value: T, at: &mut At) {
        match self.0.entry(value) {
            Entry::Occupied(first) => {
                at.refuse(format!("{:?} is a duplicate of {}", first.key(), first.get()));
            }
            Entry::Vacant(place) => drop(place.insert(at.path.clone())),
        }
    }
}
