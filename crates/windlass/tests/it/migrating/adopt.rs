//! `windlass adopt`, on what real Helm has installed.

use std::path::Path;

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::{testing, tools};

use super::{WEB, helms, printed, save, traces};
use crate::harness::{Lab, SANDBOX, Said, chart, new_namespace, program, succeed, windlass};

const VALUES: [&str; 2] = ["--set", "auth.password=hunter2,cache=21600000,unwanted=null"];
const WITH_SUBCHARTS: [(&str, &str); 8] = [
    (
        "Chart.yaml",
        "{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: web, version: 1.x}, \
         {name: spare, version: 1.0.0, condition: spare.enabled}]}",
    ),
    ("values.yaml", "spare: {enabled: false}\nweb: {image: shop}"),
    ("templates/page.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: page}}"),
    ("charts/spare/Chart.yaml", "{apiVersion: v2, name: spare, version: 1.0.0}"),
    ("charts/web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.2.0}"),
    ("charts/web/values.yaml", WEB[0].1),
    ("charts/web/templates/deployment.yaml", WEB[1].1),
    ("charts/web/templates/secret.yaml", WEB[2].1),
];

fn adopt(lab: &Lab, arguments: &[&str]) -> Said {
    Said::by(windlass(SANDBOX.kubeconfig()).args(["adopt", "-n", &lab.namespace]).args(arguments))
}

fn transcript(lab: &Lab, arguments: &[&str]) -> String {
    format!("$ windlass adopt {}\n{}", arguments.join(" "), adopt(lab, arguments))
        .replace(&lab.namespace, "shop")
}

async fn args_of(lab: &Lab<'_>, release: &str) -> Value {
    lab.get("Deployment", release).await["spec"]["template"]["spec"]["containers"][0]["args"].clone()
}

#[tokio::test]
async fn a_release_is_adopted_unchanged_wherever_its_chart_is_found() {
    for (helm, major) in helms().into_iter().zip([json!(3), Value::Null]) {
        let lab = Lab::start().await;
        let folder = tempfile::tempdir().unwrap();
        let shop = windlass_testkit::pack_chart(&WITH_SUBCHARTS).unwrap();
        let shop_file = folder.path().join("shop.tgz");
        std::fs::write(&shop_file, &shop).unwrap();
        lab.publish_archive(shop).await;
        // This chart has the same name as the one that Helm was given.
        lab.publish("web", "1.0.0", &WEB[..2]).await;
        let web = save(folder.path(), "web", &WEB);
        lab.helm(&helm, &["install", "web", &web]);
        lab.helm(&helm, &[&["upgrade", "web", &web][..], &VALUES].concat());
        lab.helm(
            &helm,
            &["install", "shop", shop_file.to_str().unwrap(), "--set", "web.auth.password=hunter2"],
        );
        let before = [traces(&lab, &lab, "web").await, traces(&lab, &lab, "shop").await];

        let said = adopt(&lab, &["--apply"]);

        assert!(said.status == 0 && !said.to_string().contains("hunter2"), "{said}");
        for (name, before) in ["web", "shop"].into_iter().zip(before) {
            lab.reason("Release", name, Reason::TakenOver).await;
            assert_eq!(traces(&lab, &lab, name).await, before);
            assert!(!lab.get("Release", name).await.to_string().contains("hunter2"));
        }
        let [web, shop] = [lab.get("Release", "web").await, lab.get("Release", "shop").await]
            .map(|release| release["spec"].clone());
        assert_eq!(shop["chart"], json!({"repository": "charts", "name": "shop", "version": "1.0.0"}));
        assert_eq!(json!([web["package"], web["helm"]]), json!(["web-1.0.0", major]));
        let again = adopt(&lab, &["--apply"]);
        assert!(again.status == 0 && again.error.contains("left to adopt"), "{again}");

        // The rebuilt chart and the kept values make the next revision as Helm would have.
        lab.patch("Release", "web", json!({"spec": {"values": {"image": "web:2"}}})).await;
        lab.reason("Release", "web", Reason::Upgraded).await;
        assert_eq!(args_of(&lab, "web").await, json!(["serve", "--cache=21600000"]));
        assert_eq!(lab.get("Secret", "web").await["data"]["password"], "aHVudGVyMg==");
    }
}

