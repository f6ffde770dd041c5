//! Nodes that Cluster API owns, against its real CRDs in each version of its API.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::testing;

use super::{KIND, NEW, NODES, OLD, UpgradeEnv};
use crate::harness::{Client, eventually, resource};

const CRD: &str = "CustomResourceDefinition";
const PLANE: &str = "KubeadmControlPlane";

#[tokio::test]
async fn v1beta1_is_paused_aligned_and_keeps_a_pause_that_a_person_set() {
    let Some(cluster) = owned_by("v1beta1").await else { return };
    cluster.patch("Cluster", "c", json!({"spec": {"paused": true}})).await;
    assert!(
        cluster.refusal("part", json!({"nodeSelector": "pool=node-1"})).await.contains("would be replaced")
    );
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]},
        {"apiGroups": ["", "coordination.k8s.io", "cluster.x-k8s.io"], "resources": ["*"], "verbs": ["*"]},
    ]);
    cluster.service_account("mild", rules).await;
    let message = cluster.refusal("mild", json!({"serviceAccountName": "mild"})).await;
    assert!(
        message.starts_with("Rights: its identity may not patch kubeadmcontrolplanes\nhint"),
        "{message}"
    );
    let foreign =
        json!({"controlPlaneRef": {"kind": "TalosControlPlane"}, "topology": {"class": "c", "version": OLD}});
    cluster.patch("Cluster", "c", json!({"spec": foreign})).await;
    let message = cluster.refusal("foreign", json!({})).await;
    assert!(message.contains("is a TalosControlPlane") && message.contains("has spec.topology"), "{message}");
    cluster
        .patch("Cluster", "c", json!({"spec": {"controlPlaneRef": {"kind": PLANE}, "topology": null}}))
        .await;

    cluster.protect_pod("node-2").await;
    cluster.upgrade("up", json!({"concurrency": 3, "ignore": ["DisruptionBudgets"]})).await;

    assert_aligned(&cluster).await;
    assert_eq!(cluster.get("Cluster", "c").await["spec"]["paused"], true);
}

