//! What each key of a `dice.yml` becomes.

use serde_json::json;
use windlass_import::{Options, Workspace};

use super::{import, refusal, try_import};

pub(super) const FULL: &str = "
version: 2.0
meta: {team: shop, SERVICE_DISCOVERY_MODE: GLOBAL}
envs: {TRACE: false, LEVEL: info}
values:
  production: {cpu: 0.5}
  test: {cpu: 0.1}
services:
  web:
    image: web:${tag:latest}
    cmd: exec web ${HOME}
    ports: [{port: 80, protocol: HTTP, expose: true}, 81]
    envs:
      LEVEL: debug
      FLAGS: --level=${env.LEVEL} ${env.COLOUR:red} ${env.DB_HOST}
    labels: {IS_ENDPOINT: true}
    hosts: [10.0.0.1 a.example b.example]
    resources:
      cpu: ${cpu}
      mem: 256
      max_mem: 512
    deployments: {replicas: 2, policies: unique, selectors: {zone: a OR b, disk: NOT slow}}
    depends_on: [db, migrate]
    health_check: {http: {port: 80, path: /up, duration: 600}}
    mesh_enable: true
    traffic_security: {mode: https}
    sidecars:
      logs: {image: logs, envs: {TO: out}, shared_dir: [{main: /logs, sidecar: /in}]}
    init:
      warm: {image: warm, cmd: warm, shared_dir: [{main: /logs, sidecar: /out}]}
  db:
    image: db
    ports: [5432]
    binds: ['/etc/ssl:/ssl:ro']
    volumes: [/var/data, 'backup~nfs:/backup', {type: DICE-LOCAL, size: 50, targetPath: /data}]
jobs:
  migrate: {image: web, cmd: migrate}
addons:
  cache: {plan: redis:basic}
environments:
  test:
    envs: {TRACE: true}
    services:
      web: {deployments: {replicas: 0}, ports: []}
      mock: {image: mock}
";

#[test]
fn each_part_of_a_service_is_carried_over() {
    let outcome = import(FULL);

    let mut web = outcome.service("web").clone();
    web.as_object_mut().unwrap().remove("env");
    assert_eq!(
        web,
        json!({
            "name": "web",
            "image": "web:latest",
            "command": ["/bin/sh", "-c", "exec web ${HOME}"],
            "ports": [{"port": 80, "protocol": "HTTP"}, {"port": 81}],
            "labels": {"IS_ENDPOINT": "true"},
            "hostAliases": [{"ip": "10.0.0.1", "hostnames": ["a.example", "b.example"]}],
            "resources": {"requests": {"cpu": "500m", "memory": "256Mi"}, "limits": {"cpu": "500m", "memory": "512Mi"}},
            "replicas": 2,
            "placement": {"spread": "Unique", "matchExpressions": [
                {"key": "zone", "operator": "In", "values": ["a", "b"]},
                {"key": "disk", "operator": "NotIn", "values": ["slow"]},
            ]},
            "dependsOn": [{"name": "db"}, {"name": "migrate"}],
            "healthCheck": {"http": {"port": 80, "path": "/up"}, "timeout": "10s", "restartAfter": "10m"},
            "mesh": {"mutualTls": true},
            "volumes": [{"name": "sidecar-logs-0", "mountPath": "/logs"}],
            "sidecars": [{"name": "sidecar-logs", "image": "logs", "env": [{"name": "TO", "value": "out"}],
                "volumeMounts": [{"name": "sidecar-logs-0", "mountPath": "/in"}]}],
            "initContainers": [{"name": "warm", "image": "warm", "command": ["/bin/sh", "-c", "warm"],
                "volumeMounts": [{"name": "sidecar-logs-0", "mountPath": "/out"}]}],
        })
    );
    let spec = &outcome.group["spec"];
    assert_eq!((&spec["labels"], &spec["discovery"]), (&json!({"team": "shop"}), &json!("All")));
    assert_eq!(outcome.service("migrate")["workload"], "Job");
    assert_eq!(
        outcome.service("db")["volumes"][0],
        json!({"hostPath": "/etc/ssl", "mountPath": "/ssl", "readOnly": true})
    );
    assert_eq!(
        spec["claims"],
        json!([
            {"name": "db-data", "size": "20Gi"},
            {"name": "db-backup", "size": "20Gi", "accessMode": "ReadWriteMany"},
            {"name": "db-data-2", "size": "50Gi"},
        ])
    );
    assert_eq!(
        outcome.warned().join(" "),
        "values.test services.web.ports[0].expose services.web.envs.FLAGS services.db.binds[0] \
         services.db.volumes[1] addons.cache environments.test"
    );
}

#[test]
fn variables_are_resolved_and_erdas_own_are_added() {
    let env = import(FULL).env("web");

    for (name, value) in [
        ("TRACE", "false"),
        ("FLAGS", "--level=debug red $(DB_HOST)"),
        ("DICE_WORKSPACE", "PROD"),
        ("DICE_CPU_LIMIT", "0.5"),
        ("DICE_MEM_REQUEST", "256"),
        ("DICE_MEM_LIMIT", "512"),
        ("DICE_HTTP_HEALTHCHECK_PATH", "/up"),
        ("BACKEND_URL", "$(DB_HOST):$(DB_PORT)"),
    ] {
        assert_eq!(env[name], value, "{name}");
    }
}

#[test]
fn a_workspace_brings_its_values_and_its_overlay() {
    let options = Options { workspace: Workspace::Test, ..Options::default() };

    let outcome = try_import(&[("dice.yml", FULL)], &options).unwrap();

    let web = outcome.service("web");
    assert_eq!((&web["replicas"], &web["strategy"]), (&json!(0), &json!("Recreate")));
    assert_eq!(
        (&web["resources"]["requests"]["cpu"], &web["ports"][1]["port"]),
        (&json!("100m"), &json!(81))
    );
    assert_eq!(outcome.env("mock")["TRACE"], "true");
}

#[test]
fn a_mistake_is_named() {
    for (service, expected) in [
        ("envs: {A: '${env.B}', B: '${env.A}'}", "forms a cycle"),
        ("resources: {cpu: '${cpu}'}", "services.web.resources.cpu: expected a number of cores"),
        ("resources: {mem: 2, max_mem: 1}", "reserves more than its limit"),
        ("deployments: {policies: random}", "expected shuffle, affinity or unique"),
        ("cmd: a, depends_on: [db]", "no service \"db\""),
    ] {
        let error = refusal(&format!("services: {{web: {{image: web, {service}}}}}"));
        assert!(error.contains(expected), "{service}: {error}");
    }
}
