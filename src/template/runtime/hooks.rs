//! The only filters that minijinja knows: those that the rewriting pass prints. Values cross over here.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use minijinja::value::{DynObject, ObjectRepr, Rest, ValueKind};
use minijinja::{Environment, ErrorKind, State, Value as Foreign};

use super::globals;
use super::run::{RUN, Run};
use crate::template::compile::Form;
use crate::template::fault::{Fault, Outcome};
use crate::template::limits::Nesting;
use crate::template::python::{self, Arguments, Dict, List, Live, Object, Sequence, Step};
use crate::template::registry::Kind;
use crate::template::site::Site;
use crate::value::{self, Error, Value};

type Function = fn(&mut Hook) -> Outcome<Foreign>;

const HOOKS: &[(&str, Function)] = &[
    // Expressions
    ("path", path),
    ("isolated_path", |hook| match hook.label(0) {
        name if hook.input.is_undefined() && !name.is_empty() => {
            let global = globals::find(name, &hook.run.frame).ok_or_else(|| {
                Error::of_kind(value::ErrorKind::Undefined, format!("`{name}` is undefined"))
                    .hint("an imported template sees the variables only if it is imported `with context`")
            });
            let start = global.unwrap_or_else(|error| Live::Fault(error.into()));
            hook.give(python::follow(Some(name), start, &steps(hook)?))
        }
        _ => path(hook),
    }),
    ("slice", |hook| {
        let sliced = python::slice(&hook.input(), &hook.live(0), &hook.live(1), &hook.live(2));
        hook.give(sliced.or_else(Fault::pass_on)?)
    }),
    ("operator", |hook| hook.give(python::operate(&hook.input(), hook.label(0), &hook.live(1))?)),
    ("chained", |hook| {
        let holds =
            !hook.input.is_undefined() && python::operate(&hook.input(), hook.label(0), &hook.live(1))?.is_true()?;
        Ok(if holds { hook.arguments[1].clone() } else { Foreign::UNDEFINED })
    }),
    ("negative", |hook| hook.give(python::negative(&hook.input())?)),
    ("positive", |hook| hook.give(python::negative(&python::negative(&hook.input())?)?)),
    ("untrue", |hook| Ok((!hook.input().is_true()?).into())),
    ("defined", |hook| hook.input().defined().map(|_| hook.input.clone())),
    ("present", |hook| Ok((!hook.input.is_undefined()).into())),
    ("blank", |hook| hook.give(Live::Blank)),
    ("list", |hook| hook.give(members(hook.input).collect())),
    ("tuple", |hook| hook.give(Live::tuple(members(hook.input)))),
    ("dict", |hook| {
        let entries = members(hook.input).tuples().map(|(key, value)| Ok((key.to_key()?, value)));
        hook.give(Dict::of(entries.collect::<Outcome<Vec<_>>>()?))
    }),
    ("embedded", |hook| {
        let template = hook.run.site(hook.site).template.derive(hook.input.as_str().unwrap_or_default());
        let message = "`{{ }}` inside a quoted string of an expression is deprecated; name the variable without them";
        hook.run.frame.scope.controller().warn(message, template.location());
        hook.give(hook.run.frame.template(&template).into())
    }),
    ("filter", |hook| hook.give(hook.run.apply(Kind::Filter, hook.label(0), hook.input(), hook.labelled(1)?)?)),
    ("test", |hook| hook.give(hook.run.apply(Kind::Test, hook.label(0), hook.input(), hook.labelled(1)?)?)),
    ("call", |hook| {
        let result = hook.labelled(0).and_then(|arguments| hook.run.call(hook.state, &import(hook.input), arguments));
        hook.give(result.or_else(Fault::pass_on)?)
    }),
    // Statements
    ("items", items),
    ("unpack", |hook| unpack(hook.input(), &hook.arguments[0])),
    ("assign", assign),
    ("bind", bind),
    ("not_given", |hook| {
        hook.give(Live::Fault(Fault::undefined(format!("the argument `{}` was not given", hook.input))))
    }),
    ("enter", |hook| {
        let form = if hook.arguments[1].is_true() { Form::Isolated } else { Form::Included };
        let found = hook.run.enter(&hook.input(), hook.arguments[0].is_true(), form, hook.site)?;
        // To minijinja, an empty list of names is nothing to include.
        Ok(found.map_or_else(|| Vec::<Foreign>::new().into(), |id| id.to_string().into()))
    }),
    ("leave", |hook| {
        hook.run.leave();
        silence()
    }),
    // Output
    ("raw", |hook| {
        hook.run.output(hook.site, |output| output.text(hook.input.as_str().unwrap_or_default()))?;
        silence()
    }),
    ("emit", emit),
    ("ignore", |hook| hook.input().defined().and_then(|_| silence())),
    ("begin", |hook| {
        hook.run.begin_capture(None);
        silence()
    }),
    ("descend", |hook| {
        hook.run.begin_capture(Some(Nesting::Macros.enter()?));
        silence()
    }),
    ("end", |hook| hook.give(hook.run.end_capture())),
    ("discard", |hook| {
        hook.run.end_capture();
        silence()
    }),
];

