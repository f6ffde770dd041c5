//! `windlass search` and `windlass show`.

use serde_json::{Value, json};
use windlass_source::Digest;
use windlass_testkit::{ChartServer, Registry, pack_chart};

use super::{grant, repository, run, run_as, secret, sync};
use crate::harness::{TestEnv, chart};

fn described(name: &str, version: &str, rest: &str) -> Vec<u8> {
    pack_chart(&[("Chart.yaml", format!("apiVersion: v2\nname: {name}\nversion: {version}\n{rest}"))])
        .unwrap()
}

#[tokio::test]
async fn search_lists_the_charts_that_have_every_word_with_the_closest_first() {
    let env = TestEnv::shared().await;
    let server = ChartServer::start().unwrap();
    for (name, version, rest) in [
        ("cache", "1.0.0", "description: Speaks the Redis protocol"),
        ("redis", "1.9.0", "description: Old"),
        ("redis", "1.10.0", "description: A key-value store\nappVersion: 7.4.1"),
        ("redis", "2.0.0-rc.1", "description: New"),
        ("ha-redis", "3.0.0", "keywords: [store]"),
        ("web", "1.0.0", "description: A store front"),
    ] {
        server.add(described(name, version, rest)).unwrap();
    }
    repository(&env, "public", json!({"url": server.url()})).await;
    sync(&env, "public").await;
    let search = |arguments: &[&str]| {
        let found = run(&env, &[&["search", "-o", "json"], arguments].concat()).unwrap();
        let found: Vec<Value> = serde_json::from_str(&found).unwrap();
        found
            .iter()
            .map(|chart| format!("{} {}", chart["name"], chart["version"]).replace('"', ""))
            .collect::<Vec<_>>()
    };

    assert_eq!(
        run(&env, &["search", "REDIS"]).unwrap(),
        "NAME              VERSION   APP VERSION   DESCRIPTION\n\
         public/redis      1.10.0    7.4.1         A key-value store\n\
         public/ha-redis   3.0.0\n\
         public/cache      1.0.0                   Speaks the Redis protocol\n"
    );
    assert_eq!(search(&["store", "redis"]), ["public/redis 1.10.0", "public/ha-redis 3.0.0"]);
    assert_eq!(
        search(&["key-value", "-l"]),
        ["2.0.0-rc.1", "1.10.0", "1.9.0"].map(|version| format!("public/redis {version}"))
    );
    assert_eq!((search(&[]).len(), search(&["mysql"]).len()), (4, 0));

    let complaint =
        run_as(&env.sandbox.kubeconfig_for("nobody", &[]).unwrap(), &env, &["search"]).unwrap_err();
    assert!(complaint.contains("cannot list resource \"charts\"") && complaint.contains("your own rights"));
}

#[tokio::test]
async fn show_prints_the_files_of_the_version_asked_for_and_lists_all_versions() {
    let env = TestEnv::shared().await;
    let server = ChartServer::start().unwrap();
    let archive = |minor: u8| {
        let files = [("values.yaml", &*format!("# How many\nreplicas: {minor}\n")), ("README.md", "# Web\n")];
        chart("web", &format!("1.{minor}.0"), &files)
    };
    (0..12).for_each(|minor| server.add(archive(minor)).unwrap());
    server.add(chart("web", "2.0.0-rc.1", &[])).unwrap();
    repository(&env, "public", json!({"url": server.url()})).await;
    sync(&env, "public").await;
    let show = |arguments: &[&str]| run(&env, &[&["show"], arguments].concat());

    assert_eq!(show(&["values", "public/web"]).unwrap(), "# How many\nreplicas: 11\n");
    assert_eq!(show(&["values", "public/web", "--version", "~1.0"]).unwrap(), "# How many\nreplicas: 0\n");
    assert_eq!(show(&["readme", "public/web"]).unwrap(), "# Web\n");
    assert_eq!(show(&["readme", "public/web", "--devel"]).unwrap(), "");
    assert!(show(&["chart", "public/web", "--devel"]).unwrap().contains("version: 2.0.0-rc.1\n"));
    let versions = show(&["versions", "public/web"]).unwrap();
    let oldest = versions.lines().nth(13).unwrap();
    assert!(oldest.starts_with("1.0.0 ") && oldest.ends_with(&Digest::of(archive(0)).hex()), "{versions}");

    for (arguments, expected) in [
        (&["chart", "public/web", "--version=3"][..], "web has no version that matches \"3\""),
        (&["chart", "public/db"], "there is no chart \"db\""),
        (&["chart", "private/web"], "there is no Repository"),
        (&["chart", "web"], "did you mean \"public/web\"?"),
    ] {
        let complaint = show(arguments).unwrap_err();
        assert!(complaint.contains(expected), "{complaint}");
    }
}

#[tokio::test]
async fn show_reads_a_private_registry_with_the_callers_rights_or_says_that_they_fall_short() {
    let env = TestEnv::shared().await;
    let registry = Registry::start().unwrap();
    registry.push("team", &chart("web", "1.0.0", &[("values.yaml", "replicas: 1\n")])).unwrap();
    let login =
        json!({"username": Registry::USER, "password": Registry::PASSWORD, "ca.crt": registry.authority()});
    secret(&env, "login", login).await;
    repository(&env, "private", json!({"url": registry.url("team"), "secretRef": {"name": "login"}})).await;
    env.wait("Chart", "private.web", |_| true).await;
    let kubeconfig = env.sandbox.kubeconfig_for("ada", &[]).unwrap();
    let show = || run_as(&kubeconfig, &env, &["show", "values", "private/web"]);

    grant(&env, "ada", &["get"], &["repositories"]).await;
    let complaint = show().unwrap_err();
    assert!(
        complaint.contains("needs the Secret login") && complaint.contains("your own rights"),
        "{complaint}"
    );

    grant(&env, "ada", &["get"], &["secrets"]).await;
    assert_eq!(show().unwrap(), "replicas: 1\n");
}
