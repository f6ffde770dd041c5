//! The charts that were used last, kept parsed.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use windlass_api::{Reason, ReconcileError};
use windlass_chart::Chart;
use windlass_source::is_archive;
use windlass_source::store::{ArtifactKind, Key};
use windlass_task::blocking;

const KEPT: usize = 64;
/// Counted unpacked, since a small archive can hold large files.
const KEPT_BYTES: usize = 32 << 20;

/// What a Release installs.
#[derive(Clone)]
pub(crate) enum Loaded {
    Chart(Arc<Chart>),
    Yaml(String),
}

impl Loaded {
    /// A Package may be gone while its bytes are in use, so they must say what they are.
    pub(crate) async fn from_bytes(shelf: ArtifactKind, bytes: Bytes) -> Result<Self, ReconcileError> {
        if shelf == ArtifactKind::Package && !is_archive(&bytes) {
            let text = String::from_utf8(bytes.into());
            return text
                .map(Self::Yaml)
                .map_err(|_| ReconcileError::terminal(Reason::InvalidManifest, "it is not UTF-8"));
        }
        let chart = blocking(move || Chart::from_archive(&bytes)).await;
        Ok(Self::Chart(Arc::new(
            chart.map_err(|error| ReconcileError::terminal(Reason::InvalidChart, error.to_string()))?,
        )))
    }
}

/// Filled by the first to want it, with the content and its unpacked size.
type Slot = Arc<OnceCell<(Loaded, usize)>>;

/// Most recently used first.
#[derive(Default)]
pub(super) struct Recent(Mutex<VecDeque<(Key, Slot)>>);

impl Recent {
    /// Awaits `bytes` only if nobody has loaded them lately or is doing so now.
    pub(super) async fn load(
        &self,
        key: &Key,
        bytes: impl Future<Output = Result<Bytes, ReconcileError>>,
    ) -> Result<Loaded, ReconcileError> {
        let fill = || async {
            let loaded = Loaded::from_bytes(key.shelf, bytes.await?).await?;
            let size = match &loaded {
                Loaded::Chart(chart) => chart.unpacked_size(),
                Loaded::Yaml(text) => text.len(),
            };
            Ok::<_, ReconcileError>((loaded, size))
        };
        Ok(self.slot(key).get_or_try_init(fill).await?.0.clone())
    }

    fn slot(&self, key: &Key) -> Slot {
        let mut slots = self.0.lock();
        let place = slots.iter().position(|(other, _)| other == key);
        let (key, slot) =
            place.and_then(|place| slots.remove(place)).unwrap_or_else(|| (key.clone(), Slot::default()));
        let mut size = 0;
        let fit = slots.iter().take(KEPT - 1).take_while(|(_, slot)| {
            size += slot.get().map_or(0, |(_, size)| *size);
            size <= KEPT_BYTES
        });
        let fit = fit.count();
        slots.truncate(fit);
        slots.push_front((key, Arc::clone(&slot)));
        slot
    }
}

#[cfg(test)]
mod tests {
    use windlass_source::Digest;

    use super::*;

    #[tokio::test]
    async fn bytes_are_asked_for_again_only_once_enough_others_have_been_used() {
        let recent = Recent::default();
        let is_asked_for = async |number: usize| {
            let digest = Digest::of(number.to_string());
            let mut is_asked = false;
            let key =
                Key { namespace: "shop".into(), shelf: ArtifactKind::Package, source: "web".into(), digest };
            let bytes = async {
                is_asked = true;
                Ok(Bytes::from("kind: Service"))
            };
            assert!(recent.load(&key, bytes).await.is_ok());
            is_asked
        };
        for number in 0..=KEPT {
            assert!(is_asked_for(number).await);
        }
        assert_eq!([is_asked_for(1).await, is_asked_for(0).await], [false, true]);
    }
}
