//! The `rpm_key` module.

use itertools::Itertools;

use super::key_source::{self, VALIDATE_CERTS_PARAM};
use super::openpgp::{self, PublicKey};
use super::{STATE_PARAM, is_present};
use crate::contract::{Action, Args, Change, Context, Module, Param, ParamKind, Plan, Spec};
use crate::map;
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{Prediction, SystemChange, shell_program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::value::{Error, Map, Result};

/// rpm keeps each key as a package, whose description is the armored key.
const READ_SCRIPT: &str = r"command -v rpm >/dev/null || { echo 'the host has no rpm' >&2; exit 1; }
part keys; rpm -qa --qf '%{description}\n' gpg-pubkey || exit";

/// Defines `packages`, which names those of the key with the fingerprint `$1`. Their version is its end, or all of it.
const PACKAGES_FUNCTION: &str = r#"packages() {
  rpm -qa --qf '%{version} %{release}\n' gpg-pubkey | while read -r version release; do
    case $1 in *"$version" | "$version"*) echo "gpg-pubkey-$version-$release" ;; esac
  done
}"#;

const IMPORT_SCRIPT: &str = r#"file=$(mktemp) || exit
trap 'rm -f "$file"' EXIT
cat >"$file" && rpm --import "$file""#;

pub(super) struct RpmKey;

pub(super) struct Observed {
    snapshot: SystemSnapshot,
    wanted: Wanted,
}

enum Wanted {
    Id(String),
    Keys(Vec<PublicKey>),
    /// In check mode, the file that an earlier change may bring.
    Unknown,
}

impl Module for RpmKey {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.rpm_key"],
        summary: "Adds a signing key to rpm's database, or removes one.",
        params: &[&[
            Param::new("key", ParamKind::Text, "A URL, a file on the host, or the id of a key that rpm has.")
                .required(),
            Param::new("fingerprint", ParamKind::List(&ParamKind::Text), "What is imported must have each of these."),
            STATE_PARAM,
            VALIDATE_CERTS_PARAM,
        ]],
        ..Spec::BASE
    };
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let snapshot = SystemSnapshot::take(host, context, Script::new(READ_SCRIPT)).await?;
        let key = args.required_text("key");
        let wanted = match openpgp::normalize_id(key) {
            Some(id) => Wanted::Id(id),
            None => match key_source::read(key, args, context, host).await? {
                Some(data) => Wanted::Keys(key_source::parse(&data, args, "key")?),
                None => Wanted::Unknown,
            },
        };
        Ok(Observed { snapshot, wanted })
    }

    fn plan(args: &Args, Observed { snapshot, wanted }: &Observed) -> Result<Plan<HostOperation>> {
        let installed = installed_keys(snapshot);
        let find = |id: &str| installed.iter().find(|key| key.has_id(id));
        let keys = match (wanted, is_present(args)) {
            (Wanted::Unknown, _) => return Ok(Plan { result: map! { "changed" => true }, changes: Vec::new() }),
            (Wanted::Id(id), true) if find(id).is_none() => {
                let message = "rpm does not have this key. When importing a key, a valid file must be given";
                return Err(Error::new(message).at(args.location("key")));
            }
            (Wanted::Id(_), true) => Vec::new(),
            (Wanted::Id(id), false) => find(id).into_iter().collect(),
            (Wanted::Keys(keys), false) => keys.first().and_then(|key| find(key.fingerprint())).into_iter().collect(),
            (Wanted::Keys(keys), true) => {
                let missing = keys.iter().filter(|key| find(key.fingerprint()).is_none()).collect_vec();
                if !missing.is_empty() {
                    check_fingerprint(keys, args)?;
                }
                missing
            }
        };
        let keys = keys.into_iter().unique_by(|key| key.fingerprint());
        Ok(Plan { result: Map::new(), changes: keys.map(|key| plan_change(key, is_present(args), snapshot)).collect() })
    }
}

/// The keys that rpm has, or in check mode would have by now.
fn installed_keys(snapshot: &SystemSnapshot) -> Vec<PublicKey> {
    let parse = |text: &str| openpgp::parse(text.as_bytes()).unwrap_or_default();
    let real = snapshot.text("keys").split_inclusive(openpgp::ARMOR_END).flat_map(parse);
    let simulated = snapshot.names("rpm key").filter_map(|name| snapshot.entry("rpm key", name)).flat_map(parse);
    real.filter(|key| !snapshot.is_simulated("rpm key", key.fingerprint())).chain(simulated).collect()
}

fn check_fingerprint(keys: &[PublicKey], args: &Args) -> Result<()> {
    let given = args.texts("fingerprint").into_iter().filter(|text| !text.trim().is_empty()).collect_vec();
    let found = keys.iter().flat_map(|key| &key.fingerprints).collect_vec();
    if given.iter().all(|text| openpgp::normalize_id(text).is_some_and(|it| found.contains(&&it))) {
        return Ok(());
    }
    let (given, found) = (given.join(", "), found.iter().join(", "));
    let message = format!("The specified fingerprint, {given}, does not match any key fingerprints in {found}");
    Err(Error::new(message).at(args.location("fingerprint")))
}

fn plan_change(key: &PublicKey, imports: bool, snapshot: &SystemSnapshot) -> Change<HostOperation> {
    let fingerprint = key.fingerprint();
    let with_packages = |code| shell_program(&[PACKAGES_FUNCTION, code], [fingerprint.to_lowercase()]);
    let armored = openpgp::armor(&key.packets);
    let import = HostProgram { input: armored.clone(), ..shell_program(&[IMPORT_SCRIPT], [""; 0]) };
    let erase = with_packages(r#"rpm --erase --allmatches $(packages "$1")"#);
    let line = format!("{}\n", key.fingerprints.join(" "));
    let (action, command, undo, diff, after) = if imports {
        (Action::Create, import, erase, (String::new(), line), armored)
    } else {
        (Action::Delete, erase, import, (line, String::new()), String::new())
    };
    snapshot.resource(format!("rpm key {fingerprint}"), with_packages(r#"packages "$1""#)).plan_change(SystemChange {
        commands: vec![command],
        undo: vec![undo],
        prediction: Prediction::new(action, diff.0.as_str()),
        diff: Some(diff),
        simulated: vec![(format!("rpm key/{fingerprint}"), after)],
        ..SystemChange::default()
    })
}
