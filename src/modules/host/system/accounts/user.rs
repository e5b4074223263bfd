//! `user`.

use super::account::{AGES, Account, BASICS, Tools};
use super::{LOOKUP, checked_name, fields, home, user_options};
use crate::contract::{Args, Context, Module, Plan, SettleInput, Spec};
use crate::map;
use crate::modules::host::program::Program;
use crate::modules::host::system::manage::{Step, given, plain_name, report_output, script};
use crate::modules::host::system::reading::{Reading, warn_of_missing};
use crate::modules::host::target::{Host, Operation, Reader};
use crate::shell::Script;
use crate::value::{Error, Map, Result, Value};

const READ: &str = r#"has useradd
part "passwd/$name"; entry passwd "$name"
part "shadow/$name"; entry shadow "$name"
part "groups/$name"; groups_of "$name"
for group; do part "group/$group"; entry group "$group"; done
for folder in "$home" "$new_home"; do [ ! -e "$folder" ] || { part "folder/$folder"; echo there; }; done
if [ "$key_file" ] && [ -e "$key" ]; then
  part "key/$name/$key_file"; echo "$key"
  part public_key; cat -- "$key.pub"
  part fingerprint; ssh-keygen -l -f "$key"
fi"#;

/// The day of the last change of password is left out, and the hash is only summed.
const STATE: &str = r#"entry passwd "$1"; groups_of "$1"
entry shadow "$1" | cut -d: -f4-; entry shadow "$1" | cut -d: -f2 | sha1sum"#;

pub struct User;

pub struct Seen {
    pub(super) reading: Reading,
    /// The option, expanded.
    pub(super) home: Option<String>,
}

impl Module for User {
    const SPEC: &'static Spec = user_options::SPEC;
    type Target = Host;
    type Observation = Seen;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<Seen> {
        let seen = read(args, context, host).await?;
        if is_wanted(args) && seen.reading.is_behind {
            let missing = named_groups(args).into_iter().filter(|group| seen.reading.about("group", group).is_none());
            missing.for_each(|group| warn_of_missing(context, &format!("the group `{group}`")));
        }
        if given(args, "password").is_some_and(|it| !it.starts_with(['$', '!', '*']) && it.len() != 13) {
            context.warn("`password` does not look like a hash: make one with the filter `password_hash`");
        }
        Ok(seen)
    }

    fn plan(args: &Args, Seen { reading: seen, home }: &Seen) -> Result<Plan<Operation>> {
        let (name, tools) = (args.required_text("name"), Tools { args, seen });
        let user = seen.managed(format!("user {name}"), script(&[LOOKUP, STATE], [name]));
        let mut result = map! { "name" => name, "state" => args.text("state") };
        let mut repeat = |options: [&str; 2]| result.extend(options.map(|it| (it.into(), args.flag(it).into())));
        let mut changes = Vec::new();
        match (Account::read(name, seen), is_wanted(args)) {
            (None, false) => {}
            (Some(old), false) => {
                repeat(["force", "remove"]);
                changes.push(user.change(Step {
                    commands: vec![tools.remove(name, &["force", "remove"])],
                    diff: Some((old.shown(&old), String::new())),
                    assumed: vec![(format!("passwd/{name}"), String::new())],
                    ..Step::default()
                }));
            }
            (None, true) => {
                repeat(["system", "create_home"]);
                let blank = Account { name: name.into(), hash: "!".into(), ..Account::default() };
                let new = wanted(args, seen, home.as_deref(), &blank)?;
                changes.push(user.change(Step {
                    commands: tools.create(&new)?,
                    undo: uncreate(&tools, &new),
                    diff: Some((String::new(), new.shown(&blank))),
                    assumed: assumed_of_new(args, seen, new),
                    ..Step::default()
                }));
            }
            (Some(old), true) => {
                repeat(["append", "move_home"]);
                let new = match args.text("update_password") {
                    Some("on_create") => with_lock(args, attributes(args, seen, home.as_deref(), &old)?),
                    _ => wanted(args, seen, home.as_deref(), &old)?,
                };
                let commands = tools.alter(&old, &new)?;
                if !commands.is_empty() {
                    let diff = Some((old.shown(&old), new.shown(&old)));
                    changes.push(user.change(Step {
                        commands,
                        undo: tools.alter(&new, &old)?,
                        diff,
                        assumed: new.parts(),
                        ..Step::default()
                    }));
                }
                let exists = |account: &Account| seen.about("folder", account.home()).is_some();
                if args.flag("create_home") && !exists(&new) && !(args.flag("move_home") && exists(&old)) {
                    changes.push(home::make_home(args, seen, new.home()));
                }
            }
        }
        changes.extend(home::make_key(args, seen).filter(|_| is_wanted(args)));
        Ok(Plan { result, changes })
    }

