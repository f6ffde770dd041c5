//! Masking: the one way by which text from a chart, a pod or the API server gets out of the engine.
//!
//! A secret is the data of a Secret, a value that ends up in such data, or a value whose key names a credential.

mod credentials;
mod fields;
mod names;
mod rendered;
mod values;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use regex::Regex;
use serde_json::Value;
use windlass_chart::{Chart, Dialect, UserValues};
use windlass_cluster::Object;

use self::credentials::{Position, embedded, is_placeholder, leaves};
use self::names::is_credential_word;
use self::rendered::decoded;
pub(crate) use self::rendered::{SecretData, has_word_beyond};
pub use self::values::SecretValues;

pub(crate) const MASK: &str = "***";
/// Anything shorter would be found everywhere, and masking it would give it away.
const SHORTEST: usize = 4;
/// A secret that is shorter than this is masked only where it stands as a word of its own.
const DISTINCTIVE: usize = 8;
/// Conditions and Events stay readable, and status stays bounded.
const LONGEST_MESSAGE: usize = 4000;

static URL_CREDENTIALS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"://([^ \t\r\n/"']+)@"#).expect("the pattern is valid"));

/// Texts that must not be shown. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Default)]
pub struct Secrets {
    texts: BTreeSet<String>,
    /// The keys of the values that came from Secrets. A slip in YAML makes a key of a password.
    keys: BTreeSet<String>,
    /// Names that everyone knows. A user name such as `postgres` is no reason to hide the chart's.
    public: Vec<String>,
}

impl Secrets {
    /// Adds a text, and the parts of it that a program might print alone.
    pub fn add(&mut self, text: &str) {
        let text = text.trim();
        if text.len() < SHORTEST || !self.texts.insert(text.to_owned()) {
            return;
        }
        let lines =
            text.lines().flat_map(|line| [line, line.split_once([':', '=']).map_or("", |(_, it)| it)]);
        let passwords =
            URL_CREDENTIALS.captures_iter(text).filter_map(|url| url.get(1)?.as_str().split_once(':'));
        let parts = lines.chain(text.split('"')).chain(passwords.map(|(_, password)| password));
        let parts = parts.map(|part| part.trim_matches([' ', '\t', '"', '\'', ',', ';']));
        self.texts.extend(parts.filter(|part| part.len() >= DISTINCTIVE).map(str::to_owned));
    }

    /// Adds every text and number in a tree of values.
    fn add_leaves(&mut self, tree: &Value) {
        leaves(tree, Position::Ordinary, &mut |leaf| {
            for text in texts_of(leaf.value) {
                self.add(&text);
            }
        });
    }

    /// Adds the values that were read from a Secret, with their keys.
    pub fn add_values_from(&mut self, secret: &Value, values: &Value) {
        match SecretValues::from_secret(secret) {
            Some(stored) => self.add_stored(&stored),
            None => self.add_leaves(values),
        }
        self.add_credentials(values);
        self.add_keys(values);
    }

    fn add_stored(&mut self, SecretValues { values, secrets, unchecked }: &SecretValues) {
        secrets
            .union(unchecked)
            .filter_map(|pointer| values.pointer(pointer))
            .for_each(|leaf| self.add_leaves(leaf));
    }

    fn add_keys(&mut self, values: &Value) {
        match values {
            Value::Array(items) => items.iter().for_each(|item| self.add_keys(item)),
            Value::Object(fields) => {
                self.keys.extend(fields.keys().cloned());
                // `dsn: {Tr0ub4dor}` is a key with no value. A plain word there more likely removes a default.
                let is_word = |key: &str| key.chars().all(char::is_alphabetic);
                let slips = fields.iter().filter(|(key, field)| field.is_null() && !is_word(key));
                slips.for_each(|(key, _)| self.add(key));
                fields.values().for_each(|field| self.add_keys(field));
            }
            _ => {}
        }
    }

