//! Simulations of the kubelets, a volume provisioner and a cloud's load balancers.

mod load_balancers;
mod logs;
mod pod_status;
mod pods;
mod volumes;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::PostParams;
use kube::runtime::controller::{self, Action};
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::background::Background;
use crate::error::{During, Error};
use crate::{Authority, http_server};

/// Three, so that charts which spread their replicas over nodes can be scheduled.
const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];
const PODS_PER_NODE: &str = "1000";

pub(crate) fn start(
    config: kube::Config,
    authority: &Authority,
    version: &'static str,
) -> Result<Background, Error> {
    let (listener, port) = http_server::listen(0)?;
    let tls = authority.acceptor(true)?;
    Background::finish(register(config.clone(), port, version))?;
    Background::spawn(async move {
        let Ok(client) = Client::try_from(config) else { return };
        let reader = client.clone();
        tokio::join!(
            http_server::serve(listener, Some(tls), move |request| logs::serve(reader.clone(), request)),
            control(&client, pods::reconcile),
            control(&client, volumes::provision),
            control(&client, volumes::reclaim),
            control(&client, load_balancers::reconcile),
        );
    })
}

/// Calls `reconcile` for every change to an object of its kind, and requeues the object after an error.
async fn control<K, F>(client: &Client, reconcile: impl FnMut(Arc<K>, Arc<Client>) -> F)
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    F: Future<Output = kube::Result<Action>> + Send + 'static,
{
    let retry = |_, error: &kube::Error, _| {
        tracing::debug!(%error, "simulated nodes will try again");
        Action::requeue(Duration::from_millis(250))
    };
    Controller::new(Api::<K>::all(client.clone()), watcher::Config::default())
        .with_config(controller::Config::default().concurrency(16))
        .run(reconcile, retry, Arc::new(client.clone()))
        .for_each(|_| async {})
        .await;
}

async fn register(config: kube::Config, kubelet_port: u16, version: &str) -> Result<(), Error> {
    let client = Client::try_from(config).during("make a client")?;
    for name in NODES {
        create::<Node>(&client, node(name, kubelet_port, version)).await.during("register a node")?;
    }
    create::<StorageClass>(&client, volumes::default_class()).await.during("create the default StorageClass")
}

/// Creates a cluster-scoped object, unless it exists.
async fn create<K>(client: &Client, object: Value) -> kube::Result<()>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Serialize,
{
    let object: K = serde_json::from_value(object).map_err(kube::Error::SerdeError)?;
    match Api::all(client.clone()).create(&PostParams::default(), &object).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        result => result.map(drop),
    }
}

fn node(name: &str, kubelet_port: u16, version: &str) -> Value {
    let room = json!({"cpu": "1000", "memory": "4Ti", "ephemeral-storage": "100Ti", "pods": PODS_PER_NODE});
    let now = jiff::Timestamp::now();
    json!({
        "metadata": {
            "name": name,
            "labels": {
                "kubernetes.io/hostname": name,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
                "topology.kubernetes.io/zone": name.replace("node", "zone"),
            },
        },
        "status": {
            "capacity": room,
            "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": now}],
            "nodeInfo": {
                "kubeletVersion": format!("v{version}"),
                "operatingSystem": "linux",
                "architecture": "amd64",
                "containerRuntimeVersion": "simulated://1",
            },
        },
    })
}

/// A number that follows from an object's UID, for addresses that need no bookkeeping.
fn number_of(object: &impl Resource) -> u32 {
    let uid = object.meta().uid.as_deref().unwrap_or_default();
    uid.get(..8).and_then(|start| u32::from_str_radix(start, 16).ok()).unwrap_or_default()
}
