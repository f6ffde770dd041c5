//! The template function `lookup`, which reads from the cluster as the release's identity.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::{Apis, Client, Object, Served};
use windlass_task::blocking;
use windlass_template::{CountedBytes, supervisor};

use super::pool::Attempt;
use crate::digest::Digest;
use crate::objects::{Key, ReleaseContext, has_only_our_data, unavailable};
use crate::{Confinement, Secrets};

/// How many different lookups one render may make.
const MAX_LOOKUPS: usize = 1000;
/// How much memory the results of one render's lookups may take.
const MAX_RESULT_BYTES: usize = 128 << 20;
/// How long one render may wait for its lookups. It holds memory meanwhile that other renders may need.
const MAX_WAIT: Duration = Duration::from_mins(2);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Query {
    api_version: String,
    kind: String,
    namespace: String,
    /// Empty for a list.
    name: String,
}

/// The digest of a lookup's result. A plan that awaits approval, or a retry, can tell by it that the result has changed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LookupResult {
    #[serde(rename = "question")]
    query: Query,
    digest: String,
    /// The Secret or ConfigMap that was found, if only Windlass has written its data.
    #[serde(skip)]
    unedited: Option<Key>,
}

/// Reads the cluster for a release's templates.
pub(super) struct LookupClient {
    pub(super) apis: Arc<Apis>,
    client: Client,
    confinement: Option<Confinement>,
    namespace: String,
}

/// Why a lookup failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LookupFailure {
    /// The render made too many lookups, or their results are too large.
    OverLimit,
    /// The cluster, or the release's confinement, refused the request.
    Refused(Reason),
}

/// The lookups of one attempt at a render.
pub(super) struct Lookups<'a> {
    client: &'a LookupClient,
    attempt: &'a Attempt,
    results: RefCell<Results>,
    failure: Cell<Option<LookupFailure>>,
}

/// The results that a render has received, within its limits.
#[derive(Default)]
struct Results {
    by_query: BTreeMap<Query, Option<Value>>,
    bytes: usize,
    /// Makes the results count as the render's memory.
    counted: Vec<CountedBytes>,
}

impl LookupClient {
    pub(super) fn new(context: &ReleaseContext, apis: Arc<Apis>) -> Self {
        Self {
            apis,
            client: context.client.clone(),
            confinement: context.policy.confinement.clone(),
            namespace: context.name.namespace.clone(),
        }
    }

    async fn fetch(&self, query: &Query) -> Result<Option<Value>, ReconcileError> {
        if let Some(confinement) = &self.confinement
            && let Served::Yes(resource) = self.apis.exact(&query.api_version, &query.kind)
        {
            confinement.admit(&resource, &query.namespace, &self.namespace)?;
        }
        query.fetch(&self.client, &self.apis).await
    }
}

impl Results {
    fn check_count(&self) -> Result<(), String> {
        if self.by_query.len() >= MAX_LOOKUPS {
            return Err(format!("a chart may make {MAX_LOOKUPS} different lookups"));
        }
        Ok(())
    }

    fn insert(&mut self, query: Query, found: Option<Value>) -> Result<(), String> {
        let bytes = found.as_ref().map_or(0, memory_size);
        if self.bytes + bytes > MAX_RESULT_BYTES {
            let limit = MAX_RESULT_BYTES >> 20;
            return Err(format!(
                "the results of the chart's lookups take more than the limit of {limit} MiB"
            ));
        }
        self.bytes += bytes;
        self.counted.push(CountedBytes::new(bytes));
        self.by_query.insert(query, found);
        // The template gets a copy, which is then converted to its own types.
        supervisor::reserve(2 * bytes).map_err(|interrupted| interrupted.to_string())
    }
}

impl<'a> Lookups<'a> {
    pub(super) fn new(client: &'a LookupClient, attempt: &'a Attempt) -> Self {
        Self { client, attempt, results: RefCell::default(), failure: Cell::default() }
    }

    pub(super) fn were_made(&self) -> bool {
        !self.results.borrow().by_query.is_empty() || self.failure().is_some()
    }

    pub(super) fn failure(&self) -> Option<LookupFailure> {
        self.failure.get()
    }

    /// The secrets in the objects that were found.
    pub(super) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        for object in self.results.borrow().by_query.values().flatten().flat_map(objects) {
            // The output of an interrupted attempt is thrown away.
            if supervisor::reserve(0).is_err() {
                break;
            }
            secrets.add_object(object);
        }
        secrets
    }

    pub(super) fn answers(&self) -> Vec<LookupResult> {
        let answer = |(query, found): (&Query, &Option<Value>)| LookupResult {
            query: query.clone(),
            digest: digest(found.as_ref()),
            unedited: found.as_ref().filter(|live| has_only_our_data(live)).map(|live| Key::guess(live, "")),
        };
        self.results.borrow().by_query.iter().map(answer).collect()
    }

    fn fail(&self, failure: LookupFailure, message: String) -> String {
        self.failure.set(Some(failure));
        message
    }
}

