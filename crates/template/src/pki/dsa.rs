//! DSA keys of 2048 bits with a subgroup of 256, which Sprig still offers and our crypto library does not.

use num_bigint::BigUint;

use super::random_bytes;

/// Miller-Rabin rounds. For candidates drawn at random, these leave a chance of error below 2^-100.
const ROUNDS: usize = 20;

/// `p`, `q`, `g`, the public key and the private one.
pub(super) fn generate() -> Result<[BigUint; 5], String> {
    let small_primes: Vec<u32> =
        (3..20_000).filter(|&n: &u32| (2..=n.isqrt()).all(|divisor| n % divisor != 0)).collect();
    let q = prime(256, &2_u8.into(), &small_primes)?;
    let p = prime(2048, &(&q * 2_u8), &small_primes)?;
    let cofactor = (&p - 1_u8) / &q;
    let mut generators = (2_u32..).map(|base| BigUint::from(base).modpow(&cofactor, &p));
    let g = generators.find(|g| g.bits() > 1).unwrap_or_default();
    let private = random(512)? % (&q - 1_u8) + 1_u8;
    let public = g.modpow(&private, &p);
    Ok([p, q, g, public, private])
}

fn random(bits: usize) -> Result<BigUint, String> {
    let mut bytes = random_bytes(bits / 8)?;
    bytes[0] |= 0x80;
    Ok(BigUint::from_bytes_be(&bytes))
}

/// A prime of this size that is one more than a multiple of `step`.
fn prime(bits: usize, step: &BigUint, small_primes: &[u32]) -> Result<BigUint, String> {
    loop {
        let candidate = random(bits)? / step * step + 1_u8;
        let has_small_factor = || small_primes.iter().any(|&prime| &candidate % prime == BigUint::ZERO);
        if candidate.bits() == bits as u64 && !has_small_factor() && is_probably_prime(&candidate, bits)? {
            return Ok(candidate);
        }
    }
}

fn is_probably_prime(n: &BigUint, bits: usize) -> Result<bool, String> {
    let minus_one = n - 1_u8;
    let twos = minus_one.trailing_zeros().unwrap_or(0);
    for _ in 0..ROUNDS {
        let first = random(bits - 8)?.modpow(&(&minus_one >> twos), n);
        let is_one = first.bits() == 1;
        let squares = std::iter::successors(Some(first), |power| Some(power * power % n));
        if !is_one && !(0..twos).zip(squares).any(|(_, power)| power == minus_one) {
            return Ok(false);
        }
    }
    Ok(true)
}
