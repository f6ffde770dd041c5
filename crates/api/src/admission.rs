//! The admission policies that record and guard a resource's identity and its approvals, with no webhook to run.
//!
//! The guard decides; the recorder only saves people from writing the annotations themselves.

use serde::Serialize;
use serde_json::{Value, json};

use crate::GROUP;
use crate::annotations::{APPROVE, PRUNE, REQUESTER, REQUESTER_EXTRA, REQUESTER_GROUPS};

/// The name of the ValidatingAdmissionPolicy and of its binding.
pub const GUARD: &str = "windlass-guard";
/// The name of the MutatingAdmissionPolicy and of its binding.
pub const RECORDER: &str = "windlass-requester";
/// The guard refuses whatever carries this annotation, which lets a dry run prove that it is in force.
pub const PROBE: &str = "windlass.dev/guard-probe";

/// The resources that have `spec.approval`.
const APPROVABLE: [&str; 2] = ["releases", "servicegroups"];
/// Who deletes for the namespace controller and the garbage collector. The last is both of them, where controllers
/// have no accounts of their own. The removal of a CRD does not pass through admission.
const CONTROLLERS: [&str; 3] = [
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:kube-controller-manager",
];

/// The resources that act as someone.
const RESOURCES: [&str; 6] =
    ["chartoperators", "releases", "repositories", "servicegroups", "memberclusters", "clusterupgrades"];

/// The ValidatingAdmissionPolicy and its binding. Defaults are spelt out, so that the operator can tell
/// by equality that the live ones are these.
pub fn guard() -> [Value; 2] {
    let mut validations = vec![
        forbid(&format!("!('{PROBE}' in variables.marks)"), "this was a probe of the guard"),
        forbid(
            "!variables.specChanged || variables.account != '' || variables.recorded[0] != '' \
             || request.resource.resource == 'repositories'",
            "nobody is named to act as: set spec.serviceAccountName, or turn on the cluster's \
             MutatingAdmissionPolicy feature and apply `windlass manifests --api-only` again, so that the \
             requester is recorded for you",
        ),
        forbid(
            "variables.recorded[0] == '' \
             || (variables.recorded == variables.wasRecorded && (!variables.specChanged || variables.account != '')) \
             || variables.recordedIsCaller || variables.mayImpersonateAnyone",
            "the windlass.dev/requester annotations must name the user who makes this change, with their \
             groups and extra; or set spec.serviceAccountName",
        ),
        forbid(
            "!variables.specChanged || variables.account == '' \
             || request.userInfo.username == 'system:serviceaccount:' + variables.accountNamespace + ':' + variables.account \
             || authorizer.group('').resource('serviceaccounts').namespace(variables.accountNamespace)\
                .name(variables.account).check('impersonate').allowed()",
            "spec.serviceAccountName needs the right to impersonate that service account",
        ),
        forbid(
            "!variables.specChanged || request.resource.resource != 'chartoperators' \
             || (authorizer.group('apiextensions.k8s.io').resource('customresourcedefinitions').check('create').allowed() \
                 && authorizer.group(request.resource.group).resource(has(object.spec.chart) ? 'repositories' : 'packages')\
                    .namespace(object.spec.?chart.?namespace.orValue(object.spec.?package.?namespace.orValue('')))\
                    .name(object.spec.?chart.?repository.orValue(object.spec.?package.?name.orValue(''))).check('get').allowed())",
            "a ChartOperator needs the rights to create CustomResourceDefinitions, and to get its Repository or Package",
        ),
        forbid(
            "!variables.specChanged || request.resource.resource != 'chartoperators' \
             || (authorizer.group(object.spec.api.group).resource('*').check('patch').allowed() \
                 && (object.spec.api.?existing.orValue(false) \
                     || authorizer.group('apiextensions.k8s.io').resource('customresourcedefinitions').check('delete').allowed()))",
            "a ChartOperator needs the rights to patch everything in its API group and, unless api.existing is set, \
             to delete CustomResourceDefinitions",
        ),
        // Status says which records to believe, and `*` in a namespace's Role covers it.
        forbid(
            "request.?subResource.orValue('') != 'status' || (variables.account == '' && variables.wasRecorded[0] == '') \
             || (request.resource.resource != 'chartoperators' && variables.mayWriteAnyStatus) \
             || (variables.account == '' \
                 ? authorizer.group('').resource('users').name(variables.wasRecorded[0]) \
                 : authorizer.group('').resource('serviceaccounts').namespace(variables.accountNamespace)\
                   .name(variables.account)).check('impersonate').allowed()",
            "status is the operator's: writing it needs that right in all namespaces, or the right to \
             impersonate the resource's identity",
        ),
    ];
    validations.extend(approval_validations());
    let mut variables = variables();
    variables.extend(approval_variables());
    // A ChartOperator that names no namespace uses the account in any, which an empty one stands for.
    variables.push(variable(
        "accountNamespace",
        "object.spec.?serviceAccountNamespace.orValue(request.?namespace.orValue(''))",
    ));
    variables.push(variable("account", "object.spec.?serviceAccountName.orValue('')"));
    variables.push(variable(
        "recordedIsCaller",
        r"variables.callerFitsOnLines && variables.recorded[0] == variables.caller[0] && [1, 2].all(i,
          sets.equivalent(variables.recorded[i].split('\n') + [''], variables.caller[i].split('\n') + ['']))",
    ));
    let spec = json!({
        "failurePolicy": "Fail",
        "matchConstraints": constraints(&[writes(&["", "/status"]), rule(&["DELETE"], &APPROVABLE)]),
        "variables": variables,
        "validations": validations,
    });
    [
        object("v1", "ValidatingAdmissionPolicy", GUARD, &spec),
        object(
            "v1",
            "ValidatingAdmissionPolicyBinding",
            GUARD,
            &json!({"policyName": GUARD, "validationActions": ["Deny"]}),
        ),
    ]
}

