//! The parts of Go's standard library whose exact behaviour shows in rendered text.

pub(crate) mod base;
pub(crate) mod float;
pub(crate) mod fmt;
pub(crate) mod number;
pub(crate) mod path;
pub(crate) mod quote;
pub(crate) mod strings;
pub(crate) mod unicode;
pub(crate) mod url;
