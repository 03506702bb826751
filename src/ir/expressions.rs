//! Spells the place that an IR pointer points to as its source might: `table[i]`, `state->top`.
//!
//! Names come from the debug records and, failing those, from the names that clang gives to values and fields.

use super::header::split_parameter;
use super::tokens::{find_outside, items, name_at};
use super::{Definition, Module};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many instructions an expression may go back through.
const DEEPEST: usize = 6;
const UNKNOWN: &str = "...";
/// How the names of a `getelementptr` start that are not those of a field.
const NOT_FIELDS: [&str; 10] =
    ["arrayidx", "arraydecay", "add", "incdec", "scevgep", "uglygep", "gep", "invariant", "next", "sunkaddr"];
const CASTS: [&str; 6] = ["zext", "sext", "trunc", "freeze", "bitcast", "addrspacecast"];
const OPERATORS: [(&str, &str); 6] =
    [("add", "+"), ("sub", "-"), ("mul", "*"), ("and", "&"), ("shl", "<<"), ("lshr", ">>")];

pub struct Expressions<'a> {
    instructions: FxHashMap<&'a str, &'a str>,
    arguments: FxHashSet<&'a str>,
    variables: FxHashMap<&'a str, String>,
}

/// The value of a `type value` pair, with its sigil.
fn value_of(typed: &str) -> &str {
    let Some(at) = find_outside(typed, b"%@") else { return typed.rsplit(' ').next().unwrap_or(typed) };
    let rest = name_at(&typed[at + 1..]).1;
    &typed[at..typed.len() - rest.len()]
}

/// `name` without what passes add to make it unique.
fn stem(name: &str) -> &str {
    name.split('.').next().unwrap_or(name).trim_end_matches(|letter: char| letter.is_ascii_digit())
}

impl<'a> Expressions<'a> {
    pub fn new(module: &Module<'a>, function: &Definition<'a>) -> Self {
        let mut variables = FxHashMap::default();
        for line in function.lines() {
            let Some(fields) = line.strip_prefix("#dbg_value(").or(line.strip_prefix("#dbg_declare(")) else {
                continue;
            };
            if let [value, variable, "!DIExpression()", ..] = items(fields).collect::<Vec<_>>()[..]
                && let Some(local) = value_of(value).strip_prefix('%')
                && let Some(name) = module.variable_name(variable)
            {
                variables.entry(local).or_insert(name);
            }
        }
        let arguments = items(function.header().parameters).filter_map(|each| split_parameter(each).1).collect();
        Expressions { instructions: function.assignments().collect(), arguments, variables }
    }

    /// `pointer` is spelled as in a memory operand: `%ir.name` or `@name`.
    pub fn place_at(&self, pointer: &str) -> Option<String> {
        let value = pointer.strip_prefix("%ir.").map_or(pointer.to_owned(), |local| format!("%{local}"));
        self.place(&value, DEEPEST)
    }

    /// The opcode and the operands of the instruction that makes `value`.
    fn instruction(&self, value: &str) -> Option<(&'a str, Vec<&'a str>)> {
        let (opcode, rest) = self.instructions.get(value.strip_prefix('%')?)?.split_once(' ')?;
        Some((opcode, items(rest).take_while(|item| !item.starts_with('!')).collect()))
    }

    fn variable(&self, value: &str) -> Option<&String> {
        self.variables.get(value.strip_prefix('%')?)
    }

    /// The place that `pointer` points to, if it has a name of its own and needs no `*`.
    fn object(&self, pointer: &str, depth: usize) -> Option<String> {
        if let Some(global) = pointer.strip_prefix('@') {
            return Some(global.to_owned());
        }
        match self.instruction(pointer)? {
            ("alloca", _) => {
                let own = Some(stem(&pointer[1..])).filter(|name| !name.is_empty());
                self.variable(pointer).cloned().or(own.map(str::to_owned))
            }
            ("getelementptr", operands) if self.variable(pointer).is_none() => {
                self.element(&pointer[1..], &operands, depth.checked_sub(1)?)
            }
            _ => None,
        }
    }

