//! Collects validation problems, each with the path of its field.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::hash::Hash;

/// One problem with a group. Its message may quote names, but never an environment variable's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The field, such as `spec.services[1].dependsOn[0].name`.
    pub path: String,
    /// What is wrong with the field.
    pub message: String,
}

/// All problems with a group. They are displayed one to a line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub(super) fn at(&mut self, path: &str) -> FieldCheck<'_> {
        FieldCheck { problems: self, path: path.to_owned() }
    }

    pub(super) fn or<T>(self, valid: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(valid) } else { Err(self) }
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

/// A field of the resource, against which problems can be reported.
pub(super) struct FieldCheck<'a> {
    problems: &'a mut Problems,
    path: String,
}

impl FieldCheck<'_> {
    pub(super) fn field(&mut self, name: &str) -> FieldCheck<'_> {
        FieldCheck { path: format!("{}.{name}", self.path), problems: self.problems }
    }

    pub(super) fn item(&mut self, list: &str, index: usize) -> FieldCheck<'_> {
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

    /// Refuses the spec if more than one of these fields is set. Each entry is a field's name and whether it is
    /// set.
    pub(super) fn at_most_one(&mut self, fields: &[(&str, bool)]) {
        let given: Vec<_> = fields.iter().filter(|(_, is_set)| *is_set).map(|(name, _)| *name).collect();
        self.require(given.len() <= 1, || format!("give only one of {}", given.join(" and ")));
    }
}

/// Detects duplicates. It maps each value to the path where it first appeared.
pub(super) struct Duplicates<T>(HashMap<T, String>);

impl<T> Default for Duplicates<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Eq + Hash + fmt::Debug> Duplicates<T> {
    pub(super) fn once(&mut self, value: T, at: &mut FieldCheck) {
        match self.0.entry(value) {
            Entry::Occupied(first) => {
                at.refuse(format!("{:?} is a duplicate of {}", first.key(), first.get()));
            }
            Entry::Vacant(entry) => drop(entry.insert(at.path.clone())),
        }
    }
}
