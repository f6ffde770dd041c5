//! Applies resources.
//!
//! A resource of one of our kinds gets exactly the spec in its file, whoever wrote the previous spec. Any other object
//! goes through server-side apply. An object that has a `generation` is an edit of that generation: it keeps the labels
//! and annotations that it does not name, and is refused if the stored spec has changed since.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::api::{DynamicObject, Patch, PatchParams};
use serde::Serialize;
use serde_json::{Value, json};
use windlass_api::GROUP;
use windlass_api::annotations::{APPLYING, REQUESTER};
use windlass_cluster::{Address, Apply, Object};
use windlass_release::{Changes, Secrets};

use crate::aftermath::read_by;
use crate::files::Document;
use crate::find::is_custom;
use crate::requester::RECORD;
use crate::spelling::unknown_field;
use crate::subject::condition;
use crate::{Error, ErrorKind, Kind, MANAGER, Session, Subject};

/// How long a kind that was defined a moment ago may take to be served.
const NEW_KIND: Duration = Duration::from_mins(1);
const PAUSE: Duration = Duration::from_millis(250);

/// A resource that was stored.
pub struct Applied {
    /// The resource as it is now.
    pub subject: Subject,
    /// What storing it did.
    pub effect: Effect,
    /// The resource as it was before.
    pub(crate) before: Option<Value>,
    /// The newest revision that had ended before anything in the same batch was stored.
    pub(crate) revision_before: Option<u32>,
}

impl Applied {
    fn was_held(&self) -> bool {
        self.before.as_ref().is_some_and(|before| before.annotation(APPLYING).is_some())
    }
}

/// What storing a resource did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Effect {
    /// The resource is new.
    Created,
    /// The resource has changed.
    Configured,
    /// The resource was already as its file says.
    Unchanged,
}

impl Session {
    /// Stores one resource.
    pub async fn apply(&self, object: &Value) -> Result<Applied, Error> {
        self.write(&self.locate(object).await?, object, false).await
    }

    /// Stores resources in dependency order, and calls `report` for each. All are dry-run first, so that a mistake in
    /// one stores none.
    pub async fn apply_all(
        &self,
        documents: &[Document],
        mut tell: impl FnMut(&Applied),
    ) -> Result<Vec<Applied>, Error> {
        let mut rehearsed = self.rehearsal(documents).await?;
        self.hold_releases(&rehearsed).await?;
        let mut documents: Vec<_> = documents.iter().collect();
        documents.sort_by_key(|it| turn(&it.object));
        let mut all = Vec::new();
        for document @ Document { object, .. } in documents {
            let mut applied = self.write_when_served(object).await.map_err(|error| document.blame(error))?;
            let rehearsal = rehearsed.remove(&applied.subject.address);
            applied.revision_before = rehearsal.as_ref().and_then(|rehearsal| rehearsal.revision_before);
            // Setting the `APPLYING` annotation and removing it again does not count as a change.
            if let Some(Applied { effect, before, .. }) = rehearsal.filter(|_| applied.was_held()) {
                applied = Applied { effect, before, ..applied };
            }
            tell(&applied);
            all.push(applied);
        }
        for crd in all.iter().filter(|it| it.subject.object.kind() == "CustomResourceDefinition") {
            self.wait_until_established(&crd.subject.address).await;
        }
        Ok(all)
    }

    /// Dry-runs resources, as far as that is possible before the first is stored.
    pub async fn rehearse_all(&self, documents: &[Document]) -> Result<(), Error> {
        self.rehearsal(documents).await.map(drop)
    }

    /// What storing each resource would do, for those that can be dry-run.
    async fn rehearsal(&self, documents: &[Document]) -> Result<HashMap<Address, Applied>, Error> {
        let objects: Vec<_> = documents.iter().map(|it| it.object.clone()).collect();
        let mut seen = HashSet::new();
        let mut rehearsed = HashMap::new();
        for document in documents {
            let tried = self.rehearse(&document.object, &objects, &mut seen).await;
            if let Some(applied) = tried.map_err(|error| document.blame(error))? {
                rehearsed.insert(applied.subject.address.clone(), applied);
            }
        }
        Ok(rehearsed)
    }

    /// Annotates each Release whose inputs are about to change, so that it makes no revision while only some are
    /// stored. The Release is stored after everything that it reads, which removes the annotation.
    async fn hold_releases(&self, rehearsed: &HashMap<Address, Applied>) -> Result<(), Error> {
        let changes =
            |address: &Address| rehearsed.get(address).is_some_and(|other| other.effect != Effect::Unchanged);
        for Applied { subject, before, .. } in
            rehearsed.values().filter(|applied| applied.subject.kind() == Kind::Release)
        {
            let Some(before) = before else { continue };
            let stored = Subject { address: subject.address.clone(), object: before.clone() };
            // A stored spec that cannot be read makes no revision.
            if read_by(&stored).unwrap_or_default().iter().any(changes) {
                let hold = json!({"metadata": {"annotations": {APPLYING: Timestamp::now()}}});
                let patched = self.actor().patch(&subject.address, &hold, MANAGER).await;
                patched.map_err(|error| Error::from(error).within(&subject.address))?;
            }
        }
        Ok(())
    }

