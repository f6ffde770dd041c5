//! A chart as a tar file. The target fixes its checksums and compresses it, so that mutations reach the loader.

#![no_main]

use std::io::Read;

use flate2::{Compression, read::GzEncoder};
use windlass_chart::{Chart, UserValues};

const BLOCK: usize = 512;
const CHECKSUM: std::ops::Range<usize> = 148..156;
const MAGIC: usize = 257;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut tar = input.to_vec();
    for header in tar.chunks_exact_mut(BLOCK).filter(|block| block[MAGIC..].starts_with(b"ustar")) {
        header[CHECKSUM].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[CHECKSUM].copy_from_slice(format!("{sum:06o}\0 ").as_bytes());
    }
    let mut archive = Vec::new();
    GzEncoder::new(&*tar, Compression::none()).read_to_end(&mut archive).expect("reading from memory");

    let Ok(chart) = Chart::from_archive(&archive) else { return };
    assert!(Chart::from_archive(&chart.pack()).is_ok(), "what loads must load again once packed");
    let _ = chart.record();
    windlass_fuzz::render_chart(&chart, &UserValues::default(), windlass_fuzz::dialect(input));
});
