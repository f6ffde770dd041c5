//! Private keys. Go writes RSA keys as PKCS #1, elliptic ones as SEC 1, and Ed25519 as PKCS #8.

use aws_lc_rs::encoding::{AsBigEndian, AsDer};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{self, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair, RsaKeyPair};

use super::der::{self, INTEGER, NULL, OCTET_STRING, OID, SEQUENCE, element, sequence};
use super::random_bytes;

const RSA: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01";
const RSA_WITH_SHA256: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0b";
const ELLIPTIC: &[u8] = b"\x2a\x86\x48\xce\x3d\x02\x01";
const ED25519: &[u8] = b"\x2b\x65\x70";

pub(crate) struct Curve {
    oid: &'static [u8],
    signature_oid: &'static [u8],
    algorithm: &'static EcdsaSigningAlgorithm,
}

/// P-256, P-384 and P-521.
static CURVES: [Curve; 3] = [
    Curve {
        oid: b"\x2a\x86\x48\xce\x3d\x03\x01\x07",
        signature_oid: b"\x2a\x86\x48\xce\x3d\x04\x03\x02",
        algorithm: &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
    },
    Curve {
        oid: b"\x2b\x81\x04\x00\x22",
        signature_oid: b"\x2a\x86\x48\xce\x3d\x04\x03\x03",
        algorithm: &signature::ECDSA_P384_SHA384_ASN1_SIGNING,
    },
    Curve {
        oid: b"\x2b\x81\x04\x00\x23",
        signature_oid: b"\x2a\x86\x48\xce\x3d\x04\x03\x04",
        algorithm: &signature::ECDSA_P521_SHA512_ASN1_SIGNING,
    },
];

pub(crate) enum Key {
    Rsa(RsaKeyPair),
    Elliptic(EcdsaKeyPair, &'static Curve),
    Ed25519(Ed25519KeyPair),
}

fn failed<E>(_: E) -> String {
    "the key could not be made or used".into()
}

/// The algorithm and the inner key of a PKCS #8 key.
fn unwrap_pkcs8(mut der: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut fields = der::take(&mut der, SEQUENCE)?;
    der::take(&mut fields, INTEGER)?;
    let algorithm = der::take(&mut der::take(&mut fields, SEQUENCE)?, OID)?;
    Some((algorithm, der::take(&mut fields, OCTET_STRING)?))
}

/// Checks that this is shaped like a private key, of any kind and size.
pub(crate) fn check_key(pem: &[u8]) -> Result<(), String> {
    let (label, der) = der::from_pem(pem).ok_or("no PEM data in the private key")?;
    let versioned =
        der::take(&mut &*der, SEQUENCE).and_then(|mut fields| der::take(&mut fields, INTEGER)).is_some();
    match label {
        b"RSA PRIVATE KEY" | b"EC PRIVATE KEY" | b"DSA PRIVATE KEY" if versioned => Ok(()),
        b"PRIVATE KEY" if unwrap_pkcs8(&der).is_some() => Ok(()),
        _ => Err("the PEM block is not a private key".into()),
    }
}

/// A DSA key as PEM. Nothing can be signed with one.
pub(crate) fn generate_dsa() -> Result<Vec<u8>, String> {
    let numbers = super::dsa::generate()?.map(|number| der::integer(&number.to_bytes_be()));
    Ok(der::to_pem("DSA PRIVATE KEY", &sequence(&[&der::integer(&[]), &numbers.concat()])))
}

impl Key {
    pub(crate) fn rsa(size: KeySize) -> Result<Self, String> {
        RsaKeyPair::generate(size).map(Self::Rsa).map_err(failed)
    }

    pub(crate) fn p256() -> Result<Self, String> {
        Ok(Self::Elliptic(EcdsaKeyPair::generate(CURVES[0].algorithm).map_err(failed)?, &CURVES[0]))
    }

