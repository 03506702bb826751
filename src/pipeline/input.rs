//! A MIR file that has been cut into functions, and the choice of each function's target.

use super::options::TargetChoice;
use crate::ir::{Definition, Module, classify_objects};
use crate::isa::{self, Subtarget};
use crate::mir::{Attributes, Function, Problem};
use crate::target::Target;
use crate::text::{Documents, FunctionText, Lines, WrittenNumbers};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

pub struct Input<'a> {
    pub file: &'a str,
    pub documents: Documents<'a>,
    pub module: Option<Module<'a>>,
    choice: &'a TargetChoice,
    pub triple: String,
    abi: String,
    lines: OnceLock<Lines>,
    targets: Mutex<FxHashMap<Subtarget, Arc<dyn Target>>>,
}

pub struct Loaded<'a> {
    pub function: Function,
    pub target: Arc<dyn Target>,
    pub definition: Option<Definition<'a>>,
    pub numbers: WrittenNumbers,
}

impl<'a> Input<'a> {
    pub fn new(file: &'a str, choice: &'a TargetChoice) -> Result<Self, Problem> {
        let documents = Documents::split(file)?;
        let module = documents.module.map(Module::index);
        let written = module.as_ref().and_then(|module| module.triple).filter(|triple| !triple.is_empty());
        let triple = choice.triple.as_deref().or(written.map(isa::module_triple)).unwrap_or(isa::DEFAULT_TRIPLE);
        let triple = choice
            .architecture
            .as_ref()
            .map_or(triple.to_owned(), |architecture| isa::with_architecture(triple, architecture));
        let abi = choice.abi.as_deref().or_else(|| module.as_ref()?.flag("target-abi")).unwrap_or_default().to_owned();
        let input =
            Input { file, documents, module, choice, triple, abi, lines: OnceLock::new(), targets: Mutex::default() };
        input.target(&Attributes::default())?;
        Ok(input)
    }

    /// As in llc, a function's own CPU beats `-mcpu`, and `-mattr` is applied after its own features.
    fn target(&self, attributes: &Attributes) -> Result<Arc<dyn Target>, Problem> {
        let cpu = attributes.get("target-cpu").or(self.choice.cpu.as_deref()).unwrap_or_default().to_owned();
        let features = attributes
            .get("target-features")
            .into_iter()
            .chain(self.choice.features.iter().map(String::as_str))
            .collect::<Vec<_>>()
            .join(",");
        let subtarget = Subtarget { triple: self.triple.clone(), cpu, features, abi: self.abi.clone() };
        let mut targets = self.targets.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = targets.get(&subtarget) {
            return Ok(known.clone());
        }
        let target = isa::select(&subtarget)?;
        Ok(targets.entry(subtarget).or_insert(target).clone())
    }

    pub fn lines(&self) -> &Lines {
        self.lines.get_or_init(|| Lines::new(self.file))
    }

    /// The lines of the file that a function takes up.
    pub fn lines_of(&self, number: usize) -> std::ops::RangeInclusive<usize> {
        let document = self.documents.functions[number];
        let start = document.as_ptr().addr() - self.file.as_ptr().addr();
        self.lines().of(start as u32)..=self.lines().of((start + document.len()) as u32)
    }

    /// The position of the function called `name`.
    pub fn number_of(&self, name: &str) -> Result<usize, Problem> {
        self.documents.number_of(self.file, name)
    }

    pub fn load(&self, number: usize) -> Result<Loaded<'a>, Problem> {
        let text = FunctionText::parse(self.file, self.documents.functions[number])?;
        let module = self.module.as_ref();
        let definition = module.and_then(|module| module.definition(&text.name));
        if module.is_some_and(|module| definition.is_none() && !module.declares(&text.name)) {
            return Err(Problem::new(format!("the IR module does not define '{}'", text.name)).at(text.source));
        }
        let ir = module.zip(definition.as_ref());
        let mut attributes = ir.map(|(module, definition)| module.attributes(definition)).unwrap_or_default();
        if let Some(policy) = &self.choice.frame_pointer
            && !attributes.has("frame-pointer")
        {
            attributes.add_string("frame-pointer", policy);
        }
        let target = self.target(&attributes)?;
        let is_guess = self.choice.triple.is_none()
            && self.choice.architecture.is_none()
            && module.is_none_or(|module| module.triple.is_none());
        let with_hint = |problem: Problem| {
            if is_guess && problem.message.starts_with("unknown ") {
                return problem.help("no target is named, so x86-64 is assumed; give one with -mtriple");
            }
            problem
        };
        let (mut function, numbers) = text.read(&*target, Arc::new(attributes), ir).map_err(with_hint)?;
        function.number = number;
        if let Some(ir) = ir
            && function.frame.stack_protector.is_some()
        {
            classify_objects(&mut function, ir, &numbers.slots, u64::from(target.pointer_bits(0) / 8));
        }
        Ok(Loaded { function, target, definition, numbers })
    }

    /// A function that was loaded before, for another run of the passes.
    pub fn copy_of(&self, function: &Function, target: &Arc<dyn Target>) -> Loaded<'a> {
        let definition = self.module.as_ref().and_then(|module| module.definition(&function.name));
        Loaded { function: function.clone(), target: target.clone(), definition, numbers: WrittenNumbers::default() }
    }
}
