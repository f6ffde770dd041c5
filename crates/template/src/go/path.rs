//! Go's `path` package.

pub(crate) fn clean(path: &[u8]) -> Vec<u8> {
    let rooted = path.starts_with(b"/");
    let mut kept: Vec<&[u8]> = Vec::new();
    for part in path.split(|&byte| byte == b'/') {
        match part {
            b"" | b"." => {}
            b".." if kept.last().is_some_and(|last| last != b"..") => drop(kept.pop()),
            b".." if rooted => {}
            _ => kept.push(part),
        }
    }
    let joined = kept.join(&b'/');
    match (rooted, joined.is_empty()) {
        (true, _) => [b"/", &*joined].concat(),
        (false, true) => b".".into(),
        (false, false) => joined,
    }
}

pub(crate) fn base(path: &[u8]) -> &[u8] {
    let fallback: &[u8] = if path.is_empty() { b"." } else { b"/" };
    path.rsplit(|&byte| byte == b'/').find(|part| !part.is_empty()).unwrap_or(fallback)
}

pub(crate) fn dir(path: &[u8]) -> Vec<u8> {
    clean(&path[..memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)])
}

pub(crate) fn extension(path: &[u8]) -> &[u8] {
    memchr::memrchr2(b'.', b'/', path).filter(|&at| path[at] == b'.').map_or(&[], |dot| &path[dot..])
}
