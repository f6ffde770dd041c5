//! Service groups: an application without a chart.
//!
//! ```text
//! ServiceGroup ─ Group::check ─► Group ─ render ─► Bundle, with one step for each service
//!                     └─► Problems, all at once
//! ```
//!
//! Only a [`Group`] can be rendered, so rendering cannot fail. Every name that one object knows another by
//! comes from `names`. Nothing here does I/O.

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

/// A group in which nothing was found wrong.
pub struct Group<'a> {
    name: &'a str,
    /// Where its services run.
    namespace: String,
    application: &'a Application,
    services: HashMap<&'a str, &'a Service>,
    claims: HashMap<&'a str, &'a Claim>,
    /// Dependencies first, then by name.
    order: Vec<&'a Service>,
}
