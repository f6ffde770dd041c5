//! The expensive tests: those that need a real node or a browser, and those that go through the public charts.
//!
//! They share one binary so that the node's long waits overlap with the CPU time of the charts.

#![expect(clippy::unwrap_used, reason = "a failed step should fail its test")]

mod browser;
mod corpus;
#[expect(dead_code, unused_imports, reason = "the tests in `it` use the rest")]
#[path = "../harness/mod.rs"]
mod harness;
mod real_node;
#[expect(dead_code, reason = "the tests in `it` use the rest")]
#[path = "../it/releases/steps.rs"]
mod steps;
