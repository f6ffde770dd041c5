//! The Charts that are made of Packages: one for each name in a namespace.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::{Resource, ResourceExt};
use windlass_api::chart::PACKAGES_LABEL;
use windlass_api::{Chart, Package};
use windlass_source::index::{Draft, describe};
use windlass_source::{Digest, names};

use super::Packages;
use crate::catalogue::entries;

impl Packages {
    /// Runs until dropped.
    pub(crate) async fn keep_listed(&self) {
        loop {
            self.relist.notified().await;
            let namespaces = std::mem::take(&mut *self.unlisted.lock());
            let mut failed = false;
            for namespace in namespaces {
                let charts = self.charts_of(&namespace).into_iter();
                if let Err(error) =
                    entries::publish(&self.own, &namespace, (PACKAGES_LABEL, "true"), charts).await
                {
                    tracing::warn!(
                        namespace,
                        code = error.code(),
                        "cannot list Packages, and will try again"
                    );
                    self.unlisted.lock().insert(namespace);
                    failed = true;
                }
            }
            if failed {
                tokio::time::sleep(self.context.settings.pace.shortest()).await;
                self.relist.notify_one();
            }
        }
    }

    fn charts_of(&self, namespace: &str) -> Vec<Chart> {
        let mut offered = self.context.catalogue.packages.cache.state_filter(|package: &Package| {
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
        describe(packages.iter().map(|it| Draft::from(&**it))).to_spec(name, None),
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
    // So that it goes with its last Package even while the operator is down.
    chart.metadata.owner_references = Some(owners.into_values().collect());
    chart
}
