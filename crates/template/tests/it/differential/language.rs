//! The template language itself.

use fastrand::Rng;
use windlass_template::Dialect;

use super::{compare, literal, mix, pick};

#[rustfmt::skip]
const OPERANDS: &[&str] = &[
    ".", ".", "$a", "$a", "$b", "$.Values.text", "$.Values.empty", "$.Values.count", "$.Values.zero", "$.Values.big", "$.Values.on",
    "$.Values.list", "$.Values.none", "$.Values.rows", "$.Values.map", "$.Values.map.b.d", "$.Values.map.h", "$.Values.missing",
    "($.Values.missing).deeper", "($.Values.map).b", "$b.a", "$b.nothing", "0", "2", "1.0", "-0x10", "1e3", "'x'", "true", "\"\"",
    "\"text\"", "`raw`", "(list)", "(until 2)", "(split \",\" \"p,q\")",
];
#[rustfmt::skip]
const RISKY: &[&str] = &[".name", ".tags", "$a.b", "$.Values.missing.deeper", "nil", "$c", "(.).name", "$.Values.AsMap.text", "1i"];

struct Generator<'a> {
    rng: &'a mut Rng,
    /// The name of a template that the probe defines.
    partial: Option<String>,
}

impl Generator<'_> {
    fn operand(&mut self, depth: usize) -> String {
        match self.rng.u8(..30) {
            0 => pick(self.rng, RISKY).into(),
            1..6 if depth > 0 => format!("({})", self.pipeline(depth - 1)),
            _ => pick(self.rng, OPERANDS).into(),
        }
    }

    fn pipeline(&mut self, depth: usize) -> String {
        let first = self.operand(depth);
        match self.rng.u8(..12) {
            0..3 => format!(
                "{} {first} {}",
                pick(self.rng, &["and", "or", "default", "list", "print", "dict"]),
                self.operand(depth)
            ),
            3 | 4 => format!(
                "{first} | {}",
                pick(
                    self.rng,
                    &["not", "typeOf", "toJson", "quote", "default 1", "and 1", "or 0", "print 1"]
                )
            ),
            5 if let Some(name) = &self.partial => format!("include \"{name}\" {first}"),
            _ => first,
        }
    }

    fn action(&mut self, inside: &str) -> String {
        let open = pick(self.rng, &["{{ ", "{{ ", "{{", "{{- ", "{{-\n"]);
        format!("{open}{inside}{}", pick(self.rng, &[" }}", " }}", "}}", " -}}", "\t-}}"]))
    }

    fn block(&mut self, keyword: &str, depth: usize, in_range: bool) -> String {
        let loops = keyword == "range";
        let mut subject = self.pipeline(1);
        if loops && self.rng.u8(..5) > 0 {
            subject = pick(
                self.rng,
                &["$.Values.list", "$.Values.rows", "$.Values.map", "$.Values.none", "$.Values.missing", "2"],
            )
            .into();
        }
        let targets = pick(
            self.rng,
            &["", "", "$a := ", "$a = ", "$c := ", "$c, $a := ", "$a, $b = "][..if loops { 7 } else { 5 }],
        );
        let mut text =
            self.action(&format!("{keyword} {targets}{subject}")) + &self.list(depth, in_range || loops);
        if !loops && self.rng.u8(..4) == 0 {
            let condition = self.pipeline(1);
            text += &(self.action(&format!("else {keyword} {condition}")) + &self.list(depth, in_range));
        }
        if self.rng.bool() {
            text += &(self.action("else") + &self.list(depth, in_range));
        }
        text + &self.action("end")
    }

    fn node(&mut self, depth: usize, in_range: bool) -> String {
        let pipeline = self.pipeline(2);
        let inside = match self.rng.u8(..16) {
            0..3 => {
                return mix(
                    self.rng,
                    &["x", " ", "\n", "{ ", "}", "-", "é", "{{/* note */}}", "{{- /* }} */ -}}"],
                    3,
                );
            }
            3..8 if depth > 0 => {
                let keyword = pick(self.rng, &["if", "with", "range"]);
                return self.block(keyword, depth - 1, in_range);
            }
            8 => format!("{} {} {pipeline}", pick(self.rng, &["$a", "$b"]), pick(self.rng, &[":=", "="])),
            9 if in_range => pick(self.rng, &["break", "continue"]).into(),
            10 if let Some(name) = &self.partial => format!("template \"{name}\" {pipeline}"),
            _ => pipeline,
        };
        self.action(&inside)
    }

    fn list(&mut self, depth: usize, in_range: bool) -> String {
        (0..self.rng.usize(1..4)).map(|_| self.node(depth, in_range)).collect()
    }
}

fn program(rng: &mut Rng, number: usize) -> String {
    let name = format!("partial{number}");
    let partial =
        mix(rng, &["{{ . }}", "{{ $ | typeOf }}", "{{ with . }}set{{ end }}", " ", "{{ .name }}"], 2);
    let body = Generator { rng, partial: Some(name.clone()) }.list(2, false);
    let text = format!(
        r#"{{{{ define "{name}" }}}}{partial}{{{{ end }}}}{{{{ $a := 1 }}}}{{{{ $b := .Values.map }}}}{body}"#
    );
    if number.is_multiple_of(40) { format!("{{{{ tpl {} . }}}}", literal(&text)) } else { text }
}

#[test]
fn programs_run_as_in_helm_4() {
    compare(Dialect::Helm4, 2000, program);
}

#[test]
fn programs_run_as_in_helm_3() {
    compare(Dialect::Helm3, 500, program);
}

#[test]
fn actions_are_read_as_in_go() {
    #[rustfmt::skip]
    const TOKENS: &[&str] = &[
        " ", " ", " ", "1", "0", "7", "_", "x", "e", ".", "-", "+", "i", "0x", "p", "print ", "print ", "(", ")", "|", "$", "\"a\"", "'a'",
        r"'\n'", "`b`", ".Values", ".text", ":=", "$v", ",", "nil", "true", "\n", "é", r#""\u00e9\101""#,
    ];
    compare(Dialect::Helm4, 3000, |rng, _| {
        // Most runs of tokens are no action, so those that parse are preferred.
        let candidates = std::iter::repeat_with(|| format!("{{{{{}}}}}", mix(rng, TOKENS, 6)));
        let parses = |text: &String| {
            windlass_template::Template::parse("probe", text.as_str(), Dialect::Helm4).is_ok()
        };
        let mut candidates: Vec<_> = candidates.take(30).collect();
        candidates.swap_remove(candidates.iter().position(parses).unwrap_or(0))
    });
}
