//! Decides whether an object is healthy, and whether it has failed for good.

use std::time::Duration;

use futures::future::join_all;

use super::{ApiResource, ClusterReader, Json, LabelSelector, ObjectAddress, ObjectSelection, WaitGoal, items, text};
use crate::controller::Deadline;
use crate::value::{Error, Result};

/// A container may fail once or twice while its dependencies start, so fewer restarts are not a crash loop.
const CRASH_LOOP_RESTARTS: i64 = 3;
/// After this time, the kubelet has tried twice to pull the image.
const IMAGE_PULL_GRACE_SECONDS: i64 = 20;
/// How long to wait for a new custom resource to get its first status. Some never get one.
const FIRST_STATUS_GRACE_SECONDS: i64 = 5;
const FIRST_STATUS_POLL_INTERVAL: Duration = Duration::from_millis(250);
const FAILURE_POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Says why an object is not healthy. Returns `None` if it is healthy.
pub(crate) fn health_problem(resource: &ApiResource, object: &Json) -> Option<String> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let unless = |is_healthy: bool, problem: &str| (!is_healthy).then(|| problem.to_owned());
    match (resource.group(), resource.kind.as_str()) {
        ("batch", "Job") => {
            unless(is_condition_true(object, "Complete") || spec["suspend"] == true, "it has not completed")
        }
        ("", "Pod") if status["phase"] == "Succeeded" => None,
        ("", "Pod") if spec["restartPolicy"] != "Always" => Some("it has not completed".into()),
        ("", "PersistentVolumeClaim") => unless(status["phase"] == "Bound", "it is not bound"),
        ("", "Service") if spec["type"] == "LoadBalancer" => {
            unless(!items(&status["loadBalancer"]["ingress"]).is_empty(), "it has no load balancer")
        }
        ("argoproj.io", "Workflow") => unless(status["phase"] == "Succeeded", "it has not completed"),
        ("apps", "Deployment") if spec["paused"] == true => None,
        ("apiregistration.k8s.io", _) => unless(is_condition_true(object, "Available"), "it is not available"),
        _ if resource.is_built_in() || resource.kind == "DeploymentConfig" => {
            WaitGoal::Scaled.unmet_reason(resource, object)
        }
        _ if is_stale(object, status) => Some("its controller has not seen the change yet".into()),
        _ if is_condition_true(object, "Reconciling") || is_condition_true(object, "Stalled") => {
            Some("it is not reconciled".into())
        }
        _ => {
            let found = find_condition(object, "Ready").or(find_condition(object, "Available"))?;
            let problem = format!("its condition `{}` is {}", text(&found["type"]), text(&found["status"]));
            unless(!is_stale(object, found), "its controller has not seen the change yet")
                .or(unless(found["status"] == "True", &problem))
        }
    }
}

/// Whether objects of this kind are pods that keep running, or keep such pods running.
pub(crate) fn runs_pods(object: &Json) -> bool {
    matches!(
        (text(&object["apiVersion"]), text(&object["kind"])),
        ("apps/v1", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
            | ("v1", "Pod" | "ReplicationController")
            | ("apps.openshift.io/v1", "DeploymentConfig")
    )
}

fn find_condition<'a>(object: &'a Json, name: &str) -> Option<&'a Json> {
    items(&object["status"]["conditions"]).iter().find(|entry| entry["type"] == name)
}

fn is_condition_true(object: &Json, name: &str) -> bool {
    find_condition(object, name).is_some_and(|entry| entry["status"] == "True")
}

/// Whether `status`, which is the object's status or one of its conditions, describes an older generation of the
/// object.
fn is_stale(object: &Json, status: &Json) -> bool {
    status["observedGeneration"]
        .as_i64()
        .is_some_and(|observed| Some(observed) < object["metadata"]["generation"].as_i64())
}

