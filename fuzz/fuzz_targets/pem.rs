//! A certificate or a private key, as PEM or as the DER inside it.

#![no_main]

use base64::prelude::{BASE64_STANDARD, Engine};
use windlass_template::{Dialect, Map};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let body = BASE64_STANDARD.encode(input);
    let wrapped = ["PRIVATE KEY", "EC PRIVATE KEY", "CERTIFICATE"]
        .map(|label| format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n"));
    for pem in wrapped.iter().map(String::as_bytes).chain([input]) {
        for source in
            [r#"{{ genCAWithKey "a" 1 .pem }}"#, "{{ buildCustomCert (b64enc .pem) (b64enc .pem) }}"]
        {
            let _ = windlass_fuzz::render(source.as_bytes(), Map::from_iter([("pem", pem)]), Dialect::Helm4);
        }
    }
});
