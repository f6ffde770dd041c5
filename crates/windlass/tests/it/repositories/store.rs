//! Releases of Packages, and how long the store keeps what.

use serde_json::json;
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_source::Digest;
use windlass_testkit::{ChartServer, ObjectStorage};

use super::{
    GREETER, greeter, greeting, push, repository, runs, store_flag, store_settles, stored, with_store,
};
use crate::harness::{Lab, chart, eventually};
use crate::releases::undecodable::make_undecodable;

/// The sweep deletes whatever is unused, so once it has deleted a decoy, all that is left has been spared.
async fn sweep(lab: &Lab<'_>) {
    let decoy = push(lab, greeter("decoy", "1.0.0", ""), &[]).unwrap();
    lab.delete("Package", &decoy).await;
    eventually(async || match stored(lab, "packages").await {
        keys if keys.iter().any(|key| key.contains(&decoy)) => Err(format!("the store holds {keys:?}")),
        _ => Ok(()),
    })
    .await;
}

async fn greet(lab: &Lab<'_>, name: &str, text: &str) {
    lab.patch("Release", name, json!({"spec": {"values": {"greeting": text}}})).await;
}

#[tokio::test]
async fn the_sweep_goes_on_beside_an_undecodable_release_and_spares_what_it_runs() {
    let mut lab = Lab::start().await;
    let package = push(&lab, greeter("shop", "1.0.0", ""), &[]).unwrap();
    lab.release("shop", json!({"package": package})).await;
    runs(&lab, "shop", "1.0.0").await;
    lab.delete("Package", &package).await;
    make_undecodable(&lab, "shop").await;
    lab.restart().await;

    sweep(&lab).await;

    lab.patch("Release", "shop", json!({"spec": {"values": {"a": null, "greeting": "still here"}}})).await;
    runs(&lab, "shop", "1.0.0").await;
    assert_eq!(greeting(&lab, "shop").await, "still here");
}

#[tokio::test]
async fn a_large_package_outlives_its_resource_for_as_long_as_a_release_runs_it() {
    let mut lab = Lab::start().await;
    let noise: String = (0..50_000_u32).map(|number| Digest::of(number.to_be_bytes()).hex()).collect();
    let archive = chart("shop", "1.0.0", &[GREETER, ("noise.txt", &noise)]);
    assert!(archive.len() > 3 << 19);
    let package = push(&lab, archive, &[]).unwrap();
    lab.release("shop", json!({"package": package})).await;
    runs(&lab, "shop", "1.0.0").await;

    lab.delete("Package", &package).await;
    lab.restart().await;
    sweep(&lab).await;
    greet(&lab, "shop", "still here").await;

    runs(&lab, "shop", "1.0.0").await;
    assert_eq!(greeting(&lab, "shop").await, "still here");
    lab.release("new", json!({"package": package})).await;
    lab.reason("Release", "new", Reason::PackageNotFound).await;

    lab.delete("Release", "shop").await;
    store_settles(&lab, "packages", 0).await;
}

#[tokio::test]
async fn a_withdrawn_package_keeps_its_releases_and_takes_no_new_one() {
    let lab = Lab::start().await;
    let package = push(&lab, greeter("shop", "1.0.0", "hello"), &[]).unwrap();
    lab.release("old", json!({"package": package})).await;
    runs(&lab, "old", "1.0.0").await;
    let withdraw = async |withdrawn: bool| {
        lab.patch("Package", &package, json!({"spec": {"withdrawn": withdrawn}})).await
    };

    lab.wait("Chart", "shop", |_| true).await;
    withdraw(true).await;
    lab.gone("Chart", "shop").await;
    lab.release("new", json!({"package": package})).await;
    greet(&lab, "old", "going on").await;

    lab.reason("Release", "new", Reason::Withdrawn).await;
    runs(&lab, "old", "1.0.0").await;
    assert_eq!(greeting(&lab, "old").await, "going on");

    withdraw(false).await;
    runs(&lab, "new", "1.0.0").await;
}

