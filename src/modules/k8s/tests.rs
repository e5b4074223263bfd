//! Planning: options, a manifest and the live object in; a change out.

use serde_json::json;

use super::hidden::Hidden;
use super::manage::Manage;
use super::scale::{self, Scale};
use super::step::Step;
use super::survey::Finding;
use super::target::as_it_went;
use crate::cluster::{
    ApiResource, Json, LAST_APPLIED, ObjectAddress, ObjectWrite, WriteAction, WriteResponse, fold_string_data, text,
};
use crate::contract::{Args, Change, Diff, Effect, Module, Spec};
use crate::value::{SourceText, Value, yaml};

const DEPLOYMENT: &str = "
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop, uid: u1, resourceVersion: '7', generation: 3, managedFields: [{manager: a}],
      annotations: {deployment.kubernetes.io/revision: '2'}}
    spec:
      replicas: 2
      template:
        spec:
          tolerations: [{key: spot, operator: Exists, effect: NoSchedule}]
          containers:
            - {name: app, image: 'app:1', imagePullPolicy: Always, resources: {limits: {cpu: 500m, memory: 1Gi}},
               env: [{name: A, value: '1'}, {name: B, value: '2'}], ports: [{containerPort: 80, protocol: TCP}]}
            - {name: proxy, image: 'proxy:1'}
    status: {replicas: 2}";

fn parsed(yaml: &str) -> Json {
    yaml::load_data(&SourceText::new("test", yaml)).unwrap().to_json()
}

fn args(spec: &Spec, options: &str) -> Args {
    Args::new(spec, Value::from(parsed(options)).as_map().unwrap()).unwrap()
}

fn resource(object: &Json) -> ApiResource {
    let (api_version, kind) = (text(&object["apiVersion"]).into(), text(&object["kind"]).into());
    ApiResource { api_version, kind, namespaced: true, has_status: true, ..ApiResource::default() }
}

fn step(options: &str, wanted: Json, live: &Json) -> Step {
    Step::towards(&args(Manage::SPEC, options), &ObjectAddress::of(&resource(live), live), wanted, Some(live.clone()))
}

fn pod_spec(spec: &str) -> Json {
    json!({"metadata": {"name": "web"}, "spec": {"template": {"spec": parsed(spec)}}})
}

fn change(step: &Step) -> Change<ObjectWrite> {
    step.change("https://cluster", &Hidden::default()).unwrap()
}

fn diff(step: &Step) -> Diff {
    let Effect::Known(diff) = change(step).effect else { panic!("no diff") };
    diff
}

#[test]
fn what_is_certainly_no_change_takes_no_dry_run() {
    for spec in [
        "containers: [{name: app, image: 'app:1', ports: [{containerPort: 80}]}]",
        "containers: [{name: proxy}]",
        "containers: [{name: app, resources: {limits: {cpu: 0.5, memory: 1024Mi}}}]",
        "containers: [{name: app, env: [{name: B, value: '2'}]}]",
        "nodeName: null",
    ] {
        let step = step("{}", pod_spec(spec), &parsed(DEPLOYMENT));
        assert!(!step.needs_dry_run() && !step.is_change(), "{spec}");
    }
}

#[test]
fn what_may_be_a_change_is_put_to_the_server() {
    for (options, spec) in [
        ("{}", "containers: [{name: app, image: 'app:2'}]"),
        ("{}", "containers: [{name: proxy}, {name: app}]"),
        ("{}", "containers: [{name: app, env: [{name: A, value: 1}]}]"),
        // The list is replaced whole, and only the server knows whether `effect` would come back.
        ("{}", "tolerations: [{key: spot, operator: Exists}]"),
        ("{}", "volumes: []"),
        ("merge_type: merge", "containers: [{name: proxy, image: 'proxy:1'}]"),
        ("{apply: true, server_side_apply: {field_manager: a}}", "containers: [{name: proxy}]"),
    ] {
        assert!(step(options, pod_spec(spec), &parsed(DEPLOYMENT)).needs_dry_run(), "{options} {spec}");
    }
}