    /// Adds the values whose keys name credentials, and the credentials within longer texts.
    pub fn add_credentials(&mut self, tree: &Value) {
        leaves(tree, Position::Ordinary, &mut |leaf| {
            if let Some(key) = leaf.mistaken_key {
                self.add(key);
            } else if leaf.position.is_credential(leaf.value) {
                if !leaf.value.as_str().is_some_and(is_credential_word) {
                    self.add_leaves(leaf.value);
                }
            } else if let Some(text) = leaf.value.as_str() {
                // Prose can look like a setting, and its short words would then be masked everywhere.
                let shortest = if text.contains(char::is_whitespace) { DISTINCTIVE } else { SHORTEST };
                let distinctive = embedded(text).into_iter().filter(|place| place.len() >= shortest);
                distinctive.for_each(|place| self.add(&text[place]));
            }
        });
    }

    /// Adds the secrets of a revision: those of its objects, and those among the values that they were made from.
    pub fn add_revision<'a>(&mut self, values: &Value, objects: impl Iterator<Item = &'a Value> + Clone) {
        objects.clone().for_each(|object| self.add_object(object));
        self.add_credentials(values);
        let data = SecretData::of(objects);
        if data.is_empty() {
            return;
        }
        let mut candidates = Vec::new();
        leaves(values, Position::Ordinary, &mut |leaf| {
            let is_trivial =
                leaf.value.as_str().is_some_and(|text| text.len() < SHORTEST || is_placeholder(text));
            candidates.extend((!is_trivial).then_some(leaf.value));
        });
        for (leaf, is_in_data) in candidates.iter().zip(data.contains_each(&candidates)) {
            if is_in_data {
                self.add_leaves(leaf);
            }
        }
    }

    /// Adds the data of a Secret, or the credentials in any other object.
    pub fn add_object(&mut self, object: &Value) {
        if let Some(stored) = SecretValues::from_secret(object) {
            self.add_stored(&stored);
            self.add_leaves(&object["data"]);
        } else if is_secret(object) {
            self.add_leaves(&object["stringData"]);
            self.add_leaves(&object["data"]);
            let entries = object["data"].as_object().into_iter().flat_map(|data| data.values());
            entries.filter_map(decoded).for_each(|text| self.add(&text));
        } else if object.kind() != "CustomResourceDefinition" {
            let fields = object.as_object().into_iter().flatten();
            for (_, content) in fields.filter(|(key, _)| !["metadata", "status"].contains(&key.as_str())) {
                self.add_credentials(content);
            }
            self.add_yaml_files(object);
        }
    }

    /// A ConfigMap may hold values as YAML text, and so may a resource's `spec.values`.
    fn add_yaml_files(&mut self, object: &Value) {
        let is_yaml =
            |name: &str| name.rsplit_once('.').is_some_and(|(_, end)| ["yaml", "yml"].contains(&end));
        let files = object["data"].as_object().into_iter().flatten().filter(|(name, _)| is_yaml(name));
        for text in files.map(|(_, file)| file).chain([&object["spec"]["values"]]).filter_map(Value::as_str) {
            if let Ok(values) = UserValues::from_yaml(text, Dialect::Helm4) {
                self.add_credentials(&values.to_json());
            }
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.texts.extend(other.texts.iter().cloned());
        self.keys.extend(other.keys.iter().cloned());
    }

    /// A warning or an error of a chart, without the keys that came from Secrets. Those that the chart has too stay.
    pub fn without_keys(&self, text: &str, chart: &Chart) -> String {
        let mut hidden = Vec::new();
        for key in self.keys.iter().filter(|key| !key.is_empty()) {
            let forms = [key.clone(), windlass_chart::key_in_message(key)];
            let found =
                forms.iter().flat_map(|form| text.match_indices(form).map(|(at, _)| at..at + form.len()));
            let mut found = found.filter(|place| is_word(text, place)).peekable();
            if found.peek().is_some() && !chart.mentions(key) {
                hidden.extend(found);
            }
        }
        hide(text, hidden)
    }

    /// Leaves a name that everyone knows unmasked, even if a Secret has it too.
    pub fn make_public(&mut self, name: &str) {
        if !self.public.iter().any(|known| known == name) {
            self.public.push(name.to_owned());
        }
    }

    pub(crate) fn public_names(&self) -> impl Iterator<Item = &str> {
        self.public.iter().map(String::as_str)
    }

    /// Those that show, in any form, in one of these texts.
    pub(crate) fn found_in(&self, texts: &[&str]) -> Vec<String> {
        let shows =
            |secret: &&String| forms(secret).iter().any(|form| texts.iter().any(|it| it.contains(form)));
        self.texts.iter().filter(shows).cloned().collect()
    }

    /// `text` without secrets and the credentials in URLs.
    pub(crate) fn mask(&self, text: &str) -> String {
        let mut hidden: Vec<Range<usize>> =
            URL_CREDENTIALS.captures_iter(text).filter_map(|url| Some(url.get(1)?.range())).collect();
        let candidates = self.texts.iter().filter(|secret| secret.len() <= text.len());
        for secret in candidates.filter(|secret| !self.public.iter().any(|name| name.contains(*secret))) {
            hidden.extend(places(secret, text));
        }
        hide(text, hidden)
    }

    /// `text` fit for a condition, an Event or a log: masked, harmless to a terminal, and of bounded length.
    pub fn message(&self, text: &str) -> String {
        let mut message = harmless(&self.mask(text));
        if message.len() > LONGEST_MESSAGE {
            message.truncate(message.floor_char_boundary(LONGEST_MESSAGE - "…".len()));
            message.push('…');
        }
        message
    }
}

