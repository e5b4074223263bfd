//! A module's declaration, from which its validation and its documentation come.

#[derive(Debug)]
pub struct Spec {
    /// The fully qualified name, then its other names. The last part of each is a short name for it too.
    pub names: &'static [&'static str],
    pub summary: &'static str,
    /// Its options, in sets so that modules can share some.
    pub params: &'static [&'static [Param]],
    pub rules: &'static [Rule],
    /// Each field of its result, and what it holds.
    pub returns: &'static [(&'static str, &'static str)],
    /// The `module_defaults` groups that it belongs to, such as `kubernetes.core.k8s`.
    pub groups: &'static [&'static str],
    /// Ansible leaves it out of those groups, so it takes only the defaults for which it has an option.
    pub is_guest_of_groups: bool,
    /// The module whose `module_defaults` it takes as its own.
    pub takes_defaults_of: Option<&'static str>,
    pub free_form: FreeForm,
    /// It runs for the first host only, as `pause` does.
    pub once_per_task: bool,
    /// Under `async` it runs as a job on the host. Any other module can only be waited for.
    pub detaches: bool,
    /// It keeps to a [`Turn`](super::Turn), so the items of its loop may run at the same time.
    pub overlaps: bool,
}

/// What a module takes besides its declared options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FreeForm {
    Nothing,
    /// Loose words, as the value of the option of that name.
    Words(&'static str),
    /// Options of any name, as `set_fact` does.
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
        is_guest_of_groups: false,
        takes_defaults_of: None,
        free_form: FreeForm::Nothing,
        once_per_task: false,
        detaches: false,
        overlaps: false,
    };

    pub fn name(&self) -> &'static str {
        self.names.first().copied().unwrap_or_default()
    }

    pub fn short_name(&self) -> &'static str {
        short(self.name())
    }

    pub fn all_params(&self) -> impl Iterator<Item = &'static Param> + Clone + use<> {
        self.params.iter().copied().flatten()
    }

    /// The option that has this name or alias.
    pub fn param(&self, name: &str) -> Option<&'static Param> {
        self.all_params().find(|param| param.names().any(|known| known == name))
    }
}

/// A name without its collection.
pub fn short(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// An option's type. Values are converted to it as Ansible converts them.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Text,
    /// One of these words.
    Choice(&'static [&'static str]),
    Bool,
    Int,
    Float,
    /// A list. Text is split at commas, and any other single value is a list of one.
    List(&'static Kind),
    /// A mapping. Text is read as JSON or as `key=value` words.
    Map,
    /// A mapping with declared options of its own.
    Options(&'static [Param]),
    /// Whatever was given.
    Any,
    /// Left as it was written, for the module to evaluate: conditions and expressions.
    Unrendered,
}

#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    pub kind: Kind,
    pub help: &'static str,
    pub aliases: &'static [&'static str],
    /// Converted to the option's type like text that a task gave.
    pub default: Option<&'static str>,
    pub required: bool,
    /// Its value is hidden in all output.
    pub secret: bool,
    /// Ansible has it and runbook does not: any value but the default is an error, which `help` explains.
    pub refused: bool,
    /// It names one of the project's files.
    pub file: Option<FileUse>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileUse {
    /// Looked for under that folder first.
    Read(&'static str),
    Template,
}

impl Param {
    pub const fn new(name: &'static str, kind: Kind, help: &'static str) -> Self {
        Self {
            name,
            kind,
            help,
            aliases: &[],
            default: None,
            required: false,
            secret: false,
            refused: false,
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

    pub const fn refused(self) -> Self {
        Self { refused: true, ..self }
    }

    pub const fn file(self, file: FileUse) -> Self {
        Self { file: Some(file), ..self }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }
}

/// How options depend on each other. Defaults do not count as given, except for the value in `RequiredIf`.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    AtMostOne(&'static [&'static str]),
    AtLeastOne(&'static [&'static str]),
    /// If the first is given, so must the others be.
    Requires(&'static str, &'static [&'static str]),
    /// If that option has that value, one of the others must be given.
    RequiredIf(&'static str, &'static str, &'static [&'static str]),
}
