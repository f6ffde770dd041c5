//! Variables, files that refer to other files, and different encodings and line endings.

use std::fmt::Write;

use serde_json::json;
use windlass_import::{MAX_FILE_BYTES, Options};

use super::{import, refusal, try_import};

const PROJECT: [(&str, &str); 4] = [
    (
        "shop/compose.yaml",
        "services:
  web:
    image: web:${TAG:-latest}
    command: |
      serve
      --user=$WHO
    env_file: [./first.env, {path: raw.env, format: raw}, {path: absent.env, required: false}]
    environment: [C=inline, WHO, UNSET, D=$NOBODY]
",
    ),
    ("shop/.env", "TAG=1.0\nWHO=file\n"),
    ("shop/first.env", "# café\nA=\"${TAG}\n2\"\nB=first\nC=first\nE=${B}\nUNSET=first\n"),
    ("shop/raw.env", "B='$TAG'\n"),
];

fn in_shell() -> Options {
    Options { environment: [("WHO".into(), "shell".into())].into(), ..Options::default() }
}

#[test]
fn the_shell_wins_over_dot_env_and_environment_over_env_files() {
    let outcome = try_import(&PROJECT, &in_shell()).unwrap();

    assert_eq!(outcome.service("web")["image"], "web:1.0");
    assert_eq!(outcome.service("web")["args"], json!(["serve", "--user=shell"]));
    assert_eq!(
        outcome.env("web"),
        json!({"A": "1.0\n2", "B": "'$TAG'", "C": "inline", "D": "", "E": "first", "WHO": "shell"})
    );
    assert_eq!(
        outcome.warned(),
        ["the variable NOBODY is not set, and counts as empty", "services.web.environment[2]"]
    );
}

#[test]
fn a_given_env_file_stands_in_for_dot_env() {
    let options = Options { env_files: vec!["shop/raw.env".into()], ..Options::default() };

    assert_eq!(try_import(&PROJECT, &options).unwrap().service("web")["image"], "web:latest");
}

#[test]
fn files_give_the_same_result_however_they_were_saved() {
    let savings: [fn(&str) -> Vec<u8>; 4] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| text.replace('\n', "\r").into(),
        |text| text.trim_end().into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for save in savings {
        let saved = PROJECT.map(|(name, text)| (name, save(text)));
        assert_eq!(try_import(&saved, &in_shell()), try_import(&PROJECT, &in_shell()));
    }
}

#[test]
fn a_service_inherits_across_files_and_notations() {
    let files = [
        (
            "compose.yaml",
            "include: [db/compose.yaml]
services:
  web: {extends: {file: common/base.yaml, service: app}, command: [web], environment: [B=web], expose: [81]}
  worker: {extends: web, volumes: ['/b:/data'], depends_on: [db]}",
        ),
        (
            "common/base.yaml",
            "services:
  root: {image: app, env_file: app.env, command: [root, -v], volumes: ['/a:/data']}
  app: {extends: root, environment: {A: base, B: base}, expose: [80]}",
        ),
        ("common/app.env", "C=file"),
        ("db/compose.yaml", "services: {db: {image: 'db:$TAG'}}"),
        ("db/.env", "TAG=17"),
    ];

    let outcome = try_import(&files, &Options::default()).unwrap();

    let worker = outcome.service("worker");
    assert_eq!(outcome.env("worker"), json!({"A": "base", "B": "web", "C": "file"}));
    assert_eq!((&worker["args"], &worker["ports"]), (&json!(["web"]), &json!([{"port": 80}, {"port": 81}])));
    assert_eq!(worker["volumes"], json!([{"hostPath": "/b", "mountPath": "/data"}]));
    assert_eq!(outcome.service("db")["image"], "db:17");
    assert!(outcome.warned().iter().all(|path| path.contains(".volumes[")), "{:?}", outcome.warnings);
}

#[test]
fn a_chosen_profile_brings_its_services() {
    let files = [("shop.yaml", "services: {web: {image: a}, debug: {image: b, profiles: [tools]}}")];

    let outcome =
        try_import(&files, &Options { profiles: vec!["tools".into()], ..Options::default() }).unwrap();

    assert_eq!((&outcome.service("debug")["image"], outcome.warnings.len()), (&json!("b"), 0));
}

