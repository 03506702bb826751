//! Runs the checker over two files, pairing their functions by name.

use super::input::Input;
use super::options::TargetChoice;
use super::{Error, Options, Problems, for_each_function};
use crate::check::prove::{Doubt, Finding, prove};
use crate::check::verify::{Depth, verify};
use crate::ir::Source;
use crate::mir::Problem;
use crate::text::FunctionText;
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
}

impl Checked {
    fn new(function: String, result: Result<(), Doubt>) -> Self {
        match result {
            Ok(()) => Checked { function, verdict: Verdict::Proved, finding: None },
            Err(Doubt::Wrong(finding)) => Checked { function, verdict: Verdict::Wrong, finding: Some(finding) },
            Err(Doubt::Unsupported(finding)) => {
                Checked { function, verdict: Verdict::Unsupported, finding: Some(finding) }
            }
        }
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
    compare([before, after], &options.target, options.threads).map_err(|(_, problems)| Error::Input(Problems(problems)))
}

fn names(input: &Input) -> Result<Vec<String>, Problem> {
    input.documents.functions.iter().map(|document| FunctionText::name_of(input.file, document)).collect()
}

pub(crate) fn compare(files: [&str; 2], choice: &TargetChoice, threads: usize) -> Result<Vec<Checked>, Unreadable> {
    let in_file = |side: usize| move |problem| (side, vec![problem]);
    let before = Input::new(files[0], choice).map_err(in_file(0))?;
    let after = Input::new(files[1], choice).map_err(in_file(1))?;
    let old_names = names(&before).map_err(in_file(0))?;
    let new_names = names(&after).map_err(in_file(1))?;
    let numbers: FxHashMap<&String, usize> = new_names.iter().zip(0..).collect();
    let unpaired = |name: &String, message: &str| {
        Checked::new(
            name.clone(),
            Err(Doubt::Wrong(Box::new(Finding { message: message.into(), ..Finding::default() }))),
        )
    };
    let check_one = |number: usize| {
        let Some(&partner) = numbers.get(&old_names[number]) else {
            return Ok(unpaired(&old_names[number], "the second file lacks this function"));
        };
        let old = before.load(number).map_err(in_file(0))?;
        let new = after.load(partner).map_err(in_file(1))?;
        let problems = verify(&old.function, &*old.target, Depth::Essential);
        if !problems.is_empty() {
            return Err((0, problems));
        }
        if !old.function.machine.is_same(new.function.machine) {
            return Err((1, vec![Problem::new("the two files are for different targets").at(new.function.source)]));
        }
        let ir = before.module.as_ref().zip(old.definition.as_ref());
        Ok(Checked::new(
            old_names[number].clone(),
            prove(&old.function, &new.function, &*old.target, ir.as_ref().map(|ir| ir as &dyn Source)),
        ))
    };
    let mut checked = for_each_function(&before, threads, check_one).into_iter().collect::<Result<Vec<_>, _>>()?;
    let known: FxHashSet<&String> = old_names.iter().collect();
    for name in new_names.iter().filter(|name| !known.contains(name)) {
        checked.push(unpaired(name, "the first file lacks this function"));
    }
    Ok(checked)
}
