//! Volumes: named ones become claims, absolute paths stay on the node, and the rest are empty directories.

use std::collections::{BTreeMap, HashSet};

use windlass_api::service_group::{Claim, Service, Volume};

use super::syntax;
use crate::field::Field;
use crate::{Remark, parts};

/// The project's named volumes.
pub(super) struct Claims<'a> {
    declared: BTreeMap<&'a str, Field<'a>>,
    /// With the service that mounted each first.
    used: BTreeMap<&'a str, (Claim, String)>,
}

#[derive(Clone, Copy)]
enum Origin<'a> {
    Named(&'a str),
    Anonymous,
    Path(&'a str),
    Memory,
}

impl<'a> Claims<'a> {
    pub(super) fn declared_in(root: &Field<'a>) -> Result<Self, Remark> {
        Ok(Self { declared: root.entries_of("volumes")?.into_iter().collect(), used: BTreeMap::new() })
    }

    pub(super) fn into_used(self) -> Vec<Claim> {
        for (_, unused) in self.declared.iter().filter(|(name, _)| !self.used.contains_key(*name)) {
            if !unused.node.get("external").is_some_and(|external| external.is_read.get()) {
                unused.leave_out("no service mounts it");
            }
        }
        self.used.into_values().map(|(claim, _)| claim).collect()
    }

    /// Of two at one path, the later counts.
    pub(super) fn volumes(&mut self, service: &Service, source: &Field<'a>) -> Result<Vec<Volume>, Remark> {
        let mut volumes = Vec::new();
        for entry in source.items_of("volumes") {
            let mount = if entry.is_mapping() { long(&entry)? } else { Some(short(&entry)?) };
            if let Some((origin, volume)) = mount {
                volumes.extend(self.attach(origin, volume, service, &entry)?);
            }
        }
        for entry in source.items_of("tmpfs") {
            volumes.push(tmpfs(&entry)?);
        }
        if let Some(bytes) = source.read("shm_size", syntax::bytes)? {
            volumes.push(Volume {
                memory: true,
                size_limit: Some(parts::size(bytes)),
                ..mounted_at("/dev/shm", source)?
            });
        }
        let mut paths = HashSet::new();
        volumes.reverse();
        volumes.retain(|volume| paths.insert(volume.mount_path.clone()));
        volumes.reverse();
        Ok(volumes)
    }

    fn attach(
        &mut self,
        origin: Origin<'a>,
        mut volume: Volume,
        service: &Service,
        entry: &Field,
    ) -> Result<Option<Volume>, Remark> {
        match origin {
            Origin::Memory => volume.memory = true,
            Origin::Anonymous => {
                entry.warn("it starts empty, whatever the image has there, and goes with its pod");
            }
            Origin::Path(path) if path.starts_with('/') => {
                entry.warn("it is a path on whichever node runs the pod, which the cluster must allow");
                volume.host_path = Some(path.to_owned());
            }
            Origin::Path(_) => {
                entry.leave_out(
                    "a path on this machine is not portable; put the files in the image or a ConfigMap",
                );
                return Ok(None);
            }
            Origin::Named(name) => match self.external(name, entry)? {
                Some(existing) => volume.existing_claim = Some(existing),
                None => volume.claim = Some(self.claim(name, service, entry)),
            },
        }
        Ok(Some(volume))
    }

    fn external(&self, name: &str, entry: &Field) -> Result<Option<String>, Remark> {
        let undeclared = || entry.remark(format!("the volume {name} is not among the top-level volumes"));
        let declared = self.declared.get(name).ok_or_else(undeclared)?;
        let Some(external) = declared.mapping()?.get("external") else { return Ok(None) };
        if !external.is_mapping() && !external.switch()? {
            return Ok(None);
        }
        let given = external.get("name").or_else(|| declared.get("name"));
        let claim = parts::dns_label(given.as_ref().map_or(Ok(name), Field::text)?);
        declared.warn(format!("the PersistentVolumeClaim {claim} must exist where the services run"));
        Ok(Some(claim))
    }

    fn claim(&mut self, name: &'a str, service: &Service, entry: &Field) -> String {
        let new = || (Claim { name: parts::dns_label(name), ..Claim::default() }, service.name().to_owned());
        let (claim, first) = self.used.entry(name).or_insert_with(new);
        parts::share_if_needed(claim, service, entry);
        if first != service.name() {
            entry.warn(format!(
                "{first} mounts it too: run both on one node, or make the claim ReadWriteMany"
            ));
        }
        claim.name.clone()
    }
}

fn mounted_at(target: &str, entry: &Field) -> Result<Volume, Remark> {
    if !target.starts_with('/') {
        return Err(entry.remark("the path in the container must be absolute"));
    }
    let path = Some(target.trim_end_matches('/')).filter(|path| !path.is_empty()).unwrap_or("/");
    Ok(Volume { mount_path: Some(path.to_owned()), ..Volume::default() })
}

/// `[SOURCE:]TARGET[:OPTIONS]`
fn short<'a>(entry: &Field<'a>) -> Result<(Origin<'a>, Volume), Remark> {
    let text = entry.text()?.trim();
    // The colon of a drive letter separates nothing.
    let drive = match text.as_bytes() {
        [letter, b':', b'\\' | b'/', ..] if letter.is_ascii_alphabetic() && text[2..].contains(":/") => 2,
        _ => 0,
    };
    let (source, rest) = match text[drive..].split_once(':') {
        Some((source, rest)) if rest.starts_with('/') || !source.starts_with('/') => {
            (&text[..drive + source.len()], rest)
        }
        _ => ("", text),
    };
    let (target, options) = rest.split_once(':').unwrap_or((rest, ""));
    let mut volume = mounted_at(target, entry)?;
    for option in options.split(',') {
        match option {
            "ro" => volume.read_only = true,
            "rw" | "" => {}
            other => entry.warn(format!("the option {other} is not carried over")),
        }
    }
    let origin = match source {
        "" => Origin::Anonymous,
        _ if source.starts_with(['.', '~']) || source.contains(['/', '\\']) => Origin::Path(source),
        name => Origin::Named(name),
    };
    Ok((origin, volume))
}