#[tokio::test]
async fn printing_stores_nothing_and_shows_values_only_when_asked() {
    let lab = Lab::start().await;
    let folder = tempfile::tempdir().unwrap();
    let platform = new_namespace(SANDBOX.config()).await;
    lab.charts().await.add(chart("web", "1.0.0", &WEB)).unwrap();
    platform
        .apply(crate::harness::resource("Repository", "public", json!({"url": lab.charts().await.url()})))
        .await;
    lab.helm(
        &tools::helm4().unwrap(),
        &[&["install", "web", &save(folder.path(), "web", &WEB)][..], &VALUES].concat(),
    );
    lab.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web-values"}})).await;
    let before = traces(&lab, &lab, "web").await;
    let secrets = lab.list("Secret", "").await;
    let repository = format!("--repository={}/public", platform.namespace);

    let runs = [transcript(&lab, &[]), transcript(&lab, &["web", "--print-values", &repository])];

    insta::assert_snapshot!(runs.join("\n").replace(&platform.namespace, "platform"));
    assert_eq!(lab.list("Secret", "").await, secrets);
    assert!(lab.list("Release", "").await.is_empty() && lab.list("Package", "").await.is_empty());

    lab.apply(printed(adopt(&lab, &["--prepare"])).remove(0)).await;
    lab.reason("Release", "web", Reason::TakenOver).await;
    // The way back, as the manual gives it.
    lab.annotate("Release", "web", "windlass.dev/suspend", "true").await;
    lab.delete("Release", "web").await;
    lab.gone("Release", "web").await;
    assert_eq!(traces(&lab, &lab, "web").await, before);
}

#[tokio::test]
async fn what_cannot_be_adopted_unchanged_is_refused_with_the_way_out() {
    let lab = Lab::start().await;
    let folder = tempfile::tempdir().unwrap();
    let helm = tools::helm3().unwrap();
    let web = save(folder.path(), "web", &WEB);
    let shop = folder.path().join("shop.tgz");
    std::fs::write(&shop, windlass_testkit::pack_chart(&WITH_SUBCHARTS).unwrap()).unwrap();
    lab.helm(&helm, &["install", "shop", shop.to_str().unwrap()]);
    for name in ["edited", "pending", "owned"] {
        lab.helm(&helm, &["install", name, &web]);
    }
    lab.patch("Secret", "edited", json!({"stringData": {"password": "hunter2"}})).await;
    lab.patch(
        "Secret",
        "sh.helm.release.v1.pending.v1",
        json!({"metadata": {"labels": {"status": "pending-upgrade"}}}),
    )
    .await;
    let owner = lab.get("ConfigMap", "page").await;
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "page", "uid": owner.uid()}]);
    lab.patch("Secret", "sh.helm.release.v1.owned.v1", json!({"metadata": {"ownerReferences": owners}}))
        .await;
    let mut runs = vec![transcript(&lab, &["--apply"]), transcript(&lab, &["shpo"])];
    runs.push(transcript(&lab, &["shop", "--repository=absent"]));
    assert!(lab.list("Release", "").await.is_empty() && lab.list("Package", "").await.is_empty());

    let said = adopt(&lab, &["--apply", "--chart", shop.to_str().unwrap()]);

    assert!(said.status == 0 && said.error.contains("warning: cannot adopt"), "{said}");
    lab.reason("Release", "shop", Reason::TakenOver).await;
    runs.push(transcript(&lab, &["shop"]));
    insta::assert_snapshot!(runs.join("\n"));
}

/// Serves another tool's kind, with no controller behind it.
async fn define(lab: &Lab<'_>, group: &str, kind: &str, scope: &str) {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    lab.apply(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v2", "served": true, "storage": true, "schema": schema}],
        },
    }))
    .await;
}

#[tokio::test]
async fn what_a_post_renderer_did_is_not_undone_without_approval() {
    let lab = Lab::start().await;
    let folder = tempfile::tempdir().unwrap();
    let mirror = ["--post-renderer=sed", "--post-renderer-args=s,image: web,image: mirror/web,"];
    lab.helm(
        &tools::helm3().unwrap(),
        &[&["install", "web", &save(folder.path(), "web", &WEB)][..], &mirror].concat(),
    );

    let said = adopt(&lab, &[]);

    assert!(
        said.error.contains("do not give spec.template.spec.containers[app].image of Deployment"),
        "{said}"
    );
    assert!(!said.error.contains("rolls-on-each-render"), "{said}");
    assert_eq!(printed(said)[0]["spec"]["approval"], "Manual");
}

