//! Headless Chromium, driven by its debugging protocol over a pipe. It opens no port, and ends with the pipe.

use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use windlass_testkit::{testing, tools};

use crate::harness::eventually;

const FLAGS: [&str; 12] = [
    "--headless",
    "--remote-debugging-pipe",
    "--window-size=1280,900",
    "--no-first-run",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    // With these flags, no traffic can leave loopback.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

pub(super) struct Browser {
    commands: ChildStdin,
    answers: BufReader<ChildStdout>,
    sent: u64,
    tab: Option<String>,
    /// Every address that a page has asked for.
    pub(super) requests: Vec<String>,
    /// Uncaught exceptions, and what the Content-Security-Policy had to stop.
    pub(super) complaints: Vec<String>,
    process: Child,
    _profile: TempDir,
}

impl Browser {
    /// Where there is no Chromium to be had, the calling test is reported as skipped, and should return.
    pub(super) async fn start() -> Option<Self> {
        let chromium = tools::chromium().map_err(|error| testing::skip(&error.to_string())).ok()?;
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("/bin/sh");
        // Chromium reads commands from descriptor 3, and answers on 4.
        command.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#, "sh"]).arg(chromium).args(FLAGS);
        command.arg(format!("--user-data-dir={}", profile.path().display())).env("HOME", profile.path());
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.kill_on_drop(true).spawn().unwrap();
        let mut browser = Self {
            commands: process.stdin.take().unwrap(),
            answers: BufReader::new(process.stdout.take().unwrap()),
            sent: 0,
            tab: None,
            requests: Vec::new(),
            complaints: Vec::new(),
            process,
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"})).await;
        let tab = browser
            .call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}))
            .await;
        browser.tab = Some(tab["sessionId"].as_str().unwrap().to_owned());
        for domain in ["Network", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({})).await;
        }
        Some(browser)
    }

    /// The result of a command, or null if it failed, as some do while a page loads.
    pub(super) async fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.sent += 1;
        let mut command = json!({"id": self.sent, "method": method, "params": parameters});
        if let Some(tab) = &self.tab {
            command["sessionId"] = json!(tab);
        }
        self.commands.write_all(format!("{command}\0").as_bytes()).await.unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).await.unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended: {:?}", self.process.try_wait());
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            let event = &message["params"];
            match message["method"].as_str() {
                None if message["id"] == self.sent => return message["result"].take(),
                Some("Network.requestWillBeSent") => {
                    self.requests.extend(event["request"]["url"].as_str().map(String::from));
                }
                Some("Runtime.exceptionThrown") => self.complaints.push(event.to_string()),
                Some("Log.entryAdded") if event["entry"]["source"] == "security" => {
                    self.complaints.push(event.to_string());
                }
                _ => {}
            }
        }
    }

    pub(super) async fn open(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url})).await;
    }

    pub(super) async fn evaluate(&mut self, expression: &str) -> Value {
        let parameters = json!({"expression": expression, "returnByValue": true});
        self.call("Runtime.evaluate", parameters).await["result"]["value"].take()
    }

    /// Waits for a visible element that matches the selector and contains this text, and evaluates `then` on it.
    async fn find(&mut self, selector: &str, text: &str, then: &str) -> Value {
        let script = format!(
            "[...document.querySelectorAll({})]
                .filter(it => it.checkVisibility() && !it.closest('[aria-busy]'))
                .filter(it => (it.innerText ?? it.textContent).replace(/\\s+/g, ' ').includes({}))
                .slice(0, 1).map(it => {then})[0]",
            json!(selector),
            json!(text),
        );
        eventually(async || match self.evaluate(&script).await {
            Value::Null => {
                let page = self.evaluate("document.body.innerText").await;
                Err(format!("no {selector} says {text:?} in:\n{}", page.as_str().unwrap_or_default()))
            }
            found => Ok(found),
        })
        .await
    }

    /// Waits for an element with this text, and gives all its text.
    pub(super) async fn sees(&mut self, selector: &str, text: &str) -> String {
        self.find(selector, text, "it.innerText ?? it.textContent").await.as_str().unwrap().to_owned()
    }

    /// Clicks with the mouse, so only on what a user could click.
    pub(super) async fn click(&mut self, selector: &str, text: &str) {
        let middle =
            "(it.scrollIntoView({block: 'center'}), box => [box.x + box.width / 2, box.y + box.height / 2])
            (it.getBoundingClientRect())";
        let point = self.find(selector, text, middle).await;
        for kind in ["mousePressed", "mouseReleased"] {
            let event =
                json!({"type": kind, "x": point[0], "y": point[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event).await;
        }
    }

    /// Types in place of a field's text.
    pub(super) async fn fill(&mut self, selector: &str, text: &str) {
        self.find(selector, "", "(it.focus(), it.select(), true)").await;
        self.call("Input.insertText", json!({"text": text})).await;
    }

    pub(super) async fn value(&mut self, selector: &str) -> String {
        self.find(selector, "", "it.value").await.as_str().unwrap().to_owned()
    }

    /// Presses keys one after another, each a character or `Enter` or `Escape`.
    pub(super) async fn press(&mut self, keys: &[&str]) {
        for &key in keys {
            let (text, code) = match key {
                "Enter" => ("\r", 13),
                "Escape" => ("", 27),
                _ => (key, 0),
            };
            for kind in ["keyDown", "keyUp"] {
                let event = json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
                self.call("Input.dispatchKeyEvent", event).await;
            }
        }
    }
}
