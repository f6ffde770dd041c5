//! A chart is untrusted input: whatever it does ends in output or in a clear refusal.

use std::rc::Rc;

use windlass_template::{
    Dialect, Error, ErrorKind, Kind, Limits, Map, Object, Options, Renderer, Set, Template, Type, Value,
    function_names,
};

/// Small enough to reach quickly in a build without optimisation.
const SMALL: Limits = Limits { steps: 1_000_000, output: 1 << 20, memory: 4 << 20, depth: 500 };

const CYCLE: &str =
    r#"{{ $m := dict }}{{ $_ := set $m "self" $m }}{{ $n := dict }}{{ $_ := set $n "self" $n }}"#;
/// A list of 2^60 items that takes no memory.
const WIDE: &str =
    "{{ $m := list 1 }}{{ $n := list 1 }}{{ range 60 }}{{ $m = list $m $m }}{{ $n = list $n $n }}{{ end }}";
const DEEP: &str = r#"{{ $m := dict }}{{ $n := dict }}{{ range 30000 }}{{ $m = dict "a" $m }}{{ $n = dict "a" $n }}{{ end }}"#;

/// Everything that walks a whole value.
#[rustfmt::skip]
const WALKS: &[&str] = &[
    "$m", "print $m", "printf \"%#v\" $m", "quote $m", "toString $m", "toYaml $m", "toYamlPretty $m", "toJson $m", "toPrettyJson $m",
    "toToml $m", "deepCopy $m", "deepEqual $m $n", "has $m (list $n)", "uniq (list $m $n)", "join \"\" (list $m)", "dict $m 1",
    "html $m", "sortAlpha (list $m)",
];

/// Renders on a small stack, which only the engine's own care keeps from overflowing.
fn render(source: &str, limits: Limits) -> Result<Vec<u8>, Error> {
    let work = || crate::render_files(&[("main", source)], "", Options { limits, ..Options::default() });
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap())
        .map(|(text, _)| text)
}

#[track_caller]
fn assert_refused(source: &str, limits: Limits, cause: &str) {
    let Err(error) = render(source, limits) else { panic!("{source} renders") };
    assert!(error.kind() == ErrorKind::Limit && error.message().contains(cause), "{source}: {error}");
    assert!(!error.frames().is_empty(), "{source}: {error} has no place");
}

#[test]
fn a_huge_result_is_refused_before_it_is_made() {
    for call in ["until 2000000000", "untilStep 0 9223372036854775807 1", "seq 2000000000"] {
        assert_refused(
            &format!("{{{{ {call} }}}}"),
            Limits::default(),
            "more memory than the limit of 512 MiB",
        );
    }
    for call in [
        r#"repeat 2000000000 "x""#,
        r#"repeat 9223372036854775807 "xyz""#,
        r#"indent 2000000000 "x""#,
        "randAlpha 2000000000",
        "randBytes 2000000000",
        r#"repeat 20000 "x" | replace "x" (repeat 20000 "y")"#,
    ] {
        assert_refused(&format!("{{{{ {call} }}}}"), Limits::default(), "longer than the limit of 64 MiB");
    }
}

#[test]
fn endless_work_runs_out_of_steps() {
    for source in [
        "{{ range 9000000000000000000 }}{{ end }}",
        "{{ range until 1000 }}{{ range until 1000 }}{{ range until 1000 }}{{ end }}{{ end }}{{ end }}",
        r#"{{ define "a" }}{{ if lt . 60 }}{{ template "a" add1 . }}{{ template "a" add1 . }}{{ end }}{{ end }}{{ template "a" 0 }}"#,
        r#"{{ $s := repeat 100000 "x" }}{{ range 10000 }}{{ $_ := contains "y" $s }}{{ end }}"#,
        r#"{{ regexMatch "(x?){900}y" (repeat 2000 "x") }}"#,
        "{{ until 5000 | uniq }}",
        r#"{{ genPrivateKey "rsa" }}"#,
    ] {
        assert_refused(source, SMALL, "more than the limit of 1000000 steps");
    }
}

#[test]
fn growing_text_meets_the_limit_on_output() {
    for source in [
        r#"{{ range 2000 }}{{ repeat 1000 "x" }}{{ end }}"#,
        r#"{{ $s := "x" }}{{ range 60 }}{{ $s = print $s $s }}{{ end }}"#,
        r#"{{ $s := "\\" }}{{ range 60 }}{{ $s = quote $s }}{{ end }}"#,
        r#"{{ $s := "x" }}{{ range 200 }}{{ $s = b64enc $s }}{{ end }}"#,
        r#"{{ printf (repeat 100 "%999999[1]d") 1 }}"#,
        r#"{{ regexReplaceAll "" (repeat 2000 "x") (repeat 2000 "y") }}"#,
        r#"{{ until 2000 | join (repeat 2000 "y") }}"#,
    ] {
        assert_refused(source, SMALL, "longer than the limit of 1 MiB");
    }
}

