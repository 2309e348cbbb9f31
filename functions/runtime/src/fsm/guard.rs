//! The guard language: conditions on a run's input, variables and metadata.

use std::{cmp::Ordering, str::FromStr};

use regex::Regex;
use regex_syntax::ast::{self, Ast};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::documents;

const MAX_LENGTH: usize = 1024;
const MAX_PATTERN_LENGTH: usize = 128;
const MAX_DEPTH: usize = 32;

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GuardContext {
    pub input: Value,
    pub variables: Map<String, Value>,
    pub metadata: Map<String, Value>,
}

#[derive(Debug)]
pub enum Guard {
    Constant(bool),
    Not(Box<Guard>),
    Any(Vec<Guard>),
    All(Vec<Guard>),
    Exists(Path),
    Matches(Path, Regex),
    Truthy(Path),
    Equal(Path, Operand),
    /// It holds if the two are numbers, in one of these orders.
    Ordered(Path, &'static [Ordering], Operand),
}

#[derive(Debug)]
pub enum Path {
    Input(String),
    Variable(String),
    Metadata(String),
}

#[derive(Debug)]
pub enum Operand {
    Literal(Value),
    /// A whole path, or `${name}`, or `{{name}}`. It is looked up, and never pasted into the guard.
    Placeholder(Path),
}

impl Path {
    fn find<'a>(&self, context: &'a GuardContext) -> Option<&'a Value> {
        match self {
            Path::Input(path) => documents::look_up(context.input.as_object()?, path),
            Path::Variable(path) => documents::look_up(&context.variables, path),
            Path::Metadata(path) => documents::look_up(&context.metadata, path),
        }
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

impl Guard {
    pub fn holds(&self, context: &GuardContext) -> bool {
        let pair = |path: &Path, operand: &'_ Operand| {
            let right = match operand {
                Operand::Literal(value) => value,
                Operand::Placeholder(path) => path.find(context)?,
            };
            Some((path.find(context)?, right.clone()))
        };
        match self {
            Guard::Constant(is_so) => *is_so,
            Guard::Not(guard) => !guard.holds(context),
            Guard::Any(guards) => guards.iter().any(|guard| guard.holds(context)),
            Guard::All(guards) => guards.iter().all(|guard| guard.holds(context)),
            Guard::Exists(path) => path.find(context).is_some_and(|value| !value.is_null()),
            Guard::Matches(path, pattern) => path.find(context).is_some_and(|value| match value {
                Value::String(text) => pattern.is_match(text),
                other => other.is_number() && pattern.is_match(&other.to_string()),
            }),
            Guard::Truthy(path) => path
                .find(context)
                .is_some_and(|value| !(value.is_null() || value == false || value == "" || value == 0.0)),
            Guard::Equal(path, operand) => pair(path, operand).is_some_and(|(left, right)| {
                *left == right
                    || (left.is_f64() != right.is_f64() && left.is_number() && left.as_f64() == right.as_f64())
            }),
            Guard::Ordered(path, orders, operand) => {
                let order = pair(path, operand).and_then(|(left, right)| number(left)?.partial_cmp(&number(&right)?));
                order.is_some_and(|order| orders.contains(&order))
            }
        }
    }
}

