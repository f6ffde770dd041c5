//! Reading resources from files, folders and standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;
use windlass_chart::Chart;
use windlass_cluster::Object;
use windlass_template::yaml;

use crate::{Error, ErrorKind, Upload, nearest};

/// The size of the largest file that is read.
pub const LARGEST: u64 = 64 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// The metadata that the API server sets. A file that was copied from a cluster has it, and it must not be applied.
const SERVER_SET_FIELDS: [&str; 5] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];

/// One object from a file. It has an `apiVersion`, a `kind` and a name, and no status.
#[derive(Clone)]
pub struct Document {
    /// The name of the object's file, for messages.
    pub source: String,
    /// The object.
    pub object: Value,
}

impl Document {
    /// A document that comes from no file.
    pub fn generated(object: Value) -> Self {
        Self { source: String::new(), object }
    }

    /// Adds the file's name to an error, unless the error is about the cluster rather than this object.
    pub fn locate_error(&self, error: Error) -> Error {
        let is_of_cluster =
            error.kind == ErrorKind::Unavailable && !error.message.contains(self.object.name());
        if self.source.is_empty() || is_of_cluster { error } else { error.within(&self.source) }
    }
}

/// The objects in some files and folders, in order; `-` is standard input.
///
/// A folder gives its `.yaml`, `.yml` and `.json` files at any depth, but for hidden ones, Kustomize's own and those
/// of charts.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Document>, Error> {
    read_where(paths, |_, _| true)
}

/// As [`read`], from the files that are wanted. `is_wanted` is given the path that led to a file, and the file.
pub fn read_where(
    paths: &[PathBuf],
    mut is_wanted: impl FnMut(&Path, &Path) -> bool,
) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    for path in paths {
        if path.as_os_str() == "-" {
            documents.extend(read_from("standard input", Ok(io::stdin()))?);
            continue;
        }
        for file in files_at(path)?.into_iter().filter(|file| is_wanted(path, file)) {
            documents.extend(read_from(&file.display().to_string(), File::open(&file))?);
        }
    }
    Ok(documents)
}

/// The objects in YAML or JSON of any number of documents, however it is encoded.
pub fn parse(source: &str, bytes: &[u8]) -> Result<Vec<Document>, Error> {
    let malformed =
        |why: String| Error::invalid(why).hint("each document must be a Kubernetes object, in YAML or JSON");
    let text = yaml::decode(bytes).map_err(|error| malformed(format!("{source}: {error}")))?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    // Reading a document puts a line break after it.
    let text = text.strip_suffix('\n').unwrap_or(&text).to_owned();
    let whole = windlass_bundle::Document { source: source.to_owned(), text, kind: String::new() };
    let objects = whole.objects().map_err(|error| malformed(error.to_string()))?;
    let document = |mut object: Value| {
        if object.name().is_empty() {
            let problem = match object["metadata"]["name"] {
                Value::Bool(_) | Value::Number(_) => {
                    "has a metadata.name that YAML does not read as text: quote it"
                }
                _ => "has no metadata.name",
            };
            return Err(malformed(format!("{source}: a {} {problem}", object.kind())));
        }
        for field in ["labels", "annotations"] {
            if !matches!(object["metadata"][field], Value::Null | Value::Object(_)) {
                return Err(malformed(format!("{source}: the {field} of {} are not a map", object.name())));
            }
        }
        object.as_object_mut().map(|fields| fields.remove("status"));
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.retain(|key, _| !SERVER_SET_FIELDS.contains(&&**key));
        }
        Ok(Document { source: source.to_owned(), object })
    };
    objects.into_iter().map(document).collect()
}

/// A chart's folder or archive, as it would be pushed.
pub fn chart(path: &Path) -> Result<Upload, Error> {
    if !path.exists() {
        return Err(missing(path));
    }
    let unusable = |error: windlass_chart::Error| {
        Error::invalid(format!("{}: {error}", path.display())).hint("give a chart's folder or archive")
    };
    let bytes = if path.is_dir() {
        Chart::from_dir(path).map_err(unusable)?.pack()
    } else {
        // Loading the archive first enforces the size limits.
        Chart::from_archive_file(path).map_err(unusable)?;
        std::fs::read(path).map_err(|error| unreadable(&path.display().to_string(), &error))?
    };
    Upload::of_archive(bytes).map_err(unusable)
}

