//! Template files, as the `template` module and lookup render them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use jiff::tz::TimeZone;

use super::compile::{Dialect, Form};
use super::python::Live;
use super::runtime::{Frame, render};
use super::{Scope, Variable, Variables};
use crate::controller::config;
use crate::controller::users;
use crate::value::{Error, Result, Text, Timestamp, Value};

/// How a template file is read and rendered: the options of the `template` module and lookup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileOptions {
    /// The file's name as the task gave it, for `template_path`. By default its path.
    pub name: Option<String>,
    pub block_start_string: Option<String>,
    pub block_end_string: Option<String>,
    pub variable_start_string: Option<String>,
    pub variable_end_string: Option<String>,
    pub comment_start_string: Option<String>,
    pub comment_end_string: Option<String>,
    pub newline_sequence: Option<String>,
    /// On by default.
    pub trim_blocks: Option<bool>,
    pub lstrip_blocks: Option<bool>,
}

impl FileOptions {
    /// The delimiters, given the `text` of each of a module's options by its name.
    pub fn delimiters(text: &dyn Fn(&'static str) -> Option<String>) -> Self {
        Self {
            block_start_string: text("block_start_string"),
            block_end_string: text("block_end_string"),
            variable_start_string: text("variable_start_string"),
            variable_end_string: text("variable_end_string"),
            comment_start_string: text("comment_start_string"),
            comment_end_string: text("comment_end_string"),
            ..Self::default()
        }
    }
}

impl Scope {
    /// Renders a template file, with `ansible_managed`, `template_path` and their kin defined.
    pub fn render_file(&self, path: &Path, options: &FileOptions) -> Result<String> {
        Ok(match self.render_file_to_value(path, options)? {
            Value::Null => String::new(),
            value => value.to_string(),
        })
    }

    /// As [`Scope::render_file`], but a file that outputs one lone value gives that value, and one that outputs
    /// nothing gives null.
    pub fn render_file_to_value(&self, path: &Path, options: &FileOptions) -> Result<Value> {
        let text = self.templar().read(path)?;
        let name = options.name.as_ref().map_or_else(|| path.into(), Value::from);
        let variables = FileVariables { name, path: path.to_owned(), scope: self.clone() };
        let frame = Frame::new(&self.with_variables(Arc::new(variables)));
        match render(&frame, &text, &Dialect { form: Form::File, syntax: options.into() })?.value {
            Live::Omit => Ok(Value::Null),
            value => value
                .to_value()
                .map_err(|fault| Error::from(fault).with_related_location("reached through this", text.location())),
        }
    }
}

/// Works out what it says about the file only if the template asks.
struct FileVariables {
    name: Value,
    path: PathBuf,
    scope: Scope,
}

impl FileVariables {
    const NAMES: &[&str] = &[
        "ansible_managed",
        "template_destpath",
        "template_fullpath",
        "template_host",
        "template_mtime",
        "template_path",
        "template_run_date",
        "template_uid",
    ];

    fn own(&self, name: &str) -> Option<Value> {
        let controller = self.scope.controller();
        let metadata = || controller.absolute(&self.path).metadata().ok();
        let local = |microseconds| {
            let moment = jiff::Timestamp::from_microsecond(microseconds).ok()?.to_zoned_datetime(TimeZone::system());
            Some(Timestamp { date: moment.date(), time: Some(moment.time()), offset: None }.into())
        };
        match name {
            "template_path" => Some(self.name.clone()),
            "template_fullpath" => Some(controller.absolute(&self.path).as_path().into()),
            "template_host" => Some(rustix::system::uname().nodename().to_string_lossy().as_ref().into()),
            "template_run_date" => local(jiff::Timestamp::now().as_microsecond()),
            "template_mtime" => metadata().and_then(|file| local(file.mtime() * 1_000_000 + file.mtime_nsec() / 1000)),
            "template_uid" => metadata().map(|file| user_name(file.uid())),
            _ => None,
        }
    }

    /// Those that a variable of the same name wins over.
    fn fallback(&self, name: &str) -> Option<Value> {
        match name {
            "ansible_managed" => Some(self.scope.controller().config.value(config::DEFAULT_MANAGED_STR).clone()),
            "template_destpath" => Some(Value::Null),
            _ => None,
        }
    }
}

impl Variables for FileVariables {
    fn get(&self, name: &str) -> Option<Variable> {
        let variable = self.own(name).map(Variable::Value).or_else(|| self.scope.variables().get(name));
        variable.or_else(|| self.fallback(name).map(Variable::Value))
    }

    fn names(&self) -> Vec<Text> {
        self.scope.variables().names().into_iter().chain(Self::NAMES.iter().copied().map(Text::from)).unique().collect()
    }
}

/// The number itself if no user has it.
fn user_name(uid: u32) -> Value {
    users::name_of(uid).map_or(uid.into(), Value::from)
}