/// The reason, according to the object's own status, why it will not become healthy.
fn reported_failure(resource: &ApiResource, object: &Json) -> Option<&'static str> {
    let is_late = || {
        find_condition(object, "Progressing")
            .is_some_and(|progressing| progressing["reason"] == "ProgressDeadlineExceeded")
    };
    match (resource.group(), resource.kind.as_str()) {
        ("batch", "Job") => is_condition_true(object, "Failed").then_some("it has failed"),
        ("", "Pod") | ("argoproj.io", "Workflow") => {
            matches!(text(&object["status"]["phase"]), "Failed" | "Error").then_some("it has failed")
        }
        ("", "PersistentVolumeClaim") => (object["status"]["phase"] == "Lost").then_some("its volume is lost"),
        ("apps", "Deployment") => is_late().then_some("its progress deadline has passed"),
        _ => is_condition_true(object, "Stalled").then_some("it is stalled"),
    }
}

fn seconds_since(time: &Json) -> i64 {
    text(time).parse().map_or(0, |then: jiff::Timestamp| jiff::Timestamp::now().as_second() - then.as_second())
}

/// Says why a pod will not become ready. With `may_crash`, a crash loop does not count: a Job counts the failures of
/// its pods itself.
fn pod_failure(pod: &Json, may_crash: bool) -> Option<String> {
    let age = seconds_since(&pod["status"]["startTime"]);
    let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| items(&pod["status"][list]));
    statuses.into_iter().flatten().filter(|container| container["ready"] != true).find_map(|container| {
        let (name, state) = (text(&container["name"]), &container["state"]);
        let is_unpullable = match text(&state["waiting"]["reason"]) {
            "InvalidImageName" | "ErrImageNeverPull" => true,
            "ErrImagePull" | "ImagePullBackOff" => age >= IMAGE_PULL_GRACE_SECONDS,
            _ => false,
        };
        let keeps_crashing =
            state.get("running").is_none() && container["restartCount"].as_i64() >= Some(CRASH_LOOP_RESTARTS);
        match (is_unpullable, keeps_crashing && !may_crash) {
            (true, _) => Some(format!("the image `{}` cannot be pulled", text(&container["image"]))),
            (_, true) => Some(format!("its container `{name}` keeps crashing")),
            _ => None,
        }
    })
}

impl ClusterReader {
    /// Like [`ClusterReader::wait_for_all`] with [`WaitGoal::Healthy`], but fails as soon as one of the objects can no
    /// longer become healthy.
    pub(crate) async fn wait_for_health(
        &self,
        objects: &mut [(ObjectAddress, Json)],
        deadline: &Deadline,
    ) -> Result<()> {
        let first_status_deadline =
            tokio::time::Instant::now() + Duration::from_secs(FIRST_STATUS_GRACE_SECONDS.unsigned_abs());
        for (address, object) in
            objects.iter_mut().filter(|(address, _)| address.resource.has_status && !address.resource.is_built_in())
        {
            while object["status"].is_null()
                && seconds_since(&object["metadata"]["creationTimestamp"]) < FIRST_STATUS_GRACE_SECONDS
                && tokio::time::Instant::now() < first_status_deadline
            {
                tokio::time::sleep(FIRST_STATUS_POLL_INTERVAL).await;
                if let Some(current) = self.get(address).await? {
                    *object = current;
                }
            }
        }
        let unhealthy = objects.iter().filter(|(address, object)| health_problem(&address.resource, object).is_some());
        let mut unhealthy: Vec<_> = unhealthy.map(|(address, _)| address.clone()).collect();
        let first_failure = async {
            loop {
                tokio::time::sleep(FAILURE_POLL_INTERVAL).await;
                // A failed read is ignored here, because `wait_for_all` reports it.
                let current = join_all(unhealthy.iter().map(|address| self.get(address))).await;
                let mut remaining = Vec::new();
                for (address, object) in unhealthy.into_iter().zip(current) {
                    match object {
                        Ok(Some(object)) if health_problem(&address.resource, &object).is_none() => {}
                        Ok(Some(object)) if let Some(reason) = self.permanent_failure(&address, &object).await => {
                            return reason;
                        }
                        _ => remaining.push(address),
                    }
                }
                unhealthy = remaining;
            }
        };
        tokio::select! {
            waited = self.wait_for_all(objects, &WaitGoal::Healthy, deadline) => waited,
            reason = first_failure => Err(Error::new(reason)),
        }
    }

