//! Reads a `.tgz` into memory. Nothing is written to disk, and links are not followed.

use std::io::{self, Read};

use flate2::bufread::MultiGzDecoder;

use super::{LoadBudget, too_large};
use crate::chart::File;
use crate::{Error, limits};

/// Room for the headers and padding of one entry.
const ENTRY_OVERHEAD: usize = 2048;

pub(crate) fn unpack(archive: &[u8], budget: &mut LoadBudget) -> Result<Vec<File>, Error> {
    if !archive.starts_with(b"\x1F\x8B\x08") {
        return Err(Error::chart("this is not a chart archive: it does not start as a gzip file does"));
    }
    // Long names and extended headers are read before they can be counted, so the stream has its own bound.
    let room = limits::CHART_BYTES - budget.bytes + (limits::FILES - budget.files) * ENTRY_OVERHEAD;
    let mut tar = tar::Archive::new(MultiGzDecoder::new(archive).take(room as u64));
    let files = entries(&mut tar, budget);
    let left = tar.into_inner().limit();
    if left == 0 {
        return Err(too_large());
    }
    let files = files?;
    // Unusually long headers count as content. Otherwise each subchart's archive would get the full room for headers
    // again.
    let counted: usize = files.iter().map(|file| file.data.len() + ENTRY_OVERHEAD).sum();
    let headers = (room - usize::try_from(left).unwrap_or(room)).saturating_sub(counted);
    budget.bytes = (budget.bytes + headers).min(limits::CHART_BYTES);
    Ok(files)
}

fn entries(tar: &mut tar::Archive<impl Read>, budget: &mut LoadBudget) -> Result<Vec<File>, Error> {
    let damaged = |error: io::Error| Error::chart(format!("the archive is damaged or cut short: {error}"));
    let mut files = Vec::new();
    let mut buffer = Vec::new();
    for entry in tar.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        let size = budget.take(&name, entry.size())?;
        let kind = entry.header().entry_type();
        if kind.is_dir() || kind.is_pax_global_extensions() || (name.ends_with('/') && size == 0) {
            continue;
        }
        let Some((_, path)) = name.split_once('/') else {
            return Err(Error::chart(format!("the archive holds {name:?} outside the chart's folder")));
        };
        if buffer.len() < size {
            buffer = vec![0; size];
        }
        entry.read_exact(&mut buffer[..size]).map_err(damaged)?;
        files.push(File::new(inner_path(path)?, &buffer[..size]));
    }
    Ok(files)
}

/// Normalises a path, and fails if the path leads outside the chart.
pub(crate) fn inner_path(path: &str) -> Result<String, Error> {
    let outside = || Error::chart(format!("the path {path:?} leads outside the chart"));
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop().ok_or_else(outside)?),
            _ => parts.push(part),
        }
    }
    let plain = parts.join("/");
    let has_drive = matches!(plain.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
    if path.starts_with(['/', '\\']) || plain.is_empty() || plain.starts_with("..") || has_drive {
        return Err(outside());
    }
    Ok(plain)
}
