use serde_json::json;
use windlass_testkit::script;

use crate::{apply, kubectl, try_kubectl, wait_for};

fn template(name: &str, restart_policy: &str, annotations: &serde_json::Value) -> serde_json::Value {
    json!({
        "metadata": {"name": name, "labels": {"app": name}, "annotations": annotations},
        "spec": {
            "restartPolicy": restart_policy,
            "initContainers": [{"name": "init", "image": "init"}],
            "containers": [{"name": "main", "image": "app"}],
        },
    })
}

fn create_pod(name: &str, restart_policy: &str, annotations: &serde_json::Value) {
    let mut pod = template(name, restart_policy, annotations);
    pod["apiVersion"] = json!("v1");
    pod["kind"] = json!("Pod");
    apply(&pod.to_string());
}

fn create_job(name: &str, restart_policy: &str, annotations: &serde_json::Value) {
    let spec = json!({"backoffLimit": 0, "template": template(name, restart_policy, annotations)});
    apply(
        &json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
            .to_string(),
    );
}

#[test]
fn workloads_become_ready_and_their_pods_go_with_them() {
    for (kind, name, field, count) in
        [("Deployment", "web", "readyReplicas", "1"), ("DaemonSet", "agent", "numberReady", "3")]
    {
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template(name, "Always", &json!({}))});
        apply(
            &json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
                .to_string(),
        );

        wait_for(&format!("{kind}/{name}"), &format!(".status.{field}"), count);
        kubectl(&format!("delete {kind} {name} --cascade=foreground --timeout=3m"));

        assert_eq!(kubectl(&format!("get pods -l app={name} -o name")), "");
    }
}

#[test]
fn a_held_job_completes_once_it_is_let_go() {
    create_job("held", "Never", &json!({script::HOLD: ""}));
    wait_for("job/held", ".status.ready", "1");

    kubectl(&format!("annotate pods -l app=held {}-", script::HOLD));

    wait_for("job/held", ".status.succeeded", "1");
}

#[test]
fn a_job_that_exits_with_an_error_fails_under_either_restart_policy() {
    for (name, policy) in [("once", "Never"), ("again", "OnFailure")] {
        create_job(name, policy, &json!({script::EXIT_CODE: "3", script::RUN_FOR: "1s"}));
    }

    kubectl("wait job/once job/again --for=condition=Failed --timeout=3m");

    let path = "{.items[0].status.containerStatuses[0].state.terminated.exitCode}";
    assert_eq!(kubectl(&format!("get pods -l app=once -o jsonpath={path}")), "3");
}

#[test]
fn scripted_failures_show_as_a_kubelet_reports_them() {
    for (outcome, reason) in [
        ("image-pull-failure", "ImagePullBackOff"),
        ("invalid-image-name", "InvalidImageName"),
        ("config-error", "CreateContainerConfigError"),
        ("mistyped", "CreateContainerConfigError"),
        ("crash-loop", "CrashLoopBackOff"),
    ] {
        create_pod(outcome, "Always", &json!({script::OUTCOME: outcome}));

        wait_for(&format!("pod/{outcome}"), ".status.containerStatuses[0].state.waiting.reason", reason);
    }
}

#[test]
fn logs_come_through_the_api_server() {
    let logs = json!({script::OUTCOME: "crash-loop", script::LOG: "a\nb\nc", script::PREVIOUS_LOG: "panic"});
    create_pod("talker", "Always", &logs);
    create_pod("slow", "Always", &json!({script::OUTCOME: "never-ready"}));
    wait_for("pod/talker pod/slow", ".status.phase", "Running");

    assert_eq!(kubectl("logs talker -c main --tail=2"), "b\nc\n");
    assert_eq!(kubectl("logs talker -c main --previous"), "panic\n");
    assert!(
        try_kubectl("logs slow -c main --previous").unwrap_err().contains("previous terminated container")
    );
    assert_eq!(kubectl("get pod slow -o jsonpath={.status.containerStatuses[0].ready}"), "false");
}

#[test]
fn a_claim_binds_and_its_volume_goes_with_it() {
    apply(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 8Gi}}}}",
    );
    wait_for("pvc/data", ".status.phase", "Bound");
    let volume = kubectl("get pvc data -o jsonpath={.spec.volumeName}");

    kubectl("delete pvc data");

    kubectl(&format!("wait pv/{volume} --for=delete --timeout=3m"));
}

#[test]
fn a_load_balancer_gets_an_address() {
    kubectl("create service loadbalancer front --tcp=80");

    kubectl("wait service/front --for=jsonpath={.status.loadBalancer.ingress[0].ip} --timeout=3m");
}
