//! Private keys and certificates.

use aws_lc_rs::rsa::KeySize;

use super::{CallResult, Function, Single};
use crate::exec::RenderState;
use crate::go::base::decode64;
use crate::pki::{self, Issuer, Key, Request};
use crate::{Kind, List, Object, Param, Str, Type, Value};

/// The steps that slow operations cost. The default limit allows about 200 certificates, or 20 keys of 4096 bits.
const RSA_2048_STEPS: usize = 400_000;
const LARGE_KEY_STEPS: usize = 5_000_000;
const SIGNING_STEPS: usize = 50_000;

pub(super) static FUNCTIONS: &[Function] = &[
    function!("genPrivateKey", |state: &RenderState, kind: &Str| private_key(state, kind)?),
    function!("genCA", |state: &RenderState, name: &Str, days: i64| issue(
        state,
        &authority(name, days),
        None,
        None
    )?),
    function!("genCAWithKey", |state: &RenderState, name: &Str, days: i64, key: &Str| {
        issue(state, &authority(name, days), Some(key), None)?
    }),
    function!("genSelfSignedCert", |state: &RenderState, name: &Str, ips: &List, dns: &List, days: i64| {
        issue(state, &leaf(name, ips, dns, days)?, None, None)?
    }),
    function!("genSelfSignedCertWithKey", |state: &RenderState,
                                           name: &Str,
                                           ips: &List,
                                           dns: &List,
                                           days: i64,
                                           key: &Str| {
        issue(state, &leaf(name, ips, dns, days)?, Some(key), None)?
    }),
    function!("genSignedCert", |state: &RenderState,
                                name: &Str,
                                ips: &List,
                                dns: &List,
                                days: i64,
                                ca: &Certificate| {
        issue(state, &leaf(name, ips, dns, days)?, None, Some(ca))?
    }),
    function!("genSignedCertWithKey", |state: &RenderState,
                                       name: &Str,
                                       ips: &List,
                                       dns: &List,
                                       days: i64,
                                       ca: &Certificate,
                                       key: &Str| {
        issue(state, &leaf(name, ips, dns, days)?, Some(key), Some(ca))?
    }),
    function!("buildCustomCert", |certificate: &Str, key: &Str| {
        let certificate = decode64(certificate).map_err(|_| "unable to decode base64 certificate")?;
        let key = decode64(key).map_err(|_| "unable to decode base64 private key")?;
        pki::check_certificate(&certificate)?;
        pki::check_key(&key)?;
        Value::object(Certificate { pem: certificate.into(), key: key.into() })
    }),
];

static CERTIFICATE: Type = Type::new("sprig.certificate", Kind::Struct);

#[derive(Debug)]
struct Certificate {
    pem: Str,
    key: Str,
}

impl Object for Certificate {
    fn go_type(&self) -> &'static Type {
        &CERTIFICATE
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![("Cert", self.pem.clone().into()), ("Key", self.key.clone().into())]
    }
}

impl<'a> Single<'a> for &'a Certificate {
    const PARAM: Param = Param::Typed(&CERTIFICATE);

    fn read(value: &'a Value) -> Option<Self> {
        value.downcast()
    }
}

fn private_key(state: &RenderState<'_>, kind: &[u8]) -> CallResult<Vec<u8>> {
    state.budget.spend(if matches!(kind, b"" | b"rsa" | b"dsa") {
        LARGE_KEY_STEPS
    } else {
        SIGNING_STEPS
    })?;
    Ok(match kind {
        b"" | b"rsa" => Key::rsa(KeySize::Rsa4096)?.to_pem()?,
        b"dsa" => pki::generate_dsa()?,
        b"ecdsa" => Key::p256()?.to_pem()?,
        b"ed25519" => Key::ed25519()?.to_pem()?,
        _ => [b"Unknown type ", kind].concat(),
    })
}

fn authority(name: &Str, days: i64) -> Request {
    Request { common_name: name.to_string(), days, is_authority: true, ..Request::default() }
}

fn leaf(name: &Str, addresses: &List, dns_names: &List, days: i64) -> CallResult<Request> {
    /// Far more than a TLS handshake could carry.
    const MAX_NAME_BYTES: usize = 1 << 20;
    let strings = |list: &List| {
        let items = list.items();
        if items.iter().filter_map(Value::as_string).map(|text| 1 + text.len()).sum::<usize>()
            > MAX_NAME_BYTES
        {
            return Err("the names of a certificate are longer than 1 MiB");
        }
        let strings: Option<Vec<_>> = items.iter().map(|item| item.as_string().map(Str::to_string)).collect();
        strings.ok_or("the addresses and names of a certificate must be strings")
    };
    let address = |text: String| text.parse().map_err(|_| format!("error parsing ip: {text}"));
    let addresses = strings(addresses)?.into_iter().map(address).collect::<Result<_, _>>()?;
    Ok(Request {
        common_name: name.to_string(),
        addresses,
        dns_names: strings(dns_names)?,
        days,
        is_authority: false,
    })
}

fn issue(
    state: &RenderState<'_>,
    request: &Request,
    key: Option<&Str>,
    issuer: Option<&Certificate>,
) -> CallResult {
    state.budget.spend(SIGNING_STEPS + if key.is_some() { 0 } else { RSA_2048_STEPS })?;
    let issuer = issuer.map(|issuer| Issuer::from_pem(&issuer.pem, &issuer.key)).transpose()?;
    let key = key.map_or_else(|| Key::rsa(KeySize::Rsa2048), |pem| Key::from_pem(pem))?;
    Ok(Value::object(Certificate {
        pem: request.issue(&key, issuer.as_ref())?.into(),
        key: key.to_pem()?.into(),
    }))
}
