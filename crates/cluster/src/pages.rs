//! Reads a list a page at a time.

use serde_json::Value;

use crate::client::decode_with;
use crate::resource::escape;
use crate::{ApiError, Client, Object};

/// A page is parsed whole, and an object takes tens of kilobytes.
const PAGE_SIZE: usize = 100;
/// A list that a server never ends must not be read for ever.
const MAX_ITEMS: usize = 1_000_000;

/// A list that is being read. Its pages get smaller if one is more than a member cluster may answer.
pub(crate) struct Pages<'a> {
    client: &'a Client,
    /// The URL of the list, which ends in `?` or `&`.
    url: String,
    accept: &'static str,
    page_size: usize,
    count: usize,
    /// Where the next page starts. It is `None` after the last page.
    token: Option<String>,
    /// The last page without its items.
    envelope: Value,
}

impl<'a> Pages<'a> {
    pub(crate) fn new(client: &'a Client, url: String, accept: &'static str) -> Self {
        let token = Some(String::new());
        Self { client, url, accept, page_size: PAGE_SIZE, count: 0, token, envelope: Value::Null }
    }

    /// Returns what `convert` makes of the next page's items. It runs on a blocking thread if the page is large.
    pub(crate) async fn next<T: Send + 'static>(
        &mut self,
        convert: impl FnOnce(Vec<Value>) -> T + Send + 'static,
    ) -> Result<Option<T>, ApiError> {
        let Some(token) = self.token.take() else { return Ok(None) };
        if self.count > MAX_ITEMS {
            return Err(ApiError::NoAnswer(format!("the list has more than {MAX_ITEMS} items")));
        }
        let body = loop {
            let url = format!("{}limit={}&continue={}", self.url, self.page_size, escape(&token));
            match self.client.read_bytes(&url, self.accept).await {
                Err(error) if error.is_answer_too_large() && self.page_size > 1 => {
                    self.page_size = self.page_size.div_ceil(4);
                }
                body => break body?,
            }
        };
        let (length, page, envelope) = decode_with(body, move |mut list: Value| {
            let items = list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take);
            let items = items.unwrap_or_default();
            (items.len(), convert(items), list)
        })
        .await?;
        // A short page counts as a full one, so that endless empty pages end the list too.
        self.count += length.max(self.page_size);
        self.token = Some(envelope.text("/metadata/continue").to_owned()).filter(|token| !token.is_empty());
        self.envelope = envelope;
        Ok(Some(page))
    }

    /// The list's kind and metadata, as its last page gave them.
    pub(crate) fn into_envelope(self) -> Value {
        self.envelope
    }
}
