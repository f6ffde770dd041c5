//! Go's `net/url`, which keeps spelling where a WHATWG parser would normalise it.

use std::net::Ipv6Addr;

use super::quote::quoted;
use super::strings::{cut, take_prefix};
use crate::Dialect;

/// The part of a URL that text belongs to, which decides what must be escaped.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Host,
    User,
    Path,
    QueryValue,
    Fragment,
}

impl Part {
    fn allows(self, byte: u8) -> bool {
        let extra: &[u8] = match self {
            Self::Host => b"!$&'()*+,;=:[]<>\"",
            Self::User => b"$&+,;=",
            Self::Path => b"$&+,/:;=@",
            Self::QueryValue => b"",
            Self::Fragment => b"$&+,/:;=?@!()*",
        };
        byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) || extra.contains(&byte)
    }

    pub(crate) fn escape(self, text: &[u8]) -> Vec<u8> {
        let hex = |nibble: u8| b"0123456789ABCDEF"[usize::from(nibble)];
        let mut out = Vec::with_capacity(text.len());
        for &byte in text {
            match byte {
                _ if self.allows(byte) => out.push(byte),
                b' ' if self == Self::QueryValue => out.push(b'+'),
                _ => out.extend([b'%', hex(byte >> 4), hex(byte & 15)]),
            }
        }
        out
    }

    fn unescape(self, mut text: &[u8]) -> Result<Vec<u8>, String> {
        let mut out = Vec::with_capacity(text.len());
        while let Some(&byte) = text.split_off_first() {
            if byte != b'%' {
                if self == Self::Host && byte.is_ascii() && !self.allows(byte) {
                    return Err(format!("invalid character {} in host name", quoted(&[byte])));
                }
                out.push(byte);
                continue;
            }
            let mut decoded = [0];
            let valid =
                text.split_off(..2).is_some_and(|digits| hex::decode_to_slice(digits, &mut decoded).is_ok());
            if !valid || self == Self::Host && decoded[0].is_ascii() && decoded != *b"%" {
                return Err("invalid URL escape".into());
            }
            out.extend(decoded);
        }
        Ok(out)
    }
}

/// A parsed URL. The user information and the query stay escaped.
#[derive(Default)]
pub(crate) struct Url {
    pub(crate) scheme: Vec<u8>,
    pub(crate) opaque: Vec<u8>,
    pub(crate) userinfo: Option<Vec<u8>>,
    pub(crate) host: Vec<u8>,
    pub(crate) path: Vec<u8>,
    pub(crate) query: Vec<u8>,
    pub(crate) fragment: Vec<u8>,
}

/// Whether Go's `url.Parse` accepts the text, as it does a relative reference.
pub fn is_url(text: &str) -> bool {
    Url::parse(text.as_bytes(), Dialect::default()).is_ok()
}

impl Url {
    /// The error does not repeat the URL, which may hold a password.
    pub(crate) fn parse(text: &[u8], dialect: Dialect) -> Result<Self, String> {
        let (text, fragment) = cut(text, b'#').unwrap_or((text, b""));
        if text.iter().any(u8::is_ascii_control) {
            return Err("invalid control character in URL".into());
        }
        let (scheme, rest) = split_scheme(text)?;
        let (mut rest, query) = cut(rest, b'?').unwrap_or((rest, b""));
        let mut url = Self {
            scheme: scheme.to_ascii_lowercase(),
            query: query.into(),
            fragment: Part::Fragment.unescape(fragment)?,
            ..Self::default()
        };
        if !scheme.is_empty() && !rest.starts_with(b"/") {
            url.opaque = rest.into();
            return Ok(url);
        }
        if starts_like_a_scheme(rest) {
            return Err("first path segment in URL cannot contain colon".into());
        }
        if (!scheme.is_empty() || !rest.starts_with(b"///")) && take_prefix(&mut rest, b"//") {
            let mut authority = super::strings::take_while(&mut rest, |byte| byte != b'/');
            if let Some(at) = memchr::memrchr(b'@', authority) {
                url.userinfo = Some(normalise_userinfo(&authority[..at])?);
                authority = &authority[at + 1..];
            }
            if dialect == Dialect::Helm4 {
                check_host_strictly(&url.scheme, authority)?;
            }
            url.host = parse_host(authority)?;
        }
        url.path = Part::Path.unescape(rest)?;
        Ok(url)
    }

