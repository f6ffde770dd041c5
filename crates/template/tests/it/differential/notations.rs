//! The small languages that functions take: formats, patterns, date layouts and version ranges.

use fastrand::Rng;
use windlass_template::Dialect;

use super::calls::{ZONES, argument};
use super::{compare, letter, literal, mix, pick};

#[test]
fn printf_formats_as_go_does() {
    let directive = |rng: &mut Rng| {
        let flags = mix(rng, &["+", "-", "#", " ", "0"], 2);
        let width = pick(rng, &["", "", "", "1", "6", "12", "*", "[2]", "[1]*"]);
        let precision = pick(rng, &["", "", "", "", ".", ".0", ".2", ".9", ".*"]);
        let verb = letter(rng, "vvvssddqxXtTbocUeEfFgGOz%é");
        format!("%{flags}{width}{precision}{verb}{}", pick(rng, &["", "", "|", "[", "é"]))
    };
    compare(Dialect::Helm4, 4000, |rng, _| {
        let count = rng.usize(1..3);
        let format: String = (0..count).map(|_| directive(rng)).collect();
        let operand = |rng: &mut Rng| {
            let kind = letter(rng, "sciinnnlmb");
            // These would be widths of a screenful and more.
            argument(rng, kind).replace("86400", "86").replace("755", "75")
        };
        let operands: Vec<_> = (0..count + rng.usize(..2)).map(|_| operand(rng)).collect();
        format!("{{{{ printf {} {} }}}}", literal(&format), operands.join(" "))
    });
}

#[rustfmt::skip]
const ATOMS: &[&str] = &[
    "a", "a", "b", "b", "c", "é", "K", ".", ".", "-", " ", "^", "$", r"\b", r"\B", r"\A", r"\z", r"\d", r"\w", r"\W", r"\s", r"\S",
    r"\.", r"\n", r"\x61", r"\x{e9}", r"\141", r"\pL", r"\p{Lu}", r"\P{Latin}", r"\p{^Ll}", r"\Qa.\E", "[ab]", "[^a]", "[a-c1]",
    "[]a]", "[a-]", r"[\w-.]", r"[^\W]", "[[:alpha:]]", "[[:^digit:]b]", "[a&&b]", "(?i)", "(?s)", "(?m)", "(?U)", "(?-i)", "{", "}", "",
];
#[rustfmt::skip]
const MISTAKES: &[&str] = &[
    "(", ")", "[", "[b-a]", r"\1", r"\Z", r"\", "(?=a)", "(?<!a)", "a{2,1}", "a{1001}", "**", "[[:nope:]]", r"\p{Nope}", "(?-)", "(?P<>a)",
    r"[\b]", r"\_", r"\é", "(?)", "{01}", "{,2}", r"\x{110000}", r"[a-\d]", r"\p{Any}", r"\p{greek}", "(a{40}){40}",
];

