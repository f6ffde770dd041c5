//! The type of an Event.

/// Whether an Event calls for attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Severity {
    /// Things went as asked.
    Normal,
    /// Something failed or was refused.
    Warning,
}
