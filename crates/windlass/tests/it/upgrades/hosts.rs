//! An SSH server on loopback that stands for every node's host, which it tells apart by the user's name.
//! It answers the verbs of the host script, and writes down what it was made to do.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use russh::keys::PrivateKey;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::{Auth, ChannelOpenHandle, Config, Handler, Msg, Session, run_stream};
use russh::{Channel, ChannelMsg};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use crate::harness::Client;

pub(super) const PASSWORD: &str = "correct horse";

#[derive(Default)]
pub(super) struct HostState {
    /// Each job that was started, as `node verb arguments`.
    pub(super) jobs: Vec<String>,
    /// Each program that was received, as `node name`.
    pub(super) received: Vec<String>,
    pub(super) logins: usize,
    /// Jobs, as `node verb`, that run for as long as they are here.
    pub(super) held: HashSet<&'static str>,
    /// Jobs that do not get started while they are here.
    pub(super) deaf: HashSet<&'static str>,
    /// Jobs that fail if they are started while they are here.
    pub(super) failing: HashSet<&'static str>,
    /// Nodes whose kubelet does not come back.
    pub(super) silent: HashSet<&'static str>,
    /// Nodes whose kubelet comes back, and is not Ready.
    pub(super) unwell: HashSet<&'static str>,
    /// Nodes whose user may not use sudo.
    pub(super) powerless: HashSet<&'static str>,
    /// Host facts that a node reports in addition to the usual ones, or in their place.
    pub(super) facts: HashMap<&'static str, &'static str>,
    results: HashMap<String, String>,
}

impl HostState {
    fn unit(&self, node: &str) -> &'static str {
        let is_running =
            |held: &&str| held.starts_with(node) && self.jobs.iter().any(|job| job.starts_with(held));
        if self.held.iter().any(is_running) { "unit busy\n" } else { "unit idle\n" }
    }
}

pub(super) fn host_key(seed: u8) -> PrivateKey {
    Ed25519Keypair::from_seed(&[seed; 32]).into()
}

/// Serves until the test's runtime ends, and returns the port.
pub(super) async fn serve(state: &Arc<Mutex<HostState>>, cluster: &Client) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let config = Arc::new(Config { keys: vec![host_key(1)], ..Config::default() });
    let host = Host { node: String::new(), state: Arc::clone(state), cluster: cluster.clone() };
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            tokio::spawn(run_stream(Arc::clone(&config), stream, host.clone()));
        }
    });
    port
}

#[derive(Clone)]
struct Host {
    node: String,
    state: Arc<Mutex<HostState>>,
    cluster: Client,
}

impl Handler for Host {
    type Error = russh::Error;

    async fn auth_password(&mut self, user: &str, password: &str) -> Result<Auth, Self::Error> {
        user.clone_into(&mut self.node);
        self.state.lock().logins += 1;
        Ok(if password == PASSWORD { Auth::Accept } else { Auth::reject() })
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Self::Error> {
        tokio::spawn(self.clone().converse(channel));
        reply.accept().await;
        Ok(())
    }
}

impl Host {
    async fn converse(self, mut channel: Channel<Msg>) -> Result<(), russh::Error> {
        let mut line = String::new();
        let mut input = Vec::new();
        loop {
            match channel.wait().await {
                Some(ChannelMsg::Exec { command, .. }) => line = String::from_utf8(command).unwrap(),
                Some(ChannelMsg::Data { data }) => input.extend_from_slice(&data),
                Some(ChannelMsg::Eof) => break,
                Some(_) => {}
                None => return Ok(()),
            }
        }
        // The arguments follow the script, which ends with its `case`.
        let answer = match line.rsplit_once("esac\n' '") {
            Some((_, arguments)) => {
                self.answer(&arguments.trim_end_matches('\'').split("' '").collect::<Vec<_>>(), &input).await
            }
            None => "\n".into(),
        };
        channel.data_bytes(answer).await?;
        let is_refused = line.starts_with("sudo") && self.state.lock().powerless.contains(&*self.node);
        channel.exit_status(is_refused.into()).await?;
        channel.close().await
    }

    async fn answer(&self, arguments: &[&str], input: &[u8]) -> String {
        match arguments {
            [_, _, "survey"] => {
                let state = self.state.lock();
                let more = state.facts.get(&*self.node).unwrap_or(&"");
                format!("free 9000000\nkubeadm file \nkubelet file \n{}{more}", state.unit(&self.node))
            }
            [_, _, "unit"] => self.state.lock().unit(&self.node).into(),
            [_, _, "receive", name, sum] => {
                assert_eq!(hex::encode(Sha256::digest(input)), *sum);
                self.state.lock().received.push(format!("{} {name}", self.node));
                "\n".into()
            }
            [run, version, "job", name, command @ ..] => {
                let (answer, restarts_kubelet) = self.job(run, name, command);
                if restarts_kubelet {
                    let is_ready = !self.state.lock().unwell.contains(&*self.node);
                    super::report(&self.cluster, &self.node, version, is_ready).await;
                }
                answer
            }
            other => panic!("the host script has no verb {}", json!(other)),
        }
    }

    fn job(&self, run: &str, name: &str, command: &[&str]) -> (String, bool) {
        let mut state = self.state.lock();
        let node = &self.node;
        let verb = name.split('-').next().unwrap();
        let id = format!("{node}/{run}/{name}");
        let what = format!("{node} {verb}");
        let is_new = !state.results.contains_key(&id);
        if is_new && (command.is_empty() || state.deaf.contains(&*what)) {
            return (if command.is_empty() { "unstarted\n" } else { "running\n" }.into(), false);
        }
        if is_new {
            let result = if state.failing.contains(&*what) {
                format!("ended 1\n[ERROR ImagePull]: no luck with {PASSWORD}\n")
            } else {
                format!("ended 0\n4096 {} /var/lib/windlass/etcd.db\n", "5".repeat(64))
            };
            state.results.insert(id.clone(), result);
            state.jobs.push(format!("{node} {}", command.join(" ")));
        }
        let answer =
            if state.held.contains(&*what) { "running\n".into() } else { state.results[&id].clone() };
        (answer, is_new && command[0] == "kubelet" && !state.silent.contains(&**node))
    }
}
