//! Version ranges: how they are written, and what they admit.

use std::borrow::Cow;
use std::str::FromStr;

use super::{Error, Version, VersionParts};

const MAX_LENGTH: usize = 512;
const MAX_GROUPS: usize = 32;

/// A version range such as `^1.2`, `6.x`, `1.2 - 1.4` or `>=1.25.0-0, <2 || 3`.
#[derive(Clone, Debug)]
pub struct Constraints {
    /// Alternatives, each of which holds when all of its terms do.
    groups: Vec<Vec<Term>>,
}

#[derive(Clone, Debug)]
struct Term {
    operator: Operator,
    bound: Version,
    /// How many numbers came before the first wildcard or omission.
    given: usize,
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Equal,
    NotEqual,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    Tilde,
    Caret,
}

/// Longest first.
const OPERATORS: [(&str, Operator); 11] = [
    ("!=", Operator::NotEqual),
    (">=", Operator::GreaterOrEqual),
    ("=>", Operator::GreaterOrEqual),
    ("<=", Operator::LessOrEqual),
    ("=<", Operator::LessOrEqual),
    ("~>", Operator::Tilde),
    (">", Operator::Greater),
    ("<", Operator::Less),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
    ("=", Operator::Equal),
];

impl Constraints {
    /// Parses a range. An empty one is an error: `*` is how to say "any release".
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_LENGTH {
            return Err(Error::TooLong { subject: "constraint", limit: MAX_LENGTH });
        }
        let groups: Vec<_> = expand_hyphen_ranges(text)
            .split("||")
            .map(|group| parse_group(group).ok_or_else(|| Error::Constraint(group.into())))
            .collect::<Result<_, _>>()?;
        if groups.len() > MAX_GROUPS {
            return Err(Error::TooManyGroups(MAX_GROUPS));
        }
        Ok(Self { groups })
    }

    /// Whether `version` is in the range. A prerelease only matches an alternative that mentions one.
    pub fn matches(&self, version: &Version) -> bool {
        let is_release = |version: &Version| version.prerelease().is_empty();
        self.groups.iter().any(|terms| {
            (is_release(version) || terms.iter().any(|term| !is_release(&term.bound)))
                && terms.iter().all(|term| term.matches(version))
        })
    }
}

impl FromStr for Constraints {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

impl Term {
    fn matches(&self, version: &Version) -> bool {
        let Self { operator, bound, given } = self;
        let leading = |count: usize| version.numbers[..count].cmp(&bound.numbers[..count]);
        // A lone `*` has no numbers to compare, and mostly behaves as 0.0.0 does.
        match (operator, *given) {
            (Operator::Equal, 3) => version == bound,
            (Operator::Tilde, 0 | 3) | (Operator::Equal, 0) if bound.numbers == [0; 3] => version >= bound,
            (Operator::Equal | Operator::Tilde, given) => version >= bound && leading(given.min(2)).is_eq(),
            (Operator::NotEqual, 1) => leading(1).is_ne(),
            (Operator::NotEqual, 2) => leading(2).is_ne() || version.prerelease() != bound.prerelease(),
            (Operator::NotEqual, _) => version != bound,
            (Operator::Greater, given @ (1 | 2)) => leading(given).is_gt(),
            (Operator::Greater, _) => version > bound,
            (Operator::GreaterOrEqual, _) => version >= bound,
            (Operator::Less, _) => version < bound,
            (Operator::LessOrEqual, 3) => version <= bound,
            (Operator::LessOrEqual, 1) => leading(1).is_le(),
            (Operator::LessOrEqual, _) => leading(2).is_le(),
            (Operator::Caret, given) => {
                let fixed = (1..3).find(|&count| count == given || bound.numbers[count - 1] > 0);
                version >= bound && leading(fixed.unwrap_or(3)).is_eq()
            }
        }
    }
}

fn skip_space(text: &str) -> &str {
    text.trim_ascii_start()
}

/// Helm's pattern for a number also takes in `|`.
fn scan_bound(text: &str) -> Option<(VersionParts<'_>, &str)> {
    VersionParts::scan(text, |c| c.is_ascii_digit() || matches!(c, 'x' | 'X' | '*' | '|'))
}

/// Turns each `A - B` into `>= A, <= B`.
fn expand_hyphen_ranges(text: &str) -> Cow<'_, str> {
    fn range_at(text: &str) -> Option<(&str, &str, &str)> {
        fn spaced(text: &str) -> Option<&str> {
            Some(skip_space(text)).filter(|after| after.len() < text.len())
        }
        let after_low = scan_bound(text)?.1;
        let high = spaced(spaced(after_low)?.strip_prefix('-')?)?;
        let rest = scan_bound(high)?.1;
        Some((text.strip_suffix(after_low)?, high.strip_suffix(rest)?, skip_space(rest)))
    }

    if !text.as_bytes().windows(2).any(|pair| pair[0].is_ascii_whitespace() && pair[1] == b'-') {
        return text.into();
    }
    let mut expanded = String::new();
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        if let Some((low, high, after)) = range_at(skip_space(rest)) {
            expanded.extend([">= ", low, ", <= ", high, " "]);
            rest = after;
        } else {
            expanded.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    expanded.into()
}

fn parse_group(text: &str) -> Option<Vec<Term>> {
    let mut terms = Vec::new();
    let mut rest = skip_space(text);
    loop {
        let (term, after) = parse_term(rest)?;
        terms.push(term);
        rest = skip_space(after);
        match rest.strip_prefix(',') {
            Some(next) => rest = skip_space(next),
            None if rest.is_empty() => return Some(terms),
            None if rest.len() == after.len() => return None,
            None => {}
        }
    }
}

fn parse_term(text: &str) -> Option<(Term, &str)> {
    let (operator, text) = OPERATORS
        .iter()
        .find_map(|(symbol, operator)| Some((*operator, text.strip_prefix(symbol)?)))
        .unwrap_or((Operator::Equal, text));
    let (mut pieces, rest) = scan_bound(skip_space(text))?;
    let given = pieces.segments.iter().position(|s| matches!(*s, "" | "x" | "X" | "*")).unwrap_or(3);
    pieces.segments[given..].fill("");
    Some((Term { operator, bound: Version::from_parts(&pieces, "").ok()?, given }, rest))
}
