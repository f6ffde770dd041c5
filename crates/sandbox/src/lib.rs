//! A real Kubernetes control plane on loopback, with simulated nodes, for the demo, the tests and the benchmarks.
//!
//! ```text
//! client ─► FaultProxy ─► kube-apiserver ◄─► etcd, controller manager, scheduler    real processes
//!    │       (optional)      ▲       │
//!    ▼                       │       └─► egress gate ─► loopback only
//! ChartServer          simulated nodes                                               threads of this process
//! ```
//!
//! [`tools`] installs the programs and [`Sandbox`] runs them. No container runs: the simulated nodes report the
//! status that a kubelet would, and a pod's annotations can [`script`] a failure. Where containers must run,
//! a [`KubeadmCluster`] has a real node, and takes any [`Image`].
//!
//! Everything here runs on threads of its own and starts with a blocking call, so it needs no async runtime
//! and can be shared, from a `static`, by tests that each have their own.

mod background;
mod chart_server;
mod control_plane;
mod egress;
mod error;
mod fault_proxy;
mod http_server;
mod image;
mod kubeadm;
mod kubeconfig;
mod nodes;
mod object_storage;
mod pki;
mod processes;
mod registry;
mod sandbox;
pub mod script;
pub mod testing;
pub mod tools;
mod users;
mod web_server;

pub use chart_server::{ChartServer, pack_chart};
pub use error::Error;
pub use fault_proxy::{ApiRequest, FaultProxy, Outcome, Verdict};
pub use image::Image;
pub use kubeadm::{Fleet, FleetHost, Forward, KubeadmCluster};
pub use object_storage::ObjectStorage;
pub use pki::{Authority, Certificate};
pub use registry::Registry;
pub use sandbox::{Options, Sandbox};
pub use web_server::{WebRequest, WebResponse, WebServer};
