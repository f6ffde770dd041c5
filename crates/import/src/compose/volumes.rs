//! Converts volumes. Named volumes become claims, absolute paths become host paths, and anonymous volumes and tmpfs
//! mounts become empty directories.

use std::collections::{BTreeMap, HashSet};

use windlass_api::service_group::{Claim, Service, Volume};

use super::syntax;
use crate::field::Field;
use crate::{Diagnostic, common};

/// The project's named volumes.
pub(super) struct Claims<'a> {
    declared: BTreeMap<&'a str, Field<'a>>,
    /// The claims in use, each with the name of the first service that mounted it.
    used: BTreeMap<&'a str, (Claim, String)>,
}

#[derive(Clone, Copy)]
enum MountSource<'a> {
    Named(&'a str),
    Anonymous,
    Path(&'a str),
    Memory,
}

impl<'a> Claims<'a> {
    pub(super) fn declared_in(root: &Field<'a>) -> Result<Self, Diagnostic> {
        Ok(Self { declared: root.entries_of("volumes")?.into_iter().collect(), used: BTreeMap::new() })
    }

    pub(super) fn into_used(self) -> Vec<Claim> {
        for (_, unused) in self.declared.iter().filter(|(name, _)| !self.used.contains_key(*name)) {
            if !unused.node.get("external").is_some_and(|external| external.is_read.get()) {
                unused.warn_unsupported("no service mounts it");
            }
        }
        self.used.into_values().map(|(claim, _)| claim).collect()
    }

    /// Converts a service's mounts. If two have the same path, the later one wins.
    pub(super) fn volumes(
        &mut self,
        service: &Service,
        source: &Field<'a>,
    ) -> Result<Vec<Volume>, Diagnostic> {
        let mut volumes = Vec::new();
        for entry in source.items_of("volumes") {
            let mount = if entry.is_mapping() { long(&entry)? } else { Some(short(&entry)?) };
            if let Some((mount_source, volume)) = mount {
                volumes.extend(self.attach(mount_source, volume, service, &entry)?);
            }
        }
        for entry in source.items_of("tmpfs") {
            volumes.push(tmpfs(&entry)?);
        }
        if let Some(bytes) = source.read("shm_size", syntax::bytes)? {
            volumes.push(Volume {
                memory: true,
                size_limit: Some(common::size(bytes)),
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
        mount_source: MountSource<'a>,
        mut volume: Volume,
        service: &Service,
        entry: &Field,
    ) -> Result<Option<Volume>, Diagnostic> {
        match mount_source {
            MountSource::Memory => volume.memory = true,
            MountSource::Anonymous => {
                entry.warn("it starts empty, whatever the image has there, and is deleted with its pod");
            }
            MountSource::Path(path) if path.starts_with('/') => {
                entry.warn("it is a path on whichever node runs the pod, which the cluster must allow");
                volume.host_path = Some(path.to_owned());
            }
            MountSource::Path(_) => {
                entry.warn_unsupported(
                    "a path on this machine is not portable; put the files in the image or a ConfigMap",
                );
                return Ok(None);
            }
            MountSource::Named(name) => match self.external(name, entry)? {
                Some(existing) => volume.existing_claim = Some(existing),
                None => volume.claim = Some(self.claim(name, service, entry)),
            },
        }
        Ok(Some(volume))
    }

    fn external(&self, name: &str, entry: &Field) -> Result<Option<String>, Diagnostic> {
        let undeclared = || entry.diagnostic(format!("the volume {name} is not among the top-level volumes"));
        let declared = self.declared.get(name).ok_or_else(undeclared)?;
        let Some(external) = declared.mapping()?.get("external") else { return Ok(None) };
        if !external.is_mapping() && !external.boolean()? {
            return Ok(None);
        }
        let given = external.get("name").or_else(|| declared.get("name"));
        let claim = common::dns_label(given.as_ref().map_or(Ok(name), Field::text)?);
        declared.warn(format!("the PersistentVolumeClaim {claim} must exist where the services run"));
        Ok(Some(claim))
    }

    fn claim(&mut self, name: &'a str, service: &Service, entry: &Field) -> String {
        let new = || (Claim { name: common::dns_label(name), ..Claim::default() }, service.name().to_owned());
        let (claim, first) = self.used.entry(name).or_insert_with(new);
        common::share_if_needed(claim, service, entry);
        if first != service.name() {
            entry.warn(format!(
                "{first} mounts it too: run both on one node, or make the claim ReadWriteMany"
            ));
        }
        claim.name.clone()
    }
}

fn mounted_at(target: &str, entry: &Field) -> Result<Volume, Diagnostic> {
    if !target.starts_with('/') {
        return Err(entry.diagnostic("the path in the container must be absolute"));
    }
    let path = Some(target.trim_end_matches('/')).filter(|path| !path.is_empty()).unwrap_or("/");
    Ok(Volume { mount_path: Some(path.to_owned()), ..Volume::default() })
}

/// `[SOURCE:]TARGET[:OPTIONS]`
fn short<'a>(entry: &Field<'a>) -> Result<(MountSource<'a>, Volume), Diagnostic> {
    let text = entry.text()?.trim();
    // The colon after a Windows drive letter is not a separator.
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
    let mount_source = match source {
        "" => MountSource::Anonymous,
        _ if source.starts_with(['.', '~']) || source.contains(['/', '\\']) => MountSource::Path(source),
        name => MountSource::Named(name),
    };
    Ok((mount_source, volume))
}

fn long<'a>(entry: &Field<'a>) -> Result<Option<(MountSource<'a>, Volume)>, Diagnostic> {
    let source = entry.read("source", Field::text)?.filter(|source| !source.is_empty());
    let mount_source = match (entry.read("type", Field::text)?.unwrap_or("volume"), source) {
        ("volume", Some(name)) => MountSource::Named(name),
        ("volume" | "bind", None) => MountSource::Anonymous,
        ("bind", Some(path)) => MountSource::Path(path),
        ("tmpfs", _) => MountSource::Memory,
        _ => {
            entry.warn_unsupported("only the types volume, bind and tmpfs are supported");
            return Ok(None);
        }
    };
    let volume = Volume {
        read_only: entry.is_true("read_only")?,
        sub_path: entry.at(&["volume", "subpath"]).as_ref().map(Field::text).transpose()?.map(str::to_owned),
        size_limit: entry.at(&["tmpfs", "size"]).as_ref().map(syntax::bytes).transpose()?.map(common::size),
        ..mounted_at(entry.require("target")?.text()?, entry)?
    };
    Ok(Some((mount_source, volume)))
}

/// `TARGET[:OPTIONS]`
fn tmpfs(entry: &Field) -> Result<Volume, Diagnostic> {
    let text = entry.text()?;
    let (target, options) = text.split_once(':').unwrap_or((text, ""));
    let mut volume = Volume { memory: true, ..mounted_at(target, entry)? };
    for option in options.split(',').filter(|option| !matches!(*option, "" | "rw")) {
        match option.strip_prefix("size=").and_then(syntax::bytes_in) {
            Some(bytes) => volume.size_limit = Some(common::size(bytes)),
            None => entry.warn(format!("the option {option} is not carried over")),
        }
    }
    Ok(volume)
}
