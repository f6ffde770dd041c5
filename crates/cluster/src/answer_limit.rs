//! Limits on what a member cluster answers. A tenant's kubeconfig can name any server, so none is trusted.

use futures::TryStreamExt;
use http::Request;
use http_body_util::{BodyStream, StreamBody};
use kube::client::Body;
use serde_json::Value;
use tower::BoxError;

use crate::ApiError;

const MAX_BYTES: usize = 16 << 20;
/// Parsed JSON takes up to a hundred times the space of its text, so the number of values has a limit too.
const MAX_VALUES: usize = 250_000;
pub(crate) const TOO_LARGE: &str = "the answer has more than 16 MiB, or more than 250,000 JSON values";

/// A client whose answers fail once they pass the limits. In a watch, the limits apply to each event.
pub(crate) fn limited(client: kube::Client) -> kube::Client {
    let service = tower::service_fn(move |request: Request<Body>| {
        let client = client.clone();
        let is_watch =
            request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        async move {
            let answer = client.send(request).await?;
            // A refused watch is read as one body, so it is limited as one.
            let is_watch = is_watch && answer.status().is_success();
            let mut counter = Counter { is_watch, ..Counter::default() };
            Ok::<_, BoxError>(answer.map(|body| {
                StreamBody::new(BodyStream::new(body).err_into::<BoxError>().and_then(move |frame| {
                    let fits = frame.data_ref().is_none_or(|chunk| counter.fits(chunk));
                    std::future::ready(if fits { Ok(frame) } else { Err(TOO_LARGE.into()) })
                }))
            }))
        }
    });
    kube::Client::new(service, "default")
}

/// The size of a list that is read in pages, and then kept whole. It may be four times that of one answer.
#[derive(Clone, Copy, Default)]
pub(crate) struct ListSize(Size);

impl ListSize {
    pub(crate) fn of(items: &[Value]) -> Self {
        let mut counter = Counter::default();
        counter.count(&serde_json::to_vec(items).unwrap_or_default());
        Self(counter.size)
    }

    pub(crate) fn add(&mut self, Self(page): Self) -> Result<(), ApiError> {
        self.0.bytes += page.bytes;
        self.0.values += page.values;
        if self.0.is_within(4) {
            return Ok(());
        }
        Err(ApiError::NoAnswer("the list has more than 64 MiB, or more than 1,000,000 JSON values".into()))
    }
}

#[derive(Clone, Copy, Default)]
struct Size {
    bytes: usize,
    values: usize,
}

impl Size {
    fn is_within(self, answers: usize) -> bool {
        self.bytes <= answers * MAX_BYTES && self.values <= answers * MAX_VALUES
    }
}

#[derive(Default)]
struct Counter {
    is_watch: bool,
    size: Size,
    is_in_string: bool,
    is_after_backslash: bool,
}

impl Counter {
    /// Counts the next chunk, and returns whether the answer is still within the limits.
    fn fits(&mut self, chunk: &[u8]) -> bool {
        chunk.split_inclusive(|byte| *byte == b'\n').all(|line| {
            self.count(line);
            let fits = self.size.is_within(1);
            if self.is_watch && line.ends_with(b"\n") {
                *self = Self { is_watch: true, ..Self::default() };
            }
            fits
        })
    }

    fn count(&mut self, text: &[u8]) {
        self.size.bytes += text.len();
        for byte in text {
            match byte {
                _ if self.is_after_backslash => self.is_after_backslash = false,
                b'\\' => self.is_after_backslash = true,
                b'"' => self.is_in_string = !self.is_in_string,
                b',' | b'[' | b'{' if !self.is_in_string => self.size.values += 1,
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use http::{Response, StatusCode};
    use k8s_openapi::api::core::v1::Secret;
    use serde_json::json;

    use super::*;
    use crate::{Client, Object, Resource};

    /// A limited client of a server that answers each query in this way.
    fn client(answer: impl Fn(&str) -> (StatusCode, String) + Send + 'static) -> Client {
        let server = tower::service_fn(move |request: Request<Body>| {
            let (status, body) = answer(request.uri().query().unwrap_or_default());
            std::future::ready(Response::builder().status(status).body(Body::from(body.into_bytes())))
        });
        Client::new(limited(kube::Client::new(server, "default")))
    }

    async fn fits(query: &str, answer: String) -> bool {
        let client = client(move |_| (StatusCode::OK, answer.clone()));
        let read = client.read_bytes(&format!("/api/v1/secrets?{query}"), "*/*").await;
        read.inspect_err(|error| assert!(error.is_answer_too_large(), "{error}")).is_ok()
    }

    #[tokio::test]
    async fn a_refused_watch_is_limited_as_one_answer() {
        let client = client(|_| (StatusCode::FORBIDDEN, "{}\n".repeat(MAX_VALUES + 1)));

        let error = client.read_lines("/api/v1/secrets?watch=true", "*/*").await.err().unwrap();

        assert!(error.is_answer_too_large(), "{error}");
    }

    #[tokio::test]
    async fn a_list_whose_pages_never_end_is_limited() {
        let page = json!({"metadata": {"continue": "more"}, "items": [vec![0; MAX_VALUES / 2]]}).to_string();
        let client = client(move |query| {
            (StatusCode::OK, if query.contains("limit=") { page.clone() } else { page.repeat(3) })
        });

        let error = client.list(&Resource::of::<Secret>(), "", "").await.unwrap_err();

        assert!(error.to_string().contains("the list has more than 64 MiB"), "{error}");
    }

    #[tokio::test]
    async fn a_list_that_is_too_large_for_one_answer_is_read_whole_in_pages() {
        let items: Vec<_> = (0..60).map(|number| json!({"number": number, "data": vec![0; 5000]})).collect();
        let served = items.clone();
        let client = client(move |query| {
            let number = |name| query.split('&').find_map(|pair| pair.strip_prefix(name)?.parse().ok());
            let start: usize = number("continue=").unwrap_or(0);
            let end = served.len().min(start + number("limit=").unwrap_or(served.len()));
            let metadata = json!({"continue": (end < served.len()).then(|| end.to_string())});
            (StatusCode::OK, json!({"metadata": metadata, "items": served[start..end]}).to_string())
        });

        let list = client.list(&Resource::of::<Secret>(), "", "").await.unwrap();

        assert!(list.items("/items") == items);
    }

    #[tokio::test]
    async fn an_answer_is_limited_in_bytes_and_values_and_a_watch_in_those_of_each_event() {
        let commas = ",".repeat(MAX_VALUES + 1);
        let events = "{}\n".repeat(MAX_VALUES + 1);

        assert!(!fits("", "x".repeat(MAX_BYTES + 1)).await);
        assert!(!fits("watch=true", commas.clone()).await);
        assert!(fits("", format!(r#""\"{commas}""#)).await);
        assert!(!fits("", events.clone()).await);
        assert!(fits("watch=true", events).await);
    }
}
