//! What a user is told when a template fails, or does something surprising.

use windlass_template::{Dialect, Error, ErrorKind, Lookup, Map, Options, Value};

use crate::{render, render_files};

fn failure(files: &[(&str, &str)], values: &str) -> Error {
    render_files(files, values, Options::default()).unwrap_err()
}

#[test]
fn a_nil_value_is_shown_with_its_line_its_path_and_the_calls_that_led_there() {
    let helpers = r#"{{ define "tls" }}
  secret: {{ .tls.secretName | quote }}
{{ end }}{{ define "ingress" }}{{ template "tls" .Values.ingress }}{{ end }}"#;
    let files = [("web/ingress.yaml", "spec:\n  {{ include \"ingress\" . }}"), ("web/_helpers.tpl", helpers)];

    let error = failure(&files, "ingress: {enabled: true}");

    assert_eq!(
        error.report(),
        r#"nil pointer evaluating interface {}.secretName
 --> web/_helpers.tpl:2:18, in "tls"
2 |   secret: {{ .tls.secretName | quote }}
  |                  ^^^^^^^^^^^
  = .Values.ingress.tls is not set
  = called from web/_helpers.tpl:3:35, in "ingress"
  = called from web/ingress.yaml:2:6"#
    );
    assert_eq!(
        error.to_string(),
        "web/_helpers.tpl:2:18: nil pointer evaluating interface {}.secretName: .Values.ingress.tls is not set \
         (called from web/ingress.yaml:2:6)"
    );
}

#[test]
fn the_path_of_a_nil_is_found_however_the_template_came_to_it() {
    let values = "hosts: [{name: a}, {}]\nlabels: {a.b/c: {}}\nimage: {}";
    for (source, path) in [
        ("{{ .Values.a.b.c }}", ".Values.a"),
        ("{{ range .Values.hosts }}{{ upper .name }}{{ end }}", ".Values.hosts[1].name"),
        ("{{ $i := .Values.image }}{{ $i.pull.policy }}", ".Values.image.pull"),
        ("{{ range .Values.labels }}{{ .x.y }}{{ end }}", r#".Values.labels["a.b/c"].x"#),
        ("{{ with dict \"own\" (dict) }}{{ .own.x.y }}{{ end }}", ".own.x"),
        ("{{ .Values.image.tag | trunc 63 }}", ".Values.image.tag"),
        ("{{ index .Values.image.digests 0 }}", ".Values.image.digests"),
        ("{{ len .Values.ports }}", ".Values.ports"),
        ("{{ .Values.ports | first }}", ".Values.ports"),
        ("{{ if gt .Values.replicas 1.0 }}{{ end }}", ".Values.replicas"),
        ("{{ tpl .Values.image.name . }}", ".Values.image.name"),
    ] {
        assert_eq!(render(source, values).unwrap_err().nil_path(), Some(path), "{source}");
    }
}

#[test]
fn an_error_with_another_cause_blames_no_nil() {
    for source in [
        "{{ required \"name it\" .Values.name }}",
        "{{ div .Values.total 0 }}",
        "{{ .Values.total | printf 1 }}",
    ] {
        assert_eq!(render(source, "").unwrap_err().nil_path(), None, "{source}");
    }
}

#[test]
fn a_syntax_error_points_at_its_cause() {
    for (source, expected) in [
        ("a\n{{ if .x }}\nb", "main:2:4: unexpected EOF: this block has no {{end}}"),
        ("é {{ tolower .x }}", "main:1:6: function \"tolower\" not defined"),
        ("{{ env \"HOME\" }}", "main:1:4: function \"env\" not defined"),
        ("{{ expandenv \"$HOME\" }}", "main:1:4: function \"expandenv\" not defined"),
        ("{{ .Values.my-key }}", "main:1:14: bad character U+002D '-': use `index` for a key with a hyphen"),
        ("\r\n\r\n{{ $x }}", "main:3:4: undefined variable \"$x\""),
        ("{{ (1 }}", "main:1:7: unclosed left paren"),
        ("{{ \"a }}", "main:1:4: unterminated quoted string"),
        ("{{ end }}", "main:1:1: unexpected {{end}}"),
    ] {
        let error = render(source, "").unwrap_err();

        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Syntax, expected));
    }
}

