//! Tests that go through the public charts in `../shared`.

mod helm_renders;
mod lifecycle;
mod rendering;
mod schemas;
