//! Writes a chart as an archive.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::Chart;

const BLOCK: usize = 512;

impl Chart {
    /// The chart as a `.tgz` that Helm can load. The same files always give the same bytes.
    pub fn pack(&self) -> Vec<u8> {
        let mut files = Vec::from_iter(&self.sources);
        files.sort_by_key(|file| file.path != "Chart.yaml");
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        let written = files.iter().try_for_each(|file| {
            append(&mut gzip, &format!("{}/{}", self.metadata.name, file.path), &file.data)
        });
        // Writing to memory cannot fail.
        written
            .and_then(|()| gzip.write_all(&[0; 2 * BLOCK]))
            .and_then(|()| gzip.finish())
            .unwrap_or_default()
    }
}

/// Writes the name unchanged. `tar::Builder` would interpret the name as a path of this system, and might refuse it.
fn append(out: &mut impl Write, name: &str, data: &[u8]) -> io::Result<()> {
    let mut entry = |kind, name: &[u8], data: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name.iter_mut().zip(name).for_each(|(slot, byte)| *slot = *byte);
        header.set_entry_type(kind);
        header.set_mode(0o644);
        header.set_mtime(0);
        header.set_size(data.len() as u64);
        header.set_cksum();
        let padding = &[0; BLOCK][..data.len().next_multiple_of(BLOCK) - data.len()];
        [header.as_bytes(), data, padding].iter().try_for_each(|part| out.write_all(part))
    };
    if name.len() > tar::Header::new_gnu().as_old().name.len() {
        entry(tar::EntryType::GNULongName, b"././@LongLink", name.as_bytes())?;
    }
    entry(tar::EntryType::Regular, name.as_bytes(), data)
}
