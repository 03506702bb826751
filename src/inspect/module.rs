//! A MIR file, read whole.

use super::function::Function;
use crate::check::verify::{Depth, verify};
use crate::pipeline::input::Input;
use crate::pipeline::{Error, Options, Problems, for_each_function};

pub struct Module {
    functions: Vec<Function>,
}

fn read(input: &Input, number: usize) -> Result<Function, Error> {
    let loaded = input.load(number)?;
    let problems = verify(&loaded.function, &*loaded.target, Depth::Essential);
    if !problems.is_empty() {
        return Err(Error::Input(Problems(problems)));
    }
    Ok(Function::new(loaded.function, loaded.target))
}

impl Module {
    /// Reads `source`, and refuses code that is not well formed. Of `options`, only the target and threads count: to
    /// look at what passes make, parse the [output](crate::Output) of a [run](crate::run).
    pub fn parse(source: &str, options: &Options) -> Result<Module, Error> {
        let input = Input::new(source, &options.target)?;
        let functions = for_each_function(&input, options.threads, |number| read(&input, number));
        Ok(Module { functions: functions.into_iter().collect::<Result<_, _>>()? })
    }

    /// In the order of the file.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }
}
