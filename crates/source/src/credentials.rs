//! The credentials for a repository. No type here implements `Debug` or `Display`, so none can be logged.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use crate::error::{FetchError, FetchErrorKind};
use crate::http::sigv4::Keys;

/// Everything that a Secret provides for reaching a repository.
#[derive(Clone, Default)]
pub struct Credentials {
    pub(crate) credential: Option<Credential>,
    /// The entries of a Docker config, by host and port.
    pub(crate) registries: BTreeMap<String, Credential>,
    pub(crate) s3: Option<Keys>,
    pub(crate) tls: Tls,
}

/// The credential that goes in an `Authorization` header.
#[derive(Clone)]
pub(crate) enum Credential {
    Basic { user: String, password: String },
    Bearer(String),
    S3 { keys: Keys, region: String },
}

/// Certificates, as PEM.
#[derive(Clone, Default)]
pub(crate) struct Tls {
    /// Certificate authorities to trust besides the system's.
    pub(crate) authorities: Option<String>,
    /// The client's certificate and key.
    pub(crate) client: Option<String>,
}

pub(crate) fn invalid_credentials(problem: impl Into<String>) -> FetchError {
    FetchError::new(FetchErrorKind::InvalidCredentials, problem)
}

impl Credentials {
    /// Reads a Secret's data. A Secret that was read from a file may have `stringData`, which takes precedence.
    pub(crate) fn from_secret(secret: &Secret) -> Result<Self, FetchError> {
        let data = secret.data.iter().flatten().map(|(key, value)| (key.as_str(), value.0.as_slice()));
        let texts = secret.string_data.iter().flatten().map(|(key, text)| (key.as_str(), text.as_bytes()));
        Self::from_keys(data.chain(texts))
    }

    /// Reads the keys that a Secret may have, under our names or those that Flux and AWS use.
    pub fn from_keys<'a>(data: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<Self, FetchError> {
        let data: BTreeMap<_, _> = data.into_iter().collect();
        // Editors and `echo` add byte order marks and line breaks, which are never part of a credential.
        let text = |names: &[&str]| {
            let text = String::from_utf8_lossy(names.iter().find_map(|name| data.get(name))?);
            let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            (!text.is_empty()).then(|| text.to_owned())
        };
        let pair = |first: &[&str], second: &[&str]| match (text(first), text(second)) {
            (Some(_), None) => Err(invalid_credentials(format!("it has {} but no {}", first[0], second[0]))),
            (None, Some(_)) => Err(invalid_credentials(format!("it has {} but no {}", second[0], first[0]))),
            (first, second) => Ok(first.zip(second)),
        };
        let token = text(&["token", "bearerToken"]);
        let basic = match (text(&["username"]), text(&["password", "token"])) {
            // Some servers take a token as the user's name, with an empty password.
            (Some(user), None) if data.contains_key("password") => Some((user, String::new())),
            (Some(_), _) => pair(&["username"], &["password", "token"])?,
            (None, _) => pair(&["username"], &["password"])?,
        };
        let s3 = pair(
            &["accessKeyID", "accessKeyId", "accesskey", "AWS_ACCESS_KEY_ID"],
            &["secretAccessKey", "secretkey", "AWS_SECRET_ACCESS_KEY"],
        )?;
        let client = pair(&["tls.crt", "certFile"], &["tls.key", "keyFile"])?;
        let docker = text(&[".dockerconfigjson", "config.json", ".dockercfg"]);
        let credentials = Self {
            credential: basic
                .map(|(user, password)| Credential::Basic { user, password })
                .or(token.map(Credential::Bearer)),
            registries: docker.as_deref().map(docker_credentials).transpose()?.unwrap_or_default(),
            s3: s3.map(|(id, secret)| Keys {
                id,
                secret,
                token: text(&["sessionToken", "AWS_SESSION_TOKEN"]),
            }),
            tls: Tls {
                authorities: text(&["ca.crt", "caFile"]),
                client: client.map(|(certificate, key)| format!("{certificate}\n{key}\n")),
            },
        };
        let Self { credential, s3, tls: Tls { authorities, client }, .. } = &credentials;
        if credential.is_none()
            && s3.is_none()
            && authorities.is_none()
            && client.is_none()
            && docker.is_none()
        {
            return Err(invalid_credentials(
                "it has none of the keys username, token, .dockerconfigjson, tls.crt, ca.crt and accessKeyID",
            ));
        }
        Ok(credentials)
    }

    /// The Docker config's entry for a host and port.
    pub(crate) fn for_registry(&self, authority: &str) -> Option<&Credential> {
        self.registries.get(&registry_name(authority))
    }
}

