//! TOML to read and write again, and YAML to write as TOML.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    windlass_fuzz::try_actions(input, &["fromToml .a | toToml", "fromYaml .a | toToml"]);
});
