//! `ios_user`: manages local users and their SSH keys.

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexSet;
use itertools::Itertools;
use md5::{Digest, Md5};

use super::push::PushRequest;
use super::reader::DeviceReader;
use super::target::{DeviceOperation, DeviceTarget};
use crate::contract::{Args, Context, Module, Param, ParamKind, Plan, Rule, SettleInput, Spec};
use crate::device::config::{DeviceConfig, DiffOptions, Statement};
use crate::device::{ConfigStore, Platform};
use crate::map;
use crate::value::{Error, Map, Result, Value};

const HASHED_PASSWORD_PARAMS: &[Param] = &[
    Param::new("type", ParamKind::Int, "The number of its kind, such as 9.").required(),
    Param::new("value", ParamKind::Text, "The hash.").required().secret(),
];

const ACCOUNT_PARAMS: &[Param] = &[
    Param::new("name", ParamKind::Text, "The user."),
    Param::new("configured_password", ParamKind::Text, "A password. It is sent unless it matches the stored hash.")
        .secret(),
    Param::new("hashed_password", ParamKind::Options(HASHED_PASSWORD_PARAMS), "A password that is hashed already."),
    Param::new("nopassword", ParamKind::Bool, "Let the user in without a password."),
    Param::new(
        "password_type",
        ParamKind::Choice(&["secret", "password"]),
        "How it is stored. By default, as a `secret`.",
    ),
    Param::new("update_password", ParamKind::Choice(&["on_create", "always"]), "When it is set. By default, `always`."),
    Param::new("privilege", ParamKind::Int, "The level, from 1 to 15."),
    Param::new("view", ParamKind::Text, "The user's parser view.").aliases(&["role"]),
    Param::new("sshkey", ParamKind::List(&ParamKind::Text), "The user's public keys. Others are removed."),
    Param::new(
        "state",
        ParamKind::Choice(&["present", "absent"]),
        "Whether the user should exist. By default, `present`.",
    ),
];

const AGGREGATE_ITEM_SPEC: &Spec =
    &Spec { names: &["aggregate"], params: &[ACCOUNT_PARAMS], rules: &[Rule::AtLeastOne(&["name"])], ..Spec::BASE };
const KEY_CHAIN: &str = "ip ssh pubkey-chain";

pub(super) struct IosUser;

impl Module for IosUser {
    const SPEC: &'static Spec = &Spec {
        names: &["cisco.ios.ios_user"],
        summary: "Manages the local users of an IOS device.",
        params: &[
            ACCOUNT_PARAMS,
            &[
                Param::new(
                    "aggregate",
                    ParamKind::List(&ParamKind::Any),
                    "Several users: names, or mappings of these options.",
                )
                .aliases(&["users", "collection"]),
                Param::new("purge", ParamKind::Bool, "Remove every other user but `admin`.").default("false"),
            ],
        ],
        rules: &[
            Rule::AtMostOne(&["name", "aggregate"]),
            Rule::AtMostOne(&["nopassword", "hashed_password", "configured_password"]),
        ],
        returns: &[("commands", "The lines that were sent, with secrets hidden.")],
        groups: super::ios::GROUPS,
        ..Spec::BASE
    };
    type Target = DeviceTarget;
    type Observation = PushRequest;

    async fn observe(args: &Args, context: &Context, device: &DeviceReader) -> Result<PushRequest> {
        let running = device.configuration(ConfigStore::Running).await?;
        let accounts = accounts(args)?;
        let users = ExistingUsers::of(&running);
        let mut wanted: Vec<_> =
            accounts.iter().map(|account| account_statements(account, &users)).flatten_ok().try_collect()?;
        if args.flag("purge") {
            let kept: HashSet<_> =
                accounts.iter().map(|account| account.required_text("name")).chain(["admin"]).collect();
            wanted.extend(
                users
                    .names
                    .iter()
                    .filter(|name| !kept.contains(*name))
                    .flat_map(|name| removal_statements(name, &users)),
            );
        }
        PushRequest::observe(wanted, DiffOptions::default(), args, context, device).await
    }

    fn plan(_: &Args, push: &PushRequest) -> Result<Plan<DeviceOperation>> {
        let missing = push.missing();
        let grammar = &push.running.platform().grammar;
        let commands: Value =
            missing.iter().map(|statement| grammar.hide_secrets(&statement.command.line).into_owned()).collect();
        let changes = if missing.is_empty() { Vec::new() } else { vec![push.change(missing)?] };
        Ok(Plan { result: map! { "commands" => commands }, changes })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: device, observed: push, .. } = input;
        push.read_back(args, context, device).await
    }
}

