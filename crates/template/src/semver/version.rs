//! Versions: how they are written, and their order.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use super::{Error, VersionParts};

const MAX_LENGTH: usize = 256;

/// A semantic version. Equality and order go by precedence, so build metadata and spelling do not count.
#[derive(Clone, Debug)]
pub struct Version {
    pub(super) numbers: [u64; 3],
    prerelease: String,
    metadata: String,
    original: String,
}

impl Version {
    /// Parses as Helm mostly does: a leading `v`, leading zeros and a missing minor or patch are all accepted.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::from_parts(&Self::split(text)?, text)
    }

    /// Parses only what Semantic Versioning 2.0.0 allows.
    pub fn parse_strict(text: &str) -> Result<Self, Error> {
        let pieces = Self::split(text)?;
        if text.starts_with('v') || pieces.segments.contains(&"") {
            return Err(Error::Invalid);
        }
        if pieces.segments.into_iter().any(has_leading_zero) {
            return Err(Error::LeadingZero);
        }
        Self::from_parts(&pieces, text)
    }

    fn split(text: &str) -> Result<VersionParts<'_>, Error> {
        if text.len() > MAX_LENGTH {
            return Err(Error::TooLong { subject: "version", limit: MAX_LENGTH });
        }
        match VersionParts::scan(text, |c| c.is_ascii_digit()) {
            Some((pieces, "")) => Ok(pieces),
            _ => Err(Error::Invalid),
        }
    }

    pub(super) fn from_parts(pieces: &VersionParts<'_>, original: &str) -> Result<Self, Error> {
        let mut numbers = [0; 3];
        for (number, segment) in numbers.iter_mut().zip(pieces.segments) {
            if !segment.is_empty() {
                *number = segment.parse().map_err(|_| Error::Overflow)?;
            }
        }
        if pieces.prerelease.split('.').any(has_leading_zero) {
            return Err(Error::LeadingZero);
        }
        let prerelease = pieces.prerelease.into();
        let metadata = pieces.metadata.into();
        Ok(Self { numbers, prerelease, metadata, original: original.into() })
    }

    /// The first number.
    pub fn major(&self) -> u64 {
        self.numbers[0]
    }

    /// The second number.
    pub fn minor(&self) -> u64 {
        self.numbers[1]
    }

    /// The third number.
    pub fn patch(&self) -> u64 {
        self.numbers[2]
    }

    /// What follows `-`, or nothing.
    pub fn prerelease(&self) -> &str {
        &self.prerelease
    }

    /// What follows `+`, or nothing.
    pub fn metadata(&self) -> &str {
        &self.metadata
    }

    /// The text that was parsed. `Display` gives the canonical form.
    pub fn original(&self) -> &str {
        &self.original
    }
}

fn has_leading_zero(text: &str) -> bool {
    text.len() > 1 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Orders identifier by identifier, numbers before words.
fn compare_prereleases(a: &str, b: &str) -> Ordering {
    fn identifiers(text: &str) -> impl Iterator<Item = Result<u64, &str>> {
        text.split_terminator('.').map(|identifier| identifier.parse().map_err(|_| identifier))
    }
    identifiers(a).cmp(identifiers(b))
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.numbers, self.prerelease.is_empty())
            .cmp(&(other.numbers, other.prerelease.is_empty()))
            .then_with(|| compare_prereleases(&self.prerelease, &other.prerelease))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version {}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        write!(f, "{major}.{minor}.{patch}")?;
        for (marker, text) in [('-', &self.prerelease), ('+', &self.metadata)] {
            if !text.is_empty() {
                write!(f, "{marker}{text}")?;
            }
        }
        Ok(())
    }
}
