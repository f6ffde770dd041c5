//! The binary and the operator, tested against real tools and a real control plane.

#![expect(clippy::unwrap_used, reason = "a failed step should fail its test")]

extern crate windlass_testkit as windlass_sandbox;

mod architecture;
mod cli;
mod console;
mod demo;
mod examples;
mod harness;
mod import;
mod installing;
mod migrating;
mod offline_plan;
mod real_node;
mod reference;
mod releases;
mod repositories;
mod sandbox;
mod template;
mod upgrades;