#[test]
fn growing_values_meet_the_limit_on_memory() {
    for source in [
        "{{ $l := list 1 }}{{ range 60 }}{{ $l = concat $l $l }}{{ end }}",
        r#"{{ $m := dict }}{{ range $i := 1000 }}{{ $_ := set $m (print $i) (repeat 100000 "x") }}{{ end }}"#,
        r#"{{ $m := dict }}{{ range 100000 }}{{ $m = dict "next" $m }}{{ end }}"#,
        r#"{{ repeat 500000 "x" | splitList "" }}"#,
        r#"{{ repeat 100000 "{}," | printf "[%s1]" | fromJsonArray }}"#,
    ] {
        assert_refused(source, SMALL, "more memory than the limit of 4 MiB");
    }
}

#[test]
fn variables_and_arguments_count_against_the_limits() {
    let numbers = "1 ".repeat(5000);
    let declarations = "{{ $a := 1 }}".repeat(5000);

    assert_refused(&format!("{{{{ range 1000 }}}}{{{{ seq {numbers} }}}}{{{{ end }}}}"), SMALL, "steps");
    assert_refused(&format!(r#"{{{{ list {numbers} (include "main" .) }}}}"#), SMALL, "memory");
    assert_refused(&format!(r#"{declarations}{{{{ template "main" }}}}"#), SMALL, "memory");
}

#[test]
fn memory_that_was_given_back_can_be_used_again() {
    let source = r#"{{ range 10 }}{{ $s := repeat 500000 "x" }}{{ end }}done"#;

    assert_eq!(render(source, SMALL).unwrap(), b"done");
}

#[test]
fn files_share_the_limit_on_output() {
    let mut set = Set::new();
    set.add(&Template::parse("main", r#"{{ repeat 600000 "x" }}"#, Dialect::Helm4).unwrap());
    let mut renderer = Renderer::new(&set, Options { limits: SMALL, ..Options::default() });

    assert!(renderer.render("main", &Value::Nil).is_ok());
    assert_eq!(renderer.render("main", &Value::Nil).unwrap_err().kind(), ErrorKind::Limit);
}

#[test]
fn endless_recursion_is_refused() {
    for (source, cause) in [
        (
            r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#,
            "includes itself more than 1000 deep",
        ),
        (r#"{{ template "main" }}"#, "deeper than the limit of 20000 levels"),
        (r#"{{ $t := "{{ tpl . . }}" }}{{ tpl $t $t }}"#, "deeper than the limit of 20000 levels"),
    ] {
        assert_refused(source, Limits::default(), cause);
    }
}

#[test]
fn include_nests_as_deep_as_helm_allows() {
    let source = r#"{{ define "a" }}{{ if lt . 1000 }}{{ include "a" (add1 .) }}{{ else }}{{ . }}{{ end }}{{ end }}{{ include "a" 0 }}"#;

    assert_eq!(render(source, Limits::default()).unwrap(), b"1000");
}

#[test]
fn deeply_nested_source_is_refused() {
    for opener in ["{{ if 1 }}", "{{ block \"a\" 1 }}"] {
        assert!(
            render(&opener.repeat(50_000), SMALL).unwrap_err().message().contains("limit of 10000 levels")
        );
    }
    let parentheses = "(".repeat(50_000);
    assert!(
        render(&format!("{{{{ {parentheses}"), SMALL)
            .unwrap_err()
            .message()
            .contains("limit of 10000 levels")
    );
    assert!(render(&format!(r#"{{{{ mustRegexMatch "{parentheses}" "" }}}}"#), SMALL).is_err());
}

#[test]
fn deeply_nested_data_gives_an_error_value() {
    for (reader, opener) in [("fromYaml", "["), ("fromYaml", "- "), ("fromJson", "["), ("fromToml", "a = [")]
    {
        let source = format!(r#"{{{{ hasKey (repeat 20000 "{opener}" | {reader}) "Error" }}}}"#);

        assert_eq!(render(&source, Limits::default()).unwrap(), b"true", "{source}");
    }
}

#[test]
fn walking_a_map_that_contains_itself_is_refused() {
    for walk in WALKS.iter().chain(&["merge $m $n"]) {
        assert_refused(&format!("{CYCLE}{{{{ {walk} }}}}"), Limits::default(), "a map contain itself?");
    }
}

#[test]
fn walking_a_value_that_repeats_its_parts_is_refused() {
    for walk in WALKS {
        assert_refused(&format!("{WIDE}{{{{ {walk} }}}}"), SMALL, "the limit of");
    }
}

#[test]
fn walking_a_very_deep_value_is_refused() {
    for walk in ["$m", "toYaml $m", "deepCopy $m", "deepEqual $m $n", "merge $m $n"] {
        assert_refused(&format!("{DEEP}{{{{ {walk} }}}}"), Limits::default(), "levels");
    }
}

/// A struct that holds a map, as Helm 3's `.Chart` does.
#[derive(Debug, Default)]
struct Holder(Map);

impl Object for Holder {
    fn go_type(&self) -> &'static Type {
        static HOLDER: Type = Type::new("holder", Kind::Struct);
        &HOLDER
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![("Map", self.0.clone().into())]
    }
}

/// Renders with `kept` and another holder under the dot.
fn render_with(kept: &Rc<Holder>, source: &str) -> Result<Vec<u8>, Error> {
    let mut set = Set::new();
    set.add(&Template::parse("main", source, Dialect::Helm4)?);
    let data =
        Map::from_iter([("kept", Value::Object(kept.clone())), ("other", Value::object(Holder::default()))]);
    Renderer::new(&set, Options::default()).render("main", &data.into())
}

#[test]
fn walking_a_cycle_through_a_struct_is_refused() {
    let cycles = r#"{{ range list .kept .other }}{{ $_ := set .Map "back" . }}{{ end }}"#;
    for walk in ["eq .kept .other", "deepEqual .kept .other", "print .kept", "toJson .kept"] {
        let error = render_with(&Rc::default(), &format!("{cycles}{{{{ {walk} }}}}")).unwrap_err();

        assert_eq!(error.kind(), ErrorKind::Limit, "{walk}");
    }
}

#[test]
fn cycles_are_freed_with_the_render_even_if_it_fails() {
    for source in [
        r#"{{ $_ := set . "self" . }}"#,
        r#"{{ $_ := set .kept.Map "back" .kept }}"#,
        r#"{{ $m := dict "kept" .kept }}{{ $_ := set $m "list" (list (dict "back" $m)) }}"#,
        r#"{{ $m := dict "kept" .kept }}{{ $_ := merge $m (dict "self" $m) }}"#,
        r#"{{ $m := dict "in" (dict) }}{{ $_ := mergeOverwrite $m (dict "in" (dict "up" $m "kept" .kept)) }}"#,
        r#"{{ $_ := set . "self" . }}{{ tpl "{{ toYaml . }}" . }}"#,
    ] {
        let kept = Rc::default();

        let _ = render_with(&kept, source);

        assert_eq!(Rc::strong_count(&kept), 1, "{source}");
    }
}

#[test]
fn no_function_panics_on_extreme_arguments() {
    #[rustfmt::skip]
    const EXTREMES: &[&str] = &[
        "0", "-1", "3", "9223372036854775807", "-9223372036854775808", "1e308", "(float64 \"nan\")", "\"\"", "\"a b\"", "\"\\xff\\xe4\"",
        "\"é,世\"", "\"-9223372036854775808\"", "\"2562047h47m16.854775807s\"", "nil", "true", "(list)", "(list nil 1)", "(dict)", "$m",
        "(toDate \"2006\" \"9999\")", "((toDate \"2006\" \"1\").AddDate 9223372036854775807 0 0)",
    ];
    let options = Options { limits: Limits { steps: 20_000, depth: 20, ..SMALL }, ..Options::default() };
    let mut rng = fastrand::Rng::with_seed(1);
    let mut rendered = 0;
    for name in function_names(Dialect::Helm4) {
        // A call that gets past the check of its arguments' types is varied further, one argument at a time.
        let mut accepted: Vec<&str> = Vec::new();
        for _ in 0..200 {
            let mut arguments = accepted.clone();
            if arguments.is_empty() {
                arguments.extend((0..rng.usize(..4)).map(|_| rng.choice(EXTREMES).unwrap()));
            } else {
                arguments[rng.usize(..accepted.len())] = rng.choice(EXTREMES).unwrap();
            }
            let source = format!("{CYCLE}{{{{ {name} {} }}}}", arguments.join(" "));
            if crate::render_files(&[("main", &source)], "", options).is_ok() {
                (accepted, rendered) = (arguments, rendered + 1);
            }
        }
    }

    assert!(rendered > 10_000, "only {rendered} calls were accepted");
}
