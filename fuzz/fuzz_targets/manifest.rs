//! Documents as a template renders them, as a user writes them, and as a release Secret stores them.

#![no_main]

use windlass_bundle::Bundle;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = Bundle::parse_manifest(text);
    let rendered = Bundle::from_rendered([("a", text)], windlass_fuzz::dialect(text.as_bytes()), drop);
    for bundle in [rendered, Bundle::from_yaml("a", text)].into_iter().flatten() {
        let _ = Bundle::parse_manifest(&bundle.manifest_text());
        bundle.manifest.iter().for_each(|document| drop(document.objects()));
    }
});
