//! The template rewrite: it yields Jinja that parses, and leaves text alone.
//!
//! No template gets at a file, a program or the network. Those plugins are gone, and an include has no directory to look in.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use runbook::internal::template::{PluginKind, Scope, Templar, TemplateFileOptions};
use runbook::internal::value::{SourceText, Value, yaml};

use super::{Target, controller, or_shown, written};
use crate::seeds;

const PURE_LOOKUPS: &str = "dict flattened indexed_items items list nested sequence subelements together varnames vars";
const FILE_FILTERS: &str = "expanduser fileglob parse_cli_textfsm realpath";
const SLOW_FILTERS: &str = "comp_type5 password_hash type5_pw unvault vault";
const FILE_TESTS: &str = "directory exists file is_dir is_file is_link is_mount is_same_file link link_exists mount \
                          same_file vaulted_file";
/// A templar keeps all that it has compiled.
const USES_OF_A_SCOPE: usize = 500;

pub const TARGET: Target = Target { name: "template", check, seeds, words };

fn seeds() -> Vec<String> {
    let column = |path, arrow| {
        Vec::from_iter(seeds::file(path).lines().filter_map(|line| Some(line.split_once(arrow)?.0.replace('⏎', "\n"))))
    };
    let tables = [column("tests/it/templates/same.txt", "  ==>  "), column("tests/it/filters/recorded.txt", "  =>  ")];
    [tables.concat(), seeds::case_files("", ".j2")].concat()
}

fn words() -> Vec<String> {
    let templar = templar();
    let names = |kind| templar.names(kind).into_iter().filter(|name| !name.contains('.'));
    let tags = "raw endraw else endif endfor endset endmacro endcall endfilter endwith endblock break continue";
    let syntax = seeds::words(
        "{{ }} {% %} {# #} {%- -%} {%+ if elif for in is not and or set macro call filter with block do recursive loop.
        caller() varargs kwargs self. super() include import extends namespace( range( lookup( ** // [::-1] none omit
        #jinja2: line_statement_prefix:'%' variable_start_string:'[' trim_blocks:False",
    );
    let filters = names(PluginKind::Filter).map(|name| format!("|{name}"));
    let tests = names(PluginKind::Test).map(|name| format!(" is {name}"));
    filters.chain(tests).chain(tags.split(' ').map(|tag| format!("{{% {tag} %}}"))).chain(syntax).collect()
}

fn templar() -> Arc<Templar> {
    let mut templar = Templar::new(controller().into(), &[]);
    Arc::get_mut(&mut templar).expect("it is new").retain(|kind, name| {
        let is_among = |list: &str| list.split(' ').any(|known| known == name);
        match kind {
            PluginKind::Lookup => is_among(PURE_LOOKUPS),
            PluginKind::Filter => !is_among(FILE_FILTERS) && !is_among(SLOW_FILTERS),
            PluginKind::Test => !is_among(FILE_TESTS),
        }
    });
    templar
}

fn scope() -> (Arc<Templar>, Scope) {
    static KEPT: Mutex<Vec<(Arc<Templar>, Scope)>> = Mutex::new(Vec::new());
    let mut kept = KEPT.lock();
    if kept.is_empty() {
        let files = ["tests/it/filters/variables.yml", "tests/it/templates/fixture/vars.yml"].map(seeds::file);
        let loaded = yaml::load_project(&SourceText::new("vars.yml", files.concat()), &|_, _| ());
        let variables = Arc::new(loaded.expect("they are valid").into_map().expect("they are a mapping"));
        let templar = templar();
        kept.resize(USES_OF_A_SCOPE, (templar.clone(), Scope::new(templar, variables, Arc::new([]))));
    }
    kept.pop().expect("it was filled")
}

fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let (templar, scope) = scope();
    let template = written(text);
    if !template.is_template() {
        or_shown(scope.evaluate(&template));
        return;
    }
    or_shown(scope.render(&template.into()));

    std::fs::write("input.j2", text).expect("the directory can be written");
    let problems = templar.check_file(Path::new("input.j2"), &TemplateFileOptions::default());
    // minijinja reads backslashes and spaces in its own way, and knows no header.
    let is_plain = text.is_ascii() && !text.contains('\\') && !text.starts_with('#');
    let is_from_the_parser = |message: &str| message.starts_with("syntax error in template: unexpected");
    if let Some(problem) = problems.iter().find(|problem| is_plain && is_from_the_parser(&problem.error.message)) {
        assert!(minijinja::Environment::empty().template_from_str(text).is_err(), "{}", problem.error);
    }

    if !text.contains("endraw") && !text.contains('\r') {
        let raw = written(&format!("{{% raw %}}<{text}>{{% endraw %}}"));
        assert_eq!(scope.render(&raw.into()).ok(), Some(Value::from(format!("<{text}>"))));
    }
}