    fn place(&self, pointer: &str, depth: usize) -> Option<String> {
        self.object(pointer, depth).or_else(|| Some(format!("*{}", self.value(pointer, depth)?)))
    }

    /// What the `getelementptr` called `name` points to.
    fn element(&self, name: &str, operands: &[&str], depth: usize) -> Option<String> {
        let [element_type, base, indices @ ..] = operands else { return None };
        let base = value_of(base);
        let object = self.object(base, depth);
        let is_object = object.is_some();
        let whole = object.or_else(|| self.value(base, depth))?;
        let whole = if whole.starts_with('*') { format!("({whole})") } else { whole };
        let computed: Vec<&str> =
            indices.iter().map(|index| value_of(index)).filter(|index| index.starts_with('%')).collect();
        let name = stem(name);
        if computed.is_empty() && !name.is_empty() && !NOT_FIELDS.contains(&name) {
            return Some(format!("{whole}{}{name}", if is_object { "." } else { "->" }));
        }
        // Passes turn other indices into offsets in bytes.
        let counts_elements = name == "arrayidx" || !element_type.ends_with("i8");
        let subscripts: Vec<String> = match computed[..] {
            [_, ..] if counts_elements => {
                computed.iter().map(|index| self.value(index, depth).unwrap_or(UNKNOWN.into())).collect()
            }
            _ => vec![UNKNOWN.into()],
        };
        Some(format!("{whole}[{}]", subscripts.join("][")))
    }

    fn value(&self, value: &str, depth: usize) -> Option<String> {
        let Some(local) = value.strip_prefix('%') else { return value.parse::<i64>().ok().map(|_| value.to_owned()) };
        if let Some(variable) = self.variable(value) {
            return Some(variable.clone());
        } else if self.arguments.contains(local) {
            return (!stem(local).is_empty()).then(|| local.to_owned());
        }
        let depth = depth.checked_sub(1)?;
        let (opcode, operands) = self.instruction(value)?;
        match operands[..] {
            [source] if CASTS.contains(&opcode) => self.value(value_of(source), depth),
            [_, pointer, ..] if opcode == "load" => self.place(value_of(pointer), depth),
            [left, right] => {
                let (_, operator) = OPERATORS.iter().find(|(name, _)| *name == opcode)?;
                let [left, right] = [left, right].map(|operand| self.value(value_of(operand), depth));
                let enclosed = |text: String| if text.contains(' ') { format!("({text})") } else { text };
                Some(format!("{} {operator} {}", enclosed(left?), enclosed(right?)))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spells_places() {
        let module = Module::index(
            "define void @f(ptr %state, i32 %n, ptr %0) {
               %buffer.i = alloca [8 x i8]
               %table3 = getelementptr inbounds i8, ptr %state, i64 16
               %1 = load ptr, ptr %table3, align 8, !tbaa !7
               %2 = phi i32 [ 0, %a ], [ %n, %b ]
                 #dbg_value(i32 %2, !1, !DIExpression(), !2)
               %sum = add nsw i32 %2, 1
               %idxprom = sext i32 %sum to i64
               %arrayidx = getelementptr inbounds i32, ptr %1, i64 %idxprom
               %scevgep = getelementptr i8, ptr %buffer.i, i64 %idxprom
               %3 = getelementptr i32, ptr %0, i64 %idxprom
             }\n!1 = !DILocalVariable(name: \"i\")\n"
                .replace("\n             ", "\n")
                .leak(),
        );
        let expressions = Expressions::new(&module, &module.definition("f").unwrap());
        let place = |pointer| expressions.place_at(pointer);
        assert_eq!(place("%ir.arrayidx").unwrap(), "state->table[i + 1]");
        assert_eq!(place("%ir.scevgep").unwrap(), "buffer[...]");
        assert_eq!(place("%ir.state").unwrap(), "*state");
        assert_eq!(place("@count").unwrap(), "count");
        assert_eq!(place("%ir.3"), None);
    }
}