fn pattern(rng: &mut Rng, depth: usize) -> String {
    let item = |rng: &mut Rng| {
        let atom = match rng.u8(..40) {
            0 => pick(rng, MISTAKES).into(),
            1..10 if depth > 0 => {
                format!("({}{})", pick(rng, &["", "", "?:", "?i:", "?P<n>", "?<m>"]), pattern(rng, depth - 1))
            }
            _ => pick(rng, ATOMS).to_owned(),
        };
        atom + pick(
            rng,
            &["", "", "", "", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{0,2}", "{1,}", "|"],
        )
    };
    (0..rng.usize(1..4)).map(|_| item(rng)).collect()
}

#[test]
fn patterns_match_as_in_go() {
    compare(Dialect::Helm4, 4000, |rng, _| {
        let pattern = literal(&pattern(rng, 2));
        let text = mix(
            rng,
            &["a", "a", "b", "ab", "c", "A", "k", "1", " ", "-", ".", r"\n", "é", "É", r"\u212a", r"\xff"],
            8,
        );
        let new = literal(&mix(
            rng,
            &["<$0>", "$1", "${1}x", "$2", "$1x", "$n", "${m}", "$$", "$", "${", "$01", "-"],
            3,
        ));
        let limit = pick(rng, &["-1", "-1", "0", "1", "2"]);
        let (name, last) = match rng.u8(..8) {
            0 => ("Match", ""),
            1 => ("Find", ""),
            2 => ("FindAll", limit),
            3 => ("Split", limit),
            4 => ("ReplaceAllLiteral", &*new),
            _ => ("ReplaceAll", &*new),
        };
        format!(
            r#"{{{{ {}{name} {pattern} "{text}" {last} | printf "%#v" }}}}"#,
            pick(rng, &["regex", "mustRegex"])
        )
    });
}

#[rustfmt::skip]
const LAYOUT: &[&str] = &[
    "2006", "06", "01", "1", "Jan", "January", "02", "2", "_2", "002", "__2", "Mon", "Monday", "15", "03", "3", "04", "4", "05", "5",
    "PM", "pm", "MST", "Z07:00", "Z0700", "-07", "-0700", "-07:00:00", ".000", ".999", ",000000", "05.999999999", "2006-01-02", "15:04:05",
    " ", " ", " ", "-", "-", ":", "T", "/", "x", "_", "0",
];
#[rustfmt::skip]
const TIME_METHODS: &[&str] = &[
    "String", "Unix", "UnixNano", "UnixMilli", "Year", "Month", "Month | int", "Weekday", "YearDay", "Hour", "UTC", "IsZero", "Nanosecond",
    "AddDate 1 -14 31", "Add 1500000000", "Truncate 3600000000000", "Round 60000000000", "Format \"Jan _2 15:04:05.000 MST\"",
    "Sub (toDate \"2006\" \"2001\")", "Before (toDate \"2006\" \"2001\")",
];

#[test]
fn dates_are_written_and_read_as_in_go() {
    compare(Dialect::Helm4, 3000, |rng, _| {
        let layout = literal(&mix(rng, LAYOUT, 7));
        let seconds = if rng.u8(..8) == 0 {
            rng.i64(-70_000_000_000..2_000_000_000_000)
        } else {
            rng.i64(0..2_000_000_000)
        };
        // Databases of time zones agree best on the recent past.
        let zone = literal(if (0..2_000_000_000).contains(&seconds) { pick(rng, ZONES) } else { "UTC" });
        let written = format!("{} {layout} {seconds} {zone}", pick(rng, &["dateInZone", "date_in_zone"]));
        match rng.u8(..5) {
            0 => format!("{{{{ {written} }}}}"),
            1 => format!("{{{{ date {layout} {} }}}}", argument(rng, 't')),
            2 => format!("{{{{ mustToDate {layout} ({written}) }}}}"),
            3 => format!(
                "{{{{ toDate {layout} ({written} | replace {} {}) }}}}",
                rng.choice(["\"0\"", "\"1\"", "\" \""]).unwrap(),
                rng.choice(["\"\"", "\"9\"", "\"  \"", "\"1.5\""]).unwrap()
            ),
            _ => format!("{{{{ (toDate {layout} ({written})).{} }}}}", pick(rng, TIME_METHODS)),
        }
    });
}

fn version(rng: &mut Rng, segments: &[&str]) -> String {
    let numbers: Vec<_> = (0..rng.choice([1, 2, 3, 3, 3]).unwrap()).map(|_| pick(rng, segments)).collect();
    let suffix = pick(rng, &["", "", "", "", "", "-0", "-rc.1", "-rc.10", "-gke.1+b", "+build", "-01", "-"]);
    format!("{}{}{suffix}", pick(rng, &["", "", "v"]), numbers.join("."))
}

fn compare_versions(dialect: Dialect) {
    let exact = |rng: &mut Rng| literal(&version(rng, &["0", "0", "1", "1", "2", "10", "02"]));
    let bound = |rng: &mut Rng| {
        let operator = pick(rng, &["", "=", "!=", ">", "<", ">=", "<=", "=>", "=<", "~", "~>", "^", ">= "]);
        operator.to_owned() + &version(rng, &["0", "0", "1", "1", "2", "10", "x", "*"])
    };
    compare(dialect, 2000, |rng, _| {
        if rng.u8(..5) == 0 {
            let methods = [
                "Major",
                "Prerelease",
                "Metadata",
                "Original",
                "String",
                "IncPatch",
                "IncMinor",
                "IncMajor.Patch",
            ];
            let with_other = ["Compare", "LessThan", "GreaterThanEqual", "Equal"];
            let method = match rng.u8(..5) {
                0 => format!(
                    "{} {}",
                    pick(rng, &["SetPrerelease", "SetMetadata"]),
                    literal(pick(rng, &["", "a.1", "01", "a b"]))
                ),
                1 | 2 => format!("{} (semver {})", pick(rng, &with_other), exact(rng)),
                _ => pick(rng, &methods).into(),
            };
            return format!("{{{{ (semver {}).{method} }}}}", exact(rng));
        }
        let mut range = bound(rng);
        while rng.u8(..3) == 0 {
            range = range + pick(rng, &[" ", ", ", ",", " || ", " - "]) + &bound(rng);
        }
        format!("{{{{ semverCompare {} {} }}}}", literal(&range), exact(rng))
    });
}

#[test]
fn versions_compare_as_in_helm_4() {
    compare_versions(Dialect::Helm4);
}

#[test]
fn versions_compare_as_in_helm_3() {
    compare_versions(Dialect::Helm3);
}
