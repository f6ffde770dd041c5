//! A real Kubernetes control plane on loopback, with simulated nodes, for the demo and `windlass sandbox`.
//!
//! ```text
//! client ─► kube-apiserver ◄─► etcd, controller manager, scheduler    real processes
//!    │         ▲       │
//!    ▼         │       └─► egress proxy ─► loopback only
//! ChartServer  simulated nodes                                        threads of this process
//! ```
//!
//! [`tools`] installs the programs and [`Sandbox`] runs them. No container runs: the simulated nodes report the
//! status that a kubelet would, and a pod's annotations can [`script`] a failure.
//!
//! Everything here runs on threads of its own and starts with a blocking call, so it needs no async runtime
//! and can be shared, from a `static`, by tests that each have their own.
//!
//! This crate is part of the shipped binary. Whatever only tests and benchmarks need belongs in `windlass-testkit`,
//! which builds on the public modules here.

pub mod background;
mod chart_server;
mod control_plane;
mod egress;
mod error;
pub mod http_server;
pub mod kubeconfig;
mod nodes;
mod pki;
pub mod processes;
mod sandbox;
pub mod script;
pub mod tools;
mod users;
mod web_server;

pub use chart_server::{ChartServer, pack_chart};
pub use error::{During, Error};
pub use pki::{Authority, Certificate};
pub use sandbox::{Options, Sandbox};
pub use web_server::{WebRequest, WebResponse, WebServer};
