//! Arithmetic on floats. Sprig does it in exact decimals, so that `addf 0.1 0.2` is 0.3.

use num_bigint::{BigInt, Sign};

use super::numbers::to_float;
use super::{CallResult, Function};
use crate::Value;
use crate::exec::RenderState;

/// The decimal places of a quotient.
const PLACES: i64 = 16;
/// Operands have at most 17 digits and an exponent of 324, so only a very long chain of operands nears this limit.
const MAX_DIGITS: u64 = 20_000;

pub(super) static FUNCTIONS: &[Function] = &[
    function!("addf", |state: &RenderState, terms: &[Value]| fold(state, &Value::Nil, terms, Decimal::add)?),
    function!("add1f", |state: &RenderState, value: &Value| fold(
        state,
        value,
        &[Value::Int(1)],
        Decimal::add
    )?),
    function!("subf", |state: &RenderState, first: &Value, others: &[Value]| {
        fold(state, first, others, Decimal::subtract)?
    }),
    function!("mulf", |state: &RenderState, first: &Value, others: &[Value]| {
        fold(state, first, others, Decimal::multiply)?
    }),
    function!("divf", |state: &RenderState, first: &Value, others: &[Value]| {
        fold(state, first, others, Decimal::divide)?
    }),
];

fn fold(
    state: &RenderState<'_>,
    first: &Value,
    others: &[Value],
    combine: fn(Decimal, Decimal) -> CallResult<Decimal>,
) -> CallResult<f64> {
    let mut result = Decimal::read(first)?;
    for operand in others {
        result = combine(result, Decimal::read(operand)?)?;
        let size = result.digits.bits() / 3 + result.exponent.unsigned_abs();
        if size > MAX_DIGITS {
            return Err(format!("the result has more than {MAX_DIGITS} digits").into());
        }
        state.budget.spend(50 + usize::try_from(size).unwrap_or(usize::MAX))?;
    }
    Ok(format!("{}e{}", result.digits, result.exponent).parse().unwrap_or(f64::NAN))
}

/// `digits * 10^exponent`.
struct Decimal {
    digits: BigInt,
    exponent: i64,
}

#[expect(
    clippy::unnecessary_wraps,
    clippy::needless_pass_by_value,
    reason = "the four operations share a signature"
)]
impl Decimal {
    /// The shortest decimal that identifies the value as a float.
    fn read(value: &Value) -> CallResult<Self> {
        let text = format!("{:e}", to_float(value));
        let parsed = text.split_once('e').and_then(|(mantissa, exponent)| {
            let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            let exponent = exponent.parse::<i64>().ok()? - i64::try_from(places).ok()?;
            Some(Self { digits: mantissa.replace('.', "").parse().ok()?, exponent })
        });
        parsed.ok_or_else(|| format!("cannot create a decimal from {text}").into())
    }

    /// The digits of this number when it is written with another exponent, which must not be greater than its own.
    fn scaled_to(&self, exponent: i64) -> BigInt {
        &self.digits * BigInt::from(10).pow((self.exponent - exponent).try_into().unwrap_or(0))
    }

    fn add(self, other: Self) -> CallResult<Self> {
        let exponent = self.exponent.min(other.exponent);
        Ok(Self { digits: self.scaled_to(exponent) + other.scaled_to(exponent), exponent })
    }

    fn subtract(self, other: Self) -> CallResult<Self> {
        self.add(Self { digits: -other.digits, ..other })
    }

    fn multiply(self, other: Self) -> CallResult<Self> {
        Ok(Self { digits: self.digits * other.digits, exponent: self.exponent + other.exponent })
    }

    /// Rounds halves away from zero.
    fn divide(self, other: Self) -> CallResult<Self> {
        if other.digits.sign() == Sign::NoSign {
            return Err("decimal division by 0".into());
        }
        let dividend = Self { exponent: self.exponent + PLACES, ..self };
        let exponent = dividend.exponent.min(other.exponent);
        let (sign, dividend) = dividend.scaled_to(exponent).into_parts();
        let (other_sign, divisor) = other.scaled_to(exponent).into_parts();
        let magnitude = (dividend * 2_u8 + &divisor) / (divisor * 2_u8);
        Ok(Self { digits: BigInt::from_biguint(sign * other_sign, magnitude), exponent: -PLACES })
    }
}
