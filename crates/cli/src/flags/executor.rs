//! The flags with which `windlass run` configures the Jobs of releases with `executor: Job`.

use clap::Args;
use serde_json::{Map, Value};
use windlass_api::Duration;
use windlass_operator::{ExecutorPod, ExecutorSettings};
use windlass_template::yaml;

#[derive(Args)]
#[command(next_help_heading = "Jobs of releases with `executor: Job`")]
pub(crate) struct ExecutorFlags {
    /// The image that the Jobs run, which must be the operator's own
    #[arg(long = "executor-image", value_name = "IMAGE", env = "WINDLASS_IMAGE")]
    image: Option<String>,
    /// How long a Job is kept after it has finished [default: 1h]
    #[arg(long = "executor-ttl", value_name = "DURATION")]
    ttl: Option<Duration>,
    /// Fields to set on each Job's pod, such as resources, tolerations and affinity
    #[arg(long = "executor-pod", value_name = "YAML", value_parser = pod)]
    pod: Option<ExecutorPod>,
}

impl ExecutorFlags {
    pub(crate) fn settings(&self) -> ExecutorSettings {
        ExecutorSettings {
            image: self.image.clone().filter(|image| !image.is_empty()),
            ttl: self.ttl.map_or(ExecutorSettings::default().ttl, |ttl| ttl.0),
            pod: self.pod.clone().unwrap_or_default(),
        }
    }
}

fn pod(text: &str) -> anyhow::Result<ExecutorPod> {
    let mut pod = yaml::parse(text)?.root().to_json();
    // Kubernetes accepts a number as a quantity, as in `cpu: 1`, but the Rust types accept only strings.
    let sections =
        pod.get_mut("resources").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
    for amount in sections
        .filter_map(Value::as_object_mut)
        .flat_map(Map::values_mut)
        .filter(|amount| amount.is_number())
    {
        *amount = amount.to_string().into();
    }
    Ok(serde_json::from_value(pod)?)
}
