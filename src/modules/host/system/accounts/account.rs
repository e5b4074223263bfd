//! A user's account, and the commands that create, change and remove one.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Serialize;

use super::{flags_with_values, set_field, split_entry};
use crate::contract::Args;
use crate::modules::host::program::HostProgram;
use crate::modules::host::system::manager::unsupported;
use crate::modules::host::system::operation::{enabled_flags, program};
use crate::modules::host::system::snapshot::SystemSnapshot;
use crate::value::Result;

/// The option and the flag of `chage` for each field of the shadow file, from its fourth on.
pub(super) const AGING_FIELDS: [(&str, &str); 5] = [
    ("password_expire_min", "-m"),
    ("password_expire_max", "-M"),
    ("password_expire_warn", "-W"),
    ("password_expire_account_disable", "-I"),
    ("expires", "-E"),
];

/// The name and the flag of `usermod` for each field of the passwd file, from its third on.
pub(super) const PASSWD_FIELDS: [(&str, &str); 5] =
    [("uid", "-u"), ("group", "-g"), ("comment", "-c"), ("home", "-d"), ("shell", "-s")];

/// A user's entries in the passwd, shadow and group databases. A field that is unset or not known yet is empty.
#[derive(Clone, Default, PartialEq, Serialize)]
pub(super) struct UserAccount {
    pub name: String,
    /// The values of [`PASSWD_FIELDS`].
    pub passwd_fields: [String; 5],
    /// The supplementary groups.
    pub groups: BTreeSet<String>,
    pub password_hash: String,
    /// The values of [`AGING_FIELDS`].
    pub aging_fields: [String; 5],
}

impl UserAccount {
    pub(super) fn from_snapshot(name: &str, snapshot: &SystemSnapshot) -> Option<Self> {
        let [_, _, basics @ ..] = split_entry::<7>(snapshot.entry("passwd", name)?);
        let [_, hash, _, ages @ ..] = split_entry::<8>(snapshot.entry("shadow", name).unwrap_or_default());
        Some(Self {
            name: name.into(),
            passwd_fields: basics.map(str::to_owned),
            groups: snapshot.entry("groups", name).unwrap_or_default().lines().map(str::to_owned).collect(),
            password_hash: hash.into(),
            aging_fields: ages.map(str::to_owned),
        })
    }

    /// The snapshot sections from which [`Self::from_snapshot`] would read this account.
    pub(super) fn to_sections(&self) -> Vec<(String, String)> {
        let name = &self.name;
        vec![
            (format!("passwd/{name}"), format!("{name}:x:{}", self.passwd_fields.join(":"))),
            (format!("shadow/{name}"), format!("{name}:{}::{}", self.password_hash, self.aging_fields.join(":"))),
            (format!("groups/{name}"), self.groups.iter().join("\n")),
        ]
    }

    pub(super) fn home(&self) -> &str {
        &self.passwd_fields[3]
    }

    /// Whether the two have the same uid, primary group and home. A change to one of those also concerns files.
    pub(super) fn owns_same_files_as(&self, other: &Self) -> bool {
        [0, 1, 3].iter().all(|field| self.passwd_fields[*field] == other.passwd_fields[*field])
    }

    fn is_locked(&self) -> bool {
        self.password_hash.starts_with('!')
    }

    fn has_password_of(&self, other: &Self) -> bool {
        self.password_hash.trim_start_matches('!') == other.password_hash.trim_start_matches('!')
    }

    /// The account as the text of a diff. It never shows the password hash, only whether that differs from `earlier`.
    pub(super) fn diff_text(&self, earlier: &Self) -> String {
        let groups = self.groups.iter().join(", ");
        let password = if self.has_password_of(earlier) { "" } else { "(a new one)" };
        let named = PASSWD_FIELDS.iter().zip(&self.passwd_fields).chain(AGING_FIELDS.iter().zip(&self.aging_fields));
        let lines =
            [("name", &*self.name)].into_iter().chain(named.map(|((name, _), value)| (*name, &**value))).chain([
                ("groups", &*groups),
                ("password", password),
                ("password_lock", if self.is_locked() { "true" } else { "" }),
            ]);
        lines.filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name}: {value}\n")).collect()
    }
}

