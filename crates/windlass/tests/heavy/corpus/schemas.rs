//! The schemas of public charts, on a real API server.

use serde_json::{Value, json};
use windlass_chart::{Chart, Dialect, UserValues};
use windlass_cluster::{Apply, Resource};
use windlass_testkit::objects::{crd, object};
use windlass_testkit::{Options, start_sandbox, testing};

use crate::harness::{Client, eventually};

const GROUP: &str = "charts.example.com";

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(key, field)| (key.clone(), without_nulls(field)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

/// Gives a CRD the chart's schema, and then applies an instance that has the chart's default values.
async fn try_chart(client: &Client, kind: &str, chart: &Chart, marker: usize) -> Result<(), String> {
    let mut definition = crd(GROUP, kind, &["v1"], &[]);
    // The marker's default shows when the API server has taken up this schema.
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] =
        json!({"spec": chart.values_openapi(), "marker": {"type": "integer", "default": marker}});
    client.try_apply(definition).await.map_err(|error| format!("its CRD is refused: {error}"))?;
    let plural = format!("{}s", kind.to_lowercase());
    let resource =
        Resource { group: GROUP.into(), version: "v1".into(), kind: kind.into(), plural, namespaced: true };
    let address = std::sync::Arc::new(resource).at("default", "all");
    let dry_run = Apply { manager: "tester", dry_run: true };
    let mut instance = object(&format!("{GROUP}/v1"), kind, "all", json!({}));
    eventually(async || match client.client.apply(&address, &instance, dry_run).await {
        Ok(applied) if applied.object["marker"] == marker => Ok(()),
        _ => Err("the schema is not in force".to_owned()),
    })
    .await;

    let defaults =
        UserValues::from_yaml(chart.values_yaml().unwrap_or_default(), Dialect::Helm4).unwrap().to_json();
    instance["spec"] = defaults.clone();
    let applied = client.client.apply(&address, &instance, dry_run).await;
    let kept = applied.map_err(|error| format!("its defaults are refused: {error}"))?.object["spec"].take();
    (without_nulls(&kept) == without_nulls(&defaults))
        .then_some(())
        .ok_or("its defaults are changed".to_owned())
}

#[tokio::test]
async fn every_public_charts_schema_is_accepted_and_keeps_its_defaults() {
    let Some(shared) = testing::shared() else { return };
    // So many changes to CRDs would slow the other tests' API server.
    let sandbox = start_sandbox(&Options::default());
    let client = Client::new(sandbox.config(), "default");
    let folders = std::fs::read_dir(shared.join("charts")).unwrap();
    let files = folders
        .flat_map(|folder| std::fs::read_dir(folder.unwrap().path()).unwrap())
        .map(|entry| entry.unwrap().path());
    let archives: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|extension| extension == "tgz")).collect();

    let mut failures = Vec::new();
    for (index, archive) in archives.iter().enumerate() {
        let tried = try_chart(&client, "Sample", &Chart::from_archive_file(archive).unwrap(), index).await;
        failures.extend(tried.err().map(|problem| format!("{}: {problem:.600}", archive.display())));
    }

    println!("{} charts were tried", archives.len());
    assert!(!archives.is_empty() && failures.is_empty(), "{}", failures.join("\n"));
}