/// Refuses a creation or an update. A deletion has no new object to judge.
fn forbid(unless: &str, message: &str) -> Value {
    validation(&format!("request.operation == 'DELETE' || ({unless})"), message)
}

fn validation(expression: &str, message: &str) -> Value {
    json!({"expression": expression, "message": message, "reason": "Forbidden"})
}

/// What needs the verb `approve`: an approval, and each way to do without one.
fn approval_validations() -> [Value; 5] {
    let is_not_asked = |annotation: &str| {
        format!(
            "variables.marks[?'{annotation}'].orValue('') in ['', variables.oldMarks[?'{annotation}'].orValue('')]"
        )
    };
    let controllers = CONTROLLERS.map(|user| format!("'{user}'")).join(", ");
    [
        forbid(
            &format!(
                "({} && (!variables.wasManual || variables.isManual)) || variables.mayApprove",
                is_not_asked(APPROVE)
            ),
            "approving a plan, or turning manual approval off, needs the RBAC verb approve",
        ),
        forbid(
            &format!("!variables.isManual || {} || variables.mayApprove", is_not_asked(PRUNE)),
            "deleting the retained data of a release with approval: Manual needs the RBAC verb approve",
        ),
        validation(
            &format!(
                "request.operation != 'DELETE' || !variables.isProtected \
                 || request.userInfo.username in [{controllers}] || variables.mayApprove"
            ),
            "deleting a deployed release with approval: Manual needs the RBAC verb approve, even if its objects \
             are to stay; a GitOps tool that prunes it needs that verb too",
        ),
        // The garbage collector deletes a resource whose owners do not exist.
        forbid(
            "!variables.isProtected || object.metadata.?ownerReferences.orValue([]).all(owner, \
               oldObject.metadata.?ownerReferences.orValue([]).exists(known, known.uid == owner.uid \
                 && known.apiVersion == owner.apiVersion && known.kind == owner.kind && known.name == owner.name)) \
             || variables.mayApprove",
            "giving an owner to a deployed release with approval: Manual needs the RBAC verb approve, since it is \
             deleted with its owner",
        ),
        forbid(
            &format!(
                "!variables.isProtected || {} || variables.mayWriteAnyStatus || variables.mayApprove",
                has_deployed("object")
            ),
            "marking a release with approval: Manual as never deployed needs the RBAC verb approve",
        ),
    ]
}

fn approval_variables() -> [Value; 5] {
    [
        variable("isManual", "object.spec.?approval.orValue('') == 'Manual'"),
        variable("wasManual", "oldObject != null && oldObject.spec.?approval.orValue('') == 'Manual'"),
        variable(
            "isProtected",
            &format!(
                "variables.wasManual && !has(oldObject.metadata.deletionTimestamp) && {}",
                has_deployed("oldObject")
            ),
        ),
        // The request itself names no object if it deletes a collection.
        variable(
            "mayApprove",
            "authorizer.group(request.resource.group).resource(request.resource.resource)
             .namespace(request.?namespace.orValue(''))
             .name(oldObject == null ? request.?name.orValue('') : oldObject.metadata.name).check('approve').allowed()",
        ),
        variable(
            "mayWriteAnyStatus",
            "authorizer.group(request.resource.group).resource(request.resource.resource)
             .subresource('status').check('patch').allowed()",
        ),
    ]
}

/// Whether a revision has ever succeeded. An inventory with no history means that the release Secrets were deleted.
fn has_deployed(resource: &str) -> String {
    format!(
        "({resource}.?status.?deployed.hasValue() \
         || {resource}.?status.?history.orValue([]).exists(entry, entry.phase in ['Deployed', 'Superseded']) \
         || ({resource}.?status.?inventory.hasValue() && !{resource}.?status.?history.hasValue()))"
    )
}

/// Whether the refusal of a probe shows that the API server enforces policies, and so a guard that it holds.
///
/// Of several policies that refuse a request, it names one at random.
pub fn shows_enforcement(refusal: &str) -> bool {
    refusal.contains("ValidatingAdmissionPolicy '")
}

