//! Whether an object is healthy, and whether it ever can be.

use std::time::Duration;

use futures::future::join_all;

use super::{Address, Goal, Json, Labels, Patience, Reader, Resource, Selection, items, text};
use crate::value::{Error, Result};

/// A container may well fail once or twice while what it needs is starting.
const RESTARTS_OF_A_CRASH_LOOP: i64 = 3;
/// The kubelet has pulled twice by then.
const PULL_PATIENCE_SECONDS: i64 = 20;
/// How long a new custom resource with no status is given to get one. Some never do.
const FIRST_STATUS_SECONDS: i64 = 5;
const PAUSE_FOR_FIRST_STATUS: Duration = Duration::from_millis(250);
const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_secs(2);

/// What an object lacks to be healthy, in words.
pub fn ailment(resource: &Resource, object: &Json) -> Option<String> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let unless = |is_well: bool, lack: &str| (!is_well).then(|| lack.to_owned());
    match (resource.group(), resource.kind.as_str()) {
        ("batch", "Job") => unless(holds(object, "Complete") || spec["suspend"] == true, "it has not completed"),
        ("", "Pod") if status["phase"] == "Succeeded" => None,
        ("", "Pod") if spec["restartPolicy"] != "Always" => Some("it has not completed".into()),
        ("", "PersistentVolumeClaim") => unless(status["phase"] == "Bound", "it is not bound"),
        ("", "Service") if spec["type"] == "LoadBalancer" => {
            unless(!items(&status["loadBalancer"]["ingress"]).is_empty(), "it has no load balancer")
        }
        ("argoproj.io", "Workflow") => unless(status["phase"] == "Succeeded", "it has not completed"),
        ("apps", "Deployment") if spec["paused"] == true => None,
        ("apiregistration.k8s.io", _) => unless(holds(object, "Available"), "it is not available"),
        _ if resource.is_built_in() || resource.kind == "DeploymentConfig" => Goal::Scaled.shortfall(resource, object),
        _ if is_behind(object, status) => Some("its controller has not seen the change yet".into()),
        _ if holds(object, "Reconciling") || holds(object, "Stalled") => Some("it is not reconciled".into()),
        _ => {
            let found = condition(object, "Ready").or(condition(object, "Available"))?;
            let lack = format!("its condition `{}` is {}", text(&found["type"]), text(&found["status"]));
            unless(!is_behind(object, found), "its controller has not seen the change yet")
                .or(unless(found["status"] == "True", &lack))
        }
    }
}

fn condition<'a>(object: &'a Json, name: &str) -> Option<&'a Json> {
    items(&object["status"]["conditions"]).iter().find(|it| it["type"] == name)
}

fn holds(object: &Json, name: &str) -> bool {
    condition(object, name).is_some_and(|it| it["status"] == "True")
}

fn is_behind(object: &Json, report: &Json) -> bool {
    report["observedGeneration"].as_i64().is_some_and(|seen| Some(seen) < object["metadata"]["generation"].as_i64())
}

/// Why the object's own status says that it will not become healthy.
fn own_doom(resource: &Resource, object: &Json) -> Option<&'static str> {
    let is_late = || condition(object, "Progressing").is_some_and(|it| it["reason"] == "ProgressDeadlineExceeded");
    match (resource.group(), resource.kind.as_str()) {
        ("batch", "Job") => holds(object, "Failed").then_some("it has failed"),
        ("", "Pod") | ("argoproj.io", "Workflow") => {
            matches!(text(&object["status"]["phase"]), "Failed" | "Error").then_some("it has failed")
        }
        ("", "PersistentVolumeClaim") => (object["status"]["phase"] == "Lost").then_some("its volume is lost"),
        ("apps", "Deployment") => is_late().then_some("its progress deadline has passed"),
        _ => holds(object, "Stalled").then_some("it is stalled"),
    }
}

fn seconds_since(time: &Json) -> i64 {
    text(time).parse().map_or(0, |then: jiff::Timestamp| jiff::Timestamp::now().as_second() - then.as_second())
}

/// A Job counts its own failures, so a crash loop is left to it.
fn pod_doom(pod: &Json, may_crash: bool) -> Option<String> {
    let age = seconds_since(&pod["status"]["startTime"]);
    let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| items(&pod["status"][list]));
    statuses.into_iter().flatten().filter(|container| container["ready"] != true).find_map(|container| {
        let (name, state) = (text(&container["name"]), &container["state"]);
        let is_unpullable = match text(&state["waiting"]["reason"]) {
            "InvalidImageName" | "ErrImageNeverPull" => true,
            "ErrImagePull" | "ImagePullBackOff" => age >= PULL_PATIENCE_SECONDS,
            _ => false,
        };
        let keeps_crashing =
            state.get("running").is_none() && container["restartCount"].as_i64() >= Some(RESTARTS_OF_A_CRASH_LOOP);
        match (is_unpullable, keeps_crashing && !may_crash) {
            (true, _) => Some(format!("the image `{}` cannot be pulled", text(&container["image"]))),
            (_, true) => Some(format!("its container `{name}` keeps crashing")),
            _ => None,
        }
    })
}