pub(crate) fn is_secret(object: &Value) -> bool {
    object.kind() == "Secret" && object.group().is_empty()
}

/// Spells out the control characters, which a terminal would obey.
pub(crate) fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Replaces some parts of a text, which may overlap, with the mask.
fn hide(text: &str, mut hidden: Vec<Range<usize>>) -> String {
    hidden.sort_unstable_by_key(|place| place.start);
    let mut masked = String::new();
    let mut copied = 0;
    for place in hidden {
        if place.start > copied || masked.is_empty() {
            masked.extend([&text[copied..place.start], MASK]);
        }
        copied = copied.max(place.end);
    }
    masked + &text[copied..]
}

/// Where a secret shows in a text, in any of its forms.
fn places(secret: &str, text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for form in forms(secret).iter().filter(|form| text.contains(*form)) {
        let places = text.match_indices(form).map(|(at, _)| at..at + form.len());
        found.extend(places.filter(|place| stands_out(text, place)));
    }
    found
}

/// The ways in which a template prints a text or a number. Go gives a large float an exponent.
fn texts_of(leaf: &Value) -> Vec<String> {
    match leaf {
        Value::String(text) => vec![text.clone()],
        Value::Number(number) => {
            let large = number.as_f64().filter(|float| float.abs() >= 1e6).map(|float| format!("{float:e}"));
            let parts = large.as_ref().and_then(|text| text.split_once('e'));
            let as_go = parts.map(|(digits, exponent)| format!("{digits}e+{exponent:0>2}"));
            as_go.into_iter().chain([number.to_string()]).collect()
        }
        _ => Vec::new(),
    }
}

/// The ways in which a secret may be written.
fn forms(secret: &str) -> BTreeSet<String> {
    let quoted = Value::from(secret).to_string();
    let quoted = &quoted[1..quoted.len() - 1];
    let as_go_json = quoted.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
    let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let mut forms = BTreeSet::from([
        secret.to_owned(),
        quoted.to_owned(),
        as_go_json,
        in_url,
        BASE64_STANDARD.encode(secret),
    ]);
    if secret.len() >= DISTINCTIVE {
        // Inside a longer encoded text, it starts at one of three offsets and shares its edges with its neighbours.
        for offset in 0..3 {
            let bytes = &secret.as_bytes()[offset..];
            forms.insert(BASE64_STANDARD_NO_PAD.encode(&bytes[..bytes.len() / 3 * 3]));
        }
    }
    forms
}

/// Whether a part of a text is unlikely to be there by chance.
fn stands_out(text: &str, place: &Range<usize>) -> bool {
    place.len() >= DISTINCTIVE || is_word(text, place)
}

