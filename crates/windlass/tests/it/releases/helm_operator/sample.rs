//! operator-sdk's own sample project, unchanged and under its own role, and other people's charts.

use std::path::Path;

use serde_json::{Value, json};
use windlass_bundle::Document;
use windlass_cluster::Object;
use windlass_testkit::objects::{object, with};
use windlass_testkit::{FaultProxy, testing, tools};

use super::{FINALIZER, Project, entry, instance, open_crd, sdk};
use crate::harness::{SANDBOX, eventually, program, succeed};
use crate::releases::steps::condition;

const KIND: &str = "Memcached";
const NAME: &str = "memcached-sample";

fn read(sample: &Path, file: &str) -> Value {
    let text = std::fs::read_to_string(sample.join("config").join(file)).unwrap();
    Document { text, ..Document::default() }.objects().unwrap().remove(0)
}

impl Project {
    /// Runs the sample as its image would, with its role in the namespace alone.
    async fn start_sample(&mut self, sample: &Path) -> FaultProxy {
        let user = format!("manager-of-{}", self.namespace);
        self.apply(read(sample, "rbac/role.yaml")).await;
        let binding = json!({"roleRef": {"kind": "ClusterRole", "name": "manager-role"}, "subjects": [{"kind": "User", "name": user}]});
        self.apply(object("rbac.authorization.k8s.io/v1", "RoleBinding", "manager", binding)).await;
        let client = self.user(&user);
        let any = self.address(KIND, "any").await;
        eventually(async || client.client.get(&any).await.map_err(|error| error.to_string())).await;

        let proxy = FaultProxy::start_as(&SANDBOX, &user, &[]).unwrap();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_windlass"), self.path("helm-operator")).unwrap();
        let mut command = program(&self.path("helm-operator"), proxy.kubeconfig());
        command.current_dir(sample);
        self.start_with(command, &["--watches-file=./missing.yaml", "--watches-file=./watches.yaml"]);
        proxy
    }
}

#[tokio::test]
async fn the_sample_installs_upgrades_heals_rolls_back_and_uninstalls() {
    let Some(sample) = testing::shared().map(|shared| shared.join("operator-sdk-sample")) else { return };
    let mut project = Project::new().await;
    project.define(read(&sample, "crd/bases/cache.example.com_memcacheds.yaml")).await;
    let proxy = project.start_sample(&sample).await;
    let edit = async |spec: Value| project.patch(KIND, NAME, json!({"spec": spec})).await;

    let installed = project.install(read(&sample, "samples/cache_v1alpha1_memcached.yaml")).await;
    assert_eq!(installed["metadata"]["finalizers"], json!([FINALIZER]));
    assert_eq!(installed.text("/status/conditions/0/type"), "Initialized");
    assert!(project.says(KIND, NAME, "Deployed", "InstallSuccessful").await.contains("port 11211"));
    let helm = tools::helm3().unwrap();
    let manifest = project.helm(&helm, &["get", "manifest", NAME]);
    assert_eq!(installed.text("/status/deployedRelease/manifest").trim(), manifest.trim());
    assert_eq!(installed.text("/status/deployedRelease/name"), NAME);

    edit(json!({"replicaCount": 2})).await;
    project.settled(KIND, NAME, 2).await;
    project.says(KIND, NAME, "Deployed", "UpgradeSuccessful").await;
    project.logged("\x1b[31m-  replicas: 3\x1b[0m\n\x1b[32m+  replicas: 2\x1b[0m\n", 1).await;

    let old = project.get("StatefulSet", NAME).await;
    project.delete("StatefulSet", NAME).await;
    let restored = project.wait("StatefulSet", NAME, |live| live.uid() != old.uid()).await;
    assert_eq!(restored["spec"]["replicas"], 2);

    edit(json!({"replicaCount": 1, "pdbMinAvailable": -1})).await;
    let failure = |instance: &Value| condition(instance, "ReleaseFailed").text("/message").to_owned();
    let failed = project.wait(KIND, NAME, |live| failure(live).contains("rolled back to revision 2")).await;
    assert!(failure(&failed).contains("spec.minAvailable: Invalid value: -1"), "{}", failure(&failed));
    assert_eq!(condition(&failed, "ReleaseFailed")["reason"], "UpgradeError");
    assert_eq!(condition(&failed, "Deployed")["status"], "True");
    assert_eq!(project.get("StatefulSet", NAME).await["spec"]["replicas"], 2);

    edit(json!({"replicaCount": 2, "pdbMinAvailable": 2})).await;
    project.settled(KIND, NAME, 4).await;
    assert_eq!(project.history(NAME).await, ["deployed"]);

    project.remove(KIND, NAME).await;
    project.gone("StatefulSet", NAME).await;
    project.gone("Service", NAME).await;
    assert!(project.history(NAME).await.is_empty());
    project.logged("\x1b[31m-kind: StatefulSet", 1).await;
    let forbidden = windlass_testkit::Outcome::Answered(403);
    let refused: Vec<_> = proxy
        .requests()
        .into_iter()
        .filter(|request| request.outcome == forbidden)
        .map(|request| request.path)
        .collect();
    assert_eq!(refused, [""; 0]);
}

