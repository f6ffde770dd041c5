//! Rewrites the API server's JSON into what the parser can read, as it arrives.
//!
//! The API server stores objects that `serde_json` refuses: those nested more than 127 levels deep, and those with a
//! key that it reserves. A list is one document, so one such object would fail the list and the watch of its whole
//! kind. Here the offending part is replaced, in a way that [`windlass_api::decode`] detects on that object alone.

use bytes::Bytes;
use http::Response;
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use kube::client::Body;
use windlass_api::decode::{MAX_STATUS_DEPTH, RESERVED_KEY};

/// The deepest nesting that `serde_json` reads.
const PARSER_DEPTH: usize = 127;
// A list adds two levels to its items, and an item that was cut must still be too deep to decode.
const _: () = assert!(PARSER_DEPTH - 2 > MAX_STATUS_DEPTH);

/// The JSON text that stands for a map or a list that is nested too deeply.
pub(crate) const OMITTED: &str = r#""(omitted by windlass: nested too deeply)""#;
/// As the first key of a map, this makes `serde_json` read the map as something else.
const PARSER_KEY: &str = "$serde_json::private::RawValue";

/// Filters an answer's body, if that is JSON.
pub(crate) fn filtered(answer: Response<Body>) -> Response<UnsyncBoxBody<Bytes, kube::Error>> {
    let content_type = answer.headers().get(CONTENT_TYPE);
    let is_json = content_type.is_some_and(|value| value.as_bytes().starts_with(b"application/json"));
    let mut filter = JsonFilter::default();
    answer.map(|body| {
        body.map_frame(move |frame| frame.map_data(|chunk| if is_json { filter.feed(&chunk) } else { chunk }))
            .boxed_unsync()
    })
}

/// Where in a stream of JSON documents the last chunk ended.
#[derive(Default)]
struct JsonFilter {
    depth: usize,
    is_in_string: bool,
    is_after_backslash: bool,
    /// While the text may still be [`PARSER_KEY`] at the start of a map, the part of the key that has yet to come.
    key_rest: Option<&'static [u8]>,
}

impl JsonFilter {
    /// Returns the chunk itself, with no copy, unless it has to change.
    fn feed(&mut self, chunk: &Bytes) -> Bytes {
        let mut output = Vec::new();
        // The bytes before this index are in the output or have been left out.
        let mut done = 0;
        let mut index = 0;
        while index < chunk.len() {
            if self.is_in_string && !self.is_after_backslash && self.key_rest.is_none() {
                let Some(plain) = memchr::memchr2(b'"', b'\\', &chunk[index..]) else { break };
                index += plain;
            }
            let was_omitting = self.is_omitting();
            if let Some(insertion) = self.step(chunk[index]).filter(|_| !was_omitting) {
                output.extend_from_slice(&chunk[done..index]);
                output.extend_from_slice(insertion.as_bytes());
                done = index;
            }
            index += 1;
            if was_omitting {
                done = index;
            }
        }
        if self.is_omitting() {
            return output.into();
        }
        if output.is_empty() {
            return chunk.slice(done..);
        }
        output.extend_from_slice(&chunk[done..]);
        output.into()
    }

    fn is_omitting(&self) -> bool {
        self.depth > PARSER_DEPTH
    }

    /// Reads one byte, and returns the text to insert before it.
    fn step(&mut self, byte: u8) -> Option<&'static str> {
        if self.is_in_string {
            let key_rest = self.key_rest.take();
            if std::mem::take(&mut self.is_after_backslash) {
                return None;
            }
            match byte {
                b'"' => {
                    self.is_in_string = false;
                    return key_rest.is_some_and(<[u8]>::is_empty).then(|| &RESERVED_KEY[PARSER_KEY.len()..]);
                }
                b'\\' => self.is_after_backslash = true,
                _ => self.key_rest = key_rest.and_then(|rest| rest.strip_prefix(&[byte])),
            }
            return None;
        }
        match byte {
            b'"' => self.is_in_string = true,
            b'{' | b'[' => {
                self.key_rest = (byte == b'{').then_some(PARSER_KEY.as_bytes());
                self.depth += 1;
                return self.is_omitting().then_some(OMITTED);
            }
            b'}' | b']' => {
                self.key_rest = None;
                self.depth = self.depth.saturating_sub(1);
            }
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use windlass_api::decode;

    use super::*;

    /// The filtered text, which must be the same however the input is split.
    fn filter(text: &str) -> String {
        let [whole, split @ ..] = [text.len(), 1, 2, 7, 64].map(|size| {
            let mut filter = JsonFilter::default();
            let chunks = text.as_bytes().chunks(size).map(Bytes::copy_from_slice);
            String::from_utf8(chunks.flat_map(|chunk| filter.feed(&chunk)).collect()).unwrap()
        });
        assert!(split.iter().all(|output| *output == whole), "{split:?}");
        whole
    }

    fn nested(levels: usize, innermost: &str) -> String {
        format!("{}{innermost}{}", r#"{"a":"#.repeat(levels), "}".repeat(levels))
    }

    #[test]
    fn what_the_parser_reads_is_unchanged() {
        let tricky =
            json!({"{[": "\\", "b": format!("\"{}é", "[".repeat(200)), "c": [PARSER_KEY, {}, PARSER_KEY]});
        for text in [format!("{tricky}\n{tricky:#}\n"), nested(PARSER_DEPTH, "1")] {
            assert_eq!(filter(&text), text);
        }
        serde_json::from_str::<Value>(&nested(PARSER_DEPTH, "1")).unwrap();
    }

    #[test]
    fn an_item_that_the_parser_refuses_spoils_only_itself() {
        let deep = nested(5000, r#"["]}\"", {"b": []}]"#);
        for values in [deep, format!(r#"{{ "{PARSER_KEY}":1}}"#)] {
            let bad = format!(r#"{{"spec":{{"values":{values},"z":1}}}}"#);
            let list = format!(r#"{{"items":[{bad},{bad},{{"spec":{{"z":2}}}}]}}"#);
            serde_json::from_str::<Value>(&list).unwrap_err();

            let list: Value = serde_json::from_str(&filter(&list)).unwrap();

            let error = decode::check(&list["items"][1]).unwrap_err();
            assert!(error.to_string().starts_with("spec.values cannot be read"), "{error}");
            assert_eq!(list["items"][1]["spec"]["z"], 1);
            assert_eq!(list["items"][2], json!({"spec": {"z": 2}}));
        }
    }
}
