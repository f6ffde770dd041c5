//! AWS Signature Version 4, for S3. The keys are always passed in, and never taken from the environment.

use std::fmt::Write;

use aws_lc_rs::hmac;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use url::{Position, Url};

use crate::Digest;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone)]
pub(crate) struct Keys {
    pub(crate) id: String,
    pub(crate) secret: String,
    pub(crate) token: Option<String>,
}

/// The region in an AWS host name, or else the one that other servers expect.
pub(crate) fn region_of(host: &str) -> &str {
    let name = host.strip_suffix(".cn").unwrap_or(host).strip_suffix(".amazonaws.com").unwrap_or_default();
    let last = name.rsplit('.').next().unwrap_or_default();
    Some(last.strip_prefix("s3-").unwrap_or(last))
        .filter(|region| region.contains('-'))
        .unwrap_or("us-east-1")
}

/// The headers that sign a request. `url` is rewritten into the one spelling that the signature covers.
pub(super) fn sign(
    keys: &Keys,
    region: &str,
    (method, url, body): (&str, &mut Url, Digest),
    now: Timestamp,
) -> Vec<(&'static str, String)> {
    let escape = |bytes: &[u8]| percent_encode(bytes, ESCAPED).to_string();
    let segments = url.path().split('/').map(|part| escape(&percent_decode_str(part).collect::<Vec<_>>()));
    url.set_path(&segments.collect::<Vec<_>>().join("/"));
    let mut query: Vec<_> =
        url.query_pairs().map(|(name, value)| (escape(name.as_bytes()), escape(value.as_bytes()))).collect();
    query.sort();
    let query = query.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&");

    let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
    let content = body.hex();
    let mut headers = vec![
        ("host", url[Position::BeforeHost..Position::AfterPort].to_owned()),
        ("x-amz-content-sha256", content.clone()),
        ("x-amz-date", time.clone()),
    ];
    headers.extend(keys.token.clone().map(|token| ("x-amz-security-token", token)));
    let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
    let mut request = format!("{method}\n{}\n{query}\n", url.path());
    for (name, value) in &headers {
        let _ = writeln!(request, "{name}:{value}");
    }
    let _ = write!(request, "\n{names}\n{content}");

    let scope = [&time[..8], region, "s3", "aws4_request"];
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{}\n{}", scope.join("/"), Digest::of(request).hex());
    let signature = scope
        .iter()
        .chain([&text.as_str()])
        .fold(format!("AWS4{}", keys.secret).into_bytes(), |key, part| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        });
    let id = &keys.id;
    let scope = scope.join("/");
    let signature = hex::encode(signature);
    let authorization =
        format!("AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}");
    headers.push(("authorization", authorization));
    headers
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The "list objects" example of the S3 API reference.
    #[test]
    fn the_signature_is_the_one_that_aws_documents() {
        let secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY".into();
        let keys = Keys { id: "AKIAIOSFODNN7EXAMPLE".into(), secret, token: None };
        let mut url = Url::parse("https://examplebucket.s3.amazonaws.com/?prefix=J&max-keys=2").unwrap();

        let headers = sign(
            &keys,
            "us-east-1",
            ("GET", &mut url, Digest::of("")),
            "2013-05-24T00:00:00Z".parse().unwrap(),
        );

        let expected = "Signature=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7";
        assert!(headers.last().unwrap().1.ends_with(expected));
    }

    #[test]
    fn the_region_is_read_from_an_aws_host_name() {
        for (host, region) in [
            ("s3.eu-west-1.amazonaws.com", "eu-west-1"),
            ("s3-eu-west-1.amazonaws.com", "eu-west-1"),
            ("s3.dualstack.cn-north-1.amazonaws.com.cn", "cn-north-1"),
            ("s3.amazonaws.com", "us-east-1"),
            ("s3.my-company.test", "us-east-1"),
        ] {
            assert_eq!(region_of(host), region);
        }
    }
}
