//! A watch's label selector, checked at start-up, since the API server would refuse every list with a bad one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

const MAX_WORD_LENGTH: usize = 63;
const MAX_PREFIX_LENGTH: usize = 253;

/// The selector as a request spells it. Null selects everything.
pub(super) fn to_query(written: serde_json::Value) -> Result<String, String> {
    let written: Option<LabelSelector> =
        serde_json::from_value(written).map_err(|error| error.to_string())?;
    let LabelSelector { match_labels, match_expressions } = written.unwrap_or_default();
    let labels = match_labels.into_iter().flatten().map(|(key, value)| term(&key, "In", &[value]));
    let expressions = match_expressions.into_iter().flatten().map(|expression| {
        term(&expression.key, &expression.operator, &expression.values.unwrap_or_default())
    });
    Ok(labels.chain(expressions).collect::<Result<Vec<_>, _>>()?.join(","))
}

fn term(key: &str, operator: &str, values: &[String]) -> Result<String, String> {
    if !is_key(key) {
        return Err(format!("{key:?} is not a label's key"));
    }
    if let Some(value) = values.iter().find(|value| !value.is_empty() && !is_word(value, MAX_WORD_LENGTH)) {
        return Err(format!("{value:?} is not a label's value"));
    }
    match (operator, values.is_empty()) {
        ("In", false) => Ok(format!("{key} in ({})", values.join(","))),
        ("NotIn", false) => Ok(format!("{key} notin ({})", values.join(","))),
        ("Exists", true) => Ok(key.to_owned()),
        ("DoesNotExist", true) => Ok(format!("!{key}")),
        ("In" | "NotIn", true) => Err(format!("{key}: {operator} needs values")),
        ("Exists" | "DoesNotExist", false) => Err(format!("{key}: {operator} takes no values")),
        _ => Err(format!("{key}: the operator {operator:?} is not In, NotIn, Exists or DoesNotExist")),
    }
}

fn is_key(key: &str) -> bool {
    let Some((prefix, name)) = key.split_once('/') else { return is_word(key, MAX_WORD_LENGTH) };
    is_word(name, MAX_WORD_LENGTH)
        && is_word(prefix, MAX_PREFIX_LENGTH)
        && !prefix.contains(|character: char| character == '_' || character.is_uppercase())
}

fn is_word(text: &str, max_length: usize) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    text.len() <= max_length
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|character| is_plain(character) || "-_.".contains(character))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_selector_has_a_term_for_each_label_and_expression() {
        let written = json!({"matchLabels": {"a.io/tier": "gold"}, "matchExpressions": [
            {"key": "zone", "operator": "NotIn", "values": ["a", "b"]},
            {"key": "paused", "operator": "DoesNotExist"},
        ]});
        assert_eq!(to_query(written).unwrap(), "a.io/tier in (gold),zone notin (a,b),!paused");
    }

    #[test]
    fn a_key_has_a_name_and_at_most_one_prefix_in_lower_case() {
        assert!(["Tier_1", "a.io/Tier"].into_iter().all(is_key));
        assert!(!["", "/tier", "a.io/", "A.io/tier", "a/b/c", "a,b"].into_iter().any(is_key));
    }
}
