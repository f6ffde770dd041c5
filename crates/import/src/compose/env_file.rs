//! Parses `.env` and the files that `env_file` names.

/// One variable.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Assignment {
    pub(super) line: usize,
    pub(super) name: String,
    /// The value before interpolation, with each literal dollar sign doubled. It is `None` for a name without a
    /// value.
    pub(super) template: Option<String>,
}

/// The number of a line that cannot be parsed, and why. The reason quotes nothing, because these files hold
/// secrets.
pub(super) type Malformed = (usize, &'static str);

/// With `is_raw`, quotes, comments and dollar signs in a value are plain text.
pub(super) fn parse(text: &str, is_raw: bool) -> Result<Vec<Assignment>, Malformed> {
    let mut lines = (1..).zip(text.lines());
    let mut assignments = Vec::new();
    while let Some((line, content)) = lines.next() {
        let content = content.trim_start();
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        let content =
            content.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(content);
        let (name, value) = match content.split_once(['=', ':']) {
            Some((name, value)) => (name.trim(), Some(value)),
            None => (content.trim(), None),
        };
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_.-[]".contains(c)) {
            return Err((line, "expected NAME=VALUE"));
        }
        let template = value.map(|value| match value.trim_start().split_at_checked(1) {
            _ if is_raw => Ok(value.replace('$', "$$")),
            Some((quote @ ("'" | "\""), rest)) => quoted(quote == "\"", rest, &mut lines),
            _ => Ok(without_comment(value).trim().to_owned()),
        });
        let template = template.transpose().map_err(|problem| (line, problem))?;
        assignments.push(Assignment { line, name: name.to_owned(), template });
    }
    Ok(assignments)
}

fn without_comment(value: &str) -> &str {
    let start = value.match_indices('#').find(|(at, _)| value[..*at].ends_with([' ', '\t']));
    start.map_or(value, |(at, _)| &value[..at])
}

/// Reads up to the closing quote, which may be on a later line.
fn quoted<'a>(
    is_double: bool,
    first: &'a str,
    lines: &mut impl Iterator<Item = (usize, &'a str)>,
) -> Result<String, &'static str> {
    let quote = if is_double { '"' } else { '\'' };
    let mut value = String::new();
    let mut rest = first.chars();
    loop {
        match rest.next() {
            Some(c) if c == quote => break,
            Some('\\') => {
                let escaped = match rest.as_str().chars().next() {
                    Some('\'') if !is_double => Some("'"),
                    _ if !is_double => None,
                    Some('"') => Some("\""),
                    Some('n') => Some("\n"),
                    Some('r') => Some("\r"),
                    Some('t') => Some("\t"),
                    Some('\\') => Some("\\"),
                    Some('$') => Some("$$"),
                    _ => None,
                };
                value.push_str(escaped.unwrap_or("\\"));
                if escaped.is_some() {
                    rest.next();
                }
            }
            Some('$') if !is_double => value.push_str("$$"),
            Some(c) => value.push(c),
            None => {
                rest = lines.next().ok_or("the quote is never closed")?.1.chars();
                value.push('\n');
            }
        }
    }
    let after = rest.as_str().trim();
    if after.is_empty() || after.starts_with('#') { Ok(value) } else { Err("text follows the closing quote") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(text: &str) -> Option<String> {
        parse(text, false).unwrap().remove(0).template
    }

    #[test]
    fn values_follow_the_rules_of_their_quotes() {
        let table = [
            ("A=b c # comment", "b c"),
            ("A=b#c", "b#c"),
            ("export A = http://b=c\r\n", "http://b=c"),
            ("# comment\n\nA: b", "b"),
            ("A=", ""),
            (r"A=b\tc", r"b\tc"),
            (r#"A="b # \"c\"\t\$d $e" # comment"#, "b # \"c\"\t$$d $e"),
            (r"A='it\'s $b\t'", r"it's $$b\t"),
            ("A=\"one\r\n\r\n# two\"\r\n", "one\n\n# two"),
        ];
        for (text, value) in table {
            assert_eq!(template(text).as_deref(), Some(value), "{text}");
        }
        assert_eq!(template("A"), None);
    }

    #[test]
    fn a_raw_value_is_taken_as_it_stands() {
        assert_eq!(parse("A=\"$b\" # c", true).unwrap()[0].template.as_deref(), Some("\"$$b\" # c"));
    }

    #[test]
    fn a_malformed_line_is_named() {
        assert_eq!(parse("A=1\nB C=2", false), Err((2, "expected NAME=VALUE")));
        assert_eq!(parse("\nA='b\nB=2", false), Err((2, "the quote is never closed")));
        assert_eq!(parse("A='b'c", false), Err((1, "text follows the closing quote")));
    }
}
