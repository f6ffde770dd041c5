//! The comments of a `values.yaml`, as descriptions of its keys.

use std::collections::HashMap;

use windlass_template::yaml::{self, Node, Shape};

/// How many lines above a key are read.
const MOST_LINES: usize = 40;

/// A key's description, and those of the keys below it.
#[derive(Default)]
pub(super) struct Comments {
    pub(super) text: String,
    pub(super) children: HashMap<String, Comments>,
}

struct CommentReader<'a> {
    lines: Vec<&'a str>,
    /// The `@param PATH TEXT` comments that Bitnami's charts put anywhere in the file.
    params: HashMap<&'a str, &'a str>,
}

impl Comments {
    pub(super) fn read(source: &[u8]) -> Self {
        let Ok(text) = yaml::decode(source) else { return Self::default() };
        let Ok(tree) = yaml::parse(&text) else { return Self::default() };
        let lines: Vec<_> = text.lines().collect();
        let params =
            lines.iter().filter_map(|line| comment(line)?.strip_prefix("@param ")?.trim().split_once(' '));
        let reader = CommentReader { params: params.collect(), lines };
        Self { text: String::new(), children: reader.children(tree.root(), "", super::DEEPEST) }
    }
}

impl CommentReader<'_> {
    fn children(&self, node: Node<'_>, prefix: &str, depth: usize) -> HashMap<String, Comments> {
        let (Shape::Map(entries), Some(depth)) = (node.shape(), depth.checked_sub(1)) else {
            return HashMap::new();
        };
        let mut last_line = None;
        let describe = |(line, key, value): (usize, std::borrow::Cow<'_, str>, Node<'_>)| {
            let path = format!("{prefix}{key}");
            let text = match self.params.get(&*path) {
                Some(text) => without_type(text).to_owned(),
                // Keys inside braces share a line with their parent, so the line's comment is not theirs.
                None if last_line.replace(line) == Some(line) => String::new(),
                None => self.at(line - 1, &key),
            };
            (key.into_owned(), Comments { text, children: self.children(value, &format!("{path}."), depth) })
        };
        entries.with_lines().map(describe).collect()
    }

    /// The comment lines right above a key, or else the comment after it.
    fn at(&self, index: usize, key: &str) -> String {
        let is_its_own = |line: &&&str| line.trim_start_matches([' ', '"', '\'']).starts_with(key);
        let Some(line) = self.lines.get(index).filter(is_its_own) else { return String::new() };
        // A comment that is indented further belongs to the entry before.
        let above = self.lines[..index].iter().rev().take_while(|above| indent(above) <= indent(line));
        let mut block = Vec::new();
        for text in above.take(MOST_LINES).map_while(|above| comment(above)) {
            // helm-docs starts a description with two dashes.
            let start = text.strip_prefix("-- ");
            block.push(start.map_or(text, without_type));
            if start.is_some() {
                break;
            }
        }
        block.retain(|text| !text.starts_with('@') && text.contains(char::is_alphanumeric));
        block.reverse();
        let after = line.split_once(" # ").filter(|(value, _)| !leaves_a_quote_open(value));
        match after {
            Some((_, text)) if block.is_empty() && !text.starts_with('@') => text.trim().to_owned(),
            _ => block.join("\n"),
        }
    }
}

fn comment(line: &str) -> Option<&str> {
    Some(line.trim().strip_prefix('#')?.trim_start_matches('#').trim())
}

fn leaves_a_quote_open(text: &str) -> bool {
    ['"', '\''].iter().any(|&quote| text.matches(quote).count() % 2 == 1)
}

fn indent(line: &str) -> usize {
    line.bytes().take_while(|byte| *byte == b' ').count()
}

/// Both conventions may start with a type, as `[array]` or `(list)`.
fn without_type(text: &str) -> &str {
    let rest = [('[', "] "), ('(', ") ")]
        .into_iter()
        .find_map(|(open, close)| text.strip_prefix(open)?.split_once(close));
    rest.map_or(text, |(_, rest)| rest).trim()
}
