//! One user's connection to one cluster, and the basic reads that everything else builds on.

use std::sync::Arc;

use kube::api::{DeleteParams, DynamicObject, ListParams};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use windlass_api::Identity;
use windlass_cluster::{Address, ApiError, Client, Cluster, Object, Resource};

use crate::{Error, Kind};

const PAGE: u32 = 500;

/// A user's connection to a cluster. Cloning it is cheap.
#[derive(Clone)]
pub struct Session {
    pub(crate) cluster: Cluster,
    client: Client,
    namespace: String,
    /// The user's own connection to a member cluster.
    pub(crate) member: Option<Cluster>,
    /// The flags that a command needs in order to reach this cluster.
    flags: String,
    pub(crate) user: Arc<OnceCell<Identity>>,
}

impl Session {
    /// A session in the namespace of the kubeconfig's context. Nothing is sent yet.
    pub fn new(cluster: Cluster) -> Self {
        let client = cluster.own();
        let namespace = client.client().default_namespace().to_owned();
        Self { cluster, client, namespace, member: None, flags: String::new(), user: Arc::default() }
    }

    /// A copy of the session with another default namespace.
    #[must_use]
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    /// Reads what is on a member cluster through this connection.
    #[must_use]
    pub fn with_member(self, member: Cluster) -> Self {
        Self { member: Some(member), ..self }
    }

    /// Adds flags such as `--context prod` to the commands that hints name, so that they go to the same cluster.
    #[must_use]
    pub fn with_command_flags(self, flags: String) -> Self {
        Self { flags, ..self }
    }

    /// The cluster.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Makes requests as the user.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The namespace of objects and arguments that name none.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The namespace that an object is meant for: its own, or else the session's.
    pub(crate) fn namespace_of<'a>(&'a self, object: &'a Value) -> &'a str {
        Some(object.namespace()).filter(|own| !own.is_empty()).unwrap_or(&self.namespace)
    }

    /// The command that does `verb` to a resource, such as `windlass retry -n shop web`.
    pub fn command(&self, verb: &str, address: &Address) -> String {
        let Address { resource, namespace, name } = address;
        let place = if namespace.is_empty() { String::new() } else { format!("-n {namespace}") };
        let name = match Kind::of(resource) {
            Kind::Release => name.clone(),
            _ => format!("{}/{name}", resource.kind.to_lowercase()),
        };
        let words = ["windlass", verb, &self.flags, &place, &name];
        words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }

    /// Lists every object of a kind, page by page. An empty namespace stands for all.
    pub async fn objects(&self, resource: &Resource, namespace: &str) -> Result<Vec<Value>, Error> {
        self.select(resource, namespace, ListParams::default()).await
    }

    pub(crate) async fn select(
        &self,
        resource: &Resource,
        namespace: &str,
        params: ListParams,
    ) -> Result<Vec<Value>, Error> {
        let api = resource.api::<DynamicObject>(self.client.client(), namespace);
        let mut all = Vec::new();
        let mut params = params.limit(PAGE);
        loop {
            let page = api.list(&params).await?;
            all.extend(page.items.iter().map(|object| json!(object)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// Fails if a dry run shows that the API server would refuse to delete a resource. A missing one is no error.
    pub async fn check_deletion(&self, address: &Address) -> Result<(), Error> {
        let api = address.resource.api::<DynamicObject>(self.client.client(), &address.namespace);
        match api.delete(&address.name, &DeleteParams::background().dry_run()).await.map_err(ApiError::from) {
            Err(error) if !error.is_not_found() => Err(Error::from(error).within(address)),
            _ => Ok(()),
        }
    }

    /// Reads an object, if it exists. Unlike a missing object, a kind that is not served is an error.
    pub async fn get(&self, address: &Address) -> Result<Option<Value>, Error> {
        match self.client.fetch(address).await {
            Err(error) if error.is_not_found() && !error.is_unserved() => Ok(None),
            found => Ok(Some(found?)),
        }
    }
}
