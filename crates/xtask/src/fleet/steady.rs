//! The operator with a whole fleet installed: at rest, at single changes, among unrelated objects, and over a restart.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use kube::api::DynamicObject;
use kube::runtime::watcher::{self, Event};
use serde_json::json;
use windlass_cluster::{Address, Resource};

use super::audit::{AuditLog, Request};
use super::workload::Workload;
use crate::admin::{Admin, for_each, object};
use crate::operator::{Operator, USER};

const REST: Duration = Duration::from_mins(1);
const SAMPLES: usize = 100;
const STRANGERS: u32 = 10_000;
/// This is longer than a killed operator's Lease lasts.
const TAKE_OVER: Duration = Duration::from_secs(20);

pub(super) struct AtRest {
    releases: u32,
    share_of_core: f64,
    writes: usize,
    /// Sorted, in seconds.
    changes: Vec<f64>,
    restorations: Vec<f64>,
    peak_mib: f64,
    peak_among_strangers_mib: f64,
    peak_after_restart_mib: f64,
    writes_after_restart: usize,
}

pub(super) async fn measure(
    operator: &mut Operator,
    admin: &Admin,
    workload: &Workload,
) -> anyhow::Result<AtRest> {
    let writes = |requests: Vec<Request>| requests.iter().filter(|request| request.is_write()).count();
    let mut log = AuditLog::from_now(&operator.sandbox, USER)?;
    let before = operator.usage()?;
    tokio::time::sleep(REST).await;
    let share_of_core = (operator.usage()?.cpu_seconds - before.cpu_seconds) / REST.as_secs_f64();
    let writes_at_rest = writes(log.read()?);

    let mut changes = Vec::new();
    let mut restorations = Vec::new();
    for member in workload.fleet_releases().take(SAMPLES) {
        let deployment = Resource::of::<Deployment>().at(&member.namespace, &member.name);
        let change = async { admin.apply(&workload.release(&member, 2)).await.map(drop) };
        changes
            .push(time_until(admin, &deployment, change, |live| live.metadata.generation == Some(2)).await?);
    }
    for member in workload.fleet_releases().take(SAMPLES) {
        let service = Resource::of::<Service>().at(&member.namespace, &member.name);
        restorations.push(time_until(admin, &service, admin.delete(&service), |_| true).await?);
    }
    changes.sort_by(f64::total_cmp);
    restorations.sort_by(f64::total_cmp);

    let peak_mib = operator.usage()?.peak_mib;
    for_each(0..STRANGERS, async |index| {
        let (kind, field) = if index % 2 == 0 { ("Secret", "stringData") } else { ("ConfigMap", "data") };
        let data = json!({field: {"text": "x".repeat(4096)}});
        admin.apply(&object("v1", kind, "default", &format!("stranger-{index}"), data)).await.map(drop)
    })
    .await?;
    log.once_quiet()?;
    let peak_among_strangers_mib = operator.usage()?.peak_mib;

    operator.restart(&[])?;
    let writes_after_restart = writes(log.once_quiet_for(TAKE_OVER)?);
    Ok(AtRest {
        releases: workload.count,
        share_of_core,
        writes: writes_at_rest,
        changes,
        restorations,
        peak_mib,
        peak_among_strangers_mib,
        peak_after_restart_mib: operator.usage()?.peak_mib,
        writes_after_restart,
    })
}

/// The seconds from the start of a `cause` until an object is next written so that it `has_followed`.
async fn time_until(
    admin: &Admin,
    address: &Address,
    cause: impl Future<Output = anyhow::Result<()>>,
    has_followed: impl Fn(&DynamicObject) -> bool,
) -> anyhow::Result<f64> {
    let api = address.resource.api::<DynamicObject>(admin.client.client(), &address.namespace);
    let only = watcher::Config::default().fields(&format!("metadata.name={}", address.name));
    let mut events = watcher::watcher(api, only).boxed();
    while !matches!(events.try_next().await?, Some(Event::InitDone)) {}

    let started = Instant::now();
    cause.await?;
    let follow = async {
        while !matches!(events.try_next().await?, Some(Event::Apply(object)) if has_followed(&object)) {}
        anyhow::Ok(started.elapsed().as_secs_f64())
    };
    tokio::time::timeout(REST, follow).await.with_context(|| format!("{address} did not follow"))?
}

impl fmt::Display for AtRest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spread = |sorted: &[f64]| {
            let [median, high] = [50, 99].map(|rank| sorted[(sorted.len() * rank).div_ceil(100) - 1]);
            format!("{median:.2} s, {high:.2} s")
        };
        let rows = [
            ("CPU at rest", format!("{:.2}% of a core", self.share_of_core * 100.0)),
            ("Writes at rest, the Lease aside", self.writes.to_string()),
            ("One change is applied: median, 99th percentile", spread(&self.changes)),
            ("One deleted object is restored: the same", spread(&self.restorations)),
            ("Peak memory so far", format!("{:.0} MiB", self.peak_mib)),
            (
                &format!("After {STRANGERS} unrelated Secrets and ConfigMaps"),
                format!("{:.0} MiB", self.peak_among_strangers_mib),
            ),
            ("Peak memory of a new process among them", format!("{:.0} MiB", self.peak_after_restart_mib)),
            ("Its writes, the Lease aside", self.writes_after_restart.to_string()),
        ];
        write!(out, "| With {} releases | |\n|---|--:|", self.releases)?;
        rows.iter().try_for_each(|(what, figure)| write!(out, "\n| {what} | {figure} |"))
    }
}
