//! The task of one object: wait for an enqueue, wait for a worker, reconcile, and back off after an error.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::sync::watch;
use tracing::Instrument;
use windlass_api::ReconcileError;
use windlass_cluster::{Address, Enqueue};
use windlass_release::Secrets;
use windlass_task::Backoff;

use super::metrics::{KindMetrics, ReconcileResult};
use super::undecodable::report_undecodable;
use super::{Action, Controller, Decoded, ObjectKey, Patcher, Reconciler, Request, TaskPhase};

const AFTER_PANIC: Duration = Duration::from_mins(1);

pub(super) struct ObjectTask<R: Reconciler> {
    controller: Arc<Controller<R>>,
    metrics: Option<Arc<KindMetrics>>,
    key: ObjectKey,
    enqueue: Enqueue,
    enqueues: watch::Receiver<()>,
}

/// What a task keeps for one object. An object that is recreated under the same name starts afresh.
struct Tracked<R: Reconciler> {
    uid: Option<String>,
    state: R::State,
    /// Reconciles that have failed in a row.
    failures: u32,
    /// Whether a write got no answer, so that the cache may not show it.
    must_reread: bool,
}

impl<R: Reconciler> ObjectTask<R> {
    pub(super) fn new(
        controller: Arc<Controller<R>>,
        metrics: Option<Arc<KindMetrics>>,
        key: ObjectKey,
        enqueue: watch::Sender<()>,
    ) -> Self {
        let enqueues = enqueue.subscribe();
        Self { controller, metrics, key, enqueue: Arc::new(move || enqueue.send_replace(())), enqueues }
    }

    /// Ends when the object is gone, and no other of its name has taken its place.
    pub(super) async fn run(mut self) {
        let controller = Arc::clone(&self.controller);
        let ObjectKey { namespace, name } = self.key.clone();
        // A span of the highest level is shown whatever the log level is.
        let span = tracing::error_span!("reconcile", kind = controller.resource.kind, namespace, name);
        while !controller.cache.remove_if_gone(&self.key) {
            self.reconcile_until_gone().instrument(span.clone()).await;
            if let Some(last_seen) = controller.cache.take_tombstone(&self.key)
                && let Some(patcher) = self.patcher(&last_seen)
            {
                Box::pin(controller.reconciler.removed(&patcher)).instrument(span.clone()).await;
            }
        }
    }

    async fn reconcile_until_gone(&mut self) {
        let controller = Arc::clone(&self.controller);
        let uid = controller
            .cache
            .enter(&self.key, TaskPhase::Idle)
            .and_then(|object| object.metadata().uid.clone());
        let mut tracked = Tracked::<R> { uid, state: R::State::default(), failures: 0, must_reread: false };
        let namespace = self.key.namespace.clone();
        let workers_for = |object: Decoded<R::Kind>| controller.reconciler.workers(object.whole().ok()?);
        while let Some(workers) = self.enter(TaskPhase::Queued, &tracked).map(workers_for) {
            let queued = Instant::now();
            let action = match workers {
                Some((workers, priority)) => {
                    workers.run(&namespace, priority, || self.attempt(&mut tracked, queued)).await
                }
                None => Box::pin(self.attempt(&mut tracked, queued)).await,
            };
            if self.enter(TaskPhase::Idle, &tracked).is_none() {
                return;
            }
            let delay = match action {
                Action::AwaitChange => Duration::MAX,
                Action::RequeueAfter(delay) => delay,
            };
            let _ = tokio::time::timeout(delay, self.enqueues.changed()).await;
        }
    }

    /// Returns the newest copy of the tracked object, unless it is gone.
    fn enter(&self, phase: TaskPhase, tracked: &Tracked<R>) -> Option<Decoded<R::Kind>> {
        self.controller.cache.enter(&self.key, phase).filter(|object| object.metadata().uid == tracked.uid)
    }

    /// Makes one reconcile, and decides when the next is due.
    async fn attempt(&mut self, tracked: &mut Tracked<R>, queued: Instant) -> Action {
        let started = Instant::now();
        self.enqueues.mark_unchanged();
        let Some(object) = self.enter(TaskPhase::Running(started), tracked) else {
            return Action::AwaitChange;
        };
        let reconcile = self.reconcile(object, tracked, started - queued);
        let (result, action) = match AssertUnwindSafe(reconcile).catch_unwind().await {
            Ok(Ok(action)) => {
                tracked.failures = 0;
                (ReconcileResult::Succeeded(action), action)
            }
            Ok(Err(error)) => {
                tracked.failures = tracked.failures.saturating_add(1);
                let backoff =
                    Backoff::new(R::INITIAL_BACKOFF, R::MAX_BACKOFF.min(self.controller.runtime.max_backoff));
                tracing::error!(reason = %error.reason, error = Secrets::default().message(&error.message), "Reconciler error");
                (ReconcileResult::Failed, Action::RequeueAfter(backoff.delay_after(tracked.failures)))
            }
            Err(_) => {
                tracked.state = R::State::default();
                tracked.must_reread = true;
                (ReconcileResult::Panicked, Action::RequeueAfter(AFTER_PANIC))
            }
        };
        tracing::debug!(?action, took = ?started.elapsed(), "reconciled");
        self.metrics.as_ref().inspect(|metrics| metrics.observe(result, started.elapsed()));
        action
    }

    async fn reconcile(
        &self,
        mut object: Decoded<R::Kind>,
        tracked: &mut Tracked<R>,
        queued_for: Duration,
    ) -> Result<Action, ReconcileError> {
        let Controller { runtime, cache, reconciler, .. } = &*self.controller;
        if tracked.must_reread {
            let live = runtime.cluster.own().get(&self.address()).await?.and_then(Decoded::new);
            let Some(live) = live.filter(|live| live.metadata().uid == tracked.uid) else {
                return Ok(Action::AwaitChange);
            };
            cache.record_write(&self.key, live.clone());
            tracked.must_reread = false;
            object = live;
        }
        if object.readable_part().is_some_and(|object| !reconciler.is_responsible_for(object)) {
            tracked.state = R::State::default();
            return Ok(Action::AwaitChange);
        }
        let Some(patcher) =
            self.patcher(&object).filter(|_| object.whole().is_ok() || R::RECONCILES_READABLE_PART)
        else {
            tracked.state = R::State::default();
            object.readable_part().inspect(|part| reconciler.became_undecodable(part));
            report_undecodable(runtime, &self.address(), R::may_orphan).await?;
            return Ok(Action::AwaitChange);
        };
        let enqueues = self.enqueues.clone();
        let request = Request { patcher: &patcher, enqueue: &self.enqueue, queued_for, cache, enqueues };
        let result = reconciler.reconcile(&request, &mut tracked.state).await;
        let (latest, write_error) = patcher.finish();
        tracked.must_reread = latest.is_none();
        if let Some(latest) = latest {
            cache.record_write(&self.key, latest);
        }
        // A reconciler may carry on after a failed write, as the release engine does. It still counts as an error.
        match write_error {
            Some(error) => Err(error.report(runtime, &self.address(), tracked.failures).await),
            None => result,
        }
    }

    fn patcher(&self, object: &Decoded<R::Kind>) -> Option<Patcher<R::Kind>> {
        Patcher::new(&self.controller.runtime, self.address(), object)
    }

    fn address(&self) -> Address {
        self.controller.resource.at(&self.key.namespace, &self.key.name)
    }
}
