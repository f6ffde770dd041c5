//! Every object of one kind, kept current by a watch, so that a list costs the API server nothing.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::StatusCode;
use futures::StreamExt;
use futures::stream::BoxStream;
use maud::{Markup, html};
use serde_json::Value;
use tokio::sync::{broadcast, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use windlass_client::Session;
use windlass_cluster::{ApiError, Object, Resource, WatchEvent};

use crate::reply::{Problem, Result};
use crate::widgets::{Tone, callout};

/// How often the API server is probed, and how long it has to answer.
const PROBE_PERIOD: Duration = Duration::from_secs(10);
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(20);

/// An object's namespace and name.
type ObjectName = (String, String);
type Items<T> = BTreeMap<ObjectName, Arc<T>>;

/// The namespace and name of the object that has changed, unless any may have.
pub(crate) type Change = Option<(String, String)>;

/// What the reflectors of one console share.
#[derive(Clone)]
pub(crate) struct ReflectorContext {
    pub(crate) session: Session,
    /// The one namespace to watch, if the user named one.
    pub(crate) namespace: Option<String>,
    pub(crate) changes: broadcast::Sender<Change>,
}

/// A cache of one kind. Its watch starts when it is first read, and stops when it is dropped.
pub(crate) struct Reflector<T> {
    watch: Watch<T>,
    task: OnceLock<JoinSet<()>>,
}

#[derive(Clone)]
struct Watch<T> {
    context: ReflectorContext,
    resource: Arc<Resource>,
    /// Turns an object into what the pages need of it.
    convert: fn(Value) -> Option<T>,
    latest: watch::Sender<Snapshot<T>>,
}

/// A reflector's content at one moment.
#[derive(Clone)]
pub(crate) struct Snapshot<T> {
    /// `None` until a list has succeeded.
    items: Option<Arc<Items<T>>>,
    /// The namespace that it is confined to.
    namespace: Option<String>,
    error: Option<Problem>,
}

impl<T> Snapshot<T> {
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
        self.error.is_some()
    }

    /// A warning, while the content is not being kept current.
    pub(crate) fn staleness(&self) -> Markup {
        html! {
            @if let Some(error) = &self.error {
                div #stale role="alert" { (callout(Tone::Warning, "This may be out of date", error.details())) }
            }
        }
    }
}

impl<T: Clone + Send + Sync + 'static> Reflector<T> {
    pub(crate) fn new(
        context: &ReflectorContext,
        resource: Arc<Resource>,
        convert: fn(Value) -> Option<T>,
    ) -> Self {
        let latest = watch::Sender::new(Snapshot { items: None, namespace: None, error: None });
        Self { watch: Watch { context: context.clone(), resource, convert, latest }, task: OnceLock::new() }
    }

    /// From now on, a change to this kind refreshes open pages.
    pub(crate) fn start(&self) {
        self.task.get_or_init(|| JoinSet::from_iter([self.watch.clone().run()]));
    }

    pub(crate) async fn read(&self) -> Result<Snapshot<T>> {
        self.start();
        let mut latest = self.watch.latest.subscribe();
        let answered = latest.wait_for(|snapshot| snapshot.items.is_some() || snapshot.error.is_some());
        let Ok(Ok(snapshot)) = timeout(FIRST_LIST_TIMEOUT, answered).await else {
            return Err(Problem::new(StatusCode::BAD_GATEWAY, "The API server has not answered yet"));
        };
        match &*snapshot {
            Snapshot { items: None, error: Some(error), .. } => Err(error.clone()),
            snapshot => Ok(snapshot.clone()),
        }
    }
}

impl<T: Clone + Send + Sync + 'static> Watch<T> {
    async fn run(self) {
        loop {
            tokio::select! {
                () = self.watch_what_is_allowed() => {}
                () = self.until_server_is_silent() => {}
            }
            self.fail(ApiError::NoAnswer("it has fallen silent".into()));
        }
    }

    /// Where packets are lost, a watch looks merely quiet for minutes, so the server is probed beside it.
    async fn until_server_is_silent(&self) {
        let client = self.context.session.cluster().own().client();
        loop {
            sleep(PROBE_PERIOD).await;
            if timeout(PROBE_PERIOD, client.apiserver_version()).await.is_err() {
                return;
            }
        }
    }

    /// A user who may not list the whole cluster sees their own namespace.
    async fn watch_what_is_allowed(&self) {
        let ReflectorContext { session, namespace, .. } = &self.context;
        let mut namespace = namespace.as_deref();
        let mut events = self.events(namespace);
        while let Some(event) = events.next().await {
            match event {
                WatchEvent::Listed(listed) => self.update(None, |snapshot| {
                    let items = listed.into_iter().filter_map(|(key, item)| Some((key, Arc::new(item?))));
                    let items = Some(Arc::new(items.collect()));
                    *snapshot = Snapshot { items, namespace: namespace.map(String::from), error: None };
                }),
                WatchEvent::Applied((key, item)) => self.set(key, item),
                WatchEvent::Deleted((key, _)) => self.set(key, None),
                WatchEvent::Failed(error) if error.is_forbidden() && namespace.is_none() => {
                    namespace = Some(session.namespace());
                    events = self.events(namespace);
                }
                WatchEvent::Failed(error) => self.fail(error),
                WatchEvent::Resumed => self.update(None, |snapshot| snapshot.error = None),
            }
        }
    }

    fn events(&self, namespace: Option<&str>) -> BoxStream<'static, WatchEvent<(ObjectName, Option<T>)>> {
        let convert = self.convert;
        let watch =
            self.context.session.cluster().watch(&self.resource).namespace(namespace.unwrap_or_default());
        watch.stream(move |object| {
            Some(((object.namespace().to_owned(), object.name().to_owned()), convert(object)))
        })
    }

    fn fail(&self, error: ApiError) {
        let hint =
            "If your rights are in another namespace, start the console with `windlass ui -n NAMESPACE`.";
        let problem = if error.is_forbidden() { Problem::from(error).hint(hint) } else { error.into() };
        self.update(None, |snapshot| snapshot.error = Some(problem));
    }

    fn set(&self, key: ObjectName, item: Option<T>) {
        self.update(Some(key.clone()), |snapshot| {
            let items = Arc::make_mut(snapshot.items.get_or_insert_default());
            match item {
                Some(item) => items.insert(key, Arc::new(item)),
                None => items.remove(&key),
            };
        });
    }

    fn update(&self, change: Change, update: impl FnOnce(&mut Snapshot<T>)) {
        self.latest.send_modify(update);
        // This fails only if no page is open.
        let _ = self.context.changes.send(change);
    }
}
