//! A render that is stored in a Secret beside the release's resource. It is either a plan that awaits approval, or a
//! failed install that has been removed and waits for its next attempt.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_api::ReconcileError;
use windlass_cluster::{Address, ApiError, Apply, Client, Object, Propagation, Resource};
use windlass_task::blocking;

use crate::digest::{Digest, sha256};
use crate::objects::{MANAGER, ReleaseContext, about};
use crate::render::RenderedRevision;
use crate::storage::{chunks, codec};
use crate::{Changes, Owner};

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredPlan {
    /// The salt also goes into the plan's digest, so that an approval never matches a second plan.
    pub(crate) salt: String,
    /// The salted digest of the inputs.
    pub(crate) inputs: String,
    #[serde(rename = "draft")]
    pub(crate) rendered: RenderedRevision,
    pub(crate) fingerprint: String,
}

/// The digest covers the text that is shown as well as what would be written.
fn digest(gzip: &[u8], text: &[u8]) -> String {
    Digest::new(&sha256(gzip)).text(&sha256(text)).short(24)
}

/// The compressed render and the text in a plan's Secret, if they have this digest.
async fn open(
    client: &Client,
    secret: &Value,
    expected: &str,
) -> Result<Option<(Vec<u8>, Vec<u8>)>, ApiError> {
    let gzip = match secret.annotation(chunks::SET) {
        Some(set) => chunks::read(client, secret.namespace(), set).await?,
        None => codec::secret_bytes(secret, "draft").unwrap_or_default(),
    };
    let text = codec::secret_bytes(secret, "plan").unwrap_or_default();
    let expected = expected.to_owned();
    Ok(blocking(move || (digest(&gzip, &text) == expected).then_some((gzip, text))).await)
}

impl Changes {
    /// The changes that a stored plan shows, unless its Secret has been rewritten since it had this digest.
    pub async fn from_plan_secret(
        client: &Client,
        secret: &Value,
        digest: &str,
    ) -> Result<Option<Self>, ApiError> {
        let Some((_, text)) = open(client, secret, digest).await? else { return Ok(None) };
        Ok(Some(blocking(move || Self::parse(&String::from_utf8_lossy(&text))).await))
    }
}

impl ReleaseContext {
    pub(crate) fn plan_address(&self) -> Address {
        let owner = &self.owner.address;
        let namespace =
            if owner.namespace.is_empty() { &self.name.storage_namespace } else { &owner.namespace };
        Resource::of::<Secret>().at(namespace, &format!("windlass.plan.{}", Owner::token(owner)))
    }

    /// Stores a plan in place of any other, and returns its digest.
    pub(crate) async fn store_plan(&self, stored: StoredPlan, text: &str) -> Result<String, ReconcileError> {
        self.delete_stored_plan().await?;
        let address = self.plan_address();
        let Owner { address: owner, uid } = &self.owner;
        let shown = text.to_owned();
        let (gzip, plan_digest) = blocking(move || {
            let gzip = codec::compress(&stored);
            let plan_digest = digest(&gzip, shown.as_bytes());
            (gzip, plan_digest)
        })
        .await;
        let mut metadata = json!({"ownerReferences": [
            {"apiVersion": owner.resource.api_version(), "kind": owner.resource.kind, "name": owner.name, "uid": uid},
        ]});
        let mut data = json!({"plan": BASE64_STANDARD.encode(text)});
        if gzip.len() + text.len() <= chunks::SIZE {
            data["draft"] = json!(BASE64_STANDARD.encode(&gzip));
        } else {
            let set = chunks::write(&self.owner_client, &address.namespace, &metadata, &gzip).await;
            metadata["annotations"][chunks::SET] = json!(set.map_err(about(&address))?);
        }
        metadata["name"] = json!(address.name);
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "windlass.dev/plan.v1", "data": data});
        self.owner_client
            .apply(&address, &secret, Apply { manager: MANAGER, dry_run: false })
            .await
            .map_err(about(&address))?;
        Ok(plan_digest)
    }

    /// The stored plan, unless it is missing or no longer has this digest.
    pub(crate) async fn stored_plan(&self, expected: &str) -> Result<Option<StoredPlan>, ReconcileError> {
        let address = self.plan_address();
        let Some(secret) = self.owner_client.get(&address).await.map_err(about(&address))? else {
            return Ok(None);
        };
        let Some((gzip, _)) = open(&self.owner_client, &secret, expected).await.map_err(about(&address))?
        else {
            return Ok(None);
        };
        Ok(blocking(move || codec::decompress(&gzip)).await)
    }

    pub(crate) async fn delete_stored_plan(&self) -> Result<(), ReconcileError> {
        let address = self.plan_address();
        let Some(secret) = self.owner_client.get(&address).await.map_err(about(&address))? else {
            return Ok(());
        };
        let set = secret.annotation(chunks::SET).unwrap_or_default();
        let chunks =
            chunks::list(&self.owner_client, &address.namespace, set).await.map_err(about(&address))?;
        // Someone could have pointed the annotation at the chunks of a release Secret, so their owner is checked.
        let is_owned = |chunk: &&_| {
            Object::items(*chunk, "/metadata/ownerReferences")
                .iter()
                .any(|owner| owner["uid"] == self.owner.uid)
        };
        for object in chunks.iter().filter(is_owned).chain([&secret]) {
            let address = address.resource.at(&address.namespace, object.name());
            self.owner_client
                .delete(&address, object, Propagation::Background)
                .await
                .map_err(about(&address))?;
        }
        Ok(())
    }
}