impl Reader {
    /// As [`Reader::wait_for_all`] for health, and ends as soon as one of the objects cannot get there.
    pub async fn wait_for_health(&self, objects: &mut [(Address, Json)], patience: &Patience) -> Result<()> {
        let deadline = tokio::time::Instant::now() + Duration::from_secs(FIRST_STATUS_SECONDS.unsigned_abs());
        for (address, object) in
            objects.iter_mut().filter(|(it, _)| it.resource.has_status && !it.resource.is_built_in())
        {
            while object["status"].is_null()
                && seconds_since(&object["metadata"]["creationTimestamp"]) < FIRST_STATUS_SECONDS
                && tokio::time::Instant::now() < deadline
            {
                tokio::time::sleep(PAUSE_FOR_FIRST_STATUS).await;
                self.get(address).await?.into_iter().for_each(|now| *object = now);
            }
        }
        let ailing = objects.iter().filter(|(address, object)| ailment(&address.resource, object).is_some());
        let mut ailing: Vec<_> = ailing.map(|(address, _)| address.clone()).collect();
        let doom = async {
            loop {
                tokio::time::sleep(PAUSE_BETWEEN_LOOKS).await;
                // A fault in reading is the wait's to report.
                let seen = join_all(ailing.iter().map(|address| self.get(address))).await;
                let mut left = Vec::new();
                for (address, object) in ailing.into_iter().zip(seen) {
                    match object {
                        Ok(Some(object)) if ailment(&address.resource, &object).is_none() => {}
                        Ok(Some(object)) if let Some(why) = self.doom(&address, &object).await => return why,
                        _ => left.push(address),
                    }
                }
                ailing = left;
            }
        };
        tokio::select! {
            waited = self.wait_for_all(objects, &Goal::Healthy, patience) => waited,
            why = doom => Err(Error::new(why)),
        }
    }

    /// Why an object that is not healthy will stay so, with its events and its containers' last words.
    pub async fn doom(&self, address: &Address, object: &Json) -> Option<String> {
        if is_behind(object, &object["status"]) {
            return None;
        }
        let why = match own_doom(&address.resource, object) {
            Some(why) => why.into(),
            None if address.resource.is("", "Pod") => pod_doom(object, false)?,
            None => {
                let pods = self.current_pods(address, object).await?;
                pods.iter().find_map(|pod| pod_doom(pod, address.resource.kind == "Job"))?
            }
        };
        Some([vec![format!("{address}: {why}")], self.explain(address, object).await].concat().join("\n  "))
    }

    /// The pods of a workload's newest revision. The others may be the very ones that this rollout mends.
    async fn current_pods(&self, address: &Address, object: &Json) -> Option<Vec<Json>> {
        let labels = Labels::of_workload(object)?;
        let selected = async |resource| {
            let (namespace, labels) = (address.namespace.clone(), labels.clone());
            self.select(&Selection { resource, namespace, labels, ..Selection::default() }).await.ok()
        };
        let annotation = |object: &Json, name: &str| object["metadata"]["annotations"][name].clone();
        let revision = match (address.resource.group(), address.resource.kind.as_str()) {
            ("apps", "Deployment") => {
                const REVISION: &str = "deployment.kubernetes.io/revision";
                let sets = selected(self.resource("apps/v1", "ReplicaSet").await.ok()?).await?;
                let newest = sets.iter().find(|set| {
                    set["metadata"]["ownerReferences"][0]["uid"] == object["metadata"]["uid"]
                        && annotation(set, REVISION) == annotation(object, REVISION)
                })?;
                Some(("pod-template-hash", newest["metadata"]["labels"]["pod-template-hash"].clone()))
            }
            ("apps", "StatefulSet") => Some(("controller-revision-hash", object["status"]["updateRevision"].clone())),
            ("apps", "DaemonSet") => {
                Some(("pod-template-generation", annotation(object, "deprecated.daemonset.template.generation")))
            }
            ("apps", "ReplicaSet") | ("batch", "Job") => None,
            _ => return None,
        };
        let mut pods = selected(Resource::core("Pod", "pods")).await?;
        pods.retain(|pod| {
            pod["metadata"]["deletionTimestamp"].is_null()
                && revision.as_ref().is_none_or(|(label, value)| pod["metadata"]["labels"][label] == *value)
        });
        Some(pods)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Resource, ailment, own_doom, pod_doom};

    #[test]
    fn a_custom_resource_is_judged_by_its_standard_conditions() {
        let resource = Resource { api_version: "example.com/v1".into(), kind: "Db".into(), ..Resource::default() };
        let with = |status| json!({"metadata": {"generation": 2}, "status": status});
        let ready =
            |status, seen| json!({"conditions": [{"type": "Ready", "status": status, "observedGeneration": seen}]});
        assert_eq!(ailment(&resource, &with(json!(null))), None);
        assert_eq!(ailment(&resource, &with(ready("True", 2))), None);
        assert_eq!(ailment(&resource, &with(ready("False", 2))).unwrap(), "its condition `Ready` is False");
        assert_eq!(ailment(&resource, &with(ready("True", 1))).unwrap(), "its controller has not seen the change yet");
        let stalled = with(json!({"conditions": [{"type": "Stalled", "status": "True"}]}));
        assert_eq!(own_doom(&resource, &stalled), Some("it is stalled"));
    }

    #[test]
    fn a_pull_gets_a_second_try_and_a_container_a_few() {
        let pod = |started: &str, reason, restarts| {
            let container = json!({"name": "web", "image": "x:1", "restartCount": restarts, "state": {"waiting": {"reason": reason}}});
            json!({"status": {"startTime": started, "containerStatuses": [container]}})
        };
        let (now, long_ago) = (jiff::Timestamp::now().to_string(), "2020-01-01T00:00:00Z");
        assert_eq!(pod_doom(&pod(&now, "ErrImagePull", 0), false), None);
        assert_eq!(pod_doom(&pod(long_ago, "ErrImagePull", 0), false).unwrap(), "the image `x:1` cannot be pulled");
        assert_eq!(pod_doom(&pod(long_ago, "CrashLoopBackOff", 2), false), None);
        assert_eq!(
            pod_doom(&pod(long_ago, "CrashLoopBackOff", 3), false).unwrap(),
            "its container `web` keeps crashing"
        );
        assert_eq!(pod_doom(&pod(long_ago, "CrashLoopBackOff", 3), true), None);
    }
}
