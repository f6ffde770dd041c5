//! The demo's steps. Each makes one change, waits for the operator, and prints what the cluster then holds.

use anyhow::{Context, bail};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};
use tokio::time::Instant;
use windlass_api::release::Revision;
use windlass_api::service_group::Endpoint;
use windlass_api::{Chart, Release, ServiceGroup};
use windlass_bundle::Document;
use windlass_cluster::{Address, Object, Propagation, Resource};
use windlass_sandbox::ChartServer;

use super::examples;
use super::stage::{ACCOUNT, NAMESPACE, Stage, wait};
use crate::terminal::{plain_table, print_verbatim};

pub(super) const RELEASE: &str = "hello";

pub(super) struct Tour<'a> {
    pub(super) stage: &'a Stage,
    pub(super) server: &'a ChartServer,
}

impl Tour<'_> {
    pub(super) async fn run(&self) -> anyhow::Result<()> {
        heading("1. Sync: a Repository becomes a catalogue")?;
        self.sync().await?;
        heading("2. Install: a Release names a chart and a range of versions")?;
        let release = self.install().await?;
        heading("3. Upgrade: hello 1.1.0 is published, and nobody touches the Release")?;
        self.server.add(examples::newer_hello()?)?;
        self.rolled_out(&release, "1.1.0").await?;
        heading("4. Repair: someone deletes the Service")?;
        self.repair().await?;
        heading("5. History: each revision is an ordinary Helm release record")?;
        self.history(&release).await?;
        heading("6. Services: a ServiceGroup needs no chart, and starts in dependency order")?;
        self.group().await?;
        heading("7. A new API: a ChartOperator turns a chart into a kind")?;
        self.offer().await
    }

    async fn sync(&self) -> anyhow::Result<()> {
        examples::first_editions()?.into_iter().try_for_each(|archive| self.server.add(archive))?;
        let address =
            self.apply("Repository", "examples", json!({"url": self.server.url(), "interval": "3s"})).await?;
        self.until(&address, |it| it["status"]["catalogue"]["listed"] == true).await?;
        let charts = self.stage.actor.list(&Resource::of::<Chart>(), NAMESPACE, "").await?;
        let rows = charts.items("/items").iter().map(|chart| {
            ["/spec/name", "/spec/latest/version", "/spec/description"]
                .map(|field| chart.text(field).to_owned())
        });
        indented(&table(["CHART", "VERSION", "DESCRIPTION"], rows))
    }

    async fn install(&self) -> anyhow::Result<Address> {
        let spec = json!({
            "chart": {"repository": "examples", "name": "hello", "version": "1.x"},
            "values": {"replicas": 2},
            "serviceAccountName": ACCOUNT,
        });
        let address = self.apply("Release", RELEASE, spec).await?;
        self.rolled_out(&address, "1.0.0").await.map(|()| address)
    }

    async fn rolled_out(&self, release: &Address, version: &str) -> anyhow::Result<()> {
        let is_done = |it: &Value| it.text("/status/deployed/version") == version && holds(it, "Ready");
        let release = self.until(release, is_done).await?;
        let deployment = self.get(&Resource::of::<Deployment>().at(NAMESPACE, RELEASE)).await?;
        indented(&format!(
            "Release {RELEASE} is ready: {}\nDeployment {RELEASE} has {} pods ready, of {}\n",
            condition(&release, "Ready").text("/message"),
            deployment["status"]["readyReplicas"],
            deployment.text("/spec/template/spec/containers/0/image"),
        ))
    }

    async fn repair(&self) -> anyhow::Result<()> {
        let address = Resource::of::<Service>().at(NAMESPACE, RELEASE);
        let old = self.get(&address).await?;
        let started = Instant::now();
        self.stage.actor.delete(&address, &old, Propagation::Background).await?;
        indented(&format!("Deleted Service {RELEASE}, whose UID was {}\n", old.uid()))?;
        let new = self.until(&address, |new| new.uid() != old.uid()).await?;
        indented(&format!(
            "It is back after {:.1} s, with the UID {}\n",
            started.elapsed().as_secs_f64(),
            new.uid()
        ))
    }

    async fn history(&self, release: &Address) -> anyhow::Result<()> {
        let release: Release = serde_json::from_value(self.until(release, |it| holds(it, "Ready")).await?)?;
        let rows = release.status.unwrap_or_default().state.history.into_iter().map(|entry| {
            let Revision { revision, operation, phase, origin, time, .. } = entry;
            let chart = format!("{}-{}", origin.chart, origin.version);
            [
                revision.to_string(),
                format!("{:.0}", time.0),
                format!("{operation:?}"),
                chart,
                format!("{phase:?}"),
            ]
        });
        indented(&table(["REVISION", "STARTED", "OPERATION", "CHART", "STATE"], rows))
    }

    async fn group(&self) -> anyhow::Result<()> {
        let mut shop = Document::new("shop.yaml", examples::SHOP)?.objects()?.swap_remove(0);
        shop["spec"]["serviceAccountName"] = ACCOUNT.into();
        indented(&format!("{}  serviceAccountName: {ACCOUNT}\n\n", examples::SHOP))?;
        let address = self.stage.apply(&shop).await?;
        let group: ServiceGroup =
            serde_json::from_value(self.until(&address, |it| holds(it, "Ready")).await?)?;
        let rows = group.status.unwrap_or_default().services.into_iter().map(|service| {
            let pods =
                service.ready_replicas.zip(service.replicas).map(|(ready, all)| format!("{ready}/{all}"));
            let Endpoint { address, ports, .. } = service.endpoint;
            let address = address.zip(ports.first()).map(|(host, first)| format!("{host}:{}", first.port));
            [
                service.name,
                format!("{:?}", service.health),
                pods.unwrap_or_default(),
                address.unwrap_or_default(),
            ]
        });
        indented(&table(["SERVICE", "HEALTH", "PODS", "ADDRESS"], rows))
    }

    pub(super) async fn apply(&self, kind: &str, name: &str, spec: Value) -> anyhow::Result<Address> {
        let mut object =
            json!({"apiVersion": "windlass.dev/v1alpha1", "kind": kind, "metadata": {"name": name}});
        object["spec"] = spec;
        indented(&format!("{}\n\n", Document::from_object("", &object).text.trim_end()))?;
        self.stage.apply(&object).await
    }

    pub(super) async fn get(&self, address: &Address) -> anyhow::Result<Value> {
        self.stage.actor.get(address).await?.with_context(|| format!("there is no {address}"))
    }

    pub(super) async fn until(
        &self,
        address: &Address,
        is_done: impl Fn(&Value) -> bool,
    ) -> anyhow::Result<Value> {
        wait(&address.to_string(), async || match self.stage.actor.get(address).await? {
            Some(object) if is_done(&object) => Ok(Ok(object)),
            Some(object) if holds(&object, "Stalled") => {
                bail!("{address}: {}", condition(&object, "Stalled").text("/message"))
            }
            Some(object) => Ok(Err(condition(&object, "Ready").text("/message").to_owned())),
            None => Ok(Err("it does not exist".to_owned())),
        })
        .await
    }
}

pub(super) fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    object.items("/status/conditions").iter().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

pub(super) fn holds(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

pub(super) fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    plain_table(header, rows).without_colour()
}

pub(super) fn heading(text: &str) -> anyhow::Result<()> {
    print_verbatim(&format!("\n{text}\n\n"))
}

pub(super) fn indented(text: &str) -> anyhow::Result<()> {
    text.lines().try_for_each(|line| print_verbatim(&format!("{}\n", format!("   {line}").trim_end())))
}
