//! A Compose file or a `dice.yml`, its `.env`, and whatever other file it names.

#![no_main]

use std::hint::black_box;
use std::path::Path;

use windlass_fuzz::parts;
use windlass_import::{Options, import};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [file, dot_env, other] = parts(input);
    let read = |path: &Path| match path.to_str() {
        Some("fuzz.yaml") => Ok(file.to_vec()),
        Some(".env") => Ok(dot_env.to_vec()),
        _ => Ok(other.to_vec()),
    };
    let imported = import(Path::new("fuzz.yaml"), &Options::default(), &read);
    let _ = black_box(imported.map_err(|error| error.to_string()));
});
