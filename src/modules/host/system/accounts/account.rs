//! A user's account, and the programs that take it from one state to another.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{fields, set_field, valued};
use crate::contract::Args;
use crate::modules::host::program::Program;
use crate::modules::host::system::manage::{flags, program};
use crate::modules::host::system::manager::unsupported;
use crate::modules::host::system::reading::Reading;
use crate::value::Result;

/// The option and the flag of `chage` for each field of the shadow file, from its fourth on.
pub const AGES: [(&str, &str); 5] = [
    ("password_expire_min", "-m"),
    ("password_expire_max", "-M"),
    ("password_expire_warn", "-W"),
    ("password_expire_account_disable", "-I"),
    ("expires", "-E"),
];

/// The name and the flag of `usermod` for each field of the passwd file, from its third on.
pub const BASICS: [(&str, &str); 5] =
    [("uid", "-u"), ("group", "-g"), ("comment", "-c"), ("home", "-d"), ("shell", "-s")];

/// What is not known yet, or not set, is empty.
#[derive(Clone, Default, PartialEq)]
pub struct Account {
    pub name: String,
    pub basics: [String; 5],
    pub groups: BTreeSet<String>,
    pub hash: String,
    pub ages: [String; 5],
}

impl Account {
    pub fn read(name: &str, seen: &Reading) -> Option<Self> {
        let [_, _, basics @ ..] = fields::<7>(seen.about("passwd", name)?);
        let [_, hash, _, ages @ ..] = fields::<8>(seen.about("shadow", name).unwrap_or_default());
        Some(Self {
            name: name.into(),
            basics: basics.map(str::to_owned),
            groups: seen.about("groups", name).unwrap_or_default().lines().map(str::to_owned).collect(),
            hash: hash.into(),
            ages: ages.map(str::to_owned),
        })
    }

    /// The parts from which [`Account::read`] gives this.
    pub fn parts(&self) -> Vec<(String, String)> {
        let name = &self.name;
        vec![
            (format!("passwd/{name}"), format!("{name}:x:{}", self.basics.join(":"))),
            (format!("shadow/{name}"), format!("{name}:{}::{}", self.hash, self.ages.join(":"))),
            (format!("groups/{name}"), self.groups.iter().join("\n")),
        ]
    }

    pub fn home(&self) -> &str {
        &self.basics[3]
    }

    fn is_locked(&self) -> bool {
        self.hash.starts_with('!')
    }

    fn has_password_of(&self, other: &Self) -> bool {
        self.hash.trim_start_matches('!') == other.hash.trim_start_matches('!')
    }

    /// For a diff. Of the password it tells only whether it is another than in `earlier`.
    pub fn shown(&self, earlier: &Self) -> String {
        let groups = self.groups.iter().join(", ");
        let password = if self.has_password_of(earlier) { "" } else { "(a new one)" };
        let named = BASICS.iter().zip(&self.basics).chain(AGES.iter().zip(&self.ages));
        let lines =
            [("name", &*self.name)].into_iter().chain(named.map(|((name, _), value)| (*name, &**value))).chain([
                ("groups", &*groups),
                ("password", password),
                ("password_lock", if self.is_locked() { "true" } else { "" }),
            ]);
        lines.filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name}: {value}\n")).collect()
    }
}

/// The host's programs for accounts, as one task uses them.
pub struct Tools<'a> {
    pub args: &'a Args,
    pub seen: &'a Reading,
}

