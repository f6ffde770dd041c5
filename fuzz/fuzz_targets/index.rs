//! A repository's index, in YAML or JSON.

#![no_main]

use windlass_source::Index;
use windlass_source::index::VersionConstraint;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(index) = Index::read(input) else { return };
    for (name, listing) in index.charts() {
        let _ = (listing.to_spec(name, None), index.select(name, &VersionConstraint::new(None, None)));
    }
    assert_eq!(Index::decode(&index.encode()).map(|stored| stored.summary()), Some(index.summary()));
});
