//! Paths and URLs. The `os` forms follow Unix everywhere, so that a chart renders the same on any system.

use super::{CallResult, Function};
use crate::exec::RenderState;
use crate::go::path;
use crate::go::url::Url;
use crate::{Dialect, Map, Str, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    function!("base" | "osBase", |text: &Str| path::base(text)),
    function!("dir" | "osDir", |text: &Str| path::dir(text)),
    function!("clean" | "osClean", |text: &Str| path::clean(text)),
    function!("ext" | "osExt", |text: &Str| path::extension(text)),
    function!("isAbs" | "osIsAbs", |text: &Str| text.starts_with(b"/")),
    function!("urlParse", |state: &RenderState, text: &Str| url_parts(&parse(text, state.dialect)?)),
    function!("urlJoin", |parts: &Map| join_url(parts)?.to_bytes()),
];

fn parse(text: &[u8], dialect: Dialect) -> CallResult<Url> {
    Ok(Url::parse(text, dialect).map_err(|cause| format!("unable to parse url: {cause}"))?)
}

fn url_parts(url: &Url) -> Map {
    Map::from_iter([
        ("scheme", &*url.scheme),
        ("userinfo", url.userinfo.as_deref().unwrap_or_default()),
        ("host", &url.host),
        ("hostname", url.hostname()),
        ("path", &url.path),
        ("query", &url.query),
        ("opaque", &url.opaque),
        ("fragment", &url.fragment),
    ])
}

fn join_url(parts: &Map) -> CallResult<Url> {
    let part = |key: &str| match parts.get(key) {
        None => Ok(Vec::new()),
        Some(Value::String(text)) => Ok(text.to_vec()),
        Some(other) => Err(format!("the {key} of a URL must be a string; got {}", other.go_type().name)),
    };
    let userinfo = match &*part("userinfo")? {
        [] => None,
        userinfo => parse(&[b"any://", userinfo, b"@host"].concat(), Dialect::default())?.userinfo,
    };
    Ok(Url {
        scheme: part("scheme")?,
        opaque: part("opaque")?,
        userinfo,
        host: part("host")?,
        path: part("path")?,
        query: part("query")?,
        fragment: part("fragment")?,
    })
}
