use std::process::Command;

use windlass_testkit::{ChartServer, pack_chart, tools};

fn newest_version(server: &ChartServer) -> Option<String> {
    let home = tempfile::tempdir().expect("a folder");
    let output = Command::new(tools::helm4().expect("helm is installed"))
        .args(["show", "chart", "web", "--repo", &server.url()])
        .env_clear()
        .env("HOME", home.path())
        .output()
        .expect("helm runs");
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .find_map(|line| Some(line.strip_prefix("version: ")?.into()))
}

#[test]
fn helm_follows_what_is_added_removed_and_reachable() {
    let server = ChartServer::start().unwrap();
    for version in ["1.0.0", "1.1.0"] {
        let metadata = format!("apiVersion: v2\nname: web\nversion: {version}\nappVersion: 1.10\n");
        server.add(pack_chart(&[("Chart.yaml", metadata)]).unwrap()).unwrap();
    }
    assert_eq!(newest_version(&server).unwrap(), "1.1.0");

    server.remove("web", "1.1.0");
    server.set_reachable(false).unwrap();
    assert_eq!(newest_version(&server), None);

    server.set_reachable(true).unwrap();
    assert_eq!(newest_version(&server).unwrap(), "1.0.0");
    assert_eq!(server.count("/web-1.0.0.tgz"), 1);
}