impl Tools<'_> {
    fn has_shadow(&self) -> bool {
        self.seen.has("has/useradd")
    }

    pub fn create(&self, new: &Account) -> Result<Vec<Program>> {
        let (args, name) = (self.args, new.name.as_str());
        let mut rare = valued(args, &[("uid_min", "-K", "UID_MIN="), ("uid_max", "-K", "UID_MAX=")]);
        rare.extend(valued(args, &[("umask", "-K", "UMASK="), ("seuser", "-Z", "")]));
        rare.extend(flags(args, &[("non_unique", "-o")]).into_iter().filter(|_| args.get("uid").is_some()));
        let mut made =
            Account { name: name.into(), basics: new.basics.clone(), hash: "!".into(), ..Account::default() };
        let (mut words, basic_flags, groups) = if self.has_shadow() {
            made.groups.clone_from(&new.groups);
            let mut words = vec!["useradd", if args.flag("create_home") { "-m" } else { "-M" }];
            words.extend(args.flag("system").then_some("-r"));
            // It would fail to make a group of the user's name.
            words.extend((new.basics[1].is_empty() && self.seen.about("group", name).is_some()).then_some("-N"));
            (words, BASICS.map(|(_, flag)| flag), new.groups.iter().join(","))
        } else if rare.is_empty() {
            let mut words = vec!["adduser", "-D"];
            words.extend(
                [(!args.flag("create_home")).then_some("-H"), args.flag("system").then_some("-S")].iter().flatten(),
            );
            (words, ["-u", "-G", "-g", "-h", "-s"], String::new())
        } else {
            return Err(unsupported(format!("`{}` of `useradd` on a host that lacks that program", rare[0])));
        };
        // BusyBox takes a group only by its name.
        let group = args.text("group").and_then(|group| self.seen.about("group", group)).map(|it| fields::<1>(it)[0]);
        let mut values = new.basics.each_ref().map(String::as_str);
        values[1] = group.unwrap_or(values[1]);
        let skeleton = args.text("skeleton").filter(|_| args.flag("create_home")).unwrap_or_default();
        let pairs = basic_flags.into_iter().zip(values).chain([("-G", &*groups), ("-k", skeleton)]);
        words.extend(pairs.filter(|(_, value)| !value.is_empty()).flat_map(<[_; 2]>::from));
        words.extend(rare.iter().map(String::as_str).chain([name]));
        let above = new.home().trim_end_matches('/').rsplit_once('/').map(|(above, _)| above);
        let above = above.filter(|above| above.starts_with('/') && args.flag("create_home"));
        let first = above.map(|above| program(["mkdir", "-p", above])).into_iter().chain([program(words)]);
        Ok(first.chain(self.alter(&made, new)?).collect())
    }

    pub fn alter(&self, old: &Account, new: &Account) -> Result<Vec<Program>> {
        let name = new.name.as_str();
        let mut commands = if self.has_shadow() { self.usermod(old, new) } else { self.without_usermod(old, new)? };
        if !new.has_password_of(old) || (new.hash.is_empty() && !old.hash.is_empty()) {
            commands.push(Program { input: format!("{name}:{}\n", new.hash), ..program(["chpasswd", "-e"]) });
        } else if new.is_locked() != old.is_locked() {
            let [tool, lock, unlock] = if self.has_shadow() { ["usermod", "-L", "-U"] } else { ["passwd", "-l", "-u"] };
            commands.push(program([tool, if new.is_locked() { lock } else { unlock }, name]));
        }
        let ages = differing(&old.ages, &new.ages);
        let ages = ages.flat_map(|(at, days)| [AGES[at].1, if days.is_empty() { "-1" } else { days }]).collect_vec();
        if self.has_shadow() && !ages.is_empty() {
            commands.push(program([vec!["chage"], ages, vec![name]].concat()));
        }
        Ok(commands)
    }

    fn usermod(&self, old: &Account, new: &Account) -> Vec<Program> {
        let mut words = differing(&old.basics, &new.basics).flat_map(|(at, value)| [BASICS[at].1, value]).collect_vec();
        words.extend((old.basics[0] != new.basics[0] && self.args.flag("non_unique")).then_some("-o"));
        words.extend((old.home() != new.home() && self.args.flag("move_home")).then_some("-m"));
        let groups = new.groups.iter().join(",");
        if old.groups != new.groups {
            words.extend(["-G", &groups]);
        }
        Vec::from_iter((!words.is_empty()).then(|| program([vec!["usermod"], words, vec![&new.name]].concat())))
    }

    fn without_usermod(&self, old: &Account, new: &Account) -> Result<Vec<Program>> {
        if old.basics[0] != new.basics[0] || (old.home() != new.home() && self.args.flag("move_home")) {
            return Err(unsupported("a new `uid`, or `move_home`, on a host that lacks `usermod`"));
        }
        let name = new.name.as_str();
        let basics = differing(&old.basics, &new.basics).map(|(at, value)| set_field("passwd", name, at + 3, value));
        let ages = differing(&old.ages, &new.ages).map(|(at, days)| set_field("shadow", name, at + 4, days));
        let joined = new.groups.difference(&old.groups).map(|group| program(["addgroup", name, group]));
        let left = old.groups.difference(&new.groups).map(|group| program(["delgroup", name, group]));
        Ok(basics.chain(ages).chain(joined).chain(left).collect())
    }

    /// `options` are those of the task that apply.
    pub fn remove(&self, name: &str, options: &[&str]) -> Program {
        let (tool, table): (_, &[_]) = match self.has_shadow() {
            true => ("userdel", &[("force", "-f"), ("remove", "-r")]),
            false => ("deluser", &[("remove", "--remove-home")]),
        };
        let chosen = table.iter().filter(|(option, _)| options.contains(option) && self.args.flag(option));
        program([tool].into_iter().chain(chosen.map(|(_, flag)| *flag)).chain([name]))
    }
}

fn differing<'a>(old: &'a [String], new: &'a [String]) -> impl Iterator<Item = (usize, &'a str)> {
    old.iter().zip(new).enumerate().filter(|(_, (old, new))| old != new).map(|(at, (_, new))| (at, new.as_str()))
}
