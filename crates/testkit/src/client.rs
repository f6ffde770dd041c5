//! Reading, writing and waiting in one namespace, with objects named by kind and name.

#![expect(clippy::unwrap_used, clippy::missing_panics_doc, reason = "a failed step should fail its test")]

use std::collections::HashMap;
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use serde_json::{Value, json};
use windlass_cluster::{Address, ApiError, Apis, Apply, Client, Cluster, Object, Propagation, Served};
use windlass_sandbox::script;

use crate::eventually;
use crate::objects::{release_secret_name, revealed, with};

/// A user's view of one namespace. A kind is given as `Kind`, or as `Kind.group` if other groups may have it too.
#[derive(Clone)]
pub struct NamespaceClient {
    /// The namespace's name.
    pub namespace: String,
    /// The client for requests that have no method here.
    pub client: Client,
    cluster: Cluster,
    /// The API group of each kind that was given without one. Searching for it is slow.
    groups: Arc<Mutex<HashMap<String, String>>>,
}

impl NamespaceClient {
    /// Acts with the credentials that `cluster` was connected with.
    pub fn new(cluster: &Cluster, namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            client: cluster.own(),
            cluster: cluster.clone(),
            groups: Arc::default(),
        }
    }

    /// The same user in another namespace.
    #[must_use]
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    /// Where an object lives, once its kind is served.
    pub async fn address(&self, kind: &str, name: &str) -> Address {
        let (kind, group) = kind.split_once('.').map_or((kind, None), |(kind, group)| (kind, Some(group)));
        let mut age = Duration::from_hours(1);
        eventually(async || {
            let apis = self.cluster.discovery().no_older_than(std::mem::take(&mut age)).await.unwrap();
            let group = group.map_or_else(|| self.group_of(kind, &apis), String::from);
            match apis.preferred(&group, kind) {
                Served::Yes(resource) => Ok(resource.at(&self.namespace, name)),
                Served::No | Served::Unknown => Err(format!("{kind} is not served")),
            }
        })
        .await
    }

    /// The core group wins if it has the kind, as it does for Event.
    fn group_of(&self, kind: &str, apis: &Apis) -> String {
        let mut groups = self.groups.lock();
        if !groups.contains_key(kind) && apis.preferred("", kind) == Served::No {
            let suffix = format!("/{kind}");
            let names = apis.names();
            let found = names.iter().rev().find_map(|name| name.strip_suffix(&suffix)?.rsplit_once('/'));
            groups.extend(found.map(|(group, _)| (kind.to_owned(), group.to_owned())));
        }
        groups.get(kind).cloned().unwrap_or_default()
    }

    async fn address_of(&self, object: &Value) -> Address {
        self.address(&format!("{}.{}", object.kind(), object.group()), object.name()).await
    }

    /// Applies an object on the server.
    pub async fn try_apply(&self, object: Value) -> Result<Value, ApiError> {
        let how = Apply { manager: "tester", dry_run: false };
        Ok(self.client.apply(&self.address_of(&object).await, &object, how).await?.object)
    }

    /// As [`try_apply`](Self::try_apply), for an object that must be accepted.
    pub async fn apply(&self, object: Value) -> Value {
        self.try_apply(object).await.unwrap()
    }

    /// Sends a JSON merge patch, or a JSON Patch if given a list.
    pub async fn try_patch(&self, kind: &str, name: &str, patch: Value) -> Result<Value, ApiError> {
        self.client.patch(&self.address(kind, name).await, &patch, "editor").await
    }

    /// As [`try_patch`](Self::try_patch), for a patch that must succeed.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.try_patch(kind, name, patch).await.unwrap()
    }

    /// Sets one annotation.
    pub async fn annotate(&self, kind: &str, name: &str, key: &str, value: &str) {
        self.patch(kind, name, json!({"metadata": {"annotations": {key: value}}})).await;
    }

    /// An object, if it exists.
    pub async fn find(&self, kind: &str, name: &str) -> Option<Value> {
        self.client.get(&self.address(kind, name).await).await.unwrap()
    }

    /// An object that must exist.
    pub async fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).await.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    /// The objects that match a label selector, which may be empty.
    pub async fn list(&self, kind: &str, labels: &str) -> Vec<Value> {
        let resource = self.address(kind, "").await.resource;
        self.client.list(&resource, &self.namespace, labels).await.unwrap().items("/items").to_vec()
    }

    /// Asks for an object to be deleted, if it exists.
    pub async fn delete(&self, kind: &str, name: &str) {
        let address = self.address(kind, name).await;
        eventually(async || {
            let Some(live) = self.find(kind, name).await else { return Ok(()) };
            self.client
                .delete(&address, &live, Propagation::Background)
                .await
                .map_err(|error| error.to_string())
        })
        .await;
    }

    /// Waits until an object exists and is as `wanted`.
    pub async fn wait(&self, kind: &str, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(async || match self.find(kind, name).await {
            Some(object) if wanted(&object) => Ok(object),
            Some(object) => {
                Err(format!("{kind} {}/{name} has the status {:#}", self.namespace, object["status"]))
            }
            None => Err(format!("there is no {kind} {}/{name}", self.namespace)),
        })
        .await
    }

    /// Waits until an object no longer exists.
    pub async fn gone(&self, kind: &str, name: &str) {
        eventually(async || match self.find(kind, name).await {
            Some(object) => Err(format!("{kind} {name} remains, with the status {:#}", object["status"])),
            None => Ok(()),
        })
        .await;
    }

    /// The status of each of a release's Secrets, oldest first.
    pub async fn history(&self, name: &str) -> Vec<String> {
        let mut release_secrets = self.list("Secret", &format!("owner=helm,name={name}")).await;
        release_secrets.sort_by_key(|secret| secret.label("version").unwrap().parse::<u32>().unwrap());
        release_secrets.iter().map(|secret| secret.label("status").unwrap().to_owned()).collect()
    }

    /// What a revision's release Secret holds.
    pub async fn stored_release(&self, name: &str, revision: u32) -> Value {
        let text = revealed(&self.get("Secret", &release_secret_name(name, revision)).await, "release");
        let mut json = String::new();
        GzDecoder::new(&BASE64_STANDARD.decode(text).unwrap()[..]).read_to_string(&mut json).unwrap();
        serde_json::from_str(&json).unwrap()
    }

    /// Edits a release Secret, as anyone can who may edit Secrets.
    pub async fn rewrite_release_secret(&self, name: &str, revision: u32, patch: Value) {
        let stored_release = with(self.stored_release(name, revision).await, patch);
        let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(stored_release.to_string().as_bytes()).unwrap();
        let data = json!({"release": BASE64_STANDARD.encode(gzip.finish().unwrap())});
        let patch =
            json!({"metadata": {"labels": {"status": stored_release["info"]["status"]}}, "stringData": data});
        self.patch("Secret", &release_secret_name(name, revision), patch).await;
    }

    /// The names of the objects of a kind that have Helm's label and are not being deleted.
    pub async fn managed(&self, kind: &str) -> Vec<String> {
        let objects = self.list(kind, "app.kubernetes.io/managed-by=Helm").await;
        objects
            .iter()
            .filter(|object| !object.is_terminating())
            .map(|object| object.name().to_owned())
            .collect()
    }

    /// Fails unless each of these very objects is still there, and is not being deleted.
    pub async fn still_has(&self, objects: &[Value]) {
        for object in objects {
            let live = self.client.get(&self.address_of(object).await).await.unwrap().unwrap_or_default();
            assert!(live.uid() == object.uid() && !live.is_terminating(), "{} was deleted", object.name());
        }
    }

    /// The value in a ConfigMap that [`config_map`](crate::objects::config_map) made.
    pub async fn value_of(&self, config_map: &str) -> String {
        self.get("ConfigMap", config_map).await.text("/data/key").to_owned()
    }

    /// A pod with this `app` label, once there is one.
    pub async fn pod_of(&self, app: &str) -> Value {
        eventually(async || {
            self.list("Pod", &format!("app={app}")).await.pop().ok_or(format!("{app} has no pod"))
        })
        .await
    }

    /// Lets the held pods with this `app` label go on.
    pub async fn let_run(&self, app: &str) {
        self.pod_of(app).await;
        for pod in self.list("Pod", &format!("app={app}")).await {
            let patch = json!({"metadata": {"annotations": {script::HOLD: null}}});
            // An older pod may be on its way out.
            let _ = self.try_patch("Pod", pod.name(), patch).await;
        }
    }
}
