//! Tests of planning: each gives options, a manifest and a live object, and checks the planned change.

use serde_json::json;

use super::description::describe_write;
use super::hidden_fields::HiddenFields;
use super::object::K8sModule;
use super::observation::ObjectFinding;
use super::operation::ObjectOperation;
use super::planned_write::PlannedWrite;
use super::scale::{self, K8sScale};
use super::target::applied_from_response;
use crate::cluster::{
    ApiResource, Json, LAST_APPLIED, ObjectAddress, ObjectWrite, WriteAction, WriteResponse, fold_string_data, text,
};
use crate::contract::{Action, Args, Change, ChangeDescription, Diff, Effect, Module, SideEffects, Spec};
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

fn parse_yaml(yaml: &str) -> Json {
    yaml::load_data(&SourceText::new("test", yaml)).unwrap().to_json()
}

fn args(spec: &Spec, options: &str) -> Args {
    Args::new(spec, Value::from(parse_yaml(options)).as_map().unwrap()).unwrap()
}

fn resource(object: &Json) -> ApiResource {
    let (api_version, kind) = (text(&object["apiVersion"]).into(), text(&object["kind"]).into());
    ApiResource { api_version, kind, namespaced: true, has_status: true, ..ApiResource::default() }
}

fn plan_write(options: &str, desired: Json, live: &Json) -> PlannedWrite {
    PlannedWrite::for_manifest(
        &args(K8sModule::SPEC, options),
        &ObjectAddress::of(&resource(live), live),
        desired,
        Some(live.clone()),
    )
}

fn pod_spec(spec: &str) -> Json {
    json!({"metadata": {"name": "web"}, "spec": {"template": {"spec": parse_yaml(spec)}}})
}

fn change(planned: &PlannedWrite) -> Change<ObjectOperation> {
    planned.to_change("https://cluster", &HiddenFields::default()).unwrap()
}

fn diff(planned: &PlannedWrite) -> Diff {
    let Effect::Known(diff) = change(planned).effect else { panic!("no diff") };
    diff
}

#[test]
fn a_certain_no_op_needs_no_dry_run() {
    for spec in [
        "containers: [{name: app, image: 'app:1', ports: [{containerPort: 80}]}]",
        "containers: [{name: proxy}]",
        "containers: [{name: app, resources: {limits: {cpu: 0.5, memory: 1024Mi}}}]",
        "containers: [{name: app, env: [{name: B, value: '2'}]}]",
        "nodeName: null",
    ] {
        let planned = plan_write("{}", pod_spec(spec), &parse_yaml(DEPLOYMENT));
        assert!(!planned.needs_dry_run() && !planned.is_change(), "{spec}");
    }
}

#[test]
fn a_possible_change_needs_a_dry_run() {
    for (options, spec) in [
        ("{}", "containers: [{name: app, image: 'app:2'}]"),
        ("{}", "containers: [{name: proxy}, {name: app}]"),
        ("{}", "containers: [{name: app, env: [{name: A, value: 1}]}]"),
        // The list is replaced as a whole, and only the server knows whether it would fill in `effect` again.
        ("{}", "tolerations: [{key: spot, operator: Exists}]"),
        ("{}", "volumes: []"),
        ("merge_type: merge", "containers: [{name: proxy, image: 'proxy:1'}]"),
        ("{apply: true, server_side_apply: {field_manager: a}}", "containers: [{name: proxy}]"),
    ] {
        assert!(plan_write(options, pod_spec(spec), &parse_yaml(DEPLOYMENT)).needs_dry_run(), "{options} {spec}");
    }
}

#[test]
fn a_custom_resource_gets_none_of_the_built_in_rules() {
    let mut live = parse_yaml(DEPLOYMENT);
    live["apiVersion"] = "example.com/v1".into();
    assert!(plan_write("{}", pod_spec("containers: [{name: proxy, image: 'proxy:1'}]"), &live).needs_dry_run());
}

#[test]
fn server_managed_metadata_and_status_are_not_changes() {
    let mut planned = plan_write("{}", pod_spec("volumes: []"), &parse_yaml(DEPLOYMENT));
    let mut stored = parse_yaml(DEPLOYMENT);
    json_patch::merge(
        &mut stored,
        &parse_yaml("{metadata: {generation: 4, managedFields: [], annotations: null}, status: {a: 1}}"),
    );
    planned.predicted = Some(stored);
    assert!(!planned.is_change());
}

#[test]
fn owning_a_new_field_is_a_change_but_owning_an_empty_mapping_is_not() {
    let owning = |fields: &str| {
        let mut object = parse_yaml(DEPLOYMENT);
        object["metadata"]["managedFields"] =
            json!([{"manager": "a", "operation": "Apply", "fieldsV1": parse_yaml(fields)}]);
        object
    };
    let mut planned =
        plan_write("{apply: true, server_side_apply: {field_manager: a}}", pod_spec("{}"), &owning("f:spec: {}"));
    planned.predicted = Some(owning("{f:spec: {}, f:metadata: {f:annotations: {}}}"));
    assert!(!planned.is_change());
    planned.predicted = Some(owning("f:spec: {f:replicas: {}}"));
    assert!(planned.is_change());
}

