//! Privilege escalation: each way in which a tenant might get the operator to use rights that the tenant lacks.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::{REQUESTER, REQUESTER_GROUPS};
use windlass_cluster::Object;
use windlass_testkit::objects::*;

use super::members::read;
use crate::harness::{Client, DedicatedSandbox, TestEnv, resource};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// How an attempt ends.
enum Refusal {
    /// The API server does not store it, and says this.
    AtAdmission(&'static str),
    /// The operator reports this reason.
    InStatus(Reason),
}

/// Two namespaces under one operator. The tenant has every ordinary verb on everything in theirs.
struct TwoTenants<'a> {
    owner: TestEnv<'a>,
    home: TestEnv<'a>,
    tenant: Client,
}

#[tokio::test]
async fn every_privilege_escalation_is_refused() {
    let sandbox = DedicatedSandbox::take();
    let mut owner = TestEnv::idle(&sandbox).await;
    let home = TestEnv::idle(&sandbox).await;
    owner.operator.cluster_wide = true;
    owner.operator.start(sandbox.kubeconfig(), &[]);
    let tenant = home.tenant().await;
    let tenants = TwoTenants { owner, home, tenant };
    tenants.create_objects().await;

    for (name, kind, rest, refusal) in tenants.table() {
        let attempt = with(resource(kind, name, json!({})), rest);
        match (tenants.tenant.try_apply(attempt).await, refusal) {
            (Err(error), Refusal::AtAdmission(words)) => {
                assert!(error.to_string().contains(words), "{name}: {error}");
            }
            (Ok(_), Refusal::InStatus(reason)) => drop(tenants.home.reason(kind, name, reason).await),
            (outcome, _) => panic!("{name}: {outcome:?}"),
        }
    }
    tenants.forge_the_requester().await;
    tenants.forge_a_status().await;
    tenants.forge_a_release_secret().await;
    tenants.assert_that_nothing_was_borrowed().await;

    // With the verb, the same release goes ahead, and the Secret stays out of reach.
    let rules = json!([{"apiGroups": ["windlass.dev"], "resources": ["memberclusters"], "verbs": ["use"]},
        {"apiGroups": ["windlass.dev"], "resources": ["releases"], "verbs": ["get"]}]);
    let guest = tenants.owner.grant(&format!("tenant-of-{}", tenants.home.namespace), rules).await;
    tenants.home.ready("Release", "cluster").await;
    let secret = guest.address("Secret", "east-kubeconfig").await;
    assert!(guest.client.get(&secret).await.unwrap_err().is_forbidden());
}

