//! The kubelet's `/containerLogs/NAMESPACE/POD/CONTAINER`, to which the API server passes `pods/log` requests.

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt};

use crate::http_server::{Body, BoxError, query_value, respond};
use crate::script::{LOG, PREVIOUS_LOG};

pub(super) async fn serve(client: Client, request: Request<Incoming>) -> Result<Response<Body>, BoxError> {
    let path: Vec<_> = request.uri().path().split('/').collect();
    let ["", "containerLogs", namespace, pod, container] = path[..] else {
        return Ok(respond(StatusCode::NOT_FOUND, "text/plain", "no container runs on a simulated node"));
    };
    let pod = Api::<Pod>::namespaced(client, namespace).get(pod).await?;
    Ok(match log(&pod, container, request.uri().query().unwrap_or_default()) {
        Ok(log) => respond(StatusCode::OK, "text/plain", log),
        Err(problem) => respond(StatusCode::BAD_REQUEST, "text/plain", problem),
    })
}

fn log(pod: &Pod, container: &str, query: &str) -> Result<Vec<u8>, String> {
    let which = format!("container {container:?} in pod {:?}", pod.name_any());
    let status = (pod.status.iter())
        .flat_map(|status| status.container_statuses.iter().chain(&status.init_container_statuses).flatten())
        .find(|status| status.name == container)
        .ok_or_else(|| format!("{which} is not available"))?;
    let has_restarted = status.last_state.as_ref().is_some_and(|state| state.terminated.is_some());
    let previous = query_value(query, "previous").is_some_and(|previous| previous == "true");
    if previous && !has_restarted {
        return Err(format!("previous terminated {which} not found"));
    }
    let waiting = status.state.as_ref().and_then(|state| state.waiting.as_ref());
    if !has_restarted && let Some(waiting) = waiting {
        let reason = waiting.reason.as_deref().unwrap_or_default();
        return Err(format!("{which} is waiting to start: {reason}"));
    }

    let annotations = pod.annotations();
    let text = annotations.get(PREVIOUS_LOG).filter(|_| previous).or(annotations.get(LOG));
    let limit = |name| query_value(query, name).and_then(|limit| limit.parse().ok()).unwrap_or(usize::MAX);
    let lines: Vec<_> = text.iter().flat_map(|text| text.lines()).collect();
    let tail = &lines[lines.len().saturating_sub(limit("tailLines"))..];
    Ok(tail.iter().flat_map(|line| line.bytes().chain(*b"\n")).take(limit("limitBytes")).collect())
}
