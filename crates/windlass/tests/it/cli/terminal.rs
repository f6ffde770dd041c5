//! What changes when there is a terminal, which `script` provides.

use std::process::Command;

use serde_json::json;

use super::{Shell, plain};
use crate::harness::{TestEnv, succeed};

const GREEN: &str = "\x1b[32m";

fn on_terminal(variables: &str, typed: &str, line: &str) -> String {
    format!("printf '{typed}' | TERM=xterm {variables} script --quiet --return --command '{line}' /dev/null")
}

#[tokio::test]
async fn a_terminal_gets_colour_and_a_live_tree_and_cannot_be_steered_by_a_chart() {
    let env = TestEnv::shared().await;
    let mut shell = Shell::of(&env);
    shell.write_text("hostile.yaml", r#"greeting: "\e]0;title\a\e[2J\u202E""#);
    shell
        .write_text("store/templates/fail.yaml", "{{ if .Values.fail }}{{ fail .Values.greeting }}{{ end }}");

    let deployed = shell.quietly(&on_terminal("", "", "windlass deploy web ./store -f hostile.yaml"));
    let planned = shell.quietly(&on_terminal("", "", "windlass deploy web ./store --reset-values --dry-run"));
    let failed =
        shell.run(&on_terminal("", "", "windlass deploy web ./store -f hostile.yaml --set fail=1 --dry-run"));
    let without_colour = shell.quietly(&on_terminal("NO_COLOR=1", "", "windlass status web --notes"));
    let piped = shell.quietly("windlass status web --notes");

    assert!(deployed.contains(GREEN) && deployed.contains("└─") && !deployed.contains("s] "), "{deployed}");
    for shown in [&deployed, &planned, &failed, &without_colour, &piped] {
        assert!(shown.contains("]0;title"), "{shown}");
        assert!(
            !["\x1b]", "\x07", "\x1b[2J", "\u{202e}"].iter().any(|sequence| shown.contains(sequence)),
            "{shown:?}"
        );
    }
    assert!(!without_colour.contains('\x1b') && !piped.contains('\x1b'));
}

#[tokio::test]
async fn a_person_is_asked_before_a_plan_is_approved_or_a_release_deleted() {
    let env = TestEnv::shared().await;
    let shell = Shell::of(&env);
    shell.write("held.yaml", &[plain("web", "1", json!({"approval": "Manual"}))]);
    shell.quietly("windlass apply -f held.yaml");

    for (verb, exists_after) in [("approve", true), ("delete", false)] {
        let line = format!("windlass {verb} web");
        shell.quietly(&format!("! {}", on_terminal("", r"\n", &line)));
        assert_eq!(env.find("ConfigMap", "web").await.is_some(), !exists_after, "{verb}");
        shell.quietly(&on_terminal("", r"y\n", &line));
        assert_eq!(env.find("ConfigMap", "web").await.is_some(), exists_after, "{verb}");
    }
}

#[test]
fn bash_completes_commands_flags_and_their_values() {
    let complete = |words: &str| {
        let script = format!(
            r#"source <("$0" completion bash); COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _windlass windlass "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        succeed(Command::new("bash").args(["-c", &script, env!("CARGO_BIN_EXE_windlass")]))
    };

    assert_eq!(
        ["windlass roll", "windlass list --all", "windlass list -o y"].map(complete),
        ["rollback\n", "--all-namespaces\n", "yaml\n"]
    );
}
