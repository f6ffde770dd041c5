//! Functions whose results are random: what one engine makes, the other must be able to use.

use std::collections::HashSet;

use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use windlass_template::Dialect;

use super::{helm, literal};

fn ours(probe: &str) -> String {
    crate::render(probe, "").unwrap()
}

fn helms(probe: &str) -> String {
    String::from_utf8(helm(Dialect::Helm4, &[probe]).unwrap().remove(0)).unwrap()
}

type Engine = fn(&str) -> String;

const BOTH_WAYS: [(Engine, Engine); 2] = [(ours, helms), (helms, ours)];

/// Whether a TLS client that trusts `authority` accepts `certificate` for `name`.
fn is_trusted(authority: &str, certificate: &str, name: &str) -> bool {
    let der = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(der(authority)).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let verifier =
        WebPkiServerVerifier::builder_with_provider(roots.into(), provider.into()).build().unwrap();
    verifier
        .verify_server_cert(&der(certificate), &[], &name.try_into().unwrap(), &[], UnixTime::now())
        .is_ok()
}

#[test]
fn an_authority_from_either_engine_signs_in_the_other() {
    let with_key = |kind| format!(r#"genCAWithKey "root" 1 (genPrivateKey "{kind}")"#);
    for authority in [r#"genCA "root" 1"#.into(), with_key("ecdsa"), with_key("ed25519")] {
        for (maker, signer) in BOTH_WAYS {
            let made =
                maker(&format!("{{{{ with {authority} }}}}{{{{ .Cert }}}}|{{{{ .Key }}}}{{{{ end }}}}"));
            let (root, key) = made.split_once('|').unwrap();
            let loaded = format!("buildCustomCert (b64enc {}) (b64enc {})", literal(root), literal(key));
            let leaf = signer(&format!(
                r#"{{{{ (genSignedCert "web" (list "10.0.0.1" "::1") (list "*.shop.svc") 1 ({loaded})).Cert }}}}"#
            ));

            for (name, trusted) in
                [("web.shop.svc", true), ("10.0.0.1", true), ("::1", true), ("other", false)]
            {
                assert_eq!(is_trusted(root, &leaf, name), trusted, "{name} under {authority}");
            }
        }
    }
}

#[test]
fn a_self_signed_certificate_vouches_for_itself() {
    let certificate = ours(r#"{{ (genSelfSignedCert "web" nil (list "web") 1).Cert }}"#);

    assert!(is_trusted(&certificate, &certificate, "web"));
}

#[test]
fn helm_reads_our_keys_and_spells_them_the_same() {
    for kind in ["rsa", "ecdsa", "ed25519"] {
        let key = ours(&format!(r#"{{{{ genPrivateKey "{kind}" }}}}"#));
        let probe = format!(r#"{{{{ (genSelfSignedCertWithKey "web" nil nil 1 {}).Key }}}}"#, literal(&key));

        assert_eq!([helms(&probe), ours(&probe)], [&*key; 2]);
    }
}

#[test]
fn helm_accepts_our_dsa_key() {
    let key = ours(r#"{{ genPrivateKey "dsa" }}"#);
    let certificate = r#"(genCAWithKey "root" 1 (genPrivateKey "ed25519")).Cert"#;

    let probe = format!("{{{{ (buildCustomCert (b64enc {certificate}) (b64enc {})).Key }}}}", literal(&key));

    assert_eq!(helms(&probe), key);
}

#[test]
fn what_either_engine_encrypts_the_other_decrypts() {
    for (encrypter, decrypter) in BOTH_WAYS {
        for (password, text) in [("pw", "sixteen bytes ok"), (&*"long".repeat(10), "é")] {
            let secret = encrypter(&format!(r#"{{{{ encryptAES "{password}" "{text}" }}}}"#));

            assert_eq!(decrypter(&format!(r#"{{{{ decryptAES "{password}" "{secret}" }}}}"#)), text);
        }
    }
}

#[test]
fn derived_passwords_are_those_of_helm() {
    let probe = r#"{{ range list "maximum" "long" "medium" "short" "basic" "pin" "none" }}
        {{ derivePassword 2 . "secret" "user" "example.com" }}{{ end }}"#;

    assert_eq!(ours(probe), helms(probe));
}

#[test]
fn a_password_hash_verifies() {
    let line = ours(r#"{{ htpasswd "admin" "secret" }}"#);

    assert!(line.starts_with("admin:$2a$10$"), "{line}");
    assert!(bcrypt::verify("secret", &line["admin:".len()..]).unwrap());
}

#[test]
fn random_text_has_the_alphabet_that_it_has_in_helm() {
    let alphabet = |call| format!(r#"{{{{ {call} | splitList "" | uniq | sortAlpha | join "" }}}}"#);
    let calls = [
        "randAlpha 5000",
        "randAlphaNum 5000",
        "randAscii 5000",
        "randNumeric 500",
        "randBytes 5000",
        "shuffle \"aéz\"",
    ];
    let probe = calls.map(alphabet).join("\n")
        + "{{ randAlpha 7 | len }} {{ randAlpha -1 }} {{ randInt 4 5 }} {{ uuidv4 | len }}";

    assert_eq!(ours(&probe), helms(&probe));
}

#[test]
fn random_values_differ_between_renders() {
    for call in
        ["randAlphaNum 20", "randBytes 16", "uuidv4", "randInt 0 9000000000000000000", "shuffle (seq 30)"]
    {
        let results: HashSet<_> = (0..5).map(|_| ours(&format!("{{{{ {call} }}}}"))).collect();

        assert_eq!(results.len(), 5, "{call}");
    }
}

#[test]
fn now_is_the_time_of_the_render() {
    let before = UnixTime::now().as_secs();
    let seconds: u64 = ours("{{ now | unixEpoch }}").parse().unwrap();

    assert!((before..=UnixTime::now().as_secs()).contains(&seconds));
    assert!(ours(r#"{{ now | dateModify "-90m" | ago }}"#).starts_with("1h30m"));
}
