//! `windlass execute`, which an executor's Job runs, and the flags with which `windlass run` shapes that Job.

use anyhow::bail;
use clap::Args;
use serde_json::{Map, Value};
use windlass_api::Duration;
use windlass_operator::{ExecutorPod, ExecutorSettings};
use windlass_template::yaml;

use super::logging::LogFlags;
use super::target::Target;

#[derive(Args)]
pub(super) struct Execute {
    /// The Job's namespace
    #[arg(long)]
    namespace: String,
    /// The Job's name
    #[arg(long)]
    job: String,
    /// The digest of its order
    #[arg(long)]
    digest: String,
    #[command(flatten)]
    log: LogFlags,
    #[command(flatten)]
    target: Target,
}

impl Execute {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        self.log.start();
        let stop = super::interrupted()?;
        let cluster = self.target.connect().await?;
        tokio::select! {
            done = windlass_operator::execute(&cluster, &self.namespace, &self.job, &self.digest) => Ok(done?),
            () = stop => bail!("stopped before the work was done"),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Jobs of releases with `executor: Job`")]
pub(super) struct ExecutorFlags {
    /// The operator's own image
    #[arg(long = "executor-image", value_name = "IMAGE", env = "WINDLASS_IMAGE")]
    image: Option<String>,
    /// How long a Job is kept after it has ended [default: 1h]
    #[arg(long = "executor-ttl", value_name = "DURATION")]
    ttl: Option<Duration>,
    /// Fields of its pod, such as resources, tolerations and affinity
    #[arg(long = "executor-pod", value_name = "YAML", value_parser = pod)]
    pod: Option<ExecutorPod>,
}

impl ExecutorFlags {
    pub(super) fn settings(&self) -> ExecutorSettings {
        ExecutorSettings {
            image: self.image.clone().filter(|image| !image.is_empty()),
            ttl: self.ttl.map_or(ExecutorSettings::default().ttl, |ttl| ttl.0),
            pod: self.pod.clone().unwrap_or_default(),
        }
    }
}

fn pod(text: &str) -> anyhow::Result<ExecutorPod> {
    let mut pod = yaml::parse(text)?.root().to_json();
    // Kubernetes takes `cpu: 1`, and its types in Rust take only text.
    let sections =
        pod.get_mut("resources").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
    for amount in
        sections.filter_map(Value::as_object_mut).flat_map(Map::values_mut).filter(|it| it.is_number())
    {
        *amount = amount.to_string().into();
    }
    Ok(serde_json::from_value(pod)?)
}
