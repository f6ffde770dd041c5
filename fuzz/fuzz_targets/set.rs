//! Two arguments of `--set`, or of each of its siblings.

#![no_main]

use windlass_chart::{SetAs, UserValues};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let read = |name: &str| Ok(name.into());
    for how in [SetAs::Typed, SetAs::String, SetAs::Json, SetAs::Literal, SetAs::File(&read)] {
        let mut values = UserValues::default();
        for assignments in windlass_fuzz::parts::<2>(input) {
            let _ = values.set(&String::from_utf8_lossy(assignments), how).map_err(|error| error.to_string());
        }
        let _ = values.to_json();
    }
});
