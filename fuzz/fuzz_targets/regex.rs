//! A pattern, a text and a replacement.

#![no_main]

use windlass_fuzz::{parts, render, try_actions};
use windlass_template::{Dialect, Map};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    try_actions(input, &["regexReplaceAll .a .b .c", "regexSplit .a .b -1"]);

    let [_, text, _] = parts(input);
    let finds_itself = b"{{ regexFind (regexQuoteMeta .text) .text | eq .text }}";
    if let Ok(found) = render(finds_itself, Map::from_iter([("text", text)]), Dialect::Helm4) {
        assert_eq!(found, b"true");
    }
});
