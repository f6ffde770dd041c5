//! Installing Windlass itself. Each test has a sandbox of its own, where the operator's pods are simulated; a
//! process that logs in as their service account stands in for them.

mod doctor;
mod lifecycle;
mod rights;

use std::ops::Deref;
use std::process::Command;

use serde_json::{Value, json};
use windlass_cluster::Object;
use windlass_testkit::{Options, Sandbox, start_sandbox, tools};

use crate::harness::{Client, Operator, new_namespace, program, succeed, windlass};

const HOME: &str = "windlass-system";
const ACCOUNT: &str = "system:serviceaccount:windlass-system:windlass";
const IMAGE: &str = "--image=registry.invalid/windlass:1";

/// A cluster without Windlass. It reads and writes in the operator's namespace, as an administrator.
struct BareCluster {
    home: Client,
    sandbox: Sandbox,
}

impl Deref for BareCluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.home
    }
}

impl BareCluster {
    fn new() -> Self {
        let sandbox = start_sandbox(&Options::default());
        Self { home: Client::new(sandbox.config(), HOME), sandbox }
    }

    /// What a command of ours said on standard error, whether it succeeded or failed.
    fn windlass(&self, arguments: &[&str]) -> Result<String, String> {
        let ended = windlass(self.sandbox.kubeconfig()).args(arguments).output().unwrap();
        let said = String::from_utf8(ended.stderr).unwrap();
        if ended.status.success() { Ok(said) } else { Err(said) }
    }

    fn kubectl(&self) -> Command {
        program(&tools::kubectl().unwrap(), self.sandbox.kubeconfig())
    }

    fn operator(&self) -> Operator {
        let mut operator = Operator::new(HOME);
        operator.cluster_wide = true;
        operator.start(&self.sandbox.kubeconfig_for(ACCOUNT, &["system:serviceaccounts"]).unwrap(), &[]);
        operator
    }

    /// A new namespace in which the Release `web` has installed the ConfigMap `page`.
    async fn tenant_with_workload(&self) -> Client {
        let tenant = new_namespace(self.sandbox.config()).await;
        tenant.release("web", page()).await;
        tenant.ready("Release", "web").await;
        tenant
    }

    /// The names of all that an uninstall should remove.
    fn remains(&self) -> String {
        let kinds = "deployments,pdb,secrets,configmaps,serviceaccounts,roles,rolebindings,leases,\
                     clusterroles,clusterrolebindings";
        let all = succeed(self.kubectl().args(["get", kinds, "-n", HOME, "-o", "name"]));
        all.lines().filter(|name| name.contains("windlass")).collect::<Vec<_>>().join(" ")
    }

    async fn pod_spec(&self) -> Value {
        self.get("Deployment", "windlass").await["spec"]["template"]["spec"].clone()
    }
}

fn page() -> Value {
    json!({"manifests": "{apiVersion: v1, kind: ConfigMap, metadata: {name: page}}"})
}

async fn assert_workload_stays(tenant: &Client) {
    let page = tenant.get("ConfigMap", "page").await;
    let release_secrets = tenant.list("Secret", "owner=helm").await;
    assert_eq!(release_secrets.len(), 1);
    for object in [&page, &release_secrets[0]] {
        assert!(!object.is_terminating() && object.items("/metadata/ownerReferences").is_empty());
    }
}
