//! A format string, then text that is printed and read as a number.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    windlass_fuzz::try_actions(
        input,
        &[
            "printf .a .b (int .b) (float64 .b) (list .b nil true) (dict .b 1i)",
            "list (atoi .b) (toDecimal .b) (divf .b .c)",
        ],
    );
});
