//! The console in Chromium.

mod chromium;

use serde_json::{Value, json};
use windlass_testkit::{FaultProxy, ProxyAction, WebResponse, WebServer};

use self::chromium::Browser;
use crate::harness::TestEnv;
use crate::harness::console::{FILES, Ui, greeter};

fn greets(greeting: &str) -> impl Fn(&Value) -> bool {
    move |page| page["data"]["greeting"] == greeting
}

/// Asserts that no request went to another server, and that the Content-Security-Policy blocked nothing.
fn assert_kept_to_itself(browser: &Browser, ui: &Ui) {
    let foreign: Vec<_> =
        browser.requests.iter().filter(|url| !url.starts_with(&format!("{}/", ui.origin))).collect();
    assert!(foreign.is_empty() && !browser.requests.is_empty(), "{foreign:?}");
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);
}

#[tokio::test]
async fn a_chart_is_found_installed_changed_compared_and_rolled_back_and_its_script_never_runs() {
    let Some(mut browser) = Browser::start().await else { return };
    let env = TestEnv::start().await;
    let elsewhere = WebServer::start(|_| WebResponse::ok("")).unwrap();
    let markup = "<script>window.ran = true</script>\n\n<img src=x onerror=\"window.ran = true\">";
    let readme = format!(
        "# Greeter\n\n{markup}\n\n[Press here](javascript:window.ran=true)\n\n![logo]({}/logo.png)\n\n| a |\n|--:|\n| 1 |\n",
        elsewhere.url()
    );
    env.publish(
        "greeter",
        "1.0.0",
        &[FILES[0], FILES[1], ("README.md", &readme), ("templates/NOTES.txt", markup)],
    )
    .await;
    env.publish("other", "1.0.0", &FILES).await;
    let ui = Ui::of(&env).await;

    browser.open(&ui.url).await;
    browser.sees("main", "No releases yet").await;
    assert_eq!(browser.evaluate("location.hash").await, "");
    browser.click("nav a", "Catalogue").await;
    browser.sees("a.chart", "other").await;
    browser.fill("[type=search]", "greet").await;
    browser.sees("a.chart:only-child", "greeter").await;
    browser.click("a.chart", "greeter").await;

    browser.sees("article", "<script>window.ran = true</script>").await;
    browser.click("article p", "Press here").await;
    assert_eq!(browser.evaluate("document.querySelectorAll('main script, main img').length").await, 0);
    browser.click(".tabs a", "Default values").await;
    browser.sees("pre", "greeting: Hello").await;

    browser.click("a", "Install").await;
    browser.fill("[name=name]", "web").await;
    browser.click("button", "Show the plan").await;
    browser.sees(".plan", "ConfigMap").await;
    assert_eq!(env.find("Release", "web").await, None);
    browser.click(".plan button", "Install").await;
    browser.sees("#heading", "Ready").await;
    browser.sees("#objects", "ConfigMap").await;
    browser.sees("#notes", "<script>").await;
    env.wait("ConfigMap", "web", greets("Hello")).await;

    browser.click(".tabs a", "Values").await;
    browser.fill("textarea", "greeting: Ahoy\n").await;
    browser.click("button", "Show the plan").await;
    browser.sees(".plan del", "Hello").await;
    browser.sees(".plan ins", "Ahoy").await;
    browser.click(".plan button", "Apply").await;
    env.wait("ConfigMap", "web", greets("Ahoy")).await;

    browser.sees("#objects", "ConfigMap").await;
    browser.click(".tabs a", "History").await;
    browser.sees("#revision-2", "Deployed").await;
    browser.sees("#changes del", "Hello").await;
    browser.sees("#changes ins", "Ahoy").await;
    browser.click("#revision-1 a", "Roll back").await;
    browser.sees("#changes ins", "Hello").await;
    browser.click("button", "Roll back to revision 1").await;
    browser.sees("#revision-3", "Deployed").await;
    env.wait("ConfigMap", "web", greets("Hello")).await;

    assert_eq!(browser.evaluate("'ran' in window").await, false);
    assert!(elsewhere.requests().is_empty());
    assert_kept_to_itself(&browser, &ui);
}

