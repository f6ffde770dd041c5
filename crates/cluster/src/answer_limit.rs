//! Limits on what a member cluster answers. A tenant's kubeconfig can name any server, so none is trusted.

use bytes::Bytes;
use futures::TryStreamExt;
use http::Request;
use http_body_util::{BodyStream, StreamBody};
use kube::client::Body;
use tower::BoxError;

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

#[derive(Default)]
struct Counter {
    is_watch: bool,
    bytes: usize,
    values: usize,
    is_in_string: bool,
    is_after_backslash: bool,
}

impl Counter {
    /// Counts the next chunk, and returns whether the answer is still within the limits.
    fn fits(&mut self, chunk: &Bytes) -> bool {
        chunk.iter().all(|byte| {
            self.bytes += 1;
            match byte {
                b'\n' if self.is_watch => *self = Self { is_watch: true, ..Self::default() },
                _ if self.is_after_backslash => self.is_after_backslash = false,
                b'\\' => self.is_after_backslash = true,
                b'"' => self.is_in_string = !self.is_in_string,
                b',' | b'[' | b'{' if !self.is_in_string => self.values += 1,
                _ => {}
            }
            self.bytes <= MAX_BYTES && self.values <= MAX_VALUES
        })
    }
}

#[cfg(test)]
mod tests {
    use http::Response;

    use super::*;
    use crate::Client;

    async fn fits(query: &str, answer: String) -> bool {
        let answer = Bytes::from(answer);
        let server = tower::service_fn(move |_| {
            std::future::ready(Ok::<_, BoxError>(Response::new(Body::from(answer.clone()))))
        });
        let client = Client::new(limited(kube::Client::new(server, "default")));
        let read = client.read_bytes(&format!("/api/v1/secrets?{query}"), "*/*").await;
        read.inspect_err(|error| assert!(error.is_answer_too_large(), "{error}")).is_ok()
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
