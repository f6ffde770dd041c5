//! Random text and numbers, from the operating system's generator, since charts make passwords of them.

use super::{CallResult, Function, non_negative};
use crate::exec::RenderState;
use crate::go::{base, unicode};
use crate::pki::random_bytes;
use crate::{Str, Value};

/// The steps that it costs to get random bytes from the operating system.
const DRAW_STEPS: usize = 50;

pub(super) static FUNCTIONS: &[Function] = &[
    function!("randAlphaNum", |state: &RenderState, length: i64| text(
        state,
        length,
        u8::is_ascii_alphanumeric
    )?),
    function!("randAlpha", |state: &RenderState, length: i64| text(state, length, u8::is_ascii_alphabetic)?),
    function!("randNumeric", |state: &RenderState, length: i64| text(state, length, u8::is_ascii_digit)?),
    function!("randAscii", |state: &RenderState, length: i64| {
        text(state, length, |byte| matches!(byte, b' '..=b'~'))?
    }),
    function!("randBytes", |state: &RenderState, count: i64| base::BASE64
        .encode(&draw(state, non_negative(count)?)?)),
    function!("randInt", |state: &RenderState, low: i64, high: i64| {
        if low >= high {
            return Err("the minimum must be below the maximum".into());
        }
        Value::Int(low.wrapping_add_unsigned(below(state, high.abs_diff(low))?))
    }),
    function!("uuidv4", |state: &RenderState| uuid(draw(state, 16)?)),
    function!("shuffle", |state: &RenderState, text: &Str| shuffle(state, text)?),
];

fn draw(state: &RenderState<'_>, count: usize) -> CallResult<Vec<u8>> {
    state.budget.check_text(count)?;
    state.budget.spend(DRAW_STEPS + count / 2)?;
    Ok(random_bytes(count)?)
}

fn text(state: &RenderState<'_>, length: i64, allowed: fn(&u8) -> bool) -> CallResult<Vec<u8>> {
    let length = usize::try_from(length).unwrap_or(0);
    state.budget.check_text(length)?;
    let alphabet: Vec<u8> = (0..=127).filter(allowed).collect();
    // Bytes above the last whole multiple of the alphabet's length are dropped, since they would bias the result.
    let fair = 256 - 256 % alphabet.len();
    let mut text = Vec::with_capacity(length);
    while text.len() < length {
        let drawn = draw(state, length - text.len())?.into_iter().map(usize::from);
        text.extend(drawn.filter(|&byte| byte < fair).map(|byte| alphabet[byte % alphabet.len()]));
    }
    Ok(text)
}

/// Reduces 128 bits, which leaves no bias that could be measured.
fn below(state: &RenderState<'_>, bound: u64) -> CallResult<u64> {
    let wide = draw(state, 16)?.into_iter().fold(0, |wide, byte| wide << 8 | u128::from(byte));
    Ok((wide % u128::from(bound)).try_into().unwrap_or(0))
}

fn uuid(mut bytes: Vec<u8>) -> String {
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
}

fn shuffle(state: &RenderState<'_>, text: &[u8]) -> CallResult<String> {
    state.budget.spend(text.len())?;
    let mut chars: Vec<char> = unicode::chars(text).collect();
    for last in 1..chars.len() {
        chars.swap(last, below(state, last as u64 + 1)?.try_into().unwrap_or(last));
    }
    Ok(chars.into_iter().collect())
}