    /// The host without its port or brackets.
    pub(crate) fn hostname(&self) -> &[u8] {
        let port = memchr::memrchr(b':', &self.host).filter(|&colon| is_port(&self.host[colon..]));
        let name = &self.host[..port.unwrap_or(self.host.len())];
        name.strip_prefix(b"[").and_then(|name| name.strip_suffix(b"]")).unwrap_or(name)
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut out = self.scheme.clone();
        if !out.is_empty() {
            out.push(b':');
        }
        if self.opaque.is_empty() {
            self.write_hierarchy(&mut out);
        }
        out.extend(&self.opaque);
        for (marker, text) in [(b'?', &self.query), (b'#', &Part::Fragment.escape(&self.fragment))] {
            if !text.is_empty() {
                out.push(marker);
                out.extend(text);
            }
        }
        out
    }

    fn write_hierarchy(&self, out: &mut Vec<u8>) {
        let path = if self.path == b"*" { self.path.clone() } else { Part::Path.escape(&self.path) };
        if !self.host.is_empty() || self.userinfo.is_some() || !self.scheme.is_empty() && !path.is_empty() {
            out.extend(b"//");
        }
        if let Some(userinfo) = &self.userinfo {
            out.extend(userinfo);
            out.push(b'@');
        }
        out.extend(Part::Host.escape(&self.host));
        if !self.host.is_empty() && path.first().is_some_and(|&first| first != b'/') {
            out.push(b'/');
        } else if out.is_empty() && starts_like_a_scheme(&path) {
            out.extend(b"./");
        }
        out.extend(path);
    }
}

fn starts_like_a_scheme(path: &[u8]) -> bool {
    memchr::memchr2(b':', b'/', path).is_some_and(|at| path[at] == b':')
}

fn split_scheme(text: &[u8]) -> Result<(&[u8], &[u8]), String> {
    let in_scheme = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    match cut(text, b':') {
        Some(([], _)) => Err("missing protocol scheme".into()),
        Some((scheme, rest)) if scheme[0].is_ascii_alphabetic() && scheme.iter().all(in_scheme) => {
            Ok((scheme, rest))
        }
        _ => Ok((b"", text)),
    }
}

fn normalise_userinfo(text: &[u8]) -> Result<Vec<u8>, String> {
    if !text.iter().all(|&byte| Part::User.allows(byte) || b":!'()*%@".contains(&byte)) {
        return Err("invalid userinfo".into());
    }
    let parts =
        text.splitn(2, |&byte| byte == b':').map(|part| Ok(Part::User.escape(&Part::User.unescape(part)?)));
    Ok(parts.collect::<Result<Vec<_>, String>>()?.join(&b':'))
}

fn is_port(text: &[u8]) -> bool {
    text.split_first().is_none_or(|(colon, digits)| *colon == b':' && digits.iter().all(u8::is_ascii_digit))
}

fn parse_host(text: &[u8]) -> Result<Vec<u8>, String> {
    let port_start = if text.starts_with(b"[") {
        memchr::memrchr(b']', text).ok_or("missing ']' in host")? + 1
    } else {
        memchr::memrchr(b':', text).unwrap_or(text.len())
    };
    if !is_port(&text[port_start..]) {
        return Err("invalid port after host".into());
    }
    Part::Host.unescape(text)
}

/// Rejects the hosts that Helm 4's version of Go rejects, and that Helm 3's accepts.
fn check_host_strictly(scheme: &[u8], host: &[u8]) -> Result<(), &'static str> {
    let holds_an_address = |close: usize| {
        let address = cut(&host[1..close], b'%').map_or(&host[1..close], |(address, _zone)| address);
        String::from_utf8_lossy(address).parse::<Ipv6Addr>().is_ok()
    };
    match memchr::memrchr(b'[', host) {
        Some(0) if memchr::memrchr(b']', host).is_some_and(holds_an_address) => Ok(()),
        Some(_) => Err("invalid IP-literal"),
        None if matches!(scheme, b"http" | b"https") && memchr::memchr_iter(b':', host).count() > 1 => {
            Err("invalid port after host")
        }
        None => Ok(()),
    }
}
