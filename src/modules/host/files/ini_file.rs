//! `ini_file`.

use super::draft::Draft;
use super::encoding::Encoding;
use super::ini_text::{Request, Setting};
use super::mode::Mode;
use super::options::{self, ATTRIBUTES, BACKUP, Wanted, given};
use super::{FileModule, edit};
use crate::contract::{Args, Context, Param, ParamKind, Plan, Rule, Spec};
use crate::map;
use crate::modules::host::target::{Operation, Reader};
use crate::shell::files::{self, StatResults, UserOrGroup};
use crate::value::{Error, Result, Value};

pub(super) struct IniFile;

const VALUE: Param = Param::new("value", ParamKind::Text, "The option's value.");
const VALUES: Param = Param::new("values", ParamKind::List(&ParamKind::Text), "Its values, each on a line of its own.");
const CONDITION: &[Param] = &[Param::new("option", ParamKind::Text, "The option's name.").required(), VALUE, VALUES];

const OWN: &[Param] = &[
    Param::new("path", ParamKind::Text, "The file to edit.").aliases(&["dest"]).required(),
    Param::new("section", ParamKind::Text, "The section. Without it, what comes before the first."),
    Param::new(
        "section_has_values",
        ParamKind::List(&ParamKind::Options(CONDITION)),
        "Picks among sections of one name.",
    ),
    Param::new("option", ParamKind::Text, "The option's name. Without it, the task is about the section."),
    VALUE,
    VALUES,
    Param::new("state", ParamKind::Choice(&["absent", "present"]), "Whether the file should have it.")
        .default("present"),
    Param::new("exclusive", ParamKind::Bool, "The option's other values are removed.").default("true"),
    Param::new("allow_no_value", ParamKind::Bool, "An option may be a name alone.").default("false"),
    Param::new("no_extra_spaces", ParamKind::Bool, "Write no spaces around `=`.").default("false"),
    Param::new("ignore_spaces", ParamKind::Bool, "Leave a line that differs only in the spaces around `=`.")
        .default("false"),
    Param::new("modify_inactive_option", ParamKind::Bool, "A line that is commented out may be replaced.")
        .default("true"),
    Param::new("create", ParamKind::Bool, "Make the file and its folders if they are missing.").default("true"),
    Param::new("follow", ParamKind::Bool, "Write to where a link at `path` leads, and keep the link.").default("false"),
    BACKUP,
];

impl FileModule for IniFile {
    const SPEC: &'static Spec = &Spec {
        names: &["community.general.ini_file"],
        summary: "Sets or removes an option or a section of an INI file.",
        params: &[OWN, ATTRIBUTES],
        rules: &[Rule::AtMostOne(&["value", "values"])],
        returns: &[("msg", "What was done."), ("path", "The file."), ("backup_file", "The path of the backup.")],
        ..Spec::BASE
    };
    type Seen = StatResults;

    async fn observe(args: &Args, context: &Context, host: &Reader) -> Result<StatResults> {
        edit::observe(args, context, host).await
    }

    fn plan(args: &Args, seen: &StatResults) -> Result<Plan<Operation>> {
        let (entry, request, mut draft) = (&seen.entries[0], request(args)?, Draft::new(seen));
        let old = match edit::bytes(entry.resolved())? {
            None if !args.flag("create") => return Err(edit::missing(entry.resolved())),
            bytes => Encoding::Utf8.decode(bytes.unwrap_or_default())?,
        };
        let (new, message) = request.applied_to(&old);
        let edited = new.map(|new| Encoding::Utf8.encode(&new)).transpose()?;
        let spot = if args.flag("follow") || edited.is_none() { entry.resolved() } else { entry.unresolved() };
        match (edited, spot.link_target().and(entry.resolved().node.as_ref())) {
            // The file that takes a link's place is no more open than the one whose content it gets.
            (Some(bytes), Some(original)) => {
                let (Wanted { mode, owner, group }, fresh) =
                    (Wanted::of(args)?, seen.default_node(files::FileKind::File, spot));
                let kept =
                    |account: &UserOrGroup| (fresh.owner.id == Some(0)).then(|| account.id.map(|id| id.to_string()))?;
                let wanted = Wanted {
                    mode: mode.or(Some(Mode::Exact(original.mode))),
                    owner: owner.or_else(|| kept(&original.owner)),
                    group: group.or_else(|| kept(&original.group)),
                };
                draft.file(spot, &bytes.into(), &wanted, &options::care(args)?)?;
            }
            (edited, _) => drop(edit::save(&mut draft, args, spot, edited, message)?),
        }
        Ok(draft.describing(spot, map! { "msg" => message, "path" => entry.unresolved().path.as_path() }))
    }
}

fn request(args: &Args) -> Result<Request> {
    let values = |one: Option<&Value>, several: Option<&Value>| {
        one.into_iter().chain(several.into_iter().flat_map(Value::as_items)).map(Value::to_string).collect::<Vec<_>>()
    };
    let condition = |it: &Value| Setting {
        option: it.get("option").map(Value::to_string).unwrap_or_default(),
        values: values(it.get("value"), it.get("values")),
    };
    let (is_present, values) = (args.text("state") == Some("present"), values(args.get("value"), args.get("values")));
    if is_present && values.is_empty() && !args.flag("allow_no_value") {
        return Err(
            Error::new("`state: present` needs `value`, `values` or `allow_no_value`").at(args.location("option"))
        );
    }
    Ok(Request {
        section: given(args, "section").map(str::to_owned),
        conditions: args.list("section_has_values").iter().map(condition).collect(),
        setting: given(args, "option").map(|option| Setting { option: option.into(), values }),
        is_present,
        is_exclusive: args.flag("exclusive"),
        allows_no_value: args.flag("allow_no_value"),
        ignores_spaces: args.flag("ignore_spaces"),
        takes_inactive: args.flag("modify_inactive_option"),
        separator: if args.flag("no_extra_spaces") { "=" } else { " = " },
    })
}