/// The MutatingAdmissionPolicy and its binding, in the API version that the cluster serves.
pub fn recorder(version: &str) -> [Value; 2] {
    let mut variables = variables();
    // An administrator's edit or restore must not raise a tenant's release to the administrator's rights.
    variables.push(variable(
        "record",
        "variables.specChanged && !variables.mayImpersonateAnyone ? variables.caller \
         : variables.recorded[0] != '' ? variables.recorded \
         : variables.wasRecorded[0] != '' ? variables.wasRecorded \
         : variables.specChanged ? variables.caller : variables.recorded",
    ));
    let set = |key: &str, index: usize| {
        let pointer = key.replace('/', "~1");
        format!(
            "(variables.record[{index}] == variables.recorded[{index}] ? [] : \
             [JSONPatch{{op: 'add', path: '/metadata/annotations/{pointer}', value: variables.record[{index}]}}])"
        )
    };
    let patch = format!(
        "(has(object.metadata.annotations) || variables.record[0] == '' ? [] : \
         [JSONPatch{{op: 'add', path: '/metadata/annotations', value: {{}}}}]) + {} + {} + {}",
        set(REQUESTER, 0),
        set(REQUESTER_GROUPS, 1),
        set(REQUESTER_EXTRA, 2),
    );
    // Before 1.34, the API server may check a mutation against the variables of any other policy, and then refuses
    // every request. Without a type, there is nothing to check.
    let patch = patch.replace("variables.", "dyn(variables).");
    let spec = json!({
        "failurePolicy": "Fail",
        "reinvocationPolicy": "IfNeeded",
        "matchConstraints": constraints(&[writes(&[""])]),
        "variables": variables,
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
    });
    [
        object(version, "MutatingAdmissionPolicy", RECORDER, &spec),
        object(version, "MutatingAdmissionPolicyBinding", RECORDER, &json!({"policyName": RECORDER})),
    ]
}

/// What both policies know. An identity is a list of three texts: user, groups and extra.
fn variables() -> Vec<Value> {
    let identity_in = |marks: &str| {
        format!(
            "['{REQUESTER}', '{REQUESTER_GROUPS}', '{REQUESTER_EXTRA}'].map(key, string({marks}[?key].orValue('')))"
        )
    };
    vec![
        variable("marks", "object.metadata.?annotations.orValue({})"),
        variable("oldMarks", "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"),
        variable("recorded", &identity_in("variables.marks")),
        variable("wasRecorded", &identity_in("variables.oldMarks")),
        variable("specChanged", "oldObject == null || object.spec != oldObject.spec"),
        variable("groups", "request.userInfo.?groups.orValue([])"),
        variable("extra", "request.userInfo.?extra.orValue({})"),
        // Kubernetes' own attributes describe one credential, and change with every token.
        variable(
            "caller",
            r"[request.userInfo.username, variables.groups.join('\n'),
              variables.extra.filter(key, !key.startsWith('authentication.kubernetes.io/'))
              .map(key, variables.extra[key].map(value, key + ' ' + value).join('\n')).join('\n')]",
        ),
        // A group named "a\nsystem:masters" would otherwise be read back as two.
        variable(
            "callerFitsOnLines",
            r"variables.groups.all(group, !group.contains('\n')) && variables.extra.all(key,
              !key.matches('\\s') && variables.extra[key].all(value, !value.contains('\n')))",
        ),
        variable(
            "mayImpersonateAnyone",
            "authorizer.group('').resource('users').check('impersonate').allowed() \
             && authorizer.group('').resource('groups').check('impersonate').allowed()",
        ),
    ]
}

fn variable(name: &str, expression: &str) -> Value {
    json!({"name": name, "expression": expression.lines().map(str::trim).collect::<Vec<_>>().join(" ")})
}

fn constraints(rules: &[Value]) -> Value {
    json!({"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}, "resourceRules": rules})
}

/// The creations and updates of these parts of every resource that acts as someone.
fn writes(parts: &[&str]) -> Value {
    let resources: Vec<_> =
        parts.iter().flat_map(|part| RESOURCES.map(|whole| format!("{whole}{part}"))).collect();
    rule(&["CREATE", "UPDATE"], &resources)
}

fn rule(operations: &[&str], resources: &[impl Serialize]) -> Value {
    json!({
        "apiGroups": [GROUP],
        "apiVersions": ["*"],
        "operations": operations,
        "resources": resources,
        "scope": "*",
    })
}

fn object(version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    json!({
        "apiVersion": format!("admissionregistration.k8s.io/{version}"),
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deletion_of_every_kind_with_approval_is_guarded() {
        let approval = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/approval";
        let crds = crate::crds();

        let with_approval = crds.iter().filter(|crd| crd.pointer(approval).is_some());

        let plurals: Vec<_> = with_approval.map(|crd| &crd["spec"]["names"]["plural"]).collect();
        assert_eq!(plurals, APPROVABLE);
    }
}
