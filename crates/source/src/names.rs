//! Derives valid Kubernetes names from chart names and versions, which may be any text.

use crate::Digest;

const LABEL_LENGTH: usize = 63;
const NAME_LENGTH: usize = 253;
/// Precedes a hash. Text that contains this separator is always hashed, so no two texts share a name.
const HASH_SEPARATOR: &str = "--";

/// The name of a Repository's Chart or, with `None`, of a Chart made of Packages. Only the former has a dot.
pub fn chart(repository: Option<&str>, chart: &str) -> String {
    let chart = label(chart);
    let Some(repository) = repository else { return chart };
    let fits = repository.len() < NAME_LENGTH - LABEL_LENGTH && !repository.contains(HASH_SEPARATOR);
    if fits { format!("{repository}.{chart}") } else { format!("{}.{chart}", hashed(repository)) }
}

/// The name that a Package gets unless another is asked for.
pub fn package(name: &str, version: &str) -> String {
    let text = format!("{name}-{version}");
    if text.len() <= NAME_LENGTH && text.split('.').all(is_label) { text } else { hashed(&text) }
}

/// Turns `text` into a valid label value, which can also be one part of a name.
pub fn label(text: &str) -> String {
    if is_label(text) { text.to_owned() } else { hashed(text) }
}

fn is_label(text: &str) -> bool {
    (1..=LABEL_LENGTH).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && text.trim_matches('-') == text
        && !text.contains(HASH_SEPARATOR)
}

fn hashed(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    stem.truncate(48);
    let stem = Some(stem.trim_end_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("x");
    format!("{stem}{HASH_SEPARATOR}{}", &Digest::of(text).hex()[..12])
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn ordinary_names_stay_readable() {
        assert_eq!(chart(Some("public"), "podinfo"), "public.podinfo");
        assert_eq!(chart(None, "shop"), "shop");
        assert_eq!(package("shop", "1.2.3-rc.1"), "shop-1.2.3-rc.1");
        assert!(package("shop", "1.2.3+b7").starts_with("shop-1-2-3-b7--"));
    }

    #[test]
    fn different_charts_get_different_valid_names() {
        let long = "r".repeat(253);
        let repositories = [None, Some("a"), Some("a-b"), Some("a.b"), Some(&*long), Some(&long[1..])];
        let charts = ["c", "C", "b-c", "b.c", "b_c", "-", "图表", &long, &hashed("C")];
        let mut seen = HashSet::new();

        for (repository, name) in repositories.into_iter().flat_map(|from| charts.map(|name| (from, name))) {
            let name = chart(repository, name);
            assert!(name.len() <= NAME_LENGTH, "{name}");
            assert!(name.split('.').all(|part| is_label(&part.replace(HASH_SEPARATOR, "-"))), "{name}");
            assert!(seen.insert(name.clone()), "{name}");
        }
    }
}
