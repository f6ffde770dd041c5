//! Finding credentials by their keys, in values and in objects.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::names::{Meaning, meaning};

/// Texts that switch something on or off, as `usePassword: "yes"` does.
const SWITCHES: [&str; 9] = ["", "true", "false", "yes", "no", "on", "off", "none", "null"];

/// The key of a setting in a configuration file, a command line or a query, up to where its value starts.
static SETTING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"([A-Za-z0-9_.-]+)["']?[ \t]*[:=][ \t]*"#).expect("the pattern is valid"));
/// Matches credentials that have no key: a URL's password, even with characters that should have been percent-encoded;
/// a token that is all of a URL's user information; the password in a Go data source name; or a private key.
static UNNAMED: LazyLock<Regex> = LazyLock::new(|| {
    let password = r#"://[^ \t\r\n/:"]*:((?:[0-9]*[^0-9/ \t\r\n"][^ \t\r\n"]*)|[0-9]+)@"#;
    let token = r#"https?://([^ \t\r\n/:@"]+)@"#;
    let in_dsn = r":([^ \t\r\n:@]+)@(?:tcp|unix)\(";
    Regex::new(&format!("{password}|{token}|{in_dsn}|PRIVATE KEY-----([^-]+)-----END"))
        .expect("the pattern is valid")
});

/// What the keys above a value say about it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Position {
    Ordinary,
    Credential,
    AmongCredentials,
    InReference,
}

impl Position {
    /// The position of the value of a key.
    pub(super) fn below(self, key: &str) -> Self {
        match (self, meaning(key)) {
            (Self::InReference, _) | (_, Meaning::Reference) => Self::InReference,
            (_, Meaning::Credential) => Self::Credential,
            (Self::Credential, _) if key == "value" => Self::Credential,
            (_, Meaning::Credentials) | (Self::Credential | Self::AmongCredentials, Meaning::Other) => {
                Self::AmongCredentials
            }
            _ => Self::Ordinary,
        }
    }

    /// The same, for a key whose meaning depends on the other keys of its map.
    fn of_field(self, key: &str, fields: &Map<String, Value>) -> Self {
        let variable = fields.get("name").or_else(|| fields.get("key")).and_then(Value::as_str);
        match (key, variable) {
            ("value", Some(name)) if self == Self::Ordinary => self.below(name),
            // A volume names the Secret that it mounts.
            ("secret", _) if fields.contains_key("mountPath") => Self::InReference,
            _ => self.below(key),
        }
    }

    /// The position of a list's item, which may be the argument of the flag before it.
    fn of_item(self, previous: Option<&Value>, item: &Value) -> Self {
        let flag =
            previous.and_then(Value::as_str).filter(|text| text.starts_with('-') && !text.contains('='));
        let is_flag = item.as_str().is_some_and(|text| text.starts_with('-'));
        flag.filter(|_| self == Self::Ordinary && !is_flag).map_or(self, |flag| self.below(flag))
    }

    /// Whether a text or a number here is a credential as a whole.
    pub(super) fn is_credential(self, leaf: &Value) -> bool {
        match (self, leaf) {
            (Self::Credential | Self::AmongCredentials, Value::String(text)) => !is_placeholder(text),
            // Among credentials, a number is a count or a mode, as in `maxTokens`.
            (Self::Credential, Value::Number(_)) => true,
            _ => false,
        }
    }
}

/// A text, a number, a boolean or a null in a tree.
pub(super) struct Leaf<'a, 'tree> {
    /// A JSON pointer.
    pub(super) pointer: &'a str,
    pub(super) position: Position,
    pub(super) value: &'tree Value,
    /// The leaf's key, if the leaf is a null where a credential belongs. YAML reads `password: {text}` in that way.
    pub(super) mistaken_key: Option<&'a str>,
}

impl Leaf<'_, '_> {
    pub(super) fn holds_credential(&self) -> bool {
        self.position.is_credential(self.value)
            || self.mistaken_key.is_some()
            || self.value.as_str().is_some_and(|text| !embedded(text).is_empty())
    }
}

/// Visits every leaf of a tree that is at `position`.
pub(super) fn leaves<'tree>(tree: &'tree Value, position: Position, visit: &mut impl FnMut(Leaf<'_, 'tree>)) {
    walk(tree, position, None, &mut String::new(), visit);
}

fn walk<'tree>(
    value: &'tree Value,
    position: Position,
    mistaken_key: Option<&str>,
    pointer: &mut String,
    visit: &mut impl FnMut(Leaf<'_, 'tree>),
) {
    let length = pointer.len();
    match value {
        Value::Object(fields) => {
            let is_mistake = position == Position::Credential && fields.values().all(Value::is_null);
            for (key, field) in fields {
                push_key(pointer, key);
                let mistaken_key = Some(key.as_str()).filter(|_| is_mistake);
                walk(field, position.of_field(key, fields), mistaken_key, pointer, visit);
                pointer.truncate(length);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                push_key(pointer, &index.to_string());
                walk(item, position.of_item(items[..index].last(), item), None, pointer, visit);
                pointer.truncate(length);
            }
        }
        _ => visit(Leaf { pointer, position, value, mistaken_key }),
    }
}

