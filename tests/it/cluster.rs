//! Cluster tasks against a server that misbehaves, and the requests that they cost.

use serde_json::{Value as Json, json};

use crate::cluster_server::{Answer, Server, ok, project_for, refusal, resources};

const APPLY: &str = "apply play.yml";
const MAPS: &str = "/api/v1/namespaces/shop/configmaps";
const WRITE: &str = "{k8s: {kind: ConfigMap, name: a, namespace: shop, definition: {data: {size: small}}}}";
const LIST: &str = "{k8s_info: {kind: ConfigMap, namespace: shop}, register: seen}, \
    {debug: {msg: \"found {{ seen.resources | map(attribute='metadata.name') | join(',') }}.\"}}";
const WAIT: &str = "{k8s: {kind: Pod, name: p, namespace: shop, wait: true, wait_sleep: 0, wait_timeout: 30}}";

fn config_map(name: &str, size: &str) -> Json {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "shop"}, "data": {"size": size}})
}

fn pod(ready: bool) -> Json {
    let status = json!({"containerStatuses": [{"ready": ready}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "shop"}, "status": status})
}

fn missing() -> Answer {
    refusal(404, "NotFound", "not found")
}

#[test]
fn an_unchanged_object_costs_one_read_and_a_run_one_discovery() {
    let server = Server::start(|_| ok(config_map("a", "small")));
    server.project(&[WRITE, WRITE].join(",")).run(APPLY).exits(0).says("changed=0");
    assert_eq!(server.lines(), ["GET /api/v1".into(), format!("GET {MAPS}/a"), format!("GET {MAPS}/a")]);
}

#[test]
fn a_new_object_costs_a_read_and_a_plain_create_and_a_run_that_writes_reads_the_uid_once() {
    let server = Server::start(|request| if request.method == "GET" { missing() } else { ok(request.body.clone()) });
    server.project(&[WRITE, WRITE].join(",")).run(APPLY).exits(0).says("changed=2");
    let (read, create) = (format!("GET {MAPS}/a"), format!("POST {MAPS}"));
    assert_eq!(server.lines()[1..], [&read, "GET /api/v1/namespaces/kube-system", &create, &read, &create]);
}

#[test]
fn check_mode_sends_only_reads_and_dry_runs() {
    let server = Server::start(|request| match request.method.as_str() {
        "GET" if request.target.ends_with("/new") => missing(),
        "GET" => ok(config_map("a", "small")),
        _ => ok(config_map("a", "large")),
    });
    let ways = ["name: new", "name: b", "name: c, force: true", "name: d, apply: true", "name: e, state: absent"];
    let ways = ways.into_iter().chain(["name: f, apply: true, server_side_apply: {field_manager: m}"]);
    let task =
        |way| format!("{{k8s: {{kind: ConfigMap, namespace: shop, definition: {{data: {{size: large}}}}, {way}}}}}");
    server
        .project(&ways.map(task).collect::<Vec<_>>().join(","))
        .run("apply play.yml --check")
        .exits(0)
        .says("changed=6");
    for write in server.requests().iter().filter(|request| request.method != "GET") {
        assert!(write.target.contains("dryRun=All"), "{write:?}");
        assert!(write.method != "DELETE" || write.body["dryRun"] == json!(["All"]), "{write:?}");
    }
}

#[test]
fn a_user_who_may_only_read_can_still_check() {
    let server = Server::start(|request| match request.method.as_str() {
        "GET" => ok(config_map("a", "large")),
        _ => refusal(403, "Forbidden", "User \"ci\" cannot patch resource \"configmaps\""),
    });
    let project = server.project(WRITE);
    project.run("apply play.yml --check --diff").exits(0).says("-  size: large").says("+  size: small");
    project.run(APPLY).exits(2).says("cannot patch ConfigMap shop/a").says("403 Forbidden");
}

#[test]
fn a_busy_or_flaky_server_is_tried_again() {
    let server = Server::start(|request| match request.earlier {
        0 => Answer::Reply(429, "Retry-After: 0", String::new()),
        1 => Answer::HangUp,
        2 => refusal(503, "ServiceUnavailable", "later"),
        _ => ok(json!({"items": [config_map("a", "small")]})),
    });
    server.project(LIST).run(APPLY).exits(0).says("found a.");
}

