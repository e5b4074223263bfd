//! The modules for users and groups. They use the shadow tools (`useradd` and others) or BusyBox.

mod account;
mod getent;
mod group;
mod home;
#[cfg(test)]
mod tests;
mod user;
mod user_options;

pub(super) use getent::Getent;
pub(super) use group::Group;
pub(super) use home::used_home;
pub(super) use user::User;

use super::operation::{safe_argument, shell_program};
use crate::contract::Args;
use crate::modules::host::program::HostProgram;
use crate::value::{Error, Result};

/// Defines two shell functions. `entry DATABASE [KEY]` acts like `getent`, even on a host without that program.
/// `groups_of USER` lists the groups that have the user as a member.
const LOOKUP_FUNCTIONS: &str = r#"entry() {
  if [ "$1" != shadow ] && command -v getent >/dev/null; then getent "$@"; return; fi
  key=${2-} awk -F: 'BEGIN { key = ENVIRON["key"] }
    key == "" || $1 == key || (FILENAME !~ /shadow/ && $3 == key) { print; found = 1; if (key != "") exit }
    END { exit found ? 0 : 2 }' "/etc/$1" 2>/dev/null
}
groups_of() { entry group | user=$1 awk -F: 'index("," $4 ",", "," ENVIRON["user"] ",") { print $1 }' | sort -u; }"#;

/// A command that edits one field of an entry in a file such as `/etc/passwd`. BusyBox has no program for that.
fn set_field(database: &str, name: &str, field: usize, value: &str) -> HostProgram {
    const SET: &str = r#"file=/etc/$1
cp -p "$file" "$file+" &&
  name=$2 value=$4 awk -F: -v OFS=: -v at="$3" '$1 == ENVIRON["name"] { $at = ENVIRON["value"] } 1' "$file" >"$file+" &&
  mv -f "$file+" "$file" || { rm -f "$file+"; exit 1; }"#;
    shell_program(&[SET], [database, name, &field.to_string(), value])
}

/// Splits an entry at its colons. Missing fields are empty.
fn split_entry<const COUNT: usize>(line: &str) -> [&str; COUNT] {
    let mut fields = line.split(':');
    std::array::from_fn(|_| fields.next().unwrap_or_default())
}

/// Returns the `name` option, after checking that none of `options` has a colon or a line break, which would corrupt
/// the entry.
fn checked_name<'a>(args: &'a Args, options: &[&str]) -> Result<&'a str> {
    match options.iter().find(|option| args.required_text(option).contains([':', '\n'])) {
        Some(option) => {
            Err(Error::new(format!("`{option}` cannot hold a colon or a line break")).at(args.location(option)))
        }
        None => safe_argument(args, "name", args.required_text("name")),
    }
}

/// The flag and the value for each option that is given. Each row of `table` has an option, its flag, and a prefix for
/// the value.
fn flags_with_values(args: &Args, table: &[(&str, &str, &str)]) -> Vec<String> {
    let pair = |(option, flag, prefix): &(&str, &str, &str)| {
        args.get(option).map(|value| [(*flag).to_owned(), format!("{prefix}{value}")])
    };
    table.iter().filter_map(pair).flatten().collect()
}
