//! `overrideValues`: expanding them, and keeping the secret ones out of messages.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value as Json;
use windlass_chart::{Dialect, SetAs, UserValues};
use windlass_release::{SecretValues, Secrets};
use windlass_template::{Options, Renderer, Set, Template, Value, expand_environment};

/// What operator-sdk shows in place of a value.
const MASK: &str = "****";
/// The keys below `image` that hold a part of a reference.
const IMAGE_PARTS: [&str; 6] = ["registry", "repository", "repo", "name", "tag", "digest"];

/// The values that are set for every instance of a kind.
#[derive(Clone, Default)]
pub(super) struct Overrides {
    pub(super) values: UserValues,
    pub(super) secrets: Secrets,
    /// Each key with its value after expansion, or with the mask if that is a secret.
    shown: BTreeMap<String, String>,
}

impl Overrides {
    /// Sets a value as `--set-string KEY=VALUE` does. It is a secret if it is said to be, or if it has a credential.
    pub(super) fn set(
        &mut self,
        key: &str,
        value: &str,
        is_secret: bool,
    ) -> Result<(), windlass_chart::Error> {
        let assignment = format!("{key}={value}");
        self.values.set(&assignment, SetAs::String)?;
        // The chart sees a list's items apart, and a text without its escapes.
        let mut alone = UserValues::default();
        alone.set(&assignment, SetAs::String)?;
        let tree = alone.to_json();
        self.secrets.add_credentials(&tree);
        if is_secret {
            add_texts(&mut self.secrets, &tree);
        }
        let is_masked = is_secret || !SecretValues::credentials_in(&tree).is_empty();
        self.shown.insert(key.to_owned(), if is_masked { MASK } else { value }.to_owned());
        Ok(())
    }

    /// Sets a value as `watches.yaml` has it. The environment is where an operator gets the data of Secrets, so what
    /// comes from there is a secret, unless it is plainly an image.
    pub(super) fn expand_and_set(&mut self, key: &str, written: &str) -> Result<(), String> {
        let substituted = expand_environment(written);
        let reads_environment = substituted != written || (written.contains("{{") && written.contains("env"));
        // Errors quote parts of the value.
        let explain = |error: String, cause: &str| {
            if reads_environment { format!("with the environment's values, {cause}") } else { error }
        };
        let value =
            render(&substituted).map_err(|error| explain(error, "it is not a template that renders"))?;
        let is_secret = reads_environment && !is_image(key, &value);
        self.set(key, &value, is_secret).map_err(|error| {
            explain(error.to_string(), r"--set-string would refuse it; a comma must be written as \,")
        })
    }

    /// The message of an Event for each override.
    pub(super) fn messages(&self, hide_all: bool) -> impl Iterator<Item = String> {
        self.shown.iter().map(move |(key, value)| {
            let value = if hide_all { MASK } else { value };
            self.secrets
                .message(&format!("Chart value {key:?} overridden to {value:?} by operator's watches.yaml"))
        })
    }
}

impl fmt::Debug for Overrides {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.shown.keys()).finish()
    }
}

fn render(text: &str) -> Result<String, String> {
    const NAME: &str = "override";
    let dialect = Dialect::Helm3;
    let mut set = Set::new();
    let rendered = Template::parse_with_environment(NAME, text, dialect).and_then(|template| {
        set.add(&template);
        Renderer::new(&set, Options { dialect, ..Options::default() }).render(NAME, &Value::Nil)
    });
    rendered.map(|text| String::from_utf8_lossy(&text).into_owned()).map_err(|error| error.to_string())
}

fn add_texts(secrets: &mut Secrets, tree: &Json) {
    match tree {
        Json::Object(fields) => fields.values().for_each(|field| add_texts(secrets, field)),
        Json::Array(items) => items.iter().for_each(|item| add_texts(secrets, item)),
        // A switch would be masked wherever a manifest has one.
        Json::String(text) if text.parse::<bool>().is_err() => secrets.add(text),
        _ => {}
    }
}

/// Whether a value is an image's reference or a part of one, as its key says, or else its form.
fn is_image(key: &str, value: &str) -> bool {
    let (name, digest) = value.split_once("@sha256:").unwrap_or((value, ""));
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "._-/:".contains(character);
    name.chars().all(is_allowed)
        && !name.contains("//")
        && digest.chars().all(|digit| digit.is_ascii_hexdigit())
        && (names_image(key) || is_full_reference(name, !digest.is_empty()))
}

/// As `image`, `proxyImage`, `image.tag`, `imageRegistry` and `images.proxy` do, and `image.password` does not.
fn names_image(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let stem = IMAGE_PARTS.iter().find_map(|part| key.strip_suffix(part)).unwrap_or(&key);
    let stem = stem.trim_end_matches(['.', '_', '-']);
    stem.ends_with("image") || stem.rsplit('.').nth(1).is_some_and(|parent| parent.ends_with("images"))
}

/// A registry's host, a path in lower case, and a tag or a digest. Less than that could be a token or a webhook.
fn is_full_reference(name: &str, has_digest: bool) -> bool {
    let Some((host, rest)) = name.split_once('/') else { return false };
    let (path, tag) = rest.split_once(':').unwrap_or((rest, ""));
    let (domain, port) = host.split_once(':').unwrap_or((host, "0"));
    (domain.contains('.') || domain == "localhost")
        && port.parse::<u16>().is_ok()
        && !path.contains(|character: char| character.is_ascii_uppercase())
        && (has_digest || !tag.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_known_by_its_key_or_by_a_full_reference() {
        for (key, value, expected) in [
            ("image", "nginx:1.27", true),
            ("proxy.image.tag", "V1", true),
            ("global.imageRegistry", "mirror.example.com:5000", true),
            ("relatedImages.proxy", "envoy", true),
            ("proxy", "quay.io/team/proxy:1.2", true),
            ("proxy", "localhost:5000/proxy@sha256:0a1b", true),
            ("image", "ada:hunter2@quay.io/proxy", false),
            ("image.password", "hunter2", false),
            ("imagePullToken", "hunter2", false),
            ("login", "ada:hunter2", false),
            ("key", "ab/cd", false),
            ("webhook", "hooks.example.com/0a1b-2c3d", false),
            ("webhook", "https://example.com/bot1:abc", false),
        ] {
            assert_eq!(is_image(key, value), expected, "{key}={value}");
        }
    }

    #[test]
    fn a_value_is_masked_if_its_key_names_a_credential_and_not_if_it_points_to_one() {
        for (key, shown) in [
            ("db.password", MASK),
            ("users[0].apiKey", MASK),
            ("token", MASK),
            ("db.existingSecret", "abc"),
            ("tls.secretName", "abc"),
        ] {
            let mut overrides = Overrides::default();
            overrides.expand_and_set(key, "abc").unwrap();
            let message = overrides.messages(false).next().unwrap();
            assert!(message.contains(&format!("{key:?} overridden to {shown:?}")), "{message}");
        }
    }

    #[test]
    fn an_error_quotes_nothing_from_the_environment() {
        let path = std::env::var("PATH").unwrap();
        for written in ["a,$PATH", "{{ \"$PATH\" | fail }}", "{{ env \"PATH\" | fail }}"] {
            let error = Overrides::default().expand_and_set("key", written).unwrap_err();
            assert!(error.starts_with("with the environment's values") && !error.contains(&path), "{error}");
        }
        assert!(Overrides::default().expand_and_set("key", "a,written").unwrap_err().contains("written"));
    }
}
