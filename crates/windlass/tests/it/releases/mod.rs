//! Releases, from the outside: resources in, objects, records and status out.

mod bad_input;
mod borrowing;
mod chart_operators;
mod crashes;
mod deletion;
mod drift;
mod executor;
mod failures;
mod groups;
mod helm;
mod helm_operator;
mod hooks;
mod identity;
mod kinds;
mod leaders;
mod lifecycle;
mod members;
mod monitoring;
mod objects;
mod order;
mod plans;
mod public_charts;
mod records;
mod secrets;
mod steps;