/// The options of each user. An entry of `aggregate` overrides the options that the task gives for all users.
fn accounts(args: &Args) -> Result<Vec<Args>> {
    let common: Map = ACCOUNT_PARAMS.iter().filter_map(|param| Some((param.name, args.get(param.name)?))).collect();
    if args.get("aggregate").is_none() && args.flag("purge") && args.get("name").is_none() {
        return Ok(Vec::new());
    }
    let account = |entry: &Value| {
        let mut options = common.clone();
        options.overlay(&entry.as_map().cloned().unwrap_or_else(|| map! { "name" => entry }));
        Args::new(AGGREGATE_ITEM_SPEC, &options).map_err(|error| error.at(args.location("aggregate")))
    };
    args.get("aggregate").unwrap_or(&Map::new().into()).as_items().iter().map(account).collect()
}

/// The users in the running configuration.
struct ExistingUsers<'a> {
    platform: &'static Platform,
    names: IndexSet<&'a str>,
    /// Each user's `key-hash` lines, by the `username NAME` line that they are under.
    keys: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> ExistingUsers<'a> {
    fn of(running: &'a DeviceConfig) -> Self {
        let names =
            running.lines_under(&[]).filter_map(|line| line.strip_prefix("username ")?.split(' ').next()).collect();
        Self { platform: running.platform(), names, keys: running.sections_under(&[KEY_CHAIN]).into_iter().collect() }
    }
}

/// The statements that give one user the requested settings, or remove the user.
fn account_statements(account: &Args, users: &ExistingUsers) -> Result<Vec<Statement>> {
    let word = |name| match account.text(name) {
        Some(text) if text.is_empty() || text.contains(char::is_whitespace) => {
            Err(Error::new(format!("`{name}` must be one word")).at(account.location(name)))
        }
        text => Ok(text),
    };
    let name = word("name")?.unwrap_or_default();
    let exists = users.names.contains(name);
    if account.text("state") == Some("absent") {
        return Ok(if exists { removal_statements(name, users) } else { Vec::new() });
    }
    let privilege = account.int("privilege");
    if privilege.is_some_and(|level| !(1..=15).contains(&level)) {
        return Err(Error::new("`privilege` must be from 1 to 15").at(account.location("privilege")));
    }
    let kind = account.text("password_type").unwrap_or("secret");
    let part = |hash: &Value, name| hash.get(name).map(Value::to_string).unwrap_or_default();
    let hash = account
        .get("hashed_password")
        .map(|hashed| format!("{kind} {} {}", part(hashed, "type"), part(hashed, "value")));
    // The device would read a leading digit and a space as the type of a hash, so type 0 (clear text) is made explicit.
    let clear = |text: &str| match text.as_bytes() {
        [b'0'..=b'9', b' ', ..] => format!("{kind} 0 {text}"),
        _ => format!("{kind} {text}"),
    };
    let password = account.text("configured_password").map(clear).or(hash);
    let settings = [
        word("view")?.map(|view| format!("view {view}")),
        privilege.map(|level| format!("privilege {level}")),
        password.filter(|_| !exists || account.text("update_password") != Some("on_create")),
        account.flag("nopassword").then(|| "nopassword".into()),
    ];
    let mut lines =
        settings.iter().flatten().map(|setting| Statement::new(0, format!("username {name} {setting}"))).collect_vec();
    if account.get("sshkey").is_some() {
        let keys: Vec<_> = account.texts("sshkey").iter().map(|key| key_hash(key)).try_collect()?;
        let user = format!("username {name}");
        let stale =
            users.keys.get(user.as_str()).into_iter().flatten().filter(|old| !keys.iter().any(|new| new == *old));
        let edits =
            stale.map(|old| format!("no {old}")).chain(keys.iter().cloned()).map(|line| Statement::new(2, line));
        lines.extend([Statement::new(0, KEY_CHAIN), Statement::new(1, &user)].into_iter().chain(edits));
        lines.extend([2, 1].map(|depth| Statement::new(depth, "exit")));
    }
    Ok(lines)
}

fn removal_statements(name: &str, users: &ExistingUsers) -> Vec<Statement> {
    let line = format!("no username {name}");
    let mut lines = Vec::new();
    if users.keys.contains_key(&line["no ".len()..]) {
        lines.extend([Statement::new(0, KEY_CHAIN), Statement::new(1, &line), Statement::new(1, "exit")]);
    }
    lines.push(Statement { depth: 0, command: users.platform.command(line), banner: None });
    lines
}

/// The `key-hash` line in which the device stores a public key.
fn key_hash(key: &str) -> Result<String> {
    let mut words = key.split_whitespace().collect_vec();
    if words.len() == 1 {
        words.insert(0, "ssh-rsa");
    }
    let bytes = words.get(1).and_then(|text| BASE64_STANDARD.decode(text).ok());
    let digest = hex::encode_upper(Md5::digest(bytes.ok_or_else(|| Error::new("an `sshkey` is not a public key"))?));
    words[1] = &digest;
    Ok(format!("key-hash {}", words.join(" ")))
}