/// Builds the commands for one `user` task, with the shadow tools if the host has them and otherwise with BusyBox.
pub(super) struct UserCommands<'a> {
    pub args: &'a Args,
    pub snapshot: &'a SystemSnapshot,
}

impl UserCommands<'_> {
    fn has_shadow_tools(&self) -> bool {
        self.snapshot.has("has/useradd")
    }

    pub(super) fn create(&self, new: &UserAccount) -> Result<Vec<HostProgram>> {
        let args = self.args;
        let name = new.name.as_str();
        let mut shadow_only_flags =
            flags_with_values(args, &[("uid_min", "-K", "UID_MIN="), ("uid_max", "-K", "UID_MAX=")]);
        shadow_only_flags.extend(flags_with_values(args, &[("umask", "-K", "UMASK="), ("seuser", "-Z", "")]));
        shadow_only_flags
            .extend(enabled_flags(args, &[("non_unique", "-o")]).into_iter().filter(|_| args.get("uid").is_some()));
        let mut created = UserAccount {
            name: name.into(),
            passwd_fields: new.passwd_fields.clone(),
            password_hash: "!".into(),
            ..UserAccount::default()
        };
        let (mut words, basic_flags, groups) = if self.has_shadow_tools() {
            created.groups.clone_from(&new.groups);
            let mut words = vec!["useradd", if args.flag("create_home") { "-m" } else { "-M" }];
            words.extend(args.flag("system").then_some("-r"));
            // Without `-N`, `useradd` would try to create a group with the user's name, and fail because it exists.
            words.extend(
                (new.passwd_fields[1].is_empty() && self.snapshot.entry("group", name).is_some()).then_some("-N"),
            );
            (words, PASSWD_FIELDS.map(|(_, flag)| flag), new.groups.iter().join(","))
        } else if shadow_only_flags.is_empty() {
            let mut words = vec!["adduser", "-D"];
            words.extend(
                [(!args.flag("create_home")).then_some("-H"), args.flag("system").then_some("-S")].iter().flatten(),
            );
            (words, ["-u", "-G", "-g", "-h", "-s"], String::new())
        } else {
            return Err(unsupported(format!(
                "`{}` of `useradd` on a host that lacks that program",
                shadow_only_flags[0]
            )));
        };
        // BusyBox takes a group only by its name.
        let group = args
            .text("group")
            .and_then(|group| self.snapshot.entry("group", group))
            .map(|entry| split_entry::<1>(entry)[0]);
        let mut values = new.passwd_fields.each_ref().map(String::as_str);
        values[1] = group.unwrap_or(values[1]);
        let skeleton = args.text("skeleton").filter(|_| args.flag("create_home")).unwrap_or_default();
        let pairs = basic_flags.into_iter().zip(values).chain([("-G", &*groups), ("-k", skeleton)]);
        words.extend(pairs.filter(|(_, value)| !value.is_empty()).flat_map(<[_; 2]>::from));
        words.extend(shadow_only_flags.iter().map(String::as_str).chain([name]));
        let parent = new.home().trim_end_matches('/').rsplit_once('/').map(|(parent, _)| parent);
        let parent = parent.filter(|parent| parent.starts_with('/') && args.flag("create_home"));
        let commands = parent.map(|parent| program(["mkdir", "-p", parent])).into_iter().chain([program(words)]);
        Ok(commands.chain(self.modify(&created, new)?).collect())
    }

    /// The commands that create a removed account again, without touching its home. BusyBox cannot do that.
    pub(super) fn restore(&self, old: &UserAccount) -> Result<Vec<HostProgram>> {
        if !self.has_shadow_tools() {
            return Ok(Vec::new());
        }
        // Only a system account has no limits on the age of its password, and it gets no subordinate ids either.
        let system = old.aging_fields.iter().all(String::is_empty).then_some("-r");
        let fields = PASSWD_FIELDS.iter().zip(&old.passwd_fields).flat_map(|((_, flag), value)| [*flag, value]);
        let add = program(["useradd", "-M", "-N"].into_iter().chain(system).chain(fields).chain([&*old.name]));
        // The host's defaults for the ages are not known, so each is set.
        let created = UserAccount {
            groups: BTreeSet::new(),
            password_hash: "!".into(),
            aging_fields: std::array::from_fn(|_| "default".into()),
            ..old.clone()
        };
        Ok([vec![add], self.modify(&created, old)?].concat())
    }

    pub(super) fn modify(&self, old: &UserAccount, new: &UserAccount) -> Result<Vec<HostProgram>> {
        let name = new.name.as_str();
        let mut commands = if self.has_shadow_tools() {
            self.modify_with_usermod(old, new)
        } else {
            self.modify_with_busybox(old, new)?
        };
        if !new.has_password_of(old) || (new.password_hash.is_empty() && !old.password_hash.is_empty()) {
            commands
                .push(HostProgram { input: format!("{name}:{}\n", new.password_hash), ..program(["chpasswd", "-e"]) });
        } else if new.is_locked() != old.is_locked() {
            let [tool, lock, unlock] =
                if self.has_shadow_tools() { ["usermod", "-L", "-U"] } else { ["passwd", "-l", "-u"] };
            commands.push(program([tool, if new.is_locked() { lock } else { unlock }, name]));
        }
        let ages = changed_fields(&old.aging_fields, &new.aging_fields);
        let ages = ages
            .flat_map(|(index, days)| [AGING_FIELDS[index].1, if days.is_empty() { "-1" } else { days }])
            .collect_vec();
        if self.has_shadow_tools() && !ages.is_empty() {
            commands.push(program([vec!["chage"], ages, vec![name]].concat()));
        }
        Ok(commands)
    }

    fn modify_with_usermod(&self, old: &UserAccount, new: &UserAccount) -> Vec<HostProgram> {
        let mut words = changed_fields(&old.passwd_fields, &new.passwd_fields)
            .flat_map(|(index, value)| [PASSWD_FIELDS[index].1, value])
            .collect_vec();
        words.extend((old.passwd_fields[0] != new.passwd_fields[0] && self.args.flag("non_unique")).then_some("-o"));
        words.extend((old.home() != new.home() && self.args.flag("move_home")).then_some("-m"));
        let groups = new.groups.iter().join(",");
        if old.groups != new.groups {
            words.extend(["-G", &groups]);
        }
        Vec::from_iter((!words.is_empty()).then(|| program([vec!["usermod"], words, vec![&new.name]].concat())))
    }

    fn modify_with_busybox(&self, old: &UserAccount, new: &UserAccount) -> Result<Vec<HostProgram>> {
        if old.passwd_fields[0] != new.passwd_fields[0] || (old.home() != new.home() && self.args.flag("move_home")) {
            return Err(unsupported("a new `uid`, or `move_home`, on a host that lacks `usermod`"));
        }
        let name = new.name.as_str();
        let basics = changed_fields(&old.passwd_fields, &new.passwd_fields)
            .map(|(index, value)| set_field("passwd", name, index + 3, value));
        let ages = changed_fields(&old.aging_fields, &new.aging_fields)
            .map(|(index, days)| set_field("shadow", name, index + 4, days));
        let joined = new.groups.difference(&old.groups).map(|group| program(["addgroup", name, group]));
        let left = old.groups.difference(&new.groups).map(|group| program(["delgroup", name, group]));
        Ok(basics.chain(ages).chain(joined).chain(left).collect())
    }

    /// The command that removes a user. `options` names the task's options that may add a flag to it.
    pub(super) fn remove(&self, name: &str, options: &[&str]) -> HostProgram {
        let tool = if self.has_shadow_tools() { "userdel" } else { "deluser" };
        let table: &[_] =
            if self.has_shadow_tools() { &[("force", "-f"), ("remove", "-r")] } else { &[("remove", "--remove-home")] };
        let chosen = table.iter().filter(|(option, _)| options.contains(option) && self.args.flag(option));
        program([tool].into_iter().chain(chosen.map(|(_, flag)| *flag)).chain([name]))
    }
}

fn changed_fields<'a>(old: &'a [String], new: &'a [String]) -> impl Iterator<Item = (usize, &'a str)> {
    old.iter().zip(new).enumerate().filter(|(_, (old, new))| old != new).map(|(index, (_, new))| (index, new.as_str()))
}
