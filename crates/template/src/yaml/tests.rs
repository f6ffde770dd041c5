use serde_json::json;

use super::*;

fn read(text: &str) -> serde_json::Value {
    parse(text).unwrap().root().to_json()
}

fn all_events(mut events: Events) -> Result<Vec<String>, Error> {
    let mut seen = Vec::new();
    while let Some(event) = events.next_event()? {
        seen.push(format!("{event:?}"));
    }
    Ok(seen)
}

#[test]
fn plain_scalars_have_yaml_1_1_types() {
    assert_eq!(
        read("[yes, Off, ~, 0x1F, 017, 089, 1_000, 1e3, .5, 1.2.3, 2001-01-02, '1', 1:30]"),
        json!([true, false, null, 31, 15, 89, 1000, 1000, 0.5, "1.2.3", "2001-01-02", "1", "1:30"])
    );
}

#[test]
fn keys_become_text() {
    assert_eq!(
        read("{1: a, y: b, 1.10: c, .inf: d}"),
        json!({"1": "a", "true": "b", "1.1": "c", ".inf": "d"})
    );
}

#[test]
fn scalars_fold_and_chomp() {
    let text = "a: one\n  two\n\n  three\nb: 'it''s\n  so'\nc: \"x\\\n  y\\u00e9\"\nd: |+\n  k\n\ne: >-\n  f\n  g\n\n   h\n";
    assert_eq!(
        read(text),
        json!({"a": "one two\nthree", "b": "it's so", "c": "xyé", "d": "k\n\n", "e": "f g\n\n h"})
    );
    assert_eq!(read(&text.replace('\n', "\r\n")), read(text));
}

#[test]
fn a_merge_overrides_earlier_keys_and_its_first_source_wins() {
    let text = "a: &a {k: 1, x: 1}\nb: &b {k: 2, z: 2}\nc:\n  x: 0\n  <<: [*a, *b]\n  z: 3\n";
    assert_eq!(read(text)["c"], json!({"k": 1, "x": 1, "z": 3}));
}

#[test]
fn errors_name_their_line() {
    let error = parse("a: 1\nb\n\nc: 2\n").unwrap_err();
    assert_eq!(error.to_string(), "line 2: could not find expected ':'");
    assert_eq!(
        error.go_message(),
        "error converting YAML to JSON: yaml: line 4: could not find expected ':'"
    );
}

#[test]
fn only_the_message_for_templates_quotes_the_text() {
    for text in ["a: *hunter2", "a: !!int hunter2", "a: &hunter2 [*hunter2]"] {
        let error = parse(text).unwrap_err();
        assert!(!error.to_string().contains("hunter2"), "{error}");
        assert!(error.go_message().contains("hunter2"), "{error}");
    }
}

#[test]
fn alias_bombs_and_deep_nesting_are_refused() {
    let levels = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    let bomb: String = ["a0: &a0 x\n".to_owned()].into_iter().chain(levels).collect();
    assert_eq!(parse(&bomb).unwrap_err().problem(), "document contains excessive aliasing");

    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(100));
    assert_eq!(parse(&wide).unwrap_err().problem(), "document contains excessive aliasing");

    for nested in ["[".repeat(100_000), "- ".repeat(100_000)] {
        assert_eq!(parse(&nested).unwrap_err().problem(), "exceeded max depth of 256");
    }
}

#[test]
fn utf16_and_byte_order_marks_are_decoded() {
    let utf16: Vec<u8> = "\u{feff}a: é".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(decode(&utf16).unwrap(), "a: é");
    assert_eq!(decode("\u{feff}a: é".as_bytes()).unwrap(), "a: é");
    assert_eq!(decode(b"a: 1\nb: \xE9t").unwrap_err().line(), 2);
}

#[test]
fn a_stream_gives_the_events_of_the_whole_text() {
    let entry = "- name: é€\n  text: |\n    one\n\n      two\n  \"quoted\": 'a\n    b' # note\n  flow: {k: [1, &x 2, *x]}\n";
    let long = format!("- {}\n", "word ".repeat(50_000));
    for padding in 0..entry.len() / 8 {
        let text = format!("#{}\n{}{long}{entry}", " ".repeat(padding * 8), entry.repeat(1500));
        assert_eq!(all_events(Events::from_reader(text.as_bytes())), all_events(Events::new(&text).unwrap()));
    }
}

#[test]
fn values_are_written_as_to_yaml_does() {
    let value = from_slice(b"{a10: [[1, 2], {}], a2: \"x\\ny\", B: 'yes', _x: 1e6, c: '@'}").unwrap();
    assert_eq!(
        to_string(&value).unwrap(),
        "_x: 1000000\nB: \"yes\"\na2: |-\n  x\n  y\na10:\n- - 1\n  - 2\n- {}\nc: '@'\n"
    );
    assert_eq!(
        to_pretty(&value),
        "_x: 1e+06\nB: \"yes\"\na2: |-\n  x\n  y\na10:\n  - - 1\n    - 2\n  - {}\nc: '@'\n"
    );
}

#[test]
fn json_written_as_yaml_reads_back_the_same() {
    let texts =
        ["<<", "", " a", "\n", "a\n\n", " a\nb", "\u{7f}\u{85}", "a\u{2028}b", "1e3", "- a", "😀", "\ta\n"];
    for text in texts {
        let json = json!({text: [text, {"k": text, text: {"a": 1.5}}]});
        assert_eq!(read(&json_to_string(&json)), json, "{text:?}");
    }
}
