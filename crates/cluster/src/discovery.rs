//! Which kinds a cluster serves, asked once for everyone.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::version::Info;
use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList};

use crate::api_changes::ApiChanges;
use crate::{ApiError, Client, Resource};

/// How long a change may take to show in discovery.
const PROPAGATION_DELAY: Duration = Duration::from_secs(5);
/// No watch reports an upgrade of the API server itself, so an answer is cached for no longer than this.
const MAX_AGE: Duration = Duration::from_mins(1);

/// A shared, refreshable view of a cluster's APIs.
pub struct Discovery {
    client: Client,
    latest: parking_lot::Mutex<Option<(Instant, Arc<Apis>)>>,
    /// Held during a refresh, so that callers who wait for the lock share the next refresh.
    refreshing: tokio::sync::Mutex<()>,
    pub(crate) changes: ApiChanges,
}

impl Discovery {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            latest: parking_lot::Mutex::default(),
            refreshing: tokio::sync::Mutex::default(),
            changes: ApiChanges::default(),
        }
    }

    /// The APIs as they are now. An earlier answer serves if they are known not to have changed since.
    pub async fn current(&self) -> Result<Arc<Apis>, ApiError> {
        let unchanged_for =
            self.changes.last().and_then(|last| last.elapsed().checked_sub(PROPAGATION_DELAY));
        self.no_older_than(unchanged_for.unwrap_or_default().min(MAX_AGE)).await
    }

    /// Has the next caller ask again, because a request has shown the last answer to be out of date.
    pub fn forget(&self) {
        *self.latest.lock() = None;
    }

    /// The APIs as they were no longer than `age` before this call.
    pub async fn no_older_than(&self, age: Duration) -> Result<Arc<Apis>, ApiError> {
        let called = Instant::now();
        let recent = || {
            let latest = self.latest.lock();
            latest.as_ref().filter(|(asked, _)| *asked + age >= called).map(|(_, apis)| Arc::clone(apis))
        };
        if let Some(apis) = recent() {
            return Ok(apis);
        }
        let _refreshing = self.refreshing.lock().await;
        if let Some(apis) = recent() {
            return Ok(apis);
        }
        let asked = Instant::now();
        let groups = |path| self.client.read::<APIGroupDiscoveryList>(path, ACCEPT_AGGREGATED_DISCOVERY_V2);
        let version = self.client.read::<Info>("/version", "application/json");
        let (core, named, version) = tokio::try_join!(groups("/api"), groups("/apis"), version)?;
        let apis = Arc::new(Apis::new(version.git_version, [core, named]));
        *self.latest.lock() = Some((asked, Arc::clone(&apis)));
        Ok(apis)
    }
}

/// What a cluster served at one moment.
pub struct Apis {
    version: String,
    /// By kind; within a group, the preferred version first.
    kinds: HashMap<String, Vec<Arc<Resource>>>,
    group_versions: BTreeSet<String>,
    /// Groups and versions whose own server does not answer.
    unavailable: Vec<(String, String)>,
}

/// Whether a kind can be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Served {
    /// It can.
    Yes(Arc<Resource>),
    /// The cluster has no such kind, and so no objects of it.
    No,
    /// Its group's server is down, so nobody knows. This must never be taken for [`No`](Self::No).
    Unknown,
}

impl Apis {
    fn new(version: String, lists: [APIGroupDiscoveryList; 2]) -> Self {
        let mut apis =
            Self { version, kinds: HashMap::new(), group_versions: BTreeSet::new(), unavailable: Vec::new() };
        for group in lists.into_iter().flat_map(|list| list.items) {
            let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for served in group.versions {
                let version = served.version.unwrap_or_default();
                if served.freshness.as_deref() == Some("Stale") {
                    apis.unavailable.push((name.clone(), version));
                    continue;
                }
                apis.group_versions.insert(format!("{name}/{version}").trim_start_matches('/').to_owned());
                for found in served.resources {
                    let Some((kind, plural)) =
                        found.response_kind.and_then(|response| response.kind).zip(found.resource)
                    else {
                        continue;
                    };
                    let namespaced = found.scope.as_deref() == Some("Namespaced");
                    let resource = Resource {
                        group: name.clone(),
                        version: version.clone(),
                        kind: kind.clone(),
                        plural,
                        namespaced,
                    };
                    apis.kinds.entry(kind).or_default().push(Arc::new(resource));
                }
            }
        }
        apis
    }

    /// The Kubernetes version, such as `v1.34.3`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// A kind in one `apiVersion`.
    pub fn exact(&self, api_version: &str, kind: &str) -> Served {
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        self.find(group, Some(version), kind)
    }

    /// A kind in whichever version the cluster prefers.
    pub fn preferred(&self, group: &str, kind: &str) -> Served {
        self.find(group, None, kind)
    }

    fn find(&self, group: &str, version: Option<&str>, kind: &str) -> Served {
        let fits = |other_group: &str, other_version: &str| {
            other_group == group && version.is_none_or(|version| version == other_version)
        };
        match self
            .kinds
            .get(kind)
            .and_then(|all| all.iter().find(|resource| fits(&resource.group, &resource.version)))
        {
            Some(resource) => Served::Yes(Arc::clone(resource)),
            None if self.unavailable.iter().any(|(group, version)| fits(group, version)) => Served::Unknown,
            None => Served::No,
        }
    }

    /// Every `group/version` and `group/version/Kind`, as a chart's `.Capabilities` lists them.
    pub fn names(&self) -> BTreeSet<String> {
        let kinds = self
            .kinds
            .values()
            .flatten()
            .map(|resource| format!("{}/{}", resource.api_version(), resource.kind));
        let unavailable = self.unavailable.iter().map(|(group, version)| format!("{group}/{version}"));
        self.group_versions.iter().cloned().chain(kinds).chain(unavailable).collect()
    }
}
