//! As much of DER and PEM as keys and certificates need.

use crate::go::{base, strings};

pub(super) const INTEGER: u8 = 0x02;
pub(super) const BIT_STRING: u8 = 0x03;
pub(super) const OCTET_STRING: u8 = 0x04;
pub(super) const OID: u8 = 0x06;
pub(super) const SEQUENCE: u8 = 0x30;
pub(super) const NULL: &[u8] = &[0x05, 0];
pub(super) const TRUE: &[u8] = &[0x01, 1, 0xff];

/// The tag of `[number] EXPLICIT`.
pub(super) const fn explicit(number: u8) -> u8 {
    0xa0 | number
}

pub(super) fn element(tag: u8, content: &[u8]) -> Vec<u8> {
    let mut out = vec![tag];
    if let Ok(short @ ..128) = u8::try_from(content.len()) {
        out.push(short);
    } else {
        let length: Vec<u8> = content.len().to_be_bytes().into_iter().skip_while(|&byte| byte == 0).collect();
        // The long form: the top bit, and how many bytes the length takes.
        out.push(length.iter().fold(0x80, |count, _| count + 1));
        out.extend(length);
    }
    out.extend_from_slice(content);
    out
}

pub(super) fn sequence(parts: &[&[u8]]) -> Vec<u8> {
    element(SEQUENCE, &parts.concat())
}

/// A non-negative integer, from its big-endian bytes.
pub(super) fn integer(magnitude: &[u8]) -> Vec<u8> {
    let digits = &magnitude[magnitude.iter().take_while(|&&byte| byte == 0).count()..];
    let sign: &[u8] = if digits.first().is_none_or(|&first| first >= 0x80) { &[0] } else { &[] };
    element(INTEGER, &[sign, digits].concat())
}

pub(super) fn bit_string(bytes: &[u8]) -> Vec<u8> {
    element(BIT_STRING, &[&[0], bytes].concat())
}

/// Takes the next element if it has this tag, and gives its content.
pub(super) fn take<'a>(input: &mut &'a [u8], tag: u8) -> Option<&'a [u8]> {
    let mut rest = input.strip_prefix(&[tag])?;
    let length = match *rest.split_off_first()? {
        short @ ..=0x7f => short.into(),
        long @ 0x81..=0x83 => rest
            .split_off(..usize::from(long - 0x80))?
            .iter()
            .fold(0, |length, &byte| length << 8 | usize::from(byte)),
        _ => return None,
    };
    rest.split_off(..length).inspect(|_| *input = rest)
}

pub(super) fn to_pem(label: &str, der: &[u8]) -> Vec<u8> {
    let mut out = format!("-----BEGIN {label}-----\n").into_bytes();
    for line in base::BASE64.encode(der).chunks(64) {
        out.extend_from_slice(line);
        out.push(b'\n');
    }
    out.extend(format!("-----END {label}-----\n").bytes());
    out
}

/// The label and the bytes of the first block.
pub(super) fn from_pem(text: &[u8]) -> Option<(&[u8], Vec<u8>)> {
    let mut lines = strings::split(text, b"\n", usize::MAX).map(<[u8]>::trim_ascii_end);
    let label = lines.find_map(|line| line.strip_prefix(b"-----BEGIN ")?.strip_suffix(b"-----"))?;
    let mut encoded = Vec::new();
    for line in lines.skip_while(|header| header.contains(&b':')) {
        if let Some(end) = line.strip_prefix(b"-----END ") {
            return base::decode64(&encoded)
                .ok()
                .filter(|_| end.strip_suffix(b"-----") == Some(label))
                .map(|der| (label, der));
        }
        encoded.extend(line.iter().filter(|byte| !byte.is_ascii_whitespace()));
    }
    None
}
