//! A resource, its objects and their pods, as a tree.

use std::fmt::Display;

use windlass_api::release::StepHealth;
use windlass_api::service_group::ServiceStatus;
use windlass_client::{ObjectReport, PodReport, Readiness, Standing, Status, Summary};

use super::{Styled, Tone};

/// How much of a tree is drawn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Every object and pod, and the logs of those in trouble.
    Full,
    /// What fits a screen while work is under way: an object that does not exist yet is no cause for alarm.
    Glance,
}

/// Past this many, a glance counts the branches that are in order rather than name them.
const MOST_AT_A_GLANCE: usize = 12;

/// One line of a tree, and what hangs from it.
struct Node {
    line: Styled,
    is_well: bool,
    log: Vec<String>,
    children: Vec<Node>,
}

/// A standing's sign and colour.
pub(crate) fn sign(standing: Standing) -> (char, Tone) {
    match standing {
        Standing::Ready => ('✓', Tone::Good),
        Standing::Progressing | Standing::Deleting => ('•', Tone::Busy),
        Standing::Held | Standing::Suspended => ('‖', Tone::Warning),
        Standing::Failed => ('✗', Tone::Bad),
    }
}

/// Such as `Release shop/web`.
pub(crate) fn title(Summary { kind, namespace, name, .. }: &Summary) -> String {
    format!("{kind} {namespace}{}{name}", if namespace.is_empty() { "" } else { "/" })
}

/// A resource's sign and title, and the first line of a message. The rest follows indented.
pub(crate) fn headline(standing: Standing, summary: &Summary, message: &str) -> Styled {
    let message = in_two(message);
    let (sign, tone) = sign(standing);
    let (first, rest) = message.split_once('\n').unwrap_or((&message, ""));
    let mut text = Styled::new();
    text.strong(tone, sign)
        .plain(" ")
        .strong(Tone::Plain, title(summary))
        .plain(format_args!(": {first}"))
        .end();
    text.lines("  ", Tone::Plain, rest);
    text
}

/// The operator's message on a revision, with its cause on a line of its own.
pub(crate) fn in_two(message: &str) -> String {
    match message.split_once(": ") {
        Some((what, why)) if what.contains(" failed") || what.contains(" is under way") => {
            format!("{what}\n{why}")
        }
        _ => message.to_owned(),
    }
}

/// All that hangs from a resource. A service group's objects hang from their services.
pub(crate) fn branches(status: &Status, detail: Detail) -> Styled {
    let home = status.objects.iter().map(|it| &it.namespace).find(|it| !it.is_empty());
    let is_spread = status.objects.iter().any(|it| !it.namespace.is_empty() && Some(&it.namespace) != home);
    let mut objects: Vec<_> = status.objects.iter().collect();
    objects.sort_by_key(|object| !object.pods.is_empty() || is_workload(object));
    let node = |object: &ObjectReport| Node::object(object, is_spread, detail);
    let services = status.services.iter().map(|service| {
        let own = objects.extract_if(.., |object| object.step.as_ref() == Some(&service.name));
        Node { children: own.map(node).collect(), ..Node::service(service) }
    });
    let services: Vec<_> = services.collect();
    let mut text = Styled::new();
    draw(&mut text, "  ", objects.into_iter().map(node).chain(services).collect(), detail);
    text
}

/// How an object stands, in the fewest words that say why.
pub(crate) fn state_of(object: &ObjectReport) -> String {
    match (object.readiness, object.pods.first()) {
        (Readiness::Ready, _) => "ready".into(),
        (Readiness::Completed, _) => "completed".into(),
        (_, Some(pod)) if pod.is_in_trouble => {
            format!("{}; pod {}: {}", object.message, pod.name, pod.message)
        }
        _ => object.message.clone(),
    }
}

fn is_workload(object: &ObjectReport) -> bool {
    ["Deployment", "StatefulSet", "DaemonSet", "Job"].contains(&&*object.kind)
}