#[test]
fn a_group_is_named_for_its_project_its_file_or_its_folder() {
    let name = |path, top: &str| {
        let files = [(path, format!("{top}\nservices: {{web: {{image: web}}}}"))];
        try_import(&files, &Options::default()).unwrap().group["metadata"]["name"].clone()
    };

    assert_eq!(name("/srv/Web Shop/docker-compose.prod.yml", ""), "web-shop");
    assert_eq!(name("/srv/blog__2.yaml", ""), "blog-2");
    assert_eq!(name("/srv/blog.yaml", "name: ${PROJECT:-my_shop}"), "my-shop");
    assert_eq!(import("services: {web: {image: web}}").group["spec"]["placement"], "Dedicated");
}

#[test]
fn an_unrecognised_file_is_refused_with_the_cause() {
    for (text, expected) in [
        ("", "it is empty"),
        ("web: {image: nginx}", "has no key `services`"),
        ("apiVersion: v1\nkind: Pod", "it holds Kubernetes objects"),
        ("services:\n\tweb: {}", "indent with spaces"),
        ("services:\u{a0}\n  web: {}", "no-break spaces"),
        ("```yaml\nservices: {}\n```", "Markdown fence"),
        ("services: {}", "from 1 to 500 services"),
        ("include: [shop.yaml]", "includes form a cycle"),
    ] {
        assert!(refusal(text).contains(expected), "{text}: {}", refusal(text));
    }
}

#[test]
fn input_that_would_fill_the_memory_meets_a_limit() {
    let doubling = |first: &str, line: fn(usize) -> String| {
        (1..64).fold(first.to_owned(), |mut text, number| {
            writeln!(text, "{}", line(number)).unwrap();
            text
        })
    };
    let aliases = doubling("services: &a0 [x]\n", |n| format!("x-{n}: &a{n} [*a{0}, *a{0}]", n - 1));
    let variables = doubling("V0=x\n", |n| format!("V{n}=$V{0}$V{0}", n - 1));
    let references = doubling("envs:\n V0: x\n", |n| format!(" V{n}: ${{env.V{0}}}${{env.V{0}}}", n - 1));

    assert!(refusal(&aliases).contains("excessive aliasing"));
    assert!(refusal(&" ".repeat(MAX_FILE_BYTES + 1)).contains("larger than 4 MiB"));
    assert!(refusal(&(references + "services: {web: {image: a}}")).contains("may have 20000 bytes"));
    let files = [("shop.yaml", "services: {}"), (".env", &variables)];
    assert!(try_import(&files, &Options::default()).unwrap_err().contains("more than 16 MiB"));
}

#[test]
fn no_damage_to_a_file_panics() {
    const PIECES: [&str; 14] =
        ["$", "${", "}", ":", "é", "/", "-", "'", "\\", "[", "\n", "~", "=", "99999999999"];
    let compose = "services:\n  a:\n    image: i:${T:-1}\n    command: a \"b\"\n    user: 1:2\n    ports:\n      - 1-2:3-4/udp\n    \
        volumes:\n      - c:/d:/e:ro\n    tmpfs: /t:size=1m\n    cpus: 0.5\n    extra_hosts:\n      - h=::1\n    env_file: .env\n";
    let mut random = fastrand::Rng::with_seed(6);
    let mut imported = 0;
    for _ in 0..1500 {
        let mut files =
            [("a.yaml", *random.choice(&[compose, super::dice::FULL]).unwrap()), (".env", PROJECT[2].1)]
                .map(|(name, text)| (name, text.to_owned()));
        for _ in 0..2 {
            let text = &mut files[usize::from(random.u8(..4) == 0)].1;
            let at = text.floor_char_boundary(random.usize(..text.len()));
            text.insert_str(at, random.choice(PIECES).unwrap());
        }
        imported += usize::from(try_import(&files, &Options::default()).is_ok());
    }
    assert!((100..1400).contains(&imported), "{imported} got through, so little was tried");
}
