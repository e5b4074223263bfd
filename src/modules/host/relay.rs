//! Runs commands and transfers files on a host on behalf of Ansible's Python code, as the task's user.

use std::path::Path;
use std::sync::Arc;

use super::pool::{self, Machine};
use crate::contract::{Context, Transport};
use crate::controller::config;
use crate::map;
use crate::python::controller_interpreter;
use crate::shell::{Script, ScriptInput, Shell};
use crate::value::{Map, Result, Value};

const FIND_PYTHON_SCRIPT: &str = r#"for name in python3.13 python3.12 python3.11 python3.10 python3.9 python3.8 python3 python; do
  command -v "$name" && exit
done"#;

/// Gives the Ansible fallback access to a host over runbook's own connection.
pub(crate) struct AnsibleRelay {
    machine: Arc<Machine>,
    shell: Shell,
}

impl AnsibleRelay {
    pub(crate) fn new(context: &Context) -> Result<Self> {
        pool::machine_and_shell(context).map(|(machine, shell)| Self { machine, shell })
    }

    /// The variables that tell Ansible how to run a module on this host.
    pub(crate) async fn variables(&self, context: &Context) -> Result<Map> {
        let configured = context.controller().config.text(config::INTERPRETER_PYTHON).map(Value::from);
        let chosen = context.host_scope.variable("ansible_python_interpreter")?.or(configured);
        let python = match chosen
            .filter(|interpreter| interpreter.is_truthy() && !interpreter.to_string().starts_with("auto"))
        {
            _ if Transport::of(context)? == Transport::NetworkCli => {
                controller_interpreter(context.controller()).as_path().into()
            }
            Some(python) => python,
            None => self.machine.python.get_or_try_init(|| self.find_python()).await?.into(),
        };
        // The default is `/tmp`, because the task's user may have no home directory.
        let directory = context.host_scope.variable("ansible_remote_tmp")?.unwrap_or_else(|| "/tmp".into());
        Ok(map! { "ansible_python_interpreter" => python, "ansible_remote_tmp" => directory })
    }

    async fn find_python(&self) -> Result<String> {
        let output = self.shell.run(&Script::new(FIND_PYTHON_SCRIPT)).await?;
        // A missing Python is no error here, because an action plugin may not need one. A module fails later.
        Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or("/usr/bin/python3").to_owned())
    }

    /// Runs a command, and returns a list of its exit code, standard output and standard error.
    pub(crate) async fn execute(&self, command: &str, input: &Value) -> Result<Value> {
        let input = match input {
            Value::Bytes(bytes) => bytes,
            other => other.as_str().unwrap_or_default().as_bytes(),
        };
        let script = Script::new(r#"exec /bin/sh -c "$code""#).with_var("code", command).supervised();
        let output = self.shell.run_with_input(&script, ScriptInput::Bytes(input)).await?;
        Ok(Value::from_iter([
            output.code.into(),
            Value::Bytes(output.stdout.into()),
            Value::Bytes(output.stderr.into()),
        ]))
    }

    pub(crate) async fn put(&self, source: &Path, path: &str) -> Result<()> {
        let script = Script::new(r#"cat > "$path""#).with_var("path", path);
        self.shell.run_with_input(&script, ScriptInput::File(source)).await?.into_stdout().map(drop)
    }

    pub(crate) async fn fetch(&self, path: &str) -> Result<Value> {
        let output = self.shell.run(&Script::new(r#"cat < "$path""#).with_var("path", path)).await?;
        Ok(Value::Bytes(output.into_stdout()?.into()))
    }
}
