//! Highlights the keys and comments in YAML. It works line by line without parsing, and changes no character.

use maud::{Markup, html};

pub(crate) fn yaml(text: &str) -> Markup {
    html! {
        pre.yaml tabindex="0" {
            code {
                @for [indent, key, value, comment] in text.split_inclusive('\n').map(parts) {
                    (indent)
                    @if !key.is_empty() { b { (key) } }
                    (value)
                    @if !comment.is_empty() { i { (comment) } }
                }
            }
        }
    }
}

fn parts(line: &str) -> [&str; 4] {
    let (indent, rest) = line.split_at(line.len() - line.trim_start_matches([' ', '-']).len());
    let is_unquoted =
        |at: &usize| ['"', '\''].iter().all(|quote| rest[..*at].matches(*quote).count() % 2 == 0);
    let comment = if rest.starts_with('#') { Some(0) } else { rest.find(" #").filter(is_unquoted) };
    let (rest, comment) = rest.split_at(comment.unwrap_or(rest.len()));
    let key = rest.split_whitespace().next().and_then(|word| rest.get(..word.strip_suffix(':')?.len()));
    let key = key.unwrap_or_default();
    [indent, key, &rest[key.len()..], comment]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_split_into_parts_that_add_up_to_it() {
        assert_eq!(parts("  - naïve: 1 # why\n"), ["  - ", "naïve", ": 1", " # why\n"]);
        assert_eq!(parts("url: \"a #b\""), ["", "url", ": \"a #b\"", ""]);
        assert_eq!(parts("# a: b"), ["", "", "", "# a: b"]);
        assert_eq!(parts("- http://a"), ["- ", "", "http://a", ""]);
        assert_eq!(parts("\u{a0}é: 1").concat(), "\u{a0}é: 1");
    }
}