#[test]
fn a_custom_resource_gets_none_of_the_built_in_rules() {
    let mut live = parsed(DEPLOYMENT);
    live["apiVersion"] = "example.com/v1".into();
    assert!(step("{}", pod_spec("containers: [{name: proxy, image: 'proxy:1'}]"), &live).needs_dry_run());
}

#[test]
fn bookkeeping_and_status_are_no_change() {
    let mut step = step("{}", pod_spec("volumes: []"), &parsed(DEPLOYMENT));
    let mut stored = parsed(DEPLOYMENT);
    json_patch::merge(
        &mut stored,
        &parsed("{metadata: {generation: 4, managedFields: [], annotations: null}, status: {a: 1}}"),
    );
    step.forecast = Some(stored);
    assert!(!step.is_change());
}

#[test]
fn taking_a_field_over_is_a_change_and_an_empty_mapping_is_none() {
    let owning = |fields: &str| {
        let mut object = parsed(DEPLOYMENT);
        object["metadata"]["managedFields"] =
            json!([{"manager": "a", "operation": "Apply", "fieldsV1": parsed(fields)}]);
        object
    };
    let mut step = step("{apply: true, server_side_apply: {field_manager: a}}", pod_spec("{}"), &owning("f:spec: {}"));
    step.forecast = Some(owning("{f:spec: {}, f:metadata: {f:annotations: {}}}"));
    assert!(!step.is_change());
    step.forecast = Some(owning("f:spec: {f:replicas: {}}"));
    assert!(step.is_change());
}

#[test]
fn a_diff_holds_what_changes_and_the_undo_takes_it_back() {
    let live = parsed(DEPLOYMENT);
    let step = step("{}", pod_spec("containers: [{name: proxy, image: 'proxy:2'}]"), &live);
    let side = |image| json!({"spec": {"template": {"spec": {"containers": [{"name": "proxy", "image": image}]}}}});
    assert_eq!([parsed(&diff(&step).before), parsed(&diff(&step).after)], [side("proxy:1"), side("proxy:2")]);
    let change = change(&step);
    assert_eq!(change.subject.name, "Deployment shop/web");
    assert_eq!(change.undo.as_ref().unwrap().predict(step.forecast.as_ref()), Some(live));
    assert_eq!(serde_json::from_value::<Change<ObjectWrite>>(json!(change)).unwrap(), change);
}

#[test]
fn creating_and_deleting_undo_each_other() {
    let (live, options) = (parsed(DEPLOYMENT), args(Manage::SPEC, "{}"));
    let address = ObjectAddress::of(&resource(&live), &live);
    let creation = Step::towards(&options, &address, live.clone(), None);
    assert!(!creation.needs_dry_run());
    assert_eq!(change(&creation).undo.unwrap().action, WriteAction::Delete(json!({})));
    let WriteAction::Create(restored) = change(&Step::deletion(&options, &address, Some(live))).undo.unwrap().action
    else {
        panic!("not a creation")
    };
    assert_eq!(
        (&restored["metadata"], &restored["status"]),
        (&json!({"name": "web", "namespace": "shop"}), &Json::Null)
    );
    assert!(!Step::deletion(&options, &address, None).is_change());
}

#[test]
fn a_creation_that_meets_an_object_is_not_undone_by_deleting_it() {
    let theirs = parsed("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {size: large}}");
    let ours = parsed("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {size: small}}");
    let address = ObjectAddress::of(&resource(&ours), &ours);
    let planned = change(&Step::towards(&args(Manage::SPEC, "{}"), &address, ours.clone(), None));
    let undo = |planned: &Change<ObjectWrite>, existing| {
        as_it_went(planned, WriteResponse { response: ours.clone(), existing }, &Hidden::default()).undo
    };
    let back: ObjectWrite = serde_json::from_value(undo(&planned, Some(theirs.clone())).unwrap()).unwrap();
    assert_eq!(back.predict(Some(&ours)), Some(theirs.clone()));
    assert_eq!([undo(&planned, Some(Json::Null)), undo(&planned, None)], [Some(Json::Null), None]);
    assert_eq!(undo(&change(&step("{}", ours.clone(), &theirs)), Some(Json::Null)), None);
}

