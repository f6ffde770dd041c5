//! JSON: we read whatever `serde_json` reads, and read back what we write.

#![no_main]

use windlass_template::json;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(value) = json::from_slice(input) else {
        return assert!(serde_json::from_slice::<serde_json::Value>(input).is_err());
    };
    for write in [json::to_string, json::to_pretty, json::to_raw] {
        assert_eq!(write(&value).and_then(|text| json::from_slice(text.as_bytes())).as_ref(), Ok(&value));
    }
});
