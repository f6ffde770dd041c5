//! Functions in combination: values that keep their Go types along a pipeline, and maps that share their parts.

use fastrand::Rng;
use windlass_template::Dialect;

use super::calls::argument;
use super::{compare, letter, pick};

/// A map whose few keys make it overlap with the next one.
fn map(rng: &mut Rng, depth: usize) -> String {
    #[rustfmt::skip]
    const LEAVES: &[&str] = &[
        "nil", "0", "1", "0.0", "false", "true", "\"\"", "\"x\"", "(list)", "(list 1)", "(list (dict))", "(rest (list))", "(dict)",
        "(splitList \",\" \"p\")", "(fromJson \"null\")",
    ];
    let entry = |rng: &mut Rng| {
        let value = if depth > 0 && rng.bool() { map(rng, depth - 1) } else { pick(rng, LEAVES).into() };
        format!(" \"{}\" {value}", pick(rng, &["a", "b", "c"]))
    };
    format!("(dict{})", (0..rng.usize(..5)).map(|_| entry(rng)).collect::<String>())
}

/// Each step changes one map from a later one or from a copy, so that none comes to contain itself.
fn change(rng: &mut Rng) -> String {
    let (target, source) =
        rng.choice([("$x", "$y"), ("$x", "$z"), ("$y", "$z"), ("$z", "(deepCopy $x)")]).unwrap();
    let key = pick(rng, &["a", "b", "c"]);
    let call = match rng.u8(..8) {
        0..3 => format!("merge {target} {source}"),
        3..5 => format!("mergeOverwrite {target} {source}"),
        5 => format!("mergeOverwrite (dict) {target} {}", map(rng, 1)),
        6 => format!("unset {target} \"{key}\""),
        _ => format!("set (ternary {target}.{key} {target} (kindIs \"map\" {target}.{key})) \"new\" 7"),
    };
    format!("{{{{ {call} | toJson }}}}")
}

#[test]
fn merged_maps_share_what_they_share_in_helm() {
    compare(Dialect::Helm4, 1500, |rng, _| {
        let [x, y, z] = [(); 3].map(|()| map(rng, 2));
        let changes: String = (0..rng.usize(1..4)).map(|_| change(rng)).collect();
        format!(
            "{{{{ $x := {x} }}}}{{{{ $y := {y} }}}}{{{{ $z := {z} }}}}{changes}{{{{ list $x $y $z | toJson }}}}"
        )
    });
}

#[rustfmt::skip]
const STAGES: &[&str] = &[
    "toYaml", "toYaml | fromYaml", "toYaml | fromYamlArray", "toJson", "toJson | fromJson", "toJson | fromJsonArray",
    "toJson | mustFromJson", "toRawJson", "toPrettyJson", "toString", "toStrings", "quote", "squote", "cat 1", "print", "printf \"%s\"",
    "printf \"%d\"", "printf \"%v\"", "int", "int64", "float64", "add 1", "mulf 1.5", "max 2", "ceil", "len", "not", "empty",
    "default 5", "default (list)", "coalesce nil", "required \"wanted\"", "list", "list 1", "dict \"k\"", "first", "last", "rest",
    "compact", "uniq", "reverse", "sortAlpha", "concat (list 1)", "append (list)", "has \"a\"", "chunk 2", "join \"-\"", "split \" \"",
    "splitList \" \"", "deepCopy", "merge (dict \"a\" 0)", "pluck \"a\"", "dig \"b\" \"c\" 0", "keys | sortAlpha", "kindOf", "typeOf",
    "eq 1", "eq \"a\"", "lt 1.5", "deepEqual (list)", "and 1", "or 0", "ternary 1 2", "trunc 3 | b64enc", "trim", "nindent 2", "upper",
    "urlquery", "atoi", "duration",
];

fn compare_pipelines(dialect: Dialect, count: usize) {
    compare(dialect, count, |rng, _| {
        let stages: Vec<_> = (0..rng.usize(2..5)).map(|_| pick(rng, STAGES)).collect();
        // No times: under `%d`, Go prints the address of their zone.
        let kind = letter(rng, "wcnnllmmbxd");
        let first = argument(rng, kind).replace("nil", ".Values.missing");
        format!(
            "{{{{ $r := {first} | {} }}}}{{{{ typeOf $r }}}} {{{{ $r }}}} {{{{ toYaml $r }}}}",
            stages.join(" | ")
        )
    });
}

#[test]
fn values_keep_their_types_along_a_pipeline_as_in_helm_4() {
    compare_pipelines(Dialect::Helm4, 4000);
}

#[test]
fn values_keep_their_types_along_a_pipeline_as_in_helm_3() {
    compare_pipelines(Dialect::Helm3, 1000);
}

#[test]
fn a_slice_shares_the_items_of_its_list() {
    compare(Dialect::Helm4, 300, |rng, _| {
        let [outer, inner] = [(); 2].map(|()| format!("{} {}", rng.u8(..3), rng.u8(1..7)));
        let parts = format!("{{{{ $part := slice $all {outer} }}}}{{{{ slice $part {inner} }}}}");
        format!(r#"{{{{ $all := splitList "" "edcba" }}}}{parts}{{{{ sortAlpha $part }}}}{{{{ $all }}}}"#)
    });
}