    /// Says why an unhealthy object will not recover, with its events and the last log lines of its containers. Returns
    /// `None` if it may still recover.
    pub(crate) async fn permanent_failure(&self, address: &ObjectAddress, object: &Json) -> Option<String> {
        if is_stale(object, &object["status"]) {
            return None;
        }
        let reason = match reported_failure(&address.resource, object) {
            Some(reason) => reason.into(),
            None if address.resource.is("", "Pod") => pod_failure(object, false)?,
            None => {
                let pods = self.current_pods(address, object).await?;
                pods.iter().find_map(|pod| pod_failure(pod, address.resource.kind == "Job"))?
            }
        };
        Some([vec![format!("{address}: {reason}")], self.diagnose(address, object).await].concat().join("\n  "))
    }

    /// The pods of a workload's newest revision. Older pods are left out, because they may be the broken ones that this
    /// rollout fixes.
    async fn current_pods(&self, address: &ObjectAddress, object: &Json) -> Option<Vec<Json>> {
        let labels = LabelSelector::of_workload(object)?;
        let selected = async |resource| {
            let (namespace, labels) = (address.namespace.clone(), labels.clone());
            self.select(&ObjectSelection { resource, namespace, labels, ..ObjectSelection::default() }).await.ok()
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
        let mut pods = selected(ApiResource::core("Pod", "pods")).await?;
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

    use super::{ApiResource, health_problem, pod_failure, reported_failure};

    #[test]
    fn a_custom_resource_is_checked_by_its_standard_conditions() {
        let resource =
            ApiResource { api_version: "example.com/v1".into(), kind: "Db".into(), ..ApiResource::default() };
        let with = |status| json!({"metadata": {"generation": 2}, "status": status});
        let ready = |status, observed| json!({"conditions": [{"type": "Ready", "status": status, "observedGeneration": observed}]});
        assert_eq!(health_problem(&resource, &with(json!(null))), None);
        assert_eq!(health_problem(&resource, &with(ready("True", 2))), None);
        assert_eq!(health_problem(&resource, &with(ready("False", 2))).unwrap(), "its condition `Ready` is False");
        assert_eq!(
            health_problem(&resource, &with(ready("True", 1))).unwrap(),
            "its controller has not seen the change yet"
        );
        let stalled = with(json!({"conditions": [{"type": "Stalled", "status": "True"}]}));
        assert_eq!(reported_failure(&resource, &stalled), Some("it is stalled"));
    }

    #[test]
    fn a_pull_gets_a_second_try_and_a_container_a_few() {
        let pod = |started: &str, reason, restarts| {
            let container = json!({"name": "web", "image": "x:1", "restartCount": restarts, "state": {"waiting": {"reason": reason}}});
            json!({"status": {"startTime": started, "containerStatuses": [container]}})
        };
        let (now, long_ago) = (jiff::Timestamp::now().to_string(), "2020-01-01T00:00:00Z");
        assert_eq!(pod_failure(&pod(&now, "ErrImagePull", 0), false), None);
        assert_eq!(pod_failure(&pod(long_ago, "ErrImagePull", 0), false).unwrap(), "the image `x:1` cannot be pulled");
        assert_eq!(pod_failure(&pod(long_ago, "CrashLoopBackOff", 2), false), None);
        assert_eq!(
            pod_failure(&pod(long_ago, "CrashLoopBackOff", 3), false).unwrap(),
            "its container `web` keeps crashing"
        );
        assert_eq!(pod_failure(&pod(long_ago, "CrashLoopBackOff", 3), true), None);
    }
}
