//! Validates and renders service groups, which describe an application without a chart.
//!
//! ```text
//! ServiceGroup ─ Group::check ─► Group ─ render ─► Bundle, with one step for each service
//!                     └─► Problems, all at once
//! ```
//!
//! Only a validated [`Group`] can be rendered, so rendering cannot fail. The module `names` derives every name by
//! which one object refers to another. Nothing here does I/O.

mod check;
mod names;
mod order;
mod render;
pub mod syntax;
mod variables;

use std::collections::HashMap;

use windlass_api::service_group::{Application, Claim, Service};

pub use self::check::{MAX_SERVICES, Problem, Problems, renumbered_members};
pub use self::names::{digest, namespace_of, variable_prefix};

/// A service group that has passed validation.
pub struct Group<'a> {
    name: &'a str,
    /// The namespace that the services run in.
    namespace: String,
    application: &'a Application,
    services: HashMap<&'a str, &'a Service>,
    claims: HashMap<&'a str, &'a Claim>,
    /// The services in start order: dependencies first, and otherwise by name.
    order: Vec<&'a Service>,
}
