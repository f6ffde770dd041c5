//! Cuts a file into documents at its `---` lines, without parsing, as Kubernetes' tools do.

use super::error::{Error, Mark, Stage};

/// Each document's text, with the number of lines before it. Only a comment may follow a `---`.
pub fn documents(text: &str) -> Result<Vec<(usize, &str)>, Error> {
    let count_lines = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count();
    let later_separators = memchr::memmem::find_iter(text.as_bytes(), b"\n---").map(|newline| newline + 1);
    let mut documents = Vec::new();
    let mut start = 0;
    let mut line = 0;
    for separator in text.starts_with("---").then_some(0).into_iter().chain(later_separators) {
        let document = &text[start..separator];
        documents.push((line, document));
        line += count_lines(document);
        start = text[separator..].find('\n').map_or(text.len(), |newline| separator + newline + 1);
        let rest = text[separator + 3..start].trim();
        if !rest.is_empty() && !rest.starts_with('#') {
            let problem = "only a comment may follow the document separator `---`";
            return Err(Error::new(Stage::Parse, Mark { line, column: 3 }, problem));
        }
        line += 1;
    }
    documents.push((line, &text[start..]));
    documents.retain(|(_, document)| !document.is_empty());
    Ok(documents)
}
