//! What only running containers show.

use serde_json::{Value, json};
use windlass_api::Reason;

use crate::harness::{BUSYBOX, NodeLab};

/// The spec of a Release of a web server, with a hook that runs `script` once the server is ready.
fn site_with_hook(script: &str) -> Value {
    let manifests = format!(
        "apiVersion: apps/v1
kind: Deployment
metadata: {{name: site}}
spec:
  selector: {{matchLabels: {{app: site}}}}
  template:
    metadata: {{labels: {{app: site}}}}
    spec:
      containers:
        - name: httpd
          image: {BUSYBOX}
          command: [sh, -c, 'echo served by $HOSTNAME >/tmp/index.html; exec httpd -f -h /tmp']
          readinessProbe: {{httpGet: {{port: 80}}, periodSeconds: 1}}
---
apiVersion: v1
kind: Service
metadata: {{name: site}}
spec: {{selector: {{app: site}}, ports: [{{port: 80}}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {{name: check, annotations: {{helm.sh/hook: post-install}}}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{{name: check, image: '{BUSYBOX}', command: [sh, -c, {}]}}]",
        json!(script)
    );
    json!({"manifests": manifests})
}

#[tokio::test]
async fn a_release_with_a_hook_job_becomes_ready_with_its_containers_running() {
    let Some(lab) = NodeLab::start().await else { return };

    lab.release("site", site_with_hook("until timeout 5 wget -qO- http://site; do sleep 1; done")).await;

    lab.ready("Release", "site").await;
    let log = lab.kubectl(&["logs", "job/check"]);
    assert!(log.contains("served by site-"), "{log}");
}

#[tokio::test]
async fn a_failed_hooks_real_log_tail_shows_in_status() {
    let Some(lab) = NodeLab::start().await else { return };

    lab.release("site", site_with_hook("seq 1000; sleep 1; echo the answer is $((6 * 7)) >&2; exit 3")).await;

    let message = lab.reason("Release", "site", Reason::HookFailed).await;
    assert!(message.contains("status 3") && message.contains("| the answer is 42"), "{message}");
    assert!(message.contains("| 1000") && !message.contains("| 500"), "{message}");
}
