//! A version range, then a version.

#![no_main]

use windlass_template::semver::{Constraints, Version};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [range, version] = windlass_fuzz::parts(input).map(String::from_utf8_lossy);
    let range = Constraints::parse(&range);
    let Ok(version) = Version::parse(&version) else { return };
    // The canonical form may be too long to read back, but is never another version.
    if let Ok(canonical) = Version::parse_strict(&version.to_string()) {
        assert_eq!(canonical, version);
        assert!(range.iter().all(|range| range.matches(&canonical) == range.matches(&version)));
    }
});
