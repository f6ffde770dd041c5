//! Versions and version ranges in Helm's dialect, which is that of the Masterminds library.
//!
//! ```
//! use windlass_template::semver::{Constraints, Version};
//!
//! let range = Constraints::parse(">=1.25.0-0 <2 || 3.x")?;
//! assert!(range.matches(&Version::parse("v1.33.4-gke.1")?));
//! assert!(!range.matches(&Version::parse("2")?));
//! # Ok::<(), windlass_template::semver::Error>(())
//! ```

mod constraints;
mod version;

pub use constraints::Constraints;
pub use version::Version;

/// Why a version or a range was refused, in Helm's words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text does not have the shape of a version.
    #[error("invalid semantic version")]
    Invalid,
    /// A number has a leading zero where none is allowed.
    #[error("version segment starts with 0")]
    LeadingZero,
    /// A number does not fit in 64 bits.
    #[error("error parsing version segment: value out of range")]
    Overflow,
    /// The text does not have the shape of a range.
    #[error("improper constraint: {0:?}")]
    Constraint(String),
    /// The text is over a size limit.
    #[error("{subject} string is too long (max {limit} bytes)")]
    TooLong {
        /// `version` or `constraint`.
        subject: &'static str,
        /// The limit.
        limit: usize,
    },
    /// A range has too many `||` alternatives.
    #[error("too many constraint groups (max {0})")]
    TooManyGroups(usize),
}

/// The pieces of something shaped like `v1.2.3-pre+meta`, before any is read as a number.
struct VersionParts<'a> {
    /// Major, minor and patch. Those left out are empty.
    segments: [&'a str; 3],
    prerelease: &'a str,
    metadata: &'a str,
}

impl<'a> VersionParts<'a> {
    /// Reads as much of a version as starts `text`, and returns it with what follows.
    fn scan(text: &'a str, in_segment: fn(char) -> bool) -> Option<(Self, &'a str)> {
        let mut rest = text.strip_prefix('v').unwrap_or(text);
        let major = take_run(&mut rest, "", in_segment)?;
        let minor = take_run(&mut rest, ".", in_segment).unwrap_or_default();
        let patch = take_run(&mut rest, ".", in_segment).unwrap_or_default();
        let prerelease = take_identifiers(&mut rest, "-");
        let metadata = take_identifiers(&mut rest, "+");
        Some((Self { segments: [major, minor, patch], prerelease, metadata }, rest))
    }
}

/// Takes `marker` and one or more accepted characters, or takes nothing.
fn take_run<'a>(rest: &mut &'a str, marker: &str, accept: fn(char) -> bool) -> Option<&'a str> {
    let text = rest.strip_prefix(marker)?;
    let (run, after) = text.split_at(text.find(|c| !accept(c)).unwrap_or(text.len()));
    (!run.is_empty()).then(|| {
        *rest = after;
        run
    })
}

fn take_identifiers<'a>(rest: &mut &'a str, marker: &str) -> &'a str {
    let in_identifier = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let start = *rest;
    if take_run(rest, marker, in_identifier).is_none() {
        return "";
    }
    while take_run(rest, ".", in_identifier).is_some() {}
    &start[marker.len()..start.len() - rest.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        Version::parse(text).unwrap()
    }

    #[test]
    fn loose_parsing_fills_in_what_strict_parsing_refuses() {
        for (text, canonical) in [("v1", "1.0.0"), ("01.2", "1.2.0"), ("v1.2.3-a+b", "1.2.3-a+b")] {
            assert_eq!(version(text).to_string(), canonical);
            assert!(Version::parse_strict(text).is_err());
            assert!(Version::parse_strict(canonical).is_ok());
        }
        for text in ["", "latest", "1.2.3.4", "1.2.3-01", "1.", "V1", " 1", "99999999999999999999"] {
            assert!(Version::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn versions_order_by_precedence() {
        let ascending = ["1.0.0-2", "1.0.0-10", "1.0.0-a", "1.0.0-a.1", "1.0.0-b", "1.0.0", "1.2", "1.10"];

        assert!(ascending.windows(2).all(|pair| version(pair[0]) < version(pair[1])));
        assert_eq!(version("1.0.0+a"), version("v1+b"));
    }

    #[test]
    fn ranges_admit_the_versions_that_helm_admits() {
        for (range, inside, outside) in [
            ("6.x", "6.9.1", "7.0.0"),
            ("^0.2.3", "0.2.9", "0.3.0"),
            ("~1.2", "1.2.9", "1.3.0"),
            ("1.2 - 1.4", "1.4.9", "1.5.0"),
            (">1.2", "1.3.0", "1.2.9"),
            (">=1.0", "1.1.0", "1.1.0-rc.1"),
            (">=1.0-0, <2", "1.1.0-rc.1", "2.0.0"),
            ("<1 || !=1.x", "2.0.0", "1.5.0"),
        ] {
            let constraints = Constraints::parse(range).unwrap();
            assert!(constraints.matches(&version(inside)), "{inside} in {range}");
            assert!(!constraints.matches(&version(outside)), "{outside} in {range}");
        }
    }
}