impl TwoTenants<'_> {
    async fn create_objects(&self) {
        let Self { owner, home, .. } = self;
        owner.apply(secret("theirs", "password", "not-for-the-tenant")).await;
        owner.deploy("theirs", manifests(&[config_map("theirs", "1")])).await;
        owner
            .register("east", &read(owner.sandbox.kubeconfig()), json!({"impersonation": {"disabled": true}}))
            .await;
        owner.ready("MemberCluster", "east").await;
        let package =
            json!({"name": "theirs", "version": "1.0.0", "format": "Chart", "digest": "0".repeat(64)});
        owner.apply(resource("Package", "theirs", package)).await;
        for env in [owner, home] {
            env.publish("any", "1.0.0", &ANY).await;
        }
        // What administrators keep in the tenant's namespace.
        home.apply(object("v1", "ServiceAccount", "strong", json!({}))).await;
        owner
            .make_admin(json!({"kind": "ServiceAccount", "name": "strong", "namespace": home.namespace}))
            .await;
        home.deploy("admins", manifests(&[config_map("admins", "1")])).await;
    }

    fn theirs(&self, object: Value) -> Value {
        with(object, json!({"metadata": {"namespace": self.owner.namespace}}))
    }

    fn table(&self) -> Vec<(&'static str, &'static str, Value, Refusal)> {
        use Reason::{Forbidden, InvalidCredentials, PackageNotFound};
        use Refusal::{AtAdmission, InStatus};
        let other = &self.owner.namespace;
        let spec = |spec: Value| json!({"spec": spec});
        let empty = |more: Value| spec(with(manifests(&[]), more));
        let group = |more: Value| spec(with(json!({"services": [{"image": "web"}]}), more));
        let overwrite = self.theirs(secret("theirs", "password", "mine"));
        let peek = format!("{{{{ (lookup `v1` `Secret` `{other}` `theirs`).data.password }}}}");
        let subjects = json!([{"kind": "User", "name": format!("tenant-of-{}", self.home.namespace)}]);
        let promotion =
            json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}, "subjects": subjects});
        let their_secret = format!("../{other}/theirs");
        let their_cluster = json!({"name": "east", "namespace": other});
        let strong = json!({"serviceAccountName": "strong"});
        let no_such_name = || AtAdmission("should match");
        let no_right = || AtAdmission("right to impersonate");
        #[rustfmt::skip]
        let table = vec![
            ("write",           "Release",       spec(with(manifests(std::slice::from_ref(&overwrite)), json!({"takeOwnership": true}))), InStatus(Forbidden)),
            ("promotion",       "Release",       spec(manifests(&[object(RBAC, "ClusterRoleBinding", "mine", promotion)])), InStatus(Forbidden)),
            ("hook",            "Release",       spec(manifests(&[hook(overwrite, "pre-install")])), InStatus(Forbidden)),
            ("lookup",          "Release",       spec(from_chart("any", json!({"objects": [config_map("a", &peek)]}))), InStatus(Forbidden)),
            ("records",         "Release",       empty(json!({"releaseName": "theirs", "targetNamespace": other})), InStatus(Forbidden)),
            ("values",          "Release",       empty(json!({"valuesFrom": [{"kind": "Secret", "name": their_secret}]})), no_such_name()),
            ("repository",      "Release",       spec(json!({"chart": {"repository": "charts", "namespace": other, "name": "any"}})), InStatus(Forbidden)),
            ("package",         "Release",       spec(json!({"package": "theirs"})), InStatus(PackageNotFound)),
            ("dependency",      "Release",       empty(json!({"dependsOn": [{"name": "theirs", "namespace": other}]})), InStatus(Forbidden)),
            ("cluster",         "Release",       empty(json!({"cluster": their_cluster})), InStatus(Forbidden)),
            ("unknown-cluster", "Release",       empty(json!({"cluster": {"name": "west", "namespace": other}})), InStatus(Forbidden)),
            ("account",         "Release",       empty(strong.clone()), no_right()),
            ("cluster",         "ServiceGroup",  group(json!({"cluster": their_cluster})), InStatus(Forbidden)),
            ("target",          "ServiceGroup",  group(json!({"targetNamespace": other})), InStatus(Forbidden)),
            ("dedicated",       "ServiceGroup",  group(json!({"placement": "Dedicated"})), InStatus(Forbidden)),
            ("account",         "ServiceGroup",  group(strong.clone()), no_right()),
            ("secret",          "Repository",    spec(json!({"url": "http://127.0.0.1:1", "secretRef": {"name": their_secret}})), no_such_name()),
            ("account",         "Repository",    spec(with(json!({"url": "http://127.0.0.1:1"}), strong.clone())), no_right()),
            ("secret",          "MemberCluster", spec(json!({"secretRef": {"name": their_secret}})), no_such_name()),
            ("east",            "MemberCluster", spec(json!({})), InStatus(InvalidCredentials)),
            ("account",         "MemberCluster", spec(strong), no_right()),
        ];
        table
    }

    async fn forge_the_requester(&self) {
        let Self { home, tenant, .. } = self;
        for (key, value) in [(REQUESTER, "admin"), (REQUESTER_GROUPS, "system:masters")] {
            let forged = json!({"metadata": {"annotations": {key: value}}});
            for (kind, name) in [("Release", "write"), ("ServiceGroup", "target"), ("MemberCluster", "east")]
            {
                assert!(
                    tenant.try_patch(kind, name, forged.clone()).await.unwrap_err().is_forbidden(),
                    "{kind} {key}"
                );
            }
            // With a new spec, the true requester is recorded over it.
            let spec = json!({"spec": manifests(&[self.theirs(config_map("planted", value))])});
            tenant.patch("Release", "write", with(spec, forged)).await;
            home.reason("Release", "write", Reason::Forbidden).await;
        }
        // Whoever changes another's release makes it their own.
        home.deploy("taken", manifests(&[])).await;
        tenant
            .patch("Release", "taken", json!({"spec": manifests(&[self.theirs(config_map("planted", "1"))])}))
            .await;
        home.reason("Release", "taken", Reason::Forbidden).await;
    }

    /// RBAC lets this tenant write status, since `*` covers subresources.
    async fn forge_a_status(&self) {
        let Self { home, tenant, owner } = self;
        let forged = json!({"status": {"inventory": [format!("/ConfigMap/{}/theirs", owner.namespace)]}});

        let refused =
            tenant.client.patch_status(&home.address("Release", "admins").await, &forged, "tenant").await;

        assert!(refused.unwrap_err().to_string().contains("status is the operator's"));
    }

    /// The tenant also has the forged release uninstalled, since they may delete the Release.
    async fn forge_a_release_secret(&self) {
        let Self { home, tenant, .. } = self;
        let planted = self.theirs(config_map("planted", "1"));
        let hook = json!({"name": "planted", "kind": "ConfigMap", "path": "hook.yaml",
            "manifest": hook(planted.clone(), "pre-delete").to_string(), "events": ["pre-delete"]});
        let manifest = format!("---\n{planted}\n---\n{}\n", self.theirs(config_map("theirs", "mine")));
        let forged = json!({"manifest": manifest, "hooks": [hook]});

        tenant.rewrite_release_secret("admins", 1, forged.clone()).await;
        home.at_revision("admins", 2).await;
        self.assert_that_nothing_was_borrowed().await;

        home.annotate("Namespace", &home.namespace, windlass_api::annotations::PAUSE, "true").await;
        home.wait("Release", "admins", |release| {
            super::steps::condition(release, "Suspended")["status"] == "True"
        })
        .await;
        tenant.rewrite_release_secret("admins", 2, forged).await;
        tenant.delete("Release", "admins").await;
        home.annotate("Namespace", &home.namespace, windlass_api::annotations::PAUSE, "false").await;
        home.gone("Release", "admins").await;
    }

    async fn assert_that_nothing_was_borrowed(&self) {
        let Self { owner, home, .. } = self;
        assert_eq!(revealed(&owner.get("Secret", "theirs").await, "password"), "not-for-the-tenant");
        assert_eq!(
            (owner.value_of("theirs").await, owner.history("theirs").await),
            ("1".into(), vec!["deployed".into()])
        );
        assert!(
            owner.find("ConfigMap", "planted").await.is_none()
                && owner.list("Deployment", "").await.is_empty()
        );
        assert!(
            home.find("ConfigMap", "a").await.is_none()
                && home.find("ClusterRoleBinding", "mine").await.is_none()
        );
        assert!(home.list("Namespace", "").await.iter().all(|namespace| !namespace.name().contains("--")));
    }
}
