//! Users and groups, with the shadow tools or with BusyBox.

mod account;
mod getent;
mod group;
mod home;
#[cfg(test)]
mod tests;
mod user;
mod user_options;

pub use getent::Getent;
pub use group::Group;
pub use user::User;

use super::manage::{plain_name, script};
use crate::contract::Args;
use crate::modules::host::program::Program;
use crate::value::{Error, Result};

/// `entry DATABASE [KEY]` is `getent`, also where there is none. `groups_of USER` lists those that name the user.
const LOOKUP: &str = r#"entry() {
  if [ "$1" != shadow ] && command -v getent >/dev/null; then getent "$@"; return; fi
  key=${2-} awk -F: 'BEGIN { key = ENVIRON["key"] }
    key == "" || $1 == key || (FILENAME !~ /shadow/ && $3 == key) { print; found = 1; if (key != "") exit }
    END { exit found ? 0 : 2 }' "/etc/$1" 2>/dev/null
}
groups_of() { entry group | user=$1 awk -F: 'index("," $4 ",", "," ENVIRON["user"] ",") { print $1 }' | sort -u; }"#;

/// Sets one field of an entry, for which BusyBox has no program.
fn set_field(database: &str, name: &str, field: usize, value: &str) -> Program {
    const SET: &str = r#"file=/etc/$1
cp -p "$file" "$file+" &&
  name=$2 value=$4 awk -F: -v OFS=: -v at="$3" '$1 == ENVIRON["name"] { $at = ENVIRON["value"] } 1' "$file" >"$file+" &&
  mv -f "$file+" "$file" || { rm -f "$file+"; exit 1; }"#;
    script(&[SET], [database, name, &field.to_string(), value])
}

/// The fields of an entry. Those that it lacks are empty.
fn fields<const COUNT: usize>(line: &str) -> [&str; COUNT] {
    let mut fields = line.split(':');
    std::array::from_fn(|_| fields.next().unwrap_or_default())
}

/// The name, once it is sure that none of these options would break out of its field.
fn checked_name<'a>(args: &'a Args, options: &[&str]) -> Result<&'a str> {
    match options.iter().find(|option| args.required_text(option).contains([':', '\n'])) {
        Some(option) => {
            Err(Error::new(format!("`{option}` cannot hold a colon or a line break")).at(args.location(option)))
        }
        None => plain_name(args, "name", args.required_text("name")),
    }
}

/// The flag and the value of each of these options that is given.
fn valued(args: &Args, table: &[(&str, &str, &str)]) -> Vec<String> {
    let pair = |(option, flag, prefix): &(&str, &str, &str)| {
        args.get(option).map(|value| [(*flag).to_owned(), format!("{prefix}{value}")])
    };
    table.iter().filter_map(pair).flatten().collect()
}
