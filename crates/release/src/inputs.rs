//! The inputs of one reconcile, with their digests.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use windlass_api::release::Revision;
use windlass_task::blocking;

use crate::Inputs;
use crate::storage::ReleaseStorage;

/// [`Inputs`] that are hashed only once for each salt, and not on an async thread, since values can be large.
pub(crate) struct HashedInputs {
    inputs: Arc<Inputs>,
    digests: Mutex<HashMap<String, String>>,
}

impl HashedInputs {
    pub(crate) fn new(inputs: Inputs) -> Self {
        Self { inputs: Arc::new(inputs), digests: Mutex::default() }
    }

    pub(crate) fn get(&self) -> &Arc<Inputs> {
        &self.inputs
    }

    pub(crate) async fn digest(&self, salt: &str) -> String {
        if let Some(known) = self.digests.lock().get(salt) {
            return known.clone();
        }
        let inputs = Arc::clone(&self.inputs);
        let owned_salt = salt.to_owned();
        let digest = blocking(move || inputs.digest(&owned_salt)).await;
        self.digests.lock().insert(salt.to_owned(), digest.clone());
        digest
    }

    /// A digest that depends on no release Secret. It has no salt, so it must never be stored.
    pub(crate) async fn unsalted_digest(&self) -> String {
        self.digest("").await
    }

    /// Whether a revision was made from these inputs, or is a requested rollback that stands in for them.
    pub(crate) async fn made(&self, entry: &Revision, storage: &ReleaseStorage) -> bool {
        match storage.get(entry.revision) {
            Some(secret) => entry.inputs_digest == Some(self.digest(secret.salt()).await),
            None => false,
        }
    }
}

/// As [`HashedInputs::made`], and false while the inputs are not available.
pub(crate) async fn is_made_from(
    entry: &Revision,
    inputs: Option<&HashedInputs>,
    storage: &ReleaseStorage,
) -> bool {
    match inputs {
        Some(inputs) => inputs.made(entry, storage).await,
        None => false,
    }
}
