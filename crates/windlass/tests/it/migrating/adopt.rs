//! `windlass adopt`, on what real Helm has installed.

use std::path::Path;

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_cluster::Object;
use windlass_testkit::{testing, tools};

use super::{WEB, helms, printed, save, traces};
use crate::harness::{CommandOutput, TestEnv, chart, new_namespace, program, succeed, windlass};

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

fn adopt(env: &TestEnv, arguments: &[&str]) -> CommandOutput {
    CommandOutput::by(
        windlass(env.sandbox.kubeconfig()).args(["adopt", "-n", &env.namespace]).args(arguments),
    )
}

fn transcript(env: &TestEnv, arguments: &[&str]) -> String {
    format!("$ windlass adopt {}\n{}", arguments.join(" "), adopt(env, arguments))
        .replace(&env.namespace, "shop")
}

async fn args_of(env: &TestEnv<'_>, release: &str) -> Value {
    env.get("Deployment", release).await["spec"]["template"]["spec"]["containers"][0]["args"].clone()
}

#[tokio::test]
async fn a_release_is_adopted_unchanged_wherever_its_chart_is_found() {
    for (helm, major) in helms().into_iter().zip([json!(3), Value::Null]) {
        let env = TestEnv::shared().await;
        let folder = tempfile::tempdir().unwrap();
        let shop = windlass_testkit::pack_chart(&WITH_SUBCHARTS).unwrap();
        let shop_file = folder.path().join("shop.tgz");
        std::fs::write(&shop_file, &shop).unwrap();
        env.publish_archive(shop).await;
        // This chart has the same name as the one that Helm was given.
        env.publish("web", "1.0.0", &WEB[..2]).await;
        let web = save(folder.path(), "web", &WEB);
        env.helm(&helm, &["install", "web", &web]);
        env.helm(&helm, &[&["upgrade", "web", &web][..], &VALUES].concat());
        env.helm(
            &helm,
            &["install", "shop", shop_file.to_str().unwrap(), "--set", "web.auth.password=hunter2"],
        );
        let before = [traces(&env, &env, "web").await, traces(&env, &env, "shop").await];

        let said = adopt(&env, &["--apply"]);

        assert!(said.status == 0 && !said.to_string().contains("hunter2"), "{said}");
        for (name, before) in ["web", "shop"].into_iter().zip(before) {
            env.reason("Release", name, Reason::TakenOver).await;
            assert_eq!(traces(&env, &env, name).await, before);
            assert!(!env.get("Release", name).await.to_string().contains("hunter2"));
        }
        let [web, shop] = [env.get("Release", "web").await, env.get("Release", "shop").await]
            .map(|release| release["spec"].clone());
        assert_eq!(shop["chart"], json!({"repository": "charts", "name": "shop", "version": "1.0.0"}));
        assert_eq!(json!([web["package"], web["helm"]]), json!(["web-1.0.0", major]));
        let again = adopt(&env, &["--apply"]);
        assert!(again.status == 0 && again.error.contains("left to adopt"), "{again}");

        // The rebuilt chart and the kept values make the next revision as Helm would have.
        env.patch("Release", "web", json!({"spec": {"values": {"image": "web:2"}}})).await;
        env.reason("Release", "web", Reason::Upgraded).await;
        assert_eq!(args_of(&env, "web").await, json!(["serve", "--cache=21600000"]));
        assert_eq!(env.get("Secret", "web").await["data"]["password"], "aHVudGVyMg==");
    }
}