    pub(crate) fn ed25519() -> Result<Self, String> {
        Ed25519KeyPair::from_seed_unchecked(&random_bytes(32)?).map(Self::Ed25519).map_err(failed)
    }

    pub(crate) fn from_pem(pem: &[u8]) -> Result<Self, String> {
        let (label, der) = der::from_pem(pem).ok_or("no PEM data in the private key")?;
        let rsa = |der| RsaKeyPair::from_der(der).ok().map(Self::Rsa);
        let on_curve = |curve: &'static Curve| {
            Some(Self::Elliptic(EcdsaKeyPair::from_private_key_der(curve.algorithm, &der).ok()?, curve))
        };
        let key = match (label, unwrap_pkcs8(&der)) {
            (b"RSA PRIVATE KEY", _) => rsa(&der),
            (b"PRIVATE KEY", Some((RSA, inner))) => rsa(inner),
            (b"EC PRIVATE KEY", _) | (b"PRIVATE KEY", Some((ELLIPTIC, _))) => {
                CURVES.iter().find_map(on_curve)
            }
            (b"PRIVATE KEY", _) => Ed25519KeyPair::from_pkcs8_maybe_unchecked(&der).ok().map(Self::Ed25519),
            _ => None,
        };
        key.ok_or_else(|| {
            "the private key is not RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519".into()
        })
    }

    pub(crate) fn to_pem(&self) -> Result<Vec<u8>, String> {
        Ok(match self {
            Self::Rsa(pair) => {
                let wrapped = pair.as_der().map_err(failed)?;
                der::to_pem("RSA PRIVATE KEY", unwrap_pkcs8(wrapped.as_ref()).ok_or_else(|| failed(()))?.1)
            }
            Self::Elliptic(pair, curve) => {
                let secret =
                    element(OCTET_STRING, pair.private_key().as_be_bytes().map_err(failed)?.as_ref());
                let curve = element(der::explicit(0), &element(OID, curve.oid));
                let public = element(der::explicit(1), &der::bit_string(self.public()));
                der::to_pem("EC PRIVATE KEY", &sequence(&[&der::integer(&[1]), &secret, &curve, &public]))
            }
            Self::Ed25519(pair) => der::to_pem("PRIVATE KEY", pair.to_pkcs8v1().map_err(failed)?.as_ref()),
        })
    }

    pub(super) fn public(&self) -> &[u8] {
        match self {
            Self::Rsa(pair) => pair.public_key().as_ref(),
            Self::Elliptic(pair, _) => pair.public_key().as_ref(),
            Self::Ed25519(pair) => pair.public_key().as_ref(),
        }
    }

    pub(super) fn algorithm(&self) -> Vec<u8> {
        match self {
            Self::Rsa(_) => sequence(&[&element(OID, RSA), NULL]),
            Self::Elliptic(_, curve) => sequence(&[&element(OID, ELLIPTIC), &element(OID, curve.oid)]),
            Self::Ed25519(_) => sequence(&[&element(OID, ED25519)]),
        }
    }

    pub(super) fn signature_algorithm(&self) -> Vec<u8> {
        match self {
            Self::Rsa(_) => sequence(&[&element(OID, RSA_WITH_SHA256), NULL]),
            Self::Elliptic(_, curve) => sequence(&[&element(OID, curve.signature_oid)]),
            Self::Ed25519(_) => self.algorithm(),
        }
    }

    pub(super) fn sign(&self, message: &[u8]) -> Result<Vec<u8>, String> {
        match self {
            Self::Rsa(pair) => {
                let mut signed = vec![0; pair.public_modulus_len()];
                pair.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signed)
                    .map(|()| signed)
            }
            Self::Elliptic(pair, _) => {
                pair.sign(&SystemRandom::new(), message).map(|signed| signed.as_ref().into())
            }
            Self::Ed25519(pair) => Ok(pair.sign(message).as_ref().into()),
        }
        .map_err(failed)
    }
}