pub(crate) fn docker_credentials(config: &str) -> Result<BTreeMap<String, Credential>, FetchError> {
    // The parser's own message could quote the text.
    let config: Value =
        serde_json::from_str(config).map_err(|_| invalid_credentials("the Docker config is not JSON"))?;
    let entries = config.get("auths").unwrap_or(&config).as_object().into_iter().flatten();
    Ok(entries.filter_map(|(host, entry)| Some((registry_name(host), docker_credential(entry)?))).collect())
}

fn docker_credential(entry: &Value) -> Option<Credential> {
    let field = |name| entry.get(name)?.as_str().filter(|text| !text.is_empty());
    if let Some(token) = field("registrytoken") {
        return Some(Credential::Bearer(token.into()));
    }
    let joined = field("auth").and_then(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok());
    let (user, password) = match joined.as_deref().and_then(|joined| joined.split_once(':')) {
        Some(pair) => pair,
        None => (field("username")?, field("password").unwrap_or_default()),
    };
    let password = field("identitytoken").unwrap_or(password).trim_end_matches(['\r', '\n']);
    Some(Credential::Basic { user: user.into(), password: password.into() })
}

/// Normalises the several ways in which a Docker config may spell a registry.
pub(crate) fn registry_name(text: &str) -> String {
    let text = text.split_once("://").map_or(text, |(_, rest)| rest);
    let host = text.split('/').next().unwrap_or_default().to_ascii_lowercase();
    match host.strip_suffix(":443").unwrap_or(&host) {
        "index.docker.io" | "registry-1.docker.io" => "docker.io".into(),
        other => other.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(data: &[(&str, &str)]) -> Result<Credentials, FetchError> {
        Credentials::from_keys(data.iter().map(|(key, value)| (*key, value.as_bytes())))
    }

    fn is_ada(credential: Option<&Credential>) -> bool {
        matches!(credential, Some(Credential::Basic { user, password }) if user == "ada" && password == "a:b")
    }

    #[test]
    fn byte_order_marks_and_line_breaks_are_dropped() {
        let credentials = read(&[("username", "\u{feff}ada\n"), ("password", "a:b\r\n")]).unwrap();
        assert!(is_ada(credentials.credential.as_ref()));
    }

    #[test]
    fn a_token_with_a_user_is_the_password() {
        assert!(is_ada(read(&[("username", "ada"), ("token", "a:b")]).unwrap().credential.as_ref()));
    }

    #[test]
    fn a_password_may_be_empty_but_not_absent() {
        assert!(read(&[("username", "ada"), ("password", "")]).unwrap().credential.is_some());
        assert!(read(&[("username", "ada")]).is_err());
    }

    #[test]
    fn a_docker_config_serves_each_host_its_own_credentials() {
        let config = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "YWRhOmE6Yg=="},
            "R.test:5000": {"username": "ada", "password": "a:b"}, "helped.test": {}}}"#;

        let credentials = read(&[(".dockerconfigjson", config)]).unwrap();

        assert!(is_ada(credentials.for_registry("registry-1.docker.io")));
        assert!(is_ada(credentials.for_registry("r.test:5000")));
        assert!(["r.test", "helped.test"].iter().all(|host| credentials.for_registry(host).is_none()));
    }

    #[test]
    fn a_secret_that_is_unusable_says_why_without_quoting_it() {
        for (key, expected) in [
            ("password", "it has password but no username"),
            ("tls.crt", "it has tls.crt but no tls.key"),
            (".dockerconfigjson", "the Docker config is not JSON"),
            ("passwd", "it has none of the keys"),
        ] {
            let message = read(&[(key, "MARK")]).err().unwrap().message;
            assert!(message.starts_with(expected) && !message.contains("MARK"), "{message}");
        }
    }
}
