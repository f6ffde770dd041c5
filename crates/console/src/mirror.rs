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
use tokio::sync::watch;
use tokio::task::JoinSet;
use windlass_client::Session;
use windlass_cluster::{ApiError, Resource};

use crate::reply::{Problem, Result};
use crate::widgets::{Tone, callout};

const RETRY: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(20);

/// By namespace and name.
type Items<T> = BTreeMap<(String, String), Arc<T>>;

/// What the mirrors of one console share.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) session: Session,
    /// The one namespace to watch, if the user named one.
    pub(crate) namespace: Option<String>,
    pub(crate) changes: watch::Sender<()>,
}

/// It starts to watch when it is first read, and stops when it is dropped.
pub(crate) struct Mirror<T> {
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

    pub(crate) fn scope(&self) -> Markup {
        html! { @if let Some(namespace) = &self.namespace { span.tag { "Only in the namespace " (namespace) } } }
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

impl<T: Clone + Send + Sync + 'static> Mirror<T> {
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
        let Ok(Ok(reflection)) = tokio::time::timeout(PATIENCE, answered).await else {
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
        let Source { session, namespace, .. } = &self.source;
        loop {
            let mut followed = self.follow(namespace.as_deref()).await;
            if namespace.is_none() && followed.as_ref().is_err_and(ApiError::is_forbidden) {
                followed = self.follow(Some(session.namespace())).await;
            }
            if let Err(error) = followed {
                self.update(|it| it.trouble = Some(error.into()));
            }
            tokio::time::sleep(RETRY).await;
        }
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
                Some(Ok(Event::InitDone)) => self.update(|it| {
                    let items = Some(Arc::new(std::mem::take(&mut listed)));
                    *it = Reflection { items, namespace: namespace.map(String::from), trouble: None };
                }),
                Some(Ok(Event::Apply(object))) => self.edit(|items| self.put(items, &object)),
                Some(Ok(Event::Delete(object))) => self.edit(|items| drop(items.remove(&key(&object)))),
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

    fn edit(&self, edit: impl FnOnce(&mut Items<T>)) {
        self.update(|it| edit(Arc::make_mut(it.items.get_or_insert_default())));
    }

    fn update(&self, update: impl FnOnce(&mut Reflection<T>)) {
        self.latest.send_modify(update);
        self.source.changes.send_replace(());
    }
}

fn key(object: &DynamicObject) -> (String, String) {
    (object.namespace().unwrap_or_default(), object.name_any())
}
