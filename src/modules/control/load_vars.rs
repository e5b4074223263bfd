//! `community.sops.load_vars`: loads variables from a file that SOPS has encrypted.

use crate::contract::{Args, Context, Directive, FileUse, Outcome, Param, ParamKind, Query, Spec};
use crate::controller::{Controller, SopsOptions};
use crate::map;
use crate::value::sops::{Format, MacCheck};
use crate::value::{Error, Result, Text, Value};

pub(super) struct LoadVars;

impl Query for LoadVars {
    const SPEC: &'static Spec = &Spec {
        names: &["community.sops.load_vars"],
        summary: "Loads variables for the host from a file that SOPS has encrypted.",
        params: &[&[
            Param::new("file", ParamKind::Text, "The file, looked for under `vars/` first.")
                .file(FileUse::Read("vars"))
                .required(),
            Param::new("name", ParamKind::Text, "Put the variables under this one name."),
            Param::new(
                "expressions",
                ParamKind::Choice(&["ignore", "evaluate-on-load", "lazy-evaluation"]),
                "Whether templates in the values are plain text, rendered now, or rendered when they are used.",
            )
            .default("ignore"),
            Param::new("age_key", ParamKind::Text, "age identities, in place of `SOPS_AGE_KEY`.").secret(),
            Param::new("age_keyfile", ParamKind::Text, "A file of them, in place of `SOPS_AGE_KEY_FILE`."),
            Param::new("age_ssh_private_keyfile", ParamKind::Text, "An SSH key that serves as an age identity."),
            Param::new("aws_profile", ParamKind::Text, "The profile for AWS KMS."),
            Param::new("aws_access_key_id", ParamKind::Text, "The access key for AWS KMS."),
            Param::new("aws_secret_access_key", ParamKind::Text, "Its secret.").secret(),
            Param::new("aws_session_token", ParamKind::Text, "Its session's token.").secret(),
            Param::new("config_path", ParamKind::Text, "The configuration of SOPS, in place of `.sops.yaml`."),
            Param::new("enable_local_keyservice", ParamKind::Bool, "Use this machine's keys, which is the default."),
            Param::new("keyservice", ParamKind::List(&ParamKind::Text), "Key services, such as `tcp://host:5000`."),
            Param::new("sops_binary", ParamKind::Text, "The `sops` program, for keys other than age."),
        ]],
        returns: &[("ansible_facts", "The variables."), ("ansible_included_var_files", "The file that was read.")],
        ..Spec::BASE
    };
    type Target = ();

    async fn observe(args: &Args, context: &Context, (): &()) -> Result<Outcome> {
        let controller = context.controller();
        let path = context.scope.find_file_or_pending("vars", args.required_text("file"));
        let path = path.map_err(|error| error.at(args.location("file")))?;
        let mut keys = context.sops_keys();
        let given = SopsOptions::read(controller, |name, _| Ok(args.get(name).cloned()))?.keys;
        keys.environment.extend(given.environment);
        (keys.program, keys.flags) = (given.program, given.flags);
        let file = controller.decrypt_sops(&controller.read(&path)?.0, &path, &keys, MacCheck::Verify)?;
        let file = file.ok_or_else(|| Error::new(format!("`{}` is not encrypted with SOPS", path.display())))?;
        file.secret_values().for_each(|value| controller.secrets.add_all(value));
        let loaded = match file.format() {
            Format::Yaml | Format::Json => file.restore(&controller.load(&path)?),
            _ => file.restored_documents().next().unwrap_or_default(),
        };
        let loaded = match args.required_text("expressions") {
            "evaluate-on-load" => context.scope.render(&loaded)?,
            "lazy-evaluation" => loaded,
            _ => loaded
                .replace_scalars(&mut |scalar| scalar.as_text().filter(|text| text.is_template()).map(without_trust))
                .unwrap_or(loaded),
        };
        let mut variables = (*Controller::to_mapping(loaded, &path)?).clone();
        if let Some(name) = args.get("name") {
            variables = map! { name => variables };
        }
        let is_lazy = args.text("expressions") == Some("lazy-evaluation");
        let directives = Vec::from_iter(is_lazy.then(|| Directive::IncludeVariables(variables.clone())));
        let result =
            map! { "ansible_facts" => variables, "ansible_included_var_files" => vec![Value::from(path.as_path())] };
        Ok(Outcome { directives, ..result.into() })
    }
}

fn without_trust(text: &Text) -> Value {
    text.computed(text.to_shared()).into()
}
