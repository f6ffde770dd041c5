//! ChartOperators, and the instances of their kinds.

mod confinement;
mod lifecycle;
mod rollout;
mod undecodable;

use serde_json::{Value, json};
use windlass_cluster::Object;
use windlass_testkit::objects::{ANY, object, with};

use super::steps::condition;
use crate::harness::{TestEnv, eventually, resource};

const ACCOUNT: &str = "deployer";

/// A kind and its ChartOperator. Both are cluster-wide, so they are named after the test's namespace.
struct TestKind<'a> {
    env: &'a TestEnv<'a>,
    kind: String,
    name: String,
}

impl TestEnv<'_> {
    /// Nothing is applied yet.
    fn test_kind(&self, noun: &str) -> TestKind<'_> {
        let kind = format!("{noun}{}", self.namespace.replace('-', ""));
        TestKind { env: self, name: kind.to_lowercase(), kind }
    }

    /// Publishes the chart [`ANY`], and makes an account that may do anything anywhere.
    async fn prepare_kinds(&self) {
        self.publish("any", "1.0.0", &ANY).await;
        let subject = json!({"kind": "ServiceAccount", "name": ACCOUNT, "namespace": self.namespace});
        let binding =
            json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": [subject]});
        self.apply(object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", &self.namespace, binding))
            .await;
    }

    fn helm_install_any(&self, name: &str, values: &Value) {
        let folder = tempfile::tempdir().unwrap();
        let [archive, file] =
            ["any.tgz", "values.json"].map(|name| folder.path().join(name).display().to_string());
        std::fs::write(&archive, crate::harness::chart("any", "1.0.0", &ANY)).unwrap();
        std::fs::write(&file, values.to_string()).unwrap();
        self.helm(&windlass_testkit::tools::helm3().unwrap(), &["install", name, &archive, "-f", &file]);
    }

    async fn with_kinds() -> TestEnv<'static> {
        let env = TestEnv::start().await;
        env.prepare_kinds().await;
        env
    }
}

impl TestKind<'_> {
    fn group(&self) -> String {
        format!("{}.example.com", self.env.namespace)
    }

    fn crd_name(&self) -> String {
        format!("{}s.{}", self.name, self.group())
    }

    /// The ChartOperator, with these changes to a spec that allows everything.
    fn operator(&self, changes: Value) -> Value {
        let spec = json!({
            "api": {"group": self.group(), "version": "v1", "kind": self.kind},
            "chart": {"namespace": self.env.namespace, "repository": "charts", "name": "any"},
            "allowedValues": ["*"],
            "allowedKinds": ["*"],
            "serviceAccountName": ACCOUNT,
        });
        resource("ChartOperator", &self.name, with(spec, changes))
    }

    async fn apply_operator(&self, changes: Value) {
        // Admission learns of a new kind some seconds after it is served.
        let operator = self.operator(changes);
        eventually(async || self.env.try_apply(operator.clone()).await.map_err(|error| error.to_string()))
            .await;
    }

    async fn serve(&self, changes: Value) -> Value {
        self.apply_operator(changes).await;
        self.env.ready("ChartOperator", &self.name).await
    }

    fn instance(&self, name: &str, spec: Value) -> Value {
        let mut instance = object(&format!("{}/v1", self.group()), &self.kind, name, json!({}));
        instance["spec"] = spec;
        instance
    }

    /// Applies an instance, and waits until it is ready.
    async fn deploy(&self, name: &str, spec: Value) -> Value {
        self.env.apply(self.instance(name, spec)).await;
        self.env.ready(&self.kind, name).await
    }

    /// Waits until the ChartOperator counts these instances, and none in any other state.
    async fn counts(&self, counts: Value) -> Value {
        let none =
            json!({"ready": 0, "progressing": 0, "failed": 0, "suspended": 0, "deleting": 0, "outdated": 0});
        let counts = with(none, counts);
        self.env.wait("ChartOperator", &self.name, |operator| operator["status"]["instances"] == counts).await
    }

    async fn says(&self, reason: windlass_api::Reason) -> String {
        let operator = self.env.wait("ChartOperator", &self.name, |operator| {
            let ready = condition(operator, "Ready");
            ready["reason"] == json!(reason)
                && ready["observedGeneration"] == operator["metadata"]["generation"]
        });
        condition(&operator.await, "Ready").text("/message").to_owned()
    }
}
