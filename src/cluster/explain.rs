//! Why an object is not ready: its conditions, its events, and what its containers last said.

use std::time::Duration;

use itertools::Itertools;

use super::transport::Request;
use super::{Address, Goal, Json, Labels, Reader, Resource, Selection, items, text};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const MOST_PODS: usize = 2;
const MOST_EVENTS: usize = 3;
const LOG_LINES: &str = "10";

impl Reader {
    /// Lines for a time-out's message. What cannot be read, or not in time, is left out.
    pub(super) async fn explain(&self, address: &Address, object: &Json) -> Vec<String> {
        let mut lines = conditions(object);
        let gathering = async {
            lines.extend(self.events(address, object).await);
            if address.resource.is("", "Pod") {
                return lines.extend(self.containers(address, object).await);
            }
            for (address, pod) in self.unready_pods(address, object).await {
                lines.push(format!("{address} is {}", text(&pod["status"]["phase"])));
                let details = [self.events(&address, &pod).await, self.containers(&address, &pod).await].concat();
                lines.extend(details.iter().map(|line| format!("  {line}")));
            }
        };
        let _ = tokio::time::timeout(TIME_LIMIT, gathering).await;
        lines
    }

    async fn unready_pods(&self, owner: &Address, object: &Json) -> Vec<(Address, Json)> {
        let Some(labels) = Labels::of_workload(object).filter(|_| owner.resource.namespaced) else { return Vec::new() };
        let resource = Resource::core("Pod", "pods");
        let pods = Selection { resource, namespace: owner.namespace.clone(), labels, ..Selection::default() };
        let found = self.select(&pods).await.unwrap_or_default().into_iter();
        let unready = found.filter(|pod| Goal::Ready.shortfall(&pods.resource, pod).is_some());
        unready.take(MOST_PODS).map(|pod| (Address::of(&pods.resource, &pod), pod)).collect()
    }

    async fn events(&self, address: &Address, object: &Json) -> Vec<String> {
        let fields = vec![format!("involvedObject.uid={}", text(&object["metadata"]["uid"])), "type=Warning".into()];
        let resource = Resource::core("Event", "events");
        let events = Selection { resource, namespace: address.namespace.clone(), fields, ..Selection::default() };
        let found = self.select(&events).await.unwrap_or_default();
        let latest = found.iter().sorted_by_key(|event| last_seen(event)).tail(MOST_EVENTS);
        latest.map(|event| format!("event {}", reason_and_message(event))).collect()
    }

    async fn containers(&self, address: &Address, pod: &Json) -> Vec<String> {
        let mut lines = Vec::new();
        let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| items(&pod["status"][list]));
        for container in statuses.into_iter().flatten().filter(|container| container["ready"] != true) {
            let (name, state) = (text(&container["name"]), &container["state"]);
            if let Some(waiting) = state.get("waiting") {
                lines.push(format!("container `{name}` is waiting: {}", reason_and_message(waiting)));
            }
            let Some(end) = state.get("terminated").or(container["lastState"].get("terminated")) else { continue };
            lines.push(format!("container `{name}` exited with {}: {}", end["exitCode"], reason_and_message(end)));
            let request = Request::get(address.path() + "/log")
                .with("container", name)
                .with("previous", if state.get("running").is_some() { "true" } else { "" })
                .with("tailLines", LOG_LINES)
                .with("limitBytes", "4096");
            if let Some(log) = self.send(&request).await.ok().filter(|reply| reply.status.is_success()) {
                lines.extend(String::from_utf8_lossy(&log.body).lines().map(|line| format!("  | {line}")));
            }
        }
        lines
    }
}

/// The conditions that tell of trouble.
fn conditions(object: &Json) -> Vec<String> {
    let is_troubled = |condition: &&Json| {
        let is_alarm =
            ["Failure", "Failed", "Remaining", "Pressure"].iter().any(|end| text(&condition["type"]).ends_with(end));
        (condition["status"] == "True") == is_alarm && !reason_and_message(condition).is_empty()
    };
    let describe = |it: &Json| format!("{} is {}: {}", text(&it["type"]), text(&it["status"]), reason_and_message(it));
    items(&object["status"]["conditions"]).iter().filter(is_troubled).map(describe).collect()
}

fn reason_and_message(about: &Json) -> String {
    ["reason", "message"].iter().map(|key| text(&about[key]).trim()).filter(|part| !part.is_empty()).join(": ")
}

/// An event that was written through `events.k8s.io`, as the scheduler's are, has no `lastTimestamp`.
fn last_seen(event: &Json) -> Option<jiff::Timestamp> {
    let times = [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]];
    times.into_iter().find_map(|time| text(time).parse().ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn events_of_both_apis_are_ordered_together() {
        let events = [
            json!({"lastTimestamp": "2025-01-01T00:00:01Z"}),
            json!({"eventTime": "2025-01-01T00:00:01.500000Z"}),
            json!({"eventTime": "2025-01-01T00:00:00Z", "series": {"lastObservedTime": "2025-01-01T00:00:02Z"}}),
        ];
        assert!(events.is_sorted_by_key(super::last_seen));
    }
}