impl windlass_chart::Lookup for Lookups<'_> {
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, String> {
        let [api_version, kind, namespace, name] = [api_version, kind, namespace, name].map(String::from);
        let query = Query { api_version, kind, namespace, name };
        let mut results = self.results.borrow_mut();
        if !results.by_query.contains_key(&query) {
            let over_limit = |message| self.fail(LookupFailure::OverLimit, message);
            results.check_count().map_err(over_limit)?;
            if self.attempt.lookup_time() > MAX_WAIT {
                let message =
                    format!("the cluster took more than {MAX_WAIT:?} to answer the chart's lookups");
                return Err(self.fail(LookupFailure::Refused(Reason::ApiUnavailable), message));
            }
            let response = self.attempt.wait_for(self.client.fetch(&query));
            let found = response
                .map_err(|interrupted| interrupted.to_string())?
                .map_err(|error| self.fail(LookupFailure::Refused(error.reason), error.message))?;
            results.insert(query.clone(), found).map_err(over_limit)?;
        }
        Ok(results.by_query[&query].clone())
    }
}

impl LookupResult {
    /// Whether an `earlier` render got the same result, or the object that was found is one that the release has
    /// `written` itself.
    pub(super) fn is_known_to(&self, earlier: &[Self], written: &BTreeSet<Key>) -> bool {
        earlier.iter().any(|answer| answer.query == self.query && answer.digest == self.digest)
            || self.unedited.as_ref().is_some_and(|key| written.contains(key))
    }

    /// Whether the lookup would get the same result now.
    pub(super) async fn is_current(&self, client: &Client, apis: &Apis) -> Result<bool, ReconcileError> {
        let found = self.query.fetch(client, apis).await?;
        Ok(blocking(move || digest(found.as_ref())).await == self.digest)
    }
}

impl Query {
    async fn fetch(&self, client: &Client, apis: &Apis) -> Result<Option<Value>, ReconcileError> {
        let resource = match apis.exact(&self.api_version, &self.kind) {
            Served::Yes(resource) => resource,
            // The chart's own CRDs are not installed until it has been rendered.
            Served::No => return Ok(None),
            Served::Unknown => return Err(unavailable(&self.api_version)),
        };
        if !self.name.is_empty() {
            return Ok(client.get(&resource.at(&self.namespace, &self.name)).await?);
        }
        let mut list = client.list(&resource, &self.namespace, "").await?;
        for item in list.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten() {
            item["apiVersion"] = json!(self.api_version);
            item["kind"] = json!(self.kind);
        }
        Ok(Some(list))
    }
}

fn objects(found: &Value) -> &[Value] {
    if found.name().is_empty() { found.items("/items") } else { std::slice::from_ref(found) }
}

/// Roughly the bytes that a JSON value takes in memory.
fn memory_size(value: &Value) -> usize {
    let content = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(memory_size).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| size_of::<String>() + key.len() + memory_size(field)).sum()
        }
        _ => 0,
    };
    size_of::<Value>() + content
}

/// The digest leaves out what changes by itself, such as a node's heartbeat.
fn digest(found: Option<&Value>) -> String {
    let mut digest = Digest::new("");
    // Storing a plan adds Secrets of our own to any list of Secrets.
    let is_ours = |object: &Value| object.text("/type").starts_with("windlass.dev/");
    for object in found.map_or(&[][..], objects).iter().filter(|object| !is_ours(object)) {
        let fields = object.as_object().into_iter().flatten();
        let content =
            fields.filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status")).map(|(_, field)| field);
        let metadata = ["uid", "labels", "annotations"].map(|key| &object["metadata"][key]);
        digest = content.chain(metadata).fold(digest, Digest::json);
    }
    digest.versioned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(name: &str) -> Query {
        Query {
            api_version: "v1".into(),
            kind: "ConfigMap".into(),
            namespace: "shop".into(),
            name: name.into(),
        }
    }

    #[test]
    fn the_results_of_all_lookups_share_one_limit() {
        let mut results = Results { bytes: MAX_RESULT_BYTES - 1500, ..Results::default() };
        let object = json!({"data": {"file": "x".repeat(1000)}});

        results.insert(query("first"), Some(object.clone())).unwrap();
        let error = results.insert(query("second"), Some(object)).unwrap_err();

        assert!(error.ends_with("the limit of 128 MiB"), "{error}");
    }
}
