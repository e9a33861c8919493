//! The paths that senders call.

use hookwake_connectors::{AMC_PATH, HOOKS_PREFIX, MISSY_PATH};

/// A connector's id follows either of these. The second is where ahpd has its webhooks.
pub(crate) const CONNECTOR_PREFIXES: [&str; 2] = [HOOKS_PREFIX, "/plugins/webhook/"];
pub(crate) const RESULTS_PREFIX: &str = "/results/";

/// Whether a path is one that senders call.
pub fn is_for_senders(path: &str) -> bool {
    is_route(path) || tidy_path(path).is_some()
}

fn is_route(path: &str) -> bool {
    [MISSY_PATH, AMC_PATH].contains(&path)
        || CONNECTOR_PREFIXES.iter().chain([&RESULTS_PREFIX]).any(|start| path.starts_with(start))
}

/// The route that a connector's URL means when it was pasted with slashes doubled or trailing.
/// The gateway serves that route directly, because senders ignore a redirect or follow it with a GET.
pub fn tidy_path(path: &str) -> Option<String> {
    if !path.contains("//") && !path.ends_with('/') {
        return None;
    }
    let tidy = format!("/{}", path.split('/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>().join("/"));
    is_route(&tidy).then_some(tidy)
}