    /// Returns `None` for an object that cannot be dry-run until others of its batch are stored.
    async fn rehearse(
        &self,
        object: &Value,
        batch: &[Value],
        seen: &mut HashSet<Address>,
    ) -> Result<Option<Applied>, Error> {
        let address = match self.locate(object).await {
            Err(error) if error.kind == ErrorKind::NotFound && defines_kind(batch, object) => {
                return Ok(None);
            }
            located => located?,
        };
        if !seen.insert(address.clone()) {
            return Err(
                Error::invalid(format!("{address} is given twice")).hint("remove or rename one of them")
            );
        }
        let lacks_namespace =
            |error: &Error| error.kind == ErrorKind::NotFound && has_namespace(batch, &address.namespace);
        let lacks_account = |error: &Error| {
            error.message.contains("error looking up service account")
                && batch.iter().any(|it| it.kind() == "ServiceAccount")
        };
        match self.write(&address, object, true).await {
            Err(error) if lacks_namespace(&error) || lacks_account(&error) || is_too_soon(&error) => Ok(None),
            tried => tried.map(Some),
        }
    }

    /// Tries again while a kind that was defined a moment ago is not served, or admission does not know it yet.
    async fn write_when_served(&self, object: &Value) -> Result<Applied, Error> {
        let started = Instant::now();
        loop {
            let is_patient = started.elapsed() < NEW_KIND;
            match self.locate(object).await {
                Err(error) if is_patient && error.kind == ErrorKind::NotFound => {}
                located => match self.write(&located?, object, false).await {
                    Err(error) if is_patient && is_too_soon(&error) => {}
                    written => return written,
                },
            }
            tokio::time::sleep(PAUSE).await;
            self.cluster.discovery().forget();
        }
    }

    /// Waits for a CRD, so that the next command finds its kind served.
    async fn wait_until_established(&self, crd: &Address) {
        let is_established =
            |crd: Value| condition(&crd, "Established").is_some_and(|it| it["status"] == "True");
        let started = Instant::now();
        while started.elapsed() < NEW_KIND
            && matches!(self.get(crd).await.map(|it| it.map(is_established)), Ok(Some(false)))
        {
            tokio::time::sleep(PAUSE).await;
        }
    }

    pub(crate) async fn write(
        &self,
        address: &Address,
        object: &Value,
        dry_run: bool,
    ) -> Result<Applied, Error> {
        let before = self.get(address).await?;
        if before.as_ref().is_some_and(Object::is_terminating) {
            let error = Error::new(ErrorKind::Conflict, format!("{address} is being deleted"));
            return Err(error.hint("wait until it has gone"));
        }
        let read_at = &object["metadata"]["generation"];
        if !read_at.is_null() && before.as_ref().is_none_or(|live| live["metadata"]["generation"] != *read_at)
        {
            let error =
                Error::new(ErrorKind::Conflict, format!("{address} has been changed since it was read"));
            return Err(error.hint("look at what has changed, and try again"));
        }
        let mut wanted = placed(object, address);
        let written = match (Kind::of(&address.resource), &before) {
            (Kind::Other | Kind::Package, _) => self.put(address, wanted, None, dry_run).await,
            (_, live) => {
                if let Some(live) = live.as_ref().filter(|_| wanted.annotation(REQUESTER).is_none()) {
                    for (key, value) in
                        RECORD.into_iter().filter_map(|key| Some((key, live.annotation(key)?)))
                    {
                        wanted["metadata"]["annotations"][key] = json!(value);
                    }
                }
                self.with_requester(wanted, |wanted| self.put(address, wanted, live.as_ref(), dry_run)).await
            }
        };
        let object = written.map_err(|error| refusal(error, address, object))?;
        let effect = match &before {
            None => Effect::Created,
            Some(before) if difference(before, &object).is_empty() => Effect::Unchanged,
            Some(_) => Effect::Configured,
        };
        let subject = Subject { address: address.clone(), object };
        Ok(Applied { revision_before: subject.settled_revision(), subject, effect, before })
    }

