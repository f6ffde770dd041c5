//! A layout, a time, and a duration or a zone.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    windlass_fuzz::try_actions(
        input,
        &[
            "(toDate .a .b | dateModify .c).Format .a",
            "dateInZone .a (int64 .b) .c",
            "list (durationRound .c) (duration .b) (toDate .a .b | toJson)",
        ],
    );
    let [_, _, duration] = windlass_fuzz::parts(input).map(String::from_utf8_lossy);
    let _ = duration.parse::<windlass_api::Duration>().map(|duration| duration.to_string());
});