    async fn settle(input: SettleInput<'_, Self>) -> Result<()> {
        let SettleInput { args, context, target: host, observed: seen, applied, result } = input;
        report_output(applied, result);
        result.retain(|name, value| !name.to_string().starts_with("std") || value.is_truthy());
        if is_wanted(args) {
            let now = if applied.is_empty() { None } else { Some(read(args, context, host).await?) };
            describe(args, &now.as_ref().unwrap_or(seen).reading, result);
        }
        Ok(())
    }
}

/// What takes a new account away, and nothing that was there before it.
fn uncreate(tools: &Tools, new: &Account) -> Vec<Program> {
    // The group of the user's name goes with the user, whoever made it.
    const KEEP_GROUP: &str = r#"entry group "$1" >/dev/null || "$(command -v groupadd || echo addgroup)" -g "$2" "$1""#;
    let (removal, seen) = (tools.remove(&new.name, &[]), tools.seen);
    let makes_home = tools.args.flag("create_home") && seen.about("folder", new.home()).is_none();
    let removal = if makes_home { home::with_unused_home(tools.args, removal) } else { removal };
    let group = seen.about("group", &new.name).map(fields);
    [removal].into_iter().chain(group.map(|[name, _, gid]| script(&[LOOKUP, KEEP_GROUP], [name, gid]))).collect()
}

fn is_wanted(args: &Args) -> bool {
    args.text("state") == Some("present")
}

async fn read(args: &Args, context: &Context, host: &Reader) -> Result<Seen> {
    let name = checked_name(args, &["name", "comment", "home", "shell", "password"])?;
    let home = match given(args, "home") {
        Some(home) => Some(host.expand(home).await?),
        None => None,
    };
    let groups = named_groups(args);
    groups.iter().try_for_each(|group| plain_name(args, "groups", group).map(drop))?;
    let key_file = if args.flag("generate_ssh_key") { home::key_file(args) } else { String::new() };
    let read =
        Script::new(READ).with_var("new_home", home.as_deref().unwrap_or_default()).with_var("key_file", &key_file);
    let locate = Script::new(home::LOCATE).args([name, &key_file]);
    let script = Script::new(LOOKUP).then(locate).then(read.args(groups.iter().map(String::as_str).chain([name])));
    Ok(Seen { reading: Reading::take(host, context, script).await?, home })
}

fn other_groups(args: &Args) -> Vec<String> {
    let groups = args.texts("groups").join(",");
    groups.split(',').map(str::trim).filter(|group| !group.is_empty()).map(str::to_owned).collect()
}

fn named_groups(args: &Args) -> Vec<String> {
    other_groups(args).into_iter().chain(given(args, "group").map(str::to_owned)).collect()
}

/// The account with all that the task says of it.
fn wanted(args: &Args, seen: &Reading, home: Option<&str>, old: &Account) -> Result<Account> {
    let mut new = attributes(args, seen, home, old)?;
    let is_other = |hash: &&str| hash.trim_start_matches('!') != old.hash.trim_start_matches('!');
    let is_new = seen.about("passwd", &old.name).is_none();
    if let Some(hash) = args.text("password").filter(|hash| is_new || is_other(hash)) {
        new.hash = hash.into();
    }
    Ok(with_lock(args, new))
}

