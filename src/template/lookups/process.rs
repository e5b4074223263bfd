//! Lookups of the controller's environment and of what commands print there.

use super::{Call, Lookup, each_term};
use crate::controller::{Program, block_on};
use crate::template::filters::input;
use crate::value::{Error, Result, Value};

pub(super) const LOOKUPS: &[Lookup] = &[
    Lookup::new(&["ansible.builtin.env"], &["default"], env),
    Lookup::new(&["ansible.builtin.pipe"], &[], pipe),
    Lookup::new(&["ansible.builtin.lines"], &[], lines),
];

const LARGEST_OUTPUT: u64 = 64 << 20;

fn env(call: &Call) -> Result<Vec<Value>> {
    each_term(call, |term| {
        let found = term.split_whitespace().next().and_then(|name| call.scope.controller().environment.get(name));
        Ok(found.map(Value::from).or_else(|| call.named.get("default").cloned()).unwrap_or_else(|| "".into()))
    })
}

fn pipe(call: &Call) -> Result<Vec<Value>> {
    call.rest.iter().map(|command| Ok(output_of(command, call)?.trim_end().into())).collect()
}

fn lines(call: &Call) -> Result<Vec<Value>> {
    let outputs = call.rest.iter().map(|command| output_of(command, call)).collect::<Result<Vec<_>>>()?;
    Ok(outputs.iter().flat_map(|output| output.lines()).map(Value::from).collect())
}

/// Runs a command in the playbook's folder. What it prints as an error goes to the user's terminal.
fn output_of(command: &Value, call: &Call) -> Result<String> {
    let (command, controller) = (input::printed(command), call.scope.controller());
    let shell = Program::new("/bin/sh", &controller.environment, &super::playbook_folder(call));
    let shell = shell.args(["-c", &command]).stdout_limit(LARGEST_OUTPUT);
    match block_on(shell.output_streaming(&|line| controller.forward_stderr(line))).flatten() {
        Ok(output) if output.status.success() => Ok(output.stdout_text()),
        Ok(output) => Err(Error::new(format!("`{command}` ended with {}", output.status))),
        Err(cause) => Err(Error::new(format!("cannot run `{command}`: {cause}"))),
    }
}
