//! What each contender installs, upgrades and uninstalls.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::admin::{Admin, for_each, object, resource};
use crate::workspace;

/// The name of the Repository in each namespace.
pub(super) const REPOSITORY: &str = "charts";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Install,
    Upgrade,
    Uninstall,
}

impl Phase {
    pub(super) const ALL: [Self; 3] = [Self::Install, Self::Upgrade, Self::Uninstall];

    /// The newest revision by its end.
    pub(super) fn revision(self) -> u32 {
        if self == Self::Install { 1 } else { 2 }
    }
}

pub(super) struct Workload {
    pub(super) chart: &'static str,
    pub(super) archive: PathBuf,
    pub(super) count: u32,
    /// Some charts give objects fixed names, so that a namespace can hold only one release. For the others there is
    /// a limit too, since each sync of a Deployment goes through all the replica sets of its namespace.
    per_namespace: u32,
    values: fn(revision: u32) -> Value,
}

/// One release of a workload.
pub(super) struct FleetRelease {
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Workload {
    /// With no replicas, as in Flux's benchmark, so that no time goes to pods.
    pub(super) fn podinfo(count: u32) -> anyhow::Result<Self> {
        let archive = workspace::shared("charts/stefanprodan/podinfo.tgz")?;
        let values = |revision| json!({"replicaCount": 0, "ui": {"message": format!("revision {revision}")}});
        Ok(Self { chart: "podinfo", archive, count, per_namespace: 1000, values })
    }

    /// Without its CRDs, which only one release could own, and its hook, which the floor could not run.
    pub(super) fn argo_cd(count: u32) -> anyhow::Result<Self> {
        let archive = workspace::shared("charts/argoproj/argo-cd.tgz")?;
        let values = |revision: u32| {
            json!({
                "crds": {"install": false},
                "redisSecretInit": {"enabled": false},
                "global": {"podAnnotations": {"revision": revision.to_string()}},
            })
        };
        Ok(Self { chart: "argo-cd", archive, count, per_namespace: 1, values })
    }

    pub(super) fn fleet_releases(&self) -> impl Iterator<Item = FleetRelease> {
        (0..self.count).map(|index| FleetRelease {
            namespace: format!("fleet-{}", index / self.per_namespace),
            name: format!("{}-{index}", self.chart),
        })
    }

    pub(super) fn namespaces(&self) -> Vec<String> {
        let mut namespaces: Vec<_> = self.fleet_releases().map(|member| member.namespace).collect();
        namespaces.dedup();
        namespaces
    }

    pub(super) async fn make_namespaces(&self, admin: &Admin) -> anyhow::Result<()> {
        let make = async |name: String| {
            admin.apply(&object("v1", "Namespace", "", &name, json!({}))).await.map(drop)
        };
        for_each(self.namespaces(), make).await
    }

    pub(super) fn values(&self, revision: u32) -> Value {
        (self.values)(revision)
    }

    pub(super) fn release(&self, member: &FleetRelease, revision: u32) -> Value {
        let spec =
            json!({"chart": {"repository": REPOSITORY, "name": self.chart}, "values": self.values(revision)});
        resource("Release", &member.namespace, &member.name, &spec)
    }
}
