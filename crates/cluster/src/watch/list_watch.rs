//! Lists a kind, and then watches it for as long as the stream is polled.
//!
//! `kube`'s watcher is not used, because it does not say when a broken watch has resumed, and because it parses every
//! page on the async thread.

use std::fmt::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use windlass_task::Backoff;

use super::WatchTracker;
use crate::client::{JSON, METADATA, METADATA_LIST, decode_with};
use crate::pages::Pages;
use crate::resource::escape;
use crate::{ApiError, Cluster, Object, Resource};

/// The API server ends a watch after this long, so a connection that stays silent for longer is dead.
pub(crate) const WATCH_TIMEOUT: Duration = Duration::from_secs(290);
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
/// A watch that has lasted this long resets the back-off.
const STABLE_AFTER: Duration = Duration::from_secs(5);

/// Which objects to list and watch. [`Cluster::watch`] makes one.
#[derive(Clone)]
#[must_use]
pub struct ListWatch {
    cluster: Cluster,
    resource: Arc<Resource>,
    namespace: String,
    /// The selectors, as the start of a query.
    selectors: String,
    is_metadata_only: bool,
}

/// What a [`ListWatch`] reports.
#[derive(Debug)]
pub enum WatchEvent<T> {
    /// All objects that exist. This comes first, and again if the watch cannot resume where it broke.
    Listed(Vec<T>),
    /// An object was created or changed.
    Applied(T),
    /// An object was deleted, or no longer matches the selectors.
    Deleted(T),
    /// The list or the watch failed, and will be retried with back-off. The failure has been logged.
    Failed(ApiError),
    /// The watch runs again after a failure. The events that it missed come next.
    Resumed,
}

/// Turns an object into what the caller keeps of it, if anything. It may run on a blocking thread.
type Convert<T> = Arc<dyn Fn(Value) -> Option<T> + Send + Sync>;

type Lines = BoxStream<'static, Result<Bytes, ApiError>>;

impl ListWatch {
    pub(crate) fn new(cluster: Cluster, resource: Arc<Resource>) -> Self {
        Self {
            cluster,
            resource,
            namespace: String::new(),
            selectors: String::new(),
            is_metadata_only: false,
        }
    }

    /// Keeps to one namespace. An empty name stands for all.
    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self }
    }

    /// Keeps to the objects that match a label selector.
    pub fn labels(mut self, selector: &str) -> Self {
        let _ = write!(self.selectors, "labelSelector={}&", escape(selector));
        self
    }

    /// Keeps to the object of this name.
    pub fn name(mut self, name: &str) -> Self {
        let _ = write!(self.selectors, "fieldSelector=metadata.name%3D{}&", escape(name));
        self
    }

    /// Asks for each object's metadata alone.
    pub fn metadata_only(self) -> Self {
        Self { is_metadata_only: true, ..self }
    }

    /// An endless stream of events. Objects for which `convert` gives `None` are left out.
    pub fn stream<T: Send + 'static>(
        self,
        convert: impl Fn(Value) -> Option<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, WatchEvent<T>> {
        let watcher = Watcher {
            convert: self.with_kind(convert),
            health: self.cluster.track_watch(&self.resource),
            list_watch: self,
            version: None,
            lines: None,
            backoff: RETRY,
            attempt_started: None,
            has_failed: false,
        };
        stream::unfold(watcher, |mut watcher| async { Some((watcher.next().await, watcher)) }).boxed()
    }

    /// Lists once, a page at a time, and calls `act` with each object that `convert` keeps.
    pub async fn for_each<T: Send + 'static>(
        self,
        convert: impl Fn(Value) -> Option<T> + Send + Sync + 'static,
        act: impl FnMut(T),
    ) -> Result<(), ApiError> {
        self.list_pages(&self.with_kind(convert), act).await.map(drop)
    }

    /// Items of a list, and objects that are only metadata, do not name their own kind.
    fn with_kind<T>(&self, convert: impl Fn(Value) -> Option<T> + Send + Sync + 'static) -> Convert<T> {
        let resource = Arc::clone(&self.resource);
        Arc::new(move |mut object| {
            let fields = object.as_object_mut()?;
            fields.insert("apiVersion".into(), json!(resource.api_version()));
            fields.insert("kind".into(), json!(resource.kind));
            convert(object)
        })
    }

    fn url(&self) -> String {
        format!("{}?{}", self.resource.path(&self.namespace), self.selectors)
    }

    /// Returns the resource version to watch from.
    async fn list_pages<T: Send + 'static>(
        &self,
        convert: &Convert<T>,
        mut act: impl FnMut(T),
    ) -> Result<String, ApiError> {
        let client = self.cluster.own();
        let accept = if self.is_metadata_only { METADATA_LIST } else { JSON };
        let mut pages = Pages::new(&client, self.url(), accept);
        let convert_all = || {
            let convert = Arc::clone(convert);
            move |items: Vec<Value>| items.into_iter().filter_map(&*convert).collect::<Vec<_>>()
        };
        while let Some(page) = pages.next(convert_all()).await? {
            page.into_iter().for_each(&mut act);
        }
        Ok(pages.into_envelope().version().to_owned())
    }

    async fn open(&self, version: &str) -> Result<Lines, ApiError> {
        let url = format!(
            "{}watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
            self.url(),
            WATCH_TIMEOUT.as_secs(),
            escape(version),
        );
        let accept = if self.is_metadata_only { METADATA } else { JSON };
        Ok(self.cluster.own().read_lines(&url, accept).await?.boxed())
    }
}

