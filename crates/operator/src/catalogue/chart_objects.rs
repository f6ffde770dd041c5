//! Writing `Chart` objects. They are for people to read: no release depends on them.

use std::collections::HashMap;

use futures::{TryStreamExt, stream};
use kube::ResourceExt;
use kube::api::{Api, ListParams, ObjectMeta};
use serde_json::json;
use windlass_api::Chart;
use windlass_cluster::{ApiError, Client, Object, Resource};
use windlass_source::Digest;

use crate::runtime::MANAGER;

/// The digest of what was written, so that a list of metadata tells which Charts are current.
const CONTENT: &str = "windlass.dev/content";
const CONCURRENT_WRITES: usize = 8;

/// Makes the namespace's Charts that carry a label be exactly these, writing only what differs.
pub(crate) async fn publish(
    client: &Client,
    namespace: &str,
    (label, value): (&str, &str),
    charts: impl Iterator<Item = Chart>,
) -> Result<(), ApiError> {
    let api = Api::<Chart>::namespaced(client.client(), namespace);
    let mut params = ListParams::default().labels(&format!("{label}={value}")).limit(250);
    let mut stale = HashMap::new();
    loop {
        let page = api.list_metadata(&params).await?;
        stale.extend(
            page.items
                .into_iter()
                .map(|chart| (chart.name_any(), ObjectMeta { managed_fields: None, ..chart.metadata })),
        );
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            break;
        }
    }

    let changed = charts.filter_map(|mut chart| {
        let name = chart.name_any();
        let content = Digest::of(json!(chart).to_string()).hex();
        // People's own labels and annotations stay.
        let mut metadata = stale.remove(&name).unwrap_or_default();
        if metadata.annotations.get_or_insert_default().insert(CONTENT.into(), content.clone())
            == Some(content)
        {
            return None;
        }
        metadata.labels.get_or_insert_default().insert(label.to_owned(), value.to_owned());
        chart.metadata =
            ObjectMeta { name: Some(name), owner_references: chart.metadata.owner_references, ..metadata };
        Some(Ok(chart))
    });
    stream::iter(changed)
        .try_for_each_concurrent(CONCURRENT_WRITES, |chart| write(client, namespace, chart))
        .await?;

    let api = &api;
    stream::iter(stale.into_keys().map(Ok))
        .try_for_each_concurrent(CONCURRENT_WRITES, |name| async move {
            match api.delete(&name, &kube::api::DeleteParams::default()).await.map_err(ApiError::from) {
                Err(error) if !error.is_not_found() => Err(error),
                _ => Ok(()),
            }
        })
        .await
}

/// A first sync spends most of its time here, and applying costs the API server more than creating does.
async fn write(client: &Client, namespace: &str, chart: Chart) -> Result<(), ApiError> {
    let address = Resource::of::<Chart>().at(namespace, &chart.name_any());
    let mut object = json!(chart);
    if chart.metadata.resource_version.is_none() {
        match client.create(&address, &object, MANAGER).await {
            // It was not listed because someone has taken its label off.
            Err(error) if error.is_conflict() => {
                object["metadata"]["resourceVersion"] =
                    json!(client.get(&address).await?.ok_or(error)?.version());
            }
            created => return created.map(drop),
        }
    }
    client.replace(&address, &object, MANAGER).await.map(drop)
}