/// An account that has no password stays locked, or anyone could log in.
fn with_lock(args: &Args, mut account: Account) -> Account {
    let bare = account.hash.trim_start_matches('!');
    match args.get("password_lock").and_then(Value::as_bool) {
        Some(true) if !account.hash.starts_with('!') => account.hash.insert(0, '!'),
        Some(false) if !bare.is_empty() => account.hash = bare.into(),
        _ => {}
    }
    account
}

/// The account with all but the password as the task says.
fn attributes(args: &Args, seen: &Reading, home: Option<&str>, old: &Account) -> Result<Account> {
    // A group that check mode has not made has no number, and goes by its name.
    let look_up = |option: &str, group: &str| match seen.about("group", group).map(fields) {
        Some([name, _, gid]) => Ok((name.to_owned(), if gid.is_empty() { name } else { gid }.to_owned())),
        None if seen.is_behind => Ok((group.to_owned(), group.to_owned())),
        None => Err(Error::new(format!("Group {group} does not exist")).at(args.location(option))),
    };
    let mut new = old.clone();
    for ((option, _), field) in BASICS.iter().zip(&mut new.basics) {
        let value = match *option {
            "group" => given(args, option).map(|group| look_up(option, group)).transpose()?.map(|(_, gid)| gid),
            "home" => home.map(str::to_owned),
            _ => args.get(option).map(Value::to_string),
        };
        *field = value.unwrap_or_else(|| field.clone());
    }
    if args.get("groups").is_some() && !args.flag("append") {
        new.groups.clear();
    }
    for group in other_groups(args) {
        new.groups.insert(look_up("groups", &group)?.0);
    }
    for ((option, _), field) in AGES.iter().zip(&mut new.ages) {
        if let Some(number) = args.get(option).and_then(Value::to_number) {
            let days = if *option == "expires" { (number / 86400.0).floor() } else { number };
            *field = if days < 0.0 { String::new() } else { days.to_string() };
        }
    }
    Ok(new)
}

/// What the host's defaults would most likely make of a new account.
fn assumed_of_new(args: &Args, seen: &Reading, mut new: Account) -> Vec<(String, String)> {
    let name = new.name.clone();
    let mut parts = Vec::new();
    if new.basics[1].is_empty() && seen.about("group", &name).is_none() {
        parts.push((format!("group/{name}"), format!("{name}:x::")));
        new.basics[1].clone_from(&name);
    }
    if new.home().is_empty() {
        new.basics[3] = format!("/home/{name}");
    }
    parts.extend(args.flag("create_home").then(|| (format!("folder/{}", new.home()), "there".into())));
    [parts, new.parts()].concat()
}

fn describe(args: &Args, seen: &Reading, result: &mut Map) {
    let name = args.required_text("name");
    let Some(Account { basics: [uid, gid, comment, home, shell], .. }) = Account::read(name, seen) else { return };
    let numbers = [("uid", uid), ("group", gid)].into_iter();
    result.overlay(&numbers.filter_map(|(field, text)| Some((field, text.parse::<u32>().ok()?))).collect());
    result.overlay(&map! { "comment" => comment, "home" => home, "shell" => shell });
    if args.get("groups").is_some() {
        result.insert("groups", args.texts("groups").join(","));
    }
    if args.get("password").is_some() {
        result.insert("password", "NOT_LOGGING_PASSWORD");
    }
    if let Some(file) = seen.about("key", &format!("{name}/{}", home::key_file(args))) {
        let (public, fingerprint) = (seen.text("public_key"), seen.text("fingerprint"));
        result.overlay(&map! { "ssh_key_file" => file, "ssh_public_key" => public, "ssh_fingerprint" => fingerprint });
    }
}
