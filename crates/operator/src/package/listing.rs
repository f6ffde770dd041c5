//! The Charts that are made of Packages: one for each name in a namespace.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::{Resource, ResourceExt};
use windlass_api::chart::PACKAGES_LABEL;
use windlass_api::{Chart, Package};
use windlass_source::index::{Draft, describe};
use windlass_source::{Digest, names};
use windlass_task::Backoff;

use super::PackageReconciler;
use crate::catalogue::chart_objects;

impl PackageReconciler {
    /// Keeps the Charts current, until dropped.
    pub(crate) async fn publish_charts(&self) {
        let mut backoff = Backoff::new(Duration::from_secs(1), self.context.settings.max_backoff);
        loop {
            self.publish_requested.notified().await;
            let namespaces = std::mem::take(&mut *self.stale_namespaces.lock());
            let mut failed = false;
            for namespace in namespaces {
                let charts = self.charts_of(&namespace).into_iter();
                if let Err(error) =
                    chart_objects::publish(&self.client, &namespace, (PACKAGES_LABEL, "true"), charts).await
                {
                    tracing::warn!(
                        namespace,
                        code = error.code(),
                        "cannot list Packages, and will try again"
                    );
                    self.stale_namespaces.lock().insert(namespace);
                    failed = true;
                }
            }
            if failed {
                tokio::time::sleep(backoff.next_delay()).await;
                self.publish_requested.notify_one();
            } else {
                backoff.reset();
            }
        }
    }

    fn charts_of(&self, namespace: &str) -> Vec<Chart> {
        let mut offered = self.context.catalogue.packages.filter(|package: &Package| {
            package.metadata.namespace.as_deref() == Some(namespace) && package.is_offered()
        });
        offered.sort_by_key(|package| package.name_any());
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for package in offered {
            by_name.entry(package.spec.name.clone()).or_default().push(package);
        }
        by_name.iter().map(|(name, packages)| chart(name, packages)).collect()
    }
}

fn chart(name: &str, packages: &[Arc<Package>]) -> Chart {
    let mut chart = Chart::new(
        &names::chart(None, name),
        describe(packages.iter().map(|package| Draft::from(&**package))).to_spec(name, None),
    );
    let mut owners = BTreeMap::new();
    for version in chart.spec.versions.iter_mut().chain([&mut chart.spec.latest]) {
        let holder = packages.iter().find(|package| {
            package.spec.version == version.version
                && Digest::parse(&package.spec.digest) == Digest::parse(&version.digest)
        });
        version.package = holder.map(|package| package.name_any());
        owners.extend(holder.and_then(|package| Some((package.name_any(), package.owner_ref(&())?))));
    }
    // With these owners, the Chart is deleted with its last Package even while the operator is down.
    chart.metadata.owner_references = Some(owners.into_values().collect());
    chart
}
