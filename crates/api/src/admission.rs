//! The admission policies that record and guard a resource's identity, with no webhook to run.
//!
//! The guard decides; the recorder only saves people from writing the annotations themselves.

use serde_json::{Value, json};

use crate::GROUP;
use crate::annotations::{APPROVE, REQUESTER, REQUESTER_EXTRA, REQUESTER_GROUPS};

/// The name of the ValidatingAdmissionPolicy and of its binding.
pub const GUARD: &str = "windlass-guard";
/// The name of the MutatingAdmissionPolicy and of its binding.
pub const RECORDER: &str = "windlass-requester";
/// The guard refuses whatever carries this annotation, which lets a dry run prove that it is in force.
pub const PROBE: &str = "windlass.dev/guard-probe";

/// The resources that act as someone.
const RESOURCES: [&str; 6] =
    ["chartoperators", "releases", "repositories", "servicegroups", "memberclusters", "clusterupgrades"];

/// The ValidatingAdmissionPolicy and its binding. Defaults are spelt out, so that the operator can tell
/// by equality that the live ones are these.
pub fn guard() -> [Value; 2] {
    let forbid = |unless: &str, message: &str| json!({"expression": unless, "message": message, "reason": "Forbidden"});
    let validations = [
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
        forbid(
            &format!(
                "(variables.marks[?'{APPROVE}'].orValue('') in ['', variables.oldMarks[?'{APPROVE}'].orValue('')] \
                 && (oldObject == null || oldObject.spec.?approval.orValue('') != 'Manual' \
                 || object.spec.?approval.orValue('') == 'Manual')) \
                 || authorizer.requestResource.check('approve').allowed()"
            ),
            "approving a plan, or turning manual approval off, needs the RBAC verb approve",
        ),
        // Status says which records to believe, and `*` in a namespace's Role covers it.
        forbid(
            "request.?subResource.orValue('') != 'status' || (variables.account == '' && variables.wasRecorded[0] == '') \
             || (request.resource.resource != 'chartoperators' \
                 && authorizer.group(request.resource.group).resource(request.resource.resource)\
                    .subresource('status').check('patch').allowed()) \
             || (variables.account == '' \
                 ? authorizer.group('').resource('users').name(variables.wasRecorded[0]) \
                 : authorizer.group('').resource('serviceaccounts').namespace(variables.accountNamespace)\
                   .name(variables.account)).check('impersonate').allowed()",
            "status is the operator's: writing it needs that right in all namespaces, or the right to \
             impersonate the resource's identity",
        ),
    ];
    let mut variables = variables();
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
        "matchConstraints": constraints(&["", "/status"]),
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
        "matchConstraints": constraints(&[""]),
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

fn constraints(parts: &[&str]) -> Value {
    let resources: Vec<_> =
        parts.iter().flat_map(|part| RESOURCES.map(|whole| format!("{whole}{part}"))).collect();
    json!({
        "matchPolicy": "Equivalent",
        "namespaceSelector": {},
        "objectSelector": {},
        "resourceRules": [{
            "apiGroups": [GROUP],
            "apiVersions": ["*"],
            "operations": ["CREATE", "UPDATE"],
            "resources": resources,
            "scope": "*",
        }],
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