#[tokio::test]
async fn printing_stores_nothing_and_shows_values_only_when_asked() {
    let env = TestEnv::shared().await;
    let folder = tempfile::tempdir().unwrap();
    let platform = new_namespace(env.sandbox.config()).await;
    env.charts().await.add(chart("web", "1.0.0", &WEB)).unwrap();
    platform
        .apply(crate::harness::resource("Repository", "public", json!({"url": env.charts().await.url()})))
        .await;
    env.helm(
        &tools::helm4().unwrap(),
        &[&["install", "web", &save(folder.path(), "web", &WEB)][..], &VALUES].concat(),
    );
    env.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "web-values"}})).await;
    let before = traces(&env, &env, "web").await;
    let secrets = env.list("Secret", "").await;
    let repository = format!("--repository={}/public", platform.namespace);

    let runs = [transcript(&env, &[]), transcript(&env, &["web", "--print-values", &repository])];

    insta::assert_snapshot!(runs.join("\n").replace(&platform.namespace, "platform"));
    assert_eq!(env.list("Secret", "").await, secrets);
    assert!(env.list("Release", "").await.is_empty() && env.list("Package", "").await.is_empty());

    env.apply(printed(adopt(&env, &["--prepare"])).remove(0)).await;
    env.reason("Release", "web", Reason::TakenOver).await;
    // The way back, as the manual gives it.
    env.annotate("Release", "web", "windlass.dev/suspend", "true").await;
    env.delete("Release", "web").await;
    env.gone("Release", "web").await;
    assert_eq!(traces(&env, &env, "web").await, before);
}

#[tokio::test]
async fn what_cannot_be_adopted_unchanged_is_refused_with_the_way_out() {
    let env = TestEnv::shared().await;
    let folder = tempfile::tempdir().unwrap();
    let helm = tools::helm3().unwrap();
    let web = save(folder.path(), "web", &WEB);
    let shop = folder.path().join("shop.tgz");
    std::fs::write(&shop, windlass_testkit::pack_chart(&WITH_SUBCHARTS).unwrap()).unwrap();
    env.helm(&helm, &["install", "shop", shop.to_str().unwrap()]);
    for name in ["edited", "pending", "owned"] {
        env.helm(&helm, &["install", name, &web]);
    }
    env.patch("Secret", "edited", json!({"stringData": {"password": "hunter2"}})).await;
    env.patch(
        "Secret",
        "sh.helm.release.v1.pending.v1",
        json!({"metadata": {"labels": {"status": "pending-upgrade"}}}),
    )
    .await;
    let owner = env.get("ConfigMap", "page").await;
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "page", "uid": owner.uid()}]);
    env.patch("Secret", "sh.helm.release.v1.owned.v1", json!({"metadata": {"ownerReferences": owners}}))
        .await;
    let mut runs = vec![transcript(&env, &["--apply"]), transcript(&env, &["shpo"])];
    runs.push(transcript(&env, &["shop", "--repository=absent"]));
    assert!(env.list("Release", "").await.is_empty() && env.list("Package", "").await.is_empty());

    let said = adopt(&env, &["--apply", "--chart", shop.to_str().unwrap()]);

    assert!(said.status == 0 && said.error.contains("warning: cannot adopt"), "{said}");
    env.reason("Release", "shop", Reason::TakenOver).await;
    runs.push(transcript(&env, &["shop"]));
    insta::assert_snapshot!(runs.join("\n"));
}

/// Serves another tool's kind, with no controller behind it.
async fn define(env: &TestEnv<'_>, group: &str, kind: &str, scope: &str) {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    env.apply(json!({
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
    let env = TestEnv::shared().await;
    let folder = tempfile::tempdir().unwrap();
    let mirror = ["--post-renderer=sed", "--post-renderer-args=s,image: web,image: mirror/web,"];
    env.helm(
        &tools::helm3().unwrap(),
        &[&["install", "web", &save(folder.path(), "web", &WEB)][..], &mirror].concat(),
    );

    let said = adopt(&env, &[]);

    assert!(
        said.error.contains("do not give spec.template.spec.containers[app].image of Deployment"),
        "{said}"
    );
    assert!(!said.error.contains("rolls-on-each-render"), "{said}");
    assert_eq!(printed(said)[0]["spec"]["approval"], "Manual");
}