#[tokio::test]
async fn an_existing_instance_is_adopted_with_no_upgrade_and_its_fields_can_still_be_removed() {
    let Some(sample) = testing::shared().map(|shared| shared.join("operator-sdk-sample")) else { return };
    let mut project = Project::new().await;
    project.define(read(&sample, "crd/bases/cache.example.com_memcacheds.yaml")).await;
    let more = json!({"metadata": {"finalizers": ["uninstall-helm-release"]}, "spec": {"podAnnotations": {"old": "one"}}});
    let instance = project.apply(with(read(&sample, "samples/cache_v1alpha1_memcached.yaml"), more)).await;
    project.helm_install(NAME, sample.join("helm-charts/memcached").to_str().unwrap(), &instance["spec"]);
    // operator-sdk's operator is Helm 3 with another field manager's name.
    let mut managers = project.get("StatefulSet", NAME).await["metadata"]["managedFields"].take();
    managers.as_array_mut().unwrap().iter_mut().find(|entry| entry["manager"] == "helm").unwrap()["manager"] =
        json!("helm-operator");
    let before = project.patch("StatefulSet", NAME, json!({"metadata": {"managedFields": managers}})).await;
    assert!(before.items("/metadata/managedFields").iter().any(|entry| entry["manager"] == "helm-operator"));
    project.delete("Service", NAME).await;

    let _proxy = project.start_sample(&sample).await;

    let taken = project.settled(KIND, NAME, 1).await;
    let after = project.get("StatefulSet", NAME).await;
    assert_eq!(after["metadata"]["generation"], before["metadata"]["generation"]);
    assert_eq!(after.label(&sdk("chart")), Some("memcached"));
    assert_eq!(taken["metadata"]["finalizers"], json!(["uninstall-helm-release"]));
    project.get("Service", NAME).await;

    project.patch(KIND, NAME, json!({"spec": {"podAnnotations": null}})).await;
    project.settled(KIND, NAME, 2).await;
    assert_eq!(
        project.get("StatefulSet", NAME).await.pointer("/spec/template/metadata/annotations/old"),
        None
    );
    project.remove(KIND, NAME).await;
}

#[tokio::test]
async fn corpus_charts_with_subcharts_and_generated_passwords_are_adopted_as_they_are() {
    let Some(shared) = testing::shared() else { return };
    let mut project = Project::new().await;
    let charts = [
        ("Redis", "bitnami", "redis"),
        ("Blog", "bitnami", "wordpress"),
        ("Info", "stefanprodan", "podinfo"),
    ];
    let mut watches = Vec::new();
    for (kind, publisher, name) in charts {
        let archive = shared.join(format!("charts/{publisher}/{name}.tgz"));
        succeed(
            std::process::Command::new("tar").arg("-xzf").arg(archive).current_dir(project.folder.path()),
        );
        project.define(open_crd(kind, "Namespaced")).await;
        project.helm_install(name, name, &json!({}));
        project.apply(instance(kind, name, json!({}))).await;
        watches.push(with(entry(kind), json!({"chart": name})));
    }
    project.watch(&watches);
    let workloads = async |project: &Project| {
        let all = [project.list("StatefulSet", "").await, project.list("Deployment", "").await].concat();
        all.iter().map(|object| object["spec"].clone()).collect::<Vec<_>>()
    };
    let before = workloads(&project).await;

    project.start(&[]);

    for (kind, _, name) in charts {
        project.says(kind, name, "Deployed", "InstallSuccessful").await;
        project.settled(kind, name, 1).await;
    }
    assert_eq!(workloads(&project).await, before);
}
