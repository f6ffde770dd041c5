//! Tests that go through the public charts in `../shared`.

mod helm_renders;
mod lifecycle;
mod oracle;
mod rendering;
mod schemas;
