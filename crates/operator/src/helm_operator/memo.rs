//! Where the engine's state is kept for a kind whose CRD we did not write.
//!
//! It is in the instance's status, out of reach of those who may edit Secrets. Only where the CRD's schema prunes
//! it is it in a Secret, beside the release's records.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_api::ReconcileError;
use windlass_api::release::State;
use windlass_cluster::{Address, Apply, Client, Object, Resource};
use windlass_release::Owner;

use crate::controller::MANAGER;
use crate::instances::{Instance, MEMO};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Memo {
    #[serde(flatten)]
    pub(super) state: State,
    /// The digest of the last record that status, the log and the callback have all been told of.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) reported: String,
}

/// One instance's memo, for one pass.
pub(super) struct MemoStore<'a> {
    instance: &'a Instance,
    own: &'a Client,
    /// `None` where status holds the memo.
    secret: Option<Address>,
    memo: Mutex<Memo>,
}

impl<'a> MemoStore<'a> {
    /// Only a write tells whether status can hold the memo, so `is_pruned` remembers that it cannot.
    pub(super) async fn open(
        instance: &'a Instance,
        own: &'a Client,
        namespace: &str,
        is_pruned: &mut bool,
    ) -> Result<Self, ReconcileError> {
        let has_none = |object: &Value| object["status"][MEMO].is_null();
        if !*is_pruned && has_none(instance.object()) {
            instance.edit_status(|status| status[MEMO] = json!({})).await?;
            *is_pruned = has_none(&*instance.latest().await?);
        }
        let name = format!("windlass.state.{}", Owner::token(&instance.address));
        let secret = is_pruned.then(|| Resource::of::<Secret>().at(namespace, &name));
        let memo = match &secret {
            Some(address) => own.get(address).await?.and_then(|secret| {
                serde_json::from_slice(&BASE64_STANDARD.decode(secret.text("/data/state")).ok()?).ok()
            }),
            None => Memo::deserialize(&instance.object()["status"][MEMO]).ok(),
        };
        Ok(Self { instance, own, secret, memo: Mutex::new(memo.unwrap_or_default()) })
    }

    pub(super) fn memo(&self) -> Memo {
        self.memo.lock().clone()
    }

    /// Stores a memo, and makes another change to status in the same write.
    pub(super) async fn put(&self, memo: Memo, edit: impl Fn(&mut Value)) -> Result<(), ReconcileError> {
        let stored = json!(memo);
        if let Some(address) = self.secret.as_ref().filter(|_| stored != json!(self.memo())) {
            self.write_secret(address, &stored).await?;
        }
        let both = |status: &mut Value| {
            edit(status);
            if self.secret.is_none() {
                status[MEMO] = stored.clone();
            }
        };
        self.instance.edit_status(both).await?;
        *self.memo.lock() = memo;
        Ok(())
    }

    async fn write_secret(&self, address: &Address, memo: &Value) -> Result<(), ReconcileError> {
        let Owner { address: owner, uid } = self.instance.owner();
        let api_version = owner.resource.api_version();
        let kind = &owner.resource.kind;
        let reference = json!({"apiVersion": api_version, "kind": kind, "name": owner.name, "uid": uid});
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": address.name, "ownerReferences": [reference]},
            "type": "windlass.dev/state.v1",
            "data": {"state": BASE64_STANDARD.encode(memo.to_string())},
        });
        match self.own.apply(address, &secret, Apply { manager: MANAGER, dry_run: false }).await {
            // A namespace that is being deleted takes no new Secret, and must not keep its instances for that.
            Err(error) if error.is_forbidden() && self.instance.object().is_terminating() => Ok(()),
            written => written.map(drop).map_err(|error| ReconcileError::from(error).within(address)),
        }
    }
}
