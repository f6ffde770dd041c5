//! Where the engine's state is kept for a kind whose CRD we did not write.
//!
//! It is in the instance's status, out of reach of those who may edit Secrets. Only where the CRD's schema prunes
//! it is it in a Secret, beside the release Secrets.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_api::ReconcileError;
use windlass_api::release::State;
use windlass_cluster::{Address, Apply, Client, Object, Resource, Severity};
use windlass_release::Owner;

use crate::instance::{Instance, STATE_FIELD};
use crate::runtime::{Kind, MANAGER, Patcher};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct StoredState {
    #[serde(flatten)]
    pub(super) state: State,
    /// The digest of the last release Secret that has been reported to status, the log and the callback.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) reported: String,
}

/// One instance's stored state, for one reconcile.
pub(super) struct StateStore<'a> {
    patcher: &'a Patcher<Instance>,
    client: &'a Client,
    /// `None` where status holds the state.
    secret: Option<Address>,
    stored: Mutex<StoredState>,
}

impl<'a> StateStore<'a> {
    /// Only a write tells whether status can hold the state, so `is_pruned` remembers that it cannot.
    pub(super) async fn open(
        patcher: &'a Patcher<Instance>,
        client: &'a Client,
        namespace: &str,
        is_pruned: &mut bool,
    ) -> Result<Self, ReconcileError> {
        let has_none = |object: &Value| object["status"][STATE_FIELD].is_null();
        if !*is_pruned && has_none(&patcher.object().json) {
            patcher.patch_status_fields(Severity::Normal, |status| status[STATE_FIELD] = json!({})).await?;
            *is_pruned = has_none(&patcher.latest().json);
        }
        let name = format!("windlass.state.{}", Owner::token(patcher.address()));
        let secret = is_pruned.then(|| Resource::of::<Secret>().at(namespace, &name));
        let stored = match &secret {
            Some(address) => client.get(address).await?.and_then(|secret| {
                serde_json::from_slice(&BASE64_STANDARD.decode(secret.text("/data/state")).ok()?).ok()
            }),
            None => StoredState::deserialize(&patcher.object().json["status"][STATE_FIELD]).ok(),
        };
        Ok(Self { patcher, client, secret, stored: Mutex::new(stored.unwrap_or_default()) })
    }

    pub(super) fn get(&self) -> StoredState {
        self.stored.lock().clone()
    }

    /// Stores the state, and makes another change to status in the same write.
    pub(super) async fn put(
        &self,
        stored: StoredState,
        edit: impl Fn(&mut Value),
    ) -> Result<(), ReconcileError> {
        let encoded = json!(stored);
        if let Some(address) = self.secret.as_ref().filter(|_| encoded != json!(self.get())) {
            self.write_secret(address, &encoded).await?;
        }
        let both = |status: &mut Value| {
            edit(status);
            if self.secret.is_none() {
                status[STATE_FIELD] = encoded.clone();
            }
        };
        self.patcher.patch_status_fields(Severity::Normal, both).await?;
        *self.stored.lock() = stored;
        Ok(())
    }

    async fn write_secret(&self, address: &Address, stored: &Value) -> Result<(), ReconcileError> {
        let Owner { address: owner, uid } = self.patcher.owner();
        let api_version = owner.resource.api_version();
        let kind = &owner.resource.kind;
        let reference = json!({"apiVersion": api_version, "kind": kind, "name": owner.name, "uid": uid});
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": address.name, "ownerReferences": [reference]},
            "type": "windlass.dev/state.v1",
            "data": {"state": BASE64_STANDARD.encode(stored.to_string())},
        });
        match self.client.apply(address, &secret, Apply { manager: MANAGER, dry_run: false }).await {
            // A namespace that is being deleted takes no new Secret, and must not keep its instances for that.
            Err(error) if error.is_forbidden() && self.patcher.object().is_deleted() => Ok(()),
            written => written.map(drop).map_err(|error| ReconcileError::from(error).within(address)),
        }
    }
}
