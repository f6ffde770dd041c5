//! The order in which go-yaml writes keys: `_x`, `B`, `a2`, `a10`.

use super::emit::{Flavor, Item};
use crate::Str;

/// Sorts entries by key. This is a merge sort of our own because go-yaml's comparison is not quite
/// transitive, which the standard sort may answer with a panic.
pub(super) fn sort(entries: &mut Vec<(Str, Item)>, flavor: Flavor) {
    let precedes = |a: &(Str, Item), b: &(Str, Item)| precedes(&a.0, &b.0, flavor);
    if entries.is_sorted_by(|a, b| !precedes(b, a)) {
        return;
    }
    let mut right = entries.split_off(entries.len() / 2);
    let mut left = std::mem::replace(entries, Vec::with_capacity(right.len() * 2));
    sort(&mut left, flavor);
    sort(&mut right, flavor);
    let mut right = right.into_iter().peekable();
    for entry in left {
        entries.extend(std::iter::from_fn(|| right.next_if(|other| precedes(other, &entry))));
        entries.push(entry);
    }
    entries.extend(right);
}

fn precedes(a: &Str, b: &Str, flavor: Flavor) -> bool {
    let same = a.iter().zip(b.iter()).take_while(|(a, b)| a == b).count();
    match (a.get(same), b.get(same)) {
        (Some(x), Some(y)) if x.is_ascii_alphabetic() && y.is_ascii_alphabetic() => return x < y,
        (Some(_), Some(_)) => {}
        _ => return a.len() < b.len(),
    }
    let a = a.to_string_lossy();
    let b = b.to_string_lossy();
    let same = a.floor_char_boundary(same);
    let (Some((shared, a)), Some(b)) = (a.split_at_checked(same), b.get(same..)) else { return a < b };
    let digits_before = &shared[shared.trim_end_matches(|c: char| c.is_ascii_digit()).len()..];
    match (a.starts_with(is_letter), b.starts_with(is_letter)) {
        (true, true) => a < b,
        (false, false) => {
            // After a digit other than zero, a zero is no longer mere padding.
            let carry =
                (a.starts_with('0') || b.starts_with('0')) && digits_before.contains(|digit| digit != '0');
            (leading_number(a, carry), a) < (leading_number(b, carry), b)
        }
        (a_is_letter, _) if flavor == Flavor::Pretty && !digits_before.is_empty() => a_is_letter,
        (_, b_is_letter) => b_is_letter,
    }
}

fn is_letter(character: char) -> bool {
    character.is_alphabetic() && !character.is_numeric()
}

/// The number at the start of `text`, and how many digits it has.
fn leading_number(text: &str, carry: bool) -> (i64, usize) {
    text.bytes().take_while(u8::is_ascii_digit).fold((i64::from(carry), 0), |(number, length), digit| {
        (number.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), length + 1)
    })
}
