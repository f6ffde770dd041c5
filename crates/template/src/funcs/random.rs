//! Random text and numbers, from the operating system's generator, since charts make passwords of them.

use super::{Function, Outcome, non_negative};
use crate::exec::Host;
use crate::go::{base, unicode};
use crate::pki::random_bytes;
use crate::{Str, Value};

/// A request to the operating system.
const DRAW_STEPS: usize = 50;

pub(super) static FUNCTIONS: &[Function] = &[
    function!("randAlphaNum", |host: &Host, length: i64| text(host, length, u8::is_ascii_alphanumeric)?),
    function!("randAlpha", |host: &Host, length: i64| text(host, length, u8::is_ascii_alphabetic)?),
    function!("randNumeric", |host: &Host, length: i64| text(host, length, u8::is_ascii_digit)?),
    function!("randAscii", |host: &Host, length: i64| {
        text(host, length, |byte| matches!(byte, b' '..=b'~'))?
    }),
    function!("randBytes", |host: &Host, count: i64| base::BASE64.encode(&draw(host, non_negative(count)?)?)),
    function!("randInt", |host: &Host, low: i64, high: i64| {
        if low >= high {
            return Err("the minimum must be below the maximum".into());
        }
        Value::Int(low.wrapping_add_unsigned(below(host, high.abs_diff(low))?))
    }),
    function!("uuidv4", |host: &Host| uuid(draw(host, 16)?)),
    function!("shuffle", |host: &Host, text: &Str| shuffle(host, text)?),
];

fn draw(host: &Host<'_>, count: usize) -> Outcome<Vec<u8>> {
    host.budget.check_text(count)?;
    host.budget.spend(DRAW_STEPS + count / 2)?;
    Ok(random_bytes(count)?)
}

fn text(host: &Host<'_>, length: i64, allowed: fn(&u8) -> bool) -> Outcome<Vec<u8>> {
    let length = usize::try_from(length).unwrap_or(0);
    host.budget.check_text(length)?;
    let alphabet: Vec<u8> = (0..=127).filter(allowed).collect();
    // Bytes past the last whole multiple of the alphabet would favour its start.
    let fair = 256 - 256 % alphabet.len();
    let mut text = Vec::with_capacity(length);
    while text.len() < length {
        let drawn = draw(host, length - text.len())?.into_iter().map(usize::from);
        text.extend(drawn.filter(|&byte| byte < fair).map(|byte| alphabet[byte % alphabet.len()]));
    }
    Ok(text)
}

/// Reduces 128 bits, which leaves no bias that could be measured.
fn below(host: &Host<'_>, bound: u64) -> Outcome<u64> {
    let wide = draw(host, 16)?.into_iter().fold(0, |wide, byte| wide << 8 | u128::from(byte));
    Ok((wide % u128::from(bound)).try_into().unwrap_or(0))
}

fn uuid(mut bytes: Vec<u8>) -> String {
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
}

fn shuffle(host: &Host<'_>, text: &[u8]) -> Outcome<String> {
    host.budget.spend(text.len())?;
    let mut chars: Vec<char> = unicode::chars(text).collect();
    for last in 1..chars.len() {
        chars.swap(last, below(host, last as u64 + 1)?.try_into().unwrap_or(last));
    }
    Ok(chars.into_iter().collect())
}
