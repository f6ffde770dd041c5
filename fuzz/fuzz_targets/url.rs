//! Text that templates read as a URL, a path and an encoding, and that is read as a repository's location.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    windlass_fuzz::try_actions(
        input,
        &["urlParse .a | urlJoin", "list (clean .a) (dir .a) (base .a) (ext .a) (b64dec .a) (b32dec .a)"],
    );
    let _ =
        windlass_source::Location::repository(&String::from_utf8_lossy(input)).map(|place| place.to_string());
});
