//! Strings, which in Go are any bytes.

use std::borrow::{Borrow, Cow};
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use super::memory;

const INLINE: usize = 22;

/// A Go string: immutable bytes that are usually, but not always, UTF-8.
///
/// Short strings are stored in place and long ones are shared, so a clone never allocates.
#[derive(Clone)]
pub struct Str(Repr);

#[derive(Clone)]
enum Repr {
    Inline { len: u8, bytes: [u8; INLINE] },
    Shared(Shared),
}

#[derive(Clone)]
struct Shared(Arc<[u8]>);

impl Drop for Shared {
    fn drop(&mut self) {
        if Arc::strong_count(&self.0) == 1 {
            memory::release(self.0.len());
        }
    }
}

impl Str {
    /// The empty string.
    pub const fn new() -> Self {
        Self(Repr::Inline { len: 0, bytes: [0; INLINE] })
    }

    /// The string, if it is short enough to need no allocation.
    #[inline]
    pub(super) fn inline(source: &[u8]) -> Option<Self> {
        let mut bytes = [0; INLINE];
        bytes.get_mut(..source.len())?.copy_from_slice(source);
        Some(Self(Repr::Inline { len: source.len().try_into().ok()?, bytes }))
    }

    /// The bytes.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Repr::Shared(shared) => &shared.0,
        }
    }

    /// `length` copies of `filler`, which `write` may then overwrite.
    pub(crate) fn filled(length: usize, filler: u8, write: impl FnOnce(&mut [u8])) -> Self {
        if length <= INLINE {
            let bytes = &mut [filler; INLINE][..length];
            write(bytes);
            return Self::from(&*bytes);
        }
        let mut bytes: Arc<[u8]> = std::iter::repeat_n(filler, length).collect();
        write(Arc::make_mut(&mut bytes));
        memory::acquire(length);
        Self(Repr::Shared(Shared(bytes)))
    }

    /// A part of this string, which is not copied if it is the whole.
    pub(crate) fn narrowed(&self, part: &[u8]) -> Self {
        if part.len() == self.len() { self.clone() } else { part.into() }
    }

    /// The text, if it is valid UTF-8.
    pub fn to_str(&self) -> Option<&str> {
        str::from_utf8(self).ok()
    }

    /// The text, with U+FFFD in place of what is not UTF-8.
    pub fn to_string_lossy(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self)
    }
}

impl Default for Str {
    fn default() -> Self {
        Self::new()
    }
}

impl From<&[u8]> for Str {
    #[inline]
    fn from(source: &[u8]) -> Self {
        Self::inline(source).unwrap_or_else(|| {
            memory::acquire(source.len());
            Self(Repr::Shared(Shared(source.into())))
        })
    }
}

impl From<&str> for Str {
    #[inline]
    fn from(source: &str) -> Self {
        source.as_bytes().into()
    }
}

impl From<String> for Str {
    fn from(source: String) -> Self {
        source.as_bytes().into()
    }
}

impl From<Vec<u8>> for Str {
    fn from(source: Vec<u8>) -> Self {
        source.as_slice().into()
    }
}

impl From<&Str> for Str {
    fn from(source: &Str) -> Self {
        source.clone()
    }
}

impl Deref for Str {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl AsRef<[u8]> for Str {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Str {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Str {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Eq for Str {}

impl PartialEq<str> for Str {
    fn eq(&self, other: &str) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl PartialEq<&str> for Str {
    fn eq(&self, other: &&str) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Ord for Str {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        // Map lookups are mostly this. Padding is zero, so the first word of two short strings orders them.
        if let (Repr::Inline { bytes: a, .. }, Repr::Inline { bytes: b, .. }) = (&self.0, &other.0)
            && let (Some(a), Some(b)) = (a.first_chunk(), b.first_chunk())
            && a != b
        {
            return u64::from_be_bytes(*a).cmp(&u64::from_be_bytes(*b));
        }
        self.as_bytes().cmp(other.as_bytes())
    }
}

impl PartialOrd for Str {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Str {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

impl fmt::Display for Str {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.to_string_lossy())
    }
}

impl fmt::Debug for Str {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string_lossy().fmt(f)
    }
}
