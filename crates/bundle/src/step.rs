//! Steps, which order the objects of a manifest. They are annotations, so the release Secret alone has the order.
//!
//! A step is a workload and the objects that belong with it. Objects without a step are applied first and deleted last.

use std::fmt;

/// On an object, the name of its step. It is also a label on the step's pods.
pub const STEP: &str = "windlass.dev/step";
/// On a step's workload, the [`Edge`]s that it waits for.
pub const AFTER: &str = "windlass.dev/after";
/// On a step's workload, any text that should be returned with the step's reports.
pub const FACTS: &str = "windlass.dev/facts";
/// The label of an object that several releases contribute to. The workloads of their steps own the object, so it is
/// deleted with the last of them.
pub const SHARED: &str = "windlass.dev/shared";

/// The state that a step must have reached.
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

    /// The name that annotations and messages use.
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
    /// The state that the earlier step must have reached.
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
            let until = Milestone::ALL.into_iter().find(|milestone| milestone.word() == word)?;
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
