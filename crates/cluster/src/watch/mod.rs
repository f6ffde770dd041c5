//! Watching the API server.
//!
//! [`ListWatch`] is the one list-and-watch loop. [`Watches`] shares such loops between subscribers, and
//! [`WatchHealth`] knows which of a process's loops are failing.

mod health;
mod list_watch;
mod shared;

pub(crate) use self::health::WatchTracker;
pub use self::health::{FAILED_WATCHES, WatchHealth, WatchStatus};
pub(crate) use self::list_watch::WATCH_TIMEOUT;
pub use self::list_watch::{ListWatch, WatchEvent};
pub use self::shared::{CachedObject, Enqueue, Scope, Subscription, Watches};