#[tokio::test]
async fn a_release_moves_between_packages_of_plain_yaml() {
    let lab = Lab::start().await;
    for version in ["1.0.0", "1.1.0"] {
        let yaml = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: site}}\ndata: {{greeting: v{version}}}\n"
        );
        let package = push(&lab, yaml, &["--name", "site", "--version", version]).unwrap();

        lab.release("site", json!({"package": package})).await;

        assert_eq!(runs(&lab, "site", version).await.text("/chart"), "site");
        assert_eq!(greeting(&lab, "site").await, format!("v{version}"));
    }
    sweep(&lab).await;
    assert_eq!(stored(&lab, "packages").await.len(), 2, "an unused Package keeps its bytes");
}

#[tokio::test]
async fn while_object_storage_is_down_the_cluster_takes_its_place_and_clean_up_waits() {
    let mut storage = ObjectStorage::start().unwrap();
    let server = ChartServer::start().unwrap();
    let mut lab = with_store(&storage).await;
    let prefix = format!("store/{}/packages", lab.namespace);
    let archive = greeter("early", "1.0.0", "from the bucket");
    let early = push(&lab, &archive, &[]).unwrap();
    let doomed = push(&lab, greeter("doomed", "1.0.0", ""), &[]).unwrap();
    server.add(greeter("web", "1.0.0", "")).unwrap();
    repository(&lab, "public", json!({"url": server.url()})).await;
    lab.release("web", json!({"chart": {"repository": "public", "name": "web"}})).await;
    runs(&lab, "web", "1.0.0").await;
    let kept = format!("{prefix}/{early}/{}", Digest::of(&archive).hex());
    assert!(storage.keys(&prefix).unwrap().contains(&kept));

    storage.stop();
    lab.stop().await;
    lab.operator.start(lab.sandbox.kubeconfig(), &[&store_flag(&storage)]);
    let late = push(&lab, greeter("late", "1.0.0", "from the cluster"), &[]).unwrap();
    lab.release("late", json!({"package": late})).await;
    lab.release("early", json!({"package": early})).await;
    greet(&lab, "web", "fetched again").await;
    lab.delete("Package", &doomed).await;

    runs(&lab, "late", "1.0.0").await;
    runs(&lab, "web", "1.0.0").await;
    assert_eq!(greeting(&lab, "web").await, "fetched again");
    lab.reason("Release", "early", Reason::StoreUnavailable).await;
    lab.gone("Package", &doomed).await;

    storage.resume().unwrap();
    runs(&lab, "early", "1.0.0").await;
    store_settles(&lab, "packages", 2).await;
    assert_eq!(storage.keys(&prefix).unwrap(), [kept]);

    for (kind, name) in [("Release", "early"), ("Release", "late"), ("Package", &early), ("Package", &late)] {
        lab.delete(kind, name).await;
    }
    store_settles(&lab, "packages", 0).await;
    assert!(storage.keys(&prefix).unwrap().is_empty());
}

#[tokio::test]
async fn bytes_that_were_altered_in_the_bucket_are_not_installed_and_a_push_restores_them() {
    let storage = ObjectStorage::start().unwrap();
    let lab = with_store(&storage).await;
    let archive = greeter("shop", "1.0.0", "genuine");
    let package = push(&lab, &archive, &[]).unwrap();
    storage.put(&storage.keys("store").unwrap()[0], greeter("shop", "1.0.0", "altered")).unwrap();

    lab.release("shop", json!({"package": package})).await;

    assert!(lab.reason("Release", "shop", Reason::DigestMismatch).await.contains("the stored copy"));
    assert!(lab.find("ConfigMap", "shop").await.is_none());

    push(&lab, &archive, &[]).unwrap();
    runs(&lab, "shop", "1.0.0").await;
    assert_eq!(greeting(&lab, "shop").await, "genuine");
}
