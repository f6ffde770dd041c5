//! Base 64 and base 32. Decoding is written out because templates see Go's error, with its offset, as the result.

pub(crate) struct Encoding {
    name: &'static str,
    alphabet: &'static [u8],
    /// The inverse of `alphabet`.
    digit: fn(u8) -> Option<u8>,
    /// Bits in a digit, and digits in a padded group.
    bits: usize,
    group: usize,
}

pub(crate) const BASE64: Encoding = Encoding {
    name: "base64",
    alphabet: b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
    digit: |byte| match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'+' => Some(62),
        b'/' => Some(63),
        _ => None,
    },
    bits: 6,
    group: 4,
};

pub(crate) const BASE32: Encoding = Encoding {
    name: "base32",
    alphabet: b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567",
    digit: |byte| match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'2'..=b'7' => Some(byte - b'2' + 26),
        _ => None,
    },
    bits: 5,
    group: 8,
};

fn is_line_break(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

impl Encoding {
    #[inline]
    pub(crate) fn encode(&self, data: &[u8]) -> Vec<u8> {
        let group_bytes = self.group * self.bits / 8;
        let mut out = Vec::with_capacity(data.len().div_ceil(group_bytes) * self.group);
        for chunk in data.chunks(group_bytes) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            let mut word = u64::from_be_bytes(word);
            for _ in 0..(chunk.len() * 8).div_ceil(self.bits) {
                out.push(self.alphabet[usize::from(word.to_be_bytes()[0] >> (8 - self.bits))]);
                word <<= self.bits;
            }
        }
        out.resize(out.len().next_multiple_of(self.group), b'=');
        out
    }

    /// Decodes digits up to the first byte that is neither one nor a line break.
    /// Returns the data, that byte's offset, and how many digits the last group has.
    fn read_digits(&self, text: &[u8]) -> (Vec<u8>, usize, usize) {
        let mut out = Vec::with_capacity(text.len() * self.bits / 8);
        let mut pending = 0_u16;
        let mut pending_bits = 0;
        let mut digits = 0;
        for (offset, &byte) in text.iter().enumerate().filter(|(_, byte)| !is_line_break(**byte)) {
            let Some(digit) = (self.digit)(byte) else { return (out, offset, digits % self.group) };
            pending = pending << self.bits | u16::from(digit);
            pending_bits += self.bits;
            digits += 1;
            if pending_bits >= 8 {
                pending_bits -= 8;
                out.push((pending >> pending_bits).to_le_bytes()[0]);
            }
        }
        (out, text.len(), digits % self.group)
    }

    fn illegal(&self, offset: usize) -> String {
        format!("illegal {} data at input byte {offset}", self.name)
    }
}

pub(crate) fn decode64(text: &[u8]) -> Result<Vec<u8>, String> {
    let (data, stop, partial) = BASE64.read_digits(text);
    let after = |at: usize| (at + 1..text.len()).find(|&next| !is_line_break(text[next]));
    let error = match (text.get(stop), partial) {
        (None, 0) => None,
        (None, _) => Some(text.len() - partial),
        (Some(b'='), 2) => match after(stop) {
            None => Some(text.len()),
            Some(second) if text[second] == b'=' => after(second),
            Some(second) => Some(second - 1),
        },
        (Some(b'='), 3) => after(stop),
        _ => Some(stop),
    };
    error.map_or(Ok(data), |offset| Err(BASE64.illegal(offset)))
}

pub(crate) fn decode32(text: &[u8]) -> Result<Vec<u8>, String> {
    // Offsets do not count line breaks here, as they do in base 64.
    let text: Vec<u8> = text.iter().copied().filter(|&byte| !is_line_break(byte)).collect();
    let (data, stop, partial) = BASE32.read_digits(&text);
    let error = match text[stop..].split_first() {
        None => (partial > 0).then(|| text.len() - partial),
        Some((b'=', rest)) if partial >= 2 && rest.len() < 8 => match rest.get(..7 - partial) {
            None => Some(text.len()),
            Some(padding) => {
                let stray = padding.iter().position(|&byte| byte != b'=').map(|index| stop + index);
                stray.or(matches!(partial, 3 | 6).then_some(stop))
            }
        },
        Some(_) => Some(stop),
    };
    error.map_or(Ok(data), |offset| Err(BASE32.illegal(offset)))
}
