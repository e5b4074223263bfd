//! The `user` module.

use serde_json::{Value as Json, json};

use super::account::{AGING_FIELDS, PASSWD_FIELDS, UserAccount, UserCommands};
use super::{LOOKUP_FUNCTIONS, checked_name, home, split_entry, user_options};
use crate::contract::{Action, Args, Context, Module, Plan, SettleInput, SideEffects, Spec};
use crate::map;
use crate::modules::host::description::bind_by_inputs;
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::operation::{
    Prediction, Restores, SystemChange, report_output, safe_argument, shell_program,
};
use crate::modules::host::system::snapshot::{SystemSnapshot, warn_of_missing};
use crate::modules::host::target::{HostOperation, HostReader, HostTarget};
use crate::shell::Script;
use crate::value::{Error, Map, Result, Value};

/// The key is looked for in the home that the user will have, which may hold one although the user is new.
const READ_SCRIPT: &str = r#"has useradd
part "passwd/$name"; entry passwd "$name"
part "shadow/$name"; entry shadow "$name"
part "groups/$name"; groups_of "$name"
for group; do part "group/$group"; entry group "$group"; done
for folder in "$home" "$new_home"; do [ ! -e "$folder" ] || { part "folder/$folder"; echo there; }; done
case $key_file in '' | /*) ;; *)
  if [ -z "$home$new_home" ]; then base=$(useradd -D 2>/dev/null | sed -n 's/^HOME=//p') key=${base:-/home}/$name/$key_file
  elif [ "$new_home" ] && { [ -z "$moves_home" ] || [ -z "$home" ]; }; then key=$new_home/$key_file
  fi
esac
if [ "$key_file" ] && { [ -e "$key" ] || [ -e "$key.pub" ]; }; then
  part "key/$name/$key_file"; echo "$key"
  part public_key; cat -- "$key.pub"
  part fingerprint; ssh-keygen -l -f "$key"
fi"#;

/// The probe for a user's state. It omits the date of the last password change, and prints only a digest of the hash.
const STATE_SCRIPT: &str = r#"entry passwd "$1"; groups_of "$1"
entry shadow "$1" | cut -d: -f4-; entry shadow "$1" | cut -d: -f2 | sha1sum"#;

pub(crate) struct User;

pub(crate) struct Observed {
    pub(super) snapshot: SystemSnapshot,
    /// The options `home`, `shell` and `skeleton`, with `~` and variables expanded.
    pub(super) paths: Map,
}

impl Module for User {
    const SPEC: &'static Spec = user_options::SPEC;
    type Target = HostTarget;
    type Observation = Observed;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
        let observed = read_user(args, context, host).await?;
        if should_exist(args) && observed.snapshot.has_simulated_changes {
            let missing =
                named_groups(args).into_iter().filter(|group| observed.snapshot.entry("group", group).is_none());
            missing.for_each(|group| warn_of_missing(context, &format!("the group `{group}`")));
        }
        // The commands may hold the gid of the primary group, which a simulated group does not have yet.
        if args.non_empty_text("group").is_some_and(|group| observed.snapshot.is_simulated("group", group))
            && observed.snapshot.entry("passwd", args.required_text("name")).is_some()
        {
            bind_by_inputs(context);
        }
        if args
            .non_empty_text("password")
            .is_some_and(|password| !password.starts_with(['$', '!', '*']) && password.len() != 13)
        {
            context.warn_in_result("`password` does not look like a hash: make one with the filter `password_hash`");
        }
        Ok(observed)
    }

    fn plan(args: &Args, observed: &Observed) -> Result<Plan<HostOperation>> {
        let snapshot = &observed.snapshot;
        let args =
            &observed.paths.iter().fold(args.clone(), |args, (name, path)| args.with(&name.to_string(), path.clone()));
        let name = args.required_text("name");
        let user_commands = UserCommands { args, snapshot };
        let user = snapshot.resource(format!("user {name}"), shell_program(&[LOOKUP_FUNCTIONS, STATE_SCRIPT], [name]));
        let mut result = map! { "name" => name, "state" => args.text("state") };
        let mut echo_options =
            |options: [&str; 2]| result.extend(options.map(|option| (option.into(), args.flag(option).into())));
        let mut changes = Vec::new();
        match (UserAccount::from_snapshot(name, snapshot), should_exist(args)) {
            (None, false) => {}
            (Some(old), false) => {
                echo_options(["force", "remove"]);
                changes.push(user.plan_change(SystemChange {
                    commands: vec![user_commands.remove(name, &["force", "remove"])],
                    undo: undo_removal(&user_commands, &old)?,
                    lost: args.flag("remove").then_some("the home directory and the mail"),
                    diff: Some((old.diff_text(&old), String::new())),
                    simulated: vec![(format!("passwd/{name}"), String::new())],
                    prediction: Prediction::new(Action::Delete, json!(old)).with_side_effects(SideEffects::Target),
                    ..SystemChange::default()
                }));
            }
            (None, true) => {
                echo_options(["system", "create_home"]);
                let blank = UserAccount { name: name.into(), password_hash: "!".into(), ..UserAccount::default() };
                let new = desired_account(args, snapshot, &blank)?;
                changes.push(user.plan_change(SystemChange {
                    commands: user_commands.create(&new)?,
                    undo: undo_creation(&user_commands, &new),
                    restores: if is_for_daemon(args) { Restores::NewSystemUser(name.into()) } else { Restores::Output },
                    diff: Some((String::new(), new.diff_text(&blank))),
                    simulated: simulated_new_account(args, snapshot, new),
                    prediction: Prediction::new(Action::Create, Json::Null).with_side_effects(SideEffects::Target),
                    ..SystemChange::default()
                }));
            }
            (Some(old), true) => {
                echo_options(["append", "move_home"]);
                let new = match args.text("update_password") {
                    Some("on_create") => with_password_lock(args, desired_without_password(args, snapshot, &old)?),
                    _ => desired_account(args, snapshot, &old)?,
                };
                let commands = user_commands.modify(&old, &new)?;
                if !commands.is_empty() {
                    let diff = Some((old.diff_text(&old), new.diff_text(&old)));
                    let side_effects =
                        if new.owns_same_files_as(&old) { SideEffects::None } else { SideEffects::Target };
                    changes.push(user.plan_change(SystemChange {
                        commands,
                        undo: user_commands.modify(&new, &old)?,
                        diff,
                        simulated: new.to_sections(),
                        prediction: Prediction::new(Action::Update, json!(old)).with_side_effects(side_effects),
                        ..SystemChange::default()
                    }));
                }
                let exists = |account: &UserAccount| snapshot.entry("folder", account.home()).is_some();
                if args.flag("create_home") && !exists(&new) && !(args.flag("move_home") && exists(&old)) {
                    changes.push(home::plan_home(args, snapshot, new.home()));
                }
            }
        }
        changes.extend(home::plan_ssh_key(args, snapshot).filter(|_| should_exist(args)));
        Ok(Plan { result, changes })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: host, observed, applied, result } = input;
        report_output(applied, result);
        result.retain(|name, value| !name.to_string().starts_with("std") || value.is_truthy());
        if should_exist(args) {
            let now = if applied.is_empty() { None } else { Some(read_user(args, context, host).await?) };
            add_result_fields(args, &now.as_ref().unwrap_or(observed).snapshot, result);
        }
        Ok(())
    }
}

/// The commands that undo the creation of an account, without removing anything that existed before it.
fn undo_creation(commands: &UserCommands, new: &UserAccount) -> Vec<HostProgram> {
    let removal = commands.remove(&new.name, &[]);
    let snapshot = commands.snapshot;
    let makes_home = commands.args.flag("create_home") && snapshot.entry("folder", new.home()).is_none();
    let removal = if makes_home { home::remove_with_unused_home(commands.args, removal) } else { removal };
    [removal].into_iter().chain(restore_own_group(snapshot, &new.name)).collect()
}

fn undo_removal(commands: &UserCommands, old: &UserAccount) -> Result<Vec<HostProgram>> {
    let restore = commands.restore(old)?;
    let group = restore_own_group(commands.snapshot, &old.name).filter(|_| !restore.is_empty());
    Ok(group.into_iter().chain(restore).collect())
}

/// Removing a user also removes the group of the same name. This creates it again, if it existed before the task.
fn restore_own_group(snapshot: &SystemSnapshot, user: &str) -> Option<HostProgram> {
    const SCRIPT: &str = r#"entry group "$1" >/dev/null || "$(command -v groupadd || echo addgroup)" -g "$2" "$1""#;
    let [name, _, gid] = split_entry(snapshot.entry("group", user)?);
    Some(shell_program(&[LOOKUP_FUNCTIONS, SCRIPT], [name, gid]))
}

/// A system account may still be one that people log in to, so it is the shell and the password that tell. An account
/// for SFTP has no shell either.
fn is_for_daemon(args: &Args) -> bool {
    let has_password = args.non_empty_text("password").is_some_and(|hash| !hash.starts_with(['!', '*']));
    match args.non_empty_text("shell") {
        _ if has_password => false,
        Some(shell) => shell.ends_with("/nologin") || shell.ends_with("/false"),
        None => args.flag("system"),
    }
}

fn should_exist(args: &Args) -> bool {
    args.text("state") == Some("present")
}

async fn read_user(args: &Args, context: &Context, host: &HostReader) -> Result<Observed> {
    let name = checked_name(args, &["name", "comment", "home", "shell", "password"])?;
    let mut paths = Map::new();
    for option in ["home", "shell", "skeleton"] {
        if let Some(path) = args.non_empty_text(option) {
            paths.insert(option, host.expand(path).await?);
        }
    }
    let groups = named_groups(args);
    groups.iter().try_for_each(|group| safe_argument(args, "groups", group).map(drop))?;
    let key_file = if args.flag("generate_ssh_key") { home::key_file(args) } else { String::new() };
    let read = Script::new(READ_SCRIPT)
        .with_var("new_home", paths.get("home").and_then(Value::as_str).unwrap_or_default())
        .with_var("moves_home", if args.flag("move_home") { "yes" } else { "" })
        .with_var("key_file", &key_file);
    let locate = Script::new(home::LOCATE_SCRIPT).args([name, &key_file]);
    let script =
        Script::new(LOOKUP_FUNCTIONS).then(locate).then(read.args(groups.iter().map(String::as_str).chain([name])));
    Ok(Observed { snapshot: SystemSnapshot::take(host, context, script).await?, paths })
}

fn supplementary_groups(args: &Args) -> Vec<String> {
    let groups = args.texts("groups").join(",");
    groups.split(',').map(str::trim).filter(|group| !group.is_empty()).map(str::to_owned).collect()
}

fn named_groups(args: &Args) -> Vec<String> {
    supplementary_groups(args).into_iter().chain(args.non_empty_text("group").map(str::to_owned)).collect()
}

/// The account as the task wants it, including the password.
fn desired_account(args: &Args, snapshot: &SystemSnapshot, old: &UserAccount) -> Result<UserAccount> {
    let mut new = desired_without_password(args, snapshot, old)?;
    let is_different = |hash: &&str| hash.trim_start_matches('!') != old.password_hash.trim_start_matches('!');
    let is_new = snapshot.entry("passwd", &old.name).is_none();
    if let Some(hash) = args.text("password").filter(|hash| is_new || is_different(hash)) {
        new.password_hash = hash.into();
    }
    Ok(with_password_lock(args, new))
}

/// Applies `password_lock`. An account without a password stays locked, because otherwise anyone could log in.
fn with_password_lock(args: &Args, mut account: UserAccount) -> UserAccount {
    let unlocked_hash = account.password_hash.trim_start_matches('!');
    match args.get("password_lock").and_then(Value::as_bool) {
        Some(true) if !account.password_hash.starts_with('!') => account.password_hash.insert(0, '!'),
        Some(false) if !unlocked_hash.is_empty() => account.password_hash = unlocked_hash.into(),
        _ => {}
    }
    account
}

/// The account as the task wants it, except for the password and its lock.
fn desired_without_password(args: &Args, snapshot: &SystemSnapshot, old: &UserAccount) -> Result<UserAccount> {
    // A group that check mode only simulated may have no gid, so its name is used instead.
    let look_up = |option: &str, group: &str| match snapshot.entry("group", group).map(split_entry) {
        Some([name, _, gid]) => Ok((name.to_owned(), if gid.is_empty() { name } else { gid }.to_owned())),
        None if snapshot.has_simulated_changes => Ok((group.to_owned(), group.to_owned())),
        None => Err(Error::new(format!("Group {group} does not exist")).at(args.location(option))),
    };
    let mut new = old.clone();
    for ((option, _), field) in PASSWD_FIELDS.iter().zip(&mut new.passwd_fields) {
        let value = match *option {
            "group" => args.non_empty_text(option).map(|group| look_up(option, group)).transpose()?.map(|(_, gid)| gid),
            "home" => args.non_empty_text(option).map(str::to_owned),
            _ => args.get(option).map(Value::to_string),
        };
        *field = value.unwrap_or_else(|| field.clone());
    }
    if args.get("groups").is_some() && !args.flag("append") {
        new.groups.clear();
    }
    for group in supplementary_groups(args) {
        new.groups.insert(look_up("groups", &group)?.0);
    }
    for ((option, _), field) in AGING_FIELDS.iter().zip(&mut new.aging_fields) {
        if let Some(number) = args.get(option).and_then(Value::to_number) {
            let days = if *option == "expires" { (number / 86400.0).floor() } else { number };
            *field = if days < 0.0 { String::new() } else { days.to_string() };
        }
    }
    Ok(new)
}

/// The snapshot sections that simulate a new account, with the group and the home that the host would most likely
/// choose.
fn simulated_new_account(args: &Args, snapshot: &SystemSnapshot, mut new: UserAccount) -> Vec<(String, String)> {
    let name = new.name.clone();
    let mut sections = Vec::new();
    if new.passwd_fields[1].is_empty() && snapshot.entry("group", &name).is_none() {
        sections.push((format!("group/{name}"), format!("{name}:x::")));
        new.passwd_fields[1].clone_from(&name);
    }
    if new.home().is_empty() {
        new.passwd_fields[3] = format!("/home/{name}");
    }
    sections.extend(args.flag("create_home").then(|| (format!("folder/{}", new.home()), "there".into())));
    [sections, new.to_sections()].concat()
}

fn add_result_fields(args: &Args, snapshot: &SystemSnapshot, result: &mut Map) {
    let name = args.required_text("name");
    let Some(UserAccount { passwd_fields: [uid, gid, comment, home, shell], .. }) =
        UserAccount::from_snapshot(name, snapshot)
    else {
        return;
    };
    let numbers = [("uid", uid), ("group", gid)].into_iter();
    result.overlay(&numbers.filter_map(|(field, text)| Some((field, text.parse::<u32>().ok()?))).collect());
    result.overlay(&map! { "comment" => comment, "home" => home, "shell" => shell });
    if args.get("groups").is_some() {
        result.insert("groups", args.texts("groups").join(","));
    }
    if args.get("password").is_some() {
        result.insert("password", "NOT_LOGGING_PASSWORD");
    }
    if let Some(file) = snapshot.entry("key", &format!("{name}/{}", home::key_file(args))) {
        let (public, fingerprint) = (snapshot.text("public_key"), snapshot.text("fingerprint"));
        result.overlay(&map! { "ssh_key_file" => file, "ssh_public_key" => public, "ssh_fingerprint" => fingerprint });
    }
}
