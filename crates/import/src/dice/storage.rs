//! Converts `binds`, `volumes` and `shared_dir`.

use windlass_api::service_group::{AccessMode, Claim, Mount, Service, Volume};

use crate::field::Field;
use crate::{Diagnostic, common};

/// Erda's default and minimum size of a volume, in GiB.
const DEFAULT_SIZE: u32 = 20;
/// The limit that the ServiceGroup schema sets on `spec.claims`.
const MAX_CLAIMS: usize = 500;

/// A volume as the file asks for it.
#[derive(Default)]
struct VolumeRequest<'a> {
    name: Option<&'a str>,
    storage: Option<&'a str>,
    size: u32,
    path: &'a str,
    read_only: bool,
}

pub(super) fn add_volumes(
    service: &mut Service,
    source: &Field,
    claims: &mut Vec<Claim>,
) -> Result<(), Diagnostic> {
    for entry in source.items_of("binds") {
        service.volumes.extend(bind(&entry)?);
    }
    for entry in source.items_of("volumes") {
        let request = if entry.is_mapping() { long(&entry)? } else { short(entry.text()?) };
        let access_mode = match request.storage.unwrap_or("local").to_ascii_lowercase().as_str() {
            "local" | "dice-local" => AccessMode::ReadWriteOnce,
            "nfs" | "dice-nas" => AccessMode::ReadWriteMany,
            _ => return Err(entry.diagnostic("expected the storage local, nfs, DICE-LOCAL or DICE-NAS")),
        };
        if access_mode == AccessMode::ReadWriteMany {
            entry.warn("its claim is ReadWriteMany: set a storageClassName that offers that");
        }
        // The claim is named after its path and not its index, so it keeps its data when the list is reordered.
        let last_step = request.path.rsplit('/').find(|step| !step.is_empty());
        let stem = common::dns_label(&format!(
            "{}-{}",
            service.name(),
            request.name.or(last_step).unwrap_or_default()
        ));
        let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
        let name = names.find(|name| claims.iter().all(|claim| claim.name != *name)).unwrap_or_default();
        let size = Some(common::size(u64::from(request.size.max(DEFAULT_SIZE)) << 30));
        let mut claim = Claim { name: name.clone(), size, access_mode, ..Claim::default() };
        common::share_if_needed(&mut claim, service, &entry);
        claims.push(claim);
        if claims.len() > MAX_CLAIMS {
            return Err(entry.diagnostic(format!("a group may have {MAX_CLAIMS} claims")));
        }
        let mount_path = Some(request.path.to_owned());
        let read_only = request.read_only;
        service.volumes.push(Volume { claim: Some(name), mount_path, read_only, ..Volume::default() });
    }
    Ok(())
}

/// `SOURCE:TARGET[:ro]`
fn bind(entry: &Field) -> Result<Option<Volume>, Diagnostic> {
    let (source, target, read_only) = match entry.text()?.split(':').collect::<Vec<_>>()[..] {
        [source, target] | [source, target, "rw"] => (source, target, false),
        [source, target, "ro"] => (source, target, true),
        _ => return Err(entry.diagnostic("expected SOURCE:TARGET, with :ro or :rw if you like")),
    };
    if !source.starts_with('/') || source.contains("{{") {
        entry.warn_unsupported("its source must be an absolute path, without Erda's template variables");
        return Ok(None);
    }
    entry.warn("it is a path on whichever node runs the pod, which the cluster must allow");
    let host_path = Some(source.to_owned());
    let mount_path = Some(target.to_owned());
    Ok(Some(Volume { host_path, mount_path, read_only, ..Volume::default() }))
}

/// `[NAME[~STORAGE]:]PATH`
fn short(text: &str) -> VolumeRequest<'_> {
    let Some((name, path)) = text.split_once(':') else {
        return VolumeRequest { path: text, ..VolumeRequest::default() };
    };
    let (name, storage) = name.split_once('~').map_or((name, None), |(name, storage)| (name, Some(storage)));
    VolumeRequest { name: Some(name), storage, path, ..VolumeRequest::default() }
}

fn long<'a>(entry: &Field<'a>) -> Result<VolumeRequest<'a>, Diagnostic> {
    Ok(VolumeRequest {
        name: None,
        storage: entry.get("type").or_else(|| entry.get("storage")).as_ref().map(Field::text).transpose()?,
        size: entry.read("size", Field::number)?.unwrap_or(0),
        path: entry.get("path").map_or_else(|| entry.require("targetPath"), Ok)?.text()?,
        read_only: entry.is_true("readOnly")?,
    })
}

/// Converts the mounts of a sidecar or an init container. A path that the main container also mounts uses the same
/// volume.
pub(super) fn share(
    service: &mut Service,
    container: &str,
    source: &Field,
) -> Result<Vec<Mount>, Diagnostic> {
    let mut mounts = Vec::new();
    for (index, entry) in source.items_of("shared_dir").iter().enumerate() {
        let main = Some(entry.require("main")?.text()?.to_owned());
        let position =
            service.volumes.iter().position(|volume| volume.mount_path == main).unwrap_or_else(|| {
                service.volumes.push(Volume { mount_path: main, ..Volume::default() });
                service.volumes.len() - 1
            });
        let name =
            service.volumes[position].name.get_or_insert_with(|| format!("{container}-{index}")).clone();
        mounts.push(Mount {
            name,
            mount_path: entry.require("sidecar")?.text()?.to_owned(),
            ..Mount::default()
        });
    }
    Ok(mounts)
}
