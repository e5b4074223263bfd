//! The `getent` module.

use super::LOOKUP_FUNCTIONS;
use crate::contract::{Args, Context, Outcome, Param, ParamKind, Query, Spec};
use crate::map;
use crate::modules::host::system::operation::safe_argument;
use crate::modules::host::target::{HostReader, HostTarget};
use crate::shell::Script;
use crate::value::{Error, Map, Result, Value};

const MISSING: &str = "One or more supplied key could not be found in the database.";
const GETENT_SCRIPT: &str = r#"if command -v getent >/dev/null; then getent ${service:+-s "$service"} "$@"; else
  case ${service:-files}/$1 in
    files/passwd | files/group | files/shadow) entry "$@" ;;
    *) echo 'the host lacks the program `getent`' >&2; exit 127 ;;
  esac
fi"#;

pub(crate) struct Getent;

impl Query for Getent {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.getent"],
        summary: "Reads one of a host's databases, such as `passwd`, into a fact.",
        params: &[&[
            Param::new("database", ParamKind::Text, "The database.").required(),
            Param::new("key", ParamKind::Text, "The entry to read. By default all."),
            Param::new("service", ParamKind::Text, "The only source to ask, such as `files`."),
            Param::new("split", ParamKind::Text, "The field separator. By default a colon or spaces, by database."),
            Param::new("fail_key", ParamKind::Bool, "Whether a missing key fails the task.").default("true"),
        ]],
        returns: &[("ansible_facts", "`getent_DATABASE`: the other fields of each entry, by its first.")],
        ..Spec::BASE
    };
    type Target = HostTarget;

    async fn observe(args: &Args, _: &Context, host: &HostReader) -> Result<Outcome> {
        let database = safe_argument(args, "database", args.required_text("database"))?;
        let key = args.text("key").map(|key| safe_argument(args, "key", key)).transpose()?;
        let query = Script::new(GETENT_SCRIPT)
            .with_var("service", args.required_text("service"))
            .args([database].into_iter().chain(key));
        let output = host.probe(&Script::new(LOOKUP_FUNCTIONS).then(query)).await?;
        let facts = |entries: Map| map! { "ansible_facts" => map! { format!("getent_{database}") => entries } };
        match output.code {
            1 => Err(Error::new(format!("the host has no database `{database}`")).at(args.location("database"))),
            2 if args.flag("fail_key") => Err(Error::new(MISSING)),
            2 => {
                let mut result = facts(map! { key => Value::Null });
                result.insert("msg", MISSING);
                Ok(result.into())
            }
            3 => Err(Error::new(format!("the database `{database}` cannot be listed")).hint("give a `key`")),
            _ => {
                let has_colons = ["passwd", "shadow", "group", "gshadow"].contains(&database);
                let separator = args.non_empty_text("split").or(has_colons.then_some(":"));
                Ok(facts(parse_entries(&String::from_utf8_lossy(&output.into_stdout()?), separator)).into())
            }
        }
    }
}

/// Parses the entries by their first field. A key that occurs more than once gets a list of its entries.
fn parse_entries(stdout: &str, separator: Option<&str>) -> Map {
    let mut by_key = indexmap::IndexMap::<&str, Vec<Value>>::new();
    for line in stdout.lines() {
        let fields: Vec<_> =
            separator.map_or_else(|| line.split_whitespace().collect(), |separator| line.split(separator).collect());
        if let Some((key, rest)) = fields.split_first() {
            by_key.entry(key).or_default().push(rest.iter().copied().collect());
        }
    }
    by_key
        .into_iter()
        .map(|(key, mut found)| (key, if found.len() == 1 { found.remove(0) } else { found.into() }))
        .collect()
}
