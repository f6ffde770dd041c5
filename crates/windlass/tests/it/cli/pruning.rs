//! Mistakes in a file that would lose data, and `prune`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{Shell, config_map, release, with_store_chart};
use crate::harness::{TestEnv, resource};

fn of_objects(objects: &[&Value]) -> Value {
    let documents: Vec<_> = objects.iter().map(ToString::to_string).collect();
    resource("Release", "web", json!({"manifests": documents.join("\n---\n")}))
}

#[tokio::test]
async fn a_claim_that_leaves_is_named_everywhere_and_deleted_only_by_prune() {
    let env = TestEnv::shared().await;
    let mut shell = Shell::of(&env);
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec});
    let config = config_map("config", "key", "value");
    shell.write("whole.yaml", &[of_objects(&[&config, &claim])]);
    shell.write("empty.yaml", &[of_objects(&[])]);
    shell.write("less.yaml", &[of_objects(&[&config])]);
    shell.quietly("windlass apply -f whole.yaml");

    shell.run("windlass plan -f empty.yaml");
    shell.run("windlass apply -f empty.yaml");
    shell.run(
        "mkdir old new && cp whole.yaml old && cp less.yaml new && windlass plan -f new --offline --base old",
    );
    shell.run("windlass apply -f less.yaml");
    shell.run("windlass status web");
    shell.run("windlass prune web");
    env.get("PersistentVolumeClaim", "data").await;
    shell.run("windlass prune web --yes");
    env.gone("PersistentVolumeClaim", "data").await;
    shell.run("windlass prune web");
    shell.quietly("windlass apply -f whole.yaml");
    shell.run("windlass delete web");

    assert_snapshot!(shell.transcript());
}

#[tokio::test]
async fn a_value_that_moves_between_a_source_and_the_spec_makes_no_revision() {
    let (env, shell) = with_store_chart().await;
    let sources = json!([{"kind": "ConfigMap", "name": "settings"}]);
    let files = |text, values: Value| {
        [
            config_map("settings", "values.yaml", text),
            release("web", json!({"valuesFrom": sources, "values": values})),
        ]
    };
    shell.write("before.yaml", &files("replicas: 2", json!({})));
    shell.write("after.yaml", &files("{}", json!({"replicas": 2})));
    shell.quietly("windlass apply -f before.yaml");

    shell.quietly("windlass apply -f after.yaml");
    shell.quietly("windlass apply -f before.yaml");

    let release = env.get("Release", "web").await;
    assert_eq!(release["status"]["deployed"]["revision"], 1);
    assert!(release["metadata"]["annotations"][windlass_api::annotations::APPLYING].is_null());
}
