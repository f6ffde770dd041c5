//! How etcd and the Kubernetes servers are started. Paths in flags are relative to the state folder.

use std::path::Path;

use serde_json::json;

use crate::error::{During, Error};
use crate::kubeconfig::{self, Credentials};
use crate::processes::Processes;
use crate::{Authority, Options, egress, pki, tools};

pub(crate) const AUDIT_LOG: &str = "audit.log";
pub(crate) const CA_CERTIFICATE: &str = "ca.crt";
pub(crate) const CA_KEY: &str = "ca.key";

/// etcd listens on sockets in the state folder, which only this user can enter, so it needs no TLS. etcd insists that
/// the name of a socket looks like a host and a port.
const ETCD_SOCKET: &str = "unix://localhost:2379";
const ETCD_PEER_SOCKET: &str = "unix://localhost:2380";

pub(crate) struct ControlPlane<'a> {
    pub(crate) version: &'a str,
    /// The folder with the Kubernetes servers of that version.
    pub(crate) programs: &'a Path,
    pub(crate) etcd: &'a Path,
    pub(crate) watch_cache: bool,
    pub(crate) options: &'a Options,
    pub(crate) authority: &'a Authority,
    pub(crate) port: u16,
    pub(crate) token_webhook_url: &'a str,
}

impl ControlPlane<'_> {
    pub(crate) fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub(crate) fn start_api_server(&self, processes: &mut Processes) -> Result<(), Error> {
        self.write_files(processes)?;
        let api = self.port;
        let watch_cache = self.watch_cache;
        processes.start(
            self.etcd,
            &format!(
                "--data-dir=etcd --unsafe-no-fsync --heartbeat-interval=100 --election-timeout=500
                 --listen-client-urls={ETCD_SOCKET} --advertise-client-urls={ETCD_SOCKET}
                 --enable-grpc-gateway=false --quota-backend-bytes=8589934592
                 --listen-peer-urls={ETCD_PEER_SOCKET} --initial-advertise-peer-urls={ETCD_PEER_SOCKET}
                 --initial-cluster=default={ETCD_PEER_SOCKET}"
            ),
        )?;
        let mut flags = format!(
            "--etcd-servers={ETCD_SOCKET} --watch-cache={watch_cache}
             --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={api}
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16 --profiling=false
             --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt
             --authentication-token-webhook-config-file=token-webhook.kubeconfig
             --authentication-token-webhook-version=v1 --authentication-token-webhook-cache-ttl=24h
             --authorization-mode=RBAC --allow-privileged
             --service-account-issuer=https://kubernetes.default.svc
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
             --kubelet-certificate-authority=ca.crt --kubelet-preferred-address-types=InternalIP
             --kubelet-client-certificate=client.crt --kubelet-client-key=client.key
             --egress-selector-config-file=egress.json
             --disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook,TaintNodesByCondition"
        );
        if self.options.mutating_admission_policy {
            flags += " --feature-gates=MutatingAdmissionPolicy=true";
            flags += " --runtime-config=admissionregistration.k8s.io/";
            flags += if self.version == tools::OLDER_KUBERNETES_VERSION {
                "v1alpha1=true"
            } else {
                "v1beta1=true"
            };
        }
        if self.options.audit_log {
            flags += " --audit-policy-file=audit-policy.json --audit-log-maxsize=100000 --audit-log-path=";
            flags += AUDIT_LOG;
        }
        processes.start(&self.programs.join("kube-apiserver"), &flags)
    }

    /// The node lifecycle controller is left out, so that simulated nodes need send no heartbeats.
    pub(crate) fn start_controllers(&self, processes: &mut Processes) -> Result<(), Error> {
        const COMMON: &str = "--secure-port=0 --leader-elect=false --kube-api-qps=500 --kube-api-burst=1000";
        processes.start(
            &self.programs.join("kube-controller-manager"),
            &format!(
                "{COMMON} --kubeconfig=kube-controller-manager.kubeconfig --use-service-account-credentials
                 --service-account-private-key-file=accounts.key --root-ca-file=ca.crt
                 --controllers=*,-node-lifecycle-controller --flex-volume-plugin-dir=flex
                 --horizontal-pod-autoscaler-sync-period=1s"
            ),
        )?;
        processes.start(
            &self.programs.join("kube-scheduler"),
            &format!("{COMMON} --kubeconfig=kube-scheduler.kubeconfig"),
        )
    }

    fn write_files(&self, processes: &Processes) -> Result<(), Error> {
        let ca = self.authority.pem();
        processes.write(CA_CERTIFICATE, &ca)?;
        processes.write(CA_KEY, self.authority.key_pem())?;
        for (name, certificate) in
            [("server", self.authority.server()?), ("client", self.authority.client("api")?)]
        {
            processes.write(&format!("{name}.crt"), certificate.pem)?;
            processes.write(&format!("{name}.key"), certificate.key_pem)?;
        }
        let accounts = pki::new_key().during("make the service accounts' key")?;
        processes.write("accounts.key", accounts.serialize_pem())?;
        processes.write("accounts.pub", accounts.public_key_pem())?;
        for program in ["kube-controller-manager", "kube-scheduler"] {
            let certificate = self.authority.client(&format!("system:{program}"))?;
            let text = kubeconfig::text(&self.url(), &ca, &Credentials::Certificate(&certificate));
            processes.write(&format!("{program}.kubeconfig"), text)?;
        }
        processes.write(
            "token-webhook.kubeconfig",
            kubeconfig::text(self.token_webhook_url, &ca, &Credentials::Anonymous),
        )?;
        processes.write("egress.json", egress::configuration().to_string())?;
        let audit = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [{"level": "Metadata"}],
        });
        processes.write("audit-policy.json", audit.to_string()).map(drop)
    }
}