/// An environment with the hooks, and none of minijinja's own filters, tests and functions.
pub fn environment() -> Environment<'static> {
    let mut environment = Environment::empty();
    environment.set_debug(false);
    for (name, function) in HOOKS {
        environment.add_filter(*name, move |state: &mut State, input: &Foreign, site: u64, rest: Rest<Foreign>| {
            let run =
                state.lookup(RUN).and_then(|run| run.downcast_object::<Run>()).ok_or(ErrorKind::UndefinedError)?;
            run.latest_site.store(site, Relaxed);
            function(&mut Hook { run: &run, state, input, site, arguments: &rest })
                .map_err(|fault| raise(fault.at(run.site(site))))
        });
    }
    environment
}

struct Hook<'a, 'template, 'env> {
    run: &'a Run,
    state: &'a mut State<'template, 'env>,
    input: &'a Foreign,
    site: u64,
    arguments: &'a [Foreign],
}

impl<'a> Hook<'a, '_, '_> {
    fn input(&self) -> Live {
        import(self.input)
    }

    fn live(&self, index: usize) -> Live {
        import(&self.arguments[index])
    }

    fn label(&self, index: usize) -> &'a str {
        self.arguments[index].as_str().unwrap_or_default()
    }

    /// The arguments of a call, which follow their labels at `index`.
    fn labelled(&self, index: usize) -> Outcome<Arguments> {
        let mut arguments = Arguments::default();
        for (label, value) in self.label(index).split(',').zip(self.arguments[index + 1..].iter().map(import)) {
            match label {
                "" => arguments.positional.push(value),
                "*" => arguments.positional.extend(value.items()?),
                "**" => {
                    let entries = value.dict()?.entries().into_iter();
                    arguments.keywords.extend(entries.map(|(key, value)| (key.to_string().into(), value)));
                }
                keyword => arguments.keywords.push((keyword.into(), value)),
            }
        }
        Ok(arguments)
    }

    fn give(&self, value: Live) -> Outcome<Foreign> {
        Ok(export(match value {
            Live::Fault(fault) => Live::Fault(fault.at(self.run.site(self.site))),
            other => other,
        }))
    }
}

/// Outputs a copy, since what the template does to a collection afterwards must not show.
fn emit(hook: &mut Hook) -> Outcome<Foreign> {
    let value = hook.input().detached()?;
    hook.run.output(hook.site, |output| output.value(value, || hook.run.site(hook.site)))?;
    silence()
}

/// The result of a hook that stands alone in `{{ }}`.
fn silence() -> Outcome<Foreign> {
    Ok("".into())
}

/// The input is minijinja's local of that name, if there is one.
fn path(hook: &mut Hook) -> Outcome<Foreign> {
    let name = hook.label(0);
    let steps = match steps(hook) {
        Ok(steps) => steps,
        Err(fault) => return hook.give(fault.pass_on()?),
    };
    hook.give(match name {
        "" => python::follow(None, hook.input(), &steps),
        _ if hook.input.is_undefined() => hook.run.frame.follow(name, hook.run.resolve(name), &steps),
        _ => python::follow(Some(name), hook.input(), &steps),
    })
}

fn steps(hook: &Hook) -> Outcome<Vec<Step>> {
    let step = |(kind, key): (char, &Foreign)| {
        import(key).to_key().map(if kind == '.' { Step::attribute } else { Step::item })
    };
    hook.label(1).chars().zip(&hook.arguments[2..]).map(step).collect()
}

fn assign(hook: &mut Hook) -> Outcome<Foreign> {
    let target = hook.live(1);
    if let Live::Object(object) = &target
        && let Object::Namespace(attributes) = &**object
    {
        attributes.dict()?.change(|entries| entries.insert(hook.label(0).into(), hook.input()));
        return silence();
    }
    Err(target.is_not("a `namespace()`, as only its attributes can be set"))
}

