//! `include_vars`: loads variables from a file or a directory.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::contract::{Args, Context, Directive, FileUse, FreeForm, Outcome, Param, ParamKind, Query, Rule, Spec};
use crate::controller::{Controller, files_under};
use crate::map;
use crate::template::Variable;
use crate::value::{Error, Map, Result, Value};

pub(super) struct IncludeVars;

impl Query for IncludeVars {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.include_vars"],
        summary: "Loads variables for the host from a file or a directory.",
        params: &[&[
            Param::new("file", ParamKind::Text, "The file, looked for under `vars/` first.")
                .file(FileUse::Read("vars")),
            Param::new("dir", ParamKind::Text, "A directory whose files are loaded in the order of their names."),
            Param::new("name", ParamKind::Text, "Put the variables under this one name."),
            Param::new("depth", ParamKind::Int, "How many levels of `dir` to read; 0 for all.").default("0"),
            Param::new("files_matching", ParamKind::Text, "A regular expression that a file's name must match."),
            Param::new(
                "ignore_files",
                ParamKind::List(&ParamKind::Text),
                "Regular expressions for the ends of names to leave out.",
            ),
            Param::new("extensions", ParamKind::List(&ParamKind::Text), "The extensions to read in `dir`.")
                .default("json,yaml,yml"),
            Param::new("ignore_unknown_extensions", ParamKind::Bool, "Skip other files, rather than fail.")
                .default("no"),
            Param::new(
                "hash_behaviour",
                ParamKind::Choice(&["replace", "merge"]),
                "What to do with a mapping that is defined already.",
            ),
        ]],
        rules: &[Rule::AtMostOne(&["file", "dir"])],
        returns: &[
            ("ansible_facts", "The variables."),
            ("ansible_included_var_files", "The files that were read."),
            ("message", "After a failure, its cause."),
        ],
        free_form: FreeForm::Words("file"),
        ..Spec::BASE
    };
    type Target = ();

    async fn observe(args: &Args, context: &Context, (): &()) -> Result<Outcome> {
        Self::load(args, context).map_err(|error| {
            let message = error.fields.get("msg").cloned().unwrap_or_else(|| error.message.as_str().into());
            let error = error.field("message", message).field("ansible_facts", Map::new());
            error.field("ansible_included_var_files", Vec::<Value>::new())
        })
    }
}

impl IncludeVars {
    fn load(args: &Args, context: &Context) -> Result<Outcome> {
        let files = match (args.text("file"), args.text("dir")) {
            (Some(name), _) => {
                let file = context.scope.find_file_or_pending("vars", name.trim());
                vec![file.map_err(|error| error.at(args.location("file")))?]
            }
            (_, Some(name)) => {
                files_in_directory(name, args, context).map_err(|error| error.at(args.location("dir")))?
            }
            _ => return Err(Error::new("Could not find file: `include_vars` needs `file` or `dir`")),
        };
        let mut variables = Map::new();
        for file in &files {
            let stored = Controller::to_mapping(context.controller().load(file)?, file)?;
            variables.overlay(&*context.controller().decrypt_variables(stored, &context.sops_keys())?);
        }
        if let Some(name) = args.get("name") {
            variables = map! { name => variables };
        }
        if args.text("hash_behaviour") == Some("merge") {
            let existing = |name: &Value| match context.scope.variables().get(name.as_str()?)? {
                Variable::Value(value) => Some((name.clone(), value)),
                _ => None,
            };
            let mut merged: Map = variables.keys().filter_map(existing).collect();
            merged.merge(&variables);
            variables = merged;
        }
        let files = Value::from_iter(files.iter().map(PathBuf::as_path));
        let result = map! { "ansible_facts" => variables.clone(), "ansible_included_var_files" => files };
        Ok(Outcome { directives: vec![Directive::IncludeVariables(variables)], ..result.into() })
    }
}

fn files_in_directory(name: &str, args: &Args, context: &Context) -> Result<Vec<PathBuf>> {
    let candidates =
        context.scope.search_path().iter().flat_map(|base| [base.join("vars").join(name), base.join(name)]);
    let directory = candidates.chain([context.controller().absolute(name)]).find(|directory| directory.is_dir());
    let directory = directory.ok_or_else(|| Error::new(format!("the directory `{name}` does not exist")))?;
    let pattern = |text: String| {
        Regex::new(&text).map_err(|cause| Error::new(format!("`{text}` is not a regular expression: {cause}")))
    };
    let wanted = pattern(args.text("files_matching").unwrap_or_default().into())?;
    let ignored =
        args.texts("ignore_files").iter().map(|end| pattern(format!("(?:{end})$"))).collect::<Result<Vec<_>>>()?;
    let depth = args.int("depth").and_then(|depth| depth.try_into().ok()).filter(|depth| *depth > 0);
    let extensions = args.texts("extensions");
    let mut files = Vec::new();
    for file in files_under(&directory, depth.unwrap_or(usize::MAX)) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if !wanted.is_match(&name) || ignored.iter().any(|pattern| pattern.is_match(&name)) {
            continue;
        }
        if extensions.iter().any(|known| file.extension().unwrap_or_default() == known.as_str()) {
            files.push(file);
        } else if !args.flag("ignore_unknown_extensions") {
            let error =
                Error::new(format!("`{}` does not have a valid extension: {}", file.display(), extensions.join(", ")));
            return Err(error.hint("set `ignore_unknown_extensions`, or name it in `ignore_files`"));
        }
    }
    // A directory's own files come before the files of its subdirectories.
    files.sort_by_key(|file| file.parent().map(Path::to_owned));
    Ok(files)
}
