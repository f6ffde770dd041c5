//! What writers and readers of Events agree on.

/// The annotation that says when an Event last occurred, to the nanosecond. `lastTimestamp` has only whole seconds.
pub const EVENT_LAST_SEEN: &str = "windlass.dev/last-seen";

/// Whether an Event calls for attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Severity {
    /// Things went as asked.
    Normal,
    /// Something failed or was refused.
    Warning,
}