/// Makes a JSON pointer point to a key of its value.
pub(super) fn push_key(pointer: &mut String, key: &str) {
    pointer.extend(["/", &key.replace('~', "~0").replace('/', "~1")]);
}

/// Where a longer text, such as a configuration file or a connection string, has credentials.
pub(super) fn embedded(text: &str) -> Vec<Range<usize>> {
    if !text.contains([':', '=', '\n']) {
        return Vec::new();
    }
    let unnamed =
        UNNAMED.captures_iter(text).filter_map(|found| Some(found.iter().skip(1).flatten().next()?.range()));
    let mut places: Vec<_> = unnamed.collect();
    let mut searched = 0;
    for setting in SETTING.find_iter(text) {
        let key = setting.as_str().trim_end_matches(['"', '\'', ' ', '\t', ':', '=']);
        let before = &text[..setting.start()];
        // An image such as `example/secret:1.2` is no setting, and neither is a host with its port.
        let is_name = setting.as_str().ends_with(':') && !setting.as_str().contains(['"', '\'']);
        if setting.start() < searched || is_name || meaning(key) != Meaning::Credential {
            continue;
        }
        let indented = before.trim_end_matches([' ', '\t']);
        let value = setting_value(&text[setting.end()..], indented.is_empty() || indented.ends_with('\n'));
        let place = setting.end() + value.start..setting.end() + value.end;
        searched = place.end;
        // These start a variable, a template, a block of YAML or a path.
        if !text[place.clone()].starts_with(['$', '{', '[', '|', '>', '<', '%', '/', '=']) {
            places.push(place);
        }
    }
    places.retain(|place| !is_placeholder(&text[place.clone()]));
    places
}

/// Where the value is in the text that follows a setting's key.
fn setting_value(rest: &str, has_own_line: bool) -> Range<usize> {
    let end_at = |start: usize, ends: &[char]| rest[start..].find(ends).map_or(rest.len(), |at| start + at);
    match rest.chars().next() {
        Some(quote @ ('"' | '\'')) => 1..end_at(1, &[quote, '\n']),
        _ if has_own_line => 0..rest[..end_at(0, &['\n'])].trim_end().len(),
        _ => 0..end_at(0, &[' ', '\t', '\r', '\n', ',', ';', '&', '}', '"', '\'']),
    }
}

/// Whether a text is a switch, or stands for a value that is elsewhere.
pub(super) fn is_placeholder(text: &str) -> bool {
    let text = text.trim();
    SWITCHES.iter().any(|switch| text.eq_ignore_ascii_case(switch))
        || [("$(", ")"), ("${", "}"), ("{{", "}}")]
            .iter()
            .any(|(open, close)| text.starts_with(open) && text.ends_with(close))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn found(tree: &Value) -> Vec<String> {
        let mut pointers = Vec::new();
        leaves(tree, Position::Ordinary, &mut |leaf| {
            pointers.extend(leaf.holds_credential().then(|| leaf.pointer.to_owned()));
        });
        pointers.sort();
        pointers
    }

    #[test]
    fn credentials_are_found_in_maps_lists_variables_and_arguments() {
        let values = json!({
            "a/b": {"pin": 1234, "password": {"value": "x", "length": 8}},
            "args": ["--token", "x", "--password", "--verbose", "y"],
            "credentials": {"username": "ada", "github": "x"},
            "env": [{"name": "DB_PASSWORD", "value": "x"}, {"name": "LEVEL", "value": "debug"}],
            "existingDatabase": {"password": {"ada": "x", "policy": "strict"}},
            "token": {"Tr0ub4dor": null},
        });

        let expected = [
            "/args/1",
            "/a~1b/password/value",
            "/a~1b/pin",
            "/credentials/github",
            "/env/0/value",
            "/existingDatabase/password/ada",
            "/token/Tr0ub4dor",
        ];
        assert_eq!(found(&values), expected);
    }

    #[test]
    fn switches_references_and_empty_texts_are_no_credentials() {
        let values = json!({
            "usePassword": true, "password": "", "token": null, "maxTokens": 4096, "apiKey": "$(API_KEY)",
            "existingSecret": {"name": "db", "password": "its-key"},
            "image": "example.com/secret:1.2", "url": "https://example.com:8443/a@b",
            "volumes": [{"mountPath": "/tls", "secret": "web-tls"}],
        });

        assert_eq!(found(&values), [""; 0]);
    }

    #[test]
    fn a_credential_is_found_within_a_longer_text() {
        for (text, credential) in [
            ("[db]\n  password = two words\nhost = db\n", "two words"),
            (r#"{"user":"ada","apiKey":"a,b"}"#, "a,b"),
            ("{greeting: Ahoy, password: abc}", "abc"),
            ("Server=db;Password=abc;Pooling=true", "abc"),
            ("https://example.com/?token=abc&page=2", "abc"),
            ("postgres://ada:it's/é@db/shop", "it's/é"),
            ("https://abc@example.com/shop.git", "abc"),
            ("root:abc@tcp(db:3306)/shop", "abc"),
            ("redis://:1234@cache", "1234"),
        ] {
            let credentials: Vec<_> = embedded(text).into_iter().map(|place| &text[place]).collect();
            assert_eq!(credentials, [credential]);
        }
        assert!(embedded("PASSWORD=\"$(cat /file)\"\ntoken: ${TOKEN}\npassword:\n").is_empty());
    }
}