#[test]
fn retries_are_bounded() {
    let server = Server::start(|_| Answer::Reply(503, "Retry-After: 0", "down for repairs".into()));
    server
        .project(LIST)
        .env("RUNBOOK_CLUSTER_TIMEOUT", "1")
        .run(APPLY)
        .exits(2)
        .says("`down for repairs` (503 Service Unavailable)")
        .never_says("TASK [debug]");
    assert_eq!(server.lines().iter().filter(|line| line.contains(MAPS)).count(), 5);
}

#[test]
fn a_log_takes_no_permission_to_read_its_pod() {
    let server = Server::start(|request| {
        if request.target.contains("/p/log") {
            Answer::Reply(200, "", "up".into())
        } else {
            refusal(403, "Forbidden", "only logs")
        }
    });
    let tasks = "{k8s_log: {name: p, namespace: shop}, register: it}, {debug: {msg: 'it is {{ it.log }}'}}";
    server.project(tasks).run(APPLY).exits(0).says("it is up");
}

#[test]
fn a_404_that_is_not_the_apis_does_not_mean_absent() {
    let server = Server::start(|_| Answer::Reply(404, "", "<h1>No such site</h1>".into()));
    for task in [
        "{k8s: {kind: ConfigMap, name: a, namespace: shop, state: absent}}",
        "{k8s_info: {kind: ConfigMap, name: a, namespace: shop}}",
        "{k8s_info: {api_version: apps/v1, kind: Deployment}}",
    ] {
        server.project(task).run(APPLY).exits(2).says("No such site");
    }
}

#[test]
fn a_server_that_is_silent_or_not_there_is_named_with_the_cause() {
    let server = Server::start(|_| Answer::Silence);
    let project = server.project(LIST).env("RUNBOOK_CLUSTER_TIMEOUT", "1");
    project.run(APPLY).exits(2).says(&format!("{} did not answer within 1 s", server.url));

    // Bound and not listening: it refuses, and nobody else can take its port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let task = "{k8s: {kind: ConfigMap, name: a, namespace: shop, continue_on_error: true}}";
    project_for(&url, "{}", task).run(APPLY).exits(2).says(&format!("cannot reach {url}")).says("Connection refused");
}

#[test]
fn a_create_whose_answer_was_lost_makes_no_duplicate() {
    let server = Server::start(|request| match (request.method.as_str(), request.earlier) {
        ("POST", 0) => Answer::HangUp,
        ("POST", _) => refusal(409, "AlreadyExists", "it exists"),
        _ => ok(request.body.clone()),
    });
    server
        .project("{k8s: {kind: ConfigMap, generate_name: job-, namespace: shop}}")
        .run(APPLY)
        .exits(0)
        .says("changed=1");
    let names: Vec<_> =
        server.requests()[2..].iter().map(|request| request.body["metadata"]["name"].to_string()).collect();
    assert!(
        names.len() == 3 && names[0].starts_with("\"job-") && names.iter().all(|name| *name == names[0]),
        "{names:?}"
    );
}

#[test]
fn a_create_that_meets_an_object_shows_the_update_that_it_became() {
    let server = Server::start(|request| match (request.method.as_str(), request.earlier) {
        ("GET", 0) => missing(),
        ("GET", _) => ok(config_map("a", "large")),
        ("POST", _) => refusal(409, "AlreadyExists", "it exists"),
        _ => ok(config_map("a", "small")),
    });
    server.project(WRITE).run("apply play.yml --diff").exits(0).says("-  size: large").never_says("+kind");
}

#[test]
fn a_conflict_is_tried_again_unless_the_task_set_the_version() {
    let conflicting = || {
        Server::start(|request| match (request.method.as_str(), request.earlier) {
            ("GET", _) => ok(config_map("a", "large")),
            (_, 0) => refusal(409, "Conflict", "the object has been modified"),
            _ => ok(config_map("a", "small")),
        })
    };
    conflicting().project(WRITE).run(APPLY).exits(0).says("changed=1");
    let pinned = WRITE.replace("data:", "metadata: {resourceVersion: '4'}, data:");
    conflicting().project(&pinned).run(APPLY).exits(2).says("the object has been modified");
}

