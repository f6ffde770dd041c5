//! Masking: the one way by which text from a chart, a pod or the API server gets out of the engine.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use regex::Regex;
use serde_json::Value;
use windlass_cluster::Object;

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
    pub fn add_leaves(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add(text),
            Value::Number(number) => self.add(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add_leaves(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_leaves(field)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Adds the data of an object, if it is a Secret.
    pub fn add_object(&mut self, object: &Value) {
        if !is_secret(object) {
            return;
        }
        self.add_leaves(&object["stringData"]);
        self.add_leaves(&object["data"]);
        for encoded in object["data"].as_object().into_iter().flatten().filter_map(|(_, it)| it.as_str()) {
            if let Ok(bytes) = BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")) {
                self.add(&String::from_utf8_lossy(&bytes));
            }
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.texts.extend(other.texts.iter().cloned());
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
            for form in forms(secret) {
                let places = text.match_indices(&form).map(|(at, _)| at..at + form.len());
                hidden.extend(places.filter(|place| form.len() >= DISTINCTIVE || is_word(text, place)));
            }
        }
        hidden.sort_unstable_by_key(|place| place.start);
        let (mut masked, mut copied) = (String::new(), 0);
        for place in hidden {
            if place.start > copied || masked.is_empty() {
                masked.extend([&text[copied..place.start], MASK]);
            }
            copied = copied.max(place.end);
        }
        masked + &text[copied..]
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
    fn a_message_is_masked_before_it_is_cut_and_cannot_steer_a_terminal() {
        let text = format!("\x1b[2J{}correct-horse and more", "é".repeat(1991));

        let message = knowing("correct-horse").message(&text);

        assert!(message.starts_with(r"\u{1b}[2J") && message.ends_with('…') && !message.contains("cor"));
        assert!(message.len() <= LONGEST_MESSAGE);
    }
}
