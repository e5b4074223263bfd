//! Templates, rendered through the library.

mod errors;
mod limits;
mod table;
mod variables;

use std::path::Path;
use std::sync::Arc;

use runbook::internal::controller::Controller;
use runbook::internal::template::{Scope, Templar};
use runbook::internal::value::{Error, Location, Result, SourceText, Text, Value};

/// The variables in `fixture/vars.yml`, with that directory to look for files in.
fn scope() -> Scope {
    scope_of(Controller::default())
}

fn scope_of(controller: Controller) -> Scope {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/templates/fixture");
    let variables = controller.load_variables(&directory.join("vars.yml")).expect("the variables load");
    Scope::new(Templar::new(Arc::new(controller), &[]), variables, Arc::new([directory]))
}

/// Text that is the whole of one of the project's files.
fn written(text: &str) -> Text {
    Text::trusted(text, Location::new(&SourceText::new("play.yml", text), 1, 1))
}

/// Renders on a stack of the size that the program's own threads have.
fn render(scope: &Scope, template: &str) -> Result<Value> {
    let render = || scope.render(&written(template).into());
    std::thread::scope(|threads| {
        let thread = std::thread::Builder::new().stack_size(16 << 20).spawn_scoped(threads, render);
        thread.expect("a thread starts").join().expect("rendering does not panic")
    })
}

#[track_caller]
fn failure(template: &str) -> Error {
    render(&scope(), template).expect_err(template)
}
