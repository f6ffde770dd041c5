//! The floor: a client that sends only the writes that the work needs. It renders nothing while the clock runs,
//! reads nothing, and waits for nothing.

use std::path::Path;

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use windlass_api::Release;
use windlass_bundle::Bundle;
use windlass_cluster::{Address, Apply, Resource, Store};

use super::workload::{FleetRelease, Phase, Workload};
use super::{PhaseCost, Stopwatch, fresh_sandbox};
use crate::admin::{Admin, for_each};
use crate::measure::Usage;
use crate::operator::Operator;

const USER: &str = "floor";

/// What the operator wrote for one release, so that the floor's writes are as large.
pub(super) struct SampleWrites {
    pub(super) status: Value,
    pub(super) record_data: Value,
}

pub(super) fn release_secret_name(member: &FleetRelease, revision: u32) -> String {
    format!("sh.helm.release.v1.{}.v{revision}", member.name)
}

pub(super) async fn run(
    program: &Path,
    workload: &Workload,
    phases: &[Phase],
    sample_writes: &SampleWrites,
) -> anyhow::Result<Vec<PhaseCost>> {
    let helm_command = Operator::idle(program, fresh_sandbox()?)?;
    let admin = Admin::connect(helm_command.sandbox.config_for(USER, &["system:masters"])?)?;
    workload.make_namespaces(&admin).await?;

    let mut laps = Vec::new();
    for &phase in phases {
        let mut writers = Vec::new();
        for member in workload.fleet_releases() {
            let objects = render(&helm_command, &admin, workload, &member, phase.revision()).await?;
            let release = workload.release(&member, phase.revision());
            writers.push(Writer { admin: &admin, sample_writes, member, release, objects });
        }
        let before = Usage::of(std::process::id())?;
        let stopwatch = Stopwatch::start(&helm_command.sandbox, USER)?;
        for_each(&writers, async |writer| match phase {
            Phase::Uninstall => writer.uninstall().await,
            _ => writer.deploy(phase.revision()).await,
        })
        .await?;
        laps.push(stopwatch.stop(Usage::of(std::process::id())?.cpu_seconds - before.cpu_seconds, None)?);
    }
    Ok(laps)
}

async fn render(
    helm_command: &Operator,
    admin: &Admin,
    workload: &Workload,
    FleetRelease { namespace, name }: &FleetRelease,
    revision: u32,
) -> anyhow::Result<Vec<(Address, Value)>> {
    std::fs::write(helm_command.sandbox.folder().join("values.json"), workload.values(revision).to_string())?;
    let chart = workload.archive.to_string_lossy();
    let manifest = helm_command.windlass(&[
        "template",
        name,
        &chart,
        "-n",
        namespace,
        "-f=values.json",
        "--no-hooks",
    ])?;
    let mut objects = Vec::new();
    for document in Bundle::parse_manifest(str::from_utf8(&manifest)?)? {
        for object in document.objects()? {
            objects.push((admin.address(&object, namespace).await?, object));
        }
    }
    Ok(objects)
}

/// The writes for one release.
struct Writer<'a> {
    admin: &'a Admin,
    sample_writes: &'a SampleWrites,
    member: FleetRelease,
    release: Value,
    objects: Vec<(Address, Value)>,
}

impl Writer<'_> {
    async fn deploy(&self, revision: u32) -> anyhow::Result<()> {
        let client = &self.admin.client;
        self.admin.apply(&self.release).await?;
        if revision == 1 {
            self.set_finalizers(&["windlass.dev/uninstall"]).await?;
        }
        client
            .store(&self.record(revision), &self.record_body(revision, "pending"), Store::Create, USER)
            .await?;
        for (address, object) in &self.objects {
            client.apply(address, object, Apply { manager: "helm", dry_run: false }).await?;
        }
        for (revision, status) in [(revision - 1, "superseded"), (revision, "deployed")] {
            if revision > 0 {
                client
                    .store(&self.record(revision), &self.record_body(revision, status), Store::Replace, USER)
                    .await?;
            }
        }
        let mut status = self.sample_writes.status.clone();
        status["observedGeneration"] = json!(revision);
        client.patch_status(&self.address(), &json!({"status": status}), USER).await?;
        Ok(())
    }

    async fn uninstall(&self) -> anyhow::Result<()> {
        let objects = self.objects.iter().map(|(address, _)| address.clone());
        for address in [self.address()].into_iter().chain(objects).chain([self.record(1), self.record(2)]) {
            self.admin.delete(&address).await?;
        }
        self.set_finalizers(&[]).await
    }

    async fn set_finalizers(&self, finalizers: &[&str]) -> anyhow::Result<()> {
        self.admin
            .client
            .patch(&self.address(), &json!({"metadata": {"finalizers": finalizers}}), USER)
            .await?;
        Ok(())
    }

    fn address(&self) -> Address {
        Resource::of::<Release>().at(&self.member.namespace, &self.member.name)
    }

    fn record(&self, revision: u32) -> Address {
        Resource::of::<Secret>().at(&self.member.namespace, &release_secret_name(&self.member, revision))
    }

    fn record_body(&self, revision: u32, status: &str) -> Value {
        let labels = json!({"owner": "helm", "name": self.member.name, "version": revision.to_string(), "status": status});
        json!({
            "metadata": {"name": release_secret_name(&self.member, revision), "labels": labels},
            "type": "helm.sh/release.v1",
            "data": self.sample_writes.record_data,
        })
    }
}
