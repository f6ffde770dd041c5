//! The rights that the other checks do not use, and that an upgrade would miss only when it is half done.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use windlass_api::ReconcileError;
use windlass_cluster::{Address, Client, Resource};

use super::{Check, Checks};
use crate::cluster_api::Family;
use crate::{api, lock};

impl Checks<'_> {
    pub(super) async fn rights(&mut self, family: Option<&Family>) -> Result<(), ReconcileError> {
        let site = self.site;
        let pods = Resource::of::<Pod>();
        let lease = lock::address();
        let mut needed = vec![
            ("get", api::node("")),
            ("patch", api::node("")),
            ("create", lease.resource.at(&lease.namespace, "")),
            ("get", lease.clone()),
            ("delete", lease),
        ];
        if !self.spec.drain.disabled {
            let evictions = Arc::new(Resource { plural: "pods/eviction".into(), ..Resource::clone(&pods) });
            needed.extend([("list", pods.at("", "")), ("create", evictions.at("", ""))]);
        }
        for (verb, address) in needed {
            self.require(&site.target, verb, &address).await?;
        }
        for address in family.iter().flat_map(|family| family.addresses()).collect::<Vec<_>>() {
            self.require(&site.home, "patch", address).await?;
        }
        Ok(())
    }

    async fn require(&mut self, actor: &Client, verb: &str, address: &Address) -> Result<(), ReconcileError> {
        if !actor.may(verb, address).await? {
            self.block(Check::Rights, format!("its identity may not {verb} {}", address.resource.plural));
        }
        Ok(())
    }
}
