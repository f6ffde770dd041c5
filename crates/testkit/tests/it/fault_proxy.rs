use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, PostParams, WatchEvent, WatchParams};
use kube::{Api, Client};
use windlass_testkit::{FaultProxy, Outcome, ProxyAction};

use crate::{SANDBOX, kubectl, try_kubectl};

fn proxied() -> (FaultProxy, Api<ConfigMap>) {
    let proxy = FaultProxy::start(&SANDBOX).expect("the proxy starts");
    let maps = Api::default_namespaced(Client::try_from(proxy.config()).expect("a client"));
    (proxy, maps)
}

async fn create(maps: Api<ConfigMap>, name: &str) -> kube::Result<ConfigMap> {
    let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
    maps.create(&PostParams::default(), &ConfigMap { metadata, ..ConfigMap::default() }).await
}

#[tokio::test]
async fn an_injected_failure_reads_as_the_api_servers_own() {
    let (proxy, maps) = proxied();
    proxy.set_rule(|_| ProxyAction::Fail(409, "someone was quicker".into()));

    let error = create(maps, "refused").await.unwrap_err();

    assert!(
        matches!(error, kube::Error::Api(status) if status.is_conflict() && status.message.contains("quicker"))
    );
    assert_eq!(proxy.requests()[0].outcome, Outcome::Failed(409));
    assert!(try_kubectl("get configmap refused").is_err());
}

#[tokio::test]
async fn a_stalled_write_lands_only_if_it_was_forwarded() {
    for (name, verdict, outcome) in [
        ("held", ProxyAction::Hold, Outcome::Held),
        ("landed", ProxyAction::ForwardUnanswered, Outcome::Unanswered(201)),
    ] {
        let (proxy, maps) = proxied();
        proxy.set_rule(move |_| verdict.clone());

        let write = tokio::spawn(create(maps, name));
        let request = proxy.stalled().await;

        assert_eq!((request.outcome, request.is_write(), write.is_finished()), (outcome, true, false));
        assert_eq!(try_kubectl(&format!("get configmap {name}")).is_ok(), name == "landed");
    }
}

#[tokio::test]
async fn watches_stream_until_they_are_dropped() {
    let (proxy, maps) = proxied();
    let only_ours = WatchParams::default().fields("metadata.name=watched").disable_bookmarks();
    let mut watch = maps.watch(&only_ours, "0").await.unwrap().boxed();

    kubectl("create configmap watched");
    assert!(matches!(watch.next().await, Some(Ok(WatchEvent::Added(_)))));

    proxy.drop_watches();
    assert!(!matches!(watch.next().await, Some(Ok(_))));
}
