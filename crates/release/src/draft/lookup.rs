//! The template function `lookup`, answered as the release's identity.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use windlass_api::{Reason, ReconcileError};
use windlass_cluster::{Apis, Client, Object, Served};

use crate::digest::Digest;
use crate::objects::{Key, ReleaseContext, has_only_our_data, unavailable};
use crate::{Confinement, Secrets};

/// How many different questions one render may put to the API server.
const MOST_QUESTIONS: usize = 1000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Question {
    api_version: String,
    kind: String,
    namespace: String,
    /// Empty for a list.
    name: String,
}

/// What a template was told, kept so that a held plan or a retry can tell when that has changed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Answer {
    question: Question,
    digest: String,
    /// The Secret or ConfigMap that was found, if only Windlass has written its data.
    #[serde(skip)]
    unedited: Option<Key>,
}

/// The lookups of one render, which runs on a thread that may block.
pub(super) struct Lookups {
    pub(super) apis: Arc<Apis>,
    actor: Client,
    confinement: Option<Confinement>,
    namespace: String,
    runtime: Handle,
    answered: RefCell<BTreeMap<Question, Option<Value>>>,
    refusal: Cell<Option<Reason>>,
}

impl Lookups {
    pub(super) fn new(site: &ReleaseContext, apis: Arc<Apis>) -> Self {
        Self {
            apis,
            actor: site.actor.clone(),
            confinement: site.policy.confinement.clone(),
            namespace: site.name.namespace.clone(),
            runtime: Handle::current(),
            answered: RefCell::default(),
            refusal: Cell::default(),
        }
    }

    fn admit(&self, question: &Question) -> Result<(), ReconcileError> {
        match (&self.confinement, self.apis.exact(&question.api_version, &question.kind)) {
            (Some(confinement), Served::Yes(resource)) => {
                confinement.admit(&resource, &question.namespace, &self.namespace)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn were_made(&self) -> bool {
        !self.answered.borrow().is_empty() || self.refusal().is_some()
    }

    /// Why a lookup failed, if one did.
    pub(super) fn refusal(&self) -> Option<Reason> {
        self.refusal.get()
    }

    pub(super) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        self.answered.borrow().values().flatten().flat_map(objects).for_each(|it| secrets.add_object(it));
        secrets
    }

    pub(super) fn answers(&self) -> Vec<Answer> {
        let answered = self.answered.borrow();
        let answer = |(question, found): (&Question, &Option<Value>)| Answer {
            question: question.clone(),
            digest: digest(found.as_ref()),
            unedited: found.as_ref().filter(|live| has_only_our_data(live)).map(|live| Key::guess(live, "")),
        };
        answered.iter().map(answer).collect()
    }
}

impl windlass_chart::Lookup for Lookups {
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, String> {
        let [api_version, kind, namespace, name] = [api_version, kind, namespace, name].map(String::from);
        let question = Question { api_version, kind, namespace, name };
        let mut answered = self.answered.borrow_mut();
        if let Some(found) = answered.get(&question) {
            return Ok(found.clone());
        }
        let found = if answered.len() < MOST_QUESTIONS {
            self.admit(&question).and_then(|()| self.runtime.block_on(question.ask(&self.actor, &self.apis)))
        } else {
            Err(ReconcileError::terminal(
                Reason::LimitExceeded,
                format!("a chart may make {MOST_QUESTIONS} different lookups"),
            ))
        };
        let found =
            found.inspect_err(|fault| self.refusal.set(Some(fault.reason))).map_err(|fault| fault.message)?;
        answered.insert(question, found.clone());
        Ok(found)
    }
}

impl Answer {
    /// Whether an `earlier` render was told the same, or has itself `written` what was found.
    pub(super) fn is_known_to(&self, earlier: &[Self], written: &BTreeSet<Key>) -> bool {
        earlier.iter().any(|answer| answer.question == self.question && answer.digest == self.digest)
            || self.unedited.as_ref().is_some_and(|key| written.contains(key))
    }

    pub(super) async fn stands(&self, actor: &Client, apis: &Apis) -> Result<bool, ReconcileError> {
        Ok(digest(self.question.ask(actor, apis).await?.as_ref()) == self.digest)
    }
}

impl Question {
    async fn ask(&self, actor: &Client, apis: &Apis) -> Result<Option<Value>, ReconcileError> {
        let resource = match apis.exact(&self.api_version, &self.kind) {
            Served::Yes(resource) => resource,
            // The chart's own CRDs are not installed until it has rendered.
            Served::No => return Ok(None),
            Served::Unknown => return Err(unavailable(&self.api_version)),
        };
        if !self.name.is_empty() {
            return Ok(actor.get(&resource.at(&self.namespace, &self.name)).await?);
        }
        let mut list = actor.list(&resource, &self.namespace, "").await?;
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

/// Leaves out what changes by itself, such as a node's heartbeat.
fn digest(found: Option<&Value>) -> String {
    let mut digest = Digest::new("");
    // Holding a plan adds Secrets of our own to any list of them.
    for object in
        found.map_or(&[][..], objects).iter().filter(|it| !it.text("/type").starts_with("windlass.dev/"))
    {
        let fields = object.as_object().into_iter().flatten();
        let content =
            fields.filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status")).map(|(_, it)| it);
        let metadata = ["uid", "labels", "annotations"].map(|key| &object["metadata"][key]);
        digest = content.chain(metadata).fold(digest, Digest::json);
    }
    digest.versioned()
}
