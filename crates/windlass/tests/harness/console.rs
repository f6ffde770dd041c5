//! A `windlass ui` process, and the requests that its script would make.

use std::path::Path;
use std::process::Stdio;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::harness::{TestEnv, eventually, resource, windlass};

const PAGE: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\n\
                    data: {greeting: {{ .Values.greeting | default \"none\" | quote }}}\n";
pub(crate) const FILES: [(&str, &str); 2] =
    [("templates/page.yaml", PAGE), ("values.yaml", "greeting: Hello\n")];

/// A Release of the chart that [`FILES`] make.
pub(crate) fn greeter(name: &str, values: &Value) -> Value {
    resource("Release", name, json!({"chart": {"repository": "charts", "name": "greeter"}, "values": values}))
}

/// A running console, as its printed address gives it.
pub(crate) struct Ui {
    pub(crate) url: String,
    pub(crate) origin: String,
    pub(crate) token: String,
    pub(crate) client: reqwest::Client,
    pub(crate) process: Option<Child>,
}

/// An answer's status and body.
#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) etag: String,
    pub(crate) text: String,
}

impl Ui {
    pub(crate) fn at(url: &str) -> Self {
        let (origin, token) = url.split_once("/#token=").unwrap_or_else(|| panic!("{url:?} has no token"));
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        Self {
            url: url.to_owned(),
            origin: origin.to_owned(),
            token: token.to_owned(),
            client,
            process: None,
        }
    }

    pub(crate) async fn start(kubeconfig: &Path, flags: &[&str]) -> Self {
        let mut command = Command::from(windlass(kubeconfig));
        command.arg("ui").args(flags).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut process = command.spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap();
        Self { process: Some(process), ..Self::at(&line.unwrap()) }
    }

    /// An administrator's console for a test's namespace.
    pub(crate) async fn of(env: &TestEnv<'_>) -> Self {
        Self::start(env.sandbox.kubeconfig(), &["-n", &env.namespace]).await
    }

    /// A request without the token.
    pub(crate) fn bare(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.origin))
    }

    pub(crate) fn request(&self, method: Method, page: &str) -> RequestBuilder {
        self.bare(method, &format!("/view{page}")).bearer_auth(&self.token)
    }

    pub(crate) async fn get(&self, page: &str) -> Answer {
        Answer::to(self.request(Method::GET, page)).await
    }

    pub(crate) async fn post(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = self.request(Method::POST, path).header("origin", &self.origin);
        Answer::to(request.header("content-type", "application/x-www-form-urlencoded").body(form)).await
    }

    /// Sends an editor's form for its plan, and then presses the plan's button.
    pub(crate) async fn plan_and_apply(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        self.post(self.post(&format!("{path}/plan"), fields).await.address("?seen="), fields).await
    }

    /// Waits until a page's HTML has this text.
    pub(crate) async fn shows(&self, page: &str, text: &str) -> Answer {
        eventually(async || {
            let answer = self.get(page).await;
            if answer.text.contains(text) {
                Ok(answer)
            } else {
                Err(format!("{page} lacks {text:?}: {answer:?}"))
            }
        })
        .await
    }
}

impl Answer {
    pub(crate) async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let etag = response.headers().get("etag").map_or("", |value| value.to_str().unwrap()).to_owned();
        Self { status: response.status().as_u16(), etag, text: response.text().await.unwrap() }
    }

    #[track_caller]
    pub(crate) fn assert_says(&self, status: u16, text: &str) {
        assert!(
            self.status == status && self.text.contains(text),
            "expected {status} and {text:?}: {self:?}"
        );
    }

    /// The address in the first attribute that has `part` in it.
    pub(crate) fn address(&self, part: &str) -> &str {
        self.text
            .split('"')
            .find(|part_of_page| part_of_page.starts_with('/') && part_of_page.contains(part))
            .unwrap_or_else(|| panic!("no {part}: {self:?}"))
    }

    /// The value of a form's field.
    pub(crate) fn field(&self, name: &str) -> &str {
        let after = self.text.split_once(&format!("name=\"{name}\" value=\""));
        after.unwrap_or_else(|| panic!("there is no field {name}: {self:?}")).1.split('"').next().unwrap()
    }
}
