//! Syncing, and the Charts that come of it.

use serde_json::{Value, json};
use windlass_api::Reason;
use windlass_api::annotations::SUSPEND;
use windlass_cluster::Object;
use windlass_source::Index;
use windlass_source::index::MAX_INDEX;
use windlass_testkit::{ChartServer, ProxyAction, WebResponse, testing};

use super::{StubRepository, chart_names, index_of, repository, store_settles, sync};
use crate::harness::{TestEnv, chart};

#[tokio::test]
async fn charts_follow_the_index_and_only_changed_ones_are_written() {
    let env = TestEnv::start().await;
    let server = ChartServer::start().unwrap();
    for (name, version) in [("web", "1.9.0"), ("web", "1.10.0"), ("web", "2.0.0-rc.1"), ("db", "1.0.0")] {
        server.add(chart(name, version, &[])).unwrap();
    }
    repository(&env, "public", json!({"url": server.url()})).await;

    assert_eq!(env.reason("Repository", "public", Reason::Synced).await, "2 charts, 4 versions");
    let web = env.wait("Chart", "public.web", |_| true).await;
    assert_eq!((web.text("/spec/latest/version"), &web["spec"]["versionCount"]), ("1.10.0", &json!(3)));

    server.remove("db", "1.0.0");
    server.add(chart("cache", "1.0.0", &[])).unwrap();
    sync(&env, "public").await;

    assert_eq!(chart_names(&env).await, ["public.cache", "public.web"]);
    assert_eq!(env.get("Chart", "public.web").await.version(), web.version());
    store_settles(&env, "indexes", 1).await;

    env.delete("Repository", "public").await;
    env.gone("Repository", "public").await;
    assert!(chart_names(&env).await.is_empty());
    store_settles(&env, "indexes", 0).await;
}

#[tokio::test]
async fn a_chart_is_described_by_its_latest_version_and_keeps_the_labels_that_people_gave_it() {
    let index = |fields: &str| {
        WebResponse::ok(format!(
            "apiVersion: v1\nentries:\n  web: [{{name: web, urls: [a.tgz], {fields}}}]\n"
        ))
    };
    let env = TestEnv::shared().await;
    let stub = StubRepository::start(index("version: 1.0.0, deprecated: true"));
    repository(&env, "public", json!({"url": stub.server.url()})).await;
    env.wait("Chart", "public.web", |chart| chart["spec"]["deprecated"] == true).await;
    let label =
        async |labels: Value| env.patch("Chart", "public.web", json!({"metadata": {"labels": labels}})).await;
    label(json!({"team": "shop"})).await;

    stub.set_response(index("version: 2.0.0"));
    sync(&env, "public").await;

    let web = env.get("Chart", "public.web").await;
    assert_eq!((web.text("/spec/latest/version"), web["spec"]["deprecated"] == true), ("2.0.0", false));
    assert_eq!(web.label("team"), Some("shop"));

    label(Value::Null).await;
    sync(&env, "public").await;
    env.wait("Chart", "public.web", |chart| chart.label("windlass.dev/repository") == Some("public")).await;
}

fn history(repository: &Value) -> &[Value] {
    repository.items("/status/history")
}

#[tokio::test]
async fn every_index_of_the_corpus_becomes_charts_while_status_stays_small() {
    let Some(shared) = testing::shared() else { return };
    let env = TestEnv::shared().await;
    for file in std::fs::read_dir(shared.join("indexes")).unwrap().map(|file| file.unwrap().path()) {
        let name = file.file_prefix().unwrap().to_str().unwrap();
        let bytes = std::fs::read(&file).unwrap();
        let index = Index::read(&bytes[..]).unwrap();
        let stub = StubRepository::start(WebResponse::ok(bytes));

        repository(&env, name, json!({"url": stub.server.url()})).await;

        let synced = env
            .wait("Repository", name, |repository| repository["status"]["catalogue"]["listed"] == true)
            .await;
        let charts = env.list("Chart", &format!("windlass.dev/repository={name}")).await;
        let versions: u64 = charts.iter().map(|chart| chart["spec"]["versionCount"].as_u64().unwrap()).sum();
        assert_eq!((charts.len(), versions), (index.charts().count(), index.version_count() as u64));
        assert!(synced["status"].to_string().len() < 2000);
    }
}

#[tokio::test]
async fn charts_whose_names_clash_or_are_not_kubernetes_names_are_all_listed() {
    let env = TestEnv::shared().await;
    let long = "x".repeat(250);
    let first =
        StubRepository::start(WebResponse::ok(index_of(&["b.c", "Web", "web", "my_chart", "图表", &long])));
    let second = StubRepository::start(WebResponse::ok(index_of(&["c"])));

    for (name, stub) in [("a", &first), ("a.b", &second)] {
        repository(&env, name, json!({"url": stub.server.url()})).await;
        sync(&env, name).await;
    }

    assert_eq!(chart_names(&env).await.len(), 7);
}

