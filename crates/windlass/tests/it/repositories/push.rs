//! `windlass push`, and what the operator makes of an upload.

use serde_json::json;
use windlass_api::package::UPLOADED;
use windlass_api::{Package, Reason};
use windlass_cluster::Object;
use windlass_source::Digest;
use windlass_source::store::Blob;

use super::{grant, push, run, run_as, store_settles, stored};
use crate::harness::{SANDBOX, TestEnv, chart, resource};

const YAML: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: café\n";

#[tokio::test]
async fn a_user_pushes_a_folder_and_finds_it_in_the_catalogue() {
    let env = TestEnv::shared().await;
    let folder = tempfile::tempdir().unwrap();
    let metadata = "apiVersion: v2\nname: shop\nversion: 1.0.0+b7\ndescription: Our shop\n";
    std::fs::write(folder.path().join("Chart.yaml"), metadata).unwrap();
    std::fs::write(folder.path().join("values.yaml"), "replicas: 1\n").unwrap();
    let kubeconfig = env.sandbox.kubeconfig_for("ada", &[]).unwrap();
    let ada = |arguments: &[&str]| run_as(&kubeconfig, &env, arguments);
    let pushing = ["push", folder.path().to_str().unwrap()];
    assert!(ada(&pushing).unwrap_err().contains("\"ada\" cannot create resource \"packages\""));
    grant(&env, "ada", &["create", "get", "list", "patch"], &["packages", "chunks", "charts"]).await;

    let name = ada(&pushing).unwrap();

    assert_eq!(ada(&pushing).unwrap(), name, "pushing the same again is no error");
    push(&env, chart("shop", "0.9.0", &[("values.yaml", "old: true\n")]), &[]).unwrap();
    let listed = env.wait("Chart", "shop", |chart| chart["spec"]["versionCount"] == 2).await;
    assert_eq!(listed.text("/spec/latest/package"), name.trim_end());
    assert!(ada(&["search", "our"]).unwrap().contains("shop   1.0.0+b7"));
    assert_eq!(ada(&["show", "chart", "shop"]).unwrap(), metadata);
    assert_eq!(ada(&["show", "values", "shop", "--version", "0.x"]).unwrap(), "old: true\n");
    assert!(ada(&["show", "versions", "shop"]).unwrap().ends_with(" shop-0.9.0\n"));
}

#[tokio::test]
async fn a_package_cannot_change_and_its_bytes_go_when_it_does() {
    let env = TestEnv::start().await;
    let name = push(&env, YAML, &["--version", "1.0.0"]).unwrap();
    assert_eq!(name, "upload-1.0.0");
    let windows = format!("\u{feff}{YAML}").replace('\n', "\r\n");
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for same in [windows.into_bytes(), utf16] {
        assert_eq!(push(&env, same, &["--version", "1.0.0"]).as_ref(), Ok(&name));
    }

    let complaint = push(&env, YAML.replace("café", "bar"), &["--version", "1.0.0"]).unwrap_err();
    let edit = env.try_patch("Package", &name, json!({"spec": {"digest": Digest::of("").to_string()}})).await;

    assert!(complaint.contains("exists with other content"), "{complaint}");
    assert!(edit.unwrap_err().to_string().contains("a Package is immutable"));
    env.wait("Chart", "upload", |_| true).await;
    assert_eq!(stored(&env, "packages").await.len(), 1);

    env.delete("Package", &name).await;
    env.gone("Chart", "upload").await;
    store_settles(&env, "packages", 0).await;
}

#[tokio::test]
async fn what_could_not_be_installed_is_refused_before_anything_is_created() {
    let env = TestEnv::idle(&SANDBOX).await;
    let archive = chart("shop", "1.0.0", &[]);
    let versioned: &[_] = &["--version", "2.0.0"];

    for (content, flags, expected) in [
        (YAML.as_bytes(), &[][..], "plain YAML needs --version"),
        (YAML.as_bytes(), &["--version", "latest"], "\"latest\" is not a version"),
        (b"# Nothing\n", versioned, "it holds no Kubernetes object"),
        (b"a: [\n", versioned, "line 2"),
        (b"replicas: 1\n", versioned, "kind"),
        (&archive[..archive.len() / 2], &[], "archive"),
        (&archive, versioned, "its Chart.yaml gives the version 1.0.0"),
    ] {
        let complaint = push(&env, content, flags).unwrap_err();
        assert!(complaint.starts_with("error: cannot push ") && complaint.contains(expected), "{complaint}");
    }
    let empty = tempfile::tempdir().unwrap();
    assert!(run(&env, &["push", empty.path().to_str().unwrap()]).unwrap_err().contains("no Chart.yaml"));
    assert!(env.list("Package", "").await.is_empty());
}

#[tokio::test]
async fn an_upload_waits_for_the_operator() {
    let mut env = TestEnv::idle(&SANDBOX).await;

    let complaint = push(&env, chart("shop", "1.0.0", &[]), &["--timeout", "1s"]).unwrap_err();
    assert!(complaint.contains("is uploaded, and not ready after 1s"), "{complaint}");

    env.operator.start(SANDBOX.kubeconfig(), &[]);
    env.ready("Package", "shop-1.0.0").await;
}

#[tokio::test]
async fn the_operator_checks_an_upload_itself_and_a_push_fixes_a_damaged_one() {
    let env = TestEnv::start().await;
    let archive = chart("shop", "1.0.0", &[]);
    let upload = async |name: &str, version: &str, bytes: &[u8]| {
        let spec = json!({"name": "shop", "version": version, "format": "Chart", "digest": Digest::of(&archive).to_string()});
        let package: Package =
            serde_json::from_value(env.apply(resource("Package", name, spec)).await).unwrap();
        env.reason("Package", name, Reason::Uploading).await;
        Blob::upload(&env.client, &package).write(bytes).await.unwrap();
        env.annotate("Package", name, UPLOADED, "now").await;
    };

    upload("mislabelled", "2.0.0", &archive).await;
    upload("shop-1.0.0", "1.0.0", &archive[1..]).await;

    let message = env.reason("Package", "mislabelled", Reason::InvalidChart).await;
    assert_eq!(message, "the archive holds shop 1.0.0, not shop 2.0.0");
    env.reason("Package", "shop-1.0.0", Reason::DigestMismatch).await;
    assert!(stored(&env, "packages").await.is_empty() && env.list("Chart", "").await.is_empty());

    assert_eq!(push(&env, &archive, &[]).unwrap(), "shop-1.0.0");
}
