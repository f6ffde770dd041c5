//! Converts the settings of Helm's actions. Flux has separate settings for each action, and a Release has one set.
//! An adopted release is already installed, so the upgrade's settings are used.

use windlass_api::release::{CrdPolicy, OnFailure, ReleaseSpec};

use crate::Diagnostic;
use crate::field::Field;

const DEFAULT_HISTORY: u8 = 5;
const MAX_HISTORY: u8 = 100;
const ONE_SETTING: &str = "a Release has one setting for all actions, and takes the upgrade's";

/// Boolean settings that have no counterpart in a Release, each with what happens instead.
const UNSUPPORTED_SETTINGS: [(&str, &str); 9] = [
    ("disableWaitForJobs", "Jobs are awaited with the rest"),
    ("disableOpenAPIValidation", "the API server checks every object"),
    ("disableSchemaValidation", "values are checked against the chart's schema"),
    ("force", "name the kinds that may be replaced in `recreate`"),
    ("recreate", "pods restart only when their template changes"),
    ("preserveValues", "a revision has only the Release's values, so add those that `helm get values` shows"),
    ("cleanupOnFail", "only a rollback removes what a failed upgrade made"),
    ("keepHistory", "an uninstall removes the release Secrets"),
    ("enable", "tests run when asked for, with `windlass test`"),
];

pub(super) fn convert(source: &Field, spec: &mut ReleaseSpec) -> Result<(), Diagnostic> {
    let section = |key| source.read(key, |field| field.mapping().cloned());
    let install = section("install")?;
    let upgrade = section("upgrade")?;
    let rollback = section("rollback")?;
    let uninstall = section("uninstall")?;
    let test = section("test")?;

    spec.timeout = source.duration_at("timeout")?;
    spec.history_limit = Some(history_limit(source)?);
    spec.on_failure = Some(OnFailure::Keep);
    if let Some(upgrade) = &upgrade {
        spec.timeout = upgrade.duration_at("timeout")?.or(spec.timeout);
        spec.wait = upgrade.is_true("disableWait")?.then_some(false);
        spec.skip_hooks = upgrade.is_true("disableHooks")?;
        spec.on_failure = Some(if rolls_back(upgrade)? { OnFailure::Rollback } else { OnFailure::Keep });
    }
    if let Some(install) = &install {
        spec.create_namespace = install.is_true("createNamespace")?;
        // These keys need no warning: a Release always reuses a release name, and always retries a failed install.
        install.get("replace");
        install.at(&["strategy", "name"]);
        install
            .get("remediation")
            .inspect(|field| field.warn_unsupported("a failed install stays, and is tried again in place"));
    }
    spec.crds = Some(crds(install.as_ref(), upgrade.as_ref())?);

    for action in [&install, &rollback, &uninstall, &test].into_iter().flatten() {
        let differs = [
            ("timeout", action.duration_at("timeout")? != spec.timeout),
            ("disableWait", action.is_true("disableWait")? != spec.wait.is_some()),
            ("disableHooks", action.is_true("disableHooks")? != spec.skip_hooks),
        ];
        let differing =
            differs.into_iter().filter(|(_, differs)| *differs).filter_map(|(key, _)| action.get(key));
        differing.for_each(|field| field.warn_unsupported(ONE_SETTING));
    }
    for action in [&install, &upgrade, &rollback, &uninstall, &test].into_iter().flatten() {
        for (key, instead) in UNSUPPORTED_SETTINGS {
            action.if_true(key)?.inspect(|boolean| boolean.warn_unsupported(instead));
        }
        // This key needs no warning, because by default a Release does not adopt another release's objects.
        action.get("disableTakeOwnership");
        let client_side = action
            .get("serverSideApply")
            .filter(|field| matches!(field.node.text(), Some("false" | "disabled")));
        client_side.inspect(|field| field.warn_unsupported("objects are applied on the server"));
    }
    let propagation = uninstall.and_then(|uninstall| uninstall.get("deletionPropagation"));
    if let Some(other) = propagation.filter(|field| field.node.text() != Some("background")) {
        other.warn_unsupported("an uninstall deletes the objects' dependants too; see `deletionPolicy`");
    }
    let strategy = source.at(&["waitStrategy", "name"]).filter(|field| field.node.text() != Some("poller"));
    strategy.inspect(|field| field.warn_unsupported("readiness is judged by the rules of kstatus"));
    Ok(())
}

fn history_limit(source: &Field) -> Result<u8, Diagnostic> {
    let Some(field) = source.get("maxHistory") else { return Ok(DEFAULT_HISTORY) };
    let limit = u8::try_from(field.number::<i64>()?).ok().filter(|limit| (1..=MAX_HISTORY).contains(limit));
    Ok(limit.unwrap_or_else(|| {
        field.warn(format!("at most {MAX_HISTORY} revisions are kept"));
        MAX_HISTORY
    }))
}

/// Flux rolls back a failed upgrade only if it has retries, or if `remediateLastFailure` is set.
fn rolls_back(upgrade: &Field) -> Result<bool, Diagnostic> {
    let only_retries =
        upgrade.at(&["strategy", "name"]).is_some_and(|name| name.node.text() == Some("RetryOnFailure"));
    let Some(remediation) = upgrade.get("remediation") else { return Ok(false) };
    let retries = remediation.mapping()?.read("retries", Field::number::<i64>)?.unwrap_or_default();
    if let Some(field) = remediation.get("retries").filter(|_| retries > 0) {
        field.warn(
            "attempts are not counted: a transient error is retried indefinitely, and a terminal one never",
        );
    }
    if let Some(strategy) =
        remediation.get("strategy").filter(|strategy| strategy.node.text() != Some("rollback"))
    {
        strategy.warn_unsupported("a failed upgrade is rolled back, and never uninstalled");
    }
    let remediates_last = remediation.read("remediateLastFailure", Field::boolean)?;
    Ok(!only_retries && remediates_last.unwrap_or(retries != 0))
}

/// By default Flux creates CRDs in an install, and leaves them alone in an upgrade.
fn crds(install: Option<&Field>, upgrade: Option<&Field>) -> Result<CrdPolicy, Diagnostic> {
    let policy = |field: &Field| match field.text()? {
        "Skip" => Ok(CrdPolicy::Skip),
        "Create" => Ok(CrdPolicy::Create),
        "CreateReplace" => Ok(CrdPolicy::Upgrade),
        _ => Err(field.diagnostic("expected Skip, Create or CreateReplace")),
    };
    let [on_install, on_upgrade] =
        [install, upgrade].map(|action| action.and_then(|action| action.given("crds")));
    let skips = install.map(|install| install.is_true("skipCRDs")).transpose()?.unwrap_or_default();
    let at_install = on_install.as_ref().map(policy).transpose()?;
    let at_install = at_install.unwrap_or(if skips { CrdPolicy::Skip } else { CrdPolicy::Create });
    let chosen = match on_upgrade.as_ref().map(policy).transpose()? {
        None | Some(CrdPolicy::Skip) if at_install == CrdPolicy::Skip => CrdPolicy::Skip,
        None | Some(CrdPolicy::Skip) => CrdPolicy::Create,
        Some(policy) => policy,
    };
    for field in [on_install, on_upgrade].into_iter().flatten() {
        if policy(&field)? != chosen {
            field.warn(format!("a Release has one policy for CRDs, and this one has `crds: {chosen:?}`"));
        }
    }
    Ok(chosen)
}