    async fn put(
        &self,
        address: &Address,
        wanted: Value,
        over: Option<&Value>,
        dry_run: bool,
    ) -> Result<Value, Error> {
        let Some(live) = over else {
            return Ok(self
                .actor()
                .apply(address, &wanted, Apply { manager: MANAGER, dry_run })
                .await?
                .object);
        };
        let api = address.resource.api::<DynamicObject>(self.actor().client(), &address.namespace);
        let params = PatchParams { dry_run, field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        let operations = serde_json::from_value(replacement(live, &wanted))
            .map_err(|it| Error::invalid(it.to_string()))?;
        Ok(json!(
            api.patch(&address.name, &params.validation_strict(), &Patch::<()>::Json(operations)).await?
        ))
    }
}

/// Whether this is the error that admission returns for some seconds after a CRD has been applied.
fn is_too_soon(error: &Error) -> bool {
    error.message.contains("There can be a delay between when CustomResourceDefinitions are created")
}

/// The object, with the namespace of its address.
pub(crate) fn placed(object: &Value, address: &Address) -> Value {
    let mut object = object.clone();
    let namespace = Some(&address.namespace).filter(|it| !it.is_empty());
    json_patch::merge(&mut object, &json!({"metadata": {"namespace": namespace}}));
    object
}

pub(crate) fn difference(before: &Value, after: &Value) -> Changes {
    Changes::between(std::slice::from_ref(before), std::slice::from_ref(after), "", &mut Secrets::default())
}

/// A JSON Patch that replaces the spec, and those labels and annotations that came from an earlier file. Unlike an
/// update, it cannot conflict with the operator's writes.
fn replacement(live: &Value, wanted: &Value) -> Value {
    let read_at = wanted["metadata"].get("generation");
    let mut operations =
        Vec::from_iter(read_at.map(|it| json!({"op": "test", "path": "/metadata/generation", "value": it})));
    operations.push(json!({"op": "add", "path": "/spec", "value": wanted["spec"]}));
    for field in ["labels", "annotations"] {
        let pointer = |key: &str| format!("/metadata/{field}/{}", key.replace('~', "~0").replace('/', "~1"));
        let new = &wanted["metadata"][field];
        let Some(old) = live["metadata"][field].as_object() else {
            operations.extend(
                new.is_object()
                    .then(|| json!({"op": "add", "path": format!("/metadata/{field}"), "value": new})),
            );
            continue;
        };
        let was_ours = |key: &str| {
            let mut ours = live.items("/metadata/managedFields").iter().filter(|it| it["manager"] == MANAGER);
            ours.any(|it| {
                it["fieldsV1"]["f:metadata"][format!("f:{field}")].get(format!("f:{key}")).is_some()
            })
        };
        let dropped = old.keys().filter(|key| {
            let is_transient = *key == APPLYING || RECORD.contains(&key.as_str());
            new.get(key).is_none() && (read_at.is_none() && was_ours(key) || is_transient)
        });
        operations.extend(dropped.map(|key| json!({"op": "remove", "path": pointer(key)})));
        let given = new.as_object().into_iter().flatten();
        operations
            .extend(given.map(|(key, value)| json!({"op": "add", "path": pointer(key), "value": value})));
    }
    operations.into()
}

/// Rewrites the API server's refusal, which may quote the object and so the data of a Secret.
fn refusal(error: Error, address: &Address, object: &Value) -> Error {
    if error.kind == ErrorKind::Invalid
        && object.group() == GROUP
        && let Some((field, meant)) = unknown_field(object)
    {
        let explain = || format!("`kubectl explain {}.spec` lists its fields", object.kind().to_lowercase());
        let hint = meant.map_or_else(explain, |meant| format!("did you mean {meant:?}?"));
        return Error::invalid(format!("{address} has the unknown field {field}")).hint(hint);
    }
    let mut secrets = Secrets::default();
    secrets.add_object(object);
    // A refused patch is quoted whole before its cause.
    let cause =
        error.message.split_once("strict decoding error: ").map_or(&*error.message, |(_, cause)| cause);
    let cause = cause.split_once("\" is invalid: ").map_or(cause, |(_, cause)| cause);
    Error { message: secrets.message(cause), ..error }.within(address)
}

/// An object's rank in the order of applying. It comes after the objects that it may need.
fn turn(object: &Value) -> u8 {
    match Kind::named(object.group(), object.kind()) {
        _ if matches!(object.kind(), "Namespace" | "CustomResourceDefinition") => 0,
        _ if !is_custom(object.group()) => 1,
        Kind::Repository | Kind::MemberCluster | Kind::Package | Kind::ChartOperator => 2,
        _ => 3,
    }
}

pub(crate) fn has_namespace(batch: &[Value], name: &str) -> bool {
    batch.iter().any(|it| it.kind() == "Namespace" && it.name() == name)
}

/// Whether a CRD or a ChartOperator among some objects defines the kind of another.
pub(crate) fn defines_kind(batch: &[Value], object: &Value) -> bool {
    batch.iter().any(|it| {
        let defined = match it.kind() {
            "CustomResourceDefinition" => ["/spec/group", "/spec/names/kind"],
            "ChartOperator" => ["/spec/api/group", "/spec/api/kind"],
            _ => return false,
        };
        defined.map(|pointer| it.text(pointer)) == [object.group(), object.kind()]
    })
}