/// The values of a macro's parameters, then of its extras, then one more to make it a list in any case.
fn bind(hook: &mut Hook) -> Outcome<Foreign> {
    let given = hook.input.downcast_object_ref::<MacroArguments>();
    let mut arguments = given.map(|given| given.0.clone()).unwrap_or_default();
    let [mut parameters, extras] = [1, 2].map(|index| hook.label(index).split_terminator(',').collect_vec());
    let named = parameters.len();
    let caller = extras.contains(&"caller").then(|| arguments.take_keyword("caller")).flatten();
    parameters.extend(extras.contains(&"varargs").then_some("*"));
    parameters.extend(extras.contains(&"kwargs").then_some("**"));
    let (values, rest) = arguments.bind_some(hook.label(0), &parameters)?;
    let extra = |name: &&str| match *name {
        "varargs" => Some(Live::tuple(rest.positional.clone())),
        "kwargs" => Some(Dict::of(rest.keywords.iter().map(|(keyword, value)| (keyword.into(), value.clone())))),
        _ => caller.clone(),
    };
    let values = values.into_iter().take(named).chain(extras.iter().map(extra)).chain([None]);
    Ok(values.map(|value| value.map_or(Foreign::UNDEFINED, export)).collect())
}

/// A loop reads its list as it goes, so it sees what its body adds and removes.
fn items(hook: &mut Hook) -> Outcome<Foreign> {
    let list = match hook.input() {
        Live::List(list) => list,
        other => List::new(Sequence::List, other.items()?),
    };
    hook.run.count_steps(list.checked_len()?)?;
    let (shape, site) = (hook.arguments[0].clone(), hook.run.site(hook.site));
    Ok(Foreign::make_iterable(move || Turns { list: list.clone(), next: 0, shape: shape.clone(), site: site.clone() }))
}

struct Turns {
    list: Arc<List>,
    next: usize,
    shape: Foreign,
    site: Site,
}

impl Iterator for Turns {
    type Item = Foreign;

    fn next(&mut self) -> Option<Foreign> {
        let item = self.list.get(self.next)?;
        self.next += 1;
        Some(unpack(item, &self.shape).unwrap_or_else(|fault| raise(fault.at(self.site.clone())).into()))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.list.len().saturating_sub(self.next);
        (left, Some(left))
    }
}

fn raise(fault: Fault) -> minijinja::Error {
    minijinja::Error::from(ErrorKind::InvalidOperation).with_source(fault)
}

fn unpack(value: Live, shape: &Foreign) -> Outcome<Foreign> {
    let Some(wanted) = shape.len() else { return Ok(export(value)) };
    let items = value.items()?;
    if items.len() != wanted {
        return Err(Fault::new(format!(
            "cannot unpack {} of length {} into {wanted} names",
            value.kind(),
            items.len()
        )));
    }
    items.into_iter().zip(shape.try_iter().into_iter().flatten()).map(|(item, shape)| unpack(item, &shape)).collect()
}

fn members(list: &Foreign) -> impl Iterator<Item = Live> {
    list.try_iter().into_iter().flatten().map(|member| import(&member))
}

pub fn import(value: &Foreign) -> Live {
    if let Some(Carried(live)) = value.downcast_object_ref() {
        return live.clone();
    }
    match value.kind() {
        ValueKind::Undefined => Live::Blank,
        ValueKind::None => Live::NONE,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number if value.is_integer() => i128::try_from(value.clone()).unwrap_or_default().into(),
        ValueKind::Number => f64::try_from(value.clone()).unwrap_or_default().into(),
        ValueKind::String => value::Text::from(value.to_str().unwrap_or_default()).into(),
        ValueKind::Seq => Live::tuple(members(value)),
        _ => Object::Foreign(value.clone()).into(),
    }
}

pub(super) fn export(value: Live) -> Foreign {
    match &value {
        Live::Scalar(Value::Bool(flag)) => (*flag).into(),
        Live::Object(object) if let Object::Foreign(own) = &**object => own.clone(),
        _ => Foreign::from_object(Carried(value)),
    }
}

/// A live value on its way through minijinja, which only asks whether it is true and, for `loop.changed`, equal.
struct Carried(Live);

impl minijinja::value::Object for Carried {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.0.is_true().unwrap_or(false)
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        let is_equal = python::equal(&self.0, &other.downcast_ref::<Self>()?.0).unwrap_or(false);
        Some(if is_equal { Ordering::Equal } else { Ordering::Less })
    }
}

impl fmt::Debug for Carried {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0.kind())
    }
}

pub(super) struct MacroArguments(pub Arguments);

impl minijinja::value::Object for MacroArguments {}

impl fmt::Debug for MacroArguments {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("arguments")
    }
}
