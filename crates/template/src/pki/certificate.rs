//! X.509 certificates with the fixed profile that Sprig gives them.

use std::net::IpAddr;

use sha2::{Digest, Sha256};

use super::der::{self, BIT_STRING, INTEGER, OCTET_STRING, OID, SEQUENCE, TRUE, element, sequence};
use super::{Key, random_bytes};
use crate::time::{Duration, Time};

const COMMON_NAME: &[u8] = b"\x55\x04\x03";
const SUBJECT_KEY_ID: &[u8] = b"\x55\x1d\x0e";
const KEY_USAGE: &[u8] = b"\x55\x1d\x0f";
const ALTERNATIVE_NAMES: &[u8] = b"\x55\x1d\x11";
const BASIC_CONSTRAINTS: &[u8] = b"\x55\x1d\x13";
const AUTHORITY_KEY_ID: &[u8] = b"\x55\x1d\x23";
const EXTENDED_KEY_USAGE: &[u8] = b"\x55\x1d\x25";
const SERVER_AUTH: &[u8] = b"\x2b\x06\x01\x05\x05\x07\x03\x01";
const CLIENT_AUTH: &[u8] = b"\x2b\x06\x01\x05\x05\x07\x03\x02";

/// The contents of a certificate that is to be issued.
#[derive(Default)]
pub(crate) struct Request {
    pub(crate) common_name: String,
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) dns_names: Vec<String>,
    pub(crate) days: i64,
    pub(crate) is_authority: bool,
}

/// A certificate authority.
pub(crate) struct Issuer {
    name: Vec<u8>,
    key_id: Option<Vec<u8>>,
    key: Key,
}

/// What signing needs to know of an existing certificate.
struct Subject<'a> {
    name: &'a [u8],
    public_key: &'a [u8],
    key_id: Option<&'a [u8]>,
}

impl<'a> Subject<'a> {
    fn read(mut certificate: &'a [u8]) -> Option<Self> {
        let mut fields = der::take(&mut der::take(&mut certificate, SEQUENCE)?, SEQUENCE)?;
        der::take(&mut fields, der::explicit(0));
        der::take(&mut fields, INTEGER)?;
        let [_algorithm, _issuer, _validity, name, key] = [(); 5].map(|()| der::take(&mut fields, SEQUENCE));
        let mut key = key?;
        der::take(&mut key, SEQUENCE)?;
        let extensions =
            der::take(&mut fields, der::explicit(3)).and_then(|mut all| der::take(&mut all, SEQUENCE));
        let mut extensions = extensions.unwrap_or_default();
        let key_id = std::iter::from_fn(|| der::take(&mut extensions, SEQUENCE)).find_map(|mut extension| {
            der::take(&mut extension, OID).filter(|oid| *oid == SUBJECT_KEY_ID)?;
            der::take(&mut der::take(&mut extension, OCTET_STRING)?, OCTET_STRING)
        });
        Some(Self { name: name?, public_key: der::take(&mut key, BIT_STRING)?.get(1..)?, key_id })
    }
}

