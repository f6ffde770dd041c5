//! A pattern as `.Files.Glob` and `.helmignore` take it, then a path.

#![no_main]

use windlass_chart::wildcard::Wildcard;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [pattern, path] = windlass_fuzz::parts(input).map(String::from_utf8_lossy);
    for wildcard in [Wildcard::glob(&pattern), Wildcard::shell(&pattern)].into_iter().flatten() {
        std::hint::black_box(wildcard.matches(&path));
    }
});
