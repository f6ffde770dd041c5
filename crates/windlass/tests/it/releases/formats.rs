//! What each earlier version stored, from `tests/stored`. `cargo xtask fixture` says what those files hold.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value, json};
use windlass_api::annotations::{APPROVE, ROLLBACK};
use windlass_cluster::Object;
use windlass_testkit::objects::image_of;

use crate::harness::{Client, DedicatedSandbox, Operator, eventually, new_namespace, resource};

#[tokio::test]
async fn all_that_an_earlier_version_stored_is_still_read() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").read_dir().unwrap();
    let fixtures: Vec<_> =
        fixtures.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        carry_on_from(fixture.lines().map(|line| serde_json::from_str(line).unwrap()).collect()).await;
    }
}

/// The repository is gone, and so are the workloads.
async fn carry_on_from(stored: Vec<Value>) {
    let sandbox = DedicatedSandbox::take();
    let home = new_namespace(sandbox.config()).await.within("default");
    restore(&home, &stored).await;
    let mut operator = Operator::new("default");
    operator.cluster_wide = true;
    operator.start(sandbox.kubeconfig(), &[]);
    let holds =
        async |name, text: &str| drop(home.wait("ConfigMap", name, |live| live["data"]["key"] == text).await);

    for (name, text) in
        [("of-chart", "two"), ("of-package", "packed"), ("held", "before"), ("of-instance", "served")]
    {
        holds(name, text).await;
    }
    assert_eq!(image_of(&home.wait("Deployment", "web-group", |_| true).await), "web:1");
    assert!(home.list("Job", "").await.is_empty());
    for before in stored.iter().filter(|object| ["Release", "ServiceGroup", "Site"].contains(&object.kind()))
    {
        assert_eq!(
            history(&home.get(before.kind(), before.name()).await),
            history(before),
            "{}",
            before.name()
        );
    }

    home.annotate("Release", "of-chart", ROLLBACK, "1").await;
    holds("of-chart", "one").await;
    home.patch("Release", "of-chart", json!({"spec": {"values": {"text": "three"}}})).await;
    holds("of-chart", "three").await;
    home.patch("Site", "site", json!({"spec": {"text": "changed"}})).await;
    holds("of-instance", "changed").await;

    let find = |kind| stored.iter().find(|object| object.kind() == kind).unwrap();
    home.uninstall("of-package").await;
    home.apply(resource("Release", "again", json!({"package": find("Package").name()}))).await;
    holds("of-package", "packed").await;

    let plan = stored.iter().find_map(|object| object["status"]["plan"]["digest"].as_str()).unwrap();
    home.annotate("Release", "held", APPROVE, plan).await;
    holds("held", "after").await;
}

fn history(resource: &Value) -> &Value {
    let status = &resource["status"];
    status.get("history").or_else(|| status.pointer("/windlass/history")).unwrap()
}

/// Creates the objects with their status. Owners get new UIDs, which references to them follow.
async fn restore(home: &Client, stored: &[Value]) {
    let mut uids = HashMap::new();
    for object in stored {
        let old = &object["metadata"];
        let mut copy = object.clone();
        copy["metadata"] = json!({});
        for field in ["name", "labels", "annotations", "finalizers", "ownerReferences"] {
            copy["metadata"][field] = old[field].clone();
        }
        for owner in copy["metadata"]["ownerReferences"].as_array_mut().into_iter().flatten() {
            owner["uid"] = json!(uids[owner.text("/uid")]);
        }
        let address = home.address(object.kind(), object.name()).await;
        let create =
            async || home.client.create(&address, &copy, "restore").await.map_err(|error| error.to_string());
        uids.insert(object.uid().to_owned(), eventually(create).await.uid().to_owned());
        if let Some(status) = object.get("status") {
            home.client.patch_status(&address, &json!({"status": status}), "restore").await.unwrap();
        }
    }
}
