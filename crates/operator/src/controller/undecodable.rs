//! Resources that cannot be decoded. Each is reported on itself and is otherwise left alone.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use kube::api::ObjectMeta;
use kube::core::NamespaceResourceScope;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use windlass_api::decode::{self, DecodeError};
use windlass_api::{Conditions, GROUP, Progress, Reason};
use windlass_cluster::{Address, ApiError, Client, Object, Severity};

use super::{Kind, MANAGER, drop_managed_fields};

const AFTER_AN_ERROR: Duration = Duration::from_secs(2);

/// One item of a list or a watch. Deserializing it does not fail for a resource that does not fit `K`.
#[derive(Clone, Debug)]
pub(crate) enum Decoded<K> {
    Whole(K),
    Undecodable(Box<Undecodable<K>>),
}

/// What is known of a resource that cannot be decoded.
#[derive(Clone, Debug)]
pub(crate) struct Undecodable<K> {
    pub(crate) metadata: ObjectMeta,
    /// It says what the resource owns, and must never be deployed or written back.
    pub(crate) readable_part: Option<Arc<K>>,
}

impl<K: Kind> Decoded<K> {
    /// The resource, or as much of it as can be decoded.
    pub(crate) fn into_readable_part(self) -> Option<K> {
        match self {
            Self::Whole(resource) => Some(resource),
            Self::Undecodable(undecodable) => undecodable.readable_part.map(Arc::unwrap_or_clone),
        }
    }
}

impl<'de, K: Kind> Deserialize<'de> for Decoded<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = Value::deserialize(deserializer)?;
        drop_managed_fields(&mut object);
        if let Ok(resource) = decode::decode(&object) {
            return Ok(Self::Whole(resource));
        }
        // The API server has decoded the metadata into the same type.
        let metadata = ObjectMeta::deserialize(&object["metadata"]).map_err(serde::de::Error::custom)?;
        let readable_part = decode::readable_part(&object).map(Arc::new);
        Ok(Self::Undecodable(Box::new(Undecodable { metadata, readable_part })))
    }
}

impl<K: Kind> kube::Resource for Decoded<K> {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(of: &()) -> Cow<'_, str> {
        K::kind(of)
    }

    fn group(of: &()) -> Cow<'_, str> {
        K::group(of)
    }

    fn version(of: &()) -> Cow<'_, str> {
        K::version(of)
    }

    fn plural(of: &()) -> Cow<'_, str> {
        K::plural(of)
    }

    fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Whole(resource) => resource.meta(),
            Self::Undecodable(undecodable) => &undecodable.metadata,
        }
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        match self {
            Self::Whole(resource) => resource.meta_mut(),
            Self::Undecodable(undecodable) => &mut undecodable.metadata,
        }
    }
}

/// Gives an undecodable resource its condition and Event. If it is deleted and `may_orphan` it, removes our finalizers
/// and nothing else. Returns when to try again.
pub(crate) async fn report_undecodable(
    own: &Client,
    address: &Address,
    may_orphan: fn(&Value) -> bool,
) -> Option<Duration> {
    let report = async {
        let Some(live) = own.get(address).await? else { return Ok(()) };
        // The watch is about to deliver a resource that has been corrected.
        let Err(error) = decode::check(&live) else { return Ok(()) };
        if live.is_terminating() && may_orphan(&live) {
            orphan(own, address, &live, &error).await
        } else {
            set_condition(own, address, &live, &error).await
        }
    };
    let error = report.await.err()?;
    tracing::debug!(object = %address, code = error.code(), "cannot report an undecodable resource");
    Some(AFTER_AN_ERROR)
}

/// Changes no other field of the status, so that the work carries on from there once the resource is corrected.
async fn set_condition(
    own: &Client,
    address: &Address,
    live: &Value,
    error: &DecodeError,
) -> Result<(), ApiError> {
    let message = format!("{error}; nothing is done for it until that is corrected");
    let generation = live["metadata"]["generation"].as_i64();
    let before = Conditions::deserialize(&live["status"]["conditions"]).unwrap_or_default();
    let mut conditions = before.clone();
    conditions.report(Progress::Stalled, Reason::InvalidSpec, &message, generation);
    if conditions == before {
        return Ok(());
    }
    let patch = json!({
        "metadata": {"resourceVersion": live.version()},
        "status": {"observedGeneration": generation, "conditions": conditions},
    });
    own.patch_status(address, &patch, MANAGER).await?;
    own.record_event(address, live.uid(), Severity::Warning, Reason::InvalidSpec, &message).await;
    Ok(())
}

async fn orphan(own: &Client, address: &Address, live: &Value, error: &DecodeError) -> Result<(), ApiError> {
    let is_ours =
        |finalizer: &&Value| finalizer.text("").split_once('/').is_some_and(|(domain, _)| domain == GROUP);
    let (ours, others): (Vec<_>, Vec<_>) = live.items("/metadata/finalizers").iter().partition(is_ours);
    if ours.is_empty() {
        return Ok(());
    }
    let message = format!("all that it has installed is left in place, since {error}");
    own.record_event(address, live.uid(), Severity::Warning, Reason::Orphaned, &message).await;
    let patch = json!({"metadata": {"resourceVersion": live.version(), "finalizers": others}});
    own.patch(address, &patch, MANAGER).await.map(drop)
}