impl FromStr for Guard {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        if source.chars().nth(MAX_LENGTH).is_some() {
            return Err(format!("a guard has at most {MAX_LENGTH} characters"));
        }
        let mut parser = Parser { rest: source, depth: 0 };
        let guard = if source.trim().is_empty() { Ok(Guard::Constant(true)) } else { parser.whole() };
        let complete = guard.and_then(|guard| {
            if parser.rest.trim().is_empty() { Ok(guard) } else { Err("expected `&&`, `||` or the end".into()) }
        });
        complete.map_err(|problem| {
            format!("{problem}, at character {}", source[..source.len() - parser.rest.len()].chars().count() + 1)
        })
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

type Parsed<T = Guard> = Result<T, String>;

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(format!("expected `{token}`")) }
    }

    fn take_until(&mut self, is_end: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest.trim_start();
        let (taken, rest) = rest.split_at(rest.find(is_end).unwrap_or(rest.len()));
        self.rest = rest;
        taken.trim_end()
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed) -> Parsed {
        self.depth += 1;
        let guard = if self.depth > MAX_DEPTH {
            Err(format!("a guard is at most {MAX_DEPTH} levels deep"))
        } else {
            parse(self)
        };
        self.depth -= 1;
        guard
    }

    fn whole(&mut self) -> Parsed {
        if self.eat("else:") {
            return Ok(Guard::Not(self.nested(Self::whole)?.into()));
        }
        self.joined("||", |parser| parser.joined("&&", Self::unary).map(Guard::All)).map(Guard::Any)
    }

    fn joined(&mut self, operator: &str, part: fn(&mut Self) -> Parsed) -> Parsed<Vec<Guard>> {
        let mut parts = vec![part(self)?];
        while self.eat(operator) {
            parts.push(part(self)?);
        }
        Ok(parts)
    }

    fn unary(&mut self) -> Parsed {
        if self.eat("!") {
            return Ok(Guard::Not(self.nested(Self::unary)?.into()));
        }
        let enclosed = if self.eat("(") {
            self.nested(Self::whole)?
        } else if self.eat("exists(") {
            Guard::Exists(self.path()?)
        } else if self.eat("matches(") {
            let (path, (), source) = (self.path()?, self.expect(",")?, self.quoted()?);
            Guard::Matches(path, checked_pattern(source.ok_or("expected a pattern in quotes")?)?)
        } else {
            return self.atom();
        };
        self.expect(")").map(|()| enclosed)
    }

    fn atom(&mut self) -> Parsed {
        use Ordering::*;
        let path = self.path()?;
        if self.eat("===") || self.eat("==") {
            return Ok(Guard::Equal(path, self.operand()?));
        }
        if self.eat("!==") || self.eat("!=") {
            return Ok(Guard::Not(Guard::Equal(path, self.operand()?).into()));
        }
        let orders: [(_, &[_]); 4] =
            [("<=", &[Less, Equal]), (">=", &[Greater, Equal]), ("<", &[Less]), (">", &[Greater])];
        if let Some((_, orders)) = orders.into_iter().find(|(operator, _)| self.eat(operator)) {
            return match self.operand()? {
                Operand::Literal(value) if number(&value).is_none() => {
                    Err("expected a number, or a variable as `${name}`".into())
                }
                operand => Ok(Guard::Ordered(path, orders, operand)),
            };
        }
        Ok(match &path {
            Path::Variable(name) if ["true", "always", "default"].contains(&&*name.to_lowercase()) => {
                Guard::Constant(true)
            }
            Path::Variable(name) if ["false", "never"].contains(&&*name.to_lowercase()) => Guard::Constant(false),
            _ => Guard::Truthy(path),
        })
    }

    fn name(&mut self) -> Parsed<&'a str> {
        Some(self.take_until(|c| !c.is_alphanumeric() && !"_-.".contains(c)))
            .filter(|name| !name.is_empty())
            .ok_or("expected a name".into())
    }

    fn placeholder(&mut self) -> Parsed<Option<Path>> {
        let Some((_, closing)) = [("${", "}"), ("{{", "}}")].into_iter().find(|(opening, _)| self.eat(opening)) else {
            return Ok(None);
        };
        let name = self.name()?;
        self.expect(closing).map(|()| Some(Path::Variable(name.into())))
    }

    fn path(&mut self) -> Parsed<Path> {
        if let Some(path) = self.placeholder()? {
            return Ok(path);
        }
        let name = self.name()?;
        match name.split_once('.') {
            None => Ok(Path::Variable(name.into())),
            Some(("input", rest)) => Ok(Path::Input(rest.into())),
            Some(("variables", rest)) => Ok(Path::Variable(rest.into())),
            Some(("metadata", rest)) => Ok(Path::Metadata(rest.into())),
            Some(_) => Err(format!("`{name}` must begin with `input.`, `variables.` or `metadata.`")),
        }
    }

    fn quoted(&mut self) -> Parsed<Option<&'a str>> {
        let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) else { return Ok(None) };
        let (text, rest) = self.rest.split_once(quote).ok_or("a quote is not closed")?;
        self.rest = rest;
        Ok(Some(text))
    }

    fn operand(&mut self) -> Parsed<Operand> {
        if let Some(path) = self.placeholder()? {
            return Ok(Operand::Placeholder(path));
        }
        if ["input.", "variables.", "metadata."].iter().any(|root| self.rest.starts_with(root)) {
            return self.path().map(Operand::Placeholder);
        }
        if let Some(text) = self.quoted()? {
            return Ok(Operand::Literal(text.into()));
        }
        match self.take_until(|c| "&|()=<>'\"‘’“”".contains(c)) {
            "" => Err("expected a value, in straight quotes if it has any".into()),
            bare => Ok(Operand::Literal(
                bare.parse()
                    .ok()
                    .filter(|value: &Value| !value.is_array() && !value.is_object())
                    .unwrap_or(bare.into()),
            )),
        }
    }
}

/// Matching is linear whatever the pattern, but other engines that run the same guards are not.
fn checked_pattern(source: &str) -> Parsed<Regex> {
    fn repetitions(ast: &Ast) -> usize {
        match ast {
            Ast::Repetition(repetition) => {
                usize::from(repetition.op.kind != ast::RepetitionKind::ZeroOrOne) + repetitions(&repetition.ast)
            }
            Ast::Group(group) => repetitions(&group.ast),
            Ast::Alternation(choice) => choice.asts.iter().map(repetitions).max().unwrap_or(0),
            Ast::Concat(sequence) => sequence.asts.iter().map(repetitions).max().unwrap_or(0),
            _ => 0,
        }
    }
    if source.chars().nth(MAX_PATTERN_LENGTH).is_some() {
        return Err(format!("a pattern has at most {MAX_PATTERN_LENGTH} characters"));
    }
    if ast::parse::Parser::new().parse(source).is_ok_and(|ast| repetitions(&ast) > 1) {
        return Err("a pattern may have no quantifier within another".into());
    }
    trama_shared::input::pattern(source, false)
}