#[tokio::test]
async fn a_release_of_kubespheres_is_adopted_only_by_name() {
    let env = TestEnv::shared().await;
    let folder = tempfile::tempdir().unwrap();
    define(&env, "application.kubesphere.io", "ApplicationRelease", "Cluster").await;
    let metadata = json!({"name": "blog", "labels": {"kubesphere.io/namespace": env.namespace}});
    env.apply(json!({"apiVersion": "application.kubesphere.io/v2", "kind": "ApplicationRelease", "metadata": metadata})).await;
    env.helm(&tools::helm3().unwrap(), &["install", "blog", &save(folder.path(), "web", &WEB)]);

    let unasked = adopt(&env, &[]);
    let named = adopt(&env, &["blog"]);

    assert_eq!((unasked.status, named.status), (1, 0), "{unasked}{named}");
    assert!(named.error.contains("neither edit nor delete its ApplicationRelease blog"), "{named}");
}

#[tokio::test]
async fn a_release_of_fluxs_is_adopted_only_while_its_helm_release_is_suspended() {
    let env = TestEnv::shared().await;
    let folder = tempfile::tempdir().unwrap();
    let labels =
        json!({"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": env.namespace});
    let page =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "page", "labels": labels}});
    let archive = save(folder.path(), "web", &[("templates/page.yaml", &page.to_string())]);
    env.helm(&tools::helm4().unwrap(), &["install", "web", &archive]);
    assert!(adopt(&env, &[]).error.contains("may be on another cluster: suspend it there\nhint: "));
    define(&env, "helm.toolkit.fluxcd.io", "HelmRelease", "Namespaced").await;
    let source = json!({"chart": "web", "sourceRef": {"kind": "HelmRepository", "name": "public"}});
    let helm_release = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "web"},
        "spec": {"chart": {"spec": source}, "serviceAccountName": "tenant"},
    });
    let helm_release = env.apply(helm_release).await;
    let account = format!("--serviceaccount={}:tenant", env.namespace);
    let mut kubectl = program(&tools::kubectl().unwrap(), env.sandbox.kubeconfig());
    succeed(kubectl.args([
        "create",
        "rolebinding",
        "tenant",
        "--clusterrole=cluster-admin",
        &account,
        "-n",
        &env.namespace,
    ]));
    assert!(adopt(&env, &["web"]).error.contains("Flux manages it"));

    // The first command of the cut-over that `import` prints.
    std::fs::write(folder.path().join("flux.json"), helm_release.to_string()).unwrap();
    let steps = CommandOutput::by(
        windlass(env.sandbox.kubeconfig()).arg("import").arg(folder.path().join("flux.json")),
    )
    .error;
    let suspend = steps.lines().find_map(|line| line.trim().strip_prefix("kubectl ")).unwrap();
    let script = format!("'{}' {suspend}", tools::kubectl().unwrap().display());
    succeed(program(Path::new("sh"), env.sandbox.kubeconfig()).args(["-c", &script]));

    assert_eq!(printed(adopt(&env, &[]))[0]["spec"]["serviceAccountName"], "tenant");
}

#[tokio::test]
async fn a_corpus_chart_with_a_library_and_generated_passwords_is_adopted_unchanged() {
    let Some(shared) = testing::shared() else { return };
    let env = TestEnv::shared().await;
    let file = shared.join("charts/bitnami/redis.tgz");
    env.publish_archive(std::fs::read(&file).unwrap()).await;
    env.helm(
        &tools::helm3().unwrap(),
        &["install", "cache", file.to_str().unwrap(), "--set", "architecture=standalone"],
    );
    let password = env.get("Secret", "cache-redis").await["data"].clone();

    adopt(&env, &["--apply"]).success();

    env.reason("Release", "cache", Reason::TakenOver).await;
    assert_eq!(env.get("Release", "cache").await["spec"]["approval"], Value::Null);
    assert_eq!(env.list("Secret", "owner=helm").await.len(), 1);
    assert_eq!(env.get("Secret", "cache-redis").await["data"], password);
}
