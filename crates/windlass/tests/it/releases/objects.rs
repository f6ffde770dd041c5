//! Small objects for the tests to release.

pub(super) use windlass_testkit::objects::*;
