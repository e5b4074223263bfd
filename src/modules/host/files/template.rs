//! The `template` module.

use super::FileModule;
use super::copy::{FileCopy, RETURNS};
use super::encoding::Encoding;
use super::options::{self, ATTRIBUTE_PARAMS, DESTINATION_PARAMS, WRITE_PARAMS};
use super::result_diff::DiffForm;
use super::source::FileSource;
use crate::contract::{Args, Context, FileUse, Param, ParamKind, Plan, Spec};
use crate::modules::host::target::{HostOperation, HostReader};
use crate::template::TemplateFileOptions;
use crate::text::words;
use crate::value::{Error, Map, Result};

pub(super) struct Template;

const NEWLINES: &[&str] = &["\n", "\r", "\r\n", r"\n", r"\r", r"\r\n"];

const PARAMS: &[Param] = &[
    Param::new("src", ParamKind::Text, "The template, looked for in `templates/`.").required().file(FileUse::Template),
    Param::new("block_start_string", ParamKind::Text, "What opens a statement, in place of `{%`."),
    Param::new("block_end_string", ParamKind::Text, "What closes a statement, in place of `%}`."),
    Param::new("variable_start_string", ParamKind::Text, "What opens an expression, in place of `{{`."),
    Param::new("variable_end_string", ParamKind::Text, "What closes an expression, in place of `}}`."),
    Param::new("comment_start_string", ParamKind::Text, "What opens a comment, in place of `{#`."),
    Param::new("comment_end_string", ParamKind::Text, "What closes a comment, in place of `#}`."),
    Param::new("newline_sequence", ParamKind::Choice(NEWLINES), "What ends each line."),
    Param::new("trim_blocks", ParamKind::Bool, "Drop the newline that follows a statement.").default("true"),
    Param::new("lstrip_blocks", ParamKind::Bool, "Drop the indentation of a statement.").default("false"),
    Param::new("output_encoding", ParamKind::Text, "The character encoding of the file on the host.").default("utf-8"),
];

impl FileModule for Template {
    const SPEC: &'static Spec = &Spec {
        names: &["ansible.builtin.template"],
        summary: "Renders a template into a file on a host.",
        params: &[PARAMS, DESTINATION_PARAMS, WRITE_PARAMS, ATTRIBUTE_PARAMS],
        returns: RETURNS,
        ..Spec::BASE
    };
    const DIFF_FORM: DiffForm = DiffForm::ContentOrAttributes;
    type Observation = FileCopy;

    async fn observe(args: &Args, context: &Context, host: &HostReader) -> Result<FileCopy> {
        let at_option = |option| move |error: Error| error.at(args.location(option));
        let path =
            context.scope.find_file("templates", options::required_path(args, "src")?).map_err(at_option("src"))?;
        let template = FileSource::from_controller(context.controller(), &path, true).map_err(at_option("src"))?;
        let scope =
            context.scope.with_extra_variables(Map::from_iter([("template_destpath", args.required_text("dest"))]));
        let text = scope.render_file(&path, &file_options(args))?;
        let encoding = args.text("output_encoding").filter(|name| !name.is_empty()).unwrap_or("utf-8");
        let bytes = Encoding::from_name(encoding).and_then(|encoding| encoding.encode(&text));
        let source = FileSource { content: bytes.map_err(at_option("output_encoding"))?.into(), ..template };
        FileCopy::observe(args, context, host, source, Some(path)).await
    }

    fn plan(args: &Args, copy: &FileCopy) -> Result<Plan<HostOperation>> {
        copy.plan(args)
    }
}

fn file_options(args: &Args) -> TemplateFileOptions {
    let text = |name| args.text(name).map(str::to_owned);
    TemplateFileOptions {
        name: text("src"),
        newline_sequence: args.text("newline_sequence").map(|newline| words::unescape(newline).into_owned()),
        trim_blocks: Some(args.flag("trim_blocks")),
        lstrip_blocks: Some(args.flag("lstrip_blocks")),
        ..TemplateFileOptions::from_delimiters(&text)
    }
}
