//! The token, and the checks of Host and Origin. Every request goes to the test's own console.

use reqwest::Method;
use serde_json::json;
use windlass_api::annotations::SUSPEND;
use windlass_cluster::Object;

use crate::harness::console::{Answer, Ui, greeter};
use crate::harness::{SANDBOX, TestEnv, windlass};

#[tokio::test]
async fn only_a_request_with_the_token_from_its_own_page_reads_or_changes_anything() {
    let env = TestEnv::idle(&SANDBOX).await;
    env.apply(greeter("private-name", &json!({}))).await;
    let ui = Ui::of(&env).await;
    let other = Ui::of(&env).await;
    let suspend = format!("/releases/{}/private-name/suspend", env.namespace);
    let port = ui.origin.strip_prefix("http://127.0.0.1:").unwrap();

    for (method, page) in [(Method::GET, "/releases"), (Method::GET, "/session"), (Method::POST, &*suspend)] {
        let bare = || ui.bare(method.clone(), &format!("/view{page}"));
        let mut requests = vec![(401, bare()), (401, bare().header("cookie", format!("token={}", ui.token)))];
        for token in ["", &ui.token[1..], &format!("{}0", ui.token), &other.token] {
            requests.push((401, bare().bearer_auth(token)));
        }
        for host in ["site.test", &format!("site.test:{port}"), &format!("127.0.0.1.site.test:{port}"), ""] {
            requests.push((403, ui.request(method.clone(), page).header("host", host)));
        }
        for origin in ["http://site.test", "null", &other.origin, &ui.origin.replace("http", "https")] {
            requests.push((403, ui.request(method.clone(), page).header("origin", origin)));
        }
        for (status, request) in requests {
            let described = format!("{request:?}");
            let answer = Answer::to(request).await;
            assert!(
                answer.status == status && !answer.text.contains("private-name"),
                "{described}: {answer:?}"
            );
        }
    }
    assert_eq!(env.get("Release", "private-name").await.annotation(SUSPEND), None);

    let by_name = ui.request(Method::GET, "/releases").header("host", format!("localhost:{port}"));
    Answer::to(by_name).await.assert_says(200, "private-name");
    assert_eq!(ui.get(&suspend).await.status, 405);
    ui.post(&suspend, &[]).await.assert_says(200, "Suspended");
    assert_eq!(env.get("Release", "private-name").await.annotation(SUSPEND), Some("true"));
}

#[tokio::test]
async fn what_needs_no_token_holds_no_data_and_may_load_nothing_from_elsewhere() {
    let ui = Ui::start(SANDBOX.kubeconfig(), &[]).await;

    for path in ["/", "/releases/default/web", "/console.js", "/console.css"] {
        let response = ui.bare(Method::GET, path).send().await.unwrap();
        let policy = response.headers()["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none';") && policy.contains("frame-ancestors 'none'"));
        assert!(response.status() == 200 && !response.headers().contains_key("set-cookie"), "{response:?}");
        let text = response.text().await.unwrap();
        assert!(!text.contains(&ui.token) && !text.contains("sandbox"), "{path}");
    }
}

#[tokio::test]
async fn a_port_that_is_taken_is_named() {
    let ui = Ui::start(SANDBOX.kubeconfig(), &[]).await;
    let port = ui.origin.rsplit(':').next().unwrap();

    let output = windlass(SANDBOX.kubeconfig()).args(["ui", "--port", port]).output().unwrap();

    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(
        complaint.contains(&format!("cannot listen on port {port}")) && complaint.contains("hint:"),
        "{complaint}"
    );
    assert_eq!(output.status.code(), Some(1));
}
