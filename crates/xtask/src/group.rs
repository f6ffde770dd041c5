//! `cargo xtask bench group`.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::Args;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use windlass_api::service_group::{Application, ServiceGroup, ServiceGroupSpec};
use windlass_bundle::step::STEP;
use windlass_services::Group;
use windlass_testkit::script;

use crate::measure::median;
use crate::operator::Operator;
use crate::workspace::Binary;

const LAYERS: usize = 10;
const TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Args)]
pub(crate) struct Groups {
    #[command(flatten)]
    binary: Binary,
}

impl Groups {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let windlass = self.binary.path()?;
        println!("| Services | Time per service, against 50 |\n|--:|--:|");
        let sizes = [50, 100, 200, 400];
        let times = sizes.map(seconds_per_service).into_iter().collect::<anyhow::Result<Vec<_>>>()?;
        for (size, time) in sizes.iter().zip(&times) {
            println!("| {size} | {:.2}× |", time / times[0]);
        }

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let operator = Operator::start(&windlass)?;
        println!("\n| Condition | Median delay | Longest |\n|---|--:|--:|");
        for condition in ["Healthy", "Completed", "Started"] {
            let delays = async { tokio::time::timeout(TIMEOUT, delays(&operator, condition)).await? };
            let delays = runtime.block_on(delays)?;
            let longest = delays.iter().copied().fold(0.0, f64::max);
            println!("| `{condition}` | {:.2} s | {longest:.2} s |", median(delays));
        }
        Ok(())
    }
}

/// Layers of `width` services, each of which depends on up to three of the layer before.
fn layered(width: usize, condition: &str, fields: &Value) -> anyhow::Result<Application> {
    let name = |layer: usize, place: usize| {
        format!("{}-{}", condition.to_lowercase(), layer * width + place % width)
    };
    let mut services = Vec::new();
    for layer in 0..LAYERS {
        for place in 0..width {
            let dependencies = if layer == 0 { 0 } else { width.min(3) };
            let dependency =
                |offset: usize| json!({"name": name(layer - 1, place + offset), "condition": condition});
            let mut service = fields.clone();
            // A service is named for its image.
            service["image"] = json!(name(layer, place));
            service["dependsOn"] = (0..dependencies).map(dependency).collect();
            services.push(service);
        }
    }
    Ok(serde_json::from_value(json!({"services": services}))?)
}

fn seconds_per_service(size: u16) -> anyhow::Result<f64> {
    let application = layered(usize::from(size) / LAYERS, "Healthy", &json!({"ports": [{"port": 80}]}))?;
    let once = |_| {
        let started = Instant::now();
        black_box(Group::check("big", "default", &application)?.render().manifest_text());
        Ok(started.elapsed().as_secs_f64() / f64::from(size))
    };
    Ok(median((0..11).map(once).collect::<anyhow::Result<Vec<_>>>()?))
}

/// Along a chain, the seconds from each service's pod meeting the condition until the next one's pod exists.
async fn delays(operator: &Operator, condition: &str) -> anyhow::Result<Vec<f64>> {
    let client = Client::try_from(operator.sandbox.config())?;
    let fields = match condition {
        "Completed" => json!({"workload": "Job", "annotations": {script::RUN_FOR: "1s"}}),
        "Started" => json!({"annotations": {script::HOLD: "yes"}}),
        _ => json!({"annotations": {script::RUN_FOR: "1s"}}),
    };
    let application = layered(1, condition, &fields)?;
    let names: Vec<_> = application.services.iter().map(|service| service.name().to_owned()).collect();
    let spec = ServiceGroupSpec { application, ..ServiceGroupSpec::default() };
    let group = ServiceGroup::new(&condition.to_lowercase(), spec);
    let pods = watcher(Api::<Pod>::default_namespaced(client.clone()), watcher::Config::default());
    let mut pods = pods.applied_objects().boxed();
    let groups = Api::default_namespaced(client);
    // Admission learns of a new kind some seconds after it is served.
    while groups.create(&PostParams::default(), &group).await.is_err() {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }

    let mut appeared = HashMap::new();
    let mut met = HashMap::new();
    while !names.iter().all(|name| appeared.contains_key(name)) {
        let pod = pods.try_next().await?.context("the watch ended")?;
        let Some(name) = pod.labels().get(STEP).cloned() else { continue };
        appeared.entry(name.clone()).or_insert_with(Instant::now);
        if meets(&json!(pod.status), condition) {
            met.entry(name).or_insert_with(Instant::now);
        }
    }
    let delay = |pair: &[String]| {
        let met = met.get(&pair[0]).with_context(|| format!("{} did not wait for {}", pair[1], pair[0]))?;
        Ok(appeared[&pair[1]].duration_since(*met).as_secs_f64())
    };
    names.windows(2).map(delay).collect()
}

fn meets(status: &Value, condition: &str) -> bool {
    match condition {
        "Completed" => status["phase"] == "Succeeded",
        "Started" => status["phase"] == "Running",
        _ => status["containerStatuses"][0]["ready"] == true,
    }
}