#[tokio::test]
async fn a_bad_answer_names_its_cause_loses_nothing_and_fails_no_other_repository() {
    let good = || WebResponse::ok(index_of(&["web"]));
    let env = TestEnv::shared().await;
    let flaky = StubRepository::start(good());
    let steady = StubRepository::start(good());
    repository(&env, "steady", json!({"url": steady.server.url()})).await;
    repository(&env, "flaky", json!({"url": flaky.server.url()})).await;
    sync(&env, "flaky").await;
    let catalogue = env.get("Repository", "flaky").await["status"]["catalogue"].take();
    let chart = env.get("Chart", "flaky.web").await;

    for (answer, reason, expected) in [
        (WebResponse::ok("<html>Sign in</html>"), Reason::InvalidIndex, "it is a web page"),
        (WebResponse::ok(""), Reason::InvalidIndex, "it is empty"),
        (WebResponse::ok(index_of(&["db"]) + &" ".repeat(999)).cut_short(), Reason::Unreachable, "broke off"),
        (WebResponse::status(404), Reason::NotServed, "404"),
        (WebResponse::ok(vec![0; MAX_INDEX + 1]), Reason::LimitExceeded, "the limit of 256 MiB"),
    ] {
        flaky.set_response(answer);
        sync(&env, "flaky").await;

        let message = env.reason("Repository", "flaky", reason).await;
        assert!(message.contains(expected), "{message}");
        assert_eq!(env.get("Repository", "flaky").await["status"]["catalogue"], catalogue);
        assert_eq!(env.get("Chart", "flaky.web").await, chart);
        assert_eq!(sync(&env, "steady").await["reason"], "Synced");
    }
    assert!(env.event(Reason::NotServed).await.contains("404"));

    flaky.set_response(good());
    env.ready("Repository", "flaky").await;
}

#[tokio::test]
async fn an_interval_repeats_the_sync_and_without_one_it_happens_once() {
    let env = TestEnv::shared().await;
    let server = ChartServer::start().unwrap();
    server.add(chart("web", "1.0.0", &[])).unwrap();
    repository(&env, "once", json!({"url": server.url()})).await;
    env.ready("Repository", "once").await;
    repository(&env, "often", json!({"url": server.url(), "interval": "1ms"})).await;
    let web = env.wait("Chart", "often.web", |_| true).await;

    let often = env.wait("Repository", "often", |repository| history(repository).len() >= 3).await;

    let times: Vec<jiff::Timestamp> =
        history(&often).iter().map(|entry| entry.text("/time").parse().unwrap()).collect();
    assert!(times.windows(2).all(|pair| pair[0].duration_since(pair[1]).as_secs() >= 1), "the floor holds");
    assert_eq!(history(&env.get("Repository", "once").await).len(), 1);
    assert_eq!(
        server.requests().iter().filter(|request| request.header("if-none-match").is_none()).count(),
        2
    );
    assert_eq!(env.get("Chart", "often.web").await, web);

    server.add(chart("db", "1.0.0", &[])).unwrap();
    env.wait("Chart", "often.db", |_| true).await;
}

#[tokio::test]
async fn a_restart_asks_no_repository_again_and_keeps_the_index() {
    let mut env = TestEnv::start().await;
    let server = ChartServer::start().unwrap();
    server.add(chart("web", "1.0.0", &[])).unwrap();
    for name in ["a", "b"] {
        repository(&env, name, json!({"url": server.url(), "interval": "1h"})).await;
        env.wait("Repository", name, |repository| repository["status"]["catalogue"]["listed"] == true).await;
    }

    env.restart().await;
    env.delete("Chart", "a.web").await;
    let result = sync(&env, "a").await;

    assert_eq!(result["message"], "1 chart, 1 version");
    env.wait("Chart", "a.web", |_| true).await;
    let conditional: Vec<_> =
        server.requests().iter().map(|request| request.header("if-none-match").is_some()).collect();
    assert_eq!(conditional, [false, false, true]);
}

#[tokio::test]
async fn an_index_that_could_not_be_stored_is_stored_by_the_retry() {
    let (env, proxy) = TestEnv::behind_proxy(&[]).await;
    let stub = StubRepository::start(WebResponse::ok(index_of(&["web"])));
    let mut has_failed = false;
    proxy.set_rule(move |request| {
        let fails = request.is_write()
            && request.path.contains("/chunks")
            && !std::mem::replace(&mut has_failed, true);
        if fails { ProxyAction::Fail(503, "not now".into()) } else { ProxyAction::Forward }
    });

    repository(&env, "public", json!({"url": stub.server.url()})).await;

    assert_eq!(history(&env.ready("Repository", "public").await)[1]["reason"], "StoreUnavailable");
    store_settles(&env, "indexes", 1).await;
}

#[tokio::test]
async fn a_new_url_replaces_the_catalogue_unless_the_repository_is_suspended() {
    let env = TestEnv::shared().await;
    let [old, new] = ["web", "db"]
        .map(|name| StubRepository::start(WebResponse::ok(index_of(&[name])).header("etag", "1")));
    repository(&env, "public", json!({"url": old.server.url()})).await;
    env.wait("Chart", "public.web", |_| true).await;

    env.annotate("Repository", "public", SUSPEND, "true").await;
    repository(&env, "public", json!({"url": new.server.url()})).await;
    env.reason("Repository", "public", Reason::Suspended).await;
    assert!(new.server.requests().is_empty());

    env.annotate("Repository", "public", SUSPEND, "false").await;
    env.gone("Chart", "public.web").await;
    assert_eq!(chart_names(&env).await, ["public.db"]);
    assert_eq!(new.server.requests()[0].header("if-none-match"), None);
}
