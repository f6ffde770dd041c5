//! Which keys name a credential.

/// Endings of a word that name a credential whatever comes before, as in `PGPASSWORD`.
const ENDINGS: [&str; 8] = [
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "token",
    "credential",
    "authorization",
    "dockerconfigjson",
];
const ABBREVIATIONS: [&str; 4] = ["pwd", "pw", "pin", "cred"];
/// Last words that say only how a value is written, as in `passwordBase64`.
const ENCODINGS: [&str; 12] =
    ["b", "base", "data", "encoded", "hash", "hex", "json", "override", "pem", "plain", "string", "value"];
/// What makes a `key` a credential, rather than the key of a map, a label or a Secret.
const KEY_KINDS: [&str; 27] = [
    "access",
    "account",
    "admin",
    "api",
    "app",
    "application",
    "auth",
    "client",
    "cookie",
    "crypto",
    "deploy",
    "encryption",
    "fernet",
    "gossip",
    "hmac",
    "integration",
    "jwt",
    "licence",
    "license",
    "master",
    "private",
    "secret",
    "session",
    "shared",
    "signing",
    "ssh",
    "tls",
];
/// What makes a `secret` the name of a Kubernetes Secret, as in `tlsSecret`.
const SECRET_CONTENTS: [&str; 14] = [
    "ca",
    "cert",
    "certificate",
    "certs",
    "config",
    "configuration",
    "env",
    "external",
    "from",
    "pull",
    "registry",
    "ssl",
    "tls",
    "vars",
];
/// What makes a `pass` something else, as in `proxy_pass`.
const OTHER_PASSES: [&str; 6] = ["by", "com", "fastcgi", "grpc", "proxy", "uwsgi"];
/// Words with which a key only points to a credential.
const REFERENCES: [&str; 4] = ["checksum", "existing", "ref", "refs"];
/// Last words of keys that describe the credentials beside them.
const DESCRIPTIONS: [&str; 19] = [
    "annotations",
    "backend",
    "dir",
    "enabled",
    "file",
    "host",
    "key",
    "keys",
    "kind",
    "labels",
    "mode",
    "name",
    "namespace",
    "path",
    "port",
    "provider",
    "type",
    "user",
    "username",
];

/// What a key says about its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    /// It is a credential, such as `adminPassword`.
    Credential,
    /// It holds credentials under any names, such as `passwords`.
    Credentials,
    /// It says where a credential is, such as `existingSecret`.
    Reference,
    /// It is no credential even among credentials, such as `name`.
    Description,
    Other,
}

pub(super) fn meaning(key: &str) -> Meaning {
    let mut words = words(key);
    if words.iter().any(|word| REFERENCES.contains(&word.as_str())) {
        return Meaning::Reference;
    }
    while words.len() > 1 && words.pop_if(|last| ENCODINGS.contains(&last.as_str())).is_some() {}
    let Some((last, before)) = words.split_last() else { return Meaning::Other };
    if is_credential(before, last) {
        Meaning::Credential
    } else if last.strip_suffix('s').is_some_and(|singular| is_credential(before, singular)) {
        Meaning::Credentials
    } else if DESCRIPTIONS.contains(&last.as_str()) {
        Meaning::Description
    } else {
        Meaning::Other
    }
}

fn is_credential(before: &[String], last: &str) -> bool {
    // The word in front of an ending may be joined to it, as in `apikey`.
    let qualified = |ending: &str| {
        let joined = last.strip_suffix(ending)?;
        Some(match before.split_last() {
            Some((previous, rest)) if joined.is_empty() => (rest, previous.as_str()),
            _ => (before, joined),
        })
    };
    if let Some((rest, kind)) = qualified("key") {
        // `passwordSecretKey` is a key of the Secret that has the password.
        let is_of_a_secret = kind == "secret" && !is_credential(rest, kind);
        return !is_of_a_secret && KEY_KINDS.iter().any(|known| kind.ends_with(known));
    }
    if let Some((rest, content)) = qualified("secret") {
        let singular = content.strip_suffix('s').unwrap_or(content);
        let holds_credential = ENDINGS.contains(&singular) || (content == "key" && rest.len() == 1);
        return !SECRET_CONTENTS.contains(&content) && !holds_credential;
    }
    if let Some((_, kind)) = qualified("pass") {
        return !OTHER_PASSES.contains(&kind);
    }
    ABBREVIATIONS.contains(&last) || ENDINGS.iter().any(|ending| last.ends_with(ending))
}

/// The words of a key in lower case, whether it is written as `dbPassword`, `DB_PASSWORD` or `db.password2`.
fn words(key: &str) -> Vec<String> {
    let mut words = Vec::new();
    for part in key.split(|character: char| !character.is_ascii_alphabetic()) {
        let bytes = part.as_bytes();
        let starts_word = |at: usize| {
            bytes[at].is_ascii_uppercase()
                && (bytes[at - 1].is_ascii_lowercase()
                    || bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase))
        };
        let mut start = 0;
        for end in (1..=bytes.len()).filter(|&at| at == bytes.len() || starts_word(at)) {
            words.push(part[start..end].to_ascii_lowercase());
            start = end;
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_known_in_any_spelling() {
        let keys = "password adminPassword DB_PASSWORD PGPASSWORD db.passwd smtp-pass dbpass MYSQL_PWD password2 token \
                    authToken apiKey APIKey api_key apikey secretKey AWS_SECRET_ACCESS_KEY privateKey tls.key secret \
                    clientSecret JWT_SECRET SECRET_KEY_BASE passwordBase64 htpasswd .dockerconfigjson Authorization";
        for key in keys.split_whitespace() {
            assert_eq!(meaning(key), Meaning::Credential, "{key}");
        }
        for key in ["passwords", "credentials", "apiKeys", "secrets", "creds"] {
            assert_eq!(meaning(key), Meaning::Credentials, "{key}");
        }
    }

    #[test]
    fn a_key_that_is_only_about_a_credential_is_none() {
        let keys = "existingSecret existingSecretPasswordKey secretName passwordKey passwordSecretKey passwordSecret \
                    credentialsSecret apiKeySecret tlsSecret imagePullSecrets extraEnvVarsSecret secretKeyRef key \
                    passwordFile tokenTTL passwordLength topologyKey publicKey checksum/secret proxy_pass bypass \
                    class username value é";
        for key in keys.split_whitespace().chain([""]) {
            assert!(!matches!(meaning(key), Meaning::Credential | Meaning::Credentials), "{key}");
        }
    }
}
