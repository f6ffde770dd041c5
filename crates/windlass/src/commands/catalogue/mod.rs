//! The commands that read the catalogue or add to it. All that they do, they do with the caller's rights.

mod push;
mod search;
mod show;

use anyhow::anyhow;
use clap::Args;
use kube::api::ListParams;
use kube::{Api, Client};
use serde::de::DeserializeOwned;
use windlass_cluster::{Actor, ApiError};

pub(super) use self::push::Push;
pub(super) use self::search::Search;
pub(super) use self::show::Show;
use super::target::Target;

/// The flags that choose a namespace of a cluster.
#[derive(Args)]
struct Place {
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    #[command(flatten)]
    target: Target,
}

/// The user, in one namespace.
struct Caller {
    actor: Actor,
    namespace: String,
}

impl Place {
    async fn enter(&self) -> anyhow::Result<Caller> {
        let actor = self.target.connect().await?.own();
        let namespace = self.namespace.clone().unwrap_or_else(|| actor.client().default_namespace().into());
        Ok(Caller { actor, namespace })
    }
}

impl Caller {
    fn api<K>(&self) -> Api<K>
    where
        K: kube::Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>,
    {
        Api::namespaced(self.client(), &self.namespace)
    }

    fn client(&self) -> Client {
        self.actor.client()
    }
}

/// Every object of a kind, a page at a time.
async fn list<K>(api: &Api<K>) -> anyhow::Result<Vec<K>>
where
    K: Clone + DeserializeOwned + std::fmt::Debug,
{
    let (mut all, mut params) = (Vec::new(), ListParams::default().limit(500));
    loop {
        let page = api.list(&params).await.map_err(refused)?;
        all.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}

/// An API error, with the way out if there is a usual one.
fn refused(error: impl Into<ApiError>) -> anyhow::Error {
    let error = error.into();
    if error.is_forbidden() {
        anyhow!("{error}\nhint: this command works with your own rights, and they are not enough")
    } else if error.is_not_found() && !error.to_string().starts_with("namespaces ") {
        anyhow!("the cluster does not serve windlass.dev\nhint: check --context, or install Windlass there")
    } else {
        error.into()
    }
}
