//! The `ini_file` module.

use super::encoding::Encoding;
use super::ini_text::{IniEdit, IniOption};
use super::mode::FileMode;
use super::options::{self, ATTRIBUTE_PARAMS, BACKUP_PARAM, DesiredAttributes};
use super::planner::FilePlanner;
use super::result_diff::DiffForm;
use super::{FileModule, edit};
use crate::contract::{Args, Context, Param, ParamKind, Plan, Rule, Spec};
use crate::map;
use crate::modules::host::target::{HostOperation, HostReader};
use crate::shell::files::{self, StatResults, UserOrGroup};
use crate::value::{Error, Result, Value};

pub(super) struct IniFile;

const VALUE: Param = Param::new("value", ParamKind::Text, "The option's value.");
const VALUES: Param = Param::new("values", ParamKind::List(&ParamKind::Text), "Its values, each on a line of its own.");
const CONDITION_PARAMS: &[Param] =
    &[Param::new("option", ParamKind::Text, "The option's name.").required(), VALUE, VALUES];

const PARAMS: &[Param] = &[
    Param::new("path", ParamKind::Text, "The file to edit.").aliases(&["dest"]).required(),
    Param::new("section", ParamKind::Text, "The section. Without it, what comes before the first."),
    Param::new(
        "section_has_values",
        ParamKind::List(&ParamKind::Options(CONDITION_PARAMS)),
        "Selects among sections of one name.",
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
    Param::new("create", ParamKind::Bool, "Make the file and its directories if they are missing.").default("true"),
    Param::new("follow", ParamKind::Bool, "Write to where a link at `path` leads, and keep the link.").default("false"),
    BACKUP_PARAM,
];

impl FileModule for IniFile {
    const SPEC: &'static Spec = &Spec {
        names: &["community.general.ini_file"],
        summary: "Sets or removes an option or a section of an INI file.",
        params: &[PARAMS, ATTRIBUTE_PARAMS],
        rules: &[Rule::AtMostOne(&["value", "values"])],
        returns: &[("msg", "What was done."), ("path", "The file."), ("backup_file", "The path of the backup.")],
        ..Spec::BASE
    };
    const DIFF_FORM: DiffForm = DiffForm::Content;
    type Observation = StatResults;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<StatResults> {
        edit::observe(args, context, host).await
    }

    fn plan(args: &Args, stats: &StatResults) -> Result<Plan<HostOperation>> {
        let entry = &stats.entries[0];
        let request = requested_edit(args)?;
        let mut planner = FilePlanner::new(stats);
        let old = match edit::file_content(entry.resolved())? {
            None if !args.flag("create") => return Err(edit::missing_file_error(entry.resolved())),
            bytes => Encoding::Utf8.decode(bytes.unwrap_or_default())?,
        };
        let (new, message) = request.apply(&old);
        let edited = new.map(|new| Encoding::Utf8.encode(&new)).transpose()?;
        let path_state = if args.flag("follow") || edited.is_none() { entry.resolved() } else { entry.unresolved() };
        match (edited, path_state.link_target().and(entry.resolved().node.as_ref())) {
            // The file that replaces a link takes the mode of the link's target by default, so it is no more
            // accessible.
            (Some(bytes), Some(original)) => {
                let DesiredAttributes { mode, owner, group, label } = DesiredAttributes::from_args(args)?;
                let fresh = stats.default_node(files::FileKind::File, path_state);
                let inherited_id =
                    |account: &UserOrGroup| (fresh.owner.id == Some(0)).then(|| account.id.map(|id| id.to_string()))?;
                let desired = DesiredAttributes {
                    mode: mode.or(Some(FileMode::Exact(original.mode))),
                    owner: owner.or_else(|| inherited_id(&original.owner)),
                    group: group.or_else(|| inherited_id(&original.group)),
                    label,
                };
                planner.ensure_file(path_state, &bytes.into(), &desired, &options::write_options(args)?)?;
            }
            (edited, _) => drop(edit::save(&mut planner, args, path_state, edited, message)?),
        }
        Ok(planner
            .finish_describing(path_state, map! { "msg" => message, "path" => entry.unresolved().path.as_path() }))
    }
}

fn requested_edit(args: &Args) -> Result<IniEdit> {
    let values = |one: Option<&Value>, several: Option<&Value>| {
        one.into_iter().chain(several.into_iter().flat_map(Value::as_items)).map(Value::to_string).collect::<Vec<_>>()
    };
    let condition = |condition: &Value| IniOption {
        option: condition.get("option").map(Value::to_string).unwrap_or_default(),
        values: values(condition.get("value"), condition.get("values")),
    };
    let is_present = args.text("state") == Some("present");
    let values = values(args.get("value"), args.get("values"));
    if is_present && values.is_empty() && !args.flag("allow_no_value") {
        return Err(
            Error::new("`state: present` needs `value`, `values` or `allow_no_value`").at(args.location("option"))
        );
    }
    Ok(IniEdit {
        section: args.non_empty_text("section").map(str::to_owned),
        conditions: args.list("section_has_values").iter().map(condition).collect(),
        setting: args.non_empty_text("option").map(|option| IniOption { option: option.into(), values }),
        is_present,
        is_exclusive: args.flag("exclusive"),
        allows_no_value: args.flag("allow_no_value"),
        ignores_spaces: args.flag("ignore_spaces"),
        modifies_inactive: args.flag("modify_inactive_option"),
        separator: if args.flag("no_extra_spaces") { "=" } else { " = " },
    })
}
