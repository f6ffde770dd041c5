//! Where charts come from: repositories, their indexes, their archives, and the store that keeps them.
//!
//! ```text
//! RepositorySpec + Credentials ─► Remote ─┬─ sync ─────► Index ─ select ─► Entry
//!                                         └─ download(Entry) ─► archive
//! index, archive or upload ─► Store ─► S3, or else Chunks in the cluster
//! ```
//!
//! HTTP, OCI and S3 requests all leave through one client, which alone decides what may be dialled and
//! who sees a credential. No message made here holds a credential, a URL's query or an answer's body.
//! [`schedule`] says when to sync, and [`helm`] finds charts the way that Helm's command line does.

mod credentials;
mod digest;
pub mod helm;
pub mod index;
mod location;
pub mod names;
mod oci;
mod remote;
pub mod schedule;
pub mod store;
mod web;

pub use credentials::Credentials;
pub use digest::Digest;
pub use index::Index;
pub use location::{Location, UrlLogin};
pub use remote::{Known, Remote, Synced, Validators};
pub use web::download;

/// The largest chart archive or upload, in bytes.
pub const MAX_ARCHIVE: usize = 64 << 20;

/// Whether an upload is a chart archive rather than YAML. No text starts as gzip does.
pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1f, 0x8b])
}