fn is_word(text: &str, place: &Range<usize>) -> bool {
    let neighbours = [text[..place.start].chars().next_back(), text[place.end..].chars().next()];
    !neighbours.into_iter().flatten().any(char::is_alphanumeric)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn knowing(secret: &str) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add(secret);
        secrets
    }

    #[test]
    fn a_secret_is_masked_however_it_is_quoted_or_encoded() {
        let secrets = knowing("p<a\"ss w&rd");

        for shown in ["p<a\"ss w&rd", r#"p<a\"ss w&rd"#, r#"p\u003ca\"ss w\u0026rd"#, "p%3Ca%22ss+w%26rd"] {
            assert_eq!(secrets.mask(&format!("got {shown}!")), "got ***!");
        }
        for prefix in ["", "u", "us", "user:"] {
            let encoded = BASE64_STANDARD.encode(format!("{prefix}p<a\"ss w&rd@db"));
            assert!(secrets.mask(&encoded).contains(MASK), "{prefix}");
        }
    }

    #[test]
    fn a_setting_from_a_secret_file_is_masked_alone() {
        let secrets = knowing("[db]\npassword = \"correct-horse\"\nurl: postgres://app:battery-staple@db\n");
        assert_eq!(secrets.mask("tried correct-horse and battery-staple"), "tried *** and ***");
    }

    #[test]
    fn a_short_secret_is_masked_only_as_a_word() {
        assert_eq!(knowing("admin").mask("admin is no administrator"), "*** is no administrator");
    }

    #[test]
    fn overlapping_secrets_leave_nothing_of_either() {
        let mut secrets = knowing("abcdefgh12");
        secrets.add("gh12345678");
        assert_eq!(secrets.mask("abcdefgh12345678."), "***.");
    }

    #[test]
    fn credentials_in_a_url_are_masked_unasked() {
        let masked = Secrets::default().mask("get https://ada:p@ss@example.com/a@b failed");
        assert_eq!(masked, "get https://***@example.com/a@b failed");
    }

    #[test]
    fn a_secrets_data_is_masked_decoded_and_even_when_mistyped() {
        let mut secrets = Secrets::default();
        let data =
            json!({"good": BASE64_STANDARD.encode("hunter2hunter2"), "bad": "not base64!", "pin": 86_753});
        secrets.add_object(&json!({"apiVersion": "v1", "kind": "Secret", "data": data}));
        assert_eq!(secrets.mask("hunter2hunter2, not base64!, 86753"), "***, ***, ***");
    }

    #[test]
    fn a_value_is_masked_if_its_key_names_a_credential_or_it_ends_up_in_a_secret() {
        let values = json!({"token": "by-key", "login": "in-file", "number": 12_345_678, "tag": "public"});
        let file = BASE64_STANDARD.encode("login in-file, number 1.2345678e+07");
        let objects = [json!({"apiVersion": "v1", "kind": "Secret", "data": {"file": file}})];
        let mut secrets = Secrets::default();

        secrets.add_revision(&values, objects.iter());

        assert_eq!(secrets.mask("by-key in-file 12345678 1.2345678e+07 public"), "*** *** *** *** public");
    }

    #[test]
    fn a_slip_that_made_a_key_of_a_secret_is_masked_and_common_words_are_not() {
        let mut secrets = Secrets::default();
        secrets
            .add_values_from(&Value::Null, &json!({"dsn": {"Tr0ub4dor": null}, "limits": {"memory": null}}));
        secrets.add_credentials(&json!({"secretKey": "password"}));
        assert_eq!(secrets.mask("map[Tr0ub4dor:<nil>] memory password"), "map[***:<nil>] memory password");
    }

    #[test]
    fn a_message_is_masked_before_it_is_cut_and_cannot_steer_a_terminal() {
        let text = format!("\x1b[2J{}correct-horse and more", "é".repeat(1991));

        let message = knowing("correct-horse").message(&text);

        assert!(message.starts_with(r"\u{1b}[2J") && message.ends_with('…') && !message.contains("cor"));
        assert!(message.len() <= LONGEST_MESSAGE);
    }
}
