//! Runs the checker over two files, pairing their functions by name.

use super::input::Input;
use super::options::TargetChoice;
use super::{Error, Options, Problems, defined_twice, for_each_function};
use crate::check::Report;
use crate::check::prove::{Doubt, Finding};
use crate::check::verify::{Depth, verify};
use crate::ir::Source;
use crate::mir::Problem;
use crate::text::FunctionText;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

/// What the checker made of one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Every instruction with an effect reads the values that it read before.
    Proved,
    /// It computes something else, or breaks a constraint of the target.
    Wrong,
    /// It has changed in a way that the checker cannot follow.
    Unsupported,
}

#[derive(Debug)]
pub struct Checked {
    pub function: String,
    pub verdict: Verdict,
    pub(crate) finding: Option<Box<Finding>>,
    pub(crate) unwinding: Option<Box<Finding>>,
}

impl Checked {
    fn new(function: &str, report: Report) -> Self {
        let (verdict, finding) = match report.values {
            Ok(()) => (Verdict::Proved, None),
            Err(Doubt::Wrong(finding)) => (Verdict::Wrong, Some(finding)),
            Err(Doubt::Unsupported(finding)) => (Verdict::Unsupported, Some(finding)),
        };
        Checked { function: function.to_owned(), verdict, finding, unwinding: report.unwinding }
    }

    fn doubted(function: &str, doubt: Doubt) -> Self {
        Checked::new(function, Report { values: Err(doubt), unwinding: None })
    }

    pub(super) fn unreadable(name: &str, (side, problems): Unreadable) -> Checked {
        let Problem { message, at, .. } = &problems[0];
        let places = if side == 0 { [*at, None] } else { [None, *at] };
        Checked::doubted(
            name,
            Doubt::unsupported(format!("the function cannot be read: {message}"), places[0], places[1]),
        )
    }

    /// What is untrue in the second version's call-frame information. That has no bearing on the verdict.
    pub fn unwinding_fault(&self) -> Option<&str> {
        self.unwinding.as_ref().map(|finding| finding.message.as_str())
    }

    /// Why the function was not proved.
    pub fn reason(&self) -> Option<&str> {
        self.finding.as_ref().map(|finding| finding.message.as_str())
    }
}

/// Problems with reading one of the files: 0 for the first, 1 for the second.
pub(crate) type Unreadable = (usize, Vec<Problem>);

/// Decides for each function of `before` whether its namesake in `after` computes the same.
/// Of `options`, only the target counts.
pub fn check(before: &str, after: &str, options: &Options) -> Result<Vec<Checked>, Error> {
    compare([before, after], &options.target, &[], options.threads)
        .map_err(|(_, problems)| Error::Input(Problems(problems)))
}

fn names(input: &Input) -> Result<Vec<String>, Problem> {
    let mut names = IndexSet::new();
    for document in &input.documents.functions {
        let name = FunctionText::name_of(input.file, document)?;
        if let Some(name) = names.replace(name) {
            return Err(defined_twice(&name));
        }
    }
    Ok(names.into_iter().collect())
}

fn in_file(side: usize) -> impl Fn(Problem) -> Unreadable {
    move |problem| (side, vec![problem])
}

fn check_pair(inputs: [&Input; 2], numbers: [usize; 2]) -> Result<Report, Unreadable> {
    let old = inputs[0].load(numbers[0]).map_err(in_file(0))?;
    let new = inputs[1].load(numbers[1]).map_err(in_file(1))?;
    let problems = verify(&old.function, &*old.target, Depth::Essential);
    if !problems.is_empty() {
        return Err((0, problems));
    }
    if !old.function.machine.is_same(new.function.machine) {
        return Err((1, vec![Problem::new("the two files are for different targets").at(new.function.source)]));
    }
    let ir = inputs[0].module.as_ref().zip(old.definition.as_ref());
    Ok(crate::check::check(&old.function, &new.function, &*old.target, ir.as_ref().map(|ir| ir as &dyn Source)))
}

/// Checks the functions called `wanted`, or all if that is empty. One that cannot be read leaves the others their
/// verdicts; it is an error only if none can.
pub(crate) fn compare(
    files: [&str; 2],
    choice: &TargetChoice,
    wanted: &[String],
    threads: usize,
) -> Result<Vec<Checked>, Unreadable> {
    let before = Input::new(files[0], choice).map_err(in_file(0))?;
    let after = Input::new(files[1], choice).map_err(in_file(1))?;
    let old_names = names(&before).map_err(in_file(0))?;
    let new_names = names(&after).map_err(in_file(1))?;
    for name in wanted.iter().filter(|name| !new_names.contains(name)) {
        before.number_of(name).map_err(in_file(0))?;
    }
    let is_wanted = |name: &String| wanted.is_empty() || wanted.contains(name);
    let partners: FxHashMap<&String, usize> = new_names.iter().zip(0..).collect();
    let check_one = |number: usize| {
        let name = Some(&old_names[number]).filter(|name| is_wanted(name))?;
        Some(match partners.get(name) {
            Some(&partner) => check_pair([&before, &after], [number, partner]).map(|report| Checked::new(name, report)),
            None => Ok(Checked::doubted(name, Doubt::wrong("the second file lacks this function", None, None))),
        })
    };
    let results = for_each_function(&before, threads, check_one);
    let has_verdict = results.iter().flatten().any(Result::is_ok);
    let mut checked = Vec::new();
    for (name, result) in old_names.iter().zip(results) {
        match result {
            Some(Err(problems)) if has_verdict => checked.push(Checked::unreadable(name, problems)),
            other => checked.extend(other.transpose()?),
        }
    }
    let known: FxHashSet<&String> = old_names.iter().collect();
    for name in new_names.iter().filter(|name| is_wanted(name) && !known.contains(name)) {
        checked.push(Checked::doubted(name, Doubt::unsupported("the first file lacks this function", None, None)));
    }
    Ok(checked)
}