#[test]
fn a_list_is_read_page_by_page_and_afresh_when_it_expires() {
    let server = Server::start(|request| match (request.target.contains("continue=next"), request.earlier) {
        (false, _) => ok(json!({"items": [config_map("a", "")], "metadata": {"continue": "next"}})),
        (true, 0) => refusal(410, "Expired", "too old"),
        (true, _) => ok(json!({"items": [config_map("b", "")]})),
    });
    server.project(LIST).run(APPLY).exits(0).says("found a,b.");
}

#[test]
fn a_broken_group_hides_no_other_and_is_not_taken_for_empty() {
    let server = Server::start(|request| {
        let group = |name: &str| json!({"versions": [{"groupVersion": format!("{name}/v1"), "version": "v1"}]});
        match request.target.as_str() {
            "/apis" => ok(json!({"kind": "APIGroupList", "groups": [group("broken.io"), group("shop.io")]})),
            "/apis/broken.io/v1" => Answer::Reply(503, "Retry-After: 0", String::new()),
            "/apis/shop.io/v1" => resources(&["Basket"]),
            _ => ok(json!({"items": [config_map("mine", "")]})),
        }
    });
    server.project(&LIST.replace("ConfigMap", "Basket")).run(APPLY).exits(0).says("found mine.");
    server.project(&LIST.replace("ConfigMap", "Gauge")).run(APPLY).exits(2).says("`broken.io/v1`");
}

#[test]
fn a_wait_outlives_a_watch_that_drops_or_expires() {
    let server = Server::start(|request| {
        let event =
            |kind: &str, object: Json| Answer::Reply(200, "", format!("{}\n", json!({"type": kind, "object": object})));
        match (request.target.contains("watch=true"), request.earlier) {
            (true, 0) => Answer::HangUp,
            (true, 1) => event("ERROR", json!({"code": 410})),
            (true, _) => event("MODIFIED", pod(true)),
            _ if request.target.ends_with("/p") => ok(pod(false)),
            _ => ok(json!({"items": [pod(false)], "metadata": {"resourceVersion": "5"}})),
        }
    });
    server.project(WAIT).run(APPLY).exits(0);
    assert_eq!(server.lines().iter().filter(|line| line.ends_with("watch=true&resourceVersion=5")).count(), 3);
}

#[test]
fn an_object_has_gone_when_its_definition_has() {
    for (is_defined, code) in [(false, 0), (true, 2)] {
        let basket = json!({"metadata": {"name": "b", "namespace": "shop", "uid": "1"}});
        let server = Server::start(move |request| match request.target.as_str() {
            "/apis/shop.io/v1" => resources(&["Basket"]),
            path if path.ends_with("/baskets.shop.io") && !is_defined => missing(),
            _ if request.earlier == 0 => ok(basket.clone()),
            _ => Answer::Reply(404, "", "404 page not found".into()),
        });
        let task =
            "{k8s: {api_version: shop.io/v1, kind: Basket, name: b, namespace: shop, state: absent, wait: true}}";
        server.project(task).run(APPLY).exits(code);
        assert!(server.lines().last().is_some_and(|line| line.ends_with("/baskets.shop.io")));
    }
}

#[test]
fn a_user_who_may_not_list_can_still_wait() {
    let server = Server::start(|request| {
        if request.target.ends_with("/p") {
            ok(pod(request.earlier > 2))
        } else {
            refusal(403, "Forbidden", "no listing")
        }
    });
    server.project(WAIT).run(APPLY).exits(0);
    assert_eq!(server.lines().iter().filter(|line| line.ends_with("/p")).count(), 4);
}

#[test]
fn a_time_out_does_not_print_the_secrets_of_its_task() {
    let server = Server::start(|request| match request.target.rsplit('/').next() {
        Some("p") => ok(pod(false)),
        Some("s") => ok(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "shop"},
            "data": {"key": "c3RvcmVk"}})),
        _ => ok(json!({"items": []})),
    });
    let definition = "[{kind: Secret, metadata: {name: s}}, {kind: Pod, metadata: {name: p}}]";
    let task = format!("{{k8s: {{namespace: shop, wait: true, wait_timeout: 0, definition: {definition}}}}}");
    server.project(&task).run(APPLY).exits(2).says("waiting for Pod shop/p").never_says("c3RvcmVk");
}

