//! Start-up, the Lease, the log, the probes and the metrics.

use kube::client::Body;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use windlass_cluster::Object;
use windlass_testkit::Authority;
use windlass_testkit::objects::{object, with};

use super::{GROUP, Project, app, entry};
use crate::harness::{SANDBOX, eventually};

impl Project {
    /// The ports that it has logged, in the order of opening.
    async fn port(&self, index: usize) -> String {
        self.logged("\"listening\"", index + 1).await;
        let log = self.log();
        let line = log.lines().filter(|line| line.contains("\"listening\"")).nth(index).unwrap();
        serde_json::from_str::<Value>(line).unwrap().text("/address").to_owned()
    }
}

/// The status and the body.
async fn get(config: kube::Config, path: &str) -> (u16, String) {
    let request = http::Request::get(path).body(Body::empty()).unwrap();
    let response = kube::Client::try_from(config).unwrap().send(request).await.unwrap();
    let status = response.status().as_u16();
    (status, String::from_utf8(response.into_body().collect_bytes().await.unwrap().into()).unwrap())
}

fn anonymous(url: &str) -> kube::Config {
    kube::Config::new(url.parse().unwrap())
}

#[tokio::test]
async fn a_bad_watches_file_or_flag_stops_start_up_with_the_entry_and_the_cause() {
    let project = Project::new().await;
    let refusal = |flags: &[&str]| {
        let mut command = project.command(SANDBOX.kubeconfig());
        command.args(["run", "--health-probe-bind-address=0", "--metrics-bind-address=0"]);
        let output = command.args(flags).env_remove("OPERATOR_NAME").output().unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    for (flags, cause) in [
        (&["--watches-file=none.yaml"][..], "none.yaml: cannot be read"),
        (&["--metrics-require-rbac"], "needs --metrics-secure"),
        (&["--metrics-addr=0"], "cannot be used with"),
        (&["--leader-elect", "--enable-leader-election"], "cannot be used with"),
        (&["--leader-elect=true"], "needs --leader-election-id"),
    ] {
        assert!(refusal(flags).contains(cause), "{flags:?}: {}", refusal(flags));
    }
    for (change, cause) in [
        (json!({"version": null}), "version is missing"),
        (json!({"kind": "App"}), "it repeats the group, version and kind of entry 1"),
        (json!({"chart": "nowhere"}), "chart nowhere: cannot be read"),
        (
            json!({"selector": {"matchExpressions": [{"key": "a", "operator": "Near"}]}}),
            "selector: a: the operator \"Near\"",
        ),
        (json!({"selector": {"matchLabels": {"a b": "c"}}}), "selector: \"a b\" is not a label's key"),
        (json!({"overrideValues": {"image": "{{ nope }}"}}), "overrideValues: image: "),
        (json!({"reconcilePeriod": "often"}), "reconcilePeriod: \"often\" is not a duration"),
        (json!({"watchDependentResources": "maybe"}), "watchDependentResources: "),
    ] {
        let bad = with(entry("Twin"), change);
        project.write("watches.yaml", &format!("\u{feff}- {}\r\n- {bad}\r\n", entry("App")));
        let expected = format!("watches.yaml: entry 2 ({}, line 2): {cause}", bad.kind());
        assert!(refusal(&[]).contains(&expected), "{}", refusal(&[]));
    }
}

#[tokio::test]
async fn the_leader_serves_probes_and_metrics_and_logs_as_controller_runtime_does() {
    let mut project = Project::new().await;
    let mut command = project.command(SANDBOX.kubeconfig());
    command.env("OPERATOR_NAME", "apps");
    let lease = format!("--leader-election-namespace={}", project.namespace);
    let ports = ["--health-probe-bind-address=127.0.0.1:0", "--metrics-bind-address=127.0.0.1:0"];
    let flags =
        ["--enable-leader-election", &lease, "--max-concurrent-reconciles=3", "--zap-time-encoding=epoch"];
    project.start_with(command, &[&ports[..], &flags].concat());
    let [probes, metrics] =
        [project.port(0).await, project.port(1).await].map(|address| anonymous(&format!("http://{address}")));

    project.install(app("web", &[])).await;
    project.reconcile_app("web").await;

    assert_eq!(project.get("Lease", "apps").await["spec"]["leaseDurationSeconds"], 15);
    for path in ["/healthz", "/readyz"] {
        assert_eq!(get(probes.clone(), path).await.0, 200);
    }
    let log = project.log();
    let line: Value =
        serde_json::from_str(log.lines().find(|line| line.contains("Installed release")).unwrap()).unwrap();
    let fields = ["level", "namespace", "name", "apiVersion", "kind", "release"]
        .map(|key| line[key].as_str().unwrap());
    assert_eq!(fields, ["info", &project.namespace, "web", &format!("{GROUP}/v1"), "App", "web"]);
    assert!(line["ts"].is_f64());
    let scrape = get(metrics.clone(), "/metrics").await.1;
    for series in [
        "helm_operator_build_info{commit=",
        &format!(
            "resource_created_at_seconds{{group=\"{GROUP}\",kind=\"App\",name=\"web\",namespace=\"{}\",version=\"v1\"}} 1",
            project.namespace
        ),
        "controller_runtime_reconcile_total{controller=\"app-controller\",result=\"error\"} 0",
        "controller_runtime_reconcile_errors_total{controller=\"app-controller\"} 0",
        "controller_runtime_reconcile_time_seconds_count{controller=\"app-controller\"} ",
        "controller_runtime_active_workers{controller=\"app-controller\"} ",
        "controller_runtime_max_concurrent_reconciles{controller=\"app-controller\"} 3",
        "workqueue_depth{controller=\"app-controller\",name=\"app-controller\"} ",
        "workqueue_adds_total{",
    ] {
        assert!(scrape.lines().any(|line| line.starts_with(series)), "{series} in {scrape}");
    }
    project.remove("App", "web").await;
    eventually(async || {
        let is_listed = get(metrics.clone(), "/metrics").await.1.contains("name=\"web\"");
        if is_listed { Err("its series remains".into()) } else { Ok(()) }
    })
    .await;
}

#[tokio::test]
async fn secure_metrics_are_for_those_whom_rbac_allows_and_take_up_a_supplied_certificate() {
    let mut project = Project::new().await;
    let reader = format!("reader-of-{}", project.namespace);
    let rbac = "rbac.authorization.k8s.io/v1";
    let rules = json!({"rules": [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]});
    project.apply(object(rbac, "ClusterRole", &reader, rules)).await;
    let binding = json!({"roleRef": {"kind": "ClusterRole", "name": reader}, "subjects": [{"kind": "User", "name": reader}]});
    project.apply(object(rbac, "ClusterRoleBinding", &reader, binding)).await;
    let mut command = project.command(SANDBOX.kubeconfig());
    command.env("TMPDIR", project.folder.path());
    let flags = [
        "--metrics-bind-address=127.0.0.1:0",
        "--metrics-secure",
        "--metrics-require-rbac",
        "--enable-http2",
    ];
    project.start_with(command, &flags);
    let url = format!("https://{}", project.port(0).await);
    let as_user = |user| {
        let mut config = anonymous(&url);
        config.auth_info = SANDBOX.config_for(user, &[]).unwrap().auth_info;
        config
    };
    let status = async |mut config: kube::Config| {
        config.accept_invalid_certs = true;
        get(config, "/metrics").await.0
    };

    assert_eq!(status(anonymous(&url)).await, 401);
    assert_eq!(status(as_user("stranger")).await, 403);
    eventually(async || (status(as_user(&reader)).await == 200).then_some(()).ok_or("it is refused".into()))
        .await;

    let authority = Authority::new().unwrap();
    let certificate = authority.server().unwrap();
    project.write("k8s-metrics-server/serving-certs/tls.key", &certificate.key_pem);
    project.write("k8s-metrics-server/serving-certs/tls.crt", &certificate.pem);
    let mut trusting = as_user(&reader);
    trusting.root_cert =
        Some(vec![CertificateDer::from_pem_slice(authority.pem().as_bytes()).unwrap().to_vec()]);
    assert_eq!(get(trusting, "/metrics").await.0, 200);
}
