//! A template, then the values that it runs with.

#![no_main]

use windlass_fuzz::{dialect, parts, render};
use windlass_template::{Map, yaml};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [source, values] = parts(input);
    let dot = Map::from_iter([("Values", yaml::from_slice(values).unwrap_or_default())]);
    let _ = render(source, dot, dialect(input));
});