#[test]
fn the_servers_warning_is_shown() {
    let server = Server::start(|request| match request.method.as_str() {
        "GET" => missing(),
        _ => Answer::Reply(201, r#"Warning: 299 - "unknown field \"spec.replcas\"""#, request.body.to_string()),
    });
    server.project(WRITE).run(APPLY).exits(0).says("ConfigMap shop/a: unknown field \"spec.replcas\"");
}

#[test]
fn validation_and_deletion_options_reach_the_server() {
    let server = Server::start(|request| match request.method.as_str() {
        "GET" if request.target.ends_with("/a") => missing(),
        _ => ok(config_map("b", "small")),
    });
    let lenient = WRITE.replace("name: a,", "name: a, validate: {fail_on_error: true, strict: false},");
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"resourceVersion": "4"}});
    let deletion =
        format!("{{k8s: {{kind: ConfigMap, name: b, namespace: shop, state: absent, delete_options: {options}}}}}");
    server.project(&[lenient, deletion].join(",")).run(APPLY).exits(0);
    assert_eq!(server.lines()[3], format!("POST {MAPS}?fieldValidation=Ignore"));
    let sent = server.requests().pop().unwrap().body;
    assert_eq!((&sent["gracePeriodSeconds"], &sent["preconditions"]), (&json!(0), &options["preconditions"]));
}

#[test]
fn a_selector_that_picks_nothing_says_so() {
    let server = Server::start(|_| ok(json!({"items": []})));
    let pods = "kind: Pod, namespace: shop, label_selectors: [app=web], wait: true";
    let tasks = format!("{{k8s_info: {{{pods}, wait_timeout: 0}}}}, {{k8s: {{{pods}, state: absent}}}}");
    let run = server.project(&tasks).run("apply play.yml -v");
    run.exits(0).says("the wait ended with no Pod with `app=web` in `shop`").says("there is no Pod with `app=web`");
}

#[test]
fn src_may_be_a_url_that_gets_no_credentials() {
    let files = Server::start(|request| match request.target.as_str() {
        "/latest.yml" => Answer::Reply(302, "Location: v2.yml", String::new()),
        _ => ok(config_map("a", "small")),
    });
    let server = Server::start(|_| ok(config_map("a", "small")));
    server.project(&format!("{{k8s: {{src: '{}/latest.yml'}}}}", files.url)).run(APPLY).exits(0).says("ok=1");
    assert_eq!(files.lines(), ["GET /latest.yml", "GET /v2.yml"]);
    assert!(files.requests().iter().all(|request| !request.headers.contains("authorization")));
}

#[test]
fn manifests_that_come_to_nothing_do_nothing() {
    let server = Server::start(|_| Answer::HangUp);
    let project =
        server.project("{k8s: {template: none.j2}}, {k8s: {src: none.yml, state: absent}}, {k8s: {definition: []}}");
    project.write("none.j2", "{% if false %}kind: Pod{% endif %}\n");
    project.write("none.yml", "\u{feff}---\r\n# nothing\r\n---");
    project.run(APPLY).exits(0).says("ok=3").says("changed=0");
    assert_eq!(server.lines(), [""; 0]);
}

#[test]
fn a_bad_manifest_is_refused_with_its_place() {
    let server = Server::start(|_| ok(json!({"kind": "APIGroupList"})));
    for (manifest, error) in [
        ("kind: Pod\nmetadata: [", "m.yml:"),
        ("kind: Pod\n---\nmetadata: {name: a}", "m.yml:3:1"),
        ("kind: Pod\nmetadata: a", "`metadata` must be a mapping"),
        ("kind: Pod\nmetadata: {name: 7}", "`name` must be text"),
        ("kind: Pod\nmetadata: {name: a}", "Pod a has no namespace"),
        ("kind: ConfigMab", "did you mean `ConfigMap`?"),
        ("just words", "must be a mapping, not text"),
        ("kind: Secret\nstringData: {pin: 'hunter-22", "m.yml:2"),
    ] {
        let project = server.project("{k8s: {src: m.yml}}");
        project.write("m.yml", manifest);
        project.run(APPLY).exits(2).says(error).never_says("hunter-22");
    }
}