#[test]
fn a_diff_shows_only_changed_fields_and_the_undo_restores_them() {
    let live = parse_yaml(DEPLOYMENT);
    let planned = plan_write("{}", pod_spec("containers: [{name: proxy, image: 'proxy:2'}]"), &live);
    let side = |image| json!({"spec": {"template": {"spec": {"containers": [{"name": "proxy", "image": image}]}}}});
    assert_eq!(
        [parse_yaml(&diff(&planned).before), parse_yaml(&diff(&planned).after)],
        [side("proxy:1"), side("proxy:2")]
    );
    let change = change(&planned);
    assert_eq!(change.subject.name, "Deployment shop/web");
    assert_eq!(change.undo.as_ref().unwrap().write.predict(planned.predicted.as_ref()), Some(live));
    assert_eq!(serde_json::from_value::<ObjectWrite>(json!(change.operation)).unwrap(), planned.write);
}

#[test]
fn creating_and_deleting_undo_each_other() {
    let live = parse_yaml(DEPLOYMENT);
    let options = args(K8sModule::SPEC, "{}");
    let address = ObjectAddress::of(&resource(&live), &live);
    let creation = PlannedWrite::for_manifest(&options, &address, live.clone(), None);
    assert!(!creation.needs_dry_run());
    assert_eq!(change(&creation).undo.unwrap().write.action, WriteAction::Delete(json!({})));
    let WriteAction::Create(restored) =
        change(&PlannedWrite::deletion(&options, &address, Some(live))).undo.unwrap().write.action
    else {
        panic!("not a creation")
    };
    assert_eq!(
        (&restored["metadata"], &restored["status"]),
        (&json!({"name": "web", "namespace": "shop"}), &Json::Null)
    );
    assert!(!PlannedWrite::deletion(&options, &address, None).is_change());
}

#[test]
fn a_creation_that_finds_an_existing_object_is_not_undone_by_deleting_it() {
    let theirs = parse_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {size: large}}");
    let ours = parse_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {size: small}}");
    let address = ObjectAddress::of(&resource(&ours), &ours);
    let planned = change(&PlannedWrite::for_manifest(&args(K8sModule::SPEC, "{}"), &address, ours.clone(), None));
    let undo = |planned: &Change<ObjectOperation>, existing| {
        applied_from_response(planned, WriteResponse { response: ours.clone(), existing }, &HiddenFields::default())
            .undo
    };
    let undo_write: ObjectWrite = serde_json::from_value(undo(&planned, Some(theirs.clone())).unwrap()).unwrap();
    assert_eq!(undo_write.predict(Some(&ours)), Some(theirs.clone()));
    assert_eq!([undo(&planned, Some(Json::Null)), undo(&planned, None)], [Some(Json::Null), None]);
    assert_eq!(undo(&change(&plan_write("{}", ours.clone(), &theirs)), Some(Json::Null)), None);
}

#[test]
fn a_new_object_loses_its_nulls_and_keeps_its_empty_lists() {
    let desired =
        parse_yaml("{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {gone: null}}, spec: {volumes: []}}");
    let planned = PlannedWrite::for_manifest(
        &args(K8sModule::SPEC, "{}"),
        &ObjectAddress::of(&resource(&desired), &desired),
        desired,
        None,
    );
    let sent = parse_yaml("{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {}}, spec: {volumes: []}}");
    assert_eq!(planned.write.action, WriteAction::Create(sent));
}

#[test]
fn apply_removes_only_what_it_declared_before() {
    let mut live = parse_yaml(DEPLOYMENT);
    let before =
        "containers: [{name: app, image: 'app:1', env: [{name: A, value: '1'}]}, {name: proxy, image: 'proxy:1'}]";
    live["metadata"]["annotations"][LAST_APPLIED] = pod_spec(before).to_string().into();
    assert!(!plan_write("apply: true", pod_spec(before), &live).needs_dry_run());
    let after =
        plan_write("apply: true", pod_spec("containers: [{name: app, image: 'app:1'}]"), &live).predicted.unwrap();
    let containers = after["spec"]["template"]["spec"]["containers"].as_array().unwrap();
    assert_eq!((containers.len(), &containers[0]["env"]), (1, &json!([{"name": "B", "value": "2"}])));
}

#[test]
fn a_secret_is_compared_as_stored_and_shown_without_values() {
    let live =
        parse_yaml("{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {user: c2hvcA==, password: b2xk}}");
    let with_password = |password: &str| {
        let mut secret = json!({"metadata": {"name": "db"}, "stringData": {"user": "shop", "password": password}});
        fold_string_data(&mut secret);
        secret
    };
    assert!(!plan_write("{}", with_password("old"), &live).needs_dry_run());
    let masked = diff(&plan_write("apply: true", with_password("new"), &live));
    assert_eq!([masked.before, masked.after], ["data:\n  password: (hidden)\n", "data:\n  password: (hidden, new)\n"]);
}

