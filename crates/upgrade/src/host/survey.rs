//! What a host says of itself, and whether that lets it be upgraded.

use windlass_api::{Reason, ReconcileError};

use crate::Version;
use crate::binaries::PROGRAMS;

/// Room for the programs, and for kubeadm's copies of the manifests.
const LEAST_FREE_MIB: u64 = 1024;
/// What etcd must still have for its log while a snapshot lies on its disk.
const ETCD_RESERVE_MIB: u64 = 256;

/// The answer to the verb `survey`: lines of a name and a value, among whatever a login script printed.
pub(super) struct HostFacts(pub(super) String);

impl HostFacts {
    /// Checks that this is the machine that was meant, that it is idle, and that its etcd and disks will do.
    pub(super) fn check(&self, machine_id: &str) -> Result<(), ReconcileError> {
        if !machine_id.is_empty() && self.fact("machine") != Some(machine_id) {
            return Err(unfit("its address leads to another host: the machine ID is not the Node's".into()));
        }
        if self.is_busy() {
            let message = "its host still runs an earlier job, in the unit windlass-upgrade";
            return Err(ReconcileError::transient(Reason::PreflightFailed, message));
        }
        if let Some(health) = self.fact("etcd-health").filter(|health| *health != "healthy") {
            let message = match health.strip_prefix("degraded ") {
                Some(members) => format!(
                    "a member of etcd is down, and needs mending or `etcdctl member remove`: {:.500}",
                    members.replace(char::is_control, " ")
                ),
                None => "its member of etcd is not healthy".into(),
            };
            return Err(ReconcileError::transient(Reason::PreflightFailed, message));
        }
        let room = |place: &str, free: u64, needed: u64| {
            let lack = || unfit(format!("{place} has {free} MiB free, and needs {needed}"));
            (free >= needed).then_some(()).ok_or_else(lack)
        };
        // One copy of etcd's data is our snapshot, and the other is kubeadm's.
        let etcd = self.mebibytes("etcd-size");
        room("/var/lib", self.mebibytes("free"), LEAST_FREE_MIB + 2 * etcd)?;
        match self.fact("etcd-free") {
            Some(_) => room("etcd's disk", self.mebibytes("etcd-free"), ETCD_RESERVE_MIB + etcd),
            None => Ok(()),
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.fact("unit") == Some("busy")
    }

    /// The programs that no package manager will upgrade, each with the SHA-256 of what is staged for it.
    pub(super) fn plain_files(&self, version: Version) -> Result<Vec<(&'static str, &str)>, ReconcileError> {
        let mut files = Vec::new();
        for name in PROGRAMS {
            match self.fact(name).map(|fact| fact.split_once(' ').unwrap_or((fact, ""))) {
                None if name == "kubectl" => {}
                None => return Err(unfit(format!("cannot find {name} on it"))),
                Some(("file", staged)) => files.push((name, staged)),
                Some((manager, "")) => {
                    let hint = "add that version's repository";
                    return Err(unfit(format!("{manager} offers no {name} at {version}: {hint}")));
                }
                Some(_) => {}
            }
        }
        Ok(files)
    }

    fn fact(&self, name: &str) -> Option<&str> {
        self.0.lines().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
    }

    fn mebibytes(&self, name: &str) -> u64 {
        self.fact(name).and_then(|kib| kib.parse::<u64>().ok()).unwrap_or_default() >> 10
    }
}

fn unfit(message: String) -> ReconcileError {
    ReconcileError::terminal(Reason::PreflightFailed, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_with_etcd_needs_room_for_its_copies() {
        let refusal = |free: u64, beside: u64| {
            let facts = format!("free {}\netcd-size {}\netcd-free {}", free << 10, 2000 << 10, beside << 10);
            HostFacts(facts).check("").err().map(|fault| fault.message)
        };

        assert_eq!(refusal(5024, 2256), None);
        assert_eq!(refusal(5023, 2256).unwrap(), "/var/lib has 5023 MiB free, and needs 5024");
        assert_eq!(refusal(5024, 2255).unwrap(), "etcd's disk has 2255 MiB free, and needs 2256");
    }

    #[test]
    fn a_host_must_be_the_nodes_own() {
        let survey = HostFacts("machine learning is fun\nmachine 01\nfree 9000000".into());

        assert_eq!(survey.check("01"), Ok(()));
        assert!(survey.check("02").unwrap_err().message.contains("another host"));
    }

    #[test]
    fn only_plain_files_are_sent_and_a_package_must_be_on_offer() {
        let version = Version::target("1.34.3").unwrap();
        let mixed = "kubeadm apt 1.34.3-1.1\nkubelet file abc";
        let stale = "kubeadm dnf \nkubelet file ";

        assert_eq!(HostFacts(mixed.into()).plain_files(version).unwrap(), [("kubelet", "abc")]);
        assert!(
            HostFacts(stale.into()).plain_files(version).unwrap_err().message.starts_with("dnf offers no")
        );
    }
}