fn long<'a>(entry: &Field<'a>) -> Result<Option<(Origin<'a>, Volume)>, Remark> {
    let source = entry.read("source", Field::text)?.filter(|source| !source.is_empty());
    let origin = match (entry.read("type", Field::text)?.unwrap_or("volume"), source) {
        ("volume", Some(name)) => Origin::Named(name),
        ("volume" | "bind", None) => Origin::Anonymous,
        ("bind", Some(path)) => Origin::Path(path),
        ("tmpfs", _) => Origin::Memory,
        _ => {
            entry.leave_out("only the types volume, bind and tmpfs are");
            return Ok(None);
        }
    };
    let volume = Volume {
        read_only: entry.is_on("read_only")?,
        sub_path: entry.at(&["volume", "subpath"]).as_ref().map(Field::text).transpose()?.map(str::to_owned),
        size_limit: entry.at(&["tmpfs", "size"]).as_ref().map(syntax::bytes).transpose()?.map(parts::size),
        ..mounted_at(entry.require("target")?.text()?, entry)?
    };
    Ok(Some((origin, volume)))
}

/// `TARGET[:OPTIONS]`
fn tmpfs(entry: &Field) -> Result<Volume, Remark> {
    let text = entry.text()?;
    let (target, options) = text.split_once(':').unwrap_or((text, ""));
    let mut volume = Volume { memory: true, ..mounted_at(target, entry)? };
    for option in options.split(',').filter(|option| !matches!(*option, "" | "rw")) {
        match option.strip_prefix("size=").and_then(syntax::bytes_in) {
            Some(bytes) => volume.size_limit = Some(parts::size(bytes)),
            None => entry.warn(format!("the option {option} is not carried over")),
        }
    }
    Ok(volume)
}