fn read_from(source: &str, input: io::Result<impl Read>) -> Result<Vec<Document>, Error> {
    let mut bytes = Vec::new();
    input
        .and_then(|input| input.take(LARGEST + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(source, &error))?;
    if bytes.len() as u64 > LARGEST {
        let message = format!("{source} is larger than the limit of {} MiB", LARGEST >> 20);
        return Err(Error::invalid(message).hint("split it into several files"));
    }
    parse(source, &bytes)
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.exists() {
        return Err(missing(path));
    }
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    if is_chart(path) {
        let hint = format!("`windlass deploy NAME {}` installs it", path.display());
        return Err(Error::invalid(format!("{} is a chart, and not a folder of resources", path.display()))
            .hint(hint));
    }
    let mut files = Vec::new();
    collect(path, &mut files).map_err(|error| unreadable(&path.display().to_string(), &error))?;
    Ok(files)
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut entries = folder.read_dir()?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if name.starts_with('.') || name.starts_with("kustomization.") || is_chart(&path) {
            continue;
        }
        // A link to a folder is not followed, since it may lead in a circle.
        if entry.file_type()?.is_dir() {
            collect(&path, files)?;
        } else if path.is_file()
            && name.rsplit_once('.').is_some_and(|(_, extension)| EXTENSIONS.contains(&extension))
        {
            files.push(path);
        }
    }
    Ok(())
}

pub(crate) fn is_chart(path: &Path) -> bool {
    path.join("Chart.yaml").is_file()
}

pub(crate) fn unreadable(source: &str, error: &io::Error) -> Error {
    Error::invalid(format!("cannot read {source}: {error}")).hint("check the path, and your right to read it")
}

/// The error for a path that does not exist. It suggests a similar name in the same folder.
pub fn missing(path: &Path) -> Error {
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let meant =
        nearest(&path.file_name().unwrap_or_default().to_string_lossy(), names.iter().map(String::as_str));
    Error::not_found(format!("there is no file or folder {:?}", path.display().to_string())).hint(match meant
    {
        Some(name) => format!("did you mean {:?}?", path.with_file_name(name).display().to_string()),
        None => "check the path".to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config_map(name: &str) -> String {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, uid: x}}\ndata:\n  text: |\n    é\n"
        )
    }

    #[test]
    fn a_file_gives_the_same_objects_however_it_is_saved() {
        let text = format!("---\n# nothing\n---\n{}", config_map("a"));
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let json = r#"{"kind": "List", "apiVersion": "v1", "items": [{"apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": "a"}, "data": {"text": "é\n"}, "status": {}}]}"#;

        for bytes in [text.as_bytes(), windows.as_bytes(), &wide, json.as_bytes()] {
            let objects: Vec<_> =
                parse("f", bytes).unwrap().into_iter().map(|document| document.object).collect();
            let expected = serde_json::json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"text": "é\n"}});
            assert_eq!(objects, [expected]);
        }
    }

    #[test]
    fn a_folder_gives_its_resource_files_in_order_and_nothing_else() {
        let root = tempfile::tempdir().unwrap();
        let resources = [("b.yml", config_map("b")), ("a/deep.YAML", config_map("a"))];
        let others =
            ["README.md", ".git/x.yaml", "kustomization.yaml", "chart/Chart.yaml", "chart/templates/x.yaml"];
        for (name, text) in resources.into_iter().chain(others.map(|name| (name, "{{ no".to_owned()))) {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        std::os::unix::fs::symlink(root.path(), root.path().join("loop")).unwrap();

        let documents = read(&[root.path().to_owned()]).unwrap();

        assert_eq!(documents.iter().map(|document| document.object.name()).collect::<Vec<_>>(), ["a", "b"]);
    }
}