impl Node {
    fn new(readiness: Readiness, name: impl Display, remark: &str) -> Self {
        let (sign, tone) = match readiness {
            Readiness::Ready | Readiness::Completed => ('✓', Tone::Good),
            Readiness::Waiting => ('•', Tone::Busy),
            Readiness::Unknown => ('?', Tone::Faint),
            Readiness::Failed | Readiness::Missing => ('✗', Tone::Bad),
        };
        let mut line = Styled::of(tone, sign);
        line.plain(format_args!(" {name}"));
        if !remark.is_empty() {
            line.plain("  ")
                .add(if readiness.is_well() { Tone::Faint } else { tone }, remark.replace('\n', " "));
        }
        Self { line, is_well: readiness.is_well(), log: Vec::new(), children: Vec::new() }
    }

    fn object(object: &ObjectReport, with_namespace: bool, detail: Detail) -> Self {
        let ObjectReport { kind, namespace, name, readiness, message, pods, .. } = object;
        let place =
            if with_namespace && !namespace.is_empty() { format!("{namespace}/") } else { String::new() };
        let name = format!("{kind} {place}{name}");
        let ready = pods.iter().filter(|pod| pod.readiness == Readiness::Ready).count();
        let node = match readiness {
            Readiness::Missing if detail == Detail::Glance => Self {
                line: Styled::of(Tone::Faint, format_args!("· {name}")),
                ..Self::new(*readiness, "", "")
            },
            Readiness::Completed => Self::new(*readiness, name, "completed"),
            Readiness::Ready if ready > 0 && detail == Detail::Glance => {
                Self::new(*readiness, name, &count(ready, "pod"))
            }
            _ => Self::new(*readiness, name, message),
        };
        if kind == "Pod" {
            return pods.first().map_or(node, |pod| Self::pod(pod, detail));
        }
        let shown = pods.iter().filter(|_| detail == Detail::Full || !readiness.is_well());
        Self { children: shown.map(|pod| Self::pod(pod, detail)).collect(), ..node }
    }

    fn pod(pod: &PodReport, detail: Detail) -> Self {
        let restarts = usize::try_from(pod.restarts).ok().filter(|it| *it > 0).map(|it| count(it, "restart"));
        let remarks: Vec<_> =
            [pod.message.clone()].into_iter().chain(restarts).filter(|it| !it.is_empty()).collect();
        let log = if detail == Detail::Full { pod.log.clone() } else { Vec::new() };
        Self { log, ..Self::new(pod.readiness, format_args!("Pod {}", pod.name), &remarks.join(", ")) }
    }

    fn service(service: &ServiceStatus) -> Self {
        let readiness = match service.health {
            StepHealth::Healthy => Readiness::Ready,
            StepHealth::Completed => Readiness::Completed,
            StepHealth::Waiting | StepHealth::Progressing => Readiness::Waiting,
            StepHealth::Failing => Readiness::Failed,
        };
        let remark = service.message.as_ref().or(service.endpoint.address.as_ref());
        Self::new(readiness, format_args!("service {}", service.name), remark.map_or("", String::as_str))
    }
}

fn draw(text: &mut Styled, margin: &str, mut nodes: Vec<Node>, detail: Detail) {
    if detail == Detail::Glance && nodes.len() > MOST_AT_A_GLANCE {
        let well = nodes.extract_if(.., |node| node.is_well).count();
        let more = nodes.drain(nodes.len().min(MOST_AT_A_GLANCE)..).count();
        nodes.extend(
            (more > 0).then(|| Node::new(Readiness::Waiting, format_args!("{more} more on their way"), "")),
        );
        nodes.extend((well > 0).then(|| Node::new(Readiness::Ready, format_args!("{well} ready"), "")));
    }
    let last = nodes.len().saturating_sub(1);
    for (index, node) in nodes.into_iter().enumerate() {
        let (branch, below) = if index == last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        text.add(Tone::Faint, format_args!("{margin}{branch}")).append(&node.line).end();
        text.lines(&format!("{margin}{below}  | "), Tone::Plain, node.log.join("\n"));
        draw(text, &format!("{margin}{below}"), node.children, detail);
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
