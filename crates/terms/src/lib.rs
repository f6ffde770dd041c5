//! Resources in the release engine's terms, so that the operator and a plan made elsewhere ask it the same.
//!
//! ```text
//! Release + its sources of values ─┬─► ReleaseName, Policy, Inputs
//! ServiceGroup ────────────────────┘   and a group's Content
//! MemberCluster + its Secret ────────► a kubeconfig, and who acts there
//! ```

mod dropped_nulls;
pub mod group;
pub mod member;
pub mod optional;
pub mod release;
mod values;
pub mod version;

pub use self::dropped_nulls::DroppedNulls;