#[test]
fn a_new_object_loses_its_nulls_and_keeps_its_empty_lists() {
    let wanted = parsed("{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {gone: null}}, spec: {volumes: []}}");
    let step = Step::towards(&args(Manage::SPEC, "{}"), &ObjectAddress::of(&resource(&wanted), &wanted), wanted, None);
    let sent = parsed("{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {}}, spec: {volumes: []}}");
    assert_eq!(step.write.action, WriteAction::Create(sent));
}

#[test]
fn apply_removes_only_what_it_declared_before() {
    let mut live = parsed(DEPLOYMENT);
    let before =
        "containers: [{name: app, image: 'app:1', env: [{name: A, value: '1'}]}, {name: proxy, image: 'proxy:1'}]";
    live["metadata"]["annotations"][LAST_APPLIED] = pod_spec(before).to_string().into();
    assert!(!step("apply: true", pod_spec(before), &live).needs_dry_run());
    let after = step("apply: true", pod_spec("containers: [{name: app, image: 'app:1'}]"), &live).forecast.unwrap();
    let containers = after["spec"]["template"]["spec"]["containers"].as_array().unwrap();
    assert_eq!((containers.len(), &containers[0]["env"]), (1, &json!([{"name": "B", "value": "2"}])));
}

#[test]
fn a_secret_is_compared_as_stored_and_shown_without_values() {
    let live = parsed("{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {user: c2hvcA==, password: b2xk}}");
    let with_password = |password: &str| {
        let mut secret = json!({"metadata": {"name": "db"}, "stringData": {"user": "shop", "password": password}});
        fold_string_data(&mut secret);
        secret
    };
    assert!(!step("{}", with_password("old"), &live).needs_dry_run());
    let shown = diff(&step("apply: true", with_password("new"), &live));
    assert_eq!([shown.before, shown.after], ["data:\n  password: (hidden)\n", "data:\n  password: (hidden, new)\n"]);
}

#[test]
fn hidden_fields_take_keys_with_dots_and_positions() {
    let hidden = Hidden::of(&args(Manage::SPEC, "hidden_fields: ['a[x.y/z]', 'b[1].c', 'd.e', 'no.such[9]']"));
    let object = parsed("{a: {x.y/z: 1, k: 2}, b: [{c: 1}, {c: 2, k: 3}], d: {e: 1}}");
    assert_eq!(hidden.without(object), parsed("{a: {k: 2}, b: [{c: 1}, {k: 3}]}"));
}

#[test]
fn a_hashed_name_is_the_one_that_ansible_gives() {
    let hash = |manifest| crate::template::content_hash(&parsed(manifest).into());
    assert_eq!(
        hash("{kind: ConfigMap, metadata: {name: theme}, data: {font: serif, colour: blue}}").unwrap(),
        "h2mg489m79"
    );
    assert_eq!(
        hash("{kind: Secret, type: Opaque, metadata: {name: theme}, data: {licence: b3Blbg==}}").unwrap(),
        "6gd7d74hdk"
    );
    assert_eq!(hash("{kind: Service, metadata: {name: theme}}"), None);
}

#[test]
fn scaling_keeps_to_its_preconditions() {
    let live = parsed(DEPLOYMENT);
    let undo = |options| match scale::finding(&args(Scale::SPEC, options), &resource(&live), live.clone()) {
        Finding::Step(step) if step.is_change() => change(&step).undo.map(|undo| undo.action),
        _ => None,
    };
    for options in ["replicas: 2", "{replicas: 3, current_replicas: 1}", "{replicas: 3, resource_version: 6}"] {
        assert_eq!(undo(options), None, "{options}");
    }
    let back = WriteAction::Scale { replicas: 2, resource_version: None };
    assert_eq!(undo("{replicas: 3, current_replicas: 2, resource_version: 7}"), Some(back));
}
