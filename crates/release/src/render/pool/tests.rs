use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc as std_mpsc;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use windlass_task::Workers;
use windlass_template::supervisor::{self, StepReporter};
use windlass_template::{Dialect, Options, Renderer, Set, Template, Value};

use super::*;

const SMALL: Capacity = Capacity {
    short_renders: 2,
    costly_renders: 2,
    slow_lookups: 2,
    short_steps: 100_000,
    short_lookup_time: Duration::ZERO,
    allowance: 10,
    shared_memory: 200,
};

#[derive(Debug, PartialEq)]
enum Event {
    Running,
    Interrupted,
}

/// A render that asks for some resources, and then keeps them until it is told to finish.
struct Render {
    task: JoinHandle<()>,
    events: mpsc::UnboundedReceiver<Event>,
    finish: std_mpsc::Sender<()>,
}

impl Render {
    fn start(pool: &Arc<RenderPool>, namespace: &'static str, usage: Usage) -> Self {
        let (report, events) = mpsc::unbounded_channel();
        let (finish, finished) = std_mpsc::channel();
        let finished = Mutex::new(finished);
        let work = move |_: &Attempt| {
            let has_resources = supervisor::reserve(usage.bytes).is_ok()
                && StepReporter::default().advance_to(usage.steps).is_ok();
            let _ = report.send(if has_resources { Event::Running } else { Event::Interrupted });
            if has_resources {
                let _ = finished.lock().recv();
            }
        };
        let pool = Arc::clone(pool);
        Self { task: tokio::spawn(async move { pool.run(namespace, work).await }), events, finish }
    }

    async fn expect(mut self, event: Event) -> Self {
        assert_eq!(self.events.recv().await, Some(event));
        self
    }

    async fn finish(self) {
        drop(self.finish);
        self.task.await.unwrap();
    }
}

const fn bytes(bytes: usize) -> Usage {
    Usage { steps: 0, bytes }
}

const COSTLY: Usage = Usage { steps: 1_000_000, bytes: 0 };

fn roomy_pool() -> Arc<RenderPool> {
    RenderPool::new(Capacity { short_renders: 16, ..SMALL })
}

#[tokio::test]
async fn a_render_waits_for_memory_and_then_runs_to_its_end() {
    let pool = roomy_pool();
    let first = Render::start(&pool, "shop", bytes(1000)).expect(Event::Running).await;
    let second = Render::start(&pool, "shop", bytes(1000)).expect(Event::Interrupted).await;

    first.finish().await;

    second.expect(Event::Running).await.finish().await;
}

#[tokio::test]
async fn a_render_that_fits_in_shared_memory_does_not_wait_for_a_large_one() {
    let pool = roomy_pool();
    let _large = Render::start(&pool, "blog", bytes(1000)).expect(Event::Running).await;
    let first = Render::start(&pool, "shop", bytes(110)).expect(Event::Running).await;
    let second = Render::start(&pool, "shop", bytes(40)).expect(Event::Interrupted).await;

    first.finish().await;

    second.expect(Event::Running).await.finish().await;
}

#[tokio::test]
async fn a_namespace_gets_half_of_the_shared_memory_and_a_small_render_needs_none() {
    let pool = roomy_pool();
    let mut running = Vec::new();
    for (namespace, size) in [("shop", 1000), ("shop", 110)] {
        running.push(Render::start(&pool, namespace, bytes(size)).expect(Event::Running).await);
    }
    let over_its_half = Render::start(&pool, "shop", bytes(11)).expect(Event::Interrupted).await;
    for (namespace, size) in [("blog", 110), ("wiki", 10)] {
        running.push(Render::start(&pool, namespace, bytes(size)).expect(Event::Running).await);
    }
    let over_the_total = Render::start(&pool, "wiki", bytes(11)).expect(Event::Interrupted).await;

    futures::future::join_all(running.into_iter().chain([over_its_half, over_the_total]).map(Render::finish))
        .await;

    assert!(pool.shared_memory.lock().is_empty());
}

