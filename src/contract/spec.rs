//! A module's declaration. Both the validation of its arguments and its documentation are derived from it.

use crate::text::names::strip_collection;

/// The names, options and result fields of a module, and how the engine must run it.
#[derive(Debug)]
pub struct Spec {
    /// The fully qualified name, then any aliases. Each name also works without its collection.
    pub names: &'static [&'static str],
    pub summary: &'static str,
    /// The module's options, grouped in slices so that modules can share some.
    pub params: &'static [&'static [Param]],
    pub rules: &'static [Rule],
    /// The name and description of each field of the result.
    pub returns: &'static [(&'static str, &'static str)],
    /// The `module_defaults` groups that the module belongs to, such as `kubernetes.core.k8s`.
    pub groups: &'static [&'static str],
    /// Whether the module takes only those group defaults for which it has an option. This is for a module that Ansible
    /// does not put in these groups.
    pub filters_group_defaults: bool,
    /// Whether the module hands the task to others, which get their own `module_defaults`.
    pub chooses_module: bool,
    pub free_form: FreeForm,
    /// Whether the module runs for the first host only, as `pause` does.
    pub runs_once: bool,
    /// Whether `async` runs the module as a job on the host. For any other module, `async` is only a time limit.
    pub starts_async_job: bool,
    /// Whether the items of a loop may run concurrently, because the module orders its writes with a
    /// [`LoopTurn`](super::LoopTurn).
    pub runs_items_concurrently: bool,
    /// Whether the module may ask for the play's [`PlayCalls`](super::PlayCalls), and is listed among them.
    pub sees_play_calls: bool,
}

/// What a module takes besides its declared options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FreeForm {
    Nothing,
    /// Words that are not `key=value`. They become the value of the option with this name.
    Words(&'static str),
    /// Options of any name, as `set_fact` takes.
    AnyOption,
}

impl Spec {
    /// The base for a declaration: `Spec { names: &["..."], ..Spec::BASE }`.
    pub const BASE: Self = Self {
        names: &[],
        summary: "",
        params: &[],
        rules: &[],
        returns: &[],
        groups: &[],
        filters_group_defaults: false,
        chooses_module: false,
        free_form: FreeForm::Nothing,
        runs_once: false,
        starts_async_job: false,
        runs_items_concurrently: false,
        sees_play_calls: false,
    };

    pub fn name(&self) -> &'static str {
        self.names.first().copied().unwrap_or_default()
    }

    pub fn short_name(&self) -> &'static str {
        strip_collection(self.name())
    }

    pub fn all_params(&self) -> impl Iterator<Item = &'static Param> + Clone + use<> {
        self.params.iter().copied().flatten()
    }

    /// The option that has this name or alias.
    pub fn param(&self, name: &str) -> Option<&'static Param> {
        self.all_params().find(|param| param.names().any(|known| known == name))
    }
}

/// An option's type. Values are converted to it as Ansible converts them.
#[derive(Clone, Copy, Debug)]
pub enum ParamKind {
    Text,
    /// One of these words.
    Choice(&'static [&'static str]),
    Bool,
    Int,
    Float,
    /// A list. Text is split at commas, and any other single value is a list of one.
    List(&'static ParamKind),
    /// A mapping. Text is read as JSON or as `key=value` words.
    Map,
    /// A mapping with declared options of its own.
    Options(&'static [Param]),
    /// Any value, without conversion.
    Any,
    /// A condition or an expression. It is left as it was written, for the module to evaluate.
    Unrendered,
}

/// The declaration of one option of a module.
#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    pub kind: ParamKind,
    pub help: &'static str,
    pub aliases: &'static [&'static str],
    /// The default, which is converted to the option's type as if a task had given it as text.
    pub default: Option<&'static str>,
    pub required: bool,
    /// Whether the value is hidden in all output.
    pub secret: bool,
    /// Whether only Ansible supports the option. Any value but the default is an error, with `help` as its hint.
    pub unsupported: bool,
    /// Set if the option names one of the project's files, so that validation can check the file.
    pub file: Option<FileUse>,
}

/// What a module does with the project file that an option names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileUse {
    /// The file is read. It is searched for under this subdirectory first, such as `vars`.
    Read(&'static str),
    /// The file is rendered as a template.
    Template,
}

impl Param {
    pub const fn new(name: &'static str, kind: ParamKind, help: &'static str) -> Self {
        Self {
            name,
            kind,
            help,
            aliases: &[],
            default: None,
            required: false,
            secret: false,
            unsupported: false,
            file: None,
        }
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub const fn default(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    pub const fn secret(self) -> Self {
        Self { secret: true, ..self }
    }

    pub const fn unsupported(self) -> Self {
        Self { unsupported: true, ..self }
    }

    pub const fn file(self, file: FileUse) -> Self {
        Self { file: Some(file), ..self }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

/// How options depend on each other. Defaults do not count as given, except in `AtLeastOne` and for the value in `RequiredIf`.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    AtMostOne(&'static [&'static str]),
    AtLeastOne(&'static [&'static str]),
    /// If the first option is given, all of the listed options must be given too.
    Requires(&'static str, &'static [&'static str]),
    /// If the option (first) has the value (second), at least one of the listed options must be given.
    RequiredIf(&'static str, &'static str, &'static [&'static str]),
}
