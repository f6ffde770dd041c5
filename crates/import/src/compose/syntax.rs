//! Parses the notations in Compose's values: key-value lists, command lines, durations and sizes.

use windlass_api::Duration;

use crate::field::Field;
use crate::{Diagnostic, common};

/// One entry of a field that can be either a mapping or a list of `KEY=VALUE`.
pub(super) struct Pair<'a> {
    pub(super) key: &'a str,
    pub(super) value: Option<&'a str>,
    pub(super) source: Field<'a>,
}

pub(super) fn pairs<'a>(field: Option<&Field<'a>>) -> Result<Vec<Pair<'a>>, Diagnostic> {
    let mut pairs = Vec::new();
    for item in field.into_iter().flat_map(Field::items) {
        if item.is_mapping() {
            for (key, source) in item.entries()? {
                pairs.push(Pair { key, value: Some(source.text()?).filter(|_| !source.is_null()), source });
            }
        } else {
            let text = item.text()?;
            let (key, value) = text.split_once('=').map_or((text, None), |(key, value)| (key, Some(value)));
            pairs.push(Pair { key, value, source: item });
        }
    }
    Ok(pairs)
}

/// Reads a list of arguments, or splits a string into words as a shell would, without expanding anything.
pub(super) fn arguments(field: &Field) -> Result<Vec<String>, Diagnostic> {
    match field.node.text() {
        Some(text) => {
            let words = words(text).ok_or_else(|| field.diagnostic("a quote is never closed"))?;
            Ok(words.iter().map(|word| common::literal(word)).collect())
        }
        None => field.items().iter().map(|item| item.text().map(common::literal)).collect(),
    }
}

fn words(text: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    let mut rest = text.chars();
    while let Some(c) = rest.next() {
        match (c, quote) {
            ('\\', None | Some('"')) => match rest.next() {
                Some('\n') => {}
                escaped => word.get_or_insert_default().push(escaped.unwrap_or('\\')),
            },
            ('"' | '\'', None) => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            _ if quote == Some(c) => quote = None,
            (_, None) if c.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

pub(super) fn duration(field: &Field) -> Result<Duration, Diagnostic> {
    match field.text()?.trim() {
        "0" => Ok(Duration::default()),
        text => text.parse().map_err(|_| field.diagnostic("expected a duration such as 500ms, 10s or 1m30s")),
    }
}

pub(super) fn bytes(field: &Field) -> Result<u64, Diagnostic> {
    bytes_in(field.text()?).ok_or_else(|| field.diagnostic("expected a size such as 512m or 1.5g"))
}

/// Docker's units are all powers of 1024.
pub(super) fn bytes_in(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = match unit.trim_end_matches('b').trim_end_matches('i') {
        "" => 0,
        "k" => 1,
        "m" => 2,
        "g" => 3,
        "t" => 4,
        _ => return None,
    };
    common::scaled(number, 1024_f64.powi(power))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_split_at_spaces_outside_quotes() {
        let split = words("sh  -c \"a 'b' \\\"c\\\"\" '' d\\ e 'f\\g'#h \\\n #i\n").unwrap();

        assert_eq!(split, ["sh", "-c", "a 'b' \"c\"", "", "d e", "f\\g#h", "#i"]);
        assert_eq!(words("echo 'a"), None);
    }

    #[test]
    fn sizes_take_dockers_units() {
        let sizes = ["300", "2kb", "64 M", "1.5G", "1GiB"].map(bytes_in);

        assert_eq!(sizes, [300, 2 << 10, 64 << 20, 1536 << 20, 1 << 30].map(Some));
        assert_eq!(["", "-1", "1x", "nan", "1e400", "99999999999t"].map(bytes_in), [None; 6]);
    }
}