#[tokio::test]
async fn a_release_of_kubespheres_is_adopted_only_by_name() {
    let lab = Lab::start().await;
    let folder = tempfile::tempdir().unwrap();
    define(&lab, "application.kubesphere.io", "ApplicationRelease", "Cluster").await;
    let metadata = json!({"name": "blog", "labels": {"kubesphere.io/namespace": lab.namespace}});
    lab.apply(json!({"apiVersion": "application.kubesphere.io/v2", "kind": "ApplicationRelease", "metadata": metadata})).await;
    lab.helm(&tools::helm3().unwrap(), &["install", "blog", &save(folder.path(), "web", &WEB)]);

    let unasked = adopt(&lab, &[]);
    let named = adopt(&lab, &["blog"]);

    assert_eq!((unasked.status, named.status), (1, 0), "{unasked}{named}");
    assert!(named.error.contains("neither edit nor delete its ApplicationRelease blog"), "{named}");
}

#[tokio::test]
async fn a_release_of_fluxs_is_adopted_only_while_its_helm_release_is_suspended() {
    let lab = Lab::start().await;
    let folder = tempfile::tempdir().unwrap();
    let labels =
        json!({"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": lab.namespace});
    let page =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "page", "labels": labels}});
    let archive = save(folder.path(), "web", &[("templates/page.yaml", &page.to_string())]);
    lab.helm(&tools::helm4().unwrap(), &["install", "web", &archive]);
    assert!(adopt(&lab, &[]).error.contains("may be on another cluster: suspend it there\nhint: "));
    define(&lab, "helm.toolkit.fluxcd.io", "HelmRelease", "Namespaced").await;
    let source = json!({"chart": "web", "sourceRef": {"kind": "HelmRepository", "name": "public"}});
    let helm_release = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "web"},
        "spec": {"chart": {"spec": source}, "serviceAccountName": "tenant"},
    });
    let helm_release = lab.apply(helm_release).await;
    let account = format!("--serviceaccount={}:tenant", lab.namespace);
    let mut kubectl = program(&tools::kubectl().unwrap(), SANDBOX.kubeconfig());
    succeed(kubectl.args([
        "create",
        "rolebinding",
        "tenant",
        "--clusterrole=cluster-admin",
        &account,
        "-n",
        &lab.namespace,
    ]));
    assert!(adopt(&lab, &["web"]).error.contains("Flux looks after it"));

    // The first command of the cut-over that `import` prints.
    std::fs::write(folder.path().join("flux.json"), helm_release.to_string()).unwrap();
    let steps =
        Said::by(windlass(SANDBOX.kubeconfig()).arg("import").arg(folder.path().join("flux.json"))).error;
    let suspend = steps.lines().find_map(|line| line.trim().strip_prefix("kubectl ")).unwrap();
    let script = format!("'{}' {suspend}", tools::kubectl().unwrap().display());
    succeed(program(Path::new("sh"), SANDBOX.kubeconfig()).args(["-c", &script]));

    assert_eq!(printed(adopt(&lab, &[]))[0]["spec"]["serviceAccountName"], "tenant");
}

#[tokio::test]
async fn a_corpus_chart_with_a_library_and_generated_passwords_is_adopted_unchanged() {
    let Some(shared) = testing::shared() else { return };
    let lab = Lab::start().await;
    let file = shared.join("charts/bitnami/redis.tgz");
    lab.publish_archive(std::fs::read(&file).unwrap()).await;
    lab.helm(
        &tools::helm3().unwrap(),
        &["install", "cache", file.to_str().unwrap(), "--set", "architecture=standalone"],
    );
    let password = lab.get("Secret", "cache-redis").await["data"].clone();

    adopt(&lab, &["--apply"]).success();

    lab.reason("Release", "cache", Reason::TakenOver).await;
    assert_eq!(lab.get("Release", "cache").await["spec"]["approval"], Value::Null);
    assert_eq!(lab.list("Secret", "owner=helm").await.len(), 1);
    assert_eq!(lab.get("Secret", "cache-redis").await["data"], password);
}
