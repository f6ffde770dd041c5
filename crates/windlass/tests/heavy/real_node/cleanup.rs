//! A real node: containers run, reach each other, and leave nothing behind.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use windlass_testkit::{Image, KubeadmCluster, testing, tools};

use crate::harness::{program, succeed};

const SERVER: &str = "apiVersion: v1
kind: Pod
metadata: {name: back, labels: {app: back}}
spec:
  containers:
    - name: httpd
      image: sandbox.invalid/busybox:1
      command: [sh, -c, 'echo hello >/tmp/index.html; exec httpd -f -h /tmp']
      readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: back}
spec: {selector: {app: back}, ports: [{port: 8080, targetPort: 80}]}";

/// Set for the copy of this test that owns the cluster.
const OWNER: &str = "WINDLASS_TEST_OWNER";

/// The cluster's owner is a process of its own, so that it can be killed.
#[test]
fn pods_reach_each_other_and_nothing_is_left_when_the_owner_is_killed() {
    if std::env::var_os(OWNER).is_some() {
        let cluster = KubeadmCluster::start().unwrap();
        use_the_network(&cluster);
        println!("\nfolder={}", cluster.folder().display());
        return drop(std::io::stdin().read(&mut [0]));
    }
    if !testing::is_root() {
        return;
    }
    let abandoned = tools::cache_folder().unwrap().join("clusters/windlass-cluster-abandoned");
    std::fs::create_dir_all(&abandoned).unwrap();
    let mut owner = Command::new(std::env::current_exe().unwrap());
    owner.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]).env(OWNER, "1");
    let mut owner = owner.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines().map_while(Result::ok);
    let folder = lines.find_map(|line| line.strip_prefix("folder=").map(PathBuf::from)).expect("a cluster");
    assert!(!abandoned.exists());
    let name = folder.file_name().unwrap().to_str().unwrap();
    assert!(mentions(name, "cgroup") > 10 && mentions(name, "mountinfo") > 0 && has_cgroup(name));
    assert!(!std::fs::read_to_string("/proc/self/mountinfo").unwrap().contains(name));

    owner.kill().unwrap();
    owner.wait().unwrap();

    let deadline = Instant::now() + Duration::from_mins(3);
    while folder.exists() {
        assert!(Instant::now() < deadline, "{} is still there", folder.display());
        std::thread::sleep(Duration::from_millis(200));
    }
    assert_eq!((mentions(name, "cgroup"), mentions(name, "mountinfo"), has_cgroup(name)), (0, 0, false));
}

fn use_the_network(cluster: &KubeadmCluster) {
    let kubectl = |arguments: &str| {
        let mut kubectl = program(&tools::kubectl().unwrap(), cluster.kubeconfig());
        succeed(kubectl.current_dir(cluster.folder()).args(arguments.split(' ')))
    };
    std::fs::write(cluster.folder().join("server.yaml"), SERVER).unwrap();
    kubectl("apply -f server.yaml");
    kubectl("wait pod/back --for=condition=Ready --timeout=3m");
    let address = kubectl("get service/back -o jsonpath={.spec.clusterIP}");

    let fetch = format!(
        "#!/bin/sh\nfor host in back back.default.svc.cluster.local {address}; do
           until timeout 5 wget -qO- http://$host:8080 2>/dev/null; do sleep 1; done
         done"
    );
    let busybox = cluster.folder().join("system/bin/busybox");
    let image = Image::new("sandbox.invalid/front:1").text("/fetch", &fetch).entrypoint(&["/fetch"]);
    let image = ["sh", "timeout", "wget", "sleep"]
        .iter()
        .fold(image, |image, name| image.copy(Path::new("/bin").join(name), &busybox));
    cluster.load(&image).unwrap();
    kubectl(&format!("run front --restart=Never --image={}", image.name()));
    kubectl("wait pod/front --for=jsonpath={.status.phase}=Succeeded --timeout=3m");
    assert_eq!(kubectl("logs front"), "hello\nhello\nhello\n");

    let forward = cluster.forward(address.parse().unwrap(), 8080).unwrap();
    let mut stream = TcpStream::connect(forward.address()).unwrap();
    let mut page = String::new();
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    assert!(page.ends_with("hello\n"), "{page}");
    assert_eq!(cluster.run_on_node(&["ip", "route", "show", "default"]).unwrap(), "");
}

/// How many processes have the name in this file of theirs.
fn mentions(name: &str, file: &str) -> usize {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let texts = processes.filter_map(|process| std::fs::read_to_string(process.path().join(file)).ok());
    texts.filter(|text| text.contains(name)).count()
}

fn has_cgroup(name: &str) -> bool {
    !Command::new("find").args(["/sys/fs/cgroup", "-name", name]).output().unwrap().stdout.is_empty()
}
