//! Keys and certificates, laid out byte for byte as Go's `crypto/x509` lays them out.

mod certificate;
mod der;
mod dsa;
mod key;

pub(crate) use certificate::{Issuer, Request, check_certificate};
pub(crate) use key::{Key, check_key, generate_dsa};

/// Bytes from the operating system's generator.
pub(crate) fn random_bytes(count: usize) -> Result<Vec<u8>, String> {
    let mut bytes = vec![0; count];
    getrandom::fill(&mut bytes).map_err(|error| format!("no random bytes: {error}"))?;
    Ok(bytes)
}
