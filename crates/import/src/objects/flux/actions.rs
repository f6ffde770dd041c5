//! Flux has settings for each of Helm's actions, and a Release has one set. A release that is taken over is
//! installed already, so those of the upgrade count.

use windlass_api::release::{CrdPolicy, OnFailure, ReleaseSpec};

use crate::Remark;
use crate::field::Field;

const USUAL_HISTORY: u8 = 5;
const LONGEST_HISTORY: u8 = 100;
const ONE_SETTING: &str = "a Release has one setting for all actions, and takes the upgrade's";

/// Switches that have no counterpart, each with what happens instead.
const LOST_SWITCHES: [(&str, &str); 9] = [
    ("disableWaitForJobs", "Jobs are awaited with the rest"),
    ("disableOpenAPIValidation", "the API server checks every object"),
    ("disableSchemaValidation", "values are checked against the chart's schema"),
    ("force", "name the kinds that may be replaced in `recreate`"),
    ("recreate", "pods restart only when their template changes"),
    ("preserveValues", "a revision has only the Release's values, so add those that `helm get values` shows"),
    ("cleanupOnFail", "only a rollback removes what a failed upgrade made"),
    ("keepHistory", "an uninstall removes the records"),
    ("enable", "tests run when asked for, with `windlass test`"),
];

pub(super) fn carry(source: &Field, spec: &mut ReleaseSpec) -> Result<(), Remark> {
    let section = |key| source.read(key, |it| it.mapping().cloned());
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
        spec.wait = upgrade.is_on("disableWait")?.then_some(false);
        spec.skip_hooks = upgrade.is_on("disableHooks")?;
        spec.on_failure = Some(if rolls_back(upgrade)? { OnFailure::Rollback } else { OnFailure::Keep });
    }
    if let Some(install) = &install {
        spec.create_namespace = install.is_on("createNamespace")?;
        // A name is always used again, and a failed install is always tried again.
        install.get("replace");
        install.at(&["strategy", "name"]);
        install
            .get("remediation")
            .inspect(|it| it.leave_out("a failed install stays, and is tried again in place"));
    }
    spec.crds = Some(crds(install.as_ref(), upgrade.as_ref())?);

    for action in [&install, &rollback, &uninstall, &test].into_iter().flatten() {
        let differs = [
            ("timeout", action.duration_at("timeout")? != spec.timeout),
            ("disableWait", action.is_on("disableWait")? != spec.wait.is_some()),
            ("disableHooks", action.is_on("disableHooks")? != spec.skip_hooks),
        ];
        let differing =
            differs.into_iter().filter(|(_, differs)| *differs).filter_map(|(key, _)| action.get(key));
        differing.for_each(|field| field.leave_out(ONE_SETTING));
    }
    for action in [&install, &upgrade, &rollback, &uninstall, &test].into_iter().flatten() {
        for (key, instead) in LOST_SWITCHES {
            action.switched_on(key)?.inspect(|switch| switch.leave_out(instead));
        }
        // A Release takes no object from another unless it is told to.
        action.get("disableTakeOwnership");
        let client_side =
            action.get("serverSideApply").filter(|it| matches!(it.node.text(), Some("false" | "disabled")));
        client_side.inspect(|it| it.leave_out("objects are applied on the server"));
    }
    let propagation = uninstall.and_then(|uninstall| uninstall.get("deletionPropagation"));
    if let Some(other) = propagation.filter(|it| it.node.text() != Some("background")) {
        other.leave_out("an uninstall deletes the objects' dependants too; see `deletionPolicy`");
    }
    let strategy = source.at(&["waitStrategy", "name"]).filter(|it| it.node.text() != Some("poller"));
    strategy.inspect(|it| it.leave_out("readiness is judged by the rules of kstatus"));
    Ok(())
}

fn history_limit(source: &Field) -> Result<u8, Remark> {
    let Some(field) = source.get("maxHistory") else { return Ok(USUAL_HISTORY) };
    let limit = u8::try_from(field.number::<i64>()?).ok().filter(|it| (1..=LONGEST_HISTORY).contains(it));
    Ok(limit.unwrap_or_else(|| {
        field.warn(format!("at most {LONGEST_HISTORY} revisions are kept"));
        LONGEST_HISTORY
    }))
}

/// Flux leaves a failed upgrade as it is, unless it has retries or is told to remedy the last failure.
fn rolls_back(upgrade: &Field) -> Result<bool, Remark> {
    let only_retries =
        upgrade.at(&["strategy", "name"]).is_some_and(|it| it.node.text() == Some("RetryOnFailure"));
    let Some(remediation) = upgrade.get("remediation") else { return Ok(false) };
    let retries = remediation.mapping()?.read("retries", Field::number::<i64>)?.unwrap_or_default();
    if let Some(field) = remediation.get("retries").filter(|_| retries > 0) {
        field.warn(
            "attempts are not counted: a fault that may pass is retried for ever, and another not at all",
        );
    }
    if let Some(strategy) = remediation.get("strategy").filter(|it| it.node.text() != Some("rollback")) {
        strategy.leave_out("a failed upgrade is rolled back, and never uninstalled");
    }
    let remedies_last = remediation.read("remediateLastFailure", Field::switch)?;
    Ok(!only_retries && remedies_last.unwrap_or(retries != 0))
}

/// By default Flux creates CRDs in an install, and leaves them alone in an upgrade.
fn crds(install: Option<&Field>, upgrade: Option<&Field>) -> Result<CrdPolicy, Remark> {
    let policy = |field: &Field| match field.text()? {
        "Skip" => Ok(CrdPolicy::Skip),
        "Create" => Ok(CrdPolicy::Create),
        "CreateReplace" => Ok(CrdPolicy::Upgrade),
        _ => Err(field.remark("expected Skip, Create or CreateReplace")),
    };
    let [on_install, on_upgrade] = [install, upgrade].map(|action| action.and_then(|it| it.given("crds")));
    let skips = install.map(|install| install.is_on("skipCRDs")).transpose()?.unwrap_or_default();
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
