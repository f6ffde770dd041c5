//! What an upgrade keeps in memory between reconciles.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use windlass_task::Backoff;

use crate::binaries::BinaryCache;
use crate::host::Connections;

/// The limit is low because the API server is expected to restart during an upgrade, and a node may be cordoned
/// while the upgrade waits for it.
pub(crate) const ERROR_BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(8));

/// The in-memory state of one upgrade. Losing it costs only time.
pub struct UpgradeCache {
    pub(crate) binaries: BinaryCache,
    pub(crate) connections: Connections,
    pub(crate) backoff: Mutex<Backoff>,
    /// When this process began to reconcile the upgrade.
    pub(crate) created: Instant,
}

impl Default for UpgradeCache {
    fn default() -> Self {
        Self {
            binaries: BinaryCache::default(),
            connections: Connections::default(),
            backoff: Mutex::new(ERROR_BACKOFF),
            created: Instant::now(),
        }
    }
}