#[test]
fn hidden_fields_take_keys_with_dots_and_positions() {
    let hidden =
        HiddenFields::from_args(&args(K8sModule::SPEC, "hidden_fields: ['a[x.y/z]', 'b[1].c', 'd.e', 'no.such[9]']"));
    let object = parse_yaml("{a: {x.y/z: 1, k: 2}, b: [{c: 1}, {c: 2, k: 3}], d: {e: 1}}");
    assert_eq!(hidden.remove_from(object), parse_yaml("{a: {k: 2}, b: [{c: 1}, {k: 3}]}"));
}

#[test]
fn a_hashed_name_is_the_one_that_ansible_gives() {
    let hash = |manifest| crate::template::content_hash(&parse_yaml(manifest).into());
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
fn scaling_respects_its_preconditions() {
    let live = parse_yaml(DEPLOYMENT);
    let undo = |options| match scale::plan_object(&args(K8sScale::SPEC, options), &resource(&live), live.clone()) {
        ObjectFinding::Planned(planned) if planned.is_change() => change(&planned).undo.map(|undo| undo.write.action),
        _ => None,
    };
    for options in ["replicas: 2", "{replicas: 3, current_replicas: 1}", "{replicas: 3, resource_version: 6}"] {
        assert_eq!(undo(options), None, "{options}");
    }
    let scale_back = WriteAction::Scale { replicas: 2, resource_version: None };
    assert_eq!(undo("{replicas: 3, current_replicas: 2, resource_version: 7}"), Some(scale_back));
}

/// The description of a write to `DEPLOYMENT`, after `edit` has been merged into that.
fn describe(options: &str, desired: &str, edit: &str) -> ChangeDescription {
    let mut live = parse_yaml(DEPLOYMENT);
    json_patch::merge(&mut live, &parse_yaml(edit));
    let planned = plan_write(options, parse_yaml(desired), &live);
    describe_write(&planned.to_possible_change("https://cluster", &HiddenFields::default()).operation, false)
}

#[test]
fn a_description_binds_the_whole_object_but_not_what_changes_by_itself() {
    let is_bound = |desired, edit| describe("{}", desired, edit) != describe("{}", desired, "{}");
    for edit in [
        "{status: {replicas: 9}, spec: {replicas: 9}}",
        "metadata: {uid: u2, resourceVersion: '8', generation: 4, managedFields: [], annotations: null}",
        "spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}}}",
    ] {
        assert!(!is_bound("spec: {paused: true}", edit), "{edit}");
    }
    assert!(is_bound("spec: {paused: true}", "metadata: {labels: {team: a}}"));
    assert!(is_bound("spec: {replicas: 2}", "spec: {replicas: 9}"));
}

#[test]
fn a_description_tells_the_kinds_of_write_apart() {
    let options = [
        "{}",
        "merge_type: merge",
        "force: true",
        "apply: true",
        "validate: {fail_on_error: true}",
        "{apply: true, server_side_apply: {field_manager: a}}",
        "{apply: true, server_side_apply: {field_manager: b}}",
        "{apply: true, server_side_apply: {field_manager: b, force_conflicts: true}}",
    ];
    let writes = options.map(|options| describe(options, "{metadata: {name: web}, spec: {paused: true}}", "{}").write);
    assert!(itertools::Itertools::all_unique(&mut writes.iter()));
}

#[test]
fn a_description_binds_what_a_server_side_apply_removes() {
    let owning = |field| {
        let entry = format!("{{manager: a, operation: Apply, fieldsV1: {{'f:spec': {{'f:{field}': {{}}}}}}}}");
        let options = "{apply: true, server_side_apply: {field_manager: a}}";
        describe(options, "spec: {paused: true}", &format!("metadata: {{managedFields: [{entry}]}}"))
    };
    assert_eq!(owning("replicas").write["dropped"], json!({"spec": {"replicas": 2}}));
    assert_eq!(owning("paused").write["dropped"], json!({}));
}

#[test]
fn only_a_new_custom_resource_has_side_effects() {
    let classify = |api_version: &str, exists: bool| {
        let object = json!({"apiVersion": api_version, "kind": "Thing", "metadata": {"name": "a"}, "spec": 1});
        let address = ObjectAddress::of(&resource(&object), &object);
        let live = exists.then(|| json!({"spec": 2}));
        let operation = change(&PlannedWrite::for_manifest(&Args::default(), &address, object, live)).operation;
        (operation.action(), operation.side_effects())
    };
    assert_eq!(classify("example.com/v1", false), (Action::Create, SideEffects::Target));
    assert_eq!(classify("example.com/v1", true), (Action::Update, SideEffects::None));
    assert_eq!(classify("apps/v1", false), (Action::Create, SideEffects::None));
}
