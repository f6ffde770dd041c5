//! KubeSphere's resources.

use serde_json::json;
use windlass_import::Options;

use super::Converted;

const IN_SHOP: &str = "labels: {kubesphere.io/namespace: shop, kubesphere.io/cluster: host}";

fn object(kind: &str, metadata: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: application.kubesphere.io/v2\nkind: {kind}\nmetadata: {{{metadata}}}\nspec: {{{spec}}}\n"
    )
}

fn repo(name: &str) -> String {
    object("Repo", &format!("name: {name}"), "url: 'http://example.com'")
}

fn release(application: &str, version: &str) -> String {
    let spec = format!("appID: {application}, appVersionID: {application}-{version}, values: YTogMQ0K");
    object("ApplicationRelease", &format!("name: web, {IN_SHOP}"), &spec)
}

fn convert(parts: &[String]) -> Converted {
    Converted::from(&parts.concat(), &Options { namespace: Some("charts".into()), ..Options::default() })
        .unwrap()
}

#[test]
fn a_release_goes_where_it_is_installed_with_the_chart_that_its_ids_name() {
    let converted = convert(&[repo("my-repo"), release("my-repo-pod-info", "6.9.1-rc.1")]);

    let chart =
        json!({"repository": "my-repo", "namespace": "charts", "name": "pod-info", "version": "6.9.1-rc.1"});
    let release = converted.find("Release", "web").unwrap();
    assert_eq!(release["metadata"], json!({"name": "web", "namespace": "shop"}));
    assert_eq!(json!([release["spec"]["chart"], release["spec"]["values"]]), json!([chart, null]));
    let secret =
        converted.find("Secret", release["spec"]["valuesFrom"][0]["name"].as_str().unwrap()).unwrap();
    assert_eq!([&secret["metadata"]["namespace"], &secret["data"]["values.yaml"]], ["shop", "YTogMQo="]);
}

#[test]
fn ids_that_are_hashed_or_ambiguous_need_the_catalogue() {
    let catalogue = |application: &str, version: &str| {
        let marks = "labels: {application.kubesphere.io/repo-name: a}, \
                     annotations: {application.kubesphere.io/app-originalName: Real}";
        object("Application", &format!("name: {application}, {marks}"), "appType: helm")
            + &object("ApplicationVersion", &format!("name: {application}-{version}"), "versionName: 1.0.0+b")
    };
    for (application, version) in [("a-0123456789", "1.0.0"), ("a-web", "0123456789ab"), ("a-b-c", "1.0.0")] {
        let parts = [repo("a"), repo("a-b"), release(application, version), catalogue(application, version)];

        let without = convert(&parts[..3]);
        let with = convert(&parts);

        assert!(
            without.find("Release", "web").is_none() && without.warns("do not identify its chart"),
            "{application}"
        );
        let expected =
            json!({"repository": "a", "namespace": "charts", "name": "Real", "version": "1.0.0+b"});
        assert_eq!(with.spec("Release", "web")["chart"], expected);
    }
}

#[test]
fn a_release_on_another_cluster_targets_that_cluster() {
    let converted =
        convert(&[repo("a"), release("a-web", "1.0.0").replace("cluster: host", "cluster: edge")]);

    let release = converted.find("Release", "web").unwrap();
    let place = [
        &release["metadata"]["namespace"],
        &release["spec"]["cluster"]["name"],
        &release["spec"]["targetNamespace"],
    ];
    assert_eq!(place, ["charts", "edge", "shop"]);
}

#[test]
fn plain_yaml_requires_approval() {
    let converted = convert(&[release("site", "1").replace("values:", "appType: yaml, values:")]);

    let spec = converted.spec("Release", "web");
    assert_eq!(
        json!([spec["manifests"], spec["approval"], spec["takeOwnership"]]),
        json!(["a: 1\n", "Manual", true])
    );
}

#[test]
fn credentials_move_to_a_secret_and_into_no_warning() {
    let spec = "name: Store, url: 's3://minio:9000/charts', syncPeriod: 60, version: 2, \
                credential: {accessKeyID: ada, secretAccessKey: hunter2, caFile: /ca.pem}";

    let converted = convert(&[object("HelmRepo", "name: store", spec).replace("/v2", "/v1alpha1")]);

    let expected = json!({"url": "s3://minio:9000/charts", "plainHTTP": true, "interval": "3m", "secretRef": {"name": "store-login"}});
    assert_eq!(*converted.spec("Repository", "store"), expected);
    let secret = converted.find("Secret", "store-login").unwrap();
    assert_eq!(secret["data"], json!({"accessKeyID": "YWRh", "secretAccessKey": "aHVudGVyMg=="}));
    assert!(converted.warns("caFile: not carried over") && !converted.warns("hunter2"));
}
