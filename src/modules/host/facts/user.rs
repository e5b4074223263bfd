//! Facts about the user that tasks run as, and about that user's environment.

use super::probe::{FactCollector, FactSections};
use crate::map;
use crate::value::Map;

pub(super) const USER: FactCollector = FactCollector::minimal(
    "user user_id user_uid user_gid user_gecos user_dir user_shell real_user_id effective_user_id effective_group_ids",
    r#"part id; id
name=${LOGNAME:-${USER:-$(id -un)}}
part user; echo "$name"
part account; getent passwd "$name" || grep "^$name:" /etc/passwd || getent passwd "$(id -u)""#,
    user,
);

pub(super) const ENV: FactCollector =
    FactCollector::minimal("env", "", |sections| map! { "env" => Map::from_iter(&sections.environment) });

fn user(sections: &FactSections) -> Map {
    let id = |label: &str| {
        let text = sections.text("id").split(' ').find_map(|word| word.strip_prefix(label))?;
        text.split('(').next()?.parse::<u32>().ok()
    };
    let account: Vec<_> = sections.text("account").split(':').collect();
    let number = |index: usize| account.get(index)?.parse::<u32>().ok();
    let text = |index: usize, variable: &str| {
        account.get(index).copied().or(sections.environment.get(variable).map(|value| &**value))
    };
    map! {
        "user_id" => sections.text("user"),
        "user_uid" => number(2).or(id("uid=")),
        "user_gid" => number(3).or(id("gid=")),
        "user_gecos" => account.get(4).copied().unwrap_or_default(),
        "user_dir" => text(5, "HOME"),
        "user_shell" => text(6, "SHELL"),
        "real_user_id" => id("uid="),
        "real_group_id" => id("gid="),
        "effective_user_id" => id("euid=").or(id("uid=")),
        "effective_group_id" => id("egid=").or(id("gid=")),
    }
}
