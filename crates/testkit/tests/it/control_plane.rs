use windlass_testkit::{WebResponse, WebServer, tools};

use crate::{SANDBOX, apply, kubectl, kubectl_with, try_kubectl, wait_for};

#[test]
fn a_made_up_user_is_authenticated_with_all_groups_and_no_rights() {
    let kubeconfig = SANDBOX.kubeconfig_for("dana", &["shop", "on-call", "audit"]).unwrap();

    let who = kubectl_with(&kubeconfig, "auth whoami -o jsonpath={.status.userInfo}", "").unwrap();
    let refusal = kubectl_with(&kubeconfig, "get secrets", "").unwrap_err();

    assert_eq!(who, r#"{"groups":["shop","on-call","audit","system:authenticated"],"username":"dana"}"#);
    assert!(refusal.contains("Forbidden"), "{refusal}");
    assert!(std::fs::read_to_string(SANDBOX.audit_log()).unwrap().contains(r#""username":"dana""#));
}

#[test]
fn mutating_admission_policies_are_served() {
    kubectl("get mutatingadmissionpolicies.admissionregistration.k8s.io");
}

#[test]
fn the_api_server_and_the_nodes_are_of_the_chosen_version() {
    let version = format!("v{}", tools::sandbox_version().unwrap());

    let server = kubectl("get --raw /version");

    assert!(server.contains(&version), "{server}");
    assert_eq!(kubectl("get node node-1 -o jsonpath={.status.nodeInfo.kubeletVersion}"), version);
}

/// The message names the egress proxy's socket, which shows that the API server dials nothing itself.
#[test]
fn an_unserved_api_service_is_dialled_through_the_gate_and_shows_as_unavailable() {
    let server = WebServer::start(|_| WebResponse::status(404)).unwrap();
    server.set_reachable(false).unwrap();
    let url = server.url();
    let port = url.rsplit(':').next().unwrap();
    apply(
        "{apiVersion: v1, kind: Service, metadata: {name: unserved}, spec: {type: ExternalName, externalName: 127.0.0.1}}",
    );
    apply(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.unserved.example.com},
          spec: {group: unserved.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100,
                 insecureSkipTLSVerify: true, service: {name: unserved, namespace: default, port: PORT}}}"
            .replace("PORT", port)
            .as_str(),
    );

    wait_for("apiservice/v1.unserved.example.com", ".status.conditions[0].reason", "FailedDiscoveryCheck");

    let message =
        kubectl("get apiservice v1.unserved.example.com -o jsonpath={.status.conditions[0].message}");
    assert!(message.contains("egress.sock"), "{message}");
    assert!(
        try_kubectl("get --raw /apis/unserved.example.com/v1").unwrap_err().contains("ServiceUnavailable")
    );
    kubectl("delete apiservice v1.unserved.example.com");
}