/// The state of a running [`ListWatch`].
struct Watcher<T> {
    list_watch: ListWatch,
    convert: Convert<T>,
    health: WatchTracker,
    /// The resource version to resume from. With `None`, a list comes first.
    version: Option<String>,
    /// The open watch, if there is one.
    lines: Option<Lines>,
    backoff: Backoff,
    /// When the last attempt began, if the next has to wait for the back-off.
    attempt_started: Option<Instant>,
    has_failed: bool,
}

impl<T: Send + 'static> Watcher<T> {
    async fn next(&mut self) -> WatchEvent<T> {
        loop {
            let step = match self.lines.take() {
                Some(lines) => self.read(lines).await,
                None => self.connect().await,
            };
            match step {
                Ok(Some(event)) => return event,
                Ok(None) => {}
                Err(error) => {
                    self.has_failed = true;
                    self.version.take_if(|_| needs_new_list(&error));
                    self.health.failed(&error);
                    return WatchEvent::Failed(error);
                }
            }
        }
    }

    /// Lists if that is needed, and otherwise opens the watch.
    async fn connect(&mut self) -> Result<Option<WatchEvent<T>>, ApiError> {
        if let Some(started) = self.attempt_started {
            if started.elapsed() >= STABLE_AFTER {
                self.backoff.reset();
            }
            tokio::time::sleep(self.backoff.next_delay()).await;
        }
        self.attempt_started = Some(Instant::now());
        let Some(version) = &self.version else {
            let mut items = Vec::new();
            self.version = Some(self.list_watch.list_pages(&self.convert, |item| items.push(item)).await?);
            self.attempt_started = None;
            self.has_failed = false;
            return Ok(Some(WatchEvent::Listed(items)));
        };
        self.lines = Some(self.list_watch.open(version).await?);
        self.health.opened();
        Ok(std::mem::take(&mut self.has_failed).then_some(WatchEvent::Resumed))
    }

    async fn read(&mut self, mut lines: Lines) -> Result<Option<WatchEvent<T>>, ApiError> {
        let Some(line) = lines.try_next().await? else { return Ok(None) };
        let convert = Arc::clone(&self.convert);
        let (event, version) = decode_with(line, move |line| read_event(line, &convert)).await??;
        self.version = Some(version);
        self.lines = Some(lines);
        Ok(event)
    }
}

/// Returns the event that a line of a watch stands for, if any, and the resource version to resume from.
fn read_event<T>(mut line: Value, convert: &Convert<T>) -> Result<(Option<WatchEvent<T>>, String), ApiError> {
    let object = line.get_mut("object").map(Value::take).unwrap_or_default();
    let version = object.version().to_owned();
    let event = match line.text("/type") {
        "ADDED" | "MODIFIED" => convert(object).map(WatchEvent::Applied),
        "DELETED" => convert(object).map(WatchEvent::Deleted),
        "BOOKMARK" => None,
        _ => {
            let unknown = |_| ApiError::NoAnswer("the watch sent something that is not an event".into());
            return Err(serde_json::from_value(object).map_or_else(unknown, ApiError::Refused));
        }
    };
    Ok((event, version))
}

/// Whether resuming the watch would fail in the same way.
///
/// The server answers 410 for a resource version that has been compacted, 504 for one that it has not reached, as after
/// a restore of etcd, and 500 for an event that it cannot encode. A caller who may only list gets 403.
fn needs_new_list(error: &ApiError) -> bool {
    error.is_answer_too_large() || matches!(error.code(), Some(400 | 403 | 404 | 410 | 500 | 504))
}
