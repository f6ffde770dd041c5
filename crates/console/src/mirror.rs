//! Every object of one kind, kept current by a watch, so that a list costs the API server nothing.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::StatusCode;
use futures::StreamExt;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::{self, Event, watcher};
use maud::{Markup, html};
use serde_json::Value;
use tokio::sync::{broadcast, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use windlass_client::Session;
use windlass_cluster::{ApiError, Resource};

use crate::reply::{Problem, Result};
use crate::widgets::{Tone, callout};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How often the API server is asked for a sign of life, and how long it has to give one.
const PULSE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(20);

/// By namespace and name.
type Items<T> = BTreeMap<(String, String), Arc<T>>;

/// The namespace and name of the object that has changed, unless any may have.
pub(crate) type Change = Option<(String, String)>;

/// What the mirrors of one console share.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) session: Session,
    /// The one namespace to watch, if the user named one.
    pub(crate) namespace: Option<String>,
    pub(crate) changes: broadcast::Sender<Change>,
}

/// It starts to watch when it is first read, and stops when it is dropped.
pub(crate) struct Reflector<T> {
    watch: Watch<T>,
    task: OnceLock<JoinSet<()>>,
}

#[derive(Clone)]
struct Watch<T> {
    source: Source,
    resource: Arc<Resource>,
    /// Makes of an object what pages need.
    digest: fn(Value) -> Option<T>,
    latest: watch::Sender<Reflection<T>>,
}

/// A mirror's content at one moment.
#[derive(Clone)]
pub(crate) struct Reflection<T> {
    /// `None` until a list has succeeded.
    items: Option<Arc<Items<T>>>,
    /// The namespace that it is confined to.
    namespace: Option<String>,
    trouble: Option<Problem>,
}

impl<T> Reflection<T> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.items.iter().flat_map(|items| items.values()).map(|item| &**item)
    }

    /// The namespace that it is confined to, if there is one.
    pub(crate) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub(crate) fn scope(&self) -> Markup {
        html! { @if let Some(namespace) = &self.namespace { span.tag { "Only in the namespace " (namespace) } } }
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.trouble.is_some()
    }

    /// A warning, while the content is not being kept current.
    pub(crate) fn staleness(&self) -> Markup {
        html! {
            @if let Some(trouble) = &self.trouble {
                div #stale role="alert" { (callout(Tone::Held, "This may be out of date", trouble.details())) }
            }
        }
    }
}

impl<T: Clone + Send + Sync + 'static> Reflector<T> {
    pub(crate) fn new(source: &Source, resource: Arc<Resource>, digest: fn(Value) -> Option<T>) -> Self {
        let latest = watch::Sender::new(Reflection { items: None, namespace: None, trouble: None });
        Self { watch: Watch { source: source.clone(), resource, digest, latest }, task: OnceLock::new() }
    }

    /// From now on, a change to this kind wakes live pages.
    pub(crate) fn start(&self) {
        self.task.get_or_init(|| JoinSet::from_iter([self.watch.clone().run()]));
    }

    pub(crate) async fn read(&self) -> Result<Reflection<T>> {
        self.start();
        let mut latest = self.watch.latest.subscribe();
        let answered = latest.wait_for(|it| it.items.is_some() || it.trouble.is_some());
        let Ok(Ok(reflection)) = timeout(PATIENCE, answered).await else {
            return Err(Problem::new(StatusCode::BAD_GATEWAY, "The API server has not answered yet"));
        };
        match &*reflection {
            Reflection { items: None, trouble: Some(trouble), .. } => Err(trouble.clone()),
            reflection => Ok(reflection.clone()),
        }
    }
}

impl<T: Clone> Watch<T> {
    async fn run(self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            let followed = tokio::select! {
                followed = self.follow_what_is_allowed() => followed,
                () = self.silence() => Err(ApiError::NoAnswer("it has fallen silent".into()).into()),
            };
            if let Err(trouble) = followed {
                self.update(None, |it| it.trouble = Some(trouble));
            }
            pause =
                if started.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            sleep(pause).await;
        }
    }

    /// Ends when the API server stops answering. Where packets are lost, a watch looks merely quiet for minutes.
    async fn silence(&self) {
        let client = self.source.session.actor().client();
        loop {
            sleep(PULSE).await;
            if timeout(PULSE, client.apiserver_version()).await.is_err() {
                return;
            }
        }
    }

    async fn follow_what_is_allowed(&self) -> Result<()> {
        let Source { session, namespace, .. } = &self.source;
        let mut followed = self.follow(namespace.as_deref()).await;
        if namespace.is_none() && followed.as_ref().is_err_and(ApiError::is_forbidden) {
            followed = self.follow(Some(session.namespace())).await;
        }
        followed.map_err(|error| {
            let hint =
                "If your rights are in another namespace, start the console with `windlass ui -n NAMESPACE`.";
            if error.is_forbidden() { Problem::from(error).hint(hint) } else { error.into() }
        })
    }

    /// Lists, and watches until that breaks. Only a list can fail: the next one makes up for a broken watch.
    async fn follow(&self, namespace: Option<&str>) -> Result<(), ApiError> {
        let api = self.resource.api(self.source.session.actor().client(), namespace.unwrap_or_default());
        let mut events = watcher::<DynamicObject>(api, watcher::Config::default()).boxed();
        let mut listed = Items::new();
        loop {
            match events.next().await {
                Some(Ok(Event::Init)) => listed.clear(),
                Some(Ok(Event::InitApply(object))) => self.put(&mut listed, &object),
                Some(Ok(Event::InitDone)) => self.update(None, |it| {
                    let items = Some(Arc::new(std::mem::take(&mut listed)));
                    *it = Reflection { items, namespace: namespace.map(String::from), trouble: None };
                }),
                Some(Ok(Event::Apply(object))) => self.edit(&object, |items| self.put(items, &object)),
                Some(Ok(Event::Delete(object))) => {
                    self.edit(&object, |items| drop(items.remove(&key(&object))));
                }
                Some(Err(watcher::Error::InitialListFailed(error))) => return Err(error.into()),
                Some(Err(_)) | None => return Ok(()),
            }
        }
    }

    fn put(&self, items: &mut Items<T>, object: &DynamicObject) {
        match serde_json::to_value(object).ok().and_then(self.digest) {
            Some(item) => items.insert(key(object), Arc::new(item)),
            None => items.remove(&key(object)),
        };
    }

    fn edit(&self, object: &DynamicObject, edit: impl FnOnce(&mut Items<T>)) {
        self.update(Some(key(object)), |it| edit(Arc::make_mut(it.items.get_or_insert_default())));
    }

    fn update(&self, change: Change, update: impl FnOnce(&mut Reflection<T>)) {
        self.latest.send_modify(update);
        // No page may be open.
        let _ = self.source.changes.send(change);
    }
}

fn key(object: &DynamicObject) -> (String, String) {
    (object.namespace().unwrap_or_default(), object.name_any())
}
