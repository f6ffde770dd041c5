//! Steps: the order in which a manifest's objects go in, written as annotations so that a record alone has it.
//!
//! A step is a workload and the objects around it. Objects of no step go in first and out last.

use std::fmt;

/// On an object, the name of its step. It is also a label on the step's pods.
pub const STEP: &str = "windlass.dev/step";
/// On a step's workload, the [`Edge`]s that it waits for.
pub const AFTER: &str = "windlass.dev/after";
/// On a step's workload, any text that should come back with reports on the step.
pub const FACTS: &str = "windlass.dev/facts";
/// The label of an object that several releases contribute to. It belongs to their steps' workloads, and goes
/// with the last of those.
pub const SHARED: &str = "windlass.dev/shared";

/// How far a step must have got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Milestone {
    /// A pod of its current revision runs.
    Started,
    /// Its workload is ready.
    Healthy,
    /// Its Job has succeeded.
    Completed,
}

impl Milestone {
    const ALL: [Self; 3] = [Self::Started, Self::Healthy, Self::Completed];

    /// As it stands in an annotation, and in a sentence.
    pub fn word(self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::Healthy => "healthy",
            Self::Completed => "completed",
        }
    }
}

/// What a step waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The step that comes first.
    pub step: String,
    /// How far that must have got.
    pub until: Milestone,
}

impl Edge {
    /// The value of [`AFTER`], such as `db=healthy,migrate=completed`.
    pub fn join(edges: impl IntoIterator<Item = Self>) -> String {
        edges.into_iter().map(|edge| edge.to_string()).collect::<Vec<_>>().join(",")
    }

    /// The inverse of [`Edge::join`].
    pub fn split(text: &str) -> Option<Vec<Self>> {
        let edge = |text: &str| {
            let (step, word) = text.split_once('=')?;
            let until = Milestone::ALL.into_iter().find(|it| it.word() == word)?;
            Some(Self { step: step.to_owned(), until })
        };
        text.split_terminator(',').map(edge).collect()
    }
}

impl fmt::Display for Edge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.step, self.until.word())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_are_read_back_as_earlier_versions_stored_them() {
        let stored = "cache=started,db=healthy,migrate=completed";
        let edges = Edge::split(stored).unwrap();

        assert_eq!(edges.iter().map(|edge| edge.until).collect::<Vec<_>>(), Milestone::ALL);
        assert_eq!(Edge::join(edges), stored);
        assert_eq!(
            [Edge::split(""), Edge::split("db"), Edge::split("db=up")],
            [Some(Vec::new()), None, None]
        );
    }
}
