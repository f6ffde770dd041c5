//! The annotations by which an instance says how its release is handled.

use std::time::Duration;

use serde_json::Value;
use windlass_cluster::Object;
use windlass_template::parse_duration;

pub(super) const PREFIX: &str = "helm.sdk.operatorframework.io/";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Annotations {
    pub(super) upgrade_force: bool,
    pub(super) rollback_force: bool,
    pub(super) uninstall_wait: bool,
    /// The error is the message for a condition.
    pub(super) reconcile_period: Result<Option<Duration>, String>,
}

impl Annotations {
    pub(super) fn of(instance: &Value) -> Self {
        let get = |name: &str| instance.annotation(&format!("{PREFIX}{name}"));
        let switch = |name: &str, default: bool| {
            let Some(value) = get(name) else { return default };
            parse_bool(value).unwrap_or_else(|| {
                tracing::info!(
                    annotation = format!("{PREFIX}{name}"),
                    value,
                    "Could not parse annotation as a boolean"
                );
                default
            })
        };
        let period = |text: &str| {
            parse_duration(text).ok_or_else(|| {
                format!(
                    "the annotation {PREFIX}reconcile-period is {text:.64?}, not a duration such as 90s or 5m"
                )
            })
        };
        Self {
            upgrade_force: switch("upgrade-force", false),
            rollback_force: switch("rollback-force", true),
            uninstall_wait: switch("uninstall-wait", false),
            reconcile_period: get("reconcile-period").map(period).transpose(),
        }
    }
}

/// Reads a boolean as Go does, in an annotation or a flag.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn all_set_to(value: &str) -> Annotations {
        let names = ["upgrade-force", "rollback-force", "uninstall-wait", "reconcile-period"];
        let annotations: Value = names.iter().map(|name| (format!("{PREFIX}{name}"), value)).collect();
        Annotations::of(&json!({"metadata": {"annotations": annotations}}))
    }

    #[test]
    fn a_switch_reads_as_in_go_and_anything_else_gives_its_default() {
        let switches = |annotations: Annotations| {
            [annotations.upgrade_force, annotations.rollback_force, annotations.uninstall_wait]
        };

        assert_eq!(switches(all_set_to("T")), [true; 3]);
        assert_eq!(switches(all_set_to("FALSE")), [false; 3]);
        assert_eq!(switches(all_set_to("yes")), [false, true, false]);
    }

    #[test]
    fn a_period_reads_as_in_go() {
        assert_eq!(all_set_to("0").reconcile_period, Ok(Some(Duration::ZERO)));
        assert_eq!(all_set_to("1.5m").reconcile_period, Ok(Some(Duration::from_secs(90))));
        assert!(all_set_to("1d").reconcile_period.is_err());
    }
}