#[tokio::test]
async fn costly_renders_of_one_namespace_leave_a_core_and_the_short_lane_free() {
    let pool = RenderPool::new(SMALL);
    let _first = Render::start(&pool, "shop", COSTLY).expect(Event::Running).await;
    let _second = Render::start(&pool, "shop", COSTLY).expect(Event::Interrupted).await;

    let _other = Render::start(&pool, "blog", COSTLY).expect(Event::Running).await;

    for namespace in ["shop", "wiki"] {
        Render::start(&pool, namespace, bytes(0)).expect(Event::Running).await.finish().await;
    }
}

#[tokio::test]
async fn a_render_that_is_dropped_while_it_waits_never_starts_again() {
    let pool = roomy_pool();
    let first = Render::start(&pool, "shop", bytes(1000)).expect(Event::Running).await;
    let mut waiting = Render::start(&pool, "shop", bytes(1000)).expect(Event::Interrupted).await;

    waiting.task.abort();

    assert_eq!(waiting.events.recv().await, None);
    first.finish().await;
    Render::start(&pool, "shop", bytes(1000)).expect(Event::Running).await.finish().await;
}

#[tokio::test]
async fn dropping_the_future_stops_a_template_that_would_never_end() {
    let (report, mut reports) = mpsc::unbounded_channel();
    let render = tokio::spawn(within_render_limits("shop", move || {
        let mut set = Set::new();
        let source = r#"{{ range 1000000000000 }}{{ $_ := genPrivateKey "ecdsa" }}{{ end }}"#;
        set.add(&Template::parse("main", source, Dialect::Helm4).unwrap());
        let mut options = Options::default();
        options.limits.steps = usize::MAX;
        report.send("started".to_owned()).unwrap();
        let error = Renderer::new(&set, options).render("main", &Value::Nil).unwrap_err();
        report.send(error.to_string()).unwrap();
    }));
    reports.recv().await;

    render.abort();

    assert!(reports.recv().await.unwrap().ends_with("the render was interrupted"));
}

#[tokio::test]
async fn renders_that_wait_for_lookups_hold_no_cpu_permit_and_can_be_cancelled() {
    let pool = RenderPool::new(SMALL);
    let (report, mut reports) = mpsc::unbounded_channel();
    let mut blocked = Vec::new();
    for namespace in ["shop", "blog"] {
        let pool = Arc::clone(&pool);
        let report = report.clone();
        let work = move |attempt: &Attempt| {
            StepReporter::default().advance_to(COSTLY.steps).unwrap();
            report.send(None).unwrap();
            report.send(attempt.wait_for(std::future::pending::<()>()).err()).unwrap();
        };
        blocked.push(tokio::spawn(async move { pool.run(namespace, work).await }));
        reports.recv().await;
    }

    pool.run("wiki", |_| StepReporter::default().advance_to(COSTLY.steps)).await.unwrap();

    for render in blocked {
        render.abort();
        assert_eq!(reports.recv().await, Some(Some(Interrupted)));
    }
}

#[tokio::test]
async fn renders_that_need_every_permit_all_finish_after_a_few_attempts() {
    let pool = RenderPool::new(SMALL);
    let render = async |namespace: &str| {
        let attempts = AtomicUsize::new(0);
        let work = move |attempt: &Attempt| {
            let attempts = attempts.fetch_add(1, Ordering::Relaxed) + 1;
            StepReporter::default().advance_to(COSTLY.steps)?;
            attempt.wait_for(tokio::time::sleep(Duration::from_millis(3)))?;
            supervisor::reserve(1000).map(|()| attempts)
        };
        pool.run(namespace, work).await.unwrap()
    };

    let attempts =
        futures::future::join_all(["shop", "blog", "wiki"].repeat(8).into_iter().map(render)).await;

    assert!(attempts.iter().all(|attempts| *attempts <= 4), "{attempts:?}");
}

#[tokio::test]
async fn a_long_render_frees_its_worker() {
    let pool = RenderPool::new(SMALL);
    let workers = Workers::new(1);
    let (finish, finished) = std_mpsc::channel();
    let finished = Mutex::new(finished);
    let render = workers.run("shop", Priority::New, || pool.run("shop", move |_| finished.lock().recv()));
    let other = workers.run("shop", Priority::New, async || finish.send("done").unwrap());

    let (output, ()) = tokio::join!(biased; render, other);

    assert_eq!(output, Ok("done"));
}
