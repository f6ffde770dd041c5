//! A registry's `WWW-Authenticate` or `Link` header.

#![no_main]

// The parsers are private to their crate, and use nothing else of it.
#[path = "../../crates/source/src/oci/challenge.rs"]
mod challenge;

libfuzzer_sys::fuzz_target!(|header: &str| {
    if let Some(found) = challenge::Challenge::parse(header) {
        assert!(header.contains(&found.realm) && header.contains(&found.service));
    }
    assert!(challenge::next_page(header).is_none_or(|link| !link.contains(['<', '>'])));
});
