//! `windlass template`, compared with `helm template`.

mod flags;
mod sources;
