//! `cargo xtask fixture`: one of everything that the operator stores, as a backup would have it.
//!
//! The test `releases::formats` restores each such file, and knows these resources by name.

use std::fs;
use std::time::Duration;

use anyhow::ensure;
use clap::Args;
use serde_json::{Value, json};
use windlass_cluster::Object;
use windlass_testkit::{ChartServer, Sandbox, pack_chart, tools};

use crate::admin::{Admin, default_account_as_admin, eventually, is_ready, object, resource};
use crate::operator::Operator;
use crate::workspace::{self, Binary, output};

const HOME: &str = "default";
/// Each owner comes before what it owns. Workloads are left out, so that they must be restored from Helm storage.
const KINDS: &str = "rolebindings,chartoperators,repositories,packages,charts,chunks,releases,servicegroups,\
                     sites.fixture.example.com,secrets";
/// A new render would differ from the stored one.
const PAGE: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Values.name }} }\n\
                    data: {key: {{ .Values.text | quote }}, random: {{ randAlpha 8 | quote }} }\n";

#[derive(Args)]
pub(crate) struct Fixture {
    #[command(flatten)]
    binary: Binary,
}

impl Fixture {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let path = concat!("crates/windlass/tests/stored/", env!("CARGO_PKG_VERSION"), ".jsonl");
        let file = workspace::root().join(path);
        ensure!(!file.exists(), "{path} exists, and a version's fixture is never written again");
        let mut operator = Operator::idle(&self.binary.path()?, Sandbox::start()?)?;
        operator.restart(&["--lease-namespace", HOME])?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(populate(&operator))?;
        operator.kill();

        let mut objects = get(&operator, KINDS)?;
        let definitions =
            get(&operator, "crds")?.into_iter().filter(|crd| crd["spec"]["group"] != "windlass.dev");
        let first_instance = objects.iter().position(|object| object.kind() == "Site").unwrap_or_default();
        objects.splice(first_instance..first_instance, definitions);
        let lines: Vec<_> = objects.iter().map(|object| format!("{object}\n")).collect();
        fs::write(file, lines.concat())?;
        eprintln!("wrote {} objects to {path}", lines.len());
        Ok(())
    }
}

fn get(operator: &Operator, kinds: &str) -> anyhow::Result<Vec<Value>> {
    let listed = output(&mut operator.command(&tools::kubectl()?, &["get", kinds, "--output=json"]))?;
    Ok(serde_json::from_slice::<Value>(&listed)?.items("/items").to_vec())
}

async fn populate(operator: &Operator) -> anyhow::Result<()> {
    let admin = Admin::connect(operator.sandbox.config())?;
    let charts = ChartServer::start()?;
    charts.add(pack_chart(&[
        ("Chart.yaml", "apiVersion: v2\nname: page\nversion: 1.0.0\n"),
        ("values.yaml", "name: page\ntext: none\n"),
        ("templates/page.yaml", PAGE),
    ])?)?;
    let until = async |resource: Value, is_reached: fn(&Value) -> bool| {
        eventually(Duration::from_mins(3), async || {
            let live = admin.apply(&resource).await?;
            ensure!(is_reached(&live), "{} is at {}", live.name(), live["status"]);
            Ok(())
        })
        .await
    };
    let release = |name, spec| resource("Release", HOME, name, &spec);
    let yaml = |name, text| object("v1", "ConfigMap", "", name, json!({"data": {"key": text}})).to_string();

    until(resource("Repository", HOME, "charts", &json!({"url": charts.url()})), is_ready).await?;
    for text in ["one", "two"] {
        let values = json!({"name": "of-chart", "text": text});
        let spec = json!({"chart": {"repository": "charts", "name": "page"}, "values": values});
        until(release("of-chart", spec), is_ready).await?;
    }

    fs::write(operator.sandbox.folder().join("notes.yaml"), yaml("of-package", "packed"))?;
    operator.windlass(&["push", "notes.yaml", "--version=1.0.0"])?;
    let package = get(operator, "packages")?.pop().map(|package| package.name().to_owned());
    until(release("of-package", json!({"package": package})), is_ready).await?;

    until(release("held", json!({"manifests": yaml("held", "before")})), is_ready).await?;
    let change = release("held", json!({"manifests": yaml("held", "after"), "approval": "Manual"}));
    until(change, |live| live["status"]["plan"].is_object()).await?;

    let services = json!([
        {"name": "seed", "image": "seed:1", "workload": "Job"},
        {"name": "web", "image": "web:1", "ports": [{"port": 80}], "dependsOn": [{"name": "seed"}]},
    ]);
    until(resource("ServiceGroup", HOME, "group", &json!({"services": services})), is_ready).await?;

    admin.apply(&default_account_as_admin(HOME)).await?;
    let sites = json!({
        "api": {"group": "fixture.example.com", "version": "v1", "kind": "Site"},
        "chart": {"namespace": HOME, "repository": "charts", "name": "page"},
        "allowedValues": ["*"],
        "allowedKinds": ["ConfigMap"],
        "serviceAccountName": "default",
    });
    until(resource("ChartOperator", "", "sites", &sites), is_ready).await?;
    let spec = json!({"spec": {"name": "of-instance", "text": "served"}});
    until(object("fixture.example.com/v1", "Site", HOME, "site", spec), is_ready).await
}
