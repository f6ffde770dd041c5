//! Connects to the cluster that a release is on, using only what the user may read.

use k8s_openapi::api::core::v1::{Namespace, Secret};
use windlass_api::{Identity, MemberCluster};
use windlass_cluster::{Address, Client, Cluster, Login, Member, Object, Resource};
use windlass_release::{Owner, ReleaseReader};
use windlass_terms::member;

use crate::requester::whoami;
use crate::{Error, ErrorKind, Session, Standing, Subject};

/// A release's cluster, and the client to use there.
pub(crate) struct Way {
    pub(crate) cluster: Cluster,
    pub(crate) actor: Client,
    /// The user name on that cluster, if the client acts as the release's identity.
    pub(crate) acts_as: Option<String>,
}

impl Session {
    /// A reader for a resource's release, with the user's rights.
    pub(crate) async fn reader(&self, subject: &Subject) -> Result<ReleaseReader, Error> {
        let Some((name, policy)) = subject.terms()? else {
            let hint = format!("`{}` shows how it stands", self.command("status", &subject.address));
            return Err(Error::invalid(format!("{} has no revisions", subject.address)).hint(hint));
        };
        let Way { cluster, actor, .. } = self.way_to(subject).await?;
        Ok(ReleaseReader::new(&cluster, actor, name, owner(subject), policy))
    }

    /// A member cluster is reached through the user's own context if they gave one. Otherwise it is reached as the
    /// operator reaches it, if the user may read its kubeconfig.
    pub(crate) async fn way_to(&self, subject: &Subject) -> Result<Way, Error> {
        let as_user =
            |cluster: &Cluster| Way { cluster: cluster.clone(), actor: cluster.own(), acts_as: None };
        let Some(address) = subject.member() else { return Ok(as_user(&self.cluster)) };
        if let Some(cluster) = &self.member {
            let member = self.get(&address).await.ok().flatten().unwrap_or_default();
            let ids = [&subject.object, &member].map(|it| it.text("/status/clusterID"));
            check_is(cluster, &address, ids.into_iter().find(|id| !id.is_empty())).await?;
            return Ok(as_user(cluster));
        }
        self.borrow_login(subject, &address).await.map_err(|error| {
            let hint = "if your kubeconfig has a context for that cluster, give it with --member-context";
            let error = if error.kind == ErrorKind::Forbidden {
                Error::new(error.kind, "you may not read its kubeconfig")
            } else {
                error
            };
            error.within(format!("its objects are on {address}")).hint(hint)
        })
    }

    async fn borrow_login(&self, subject: &Subject, address: &Address) -> Result<Way, Error> {
        let found = self.read(address).await?;
        let summary = found.summary();
        let member = found.typed::<MemberCluster>()?;
        if summary.standing == Standing::Failed {
            return Err(Error::new(ErrorKind::Unavailable, summary.message));
        }
        let reference = member.kubeconfig();
        let secret =
            self.actor().fetch(&Resource::of::<Secret>().at(&address.namespace, &reference.name)).await?;
        let text = member::kubeconfig(&secret, reference.key.as_deref()).map_err(Error::invalid)?;
        // Someone else wrote this kubeconfig, so it may neither run a command nor name a file on this machine.
        let login = Login::new(&text, member.spec.context.as_deref(), false).await;
        let login = login.map_err(|error| Error::invalid(error.to_string()))?;
        let cluster = Member::new(&self.cluster, login).cluster().clone();

        let identity = subject.identity().ok_or_else(|| Error::invalid("it has no identity"))?;
        let rules = &member.spec.impersonation;
        let is_account = subject.service_account().is_some();
        let actor = member::actor(&cluster, rules, &identity, is_account)?;
        let Identity { user, .. } = whoami(&actor).await?;
        Ok(Way { cluster, actor, acts_as: Some(user) })
    }
}

pub(crate) fn owner(subject: &Subject) -> Owner {
    Owner { address: subject.address.clone(), uid: subject.object.uid().to_owned() }
}

/// Fails if `cluster` is not the member with this ID. The check is skipped if the user may not read `kube-system`.
async fn check_is(cluster: &Cluster, member: &Address, id: Option<&str>) -> Result<(), Error> {
    match cluster.own().fetch(&Resource::of::<Namespace>().at("", "kube-system")).await {
        Ok(system) if id.is_some_and(|id| id != system.uid()) => {
            Err(Error::invalid(format!("--member-context leads to another cluster than {member}"))
                .hint("`kubectl config get-contexts` lists your contexts"))
        }
        Err(error) if !error.is_forbidden() => Err(Error::from(error).within(member)),
        _ => Ok(()),
    }
}
