//! How a sync ends for each state in which a stand-in controller leaves an object.

use serde_json::{Value as Json, json};

use crate::cluster_server::{Answer, Request, Server, ok, refusal, resources};
use crate::support::Project;

const HOOK: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: after-success, annotations: {argocd.argoproj.io/hook: PostSync}}}";

/// An app of one object and a PostSync hook. The server gives the object `status` when it is written.
struct App {
    server: Server,
    project: Project,
}

impl App {
    fn new(
        (api_version, kind): (&'static str, &'static str),
        status: Json,
        wait_timeout: u32,
        read: impl Fn(&Request) -> Option<Answer> + Send + Sync + 'static,
    ) -> Self {
        let server = Server::start(move |request| match (request.method.as_str(), request.target.as_str()) {
            ("GET", target) if target == format!("/apis/{api_version}") => resources(&[kind]),
            ("GET", _) if let Some(answer) = read(request) => answer,
            ("GET", target) if target.contains("limit=") => ok(json!({"metadata": {}, "items": []})),
            ("GET", _) => refusal(404, "NotFound", "not found"),
            ("POST", target) if target.ends_with("/leases") => {
                refusal(403, "Forbidden", "User \"ci\" cannot create resource \"leases\"")
            }
            _ if request.body["kind"] == kind => ok(object((api_version, kind), &status)),
            _ => ok(request.body.clone()),
        });
        let project = server
            .project(&format!("{{k8s_app: {{name: web, namespace: shop, path: app, wait_timeout: {wait_timeout}}}}}"));
        let manifest = format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: web}}}}");
        project.write("app/all.yaml", format!("{manifest}\n---\n{HOOK}"));
        Self { server, project }
    }

    fn has_run_hook(&self) -> bool {
        let is_hook = |request: &Request| request.body["metadata"]["name"] == "after-success";
        self.server.requests().iter().any(|request| is_hook(request) && !request.target.contains("dryRun"))
    }
}

fn object((api_version, kind): (&str, &str), status: &Json) -> Json {
    let metadata = json!({"name": "web", "namespace": "shop", "uid": "u", "generation": 2, "resourceVersion": "7"});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": {}, "status": status})
}

/// Answers each read of the object but the first, which finds none. The list that a watch starts with holds it too,
/// because that list can arrive even before a deadline of zero seconds is noticed.
fn once_written(kind: (&'static str, &'static str), status: Json) -> impl Fn(&Request) -> Option<Answer> {
    move |request| {
        if request.target.contains("fieldSelector=metadata.name") && !request.target.contains("watch=") {
            return Some(ok(json!({"metadata": {"resourceVersion": "7"}, "items": [object(kind, &status)]})));
        }
        (request.target.ends_with("s/web") && request.earlier > 0).then(|| ok(object(kind, &status)))
    }
}

const ROLLOUT: (&str, &str) = ("argoproj.io/v1alpha1", "Rollout");
const JOB: (&str, &str) = ("batch/v1", "Job");

#[test]
fn only_a_rollout_that_is_promoted_lets_post_sync_hooks_run() {
    let conditions = json!([
        {"type": "Available", "status": "True"},
        {"type": "Progressing", "status": "False", "reason": "RolloutAborted"},
    ]);
    for (phase, observed, wait_timeout, ending) in [
        ("Degraded", "2", 600, Some("it has failed: Degraded; Progressing is False: RolloutAborted")),
        ("Degraded", "1", 0, Some("has not seen the change yet")),
        ("Healthy", "1", 1, Some("has not seen the change yet")),
        ("Paused", "2", 0, Some("waits for promotion by `kubectl argo rollouts promote web`")),
        ("Healthy", "2", 600, None),
    ] {
        let status = json!({"phase": phase, "observedGeneration": observed, "conditions": conditions});
        let app = App::new(ROLLOUT, status.clone(), wait_timeout, once_written(ROLLOUT, status));
        app.project
            .run("apply play.yml")
            .exits(if ending.is_some() { 2 } else { 0 })
            .says(ending.unwrap_or("changed=1"));
        assert_eq!(app.has_run_hook(), ending.is_none(), "{phase} at generation {observed}");
    }
}

#[test]
fn a_job_that_has_gone_is_judged_by_the_state_in_which_it_was_deleted() {
    for (last, code, ending) in [
        (Some("Complete"), 0, "changed=1"),
        (Some("Failed"), 2, "Job shop/web: it has failed"),
        (None, 2, "it was deleted before it was seen to complete"),
    ] {
        let app = App::new(JOB, json!({}), 600, move |request| {
            let status = json!({"conditions": [{"type": last?, "status": "True"}]});
            let event = json!({"type": "DELETED", "object": object(JOB, &status)});
            request
                .target
                .ends_with("watch=true&resourceVersion=7")
                .then(|| Answer::Reply(200, "", format!("{event}\n")))
        });
        app.project.run("apply play.yml").exits(code).says(ending);
        assert_eq!(app.has_run_hook(), code == 0);
    }
}

#[test]
fn a_kind_without_a_rule_fails_by_common_conditions_and_phases() {
    const DATABASE: (&str, &str) = ("example.com/v1", "Database");
    let condition =
        |name, time| json!({"type": name, "status": "True", "message": "no disk", "lastTransitionTime": time});
    let (earlier, later) = ("2025-01-01T00:00:00Z", "2025-01-02T00:00:00Z");
    for (status, code, ending) in [
        (json!({"phase": "Failed", "message": "no disk"}), 2, "it has failed: Failed: no disk"),
        (json!({"state": "error"}), 2, "it is degraded: error"),
        (json!({"conditions": [condition("Stalled", later)]}), 2, "it is stalled: Stalled is True: no disk"),
        (json!({"conditions": [condition("Ready", earlier), condition("Degraded", later)]}), 2, "it is degraded"),
        (json!({"conditions": [condition("Ready", later), condition("Failed", earlier)]}), 0, "changed=1"),
    ] {
        App::new(DATABASE, status, 600, |_| None).project.run("apply play.yml").exits(code).says(ending);
    }
}

#[test]
fn a_status_from_before_the_change_does_not_fail_it() {
    const SCALER: (&str, &str) = ("keda.sh/v1alpha1", "ScaledObject");
    let ready = |status| json!({"conditions": [{"type": "Ready", "status": status}]});
    let app = App::new(SCALER, ready("False"), 600, move |request| {
        let mut before = object(SCALER, &ready("False"));
        before["metadata"]["generation"] = 1.into();
        before["spec"]["minReplicaCount"] = 9.into();
        let answered = json!({"metadata": {}, "items": [object(SCALER, &ready("True"))]});
        let is_watched = request.target.contains("fieldSelector=metadata.name");
        is_watched.then(|| ok(answered)).or(request.target.ends_with("s/web").then(|| ok(before)))
    });
    app.project.run("apply play.yml").exits(0);
    assert!(app.has_run_hook());
}