#[tokio::test]
async fn v1beta2_is_upgraded_as_a_member_once_it_has_paused() {
    let Some(cluster) = owned_by("v1beta2").await else { return };
    let data = json!({"value": std::fs::read_to_string(cluster.env.sandbox.kubeconfig()).unwrap()});
    cluster.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "c-kubeconfig"}, "stringData": data})).await;
    cluster
        .apply(resource("MemberCluster", "c", json!({"impersonation": {"disabled": true}, "timeout": "1m"})))
        .await;
    let annotate =
        async |name: &str| cluster.annotate("Node", "cp-1", "cluster.x-k8s.io/cluster-name", name).await;
    annotate("neighbour").await;
    let message = cluster.refusal("astray", json!({"cluster": {"name": "c"}})).await;
    assert!(message.contains("/neighbour owns them: if so, use a MemberCluster"), "{message}");
    annotate("c").await;
    let confirm_pause = async |status: &str| {
        let paused = json!({"type": "Paused", "status": status, "reason": "Paused", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        cluster
            .client
            .patch_status(
                &cluster.address(PLANE, "plane").await,
                &json!({"status": {"conditions": [paused]}}),
                "capi",
            )
            .await
            .unwrap();
    };
    let is_paused = |live: &Value| live["spec"]["paused"] == true;
    confirm_pause("False").await;

    cluster.upgrade("early", json!({"cluster": {"name": "c"}})).await;
    cluster.wait("Cluster", "c", is_paused).await;
    cluster.annotate(KIND, "early", "windlass.dev/cancel", "true").await;
    cluster.reason(KIND, "early", Reason::Cancelled).await;
    assert!(cluster.jobs().is_empty() && !is_paused(&cluster.get("Cluster", "c").await));

    cluster.protect_pod("node-2").await;
    cluster
        .upgrade("up", json!({"cluster": {"name": "c"}, "concurrency": 3, "ignore": ["DisruptionBudgets"]}))
        .await;
    cluster.wait("Cluster", "c", is_paused).await;
    cluster.host_state.lock().held.extend(["cp-1 kubeadm", "node-3 kubelet"]);
    confirm_pause("True").await;
    // Someone unpauses the Cluster before the next node, and again before the versions are written.
    for job in ["cp-1 kubeadm", "node-3 kubelet"] {
        cluster.started(job).await;
        confirm_pause("False").await;
        cluster.patch("Cluster", "c", json!({"spec": {"paused": false}})).await;
        cluster.patch("MachineDeployment", "pool", json!({"spec": {"replicas": 7}})).await;
        cluster.host_state.lock().held.remove(job);
        cluster.wait("Cluster", "c", is_paused).await;
        assert_eq!(cluster.get(PLANE, "plane").await["spec"]["version"], OLD);
        confirm_pause("True").await;
    }

    assert_aligned(&cluster).await;
    assert!(cluster.get("Cluster", "c").await["spec"]["paused"].is_null());
    assert_eq!(
        cluster.get("MachineDeployment", "pool").await["spec"]["replicas"],
        7,
        "another writer's change stays"
    );
}

async fn assert_aligned(cluster: &UpgradeEnv) {
    cluster.ready(KIND, "up").await;
    assert!(!cluster.get("Pod", "db").await.is_terminating() && cluster.cordoned().await.is_empty());
    for object in [cluster.list("Machine", "").await, cluster.list(PLANE, "").await].concat() {
        assert_eq!(object["spec"]["version"], NEW, "{}", object.name());
    }
    for (kind, name, version) in
        [("MachineDeployment", "pool", NEW), ("MachineSet", "pool", NEW), ("MachineSet", "past", OLD)]
    {
        assert_eq!(
            cluster.get(kind, name).await.text("/spec/template/spec/version"),
            version,
            "{kind} {name}"
        );
    }
}

/// A cluster whose nodes belong to the Cluster `c`, on a server that has only this version of Cluster API.
async fn owned_by(api: &str) -> Option<UpgradeEnv> {
    let text = std::fs::read_to_string(testing::shared()?.join("crds/cluster-api.yaml")).unwrap();
    let mut cluster = UpgradeEnv::start().await;
    let documents = windlass_bundle::Bundle::from_yaml("crds", &text).unwrap().manifest;
    let mut crds: Vec<_> = documents.iter().flat_map(|document| document.objects().unwrap()).collect();
    // The file lacks MachineSet, which has a MachineDeployment's template.
    let mut sets = crds.iter().find(|crd| crd.name().starts_with("machinedeployments")).unwrap().clone();
    sets["metadata"]["name"] = json!("machinesets.cluster.x-k8s.io");
    sets["spec"]["names"] = json!({"kind": "MachineSet", "plural": "machinesets"});
    crds.push(sets);
    for mut crd in crds {
        cluster.delete(CRD, crd.name()).await;
        cluster.gone(CRD, crd.name()).await;
        crd["spec"]["versions"].as_array_mut().unwrap().retain(|version| version["name"] == api);
        crd["spec"]["versions"][0]["storage"] = json!(true);
        cluster.apply(crd).await;
    }
    // A client remembers the version that the last test had.
    cluster.admin = eventually(async || {
        let client = Client::new(cluster.env.sandbox.config(), &cluster.namespace);
        for kind in ["Cluster", PLANE, "MachineDeployment", "MachineSet", "Machine"] {
            if client.address(kind, "").await.resource.version != api {
                return Err(format!("{kind} is not served in {api}"));
            }
        }
        Ok(client)
    })
    .await;
    let create = async |kind: &str, name: &str, owners: Value, spec: Value| {
        let group = if kind == PLANE { "controlplane.cluster.x-k8s.io" } else { "cluster.x-k8s.io" };
        let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": "c"}, "ownerReferences": owners});
        let object =
            json!({"apiVersion": format!("{group}/{api}"), "kind": kind, "metadata": metadata, "spec": spec});
        eventually(async || cluster.try_apply(object.clone()).await.map_err(|error| error.to_string())).await
    };
    let is_old = api == "v1beta1";
    let reference = |kind: &str, name: &str| json!({if is_old { "apiVersion" } else { "apiGroup" }: "controlplane.cluster.x-k8s.io", "kind": kind, "name": name});
    let infrastructure = json!({"infrastructureRef": reference("Metal", "metal")});
    let template = if is_old { infrastructure.clone() } else { json!({"spec": infrastructure}) };
    let machine = json!({"clusterName": "c", "version": OLD, "bootstrap": {"dataSecretName": "s"}, "infrastructureRef": reference("Metal", "metal")});
    let set =
        json!({"clusterName": "c", "selector": {"matchLabels": {"a": "b"}}, "template": {"spec": machine}});
    create("Cluster", "c", json!([]), json!({"controlPlaneRef": reference(PLANE, "plane")})).await;
    create(
        PLANE,
        "plane",
        json!([]),
        json!({"version": OLD, "machineTemplate": template, "kubeadmConfigSpec": {"format": "cloud-config"}}),
    )
    .await;
    create("MachineDeployment", "pool", json!([]), set.clone()).await;
    create("MachineSet", "past", json!([]), set.clone()).await;
    let pool = create("MachineSet", "pool", json!([]), set).await;
    for node in NODES {
        let owner = json!([{"apiVersion": pool["apiVersion"], "kind": "MachineSet", "name": "pool", "uid": pool.uid()}]);
        create("Machine", node, if node.starts_with("cp") { json!([]) } else { owner }, machine.clone())
            .await;
        let status = json!({"status": {"nodeRef": {"name": node}}});
        cluster.client.patch_status(&cluster.address("Machine", node).await, &status, "capi").await.unwrap();
        let annotations = json!({"cluster.x-k8s.io/cluster-name": "c", "cluster.x-k8s.io/cluster-namespace": cluster.namespace});
        cluster.patch("Node", node, json!({"metadata": {"annotations": annotations}})).await;
    }
    // Only its Machine's timeout ends this node's drain.
    let limit = if is_old {
        json!({"nodeDrainTimeout": "2s"})
    } else {
        json!({"deletion": {"nodeDrainTimeoutSeconds": 2}})
    };
    cluster.patch("Machine", "node-2", json!({"spec": limit})).await;
    Some(cluster)
}
