//! Gzip for texts that start alike, whose start is compressed only once. The result is one ordinary gzip member.

use flate2::{Compress, Compression, Crc, FlushCompress, Status};
use parking_lot::Mutex;

/// Deflate, with no name and no time, from an unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// Setting up a compressor costs more than compressing the rest of a small release.
static SPARE: Mutex<Option<Compress>> = Mutex::new(None);

pub(super) struct CompressedPrefix {
    /// Whole blocks, none of them the last, so that any others can follow.
    blocks: Box<[u8]>,
    crc: Crc,
}

impl CompressedPrefix {
    pub(super) fn of(text: &[u8]) -> Self {
        let mut crc = Crc::new();
        crc.update(text);
        Self { blocks: deflate(text, FlushCompress::Sync).into(), crc }
    }

    pub(super) fn followed_by(&self, rest: &[u8]) -> Vec<u8> {
        let last_blocks = deflate(rest, FlushCompress::Finish);
        let mut crc = Crc::new();
        crc.combine(&self.crc);
        crc.update(rest);
        [&HEADER[..], &self.blocks, &last_blocks, &crc.sum().to_le_bytes(), &crc.amount().to_le_bytes()]
            .concat()
    }
}

fn deflate(text: &[u8], ending: FlushCompress) -> Vec<u8> {
    let spare = SPARE.lock().take();
    let mut compressor = spare.unwrap_or_else(|| Compress::new(Compression::default(), false));
    let mut blocks = Vec::new();
    let mut unread = text;
    loop {
        blocks.reserve(text.len() / 4 + 64);
        let status =
            compressor.compress_vec(unread, &mut blocks, ending).expect("any bytes can be compressed");
        unread = &text[usize::try_from(compressor.total_in()).expect("the text is in memory")..];
        // A flush is complete only if it has left room.
        let is_flushed =
            ending == FlushCompress::Sync && unread.is_empty() && blocks.len() < blocks.capacity();
        if is_flushed || status == Status::StreamEnd {
            break;
        }
    }
    compressor.reset();
    *SPARE.lock() = Some(compressor);
    blocks
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use flate2::read::GzDecoder;

    use super::*;
    use crate::digest::sha256;

    #[test]
    fn a_start_and_any_rest_unpack_to_both() {
        let noise: String = (0..4000_u32).map(|index| sha256(&index.to_be_bytes())).collect();
        let repeats = "ab".repeat(70_000);
        let short = (0..400).map(|length| &noise[..length]);
        let texts = ["", "a", &repeats, &noise];
        // Each short one fills the buffer to another byte.
        for first in texts.into_iter().chain(short) {
            let start = CompressedPrefix::of(first.as_bytes());
            for rest in [first, "", texts[first.len() % 3]] {
                let mut unpacked = String::new();
                GzDecoder::new(&start.followed_by(rest.as_bytes())[..])
                    .read_to_string(&mut unpacked)
                    .unwrap();
                assert!(unpacked == [first, rest].concat(), "{} and {} bytes", first.len(), rest.len());
            }
        }
    }
}