#[tokio::test]
async fn pages_follow_the_cluster_work_by_keyboard_and_keep_what_was_typed() {
    let Some(mut browser) = Browser::start().await else { return };
    let env = TestEnv::start().await;
    env.publish("greeter", "1.0.0", &FILES).await;
    env.apply(greeter("first", &json!({}))).await;
    let mut ui = Ui::of(&env).await;

    browser.open(&ui.origin).await;
    browser.sees("main", "does not have the console's token").await;
    browser.open(&ui.url).await;
    browser.sees("tbody", "first").await;
    browser.open(&format!("{}/?#token=earlier", ui.origin)).await;
    browser.sees("tbody", "first").await;
    browser.press(&["/", "h", "e"]).await;
    browser.sees("main", "No release matches").await;
    let mut held = greeter("held", &json!({}));
    held["spec"]["approval"] = json!("Manual");
    env.apply(held).await;
    browser.sees("tbody", "Needs approval").await;
    assert_eq!(browser.value("[type=search]:focus").await, "he");

    browser.press(&["Escape", "j", "Enter"]).await;
    browser.sees("#held", "ConfigMap").await;
    env.patch("Release", "held", json!({"spec": {"values": {"greeting": "Later"}}})).await;
    browser.click("#replaced a", "Show the new plan").await;
    browser.sees("#held", "Later").await;
    browser.click("#held button", "Approve").await;
    browser.click("dialog button", "Approve").await;
    env.wait("ConfigMap", "held", greets("Later")).await;
    browser.sees("#heading", "Ready").await;

    browser.click(".tabs a", "Values").await;
    browser.fill("textarea", "greeting: Planned\n").await;
    browser.click("button", "Show the plan").await;
    browser.sees(".plan ins", "Planned").await;
    browser.fill("textarea", "greeting: [\n").await;
    assert_eq!(browser.evaluate("document.querySelector('.plan') === null").await, true);
    browser.click("button", "Show the plan").await;
    browser.sees(".outcome", "The values cannot be read").await;
    browser.press(&["g", "c"]).await;
    browser.click("dialog button", "Cancel").await;
    assert_eq!(browser.value("textarea").await, "greeting: [\n");

    // The next question follows a refusal within one frame, and its answer counts for it alone.
    browser.click("nav a", "Catalogue").await;
    browser.sees("dialog button", "Cancel").await;
    let click = |selector| format!("document.querySelector('{selector}').click();");
    browser.evaluate(&(click("#confirm button") + &click("nav.sections a"))).await;
    browser.click("dialog button", "Leave").await;
    browser.click("a.row", "first").await;
    browser.click("button", "Delete").await;
    browser.click("dialog button", "Delete").await;
    env.gone("Release", "first").await;
    browser.sees("tbody tr:only-child", "held").await;
    assert_kept_to_itself(&browser, &ui);

    ui.process.take().unwrap().kill().await.unwrap();
    browser.sees("#offline", "does not answer").await;
}

#[tokio::test]
async fn an_editor_that_opens_after_an_outage_still_notices_someone_elses_change() {
    let Some(mut browser) = Browser::start().await else { return };
    let env = TestEnv::start().await;
    env.publish("greeter", "1.0.0", &FILES).await;
    env.apply(greeter("web", &json!({"greeting": "One"}))).await;
    let proxy = FaultProxy::start(env.sandbox).unwrap();
    proxy.set_rule(|_| ProxyAction::Fail(500, "etcd is down".into()));
    let ui = Ui::start(proxy.kubeconfig(), &["-n", &env.namespace]).await;
    browser.open(&ui.url.replace("/#", &format!("/releases/{}/web/values#", env.namespace))).await;
    browser.sees("main", "etcd is down").await;

    proxy.set_rule(|_| ProxyAction::Forward);
    browser.fill("textarea", "greeting: Mine\n").await;
    env.patch("Release", "web", json!({"spec": {"values": {"greeting": "Theirs"}}})).await;
    env.wait("ConfigMap", "web", greets("Theirs")).await;
    env.ready("Release", "web").await;
    browser.click("button", "Show the plan").await;

    browser.sees(".outcome del", "Theirs").await;
    browser.click("button", "Plan with my values").await;
    browser.click(".plan button", "Apply").await;
    env.wait("ConfigMap", "web", greets("Mine")).await;
}
