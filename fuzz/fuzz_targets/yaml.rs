//! YAML: whatever is read can be written, and what is written can be read.

#![no_main]

use windlass_template::yaml;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut events = yaml::Events::from_reader(input);
    while let Ok(Some(_)) = events.next_event() {}
    let _ = yaml::documents(&String::from_utf8_lossy(input));

    let Ok(value) = yaml::from_slice(input).map_err(|error| error.go_message()) else { return };
    let _ = yaml::to_pretty(&value);
    // Go writes the key `<<` bare, and so reads it back as a merge.
    if let Some(written) = yaml::to_string(&value).ok().filter(|text| !text.contains("<<")) {
        assert!(yaml::from_slice(written.as_bytes()).is_ok(), "{written}");
    }
});
