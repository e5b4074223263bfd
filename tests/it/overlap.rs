//! Loops over `k8s`: what is read together, what overlaps, and what still keeps its order.

use std::collections::BTreeMap;
use std::sync::{Arc, Barrier};

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use crate::cluster_server::{Answer, Request, Server, ok, refusal};

const APPLY: &str = "apply play.yml";

/// Keeps what it is sent. `first` may answer in its place, or hold a request back.
fn store(first: impl Fn(&Request) -> Option<Answer> + Send + Sync + 'static) -> Server {
    let objects = Mutex::new(BTreeMap::<String, Json>::new());
    Server::start(move |request| {
        first(request).unwrap_or_else(|| {
            let (mut objects, path) = (objects.lock(), request.target.split('?').next().unwrap_or_default());
            match request.method.as_str() {
                "GET" if request.target.contains("limit=") => {
                    let listed = objects.iter().filter(|(at, _)| at.starts_with(path)).map(|(_, object)| object);
                    ok(json!({"items": listed.collect_vec()}))
                }
                "GET" => objects.get(path).cloned().map_or_else(|| refusal(404, "NotFound", "not found"), ok),
                _ if request.target.contains("dryRun") => ok(request.body.clone()),
                method => {
                    let name = request.body["metadata"]["name"].as_str().unwrap_or_default();
                    let path = if method == "POST" { format!("{path}/{name}") } else { path.into() };
                    objects.insert(path, request.body.clone());
                    ok(request.body.clone())
                }
            }
        })
    })
}

fn maps(name: &str, value: &str, items: usize, keywords: &str) -> String {
    let options =
        format!("kind: ConfigMap, namespace: shop, name: \"{name}\", definition: {{data: {{v: \"{value}\"}}}}");
    format!("{{k8s: {{{options}}}, loop: '{{{{ range({items}) | list }}}}', {keywords}}}")
}

fn written(server: &Server) -> Vec<String> {
    let writes =
        server.requests().into_iter().filter(|request| request.method != "GET" && !request.target.contains("dryRun"));
    writes.map(|request| request.body["data"]["v"].as_str().unwrap_or("no data").to_owned()).collect()
}

#[test]
fn items_share_a_list_and_write_at_once_and_are_reported_in_order() {
    // No write is answered until all eight have come.
    let all = Barrier::new(8);
    let server = store(move |request| (request.method == "POST").then(|| all.wait()).and(None));
    let show = "{debug: {msg: \"{{ made.results | map(attribute='result.metadata.name') | join(',') }}\"}}";
    let project = server.project(&format!("{}, {show}", maps("m{{ item }}", "same", 8, "register: made")));
    let lines = (0..8).map(|item| format!("changed: [localhost] => (item={item})")).join("\n");
    project.run(APPLY).exits(0).says(&lines).says("m0,m1,m2,m3,m4,m5,m6,m7");
    let before = server.lines().len();
    project.run(APPLY).exits(0).says("changed=0");
    assert_eq!(server.lines()[before..], ["GET /api/v1", "GET /api/v1/namespaces/shop/configmaps?limit=32"]);
}

#[test]
fn items_that_meet_the_same_object_take_turns() {
    let server = store(|_| None);
    let run = server.project(&maps("one", "v{{ item // 2 }}", 6, "")).run(APPLY);
    run.exits(0).says("changed: [localhost] => (item=4)\nok: [localhost] => (item=5)");
    assert_eq!(written(&server), ["v0", "v1", "v2"]);
}

#[test]
fn an_item_sees_what_the_one_before_it_registered_or_wrote() {
    let registered = "{{ last.result.data.v | default('') }}x";
    let looked_up = "{{ (query('k8s', kind='ConfigMap', namespace='shop', errors='ignore') | length + 1) * 'x' }}";
    for value in [registered, looked_up] {
        let server = store(|_| None);
        server.project(&maps("m{{ item }}", value, 4, "register: last")).run(APPLY).exits(0);
        assert_eq!(written(&server), ["x", "xx", "xxx", "xxxx"], "{value}");
    }
}

#[test]
fn a_pod_waits_for_the_configuration_of_earlier_items() {
    let (has_map, is_second) = (Arc::new(Mutex::new(false)), Mutex::new(false));
    let server = store(move |request| match request.body["kind"].as_str()? {
        // The pause before the second try gives the pod its chance to overtake.
        "ConfigMap" if !std::mem::replace(&mut *is_second.lock(), true) => Some(refusal(503, "Busy", "later")),
        "ConfigMap" => {
            *has_map.lock() = true;
            None
        }
        _ => (!*has_map.lock()).then(|| refusal(403, "Forbidden", "its map is missing")),
    });
    let task = "{k8s: {kind: '{{ item }}', name: a, namespace: shop}, loop: [ConfigMap, Pod]}";
    server.project(task).run(APPLY).exits(0).says("changed: [localhost] => (item=Pod)");
}

#[test]
fn a_read_that_is_refused_too_early_is_made_again() {
    let is_granted = Mutex::new(false);
    let server = store(move |request| match request.method.as_str() {
        "POST" => {
            *is_granted.lock() = true;
            None
        }
        _ => (request.target.ends_with("/m1") && !*is_granted.lock()).then(|| refusal(403, "Forbidden", "not yet")),
    });
    server.project(&maps("m{{ item }}", "v{{ item }}", 2, "")).run(APPLY).exits(0);
    assert_eq!(written(&server), ["v0", "v1"]);
}

#[test]
fn what_a_list_does_not_tell_is_read_singly() {
    let cut_off = || ok(json!({"items": vec![json!({"metadata": {"name": "x"}}); 16], "metadata": {"continue": "c"}}));
    for answer in [cut_off, || refusal(403, "Forbidden", "no listing")] {
        let server = store(move |request| request.target.contains("limit=").then(answer));
        let project = server.project(&maps("m{{ item }}", "same", 4, ""));
        project.run(APPLY).exits(0).says("changed=1");
        project.run(APPLY).exits(0).says("changed=0");
    }
}

#[test]
fn a_failed_item_stops_no_other() {
    let server = store(|request| (request.body["data"]["v"] == "v1").then(|| refusal(422, "Invalid", "not that")));
    let run = server.project(&maps("m{{ item }}", "v{{ item }}", 3, "")).run(APPLY);
    run.exits(2).says("failed: [localhost] (item=1)").says("changed: [localhost] => (item=2)");
}