#[test]
fn functions_new_in_helm_4_are_unknown_to_helm_3() {
    let helm3 = Options { dialect: Dialect::Helm3, ..Options::default() };

    let error = render_files(&[("main", "{{ mustToYaml 1 }}")], "", helm3).unwrap_err();

    assert_eq!(error.message(), "function \"mustToYaml\" not defined");
}

#[test]
fn a_charts_own_message_comes_through_unchanged() {
    for call in [r#"fail "set it:\n  a.b""#, r#"required "set it:\n  a.b" .Values.a"#] {
        let check = format!("{{{{ {call} }}}}");
        let error = failure(&[("main", r#"{{ tpl `{{ include "check" . }}` . }}"#), ("check", &check)], "");

        assert_eq!((error.kind(), error.message()), (ErrorKind::Raised, "set it:\n  a.b"));
    }
}

#[test]
fn an_error_in_text_given_to_tpl_shows_that_text() {
    let error = render("{{ tpl .Values.host . }}", "host: '{{ .Values.x.y }}.example'").unwrap_err();

    assert!(error.report().contains("1 | {{ .Values.x.y }}.example\n"), "{}", error.report());
    assert_eq!(
        error.frames().iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["<tpl>:1:13", "main:1:4"]
    );
}

#[test]
fn a_report_stays_short_and_cannot_steer_a_terminal() {
    let padding = "x".repeat(5000);
    let source = format!(
        "{{{{ define \"a\" }}}}{padding}\x1b[2J{{{{ if lt . 50 }}}}{{{{ template \"a\" add1 . }}}}{{{{ end }}}}\
         {{{{ fail \"\\x1b[31m\" }}}}{padding}{{{{ end }}}}{{{{ template \"a\" 0 }}}}"
    );

    let error = render(&source, "").unwrap_err();

    assert!(error.report().contains("... and 40 more calls"), "{}", error.report());
    for text in [error.report(), error.to_string()] {
        assert!(text.len() < 1200 && !text.contains('\x1b'), "{text}");
    }
}

const EXPONENTS: &str = "{{ .Values.cache.ttl }} {{ quote .Values.cache.ttl }} {{ toYaml .Values.cache }} {{ typeOf .Values.cache.ttl }}";

#[test]
fn a_whole_number_printed_with_an_exponent_is_named_once() {
    let (text, warnings) =
        render_files(&[("main", EXPONENTS)], "cache: {ttl: 21600000}", Options::default()).unwrap();

    assert_eq!(text, br#"2.16e+07 "2.16e+07" ttl: 21600000 float64"#);
    assert_eq!(
        warnings,
        [
            "main: .Values.cache.ttl prints with an exponent, as in Helm; quote the number or pipe it through int64"
        ]
    );
}

#[test]
fn plain_numbers_print_as_digits_without_a_warning() {
    let options = Options { plain_numbers: true, ..Options::default() };

    let (text, warnings) = render_files(&[("main", EXPONENTS)], "cache: {ttl: 21600000}", options).unwrap();

    assert_eq!(text, br#"21600000 "21600000" ttl: 21600000 float64"#);
    assert!(warnings.is_empty());
}

struct Cluster;

impl Lookup for Cluster {
    fn lookup(&self, _: &str, kind: &str, namespace: &str, name: &str) -> Result<Option<Value>, String> {
        match (kind, namespace, name) {
            ("Secret", "shop", "db") => Ok(Some(Map::from_iter([("type", "Opaque")]).into())),
            (_, "shop", _) => Ok(None),
            _ => Err("forbidden".into()),
        }
    }
}

#[test]
fn a_lookup_that_finds_nothing_is_empty_and_one_that_is_refused_fails() {
    let look_up = |place: &str| {
        let source = format!(r#"{{{{ lookup "v1" "Secret" {place} | toJson }}}}"#);
        render_files(&[("main", &source)], "", Options { lookup: Some(&Cluster), ..Options::default() })
    };

    assert_eq!(look_up(r#""shop" "db""#).unwrap().0, br#"{"type":"Opaque"}"#);
    assert_eq!(look_up(r#""shop" "other""#).unwrap().0, b"{}");
    assert_eq!(look_up(r#""bank" "db""#).unwrap_err().kind(), ErrorKind::Lookup);
}