fn with_subject<T>(pem: &[u8], read: impl FnOnce(Subject<'_>) -> Result<T, String>) -> Result<T, String> {
    let (_, der) = der::from_pem(pem).ok_or("unable to decode certificate")?;
    read(Subject::read(&der).ok_or("the PEM block is not a certificate")?)
}

/// Checks that this is shaped like a certificate.
pub(crate) fn check_certificate(pem: &[u8]) -> Result<(), String> {
    with_subject(pem, |_| Ok(()))
}

impl Issuer {
    pub(crate) fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self, String> {
        let key = Key::from_pem(key)?;
        with_subject(certificate, |subject| {
            if subject.public_key != key.public() {
                return Err("the authority's key does not match its certificate".into());
            }
            Ok(Self { name: element(SEQUENCE, subject.name), key_id: subject.key_id.map(Vec::from), key })
        })
    }
}

impl Request {
    /// A certificate for `key`, as PEM. Without an issuer it signs itself.
    pub(crate) fn issue(&self, key: &Key, issuer: Option<&Issuer>) -> Result<Vec<u8>, String> {
        if !self.dns_names.iter().all(|name| name.is_ascii()) {
            return Err("a DNS name in a certificate must be ASCII".into());
        }
        let subject = self.subject();
        let (signer, issuer_name) = issuer.map_or((key, &subject), |issuer| (&issuer.key, &issuer.name));
        let authority_id =
            issuer.filter(|issuer| issuer.name != subject).and_then(|issuer| issuer.key_id.as_deref());
        let now = Time::now();
        let expiry = now.add(Duration(self.days.wrapping_mul(24 * Duration::HOUR)));
        let body = sequence(&[
            &element(der::explicit(0), &der::integer(&[2])),
            &der::integer(&random_bytes(16)?),
            &signer.signature_algorithm(),
            issuer_name,
            &sequence(&[&time(&now), &time(&expiry)]),
            &subject,
            &sequence(&[&key.algorithm(), &der::bit_string(key.public())]),
            &element(der::explicit(3), &self.extensions(key, authority_id)),
        ]);
        let signature = der::bit_string(&signer.sign(&body)?);
        Ok(der::to_pem("CERTIFICATE", &sequence(&[&body, &signer.signature_algorithm(), &signature])))
    }

    fn subject(&self) -> Vec<u8> {
        const SET: u8 = 0x31;
        const PRINTABLE_STRING: u8 = 0x13;
        const UTF8_STRING: u8 = 0x0c;
        if self.common_name.is_empty() {
            return sequence(&[]);
        }
        let printable =
            self.common_name.chars().all(|c| c.is_ascii_alphanumeric() || " '()+,-./:=?".contains(c));
        let name =
            element(if printable { PRINTABLE_STRING } else { UTF8_STRING }, self.common_name.as_bytes());
        sequence(&[&element(SET, &sequence(&[&element(OID, COMMON_NAME), &name]))])
    }

    fn extensions(&self, key: &Key, authority_id: Option<&[u8]>) -> Vec<u8> {
        const KEY_IDENTIFIER: u8 = 0x80;
        let extension = |oid, critical: bool, value: &[u8]| {
            sequence(&[&element(OID, oid), if critical { TRUE } else { &[] }, &element(OCTET_STRING, value)])
        };
        // The key usage: a count of unused bits, then signing and key encipherment, and for a CA also certificate
        // signing.
        let (usage, constraints) = if self.is_authority { ([2, 0xa4], TRUE) } else { ([5, 0xa0], &[][..]) };
        let purposes = sequence(&[&element(OID, SERVER_AUTH), &element(OID, CLIENT_AUTH)]);
        let key_id = self.is_authority.then(|| element(OCTET_STRING, &Sha256::digest(key.public())[..20]));
        let names = Some(self.alternative_names()).filter(|names| !names.is_empty());
        let extensions = [
            Some(extension(KEY_USAGE, true, &element(BIT_STRING, &usage))),
            Some(extension(EXTENDED_KEY_USAGE, false, &purposes)),
            Some(extension(BASIC_CONSTRAINTS, true, &sequence(&[constraints]))),
            key_id.map(|id| extension(SUBJECT_KEY_ID, false, &id)),
            authority_id
                .map(|id| extension(AUTHORITY_KEY_ID, false, &sequence(&[&element(KEY_IDENTIFIER, id)]))),
            names
                .map(|names| extension(ALTERNATIVE_NAMES, self.common_name.is_empty(), &sequence(&[&names]))),
        ];
        element(SEQUENCE, &extensions.into_iter().flatten().flatten().collect::<Vec<u8>>())
    }

    fn alternative_names(&self) -> Vec<u8> {
        const DNS_NAME: u8 = 0x82;
        const IP_ADDRESS: u8 = 0x87;
        let names = self.dns_names.iter().map(|name| element(DNS_NAME, name.as_bytes()));
        let addresses = self.addresses.iter().map(|address| match address.to_canonical() {
            IpAddr::V4(address) => element(IP_ADDRESS, &address.octets()),
            IpAddr::V6(address) => element(IP_ADDRESS, &address.octets()),
        });
        names.chain(addresses).flatten().collect()
    }
}

fn time(time: &Time) -> Vec<u8> {
    const UTC_TIME: u8 = 0x17;
    const GENERALIZED_TIME: u8 = 0x18;
    let text = time.format(b"20060102150405Z");
    let has_short_year = (&b"1950"[..]..&b"2050"[..]).contains(&&text[..4]);
    if has_short_year { element(UTC_TIME, &text[2..]) } else { element(GENERALIZED_TIME, &text) }
}
