//! CEL expressions over the top-level fields of an object.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

use cel::{Context, Env, ExecutionError, Program, RuntimeOptions, extensions};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::cluster::Json;

/// Nested loops over an object's lists must not stall the wait that evaluates them.
const MAX_ITERATIONS: u64 = 100_000;
/// A call such as `sets.contains(a, b)` is parsed as a method of a variable, and is declared under its full name.
const FUNCTION_PREFIXES: &[&str] = &["", "optional.", "sets.", "strings."];

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in [extensions::strings, extensions::sets] {
        environment.add_extension(extension).expect("the extensions declare nothing twice");
    }
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(environment)
});

/// It is compiled when it is first used, and stored as its text.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Expression {
    source: String,
    #[serde(skip)]
    program: OnceLock<Result<Program, String>>,
}

impl Expression {
    /// Compiles a test. The error says what is wrong with it, as far as that shows without an object.
    pub(crate) fn parse_test(source: &str) -> Result<Self, String> {
        let expression = Self { source: source.into(), program: OnceLock::new() };
        if expression.program()?.references().variables().is_empty() {
            expression.test(&Json::Null)?;
        }
        Ok(expression)
    }

    pub(super) fn program(&self) -> Result<&Program, String> {
        self.program.get_or_init(|| compile(&self.source)).as_ref().map_err(String::clone)
    }

    /// Evaluates the expression with the fields of `variables` as its variables.
    pub(super) fn evaluate(&self, variables: &Json) -> Result<Json, String> {
        let program = self.program()?;
        let mut context = Context::with_env(ENVIRONMENT.clone());
        for name in program.references().variables() {
            if let Some(value) = variables.get(name) {
                context.add_variable_from_value(name, to_cel(value));
            }
        }
        match program.execute(&context) {
            Ok(value) => value.json().map_err(|_| format!("it gives a value of the type {}", value.type_of())),
            Err(ExecutionError::NoSuchKey(name) | ExecutionError::UndeclaredReference(name)) => {
                Err(format!("there is no field `{name}`"))
            }
            // The text of other errors may quote the object's values, which may be those of a Secret.
            Err(_) if variables["kind"] == "Secret" => Err("it does not fit the Secret's values".into()),
            Err(error) => Err(error.to_string()),
        }
    }

    pub(crate) fn test(&self, variables: &Json) -> Result<bool, String> {
        let value = self.evaluate(variables)?;
        value
            .as_bool()
            .ok_or_else(|| format!("it gives a value of the type {}, not true or false", to_cel(&value).type_of()))
    }
}

fn compile(source: &str) -> Result<Program, String> {
    let program = ENVIRONMENT.compile(source).map_err(|failure| match failure.errors.first() {
        Some(error) => format!("{} (at {}:{} of the expression)", error.msg, error.pos.0, error.pos.1),
        None => failure.to_string(),
    })?;
    let is_unknown = |name: &&str| {
        let is_operator = !name.starts_with(char::is_alphabetic);
        !is_operator
            && !FUNCTION_PREFIXES.iter().any(|prefix| ENVIRONMENT.function(&format!("{prefix}{name}")).is_some())
    };
    let unknown = program.references().functions().into_iter().filter(is_unknown).sorted().join("`, `");
    if unknown.is_empty() { Ok(program) } else { Err(format!("there is no function `{unknown}`")) }
}

/// The crate's own conversion makes a `uint` of each positive number, to which an `int` such as `1` cannot be added.
fn to_cel(json: &Json) -> cel::Value {
    match json {
        Json::Null => cel::Value::Null,
        Json::Bool(flag) => cel::Value::Bool(*flag),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)), cel::Value::Int)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(to_cel).collect_vec().into(),
        Json::Object(fields) => {
            fields.iter().map(|(name, value)| (name.clone(), to_cel(value))).collect::<HashMap<_, _>>().into()
        }
    }
}
